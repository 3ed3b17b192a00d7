//! A WIT value into JSON.

use serde_json::{Map, Value};
use wasmtime::component::Val;

use super::NON_FINITE;
use crate::Failure;

/// What an export returned. An `err` at the top is a failed call.
pub(crate) fn output(returned: Option<Val>) -> Result<Value, Failure> {
    match returned {
        Some(Val::Result(Ok(value))) => Ok(payload(value)),
        Some(Val::Result(Err(error))) => Err(match payload(error) {
            Value::String(message) => Failure { code: None, message, details: None },
            Value::Null => {
                Failure { code: None, message: "the function returned an error".into(), details: None }
            }
            error => {
                let message = error["message"].as_str().map_or_else(|| error.to_string(), Into::into);
                Failure { code: None, message, details: Some(error) }
            }
        }),
        returned => Ok(returned.map_or(Value::Null, json)),
    }
}

fn payload(value: Option<Box<Val>>) -> Value {
    value.map_or(Value::Null, |value| json(*value))
}

fn tagged(tag: impl Into<String>, value: Option<Box<Val>>) -> Value {
    Map::from_iter([(tag.into(), payload(value))]).into()
}

fn float(value: f64) -> Value {
    let named =
        NON_FINITE.iter().find(|(_, special)| *special == value || special.is_nan() && value.is_nan());
    named.map_or(value.into(), |(name, _)| (*name).into())
}

pub(super) fn json(value: Val) -> Value {
    match value {
        Val::Bool(value) => value.into(),
        Val::U8(value) => value.into(),
        Val::U16(value) => value.into(),
        Val::U32(value) => value.into(),
        Val::U64(value) => value.into(),
        Val::S8(value) => value.into(),
        Val::S16(value) => value.into(),
        Val::S32(value) => value.into(),
        Val::S64(value) => value.into(),
        // Through its shortest decimal form, so that 0.1 does not become 0.10000000149011612.
        Val::Float32(value) => float(value.to_string().parse().unwrap_or(value.into())),
        Val::Float64(value) => float(value),
        Val::Char(value) => value.to_string().into(),
        Val::String(text) | Val::Enum(text) | Val::Variant(text, None) => text.into(),
        Val::List(items) | Val::Tuple(items) => items.into_iter().map(json).collect(),
        Val::Record(fields) => fields.into_iter().map(|(name, value)| (name, json(value))).collect(),
        Val::Variant(case, value) => tagged(case, value),
        Val::Flags(flags) => flags.into(),
        Val::Option(Some(value)) if matches!(*value, Val::Option(_)) => tagged("some", Some(value)),
        Val::Option(value) => payload(value),
        Val::Result(Ok(value)) => tagged("ok", value),
        Val::Result(Err(value)) => tagged("err", value),
        // A function with any other type gets no `Signature`, and so is never called.
        _ => Value::Null,
    }
}
