name: outline_ts
description: >-
  Use when a table of contents of the workspace's Markdown files is wanted. `folder` is where to look, and
  `depth` is the deepest level of heading. Do not use when the text under the headings is needed.
permissions:
  dirs: {workspace: read}
test_cases:
  - name: lists_headings_outside_code
    input: {}
    dirs: {workspace: fixtures}
    expected_output:
      headings:
        - {file: guides/setup.md, line: 1, level: 1, text: Setup}
        - {file: guides/setup.md, line: 7, level: 2, text: Install}
  - name: rejects_a_seventh_level
    input: {depth: 7}
    dirs: {workspace: fixtures}
    expected_error: SKILL_INVALID_INPUT
