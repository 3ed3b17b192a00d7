//! The size and depth of a JSON value, without writing it out.

use serde_json::Value;

/// Parsers on both sides of a cell stop at 128, and a result wraps its output in a few levels more.
pub(crate) const MAX_DEPTH: usize = 100;

pub(crate) enum Excess {
    Size,
    Depth,
}

/// Checks that `value` takes at most about `bytes` as JSON. Escapes are not counted.
pub(crate) fn check(value: &Value, mut bytes: u64) -> Result<(), Excess> {
    spend(value, &mut bytes, MAX_DEPTH)
}

/// Takes the size of `value` from `room`.
pub(crate) fn take(value: &Value, room: &mut u64) -> Result<(), Excess> {
    spend(value, room, MAX_DEPTH)
}

pub(crate) fn fits(value: &Value, bytes: u64) -> bool {
    check(value, bytes).is_ok()
}

pub(crate) fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn spend(value: &Value, left: &mut u64, depth: usize) -> Result<(), Excess> {
    let take = |left: &mut u64, bytes: usize| {
        left.checked_sub(bytes as u64).map(|rest| *left = rest).ok_or(Excess::Size)
    };
    let deeper = || depth.checked_sub(1).ok_or(Excess::Depth);
    match value {
        Value::Null | Value::Bool(_) => take(left, 4),
        Value::Number(number) => {
            let digits =
                number.as_i128().map_or(3, |whole| whole.unsigned_abs().checked_ilog10().unwrap_or(0) + 1);
            take(left, digits as usize)
        }
        Value::String(text) => take(left, text.len() + 2),
        Value::Array(items) => {
            take(left, items.len() + 1)?;
            items.iter().try_for_each(|item| spend(item, left, deeper()?))
        }
        Value::Object(fields) => {
            take(left, 1)?;
            fields.iter().try_for_each(|(name, field)| {
                take(left, name.len() + 4).and_then(|()| spend(field, left, deeper()?))
            })
        }
    }
}
