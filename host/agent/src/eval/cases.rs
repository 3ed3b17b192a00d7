//! The file of labelled requests.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use skillcell::{Problem, Source};

const MAX_FILE_BYTES: u64 = 64 << 20;

/// How a request is worded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Clearly.
    Standard,
    /// As people talk.
    Colloquial,
    /// With things left unsaid.
    Vague,
    /// So that no skill should be called.
    Negative,
}

/// One labelled request.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    /// What the user asks.
    #[serde(alias = "query")]
    pub request: String,
    /// The skills that it needs.
    #[serde(default, deserialize_with = "skillcell::one_or_many")]
    pub expected: Vec<String>,
    /// `standard` if it is left out.
    #[serde(default = "standard", alias = "label")]
    pub kind: Kind,
    /// Fields that the first expected skill has to be given.
    #[serde(default)]
    pub input: serde_json::Map<String, Value>,
    /// Texts that the answer has to have.
    #[serde(default, deserialize_with = "skillcell::one_or_many")]
    pub answer_contains: Vec<String>,
}

fn standard() -> Kind {
    Kind::Standard
}

impl Case {
    fn fault(&self, known: &[&str]) -> Option<String> {
        match (self.kind, &self.expected[..]) {
            _ if self.request.trim().is_empty() => Some("the request is empty".into()),
            (Kind::Negative, [_, ..]) => Some("a negative request expects no skill".into()),
            (Kind::Negative, []) => None,
            (_, []) => Some("give the `expected` skill, or `kind: negative`".into()),
            (_, names) => names
                .iter()
                .find(|name| !known.contains(&name.as_str()))
                .map(|name| skillcell::unknown("skill", name, known.iter().copied())),
        }
    }

    /// Reads a YAML or JSON list, or a `.jsonl` file with one case to a line. `known` are the skills' names.
    pub fn read_all(path: &Path, known: &[&str]) -> Result<Vec<Self>, Problem> {
        let source = Source::read_up_to(MAX_FILE_BYTES, path.into(), std::fs::File::open(path))?;
        let cases: Vec<Self> = if path.extension().is_some_and(|extension| extension == "jsonl") {
            let lines = (1..)
                .zip(source.text.trim_start_matches('\u{feff}').lines())
                .filter(|(_, line)| !line.trim().is_empty());
            let case = |(number, line)| {
                let case = serde_json::from_str::<Self>(line).map_err(|error| error.to_string());
                let case = case.and_then(|case| case.fault(known).map_or(Ok(case), Err));
                case.map_err(|reason| Problem { line: Some(number), ..Problem::in_file(path, reason) })
            };
            lines.map(case).collect::<Result<_, _>>()?
        } else {
            source.parse::<Option<_>>()?.unwrap_or_default()
        };
        match cases.iter().enumerate().find_map(|(index, case)| Some((index, case.fault(known)?))) {
            Some((index, reason)) => Err(source.problem_at(&format!("/{index}/expected"), reason)),
            None if cases.is_empty() => Err(Problem::in_file(path, "it has no requests")),
            None => Ok(cases),
        }
    }
}
