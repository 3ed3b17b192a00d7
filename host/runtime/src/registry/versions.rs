//! Which of a skill's versions can be called, and which one a name means.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Catalog, Definition, Skill};
use crate::rollout::{Rollout, RolloutMode};
use crate::{Error, code};

/// A file beside a manifest that has the time at which a higher major version came.
pub const REPLACED_FILE: &str = ".replaced";

type Rank<'a> = &'a dyn Fn(&Definition) -> Option<usize>;

/// What decides the order of each name's versions. Without any of it, the highest comes first.
#[derive(Default)]
pub(crate) struct Serving<'a> {
    pub(crate) rollouts: Arc<[Rollout]>,
    /// For a job, the order that it started with.
    pub(crate) rank: Option<Rank<'a>>,
    /// Whether skills may name others that are not here.
    pub(crate) is_partial: bool,
}

impl Serving<'_> {
    /// Puts the versions in order, and takes out those that no caller may reach.
    pub(super) fn arrange(
        &self,
        claimed: &mut BTreeMap<String, Vec<Arc<Definition>>>,
    ) -> Vec<Arc<Definition>> {
        let mut hidden = Vec::new();
        for rollout in self.rollouts.iter() {
            let Some(versions) = claimed.get_mut(&rollout.skill) else { continue };
            versions.sort_by_key(|skill| rollout.rank(&skill.version));
            hidden.extend(versions.extract_if(.., |skill| rollout.hides(&skill.version)));
        }
        claimed.retain(|_, versions| !versions.is_empty());
        self.rank.inspect(|rank| {
            claimed.values_mut().for_each(|versions| versions.sort_by_key(|skill| rank(skill)))
        });
        hidden
    }
}

impl Skill {
    /// Whether `pin`, such as `1` or `1.9.0`, covers its version.
    pub(crate) fn is_version(&self, pin: &str) -> bool {
        self.version().strip_prefix(pin).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

impl Catalog {
    /// The last rollout of the skill with this name.
    pub fn rollout(&self, name: &str) -> Option<&Rollout> {
        self.rollouts().find(|rollout| rollout.skill == name)
    }

    /// The last rollout of each skill that has had one.
    pub fn rollouts(&self) -> impl Iterator<Item = &Rollout> {
        self.rollouts.iter()
    }

    pub(crate) fn hidden(&self) -> &[Arc<Skill>] {
        &self.hidden
    }

    /// The skills that are being tried against searches. They are in no list, and can't be called.
    pub fn shadows(&self) -> impl Iterator<Item = &Arc<Skill>> {
        self.hidden.iter().filter(|skill| {
            self.rollout(skill.name()).is_some_and(|rollout| {
                rollout.is_running(RolloutMode::Shadow) && rollout.version == skill.version()
            })
        })
    }

    /// The next lower version, if it has the same major one. Below 1.0.0, each minor version counts as a major one.
    pub fn previous_version(&self, skill: &Skill) -> Option<&Arc<Skill>> {
        let (version, of) = (&skill.definition.checked.version, |skill: &Arc<Skill>| {
            skill.definition.checked.version.clone()
        });
        let previous = self
            .versions(skill.name())
            .iter()
            .filter(|other| of(other) < *version)
            .max_by_key(|other| of(other));
        previous.filter(|previous| {
            of(previous).major == version.major && (version.major > 0 || of(previous).minor == version.minor)
        })
    }

    /// Refuses a version whose major one was replaced too long ago, unless that is serving again.
    pub(super) fn check_retirement(&self, skill: &Skill) -> Result<(), Error> {
        let Some(replaced) = skill.definition.replaced_at.get() else { return Ok(()) };
        let (serving, days) = (&self.versions(skill.name())[0], self.config().registry.keep_replaced_days);
        // A version that was held back replaces nothing until it is promoted.
        let major = skill.definition.checked.version.major;
        let promoted = self.rollout(skill.name()).and_then(|rollout| rollout.replaced_at_ms.get(&major));
        let since = replaced.as_millisecond().max(promoted.copied().unwrap_or(0));
        let is_over = (crate::store::now_ms() - since) as f64 >= days * 86_400_000.0;
        if !is_over || serving.definition.checked.version.major <= major {
            return Ok(());
        }
        let message = format!(
            "{}@{} was replaced by {} over {days} days ago",
            skill.name(),
            skill.version(),
            serving.version()
        );
        Err(Error::new(code::NOT_FOUND, message).with_hint(
            "call the new version, or raise `registry.keep_replaced_days` in the config".to_owned(),
        ))
    }
}
