//! Where two JSON values differ.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::clip;
use crate::source::child;

const MAX_CHANGES: usize = 20;
const MAX_SHOWN_BYTES: usize = 500;

/// One difference. A side that lacks the value has none, and a long value is cut.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    /// A JSON Pointer.
    pub path: String,
    /// What it was.
    pub before: Option<Value>,
    /// What it is.
    pub after: Option<Value>,
}

/// `field` is a name at any depth, or a path such as `/output/items/*/id` or `items.*.id`.
fn is_ignored(path: &str, field: &str) -> bool {
    let mut steps = path.rsplit('/');
    field
        .trim_start_matches('/')
        .rsplit(['/', '.'])
        .all(|wanted| steps.next().is_some_and(|step| wanted == "*" || wanted == step))
}

fn walk(
    path: &str,
    before: Option<&Value>,
    after: Option<&Value>,
    ignored: &[String],
    changes: &mut Vec<Change>,
) {
    if before == after || changes.len() == MAX_CHANGES || ignored.iter().any(|field| is_ignored(path, field))
    {
        return;
    }
    match (before, after) {
        (Some(Value::Object(before)), Some(Value::Object(after))) => {
            for key in before.keys().chain(after.keys().filter(|key| !before.contains_key(*key))) {
                walk(&child(path, key), before.get(key), after.get(key), ignored, changes);
            }
        }
        (Some(Value::Array(before)), Some(Value::Array(after))) => {
            (0..before.len().max(after.len())).for_each(|index| {
                walk(&child(path, index), before.get(index), after.get(index), ignored, changes)
            });
        }
        // 1 and 1.0 are one number.
        (Some(Value::Number(a)), Some(Value::Number(b)))
            if (a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64() => {}
        _ => {
            let shown = |value: &Value| match crate::size::fits(value, MAX_SHOWN_BYTES as u64) {
                true => value.clone(),
                false => {
                    clip(value.as_str().map_or_else(|| value.to_string(), Into::into), MAX_SHOWN_BYTES).into()
                }
            };
            changes.push(Change { path: path.into(), before: before.map(shown), after: after.map(shown) });
        }
    }
}

/// The first twenty differences, apart from those in `ignored` fields.
pub(crate) fn diff(before: &Value, after: &Value, ignored: &[String]) -> Vec<Change> {
    let mut changes = Vec::new();
    walk("", Some(before), Some(after), ignored, &mut changes);
    changes
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    fn value() -> impl Strategy<Value = Value> {
        (0..2).prop_map(Value::from).prop_recursive(3, 8, 2, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::btree_map("[ab/]", inner, 0..3).prop_map(|fields| json!(fields)),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn each_change_points_at_a_difference_and_an_ignored_field_hides_its_own(before in value(), after in value()) {
            let changes = super::diff(&before, &after, &[]);
            prop_assert_eq!(changes.is_empty(), before == after);
            for change in changes {
                prop_assert_eq!((before.pointer(&change.path), after.pointer(&change.path)), (change.before.as_ref(), change.after.as_ref()));
            }
            let wrap = |value| json!({"rows": [{"at": value, "id": 1}]});
            prop_assert!(super::diff(&wrap(before), &wrap(after), &["rows.*.at".into()]).is_empty());
        }
    }
}
