//! Results as a model is told them: short, and always with how the call went.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use skillcell::{Error, Query, code};

use super::CallRecord;

/// A longer result would crowd everything else out of a small model's window.
const MAX_CHARACTERS: usize = 2000;
const FIRST_ROWS: usize = 3;
const MAX_COLUMNS: usize = 25;

fn start(text: &str, characters: usize) -> &str {
    text.char_indices().nth(characters).map_or(text, |(end, _)| &text[..end])
}

fn fits(value: &Value) -> bool {
    value.to_string().chars().nth(MAX_CHARACTERS).is_none()
}

/// A long text is paged as itself, and not as JSON.
fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

fn brief(value: &Value, characters: usize) -> Value {
    let text = as_text(value);
    let kept = start(&text, characters);
    if kept.len() == text.len() { value.clone() } else { format!("{kept}…").into() }
}

pub(super) fn success(output: Value) -> Value {
    json!({"status": "success", "output": output})
}

/// Each kind of failure has advice of its own.
pub(crate) fn failure(error: &Error) -> Value {
    let advice = match &*error.code {
        code::INVALID_INPUT => "The arguments were invalid. Correct them and call again.",
        code::INVALID_PLAN => "Nothing ran. Repair the plan, and give all of it again.",
        code::NOT_FOUND => "There is no such skill. Use a listed tool, or search with find_skills.",
        code::APPROVAL_DENIED => {
            "This call was not approved, and did not run. Do not try it again; tell the user."
        }
        code::PERMISSION_DENIED => {
            "It lacks a permission that only the user can give. Tell the user the hint."
        }
        code::CANCELLED => "This call was skipped or cancelled.",
        _ => "The skill ran and failed. Try another way, or tell the user plainly what went wrong.",
    };
    let mut told = json!(error);
    if !fits(&told) {
        told = json!({"code": error.code, "message": brief(&told["message"], MAX_CHARACTERS / 2), "hint": error.hint});
    }
    json!({"status": "error", "error": told, "advice": advice})
}

/// Rows as objects, or as lists beside `columns`.
fn table(rows: &Value, columns: &Value) -> Option<Value> {
    let rows = rows.as_array().filter(|rows| rows.len() > 1)?;
    let (mut names, mut present) = (Vec::new(), BTreeMap::<&str, usize>::new());
    for row in rows {
        let cells: Vec<(&str, _)> = match (row, columns) {
            (Value::Object(fields), _) => fields.iter().map(|(name, cell)| (&**name, cell)).collect(),
            (Value::Array(cells), Value::Array(columns)) => {
                columns.iter().filter_map(Value::as_str).zip(cells).collect()
            }
            _ => return None,
        };
        for (name, cell) in cells {
            let count = present.entry(name).or_insert_with(|| {
                names.push(name);
                0
            });
            *count += usize::from(!cell.is_null() && cell != "");
        }
    }
    let more = names.split_off(names.len().min(MAX_COLUMNS)).len();
    let missing = names.iter().map(|name| (name.to_string(), rows.len().saturating_sub(present[name])));
    let missing: Map<_, _> =
        missing.filter(|(_, count)| *count > 0).map(|(name, count)| (name, count.into())).collect();
    let first: Vec<_> = rows.iter().take(FIRST_ROWS).map(|row| brief(row, 300)).collect();
    let mut table =
        json!({"row_count": rows.len(), "columns": names, "first_rows": first, "missing_values": missing});
    if more > 0 {
        table["more_columns"] = more.into();
    }
    Some(table)
}

/// The output with each table in it described, if it has one and that is short enough.
fn outline(output: &Value) -> Option<Value> {
    let in_fields = || {
        let fields = output.as_object()?.iter();
        let tables: Vec<_> =
            fields.map(|(name, field)| (name, field, table(field, &output["columns"]))).collect();
        let has_table = tables.iter().any(|(.., table)| table.is_some());
        let described = tables
            .into_iter()
            .map(|(name, field, table)| (name.clone(), table.unwrap_or_else(|| brief(field, 200))));
        has_table.then(|| described.collect())
    };
    table(output, &Value::Null).or_else(in_fields).filter(fits)
}

pub(super) fn of(record: &CallRecord) -> Value {
    match (&record.result.output, &record.result.error) {
        (Some(output), _) if fits(output) => success(output.clone()),
        (Some(output), _) => {
            let (text, described) = (as_text(output), outline(output));
            let (key, shown) = described.map_or_else(
                || ("start", start(&text, MAX_CHARACTERS / 4 * 3).into()),
                |table| ("table", table),
            );
            json!({"status": "success", "result_id": record.id, "characters": text.chars().count(), key: shown,
                "advice": "This result was cut. read_result gives more of it, or answers a query on the whole."})
        }
        (None, error) => failure(error.as_ref().unwrap_or(&Error::internal("the call has no result"))),
    }
}

/// Answers a call of `read_result`.
pub(super) fn read(records: &[CallRecord], arguments: &Value) -> Result<Value, Error> {
    let invalid = |message: String| Error::new(code::INVALID_INPUT, message);
    let id =
        arguments["result_id"].as_str().ok_or_else(|| invalid("read_result needs a `result_id`".into()))?;
    let output =
        records.iter().find(|record| record.id == id).and_then(|record| record.result.output.as_ref());
    let output = output.ok_or_else(|| invalid(format!("there is no result `{}`", start(id, 100))))?;
    let offset = match &arguments["offset"] {
        Value::Null => 0,
        given => as_text(given).parse().map_err(|_| invalid("`offset` is a number of characters".into()))?,
    };
    let query = arguments["query"].as_str().filter(|query| !query.trim().is_empty());
    let found = query.map(|query| Query::new(query)?.search(output)).transpose().map_err(invalid)?;
    let whole = found.as_ref().unwrap_or(output);
    if offset == 0 && fits(whole) {
        return Ok(whole.clone());
    }
    let text = as_text(whole);
    let page = start(&text[start(&text, offset).len()..], MAX_CHARACTERS);
    let (end, characters) = (offset.saturating_add(page.chars().count()), text.chars().count());
    Ok(json!({"text": page, "characters": characters, "next_offset": (end < characters).then_some(end)}))
}
