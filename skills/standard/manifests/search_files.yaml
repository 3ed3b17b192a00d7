name: search_files
description: >
  Use to find where a text or a regular expression occurs in the workspace's files. `query` is what to look for, and
  `path` where. Do not use to find files by name.
category: files
tags: [grep, find, mention, 文件, 搜索, 查找]
examples: [which files mention the deadline]
permissions: {dirs: {workspace: read}}
constraints: {timeout_ms: 120000, quota: {fuel: 2000000000000, cpu_ms: 60000}}
