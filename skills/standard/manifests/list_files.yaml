name: list_files
description: >
  Use to list the files and folders in a folder of the workspace, with their sizes, or to find files by name.
  `path` is the folder and `pattern` a glob. Do not use to look inside files.
category: files
tags: [directory, folder, ls, find, 文件, 目录, 列出]
examples: [what is in this folder, find all CSV files]
permissions: {dirs: {workspace: read}}
constraints: {timeout_ms: 120000, quota: {fuel: 2000000000000, cpu_ms: 60000}}
