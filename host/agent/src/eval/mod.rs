//! Measuring how well skills are found, chosen and used. Nothing is written: a writing call is only rehearsed.

mod cases;
mod report;

use std::collections::BTreeMap;

use skillcell::{Caller, Error, Status, code};

pub use cases::{Case, Kind};
pub use report::{Confusion, Figures, Measure, Report, Share};

use crate::{Agent, RunResult, Search, Selector};

const MAX_CONFUSIONS: usize = 10;

/// Recall at `k`, and with an agent the rest. `on_case` hears how many cases are done.
pub async fn evaluate(
    cases: &[Case],
    selector: &Selector,
    k: Option<u16>,
    agent: Option<Agent>,
    on_case: impl Fn(usize),
) -> Result<Report, Error> {
    let mut report = Report {
        k: k.map_or(selector.host().catalog().config().selector.top_k, Into::into),
        ..Report::default()
    };
    let (agent, mut confusions) = (agent.map(Agent::rehearsing), BTreeMap::<_, u32>::new());
    for (done, case) in cases.iter().enumerate() {
        on_case(done);
        let found = selector.search(&Search { k, ..Search::new(&case.request) }, &Caller::default()).await?;
        let is_found = |name: &&String| found.iter().any(|candidate| candidate.name == **name);
        if case.kind != Kind::Negative {
            report.add(
                case.kind,
                Measure::Recall,
                case.expected.iter().filter(is_found).count() as f64 / case.expected.len() as f64,
            );
            case.expected.iter().for_each(|name| report.add_for(name, Measure::Recall, is_found(&name)));
        }
        let chosen = match &agent {
            Some(agent) => judge(&mut report, case, agent.run(&case.request, &()).await)?,
            None if case.kind == Kind::Negative => continue,
            None => found.first().map(|candidate| candidate.name.clone()),
        };
        if chosen.as_ref().map_or(case.kind != Kind::Negative, |chosen| !case.expected.contains(chosen)) {
            *confusions.entry((case.expected.first().cloned(), chosen)).or_default() += 1;
        }
    }
    report.confusions = confusions
        .into_iter()
        .map(|((expected, chosen), count)| Confusion { expected, chosen, count })
        .collect();
    report.confusions.sort_by_key(|confusion| std::cmp::Reverse(confusion.count));
    report.confusions.truncate(MAX_CONFUSIONS);
    Ok(report)
}

/// Counts one run, and returns the first skill that the model called.
fn judge(report: &mut Report, case: &Case, run: RunResult) -> Result<Option<String>, Error> {
    // A model that is away says nothing about the skills.
    if let Some(error) = run.error.filter(|error| {
        error.code.starts_with("INFRA_")
            || error.code == code::CANCELLED
            || run.usage.steps == 0 && error.code == code::INVALID_INPUT
    }) {
        return Err(error);
    }
    let chosen = run.calls.first().map(|call| call.result.skill.clone());
    if case.kind == Kind::Negative {
        report.add(case.kind, Measure::FalseTriggers, f64::from(chosen.is_some()));
        return Ok(chosen);
    }
    for call in run.calls.iter().filter(|call| call.result.version.is_some()) {
        let is_valid = call.result.error.as_ref().is_none_or(|error| error.code != code::INVALID_INPUT);
        report.add(case.kind, Measure::ArgumentValidity, f64::from(is_valid));
        report.add_for(&call.result.skill, Measure::ArgumentValidity, is_valid);
    }
    // A model's `"1"` is converted where a number is needed.
    let loosely = |value: &serde_json::Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let has_worked = |(position, name): (usize, &String)| {
        let mut calls = run
            .calls
            .iter()
            .filter(|call| call.result.skill == *name && call.result.status == Status::Success);
        calls.any(|call| {
            position > 0
                || case.input.iter().all(|(field, value)| loosely(&call.input[field]) == loosely(value))
        })
    };
    let answers = run.answer.is_some_and(|answer| {
        case.answer_contains.iter().all(|part| answer.to_lowercase().contains(&part.to_lowercase()))
    });
    let is_right = chosen.as_ref().is_some_and(|chosen| case.expected.contains(chosen));
    let is_complete = answers && case.expected.iter().enumerate().all(has_worked);
    for (measure, holds) in [(Measure::ChoiceAccuracy, is_right), (Measure::TaskCompletion, is_complete)] {
        report.add(case.kind, measure, f64::from(holds));
        let is_called = |name: &String| run.calls.iter().any(|call| call.result.skill == *name);
        case.expected.iter().for_each(|name| report.add_for(name, measure, holds && is_called(name)));
    }
    Ok(chosen)
}
