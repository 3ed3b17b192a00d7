//! Schemas that each provider accepts, as one that it does not fails the whole request. The pipeline
//! still validates against the skill's own.

use serde_json::{Map, Value, json};
use skillcell::Shape;

const LISTS: [&str; 4] = ["allOf", "anyOf", "oneOf", "prefixItems"];
const MAPS: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];
const SINGLES: [&str; 8] =
    ["items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else"];

/// Visits each subschema, and no value that only looks like one, such as a default.
fn each(schema: &mut Value, change: &impl Fn(&mut Map<String, Value>)) {
    let Some(fields) = schema.as_object_mut() else { return };
    change(fields);
    for (key, value) in fields {
        match value {
            Value::Array(list) if LISTS.contains(&&**key) => {
                list.iter_mut().for_each(|inner| each(inner, change))
            }
            Value::Object(map) if MAPS.contains(&&**key) => {
                map.values_mut().for_each(|inner| each(inner, change))
            }
            inner if SINGLES.contains(&&**key) => each(inner, change),
            _ => {}
        }
    }
}

/// Alternatives at the root become one object with the properties of them all.
fn flat_root(schema: &Value) -> Value {
    let (shape, mut flat) = (Shape::of(schema), schema.clone());
    let Some(fields) = flat.as_object_mut() else { return flat };
    let before = fields.len();
    fields.retain(|key, _| !["$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const"].contains(&&**key));
    if fields.len() < before {
        fields.shift_remove("additionalProperties");
        let mut properties = Map::new();
        for (name, property) in shape.all("properties").filter_map(Value::as_object).flatten() {
            let known = properties.entry(name).or_insert_with(|| property.clone());
            if known != property {
                *known = json!({"anyOf": [known.take(), property]});
            }
        }
        fields.insert("properties".into(), properties.into());
        if shape.all("anyOf").chain(shape.all("oneOf")).next().is_none() {
            let required = std::collections::BTreeSet::from_iter(
                shape.property_names().filter(|name| shape.requires(name)),
            );
            fields.insert("required".into(), json!(required));
        }
    }
    flat
}

/// What every hosted provider takes.
pub(super) fn plain(schema: &Value) -> Value {
    let mut schema = flat_root(schema);
    each(&mut schema, &|fields| {
        fields.retain(|key, _| !["$schema", "sensitive", "not"].contains(&&**key));
        for (kind, needed) in [("object", "properties"), ("array", "items")] {
            let is_kind = |named: &Value| named == kind || super::items(named).any(|named| named == kind);
            if fields.get("type").is_some_and(is_kind) && !fields.get(needed).is_some_and(Value::is_object) {
                fields.insert(needed.into(), json!({}));
                // A grammar would take an empty list of properties to mean that none is allowed.
                if kind == "object" {
                    fields.entry("additionalProperties").or_insert(true.into());
                }
            }
        }
    });
    schema
}

/// llama.cpp turns each schema into a grammar, and refuses a `pattern` that is not anchored or has a class such as `\d`.
pub(super) fn for_grammars(schema: &Value) -> Value {
    let mut schema = plain(schema);
    let is_anchored = |pattern: &str| {
        let has_class = pattern
            .split('\\')
            .skip(1)
            .any(|rest| rest.starts_with(|letter: char| letter.is_ascii_alphabetic()));
        pattern.starts_with('^') && pattern.ends_with('$') && !has_class
    };
    each(&mut schema, &|fields| {
        fields.retain(|key, value| key != "pattern" || value.as_str().is_some_and(is_anchored))
    });
    schema
}

/// Anthropic limits the names of arguments, so any other one is described in words.
pub(super) fn with_plain_keys(schema: &Value) -> Value {
    let mut schema = plain(schema);
    let is_plain = |name: &str| {
        (1..=64).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
    };
    let properties = schema["properties"].as_object().cloned().unwrap_or_default();
    let (kept, others): (Map<_, _>, Map<_, _>) = properties.into_iter().partition(|(name, _)| is_plain(name));
    if !others.is_empty() {
        let described = super::text_of(&schema["description"]);
        schema["description"] =
            format!("{described} It also takes these properties: {}", Value::from(others)).trim().into();
        (schema["properties"], schema["additionalProperties"]) = (kept.into(), true.into());
    }
    schema
}
