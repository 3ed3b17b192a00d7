# The test skills, each a manifest over probe.wasm. `given` holds the probe's input, as the defaults of the
# input schema. Other keys go into the manifest as they are.

whoami:
  given: {op: input}
  input_schema:
    type: object
    required: [user_id, session_id]
    properties:
      user_id: {type: string, injected: true}
      session_id: {type: string, injected: true}
a_string: {given: {op: return, value: plain text}}
a_typed_string: {given: {op: return, value: plain text}, output_schema: {type: string}}
an_array: {given: {op: return, value: [1, 2]}}
a_typed_array: {given: {op: return, value: [1, 2]}, output_schema: {type: array, items: {type: integer}}}
a_null: {given: {op: return}}
# It reports progress, then holds its only slot: a second call ends only if the first has gone.
one_at_a_time:
  given: {op: steps, steps: [{op: log}, {op: sleep}]}
  constraints: {max_concurrency: 1}

# The conformance suite's fixed tools.
test_simple_text:
  given: {op: return, value: {content: [&text {type: text, text: This is a simple text response for testing.}]}}
test_image_content:
  given:
    op: return
    value:
      content:
        - &image
          type: image
          mimeType: image/png
          data: iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==
test_audio_content:
  given:
    op: return
    value:
      content:
        - {type: audio, mimeType: audio/wav, data: UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAIA+AAACABAAZGF0YQAAAAA=}
test_embedded_resource:
  given:
    op: return
    value:
      content:
        - &resource {type: resource, resource: {uri: "test://embedded", mimeType: text/plain, text: A resource.}}
test_multiple_content_types: {given: {op: return, value: {content: [*text, *image, *resource]}}}
test_error_handling: {given: {op: refuse}, error_codes: &refusal [{code: BUSI_REFUSED, description: It refuses}]}
test_tool_with_logging: &logs {given: {op: steps, steps: [{op: log}, {op: log}, {op: log}]}}
test_logging_tool: *logs
test_tool_with_progress:
  given:
    op: steps
    steps:
      - {op: progress, done: 0, total: 100}
      - {op: sleep, ms: 50}
      - {op: progress, done: 50, total: 100}
      - {op: sleep, ms: 50}
      - {op: progress, done: 100, total: 100}
      - {op: sleep, ms: 50}
test_reconnection: {given: {op: sleep, ms: 100}}
test_trigger_tool_change: {given: {op: return, value: {}}}
test_custom_headers:
  given: {op: input}
  input_schema: {type: object, properties: {region: {type: string, x-mcp-header: Region}}}
json_schema_2020_12_tool:
  input_schema:
    $schema: https://json-schema.org/draft/2020-12/schema
    type: object
    $defs:
      address: {$anchor: addressDef, type: object, properties: {street: {type: string}, city: {type: string}}}
    properties:
      name: {type: string}
      address: {$ref: "#/$defs/address"}
      contactMethod: {type: string, enum: [phone, email]}
      phone: {type: string}
      email: {type: string}
    allOf: [{anyOf: [{required: [phone]}, {required: [email]}]}]
    if: {properties: {contactMethod: {const: phone}}, required: [contactMethod]}
    then: {required: [phone]}
    else: {required: [email]}
    additionalProperties: false

# A skill that writes makes the server ask the user.
test_elicitation: &writes {given: {op: return, value: {done: true}}, side_effects: [write]}
test_streaming_elicitation: *writes
test_input_required_result_elicitation: *writes
test_input_required_result_request_state: *writes
test_input_required_result_tampered_state: *writes
confirm_delete: *writes

# A call that outlasts `background_after_ms` becomes a task.
greet: {given: {op: greet}}
slow_compute: {given: &slow {op: sleep, ms: 1200}}
failing_job: {given: {op: steps, steps: [*slow, {op: refuse}]}, error_codes: *refusal}
test_tool_with_task: {given: *slow, side_effects: [write]}
protocol_error_job: {given: {op: steps, steps: [*slow, {op: raise}]}}
