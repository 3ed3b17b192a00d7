//! The JSON Schema of a WIT type.

use serde_json::{Map, Value, json};

use super::{NON_FINITE, Type};
use crate::Signature;

impl Signature {
    /// An object with a property for each parameter.
    pub fn input_schema(&self) -> Value {
        record(&self.params)
    }

    /// The result. Of a `result`, only its `ok` side, as an `err` is a failed call.
    pub fn output_schema(&self) -> Value {
        match &self.result {
            Some(Type::Result(ok, _)) => payload(ok.as_deref()),
            result => payload(result.as_ref()),
        }
    }
}

fn payload(ty: Option<&Type>) -> Value {
    ty.map_or_else(|| json!({"type": "null"}), Type::schema)
}

fn tagged(tag: &str, payload: Value) -> Value {
    json!({"type": "object", "properties": {tag: payload}, "required": [tag], "additionalProperties": false})
}

fn record(fields: &[(String, Type)]) -> Value {
    let properties: Map<_, _> = fields.iter().map(|(name, ty)| (name.clone(), ty.schema())).collect();
    let required: Vec<_> =
        fields.iter().filter(|(_, ty)| !matches!(ty, Type::Option(_))).map(|(name, _)| name).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn integer(minimum: impl Into<Value>, maximum: impl Into<Value>) -> Value {
    json!({"type": "integer", "minimum": minimum.into(), "maximum": maximum.into()})
}

impl Type {
    pub(super) fn schema(&self) -> Value {
        match self {
            Self::Bool => json!({"type": "boolean"}),
            Self::U8 => integer(0, u8::MAX),
            Self::U16 => integer(0, u16::MAX),
            Self::U32 => integer(0, u32::MAX),
            Self::U64 => integer(0, u64::MAX),
            Self::S8 => integer(i8::MIN, i8::MAX),
            Self::S16 => integer(i16::MIN, i16::MAX),
            Self::S32 => integer(i32::MIN, i32::MAX),
            Self::S64 => integer(i64::MIN, i64::MAX),
            Self::F32 | Self::F64 => {
                json!({"anyOf": [{"type": "number"}, {"enum": NON_FINITE.map(|(name, _)| name)}]})
            }
            Self::Char => json!({"type": "string", "minLength": 1, "maxLength": 1}),
            Self::String => json!({"type": "string"}),
            Self::List(item) => json!({"type": "array", "items": item.schema()}),
            Self::Tuple(items) => {
                let schemas: Vec<_> = items.iter().map(Self::schema).collect();
                json!({"type": "array", "prefixItems": schemas, "minItems": items.len(), "maxItems": items.len()})
            }
            Self::Record(fields) => record(fields),
            Self::Variant(cases) => {
                let case = |(name, ty): &(String, Option<Self>)| match ty {
                    Some(ty) => tagged(name, ty.schema()),
                    None => json!({"const": name}),
                };
                json!({"anyOf": cases.iter().map(case).collect::<Vec<_>>()})
            }
            Self::Enum(cases) => json!({"type": "string", "enum": cases}),
            Self::Flags(flags) => json!({"type": "array", "items": {"type": "string", "enum": flags}}),
            Self::Option(item) => {
                let some = if matches!(**item, Self::Option(_)) {
                    tagged("some", item.schema())
                } else {
                    item.schema()
                };
                json!({"anyOf": [some, {"type": "null"}]})
            }
            Self::Result(ok, err) => {
                json!({"anyOf": [tagged("ok", payload(ok.as_deref())), tagged("err", payload(err.as_deref()))]})
            }
        }
    }
}
