//! What a call can do, derived from what it is able to reach and not from what it says.

use std::collections::BTreeSet;
use std::sync::Arc;

use skillcell_sandbox::Access;

use super::Definition;

/// Values of protobuf's `idempotency_level`.
const NO_SIDE_EFFECTS: i32 = 1;
const IDEMPOTENT: i32 = 2;

/// Why the skill itself counts as writing.
pub(super) fn own_writes(skill: &Definition) -> Option<String> {
    let dirs = &skill.manifest.permissions.dirs;
    let folder = dirs
        .iter()
        .find(|(_, access)| **access == Access::Write)
        .map(|(name, _)| format!("can write to /{name}"));
    let request =
        || skill.checked.rules.iter().find(|rule| rule.writes()).map(|rule| format!("can send {rule}"));
    let rpc = || match skill.rpc()?.level() {
        Some((_, NO_SIDE_EFFECTS)) => None,
        Some((method, _)) => Some(format!("calls {method}, which is not marked NO_SIDE_EFFECTS")),
        None => Some("calls a gRPC method that its server has not described yet".into()),
    };
    folder
        .or_else(request)
        .or_else(rpc)
        .or_else(|| skill.manifest.side_effects.writes.then(|| "says that it writes".into()))
}

pub(crate) struct Effects {
    /// The skill and every skill that it can reach.
    pub(crate) reach: Vec<Arc<Definition>>,
    /// One reason for each of those that writes.
    pub(crate) writes: Vec<String>,
    /// Whether running it again does no harm.
    pub(crate) repeatable: bool,
    /// How many gRPC methods were taken to write only because nothing was known of them.
    pub(crate) unreflected: usize,
}

impl Effects {
    /// `versions` gives every version of a name, as a call may pin any of them.
    pub(super) fn derive<'a>(
        skill: &'a Arc<Definition>,
        versions: impl Fn(&str) -> Vec<&'a Arc<Definition>>,
    ) -> Self {
        let (mut reach, mut names, mut next) = (vec![skill], BTreeSet::new(), 0);
        while let Some(&current) = reach.get(next) {
            let new = current
                .manifest
                .called_skills()
                .filter(|(_, name)| names.insert(*name))
                .flat_map(|(_, name)| versions(name));
            reach.extend(new.filter(|other| !Arc::ptr_eq(other, skill)));
            next += 1;
        }
        let unreflected = reach.iter().filter(|skill| skill.awaits_reflection()).count();
        let writers: Vec<_> = reach.iter().filter_map(|skill| Some((skill, own_writes(skill)?))).collect();
        let is_idempotent = |skill: &Definition| {
            skill.manifest.side_effects.idempotent
                || skill.rpc().and_then(|rpc| rpc.level()).is_some_and(|(_, level)| level == IDEMPOTENT)
        };
        Self {
            repeatable: writers.is_empty()
                || is_idempotent(skill) && writers.iter().all(|(writer, _)| is_idempotent(writer)),
            writes: writers
                .iter()
                .map(|(writer, reason)| format!("{} {reason}", writer.manifest.name))
                .collect(),
            unreflected,
            reach: reach.into_iter().cloned().collect(),
        }
    }

    pub(crate) fn uses_folders(&self) -> bool {
        self.reach.iter().any(|skill| !skill.manifest.permissions.dirs.is_empty())
    }
}
