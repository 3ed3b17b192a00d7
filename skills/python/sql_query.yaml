name: sql_query
description: >-
  Runs one read-only SQL statement on a SQLite file and returns the rows. Use when the answer is in a .db or .sqlite file in
  the workspace. `database` is the file and `query` the statement; `SELECT sql FROM sqlite_schema` shows the tables. Do not
  use when data has to be changed, or for a CSV file or a database server.
tags: [sql, sqlite, database, query, table]
examples:
  - how many orders are in shop.db
  - list the tables in this SQLite database
  - select the ten biggest customers by revenue
  - 查询数据库
input_schema:
  type: object
  additionalProperties: false
  required: [database, query]
  properties:
    database: {type: string, minLength: 1, description: "The SQLite file. A relative path starts at /workspace."}
    query: {type: string, minLength: 1, description: "One statement, with a ? for each parameter."}
    params:
      type: array
      items: {type: [string, number, boolean, "null"]}
      description: The values of the ? marks, in order.
    max_rows: {type: integer, minimum: 1, maximum: 100000, default: 200, description: The most rows to return.}
output_schema:
  type: object
  required: [columns, rows, truncated]
  properties:
    columns: {type: array, items: {type: string}}
    rows: {type: array, items: {type: array}, description: 'Values in column order. A blob is {"base64": "..."}.'}
    truncated: {type: boolean, description: "Whether rows were left out, for max_rows or for their size."}
permissions:
  dirs: {workspace: read}
constraints:
  timeout_ms: 30000
  # A WAL-mode database is read from a copy in /tmp.
  quota: {fuel: 100000000000, cpu_ms: 8000, tmp_kb: 1114112}
test_cases:
  - name: stays in the workspace
    input: {database: ../other.db, query: SELECT 1}
    expected_error: SKILL_INVALID_INPUT
