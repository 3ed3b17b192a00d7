//! An eval's figures, and how they compare with earlier ones.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Kind;

/// What is measured. docs/evals.md defines each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "docs/evals.md is the reference")]
pub enum Measure {
    Recall,
    ChoiceAccuracy,
    FalseTriggers,
    ArgumentValidity,
    TaskCompletion,
}

/// A mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Share {
    /// From 0 to 100.
    pub percent: f64,
    /// What it is the mean of.
    pub of: u32,
}

/// The figures of some requests.
pub type Figures = BTreeMap<Measure, Share>;

/// A skill that came first, or was called, in place of another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Confusion {
    /// None for a negative request.
    pub expected: Option<String>,
    /// None if nothing was picked.
    pub chosen: Option<String>,
    /// How often.
    pub count: u32,
}

/// The result of an eval, which can be saved as a baseline.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// How many candidates count for recall.
    pub k: usize,
    /// Of all requests.
    pub overall: Figures,
    /// By how they are worded.
    pub kinds: BTreeMap<Kind, Figures>,
    /// By skill.
    pub skills: BTreeMap<String, Figures>,
    /// The commonest first.
    pub confusions: Vec<Confusion>,
}

pub(super) fn count(figures: &mut Figures, measure: Measure, share: f64) {
    let mean = figures.entry(measure).or_default();
    mean.of += 1;
    mean.percent += (share * 100.0 - mean.percent) / f64::from(mean.of);
}

impl Report {
    pub(super) fn add(&mut self, kind: Kind, measure: Measure, share: f64) {
        count(&mut self.overall, measure, share);
        count(self.kinds.entry(kind).or_default(), measure, share);
    }

    pub(super) fn add_for(&mut self, skill: &str, measure: Measure, holds: bool) {
        count(self.skills.entry(skill.into()).or_default(), measure, f64::from(holds));
    }

    /// Each figure that is worse than the baseline's by over `tolerance` points, or is no longer measured.
    pub fn regressions(&self, baseline: &Self, tolerance: f64) -> Vec<String> {
        let word = |word: serde_json::Value| word.as_str().unwrap_or_default().to_owned();
        let kinds = baseline
            .kinds
            .iter()
            .map(|(kind, before)| (word(serde_json::json!(kind)), before, self.kinds.get(kind)));
        let skills =
            baseline.skills.iter().map(|(name, before)| (format!("`{name}`"), before, self.skills.get(name)));
        let mut found = Vec::new();
        for (index, (group, before, now)) in [("overall".into(), &baseline.overall, Some(&self.overall))]
            .into_iter()
            .chain(kinds)
            .chain(skills)
            .enumerate()
        {
            for (measure, before) in before {
                let (name, sign) = (
                    word(serde_json::json!(measure)),
                    if *measure == Measure::FalseTriggers { -1.0 } else { 1.0 },
                );
                match now.and_then(|now| now.get(measure)) {
                    Some(now) if sign * (before.percent - now.percent) > tolerance + 1e-6 => found.push(
                        format!("{group} {name} went from {:.1}% to {:.1}%", before.percent, now.percent),
                    ),
                    None if index == 0 => {
                        found.push(format!("{name} is in the baseline, but was not measured"))
                    }
                    _ => {}
                }
            }
        }
        found
    }
}
