//! The `implementation` key.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::graph::{MAX_STEPS, WrittenStep};
use crate::source::{Misplaced, at};

/// How a skill runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ImplementationType {
    /// A component, in a fresh cell.
    #[default]
    Wasm,
    /// One HTTP request.
    Http,
    /// One gRPC call.
    Grpc,
    /// A graph of other skills.
    Workflow,
    /// A graph that a model writes for each call.
    Planner,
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
    pub service: Option<String>,
    pub method: Option<String>,
    pub auth: Option<String>,
    pub descriptor: Option<String>,
    pub(crate) steps: Option<Vec<WrittenStep>>,
    pub(crate) output: Option<Value>,
    pub(crate) max_parallel: Option<usize>,
    pub(crate) max_steps: Option<usize>,
}

impl Implementation {
    pub(super) fn check(&self) -> Result<(), Misplaced> {
        use ImplementationType::{Grpc, Http, Planner, Wasm, Workflow};
        let keys: [(_, _, &[_]); 11] = [
            ("file", self.file.is_some(), &[Wasm]),
            ("export", self.export.is_some(), &[Wasm]),
            ("endpoint", self.endpoint.is_some(), &[Http]),
            ("service", self.service.is_some(), &[Http, Grpc]),
            ("method", self.method.is_some(), &[Http, Grpc]),
            ("auth", self.auth.is_some(), &[Http, Grpc]),
            ("descriptor", self.descriptor.is_some(), &[Grpc]),
            ("steps", self.steps.is_some(), &[Workflow]),
            ("output", self.output.is_some(), &[Workflow]),
            ("max_parallel", self.max_parallel.is_some(), &[Workflow]),
            ("max_steps", self.max_steps.is_some(), &[Planner]),
        ];
        if let Some((key, _, kinds)) =
            keys.iter().find(|(_, present, kinds)| *present && !kinds.contains(&self.kind))
        {
            let owners = kinds.iter().map(|kind| format!("`type: {kind:?}`").to_lowercase());
            return Err(at(
                format!("/implementation/{key}"),
                format_args!("`{key}` belongs to {}", Vec::from_iter(owners).join(" and ")),
            ));
        } else if self.kind == Grpc && (self.service.is_none() || self.method.is_none()) {
            return Err(at("/implementation", "a `grpc` skill needs a `service` and a `method`"));
        } else if self.service.as_deref().is_some_and(|name| !crate::is_valid_name(name)) {
            return Err(at(
                "/implementation/service",
                "this is a name, such as `orders`; the config's `services` gives its address",
            ));
        } else if self.max_steps.is_some_and(|steps| !(1..=MAX_STEPS).contains(&steps)) {
            return Err(at(
                "/implementation/max_steps",
                format_args!("`max_steps` is from 1 to {MAX_STEPS}"),
            ));
        }
        Ok(())
    }
}
