//! One pass over a schema before it is compiled. JSON Schema ignores what it does not know, so a
//! misspelt keyword would silently check nothing.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::Author;
use crate::source::{Misplaced, at, child};
use crate::suggest::near_miss;

/// Keywords that hold a schema, or a list of schemas.
#[rustfmt::skip]
const APPLICATORS: [&str; 16] = [
    "additionalItems", "additionalProperties", "allOf", "anyOf", "contains", "contentSchema", "else", "if", "items",
    "not", "oneOf", "prefixItems", "propertyNames", "then", "unevaluatedItems", "unevaluatedProperties",
];
/// Keywords that hold schemas under names of the author's choosing.
const NAMED_SCHEMAS: [&str; 6] =
    ["$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"];
#[rustfmt::skip]
const PLAIN: [&str; 42] = [
    "$anchor", "$comment", "$dynamicAnchor", "$id", "$ref", "$schema", "$vocabulary", "const", "contentEncoding",
    "contentMediaType", "default", "dependentRequired", "deprecated", "description", "enum", "example", "examples",
    "exclusiveMaximum", "exclusiveMinimum", "format", "injected", "maxContains", "maxItems", "maxLength", "maxProperties",
    "maximum", "minContains", "minItems", "minLength", "minProperties", "minimum", "multipleOf", "pattern", "readOnly",
    "required", "sensitive", "title", "type", "uniqueItems", "writeOnly", "$dynamicRef", "$recursiveRef",
];
/// Other validators' words for things that JSON Schema has too.
const FOREIGN: [(&str, &str); 6] = [
    ("min", "minimum"),
    ("max", "maximum"),
    ("regex", "pattern"),
    ("choices", "enum"),
    ("optional", "required"),
    ("nullable", "type"),
];
/// The formats that are checked, and those of OpenAPI that only name a representation.
const FORMATS: &str = "date date-time duration email hostname ipv4 ipv6 iri iri-reference json-pointer regex \
    relative-json-pointer time uri uri-reference uri-template uuid binary byte double float int32 int64 password";
/// How many subschemas may apply to one value once `$ref`s are followed. Validation runs on the host.
const MAX_EXPANSION: u64 = 2000;

/// What the pass came across.
#[derive(Default)]
pub(super) struct Found {
    pub(super) defaults: bool,
    pub(super) sensitive: bool,
    /// Where each `$ref` stands.
    pub(super) references: Vec<String>,
    pub(super) choices: bool,
}

fn keywords() -> impl Iterator<Item = &'static str> {
    APPLICATORS.into_iter().chain(NAMED_SCHEMAS).chain(PLAIN)
}

/// Rewrites snake-case keywords, and refuses what would not be enforced.
pub(super) fn tidy(schema: &mut Value, author: Author) -> Result<Found, Misplaced> {
    let mut found = Found::default();
    visit(schema, "", author, &mut found)?;
    let mut sizes = HashMap::new();
    for pointer in &found.references {
        let holder = schema.pointer(pointer).unwrap_or(&Value::Null);
        if expansion(schema, holder, 0, &mut sizes) > MAX_EXPANSION {
            return Err(at(
                pointer.clone() + "/$ref",
                "this `$ref` leads in a circle, or to too many schemas",
            ));
        }
    }
    Ok(found)
}

fn visit(schema: &mut Value, pointer: &str, author: Author, found: &mut Found) -> Result<(), Misplaced> {
    let fields = match schema {
        Value::Object(fields) => fields,
        Value::Array(list) => {
            return list
                .iter_mut()
                .enumerate()
                .try_for_each(|(index, item)| visit(item, &child(pointer, index), author, found));
        }
        _ => return Ok(()),
    };
    if author == Author::Person && !fields.keys().all(|key| keywords().any(|known| known == key)) {
        *fields = respell(std::mem::take(fields), pointer)?;
    }
    for (key, value) in fields {
        let here = || child(pointer, key);
        found.choices |= key == "anyOf" || key == "oneOf";
        match (key.as_str(), value) {
            ("default", _) => found.defaults = true,
            ("sensitive" | "injected", value) if !value.is_boolean() => {
                return Err(at(here(), format!("`{key}` is true or false")));
            }
            ("sensitive", value) => found.sensitive |= value == true,
            ("injected", _) if pointer.strip_prefix("/properties/").is_none_or(|name| name.contains('/')) => {
                return Err(at(here(), "only a top-level property can be injected"));
            }
            ("$ref", Value::String(target)) if target == "#" || target.starts_with("#/") => {
                found.references.push(pointer.into());
            }
            ("$ref" | "$dynamicRef" | "$recursiveRef", _) => {
                return Err(at(
                    here(),
                    "a reference must be a `$ref` into this schema, such as `#/$defs/item`",
                ));
            }
            ("format", Value::String(format))
                if author == Author::Person && !FORMATS.split_whitespace().any(|known| known == format) =>
            {
                return Err(at(here(), crate::source::unknown("format", format, FORMATS.split_whitespace())));
            }
            (key, Value::Object(named)) if NAMED_SCHEMAS.contains(&key) => {
                named
                    .iter_mut()
                    .try_for_each(|(name, schema)| visit(schema, &child(&here(), name), author, found))?;
            }
            (key, value) if APPLICATORS.contains(&key) => visit(value, &here(), author, found)?,
            _ => {}
        }
    }
    Ok(())
}

fn respell(fields: Map<String, Value>, pointer: &str) -> Result<Map<String, Value>, Misplaced> {
    let mut respelt = Map::new();
    for (key, value) in fields {
        let is_snake_case_of =
            |known: &&str| key.contains('_') && key.replace('_', "").eq_ignore_ascii_case(known);
        let keyword = keywords().find(|known| *known == key || is_snake_case_of(known));
        // `optional: true` only says what holds anyway.
        let foreign = || {
            FOREIGN
                .iter()
                .find(|(word, _)| *word == key && (key != "optional" || value != true))
                .map(|(_, keyword)| *keyword)
        };
        if let (None, Some(meant)) = (keyword, foreign().or_else(|| near_miss(&key, keywords())))
            && !key.starts_with("x-")
        {
            return Err(at(
                child(pointer, &key),
                format_args!("unknown schema keyword `{key}`; did you mean `{meant}`?"),
            ));
        }
        // A property written one level too high would be ignored just as silently.
        if keyword.is_none() && !key.starts_with("x-") && value.get("type").is_some() {
            return Err(at(
                child(pointer, &key),
                format_args!("`{key}` is no schema keyword; put it under `properties`"),
            ));
        }
        if respelt.insert(keyword.unwrap_or(&key).into(), value).is_some() {
            return Err(at(child(pointer, &key), format_args!("`{key}` is given twice, in two spellings")));
        }
    }
    Ok(respelt)
}

/// The number of subschemas that apply to the same value as `schema` does.
fn expansion<'a>(root: &'a Value, schema: &'a Value, depth: u32, sizes: &mut HashMap<&'a str, u64>) -> u64 {
    const MAX_CHAIN: u32 = 64;
    if depth > MAX_CHAIN {
        return u64::MAX;
    }
    let lists =
        ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|key| schema.get(key)?.as_array()).flatten();
    let singles = ["not", "if", "then", "else"].into_iter().filter_map(|key| schema.get(key));
    let inline = lists
        .chain(singles)
        .fold(1u64, |sum, inner| sum.saturating_add(expansion(root, inner, depth + 1, sizes)));
    let Some(reference) = schema.get("$ref").and_then(Value::as_str) else { return inline };
    if !sizes.contains_key(reference) {
        // Whoever comes back to this reference before it is measured has gone in a circle.
        sizes.insert(reference, u64::MAX);
        let size = super::shape::follow(root, reference)
            .map_or(0, |target| expansion(root, target, depth + 1, sizes));
        sizes.insert(reference, size);
    }
    inline.saturating_add(sizes[reference])
}
