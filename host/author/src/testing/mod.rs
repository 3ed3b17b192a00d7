//! `test`: running a manifest's cases in the real sandbox, with no effect outside it.

mod generate;
mod inputs;
mod junit;
mod rig;

use serde::Serialize;
use serde_json::Value;
use skillcell::manifest::TestCase;
use skillcell::{CallResult, Skill};

pub(crate) use generate::GENERATED_FILE;
pub use generate::{Generated, Probe};
pub use junit::junit;
pub use rig::Rig;

use crate::Result;

/// How one test case went.
#[derive(Debug, Serialize)]
pub struct Verdict {
    /// The skill.
    pub skill: String,
    /// The case's name.
    pub case: String,
    /// Why it failed, if it did.
    pub failure: Option<String>,
    /// The call's result, unless the case could not be set up.
    pub result: Option<CallResult>,
}

impl Rig {
    /// Runs one of a skill's cases.
    pub async fn test(&self, skill: &Skill, case: &TestCase) -> Verdict {
        let result: Result<CallResult> = self.call(skill, case).await.map(|(result, _)| result);
        let failure =
            result.as_ref().map_or_else(|error| Some(error.to_string()), |result| judge(case, result));
        Verdict { skill: skill.name().into(), case: case.name.clone(), failure, result: result.ok() }
    }
}

fn judge(case: &TestCase, result: &CallResult) -> Option<String> {
    match (&case.expected_error, &result.error, &result.output) {
        (Some(code), Some(error), _) => {
            (error.code != *code).then(|| format!("expected {code}, but got {error}"))
        }
        (Some(code), None, output) => Some(format!(
            "expected {code}, but got the output {:.300}",
            output.clone().unwrap_or_default().to_string()
        )),
        (None, Some(error), _) => Some(error.to_string()),
        (None, None, output) => difference(case.expected_output.as_ref()?, output.as_ref(), "output"),
    }
}

/// An object need only have the expected keys. A list must have the expected length.
fn difference(expected: &Value, actual: Option<&Value>, path: &str) -> Option<String> {
    match (expected, actual) {
        (Value::Object(fields), Some(Value::Object(actual))) => fields
            .iter()
            .find_map(|(key, field)| difference(field, actual.get(key), &format!("{path}.{key}"))),
        (Value::Array(items), Some(Value::Array(actual))) if items.len() == actual.len() => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| difference(item, actual.get(index), &format!("{path}[{index}]"))),
        (Value::Number(a), Some(Value::Number(b)))
            if (a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64() =>
        {
            None
        }
        (_, Some(actual)) if expected == actual => None,
        (_, Some(actual)) => Some(format!(
            "{path}: expected {:.300}, but got {:.300}",
            expected.to_string(),
            actual.to_string()
        )),
        (_, None) => Some(format!("{path} is missing")),
    }
}
