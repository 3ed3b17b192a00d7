//! `check`: what is wrong with a skill, or likely to be, without calling it.

mod compatibility;
mod description;
mod permissions;
mod secrets;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use skillcell::{Host, Problem, Shape, Skill};

/// Bounds the walk through a recursive schema.
const MAX_SCHEMA_NODES: usize = 2000;

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The skill can't be used, or must not be shared.
    Error,
    /// It is probably a mistake.
    Warning,
    /// A model would pick or call the skill better.
    Advice,
}

/// One thing that `check` found.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// How much it matters.
    pub severity: Severity,
    /// What it is, and where.
    #[serde(flatten)]
    pub problem: Problem,
}

/// Checks one skill of `host`. The gravest findings come first.
pub async fn check(host: &Host, skill: &Skill) -> Vec<Finding> {
    let (sources, manifest) = (crate::project::sources_beside(skill.file()), skill.manifest());
    let (catalog, unloadable) = (host.catalog(), host.load(skill).await.err());
    let mut broken = Vec::new();
    if let Some(previous) = catalog.previous_version(skill).filter(|_| unloadable.is_none())
        && host.load_schemas(previous).await.is_ok()
    {
        broken = compatibility::compare(previous, skill);
    }
    let errors = unloadable.into_iter().chain(secrets::find(skill, &sources, catalog.config())).chain(broken);
    let mut warnings = permissions::compare(skill, &sources);
    for (index, declared) in manifest.error_codes.iter().enumerate() {
        let is_handled = declared.fallback.is_some() || declared.on_error.is_some();
        if !is_handled
            && !manifest.test_cases.iter().any(|case| case.expected_error.as_ref() == Some(&declared.code))
        {
            warnings.push(skill.problem_at(
                &format!("/error_codes/{index}"),
                format_args!("no test case expects `{}`", declared.code),
            ));
        }
    }
    if manifest.constraints.retry.max_attempts > 1 && !skill.is_idempotent() {
        warnings.push(
            skill.problem_at(
                "/constraints/retry",
                "it is never retried, as it writes and is not `idempotent`",
            ),
        );
    }
    let undo = manifest
        .side_effects
        .compensate_on_failure
        .as_ref()
        .and_then(|name| catalog.resolve(name, &Default::default()).ok());
    if let Some(undo) = undo.filter(|undo| !undo.is_idempotent()) {
        warnings.push(skill.problem_at(
            "/side_effects/compensate_on_failure",
            format_args!("`{}` is not `idempotent`, so it is not retried if it fails", undo.name()),
        ));
    }
    warnings.extend(differing_enums(skill));
    let graded = [
        (Severity::Error, errors.collect()),
        (Severity::Warning, warnings),
        (Severity::Advice, description::advise(skill)),
    ];
    graded
        .into_iter()
        .flat_map(|(severity, problems)| {
            problems.into_iter().map(move |problem| Finding { severity, problem })
        })
        .collect()
}

/// The choices of every property with an `enum`, at any depth, by the property's name.
fn enums(schema: &serde_json::Value) -> BTreeMap<&str, BTreeSet<String>> {
    let (mut found, mut pending) =
        (BTreeMap::<_, BTreeSet<_>>::new(), std::collections::VecDeque::from([("", Shape::of(schema))]));
    for _ in 0..MAX_SCHEMA_NODES {
        let Some((name, shape)) = pending.pop_front() else { break };
        let choices: Vec<_> =
            shape.choices().filter(|choice| !choice.is_null()).map(ToString::to_string).collect();
        if choices.len() > 1 && !name.is_empty() {
            found.entry(name).or_default().extend(choices);
        }
        pending.extend(shape.property_names().map(|inner| (inner.as_str(), shape.property(inner))));
        pending.extend(shape.has_type("array").then(|| (name, shape.item(shape.prefix_length()))));
    }
    found
}

/// A model feeds one call's output into the next call, which then refuses it.
fn differing_enums(skill: &Skill) -> Vec<Problem> {
    let input = skill.input_schema();
    let (taken, given) = (enums(&input), skill.output_schema().map(enums).unwrap_or_default());
    let differs = |(name, given): (&str, BTreeSet<String>)| {
        let odd = taken.get(name)?.symmetric_difference(&given).cloned().collect::<Vec<_>>().join(", ");
        let message =
            format!("the enum `{name}` differs between input and output: only one of them has {odd}");
        (!odd.is_empty()).then(|| skill.problem_at(&format!("/output_schema/properties/{name}"), message))
    };
    given.into_iter().filter_map(differs).collect()
}
