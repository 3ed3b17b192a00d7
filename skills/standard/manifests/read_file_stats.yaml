name: read_file_stats
description: >
  Use to count how many lines, words, characters and bytes a file in the workspace has. `path` is the file.
  Do not use to get its text.
category: files
tags: [lines, count, size, length, wc, 文件, 行数, 字数, 统计]
examples: [how many lines does this file have, number of lines in the README, how big is the report]
permissions: {dirs: {workspace: read}}
constraints: {timeout_ms: 120000, quota: {fuel: 2000000000000, cpu_ms: 60000}}
