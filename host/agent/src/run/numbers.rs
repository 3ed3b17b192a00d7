//! Finding the numbers in an answer that nothing backs.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

/// With commas between thousands, or without.
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:[0-9]{1,3}(?:,[0-9]{3})+(?-u:\b)|[0-9]+)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,2}(?-u:\b))?")
        .expect("the pattern is valid")
});

/// A number as the answer has it.
struct Claim<'a> {
    text: &'a str,
    value: f64,
    /// Half of its last digit, as it may have been rounded.
    slack: f64,
    is_percentage: bool,
}

impl Claim<'_> {
    fn rests_on(&self, known: f64) -> bool {
        let is_near = |known: f64| (known.abs() - self.value).abs() <= self.slack * (1.0 + 1e-9);
        is_near(known) || self.is_percentage && is_near(known * 100.0)
    }
}

fn strike(claims: &mut Vec<Claim>, source: &Value) {
    match source {
        _ if claims.is_empty() => {}
        Value::Number(number) => {
            claims.retain(|claim| !number.as_f64().is_some_and(|known| claim.rests_on(known)))
        }
        Value::String(text) => strike_text(claims, text),
        Value::Array(items) => items.iter().for_each(|item| strike(claims, item)),
        Value::Object(fields) => fields.iter().for_each(|(name, field)| {
            strike_text(claims, name);
            strike(claims, field);
        }),
        _ => {}
    }
}

fn strike_text(claims: &mut Vec<Claim>, text: &str) {
    for found in NUMBER.find_iter(text).map(|found| found.as_str()) {
        // In CSV, `1,200` is two numbers.
        let readings = [found.replace(',', "").parse()].into_iter().chain(found.split(',').map(str::parse));
        readings.flatten().for_each(|known| claims.retain(|claim| !claim.rests_on(known)));
    }
}

/// The numbers of `answer` that are in none of `sources`, not even before rounding. Signs are not compared.
pub(super) fn unverified<'a>(answer: &str, sources: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    let claim = |found: regex::Match<'_>| {
        let (before, text, after) =
            (&answer[..found.start()], &answer[found.range()], &answer[found.end()..]);
        let starts_line =
            before.trim_end_matches([' ', '*', '#']).chars().next_back().is_none_or(|last| last == '\n');
        let numbers_a_list =
            starts_line && text.len() <= 2 && (after.starts_with(". ") || after.starts_with(") "));
        let decimals = text.split_once('.').map_or(0, |(_, decimals)| decimals.len());
        let is_percentage = after.trim_start_matches(' ').starts_with('%');
        let value = text.replace(',', "").parse().ok().filter(|_| !numbers_a_list)?;
        Some(Claim { text, value, slack: 0.5 / 10f64.powi(decimals as i32), is_percentage })
    };
    let mut seen = std::collections::HashSet::new();
    let mut claims: Vec<_> =
        NUMBER.find_iter(answer).filter_map(claim).filter(|claim| seen.insert(claim.text)).collect();
    sources.into_iter().for_each(|source| strike(&mut claims, source));
    claims.iter().map(|claim| claim.text.into()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::unverified;

    #[test]
    fn rounding_separators_percentages_and_list_marks_are_no_inventions() {
        let sources = [json!({"total": 1234567.891, "share": 0.256, "csv": "a,7,200"})];
        let answer = "1. It is 1,234,567.89, or 25.6%.\n2. There are 200 rows of 7, 共42个, and 1,234,570.";
        assert_eq!(unverified(answer, &sources), ["42", "1,234,570"]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_text_backs_itself_and_nothing_else_does(text in "[0-9,.% é\n]{0,30}", number in 10..u32::MAX) {
            prop_assert!(unverified(&text, [&json!(text)]).is_empty());
            prop_assert_eq!(unverified(&format!("is {number}"), [&json!(number - 1)]), [number.to_string()]);
        }
    }
}
