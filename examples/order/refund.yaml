name: refund
description: Use only to undo a call of pay. It gets that call's input and output.
implementation:
  type: workflow
  steps:
    - id: credit
      skill: write_file
      input: {path: "{{ input.input.order }}.refunded", content: "{{ input.input.amount }}\n"}
