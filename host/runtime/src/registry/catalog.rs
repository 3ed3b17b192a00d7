//! Every skill of a host at one moment, by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::effects::Effects;
use super::{Definition, Entry, Origin, Serving, Skill};
use crate::config::Policy;
use crate::error::clip;
use crate::pipeline::Gates;
use crate::source::unknown;
use crate::{Caller, Config, Error, Problem, code, did_you_mean};

/// The skills that a host serves. It never changes; a reload makes a new one.
pub struct Catalog {
    /// Each name's versions: the one that serves, and then from the highest down.
    skills: BTreeMap<String, Vec<Arc<Skill>>>,
    pub(super) hidden: Vec<Arc<Skill>>,
    pub(super) rollouts: Arc<[crate::Rollout]>,
    problems: Vec<Problem>,
    pub(crate) policy: Arc<Policy>,
}

/// Settles which definitions get their names.
fn claim_names(
    entries: &[Arc<Entry>],
    problems: &mut Vec<Problem>,
) -> BTreeMap<String, Vec<Arc<Definition>>> {
    let mut entries: Vec<_> = entries.iter().collect();
    entries.sort_by_key(|entry| entry.origin);
    let mut owners = BTreeMap::new();
    let mut claimed = BTreeMap::<String, Vec<Arc<Definition>>>::new();
    for (origin, found) in
        entries.iter().flat_map(|entry| entry.found.iter().map(|found| (entry.origin, found)))
    {
        // A broken skill keeps its name, so that a call fails instead of reaching another skill.
        let name = found
            .as_ref()
            .map_or_else(|problem| problem.skill.as_deref(), |skill| Some(&skill.manifest.name));
        let owns = name.is_none_or(|name| *owners.entry(name).or_insert(origin) == origin);
        match found {
            _ if !owns && origin == Origin::Standard => {}
            Err(problem) => problems.push(problem.clone()),
            Ok(skill) if !owns => {
                let reason = "another skill has this name, and a folder that nobody named can't replace it; pass `--skills ./skills`";
                problems.push(skill.problem("/name", reason));
            }
            Ok(skill) => {
                let versions = claimed.entry(skill.manifest.name.clone()).or_default();
                match versions.iter().find(|other| other.version == skill.version) {
                    Some(first) => problems.push(skill.problem(
                        "/name",
                        format_args!(
                            "the name `{}` collides with the skill in {}",
                            skill.manifest.name,
                            first.source.path.display()
                        ),
                    )),
                    None => versions.push(skill.clone()),
                }
                versions.sort_by(|a, b| b.checked.version.cmp(&a.checked.version));
            }
        }
    }
    claimed
}

impl Catalog {
    pub(crate) fn new(entries: &[Arc<Entry>], policy: Arc<Policy>, gates: &Gates, serving: &Serving) -> Self {
        let mut problems = Vec::new();
        let mut claimed = claim_names(entries, &mut problems);
        let hidden = serving.arrange(&mut claimed);
        let broken: Vec<_> = problems.iter().filter_map(|problem| problem.skill.clone()).collect();
        let known = || claimed.keys().chain(&broken).map(String::as_str);
        let bind = |definition: &Arc<Definition>| {
            let missing = definition.manifest.called_skills().find(|(_, name)| {
                !claimed.contains_key(*name) && !broken.iter().any(|broken| broken == name)
            });
            if let Some((pointer, name)) = missing.filter(|_| !serving.is_partial) {
                return Err(definition.problem(&pointer, unknown("skill", name, known())));
            }
            // A folder that nobody named must not get to run under another skill's approval.
            let is_stranger =
                |name: &str| claimed.get(name).is_some_and(|versions| versions[0].origin == Origin::Unnamed);
            if let Some((pointer, name)) = definition
                .manifest
                .called_skills()
                .find(|(_, name)| definition.origin != Origin::Unnamed && is_stranger(name))
            {
                return Err(definition.problem(
                    &pointer,
                    format_args!("`{name}` is only in a folder that nobody named; pass `--skills ./skills`"),
                ));
            }
            let effects =
                Effects::derive(definition, |name| claimed.get(name).into_iter().flatten().collect());
            if definition.manifest.constraints.cache_ttl_ms > 0
                && (effects.writes.len() > effects.unreflected || effects.uses_folders())
            {
                return Err(definition.problem(
                    "/constraints/cache_ttl_ms",
                    "only a read-only skill without folders can be cached",
                ));
            }
            Ok(Arc::new(Skill::new(definition.clone(), effects, policy.clone(), gates.of(definition))))
        };
        let mut skills = BTreeMap::<String, Vec<_>>::new();
        for definition in claimed.values().flatten() {
            match bind(definition) {
                Ok(skill) => skills.entry(definition.manifest.name.clone()).or_default().push(skill),
                Err(problem) => problems.push(problem),
            }
        }
        let hidden = hidden
            .iter()
            .filter_map(|definition| bind(definition).map_err(|problem| problems.push(problem)).ok())
            .collect();
        let mut catalog = Self { skills, hidden, rollouts: serving.rollouts.clone(), problems, policy };
        while !serving.is_partial && catalog.drop_faulty_graphs() {}
        catalog
    }

    /// Returns whether any was dropped, as another workflow may have used that one.
    fn drop_faulty_graphs(&mut self) -> bool {
        let caller = Caller::default();
        let fault = |skill: &Arc<Skill>| {
            let missing = skill.definition.graph()?.steps.iter().find_map(|step| {
                let error = self.resolve(&step.skill, &caller).err()?;
                let message = format!(
                    "step `{}` can't run: {}{}",
                    step.id,
                    error.message,
                    error.hint.map(|hint| format!("; {hint}")).unwrap_or_default()
                );
                Some(crate::source::at(format!("{}/skill", step.pointer), message))
            });
            let fault = missing.or_else(|| {
                crate::graph::check(&skill.definition, &|name| self.resolve(name, &caller).ok())
                    .into_iter()
                    .next()
            })?;
            let mut problem = skill.problem_at(&fault.at, fault.message);
            // A standard workflow is merely absent where one of its skills has been replaced by an unlike one.
            problem.file.take_if(|_| skill.origin() == Origin::Standard);
            Some((skill.clone(), problem))
        };
        let faulty: Vec<_> = self.all_versions().filter_map(fault).collect();
        for (skill, problem) in &faulty {
            self.skills
                .get_mut(skill.name())
                .into_iter()
                .for_each(|versions| versions.retain(|other| !Arc::ptr_eq(other, skill)));
            self.problems.push(problem.clone());
        }
        self.skills.retain(|_, versions| !versions.is_empty());
        !faulty.is_empty()
    }

    pub(crate) fn versions(&self, name: &str) -> &[Arc<Skill>] {
        self.skills.get(name).map_or(&[], Vec::as_slice)
    }

    /// For each step of a workflow or plan, its facts and those of the skill that it calls.
    pub(crate) fn steps_of(&self, skill: &Skill) -> Vec<serde_json::Value> {
        let describe = |mut step: serde_json::Value| {
            let called = self.resolve(step["skill"].as_str().unwrap_or_default(), &Caller::default()).ok();
            step["writes"] = called.is_some_and(|skill| !skill.writes().is_empty()).into();
            step["undone_by"] =
                called.and_then(|skill| skill.manifest().side_effects.compensate_on_failure.clone()).into();
            step
        };
        skill.definition.graph().into_iter().flat_map(crate::graph::Graph::describe).map(describe).collect()
    }

    /// Everything that a caller may know of a skill, as `show --json` and the REST API give it.
    pub fn describe(&self, skill: &Skill) -> serde_json::Value {
        let mut facts = skill.describe();
        if skill.definition.graph().is_some() {
            facts["steps"] = self.steps_of(skill).into();
        }
        facts
    }

    /// The serving version of each skill, in the order of their names.
    pub fn skills(&self) -> impl Iterator<Item = &Arc<Skill>> {
        self.skills.values().map(|versions| &versions[0])
    }

    /// The skills that `caller` may call, and that are not known to be broken.
    pub fn skills_for<'a>(&'a self, caller: &'a Caller) -> impl Iterator<Item = &'a Arc<Skill>> {
        let works = |skill: &Skill| {
            !matches!(skill.definition.loaded(), Some(Err(_))) && skill.approval() != crate::Approval::Deny
        };
        self.skills().filter(move |skill| caller.may_call(skill.name()) && works(skill))
    }

    /// Every version of every skill.
    pub fn all_versions(&self) -> impl Iterator<Item = &Arc<Skill>> {
        self.skills.values().flatten()
    }

    /// What kept skills from loading, or from being compiled since.
    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.problems
            .iter()
            .chain(self.all_versions().filter_map(|skill| skill.definition.loaded()?.as_ref().err()))
    }

    /// The config that it was made under.
    pub fn config(&self) -> &Config {
        &self.policy.config
    }

    /// An HTTP client for a service of the operator's own, with the config's proxy and certificates.
    pub fn ambient_client(&self, url: &url::Url) -> Result<reqwest::Client, String> {
        self.policy.network.ambient_client(url)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.skills
            .keys()
            .map(String::as_str)
            .chain(self.problems.iter().filter_map(|problem| problem.skill.as_deref()))
    }

    /// Finds `NAME`, `NAME@1` or `NAME@1.9.0`. A skill that `caller` may not call is not described.
    pub fn resolve(&self, wanted: &str, caller: &Caller) -> Result<&Arc<Skill>, Error> {
        let (name, pin) = wanted.split_once('@').map_or((wanted, None), |(name, pin)| (name, Some(pin)));
        if !caller.may_call(name) && self.names().any(|known| known == name) {
            let error =
                Error::new(code::PERMISSION_DENIED, format_args!("this caller may not call `{name}`"));
            return Err(
                error.with_hint(format!("add `{name}` to `tokens.{}.skills` in the config", caller.name))
            );
        }
        let Some(versions) = self.skills.get(name) else {
            return Err(match self.problems.iter().find(|problem| problem.skill.as_deref() == Some(name)) {
                Some(problem) => Error::new(code::LOAD_FAILED, problem),
                None => Error::new(
                    code::NOT_FOUND,
                    format_args!("there is no skill named `{}`", clip(name.into(), 100)),
                )
                .with_hint(did_you_mean(name, self.names().filter(|name| caller.may_call(name)))),
            });
        };
        let found = versions.iter().find(|skill| pin.is_none_or(|pin| skill.is_version(pin)));
        found.map_or(Ok(()), |skill| self.check_retirement(skill))?;
        found.ok_or_else(|| {
            if let Some(problem) = self.problems.iter().find(|problem| problem.skill.as_deref() == Some(name))
            {
                return Error::new(code::LOAD_FAILED, problem);
            }
            let known = versions.iter().map(|skill| skill.version()).collect::<Vec<_>>().join(", ");
            Error::new(code::NOT_FOUND, format_args!("there is no `{}`", clip(wanted.into(), 100)))
                .with_hint(format!("its versions are {known}"))
        })
    }
}
