name: folder_report
description: >
  Use to get an overview of a whole folder of the workspace: how many files it has, their total size, and each one's
  lines and words. Do not use for a single file.
category: files
tags: [overview, summary, total, directory, 文件夹, 报告, 汇总]
examples: [give me a report on this folder, which file is the largest]
tier: composite
input_schema:
  type: object
  additionalProperties: false
  properties:
    path: {type: string, default: /workspace, description: The folder.}
    pattern: {type: string, description: "Only names that match this glob, such as *.csv"}
    recursive: {type: boolean, default: false, description: Also look in subfolders.}
output_schema:
  type: object
  properties:
    count: {type: integer}
    bytes: {type: integer}
    lines: {type: integer}
    words: {type: integer}
    largest: {type: [string, "null"], description: The path of the largest file.}
    truncated: {type: boolean, description: "Whether the folder has over 10,000 entries, so that some were left out."}
    files: {type: array, items: {type: object}}
constraints: {timeout_ms: 300000, quota: {fuel: 4000000000000, cpu_ms: 120000}}
implementation:
  type: workflow
  steps:
    - id: find
      skill: list_files
      input: {path: "{{ input.path }}", pattern: "{{ input.pattern }}", recursive: "{{ input.recursive }}", limit: 10000}
    - {id: count, skill: read_file_stats, for_each: "{{ output.find.files[*].path }}", input: {path: "{{ item }}"}}
  output:
    count: "{{ length(output.count) }}"
    bytes: "{{ sum(output.count[*].bytes) }}"
    lines: "{{ sum(output.count[*].lines) }}"
    words: "{{ sum(output.count[*].words) }}"
    largest: "{{ max_by(output.count, &bytes).path }}"
    truncated: "{{ output.find.truncated }}"
    files: "{{ output.count }}"
