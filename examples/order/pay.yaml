name: pay
description: Use to take a payment. A file in the workspace stands in for the bank.
input_schema:
  type: object
  required: [order, amount]
  properties: {order: {type: string}, amount: {type: number}}
side_effects: {compensate_on_failure: refund}
implementation:
  type: workflow
  steps:
    - {id: charge, skill: write_file, input: {path: "{{ input.order }}.paid", content: "{{ input.amount }}\n"}}
