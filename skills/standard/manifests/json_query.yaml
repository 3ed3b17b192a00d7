name: json_query
description: >
  Use to pick, filter or reshape values in JSON with a JMESPath expression. `query` is the expression, and `data` the
  JSON or `path` a file of it. Do not use for other formats.
category: data
tags: [jmespath, extract, filter, jq, 查询, 提取]
examples: [get the names from this JSON]
permissions: {dirs: {workspace: read}}
constraints: {quota: {memory_kb: 1048576}}
