name: read_file
description: >
  Use to read the text of a file in the workspace. `path` is the file; `start_line` and `max_lines` pick a part of it.
  Do not use just to count or to search.
category: files
tags: [open, show, contents, cat, 文件, 读取, 内容]
examples: [show me the notes, what does this file say]
permissions: {dirs: {workspace: read}}
constraints: {timeout_ms: 120000, quota: {fuel: 2000000000000, cpu_ms: 60000}}
