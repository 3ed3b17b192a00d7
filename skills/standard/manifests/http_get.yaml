name: http_get
description: >
  Use to fetch a web page or an API's response as text, from a host that the operator has allowed. `url` is the address.
  Do not use to send or change anything.
category: web
tags: [download, fetch, website, 网页, 下载, 请求]
examples: [fetch this link]
permissions: {network: ["*"]}
