name: place_order
description: Use to take the payment for an order and ship it. If it can't be shipped, the payment is refunded.
input_schema:
  type: object
  required: [order, amount]
  properties:
    order: {type: string, pattern: "^[A-Z0-9]+$"}
    amount: {type: number}
side_effects: {transactional: true}
implementation:
  type: workflow
  steps:
    - {id: pay, skill: pay, input: {order: "{{ input.order }}", amount: "{{ input.amount }}"}}
    - {id: ship, skill: ship, uses: pay, input: {order: "{{ input.order }}"}}
