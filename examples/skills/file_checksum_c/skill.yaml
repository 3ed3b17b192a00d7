name: file_checksum_c
description: >-
  Use when a file's CRC-32 is wanted, to compare it with an archive's listing or another copy. `path` is the file,
  within the workspace. Do not use when deliberate tampering has to be detected.
input_schema:
  type: object
  required: [path]
  properties:
    path: {type: string, minLength: 1, description: "The file, within the workspace"}
output_schema:
  type: object
  required: [crc32, bytes]
  properties:
    crc32: {type: string, description: Eight hexadecimal digits}
    bytes: {type: integer}
permissions:
  dirs: {workspace: read}
error_codes:
  - {code: BUSI_NO_SUCH_FILE, description: The file does not exist}
test_cases:
  - name: gives the standard check value
    input: {path: digits.txt}
    dirs: {workspace: fixtures}
    expected_output: {crc32: cbf43926, bytes: 9}
  - {name: misses a file, input: {path: absent.txt}, dirs: {workspace: fixtures}, expected_error: BUSI_NO_SUCH_FILE}
  - {name: needs a path, input: {}, expected_error: SKILL_INVALID_INPUT}
