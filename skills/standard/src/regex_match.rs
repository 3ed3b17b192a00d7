//! `regex_match`.

use std::collections::BTreeMap;

use regex::{Captures, RegexBuilder};
use skillcell_sdk::prelude::*;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    /// A regular expression, without look-around or back-references.
    pattern: String,
    /// The text to search.
    text: String,
    #[serde(default)]
    ignore_case: bool,
    #[serde(default = "default_limit")]
    #[schemars(range(min = 1, max = 100_000))]
    limit: usize,
}

fn default_limit() -> usize {
    1000
}

#[derive(Serialize, JsonSchema)]
pub struct Output {
    matched: bool,
    /// All matches, also those past the limit.
    count: usize,
    matches: Vec<Match>,
}

#[derive(Serialize, JsonSchema)]
struct Match {
    text: String,
    /// In characters, from 0.
    start: usize,
    end: usize,
    groups: Vec<Option<String>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    named: BTreeMap<String, String>,
}

pub fn run(input: Input) -> Result<Output> {
    let pattern = RegexBuilder::new(&input.pattern)
        .case_insensitive(input.ignore_case)
        .build()
        .map_err(Error::invalid_input)?;
    let (mut bytes, mut characters) = (0, 0);
    let describe = |found: Captures| {
        let whole = found.get_match();
        let start = characters + input.text[bytes..whole.start()].chars().count();
        (bytes, characters) = (whole.end(), start + whole.as_str().chars().count());
        let named = pattern
            .capture_names()
            .flatten()
            .filter_map(|name| Some((name.into(), found.name(name)?.as_str().into())));
        let groups = found.iter().skip(1).map(|group| Some(group?.as_str().into())).collect();
        Match { text: whole.as_str().into(), start, end: characters, groups, named: named.collect() }
    };
    let matches: Vec<_> = pattern.captures_iter(&input.text).take(input.limit).map(describe).collect();
    let count =
        if matches.len() < input.limit { matches.len() } else { pattern.find_iter(&input.text).count() };
    Ok(Output { matched: count > 0, count, matches })
}
