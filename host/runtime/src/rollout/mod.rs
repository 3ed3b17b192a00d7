//! Which version of a skill a call gets, while a new one is tried and after.

mod canary;
mod control;
mod watch;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use canary::Canary;
pub use control::{RolloutStatus, Start};
pub(crate) use watch::{Counts, Watch};

/// How a new version is tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RolloutMode {
    /// On a share of the calls.
    Canary,
    /// Only against searches.
    Shadow,
}

/// How a rollout stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "docs/rollouts.md is the reference")]
pub enum RolloutState {
    Running,
    Paused,
    Promoted,
    RolledBack,
}

/// A skill's last rollout.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rollout {
    /// The skill's name.
    pub skill: String,
    /// The version that it is about.
    pub version: String,
    /// The version that served before, if there was one.
    pub baseline: Option<String>,
    /// How the version is, or was, tried.
    pub mode: RolloutMode,
    /// A canary's share of the calls.
    pub percent: f64,
    /// How it stands.
    pub state: RolloutState,
    /// Why it was paused.
    pub reason: Option<String>,
    /// The fields whose changes do not count.
    pub ignore: Vec<String>,
    /// When it started, in ms since 1970.
    pub started_at_ms: i64,
    /// When a promotion took each major version out of service.
    pub replaced_at_ms: std::collections::BTreeMap<u64, i64>,
    /// The versions that earlier rollouts rolled back, and whether each is out of every caller's reach.
    pub rejected: std::collections::BTreeMap<String, bool>,
    /// What its figures are kept under.
    pub id: String,
    #[serde(skip)]
    pub(crate) revision: String,
}

impl Rollout {
    /// The version that a call gets unless it pins one or the canary takes it.
    pub fn serving(&self) -> Option<&str> {
        if self.state == RolloutState::Promoted { Some(&self.version) } else { self.baseline.as_deref() }
    }

    /// Whether `version` is out of every caller's reach.
    pub(crate) fn hides(&self, version: &str) -> bool {
        let is_own = self.version == version && self.state != RolloutState::Promoted;
        is_own && (self.mode == RolloutMode::Shadow || self.baseline.is_none())
            || self.rejected.get(version) == Some(&true)
    }

    /// Whether `version` is being tried, or has been and was not promoted.
    pub(crate) fn is_unproven(&self, version: &str) -> bool {
        self.version == version && self.state != RolloutState::Promoted || self.rejected.contains_key(version)
    }

    pub(crate) fn is_running(&self, mode: RolloutMode) -> bool {
        self.state == RolloutState::Running && self.mode == mode
    }

    /// Where a version stands in the order in which a name, or a part of a version, is matched.
    pub(crate) fn rank(&self, version: &str) -> u8 {
        if self.serving() == Some(version) { 0 } else { 1 + u8::from(self.is_unproven(version)) }
    }

    /// Whether the canary takes the request with this id. Raising the percentage only adds requests.
    pub(crate) fn takes(&self, request_id: &str) -> bool {
        let hash = <sha2::Sha256 as sha2::Digest>::digest([&self.skill, "\n", request_id].concat());
        let place = f64::from(u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]])) / 2f64.powi(32);
        self.is_running(RolloutMode::Canary) && place * 100.0 < self.percent
    }
}
