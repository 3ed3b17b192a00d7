name: latest_release_go
description: >-
  Use when the newest release of a project on GitHub is wanted. `repository` is its owner and name.
  Do not use when the project is private or hosted elsewhere.
permissions:
  network:
    - https://api.github.com/repos/*
    - https://api.github.com/repositories/*   # where a renamed repository redirects to
error_codes:
  - {code: BUSI_NO_RELEASE, description: The repository does not exist or has no release}
test_cases:
  - name: finds the release
    input: {repository: acme/anvil}
    http:
      - url: https://api.github.com/repos/acme/anvil/releases/latest
        body: {tag_name: v1.2.0, html_url: "https://github.com/acme/anvil/releases/tag/v1.2.0", published_at: "2025-03-01T12:00:00Z"}
    expected_output: {tag_name: v1.2.0, published_at: "2025-03-01T12:00:00Z"}
  - name: has no release
    input: {repository: acme/empty}
    http:
      - {url: "https://api.github.com/repos/acme/empty/releases/latest", status: 404, body: {message: Not Found}}
    expected_error: BUSI_NO_RELEASE
  - {name: needs an owner, input: {repository: anvil}, expected_error: SKILL_INVALID_INPUT}
