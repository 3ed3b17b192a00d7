name: write_file
description: >
  Use to create a text file in the workspace, replace it, or add to its end. `path` is the file and `content` the text.
  Do not use unless the user asked for a file to change.
category: files
tags: [save, create, append, 文件, 写入, 保存]
examples: [save this as notes.txt]
permissions: {dirs: {workspace: write}}
