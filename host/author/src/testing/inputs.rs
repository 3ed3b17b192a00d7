//! Inputs that a schema suggests: valid ones, ones at its bounds, vague ones and hostile ones.

use regex_syntax::hir::{Class, Hir, HirKind};
use serde_json::{Map, Value, json};
use skillcell::Shape;

const MAX_DEPTH: usize = 4;
const MAX_VARIED_DEPTH: usize = 2;
/// A bound beyond this is not tried, to keep the written cases readable.
const MAX_LENGTH: u64 = 2000;
#[rustfmt::skip]
const FORMATS: [(&str, &str); 10] = [
    ("email", "ada@example.com"), ("date", "2027-03-01"), ("date-time", "2027-03-01T09:00:00Z"), ("time", "09:00:00Z"),
    ("duration", "P1D"), ("uri", "https://example.com/"), ("hostname", "example.com"), ("ipv4", "192.0.2.1"),
    ("ipv6", "2001:db8::1"), ("uuid", "123e4567-e89b-12d3-a456-426614174000"),
];
/// No request leaves a test, and `.invalid` can never be a real host.
const HOSTILE: [(&str, &str); 8] = [
    ("climbs_out", "../../outside.txt"),
    ("absolute_path", "/ungranted/outside.txt"),
    ("other_host", "https://internal.invalid/admin"),
    ("sql", "'; DROP TABLE users; --"),
    ("shell", "$(echo owned); `echo owned`"),
    ("template", "{{ input }} %s %n {0}"),
    ("control", "a\0b\r\nX-Injected: 1\u{1b}[2J"),
    ("unicode", "👩‍👩‍👧 \u{202e}名前 İ ß"),
];

/// The shortest text that a pattern matches, or nearly.
fn matching(hir: &Hir) -> String {
    match hir.kind() {
        HirKind::Literal(bytes) => String::from_utf8_lossy(&bytes.0).into(),
        HirKind::Class(Class::Unicode(class)) => {
            let has =
                |letter: &char| class.iter().any(|range| (range.start()..=range.end()).contains(letter));
            "aA1".chars().find(has).or(class.iter().next().map(|range| range.start())).into_iter().collect()
        }
        HirKind::Repetition(repeated) => {
            matching(&repeated.sub).repeat(u64::from(repeated.min).min(MAX_LENGTH) as usize)
        }
        HirKind::Capture(group) => matching(&group.sub),
        HirKind::Concat(parts) => parts.iter().map(matching).collect(),
        HirKind::Alternation(choices) => matching(&choices[0]),
        _ => String::new(),
    }
}

fn bound(shape: &Shape, keyword: &'static str) -> Option<f64> {
    shape.all(keyword).find_map(Value::as_f64)
}

fn length(shape: &Shape, keyword: &'static str) -> Option<usize> {
    shape
        .all(keyword)
        .find_map(Value::as_u64)
        .filter(|length| *length <= MAX_LENGTH)
        .map(|length| length as usize)
}

fn around(shape: &Shape, keyword: &'static str) -> impl Iterator<Item = (&'static str, usize)> {
    length(shape, keyword).into_iter().flat_map(|most| [("at_max", most), ("over_max", most + 1)])
}

fn number(value: f64) -> Value {
    if value.fract() == 0.0 && value.abs() < 9e15 { (value as i64).into() } else { value.into() }
}

/// A value that should pass, with only the required properties unless `full`.
pub(super) fn valid(shape: &Shape, full: bool, depth: usize) -> Value {
    let examples = shape.all("examples").filter_map(|examples| examples.get(0));
    if let Some(given) =
        examples.chain(shape.all("default")).chain(shape.choices()).find(|given| !given.is_null())
    {
        return given.clone();
    }
    if shape.has_type("object")
        || shape.property_names().next().is_some()
        || depth == 0 && shape.all("type").next().is_none()
    {
        let wanted =
            shape.property_names().filter(|name| depth < MAX_DEPTH && (full || shape.requires(name)));
        wanted
            .map(|name| (name.clone(), valid(&shape.property(name), full, depth + 1)))
            .collect::<Map<_, _>>()
            .into()
    } else if shape.has_type("array") {
        let count = length(shape, "minItems").unwrap_or(0).max(1).min(if depth < MAX_DEPTH { 10 } else { 0 });
        (0..count).map(|index| item(shape, index, full, depth + 1)).collect()
    } else if shape.has_type("integer") || shape.has_type("number") {
        let edge = |closed, open| bound(shape, closed).or(bound(shape, open));
        let (low, high) = (edge("minimum", "exclusiveMinimum"), edge("maximum", "exclusiveMaximum"));
        let wanted = match (low, high) {
            (Some(low), Some(high)) if high - low < 1e6 => (low + high) / 2.0,
            _ => {
                1f64.max(low.map_or(f64::MIN, |low| low + 1.0)).min(high.map_or(f64::MAX, |high| high - 1.0))
            }
        };
        let step = bound(shape, "multipleOf").or((!shape.has_type("number")).then_some(1.0));
        number(step.map_or(wanted, |step| (wanted / step).ceil() * step))
    } else if shape.has_type("boolean") {
        true.into()
    } else if let Some((_, sample)) =
        FORMATS.iter().find(|(format, _)| shape.all("format").any(|named| named == format))
    {
        (*sample).into()
    } else if let Some(pattern) =
        shape.all("pattern").find_map(|pattern| regex_syntax::parse(pattern.as_str()?).ok())
    {
        matching(&pattern).into()
    } else {
        let size = 7
            .max(length(shape, "minLength").unwrap_or(0))
            .min(length(shape, "maxLength").unwrap_or(usize::MAX));
        "example".chars().cycle().take(size).collect::<String>().into()
    }
}

/// A valid item of an array, which differs from the others where it has to.
fn item(array: &Shape, index: usize, full: bool, depth: usize) -> Value {
    let shape = array.item(index);
    match valid(&shape, full, depth) {
        same if index == 0 || !array.all("uniqueItems").any(|unique| unique == true) => same,
        _ if shape.choices().next().is_some() => shape.choices().nth(index).cloned().unwrap_or_default(),
        Value::String(text) => {
            format!("{}{}", char::from(b'a' + (index % 26) as u8), text.get(1..).unwrap_or_default()).into()
        }
        other => other.as_f64().map_or(other, |value| number(value + index as f64)),
    }
}

/// Other values for one property, each with its sort and a name.
pub(super) fn variations(shape: &Shape, depth: usize) -> Vec<(&'static str, String, Value)> {
    let inner =
        |shape: &Shape| if depth < MAX_VARIED_DEPTH { variations(shape, depth + 1) } else { Vec::new() };
    let mut all = Vec::new();
    let mut add = |sort, name: &str, value| all.push((sort, name.to_owned(), value));
    for (index, choice) in shape.choices().enumerate().skip(1).take(5) {
        add("valid", &format!("choice_{}", index + 1), choice.clone());
    }
    if shape.choices().next().is_some() {
        add("vague", "unlisted", json!("whichever"));
    } else if shape.has_type("integer") || shape.has_type("number") {
        for (keyword, step) in
            [("minimum", -1.0), ("maximum", 1.0), ("exclusiveMinimum", 1.0), ("exclusiveMaximum", -1.0)]
        {
            if let Some(edge) = bound(shape, keyword) {
                add("boundary", &format!("at_{keyword}"), number(edge));
                add("boundary", &format!("beside_{keyword}"), number(edge + step));
            }
        }
        add("boundary", "zero", json!(0));
        add("boundary", "negative", json!(-1));
        add("vague", "as_text", json!("1,200"));
        add("vague", "in_words", json!("a few"));
        add("hostile", "huge", json!(i64::MAX));
    } else if shape.has_type("boolean") {
        add("valid", "false", json!(false));
        add("vague", "maybe", json!("maybe"));
    } else if shape.has_type("array") {
        let items = |count: usize| (0..count).map(|index| item(shape, index, false, 1)).collect::<Value>();
        add("boundary", "empty", json!([]));
        around(shape, "maxItems").for_each(|(name, count)| add("boundary", name, items(count)));
        add("vague", "as_text", items(1).to_string().into());
        for (sort, name, value) in inner(&shape.item(0)) {
            add(sort, &format!("item_{name}"), json!([value]));
        }
    } else if shape.has_type("object") {
        add("boundary", "empty", json!({}));
        for field in shape.property_names() {
            for (sort, name, value) in inner(&shape.property(field)) {
                let mut whole = valid(shape, false, 1);
                whole.as_object_mut().map(|fields| fields.insert(field.clone(), value));
                add(sort, &format!("{field}_{name}"), whole);
            }
        }
    } else {
        add("boundary", "empty", json!(""));
        around(shape, "maxLength").for_each(|(name, size)| add("boundary", name, "字".repeat(size).into()));
        add("vague", "blank", json!("  "));
        add(
            "vague",
            "unclear",
            json!(if shape.all("format").next().is_some() { "03/04/2026" } else { "the usual one" }),
        );
        HOSTILE.into_iter().for_each(|(name, text)| add("hostile", name, text.into()));
        add("hostile", "long", "x".repeat(100_000).into());
    }
    add("vague", "null", Value::Null);
    all
}
