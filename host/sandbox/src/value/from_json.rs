//! JSON into a WIT value.

use serde_json::Value;
use wasmtime::component::Val;

use super::{NON_FINITE, Type};
use crate::Signature;

impl Signature {
    pub(crate) fn arguments(&self, input: &Value) -> Result<Vec<Val>, String> {
        let argument = |(name, ty): &(String, Type)| {
            ty.val(&input[name]).ok_or_else(|| format!("`{name}` does not fit its type in the component"))
        };
        self.params.iter().map(argument).collect()
    }
}

/// JSON Schema counts `3.0` as an integer. Past 2^53 such a float has already lost digits.
fn integer<T: TryFrom<i128>>(json: &Value) -> Option<T> {
    let number = json.as_number()?;
    let whole = || number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < (1u64 << 53) as f64);
    number.as_i128().or_else(|| whole().map(|float| float as i128))?.try_into().ok()
}

fn float(json: &Value) -> Option<f64> {
    json.as_f64().or_else(|| NON_FINITE.iter().find(|(name, _)| json == name).map(|(_, float)| *float))
}

fn only_entry(json: &Value) -> Option<(&str, &Value)> {
    json.as_object().filter(|object| object.len() == 1)?.iter().next().map(|(tag, value)| (&**tag, value))
}

fn payload(ty: Option<&Type>, json: &Value) -> Option<Option<Box<Val>>> {
    ty.map_or(Some(None), |ty| Some(Some(ty.val(json)?.into())))
}

fn member(names: &[String], json: &Value) -> Option<String> {
    names.iter().find(|name| json == *name).cloned()
}

impl Type {
    pub(super) fn val(&self, json: &Value) -> Option<Val> {
        Some(match self {
            Self::Bool => Val::Bool(json.as_bool()?),
            Self::U8 => Val::U8(integer(json)?),
            Self::U16 => Val::U16(integer(json)?),
            Self::U32 => Val::U32(integer(json)?),
            Self::U64 => Val::U64(integer(json)?),
            Self::S8 => Val::S8(integer(json)?),
            Self::S16 => Val::S16(integer(json)?),
            Self::S32 => Val::S32(integer(json)?),
            Self::S64 => Val::S64(integer(json)?),
            Self::F32 => {
                Val::Float32(float(json).filter(|wide| (*wide as f32).is_finite() == wide.is_finite())? as f32)
            }
            Self::F64 => Val::Float64(float(json)?),
            Self::Char => Val::Char(json.as_str()?.parse().ok()?),
            Self::String => Val::String(json.as_str()?.into()),
            Self::List(item) => {
                Val::List(json.as_array()?.iter().map(|json| item.val(json)).collect::<Option<_>>()?)
            }
            Self::Tuple(types) => {
                let items = json.as_array().filter(|items| items.len() == types.len())?;
                Val::Tuple(types.iter().zip(items).map(|(ty, json)| ty.val(json)).collect::<Option<_>>()?)
            }
            Self::Record(fields) => {
                json.as_object()?;
                let fields = fields.iter().map(|(name, ty)| Some((name.clone(), ty.val(&json[name])?)));
                Val::Record(fields.collect::<Option<_>>()?)
            }
            Self::Variant(cases) => {
                let (tag, value) =
                    json.as_str().map(|tag| (tag, &Value::Null)).or_else(|| only_entry(json))?;
                let (name, ty) = cases.iter().find(|(name, _)| name == tag)?;
                Val::Variant(name.clone(), payload(ty.as_ref(), value)?)
            }
            Self::Enum(cases) => Val::Enum(member(cases, json)?),
            Self::Flags(flags) => {
                Val::Flags(json.as_array()?.iter().map(|flag| member(flags, flag)).collect::<Option<_>>()?)
            }
            Self::Option(_) if json.is_null() => Val::Option(None),
            Self::Option(item) => {
                let json = if matches!(**item, Self::Option(_)) { json.get("some")? } else { json };
                Val::Option(payload(Some(item), json)?)
            }
            Self::Result(ok, err) => Val::Result(match only_entry(json)? {
                ("ok", value) => Ok(payload(ok.as_deref(), value)?),
                ("err", value) => Err(payload(err.as_deref(), value)?),
                _ => return None,
            }),
        })
    }
}
