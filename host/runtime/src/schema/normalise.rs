//! Turning what a model or a person wrote into what the schema wants, where only one reading exists.

use serde_json::{Map, Value};

use super::number::{self, Wanted};
use super::{Shape, date};
use crate::FieldError;
use crate::size::MAX_DEPTH;
use crate::source::child;

const MAX_AMBIGUITIES: usize = 100;

/// A text's one meaning, none, or the reason why it has several.
pub(super) type Reading = Result<Option<Value>, &'static str>;

/// Arguments that are missing, empty or sent as a string become an object.
pub(super) fn open_arguments(shape: Shape, input: &mut Value) {
    if !shape.has_type("object") && shape.property_names().next().is_none() {
        return;
    }
    match input {
        Value::Null => *input = Map::new().into(),
        Value::String(text) if text.trim().is_empty() => *input = Map::new().into(),
        Value::String(text) => {
            if let Ok(object @ Value::Object(_)) = serde_json::from_str(text) {
                *input = object;
            }
        }
        _ => {}
    }
}

pub(super) fn has_whole_float(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_whole_float),
        Value::Object(fields) => fields.values().any(has_whole_float),
        _ => value.is_f64() && value.as_f64().is_some_and(|float| float.fract() == 0.0),
    }
}

/// Adds defaults, and turns `2.0` into `2` for an integer: the schema takes both, but few languages do.
pub(super) fn fill(shape: &Shape, value: &mut Value) {
    match value {
        _ if shape.is_open() => {}
        Value::Number(float) if float.is_f64() && shape.has_type("integer") && !shape.has_type("number") => {
            // One that has lost digits becomes text, which the schema then refuses.
            let whole = float
                .as_f64()
                .and_then(|float| number::finish(float, Wanted { whole: true, percent_points: true }));
            *value = whole.unwrap_or_else(|| float.to_string().into());
        }
        Value::Object(fields) if !shape.has_rival_objects() => {
            // A default is not itself filled in, or a recursive schema would never end.
            fields
                .iter_mut()
                .filter(|(_, field)| field.is_object() || field.is_array() || field.is_f64())
                .for_each(|(name, field)| fill(&shape.property(name), field));
            for name in shape.property_names() {
                if !fields.contains_key(name)
                    && let Some(default) = shape.property(name).all("default").find(|json| !json.is_null())
                {
                    fields.insert(name.clone(), default.clone());
                }
            }
        }
        Value::Array(items) => each_item(shape, items, |shape, _, item| fill(shape, item)),
        _ => {}
    }
}

fn each_item(shape: &Shape, items: &mut [Value], mut visit: impl FnMut(&Shape, usize, &mut Value)) {
    let prefix = shape.prefix_length();
    let rest = shape.item(prefix);
    for (index, item) in items.iter_mut().enumerate() {
        if index < prefix { visit(&shape.item(index), index, item) } else { visit(&rest, index, item) }
    }
}

/// Converts in place, and returns the fields that were left because they could mean several things.
pub(super) fn convert(shape: Shape, input: &mut Value) -> Vec<FieldError> {
    let mut ambiguous = Vec::new();
    walk(&shape, input, &mut Vec::new(), &mut ambiguous);
    ambiguous
}

fn walk(shape: &Shape, value: &mut Value, path: &mut Vec<String>, ambiguous: &mut Vec<FieldError>) {
    if shape.is_open() || path.len() > MAX_DEPTH {
        return;
    }
    match read(shape, value, path.last().map_or("", String::as_str)) {
        Ok(Some(converted)) => *value = converted,
        Err(reason) if ambiguous.len() < MAX_AMBIGUITIES => {
            let field = path.iter().fold(String::new(), |pointer, key| child(&pointer, key));
            ambiguous.push(FieldError { field, reason: reason.into() });
        }
        _ => {}
    }
    let mut descend = |shape: &Shape, key: String, value: &mut Value| {
        path.push(key);
        walk(shape, value, path, ambiguous);
        path.pop();
    };
    match value {
        Value::Object(fields) => fields.retain(|name, field| {
            let inner = shape.property(name);
            descend(&inner, name.clone(), field);
            // Models send null for an optional argument that they mean to leave out.
            let takes_null =
                !inner.is_typed() || inner.has_type("null") || inner.choices().any(Value::is_null);
            !field.is_null() || takes_null || shape.requires(name)
        }),
        Value::Array(items) => {
            each_item(shape, items, |shape, index, item| descend(shape, index.to_string(), item))
        }
        _ => {}
    }
}

fn read(shape: &Shape, value: &Value, name: &str) -> Reading {
    let numeric = shape.has_type("number") || shape.has_type("integer");
    if shape.choices().any(|choice| choice == value) {
        return Ok(None);
    }
    let text = match value {
        Value::String(text) => text.trim(),
        Value::Number(whole) if !whole.is_f64() && !numeric && shape.has_type("string") => {
            return Ok(Some(whole.to_string().into()));
        }
        _ => return Ok(None),
    };
    if shape.takes_any_text() {
        return match shape.all("format").next().and_then(Value::as_str) {
            Some("date") => date::date(text),
            Some("date-time") => date::date_time(text),
            _ => Ok(None),
        };
    }
    let spelt_as = |choice: &&Value| {
        choice.as_str().map_or_else(
            || text.parse().is_ok_and(|json: Value| json == **choice),
            |choice| choice.eq_ignore_ascii_case(text),
        )
    };
    if let [only] = shape.choices().filter(spelt_as).collect::<Vec<_>>()[..] {
        return Ok(Some(only.clone()));
    }
    if numeric && let Some(number) = number::read(text, wanted(shape, name))? {
        return Ok(Some(number));
    }
    if shape.has_type("boolean")
        && let Ok(truth) = text.to_ascii_lowercase().parse::<bool>()
    {
        return Ok(Some(truth.into()));
    }
    Ok(serde_json::from_str(text).ok().filter(|json| match json {
        Value::Array(_) => shape.has_type("array"),
        Value::Object(_) => shape.has_type("object"),
        Value::Null => shape.has_type("null"),
        _ => false,
    }))
}

fn wanted(shape: &Shape, name: &str) -> Wanted {
    let whole = !shape.has_type("number");
    let maximum = shape.all("maximum").chain(shape.all("exclusiveMaximum")).find_map(Value::as_f64);
    let says = |text: &str, words: &[&str]| words.iter().any(|word| text.to_lowercase().contains(word));
    let described = |words| shape.all("description").filter_map(Value::as_str).any(|text| says(text, words));
    let is_percentage = match maximum {
        Some(..=1.0) => false,
        Some(100.0) => true,
        _ => {
            (says(name, &["percent", "pct"]) || described(&["percent", "百分"]))
                && !described(&["fraction", "小数"])
        }
    };
    Wanted { whole, percent_points: whole || is_percentage }
}
