name: prying
description: >
  Use to see what a skill can't reach. It tries things that it was not granted. Do not use for real work.
permissions: {dirs: {workspace: read}}
test_cases:
  - {name: gets_nothing, expected_output: {environment variables seen: 0, changed its folder: false}}
