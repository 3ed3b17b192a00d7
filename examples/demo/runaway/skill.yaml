name: runaway
description: >
  Use to see a limit at work. `waste` is what it uses up, for ever. Do not use when an answer is needed.
constraints: {quota: {cpu_ms: 500, memory_kb: 65536}}
test_cases:
  - {name: spins, input: {waste: cpu}, expected_error: SKILL_CPU_LIMIT}
  - {name: hoards, input: {waste: memory}, expected_error: SKILL_MEMORY_LIMIT}
