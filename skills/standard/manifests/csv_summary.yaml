name: csv_summary
description: >
  Use to summarise a CSV or TSV table in the workspace: its rows, and each column's type, missing values, minimum,
  maximum, sum and mean. `path` is the file. Do not use for .xlsx files.
category: data
tags: [spreadsheet, table, statistics, total, average, 表格, 统计, 平均]
examples: [what is the total of the sales column, describe this spreadsheet]
permissions: {dirs: {workspace: read}}
constraints: {timeout_ms: 120000, quota: {fuel: 2000000000000, cpu_ms: 60000}}
