name: wiki_summary_js
description: >-
  Use when the opening paragraph of an English Wikipedia article is wanted. `title` is the article's title.
  Do not use when the title is unknown or the whole article is needed.
permissions:
  network:
    - https://en.wikipedia.org/api/rest_v1/page/summary/*
error_codes:
  - {code: BUSI_NO_ARTICLE, description: No article has this title}
test_cases:
  - name: summarizes
    input: {title: Ada Lovelace}
    http:
      - url: https://en.wikipedia.org/api/rest_v1/page/summary/Ada_Lovelace
        method: GET
        status: 200
        body: '{"title": "Ada Lovelace", "extract": "An English mathematician."}'
    expected_output: {title: Ada Lovelace, summary: An English mathematician.}
  - name: no_such_article
    input: {title: Nope}
    http:
      - {url: "https://en.wikipedia.org/api/rest_v1/page/summary/Nope", method: GET, status: 404, body: "{}"}
    expected_error: BUSI_NO_ARTICLE
