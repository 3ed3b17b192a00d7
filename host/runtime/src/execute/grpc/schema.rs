//! A message's JSON Schema, under protobuf's JSON mapping.

use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use serde_json::{Map, Value, json};

struct Writer {
    is_input: bool,
    definitions: Map<String, Value>,
}

impl Writer {
    fn kind(&mut self, kind: Kind) -> Value {
        match kind {
            Kind::Bool => json!({"type": "boolean"}),
            Kind::String => json!({"type": "string"}),
            Kind::Bytes => json!({"type": "string", "contentEncoding": "base64"}),
            // Not-a-number and the infinities come as text, and a value that the descriptor lacks as its number.
            Kind::Double | Kind::Float if !self.is_input => json!({"type": ["number", "string"]}),
            Kind::Enum(_) if !self.is_input => json!({}),
            Kind::Double | Kind::Float => {
                json!({"anyOf": [{"type": "number"}, {"enum": ["NaN", "Infinity", "-Infinity"]}]})
            }
            Kind::Enum(values) => {
                json!({"anyOf": [{"enum": Value::from_iter(values.values().map(|value| value.name().to_owned()))}, {"type": "integer"}]})
            }
            Kind::Message(message) => match message.full_name().strip_prefix("google.protobuf.") {
                Some("Timestamp") => json!({"type": "string", "format": "date-time"}),
                Some("Duration") => json!({"type": "string", "description": "Seconds, such as 1.5s."}),
                Some(_) => json!({}),
                None => {
                    if !self.definitions.contains_key(message.full_name()) {
                        // Entered first, as a message may hold itself.
                        self.definitions.insert(message.full_name().into(), Value::Null);
                        self.definitions[message.full_name()] = self.message(&message);
                    }
                    json!({"$ref": format!("#/$defs/{}", message.full_name())})
                }
            },
            Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => {
                json!({"type": "integer", "minimum": i32::MIN, "maximum": i32::MAX})
            }
            Kind::Uint32 | Kind::Fixed32 => json!({"type": "integer", "minimum": 0, "maximum": u32::MAX}),
            Kind::Uint64 | Kind::Fixed64 => json!({"type": "integer", "minimum": 0}),
            Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => json!({"type": "integer"}),
        }
    }

    fn field(&mut self, field: &FieldDescriptor) -> Value {
        match field.kind() {
            Kind::Message(entry) if field.is_map() => {
                json!({"type": "object", "additionalProperties": self.kind(entry.map_entry_value_field().kind())})
            }
            kind if field.is_list() => json!({"type": "array", "items": self.kind(kind)}),
            kind => self.kind(kind),
        }
    }

    /// It stays open, since an input may also use the fields' camel-case names.
    fn message(&mut self, message: &MessageDescriptor) -> Value {
        let properties: Map<_, _> =
            message.fields().map(|field| (field.name().into(), self.field(&field))).collect();
        json!({"type": "object", "properties": properties})
    }
}

pub(super) fn of(message: &MessageDescriptor, is_input: bool) -> Value {
    if message.package_name() == "google.protobuf" {
        return json!({});
    }
    let mut writer = Writer { is_input, definitions: Map::new() };
    let mut schema = writer.message(message);
    if !writer.definitions.is_empty() {
        schema["$defs"] = writer.definitions.into();
    }
    schema
}
