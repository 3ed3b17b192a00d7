//! Whether a version breaks the callers of the one before it.

use std::collections::VecDeque;

use serde_json::Value;
use skillcell::{Problem, Shape, Skill};

use super::MAX_SCHEMA_NODES;

const TYPES: [&str; 7] = ["object", "array", "string", "integer", "number", "boolean", "null"];
/// Each bound, and whether a higher value allows less.
const BOUNDS: [(&str, bool); 8] = [
    ("minimum", true),
    ("exclusiveMinimum", true),
    ("minLength", true),
    ("minItems", true),
    ("maximum", false),
    ("exclusiveMaximum", false),
    ("maxLength", false),
    ("maxItems", false),
];

/// Why a value of `given` may not be one of `taken`, looking no deeper.
fn narrowing(given: &Shape, taken: &Shape) -> Option<String> {
    let [has, takes] =
        [given, taken].map(|shape| Vec::from_iter(TYPES.into_iter().filter(|name| shape.has_type(name))));
    let is_taken = |name: &&str| takes.contains(name) || *name == "integer" && takes.contains(&"number");
    if !takes.is_empty() && (has.is_empty() && given.choices().next().is_none() || !has.iter().all(is_taken))
    {
        return Some("its type has changed".into());
    }
    let is_listed = |choice: &Value| taken.choices().any(|other| other == choice);
    if taken.choices().next().is_some()
        && (given.choices().next().is_none() || !given.choices().all(is_listed))
    {
        return Some("its choices have changed".into());
    }
    let bound = |shape: &Shape, key| shape.all(key).find_map(Value::as_f64);
    let is_tighter = |(key, is_lower): &(&'static str, bool)| {
        bound(taken, key).is_some_and(|limit| {
            bound(given, key).is_none_or(|own| if *is_lower { own < limit } else { own > limit })
        })
    };
    let has_changed =
        |key: &&'static str| taken.all(key).next().is_some_and(|rule| given.all(key).next() != Some(rule));
    let keyword = BOUNDS
        .into_iter()
        .find(is_tighter)
        .map(|(key, _)| key)
        .or(["pattern", "format"].into_iter().find(has_changed));
    keyword.map(|keyword| format!("its `{keyword}` has changed"))
}

/// Each field of `side` whose change breaks a caller: old inputs have to fit the new schema, and new outputs the old one.
fn breaks(old: &Value, new: &Value, side: &str) -> Vec<(String, String)> {
    let (mut found, mut pending) =
        (Vec::new(), VecDeque::from([(Vec::<&str>::new(), Shape::of(old), Shape::of(new))]));
    for _ in 0..MAX_SCHEMA_NODES {
        let Some((path, old, new)) = pending.pop_front() else { break };
        let (given, taken) = if side == "input" { (&old, &new) } else { (&new, &old) };
        let mut add = |path: &[&str], reason: String| {
            let pointer = String::from_iter(
                path.iter()
                    .map(|name| if *name == "[]" { "/items".into() } else { format!("/properties/{name}") }),
            );
            let field = if path.is_empty() {
                format!("the {side}")
            } else {
                format!("the {side} field `{}`", path.join("."))
            };
            found.push((format!("/{side}_schema{pointer}"), format!("{field}: {reason}")));
        };
        if let Some(reason) = narrowing(given, taken)
            .filter(|_| !path.is_empty() || side == "output" || given.all("type").next().is_some())
        {
            add(&path, reason);
            continue;
        }
        let required = taken.all("required").filter_map(Value::as_array).flatten().filter_map(Value::as_str);
        let has = |shape: &Shape, name: &str| shape.property_names().any(|known| known == name);
        for name in required
            .filter(|name| !given.requires(name) && taken.property(name).all("default").next().is_none())
        {
            if side == "input" || has(&new, name) {
                add(
                    &[&path[..], &[name]].concat(),
                    if side == "input" { "it is now required" } else { "it may now be missing" }.into(),
                );
            }
        }
        for name in old.property_names() {
            let inner = [&path[..], &[name.as_str()]].concat();
            if has(&new, name) {
                pending.push_back((inner, old.property(name), new.property(name)))
            } else {
                add(&inner, "it is gone".into())
            }
        }
        pending.extend(
            old.has_type("array").then(|| ([&path[..], &["[]"]].concat(), old.any_item(), new.any_item())),
        );
    }
    found
}

pub(super) fn compare(old: &Skill, new: &Skill) -> Vec<Problem> {
    let mut found = breaks(&old.input_schema(), &new.input_schema(), "input");
    found.extend(
        old.output_schema()
            .into_iter()
            .flat_map(|before| breaks(before, new.output_schema().unwrap_or(&Value::Null), "output")),
    );
    let problem = |(pointer, reason): (String, String)| {
        new.problem_at(
            &pointer,
            format_args!(
                "{reason}, which breaks callers of {}; this needs a new major version",
                old.version()
            ),
        )
    };
    found.into_iter().map(problem).collect()
}
