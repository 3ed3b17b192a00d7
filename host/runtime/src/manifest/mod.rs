//! `skill.yaml`, as it is written.

mod check;
mod implementation;
mod quota;

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use skillcell_sandbox::Access;

pub(crate) use check::Checked;
pub use check::{RESERVED_NAMES, is_valid_name};
pub use implementation::{Implementation, ImplementationType};
pub use quota::Quota;

use crate::Context;
use crate::source::{Either, either, or_default};

/// A planner waits for a model, and a plan has no manifest in which to ask for more.
pub(crate) const PLAN_TIMEOUT_MS: u64 = 600_000;

/// What a skill says about itself, and asks for. docs/manifest.md describes every key.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
#[allow(missing_docs, reason = "docs/manifest.md is the reference")]
pub struct Manifest {
    pub name: String,
    pub description: String,
    pub version: Option<String>,
    pub category: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub tags: Vec<String>,
    #[serde(default)]
    pub tier: Tier,
    #[serde(default, deserialize_with = "or_default")]
    pub examples: Vec<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub triggers: Vec<String>,
    pub input_schema: Option<Value>,
    pub output_schema: Option<Value>,
    #[serde(default)]
    pub non_null_fields: Vec<String>,
    #[serde(default)]
    pub implementation: Implementation,
    #[serde(default, deserialize_with = "or_default")]
    pub permissions: Permissions,
    #[serde(default, deserialize_with = "or_default")]
    pub constraints: Constraints,
    #[serde(default, deserialize_with = "either::<_, Vec<Effect>, _>")]
    pub side_effects: SideEffects,
    #[serde(default, deserialize_with = "or_default")]
    pub error_codes: Vec<ErrorCode>,
    #[serde(default, deserialize_with = "or_default")]
    pub test_cases: Vec<TestCase>,
}

impl Manifest {
    /// The other skills that it names, with the JSON Pointer to each place.
    pub fn called_skills(&self) -> impl Iterator<Item = (String, &str)> {
        let steps = self
            .implementation
            .steps
            .iter()
            .flatten()
            .enumerate()
            .map(|(index, step)| (format!("/implementation/steps/{index}/skill"), &step.skill));
        let called = self
            .permissions
            .skills
            .iter()
            .enumerate()
            .map(|(index, name)| (format!("/permissions/skills/{index}"), name));
        let handlers = self.error_codes.iter().enumerate().filter_map(|(index, code)| {
            Some((format!("/error_codes/{index}/on_error"), code.on_error.as_ref()?))
        });
        let undo = self
            .side_effects
            .compensate_on_failure
            .iter()
            .map(|name| ("/side_effects/compensate_on_failure".into(), name));
        steps
            .chain(called)
            .chain(handlers)
            .chain(undo)
            .map(|(pointer, name)| (pointer, name.split('@').next().unwrap_or_default()))
    }
}

/// When a skill is loaded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    /// As the host starts.
    Foundation,
    /// On first use; it is made of other skills.
    Composite,
    /// On first use.
    #[default]
    Domain,
}

/// What a skill asks to reach.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Permissions {
    /// Requests.
    #[serde(deserialize_with = "network_rules")]
    pub network: Vec<NetworkRule>,
    /// Folders, by name.
    pub dirs: BTreeMap<String, Access>,
    /// Other skills.
    pub skills: Vec<String>,
}

impl Permissions {
    /// What a call of `wanted` becomes, if it is permitted. An entry that pins a version decides which one runs.
    pub(crate) fn target<'a>(&'a self, wanted: &'a str) -> Option<&'a str> {
        let name = wanted.split('@').next();
        let entry = self.skills.iter().find(|entry| entry.split('@').next() == name)?;
        Some(if entry.contains('@') { entry } else { wanted })
    }
}

/// Requests that a skill asks to make.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NetworkRule {
    /// The URLs.
    pub url: String,
    /// The methods; GET and HEAD if empty.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub methods: Vec<String>,
    /// The secret for the host to add.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}

impl From<String> for NetworkRule {
    fn from(url: String) -> Self {
        Self { url, methods: Vec::new(), secret: None }
    }
}

fn network_rules<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<NetworkRule>, D::Error> {
    Ok(Vec::<Either<String, NetworkRule>>::deserialize(deserializer)?.into_iter().map(Either::long).collect())
}

/// How a skill's calls are bounded.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs, reason = "docs/manifest.md is the reference")]
pub struct Constraints {
    pub timeout_ms: Option<u64>,
    pub retry: Retry,
    pub quota: Quota,
    pub max_concurrency: Option<u32>,
    pub cache_ttl_ms: u64,
}

/// What follows an `INFRA_` error.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retry {
    /// Attempts in all.
    pub max_attempts: u32,
    /// How the pause grows.
    pub backoff: Backoff,
    /// The first pause.
    pub delay_ms: u32,
}

impl Default for Retry {
    fn default() -> Self {
        Self { max_attempts: 1, backoff: Backoff::Exponential, delay_ms: 100 }
    }
}

/// How the pause between attempts grows.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Backoff {
    Exponential,
    Linear,
    Fixed,
    None,
}

/// What a skill says that it changes. The host adds what it can derive.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs, reason = "docs/manifest.md is the reference")]
pub struct SideEffects {
    pub writes: bool,
    pub idempotent: bool,
    pub transactional: bool,
    pub compensate_on_failure: Option<String>,
    pub lock: Option<String>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Effect {
    ReadOnly,
    Write,
}

impl From<Vec<Effect>> for SideEffects {
    fn from(effects: Vec<Effect>) -> Self {
        Self { writes: effects.contains(&Effect::Write), ..Self::default() }
    }
}

/// A failure that a skill may report.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ErrorCode {
    /// The code.
    pub code: String,
    /// What it means.
    #[serde(default)]
    pub description: String,
    /// A skill that then gets the same input, and whose result stands in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_error: Option<String>,
    /// An output that then stands in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback: Option<Value>,
}

/// A call that `skillcell test` makes, and what it expects.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs, reason = "docs/testing.md is the reference")]
pub struct TestCase {
    pub name: String,
    #[serde(default)]
    pub input: Value,
    #[serde(default)]
    pub context: Context,
    /// Fixture folders beside the manifest, by the name under which the skill sees a copy of each.
    #[serde(default)]
    pub dirs: BTreeMap<String, String>,
    #[serde(default)]
    pub http: Vec<RecordedReply>,
    #[serde(default, deserialize_with = "crate::result::present")]
    pub expected_output: Option<Value>,
    pub expected_error: Option<String>,
}

/// The reply to one request in a [`TestCase`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs, reason = "docs/testing.md is the reference")]
pub struct RecordedReply {
    pub url: String,
    pub method: Option<String>,
    pub status: Option<u16>,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// Text is sent as it is, and anything else as JSON.
    #[serde(default)]
    pub body: Value,
}
