name: run_python
description: >-
  Runs Python 3.14 code and returns what it printed and the value of its last expression. Use when a task needs exact
  calculation or data processing that no other skill does. `code` is a whole program; nothing is kept between calls. It can
  read the user's files in /workspace and write to /tmp. Do not use when the task needs a shell, threads or a package outside
  the standard library, such as numpy, pandas or requests.
tags: [python, code, script, calculate, math, data]
examples:
  - run this Python snippet
  - calculate the compound interest on 5000 over 12 years
  - write a script to work out the median of these numbers
  - 用 Python 计算
input_schema:
  type: object
  additionalProperties: false
  required: [code]
  properties:
    code: {type: string, minLength: 1, description: "The program. If it ends with an expression, that value is the result."}
output_schema:
  type: object
  required: [stdout, stderr, result]
  properties:
    stdout: {type: string, description: "What the code printed, up to 1 MiB."}
    stderr: {type: string}
    result: {description: "The last expression as JSON, or its repr if it has no JSON form. Null if there is none."}
permissions:
  dirs: {workspace: read}
  network: [{url: "*", methods: [GET, HEAD]}]
constraints:
  timeout_ms: 30000
  quota: {fuel: 100000000000, cpu_ms: 8000}
test_cases:
  - name: prints and evaluates
    input: {code: "print('hi')\n6 * 7"}
    expected_output: {stdout: "hi\n", stderr: "", result: 42}
  - name: imports the standard library
    input: {code: "import tomllib\ntomllib.loads('a = 1')"}
    expected_output: {result: {a: 1}}
  - name: knows time zones
    input: {code: "import datetime, zoneinfo\nstr(datetime.datetime(2024, 7, 1, tzinfo=zoneinfo.ZoneInfo('Europe/Paris')))"}
    expected_output: {result: "2024-07-01 00:00:00+02:00"}
  - name: keeps a huge integer exact
    input: {code: "2 ** 70"}
    expected_output: {result: "1180591620717411303424"}
  - name: exits cleanly
    input: {code: "import sys\nprint('done')\nsys.exit(0)"}
    expected_output: {stdout: "done\n"}
  - name: fails on an exception
    input: {code: "1 / 0"}
    expected_error: SKILL_FAILED
