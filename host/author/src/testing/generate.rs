//! `test --generate`: trying what the schema suggests, and writing down what happened.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::{Value, json};
use skillcell::manifest::TestCase;
use skillcell::{CallResult, Origin, Shape, Skill, code};

use super::{Rig, inputs};
use crate::{AuthorError, Result, publish};

/// Where generated cases go, beside the manifest.
pub(crate) const GENERATED_FILE: &str = "generated_tests.yaml";
const MAX_PROBES: usize = 300;
const MAX_WRITTEN_BYTES: usize = 10_000;
#[rustfmt::skip]
const CRASHES: [&str; 8] = [
    code::CRASHED, code::FUEL_EXHAUSTED, code::CPU_LIMIT, code::MEMORY_LIMIT, code::DISK_LIMIT, code::TIMEOUT, code::OUTPUT_LIMIT,
    code::INVALID_OUTPUT,
];

/// One generated input, and what it did.
#[derive(Debug, Serialize)]
pub struct Probe {
    /// Its sort (valid, boundary, vague or hostile), its field and what is special about it.
    pub name: String,
    /// The input.
    pub input: Value,
    /// Whether the skill crashed, met a limit, or let an exception escape.
    pub crashed: bool,
    /// Whether it made a request that has no recorded reply, so that its result says little.
    pub unanswered: bool,
    /// The call's result.
    pub result: CallResult,
}

/// What [`Rig::generate`] found.
#[derive(Debug, Serialize)]
pub struct Generated {
    /// The file that holds the cases.
    pub file: PathBuf,
    /// Every input that was tried.
    pub probes: Vec<Probe>,
}

fn suggested(schema: &Value, start: Option<&Value>) -> Vec<(String, Value)> {
    let shape = Shape::of(schema);
    let minimal = inputs::valid(&shape, false, 0);
    let base = start.unwrap_or(&minimal);
    let mut all = vec![
        ("valid_minimal".to_owned(), minimal.clone()),
        ("valid_full".into(), inputs::valid(&shape, true, 0)),
    ];
    let Some(fields) = base.as_object() else {
        all.extend(
            inputs::variations(&shape, 0)
                .into_iter()
                .map(|(sort, name, value)| (format!("{sort}_{name}"), value)),
        );
        return all;
    };
    let with = |field: &str, value: Option<Value>| {
        let mut fields = fields.clone();
        match value {
            Some(value) => fields.insert(field.into(), value),
            None => fields.shift_remove(field),
        };
        Value::Object(fields)
    };
    for field in shape.property_names() {
        all.push((format!("vague_{field}_missing"), with(field, None)));
        let variations = inputs::variations(&shape.property(field), 0).into_iter();
        all.extend(
            variations
                .map(|(sort, name, value)| (format!("{sort}_{field}_{name}"), with(field, Some(value)))),
        );
    }
    all.push(("hostile_unknown_field".into(), with("is_admin", Some(true.into()))));
    all
}

impl Rig {
    /// Tries inputs derived from the skill's schema. The first passing case of the manifest, if there is
    /// one, gives the other fields, the context, the fixtures and the replies.
    pub async fn generate(&self, skill: &Skill) -> Result<Generated> {
        if skill.origin() == Origin::Standard || skill.instructions().is_some() {
            return Err(AuthorError::Usage(format!(
                "`{}` has no manifest of yours to hold test cases",
                skill.name()
            )));
        }
        let start = skill.manifest().test_cases.iter().find(|case| case.expected_error.is_none());
        let mut probes = Vec::<Probe>::new();
        for (name, input) in
            suggested(&skill.input_schema(), start.map(|case| &case.input).filter(|input| !input.is_null()))
        {
            if probes.len() < MAX_PROBES && probes.iter().all(|probe| probe.input != input) {
                let (result, unanswered) = self
                    .call(skill, &TestCase { input: input.clone(), ..start.cloned().unwrap_or_default() })
                    .await?;
                let escaped = |error: &skillcell::Error| {
                    error.code == code::FAILED
                        && error.details.as_ref().is_some_and(|details| details.get("traceback").is_some())
                };
                let crashed = !unanswered
                    && result
                        .error
                        .as_ref()
                        .is_some_and(|error| CRASHES.contains(&&*error.code) || escaped(error));
                probes.push(Probe { name, input, crashed, unanswered, result });
            }
        }
        let is_alone = skill.file().file_stem().is_none_or(|stem| stem != "skill");
        let file = skill.file().with_file_name(if is_alone {
            format!("{}.{GENERATED_FILE}", skill.name())
        } else {
            GENERATED_FILE.into()
        });
        let mut yaml = "# These cases record what the skill did, not what it should do. Review them, and move those worth\n\
            # keeping to `test_cases` in the manifest. `skillcell test --generate` overwrites this file.\ntest_cases:\n".to_owned();
        yaml.extend(
            probes
                .iter()
                .filter(|probe| !probe.unanswered)
                .map(|probe| entry(probe, start))
                .filter(|entry| entry.len() < MAX_WRITTEN_BYTES),
        );
        publish(&file, yaml.as_bytes())?;
        Ok(Generated { file, probes })
    }
}

/// JSON is YAML, so each value is written as that.
fn entry(probe: &Probe, start: Option<&TestCase>) -> String {
    let mut keys = vec![("name", json!(probe.name)), ("input", probe.input.clone())];
    if let Some(start) = start {
        let setting =
            [("context", json!(start.context)), ("dirs", json!(start.dirs)), ("http", json!(start.http))];
        keys.extend(setting.into_iter().filter(|(_, value)| *value != json!({}) && *value != json!([])));
    }
    keys.extend(probe.result.error.iter().map(|error| ("expected_error", json!(error.code))));
    keys.extend(probe.result.output.iter().map(|output| ("expected_output", output.clone())));
    let remark = match (probe.crashed, probe.result.denied.is_empty()) {
        (true, _) => "  # The skill crashed on this. Fix it, and then expect something better.\n",
        (false, false) => "  # This made the skill try something that it was denied.\n",
        (false, true) => "",
    };
    format!(
        "{remark}  - {}\n",
        keys.iter().map(|(key, value)| format!("{key}: {value}")).collect::<Vec<_>>().join("\n    ")
    )
}
