name: {{name}}
description: >
  Use when someone should be greeted. `name` is the person's name.
  Do not use when a message has to be sent.
test_cases:
  - {name: greets, input: {name: Ada}, expected_output: {greeting: "Hello, Ada!"}}
  - {name: needs_a_name, input: {}, expected_error: SKILL_INVALID_INPUT}
