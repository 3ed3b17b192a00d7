name: {{name}}
description: Use when someone should be greeted by name. `name` is who to greet. Do not use when a message has to be sent.
input_schema:
  type: object
  required: [name]
  properties:
    name: {type: string, description: Who to greet}
output_schema:
  type: object
  required: [greeting]
  properties:
    greeting: {type: string}
test_cases:
  - {name: greets, input: {name: Ada}, expected_output: {greeting: "Hello, Ada!"}}
  - {name: needs a name, input: {}, expected_error: SKILL_INVALID_INPUT}
