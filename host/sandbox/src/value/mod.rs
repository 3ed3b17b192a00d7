//! WIT values as JSON.

mod from_json;
#[cfg(test)]
mod properties;
mod schema;
mod to_json;

pub(crate) use to_json::output;

use serde::{Deserialize, Serialize};
use wit_parser::{Resolve, TypeDefKind};

/// A WIT value type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "these are WIT's own names")]
pub enum Type {
    Bool,
    U8,
    U16,
    U32,
    U64,
    S8,
    S16,
    S32,
    S64,
    F32,
    F64,
    Char,
    String,
    List(Box<Type>),
    Tuple(Vec<Type>),
    Record(Vec<(String, Type)>),
    Variant(Vec<(String, Option<Type>)>),
    Enum(Vec<String>),
    Flags(Vec<String>),
    Option(Box<Type>),
    Result(Option<Box<Type>>, Option<Box<Type>>),
}

/// The floats that JSON has no number for.
const NON_FINITE: [(&str, f64); 3] =
    [("NaN", f64::NAN), ("Infinity", f64::INFINITY), ("-Infinity", f64::NEG_INFINITY)];

impl Type {
    /// The error says why the type has no JSON form.
    pub(crate) fn from_wit(resolve: &Resolve, ty: wit_parser::Type) -> Result<Self, String> {
        use wit_parser::Type as Wit;
        let convert = |ty: &Wit| Self::from_wit(resolve, *ty);
        let optional = |ty: &Option<Wit>| ty.as_ref().map(convert).transpose();
        Ok(match ty {
            Wit::Bool => Self::Bool,
            Wit::U8 => Self::U8,
            Wit::U16 => Self::U16,
            Wit::U32 => Self::U32,
            Wit::U64 => Self::U64,
            Wit::S8 => Self::S8,
            Wit::S16 => Self::S16,
            Wit::S32 => Self::S32,
            Wit::S64 => Self::S64,
            Wit::F32 => Self::F32,
            Wit::F64 => Self::F64,
            Wit::Char => Self::Char,
            Wit::String => Self::String,
            Wit::ErrorContext => return Err("it uses `error-context`, which is part of WASI 0.3".into()),
            Wit::Id(id) => match &resolve.types[id].kind {
                TypeDefKind::Type(ty) => convert(ty)?,
                TypeDefKind::List(item) => Self::List(convert(item)?.into()),
                TypeDefKind::Option(item) => Self::Option(convert(item)?.into()),
                TypeDefKind::Tuple(tuple) => {
                    Self::Tuple(tuple.types.iter().map(convert).collect::<Result<_, _>>()?)
                }
                TypeDefKind::Record(record) => {
                    let fields =
                        record.fields.iter().map(|field| Ok((field.name.clone(), convert(&field.ty)?)));
                    Self::Record(fields.collect::<Result<_, String>>()?)
                }
                TypeDefKind::Variant(variant) => {
                    let cases = variant.cases.iter().map(|case| Ok((case.name.clone(), optional(&case.ty)?)));
                    Self::Variant(cases.collect::<Result<_, String>>()?)
                }
                TypeDefKind::Enum(cases) => {
                    Self::Enum(cases.cases.iter().map(|case| case.name.clone()).collect())
                }
                TypeDefKind::Flags(flags) => {
                    Self::Flags(flags.flags.iter().map(|flag| flag.name.clone()).collect())
                }
                TypeDefKind::Result(result) => {
                    Self::Result(optional(&result.ok)?.map(Box::new), optional(&result.err)?.map(Box::new))
                }
                TypeDefKind::Resource | TypeDefKind::Handle(_) => {
                    return Err("it takes or returns a resource, and nothing outlives one call".into());
                }
                other => return Err(format!("it uses a `{}`, which WASI 0.2 does not have", other.as_str())),
            },
        })
    }
}
