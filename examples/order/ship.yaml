name: ship
description: Use to hand an order to a courier. It fails unless the workspace has a couriers.txt.
input_schema:
  type: object
  required: [order]
  properties: {order: {type: string}}
implementation:
  type: workflow
  steps:
    - {id: courier, skill: read_file_stats, input: {path: couriers.txt}}
    - {id: label, skill: write_file, uses: courier, input: {path: "{{ input.order }}.shipped", content: "on its way\n"}}
