//! The `implementation` key.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::source::{Either, Misplaced, at};

/// How a skill runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ImplementationType {
    /// A component, in a fresh cell.
    #[default]
    Wasm,
    /// One HTTP request.
    Http,
    /// A graph of other skills. This version refuses it.
    Workflow,
    /// A function of the embedding program.
    #[serde(skip_deserializing)]
    Native,
    /// An Agent Skills folder.
    #[serde(skip_deserializing)]
    Instructions,
}

/// How a skill runs. Which keys apply depends on the type.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs, reason = "docs/manifest.md is the reference")]
pub struct Implementation {
    #[serde(rename = "type")]
    pub kind: ImplementationType,
    pub file: Option<String>,
    pub export: Option<String>,
    pub endpoint: Option<String>,
    pub method: Option<String>,
    pub auth: Option<String>,
    steps: Option<Vec<Step>>,
    output: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Deserialize)]
struct Step {
    id: String,
    uses: Option<Either<Names, IgnoredAny>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
enum Names {
    One(String),
    Many(Vec<String>),
}

impl Step {
    fn uses(&self) -> &[String] {
        match &self.uses {
            Some(Either::Short(Names::One(id))) => std::slice::from_ref(id),
            Some(Either::Short(Names::Many(ids))) => ids,
            _ => &[],
        }
    }
}

impl Implementation {
    pub(super) fn check(&self) -> Result<(), Misplaced> {
        use ImplementationType::{Http, Wasm, Workflow};
        let keys = [
            ("file", self.file.is_some(), Wasm, "wasm"),
            ("export", self.export.is_some(), Wasm, "wasm"),
            ("endpoint", self.endpoint.is_some(), Http, "http"),
            ("method", self.method.is_some(), Http, "http"),
            ("auth", self.auth.is_some(), Http, "http"),
            ("steps", self.steps.is_some(), Workflow, "workflow"),
            ("output", self.output.is_some(), Workflow, "workflow"),
        ];
        if let Some((key, _, _, owner)) =
            keys.iter().find(|(_, present, kind, _)| *present && *kind != self.kind)
        {
            return Err(at(
                format!("/implementation/{key}"),
                format_args!("`{key}` belongs to `type: {owner}`"),
            ));
        }
        if self.kind == Workflow {
            check_order(self.steps.as_deref().unwrap_or_default())?;
            return Err(at("/implementation/type", "this version of Skillcell does not run workflows"));
        }
        Ok(())
    }
}

/// Refuses steps that wait for each other, by a depth-first search that keeps its own stack.
fn check_order(steps: &[Step]) -> Result<(), Misplaced> {
    let index: BTreeMap<_, _> = steps.iter().enumerate().map(|(index, step)| (&step.id, index)).collect();
    let (mut followed, mut on_path) = (vec![0; steps.len()], vec![false; steps.len()]);
    for first in 0..steps.len() {
        let mut path = vec![first];
        while let Some(&step) = path.last() {
            let used = steps[step].uses().get(followed[step]);
            on_path[step] = used.is_some();
            followed[step] += 1;
            match used.map(|id| index.get(id)) {
                Some(Some(&next)) if on_path[next] => {
                    let cycle = path.iter().skip_while(|&&step| step != next).chain([&next]);
                    let cycle = cycle.map(|&step| &*steps[step].id).collect::<Vec<_>>().join(" → ");
                    return Err(at(
                        format!("/implementation/steps/{next}/uses"),
                        format!("the steps form a cycle: {cycle}"),
                    ));
                }
                Some(next) => path.extend(next),
                None => drop(path.pop()),
            }
        }
    }
    Ok(())
}
