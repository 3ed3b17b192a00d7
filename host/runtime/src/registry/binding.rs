//! Skills that are made for one call: a plan, and the versions that a job started with.

use std::sync::Arc;

use serde_json::Value;

use super::effects::Effects;
use super::{Catalog, Definition, Entry, Origin, Serving, Skill};
use crate::graph::{MAX_STEPS, Plan};
use crate::pipeline::Gates;
use crate::source::{Misplaced, at, child, unknown};
use crate::{Approval, Caller, ImplementationType, Manifest, Source};

/// The name in the results of a plan that no planner wrote.
pub(crate) const PLAN: &str = "plan";
const DEFAULT_PLANNER_STEPS: usize = 10;

impl Manifest {
    /// How many steps a planner's plan may have.
    pub fn max_steps(&self) -> usize {
        self.implementation.max_steps.unwrap_or(DEFAULT_PLANNER_STEPS)
    }
}

impl Catalog {
    /// A workflow with the steps of `plan`, and with its planner's name, schemas and limits.
    pub(crate) fn bind_plan(
        &self,
        plan: &Value,
        planner: Option<&Arc<Skill>>,
        input: &Value,
        caller: &Caller,
    ) -> Result<Arc<Skill>, Misplaced> {
        if !crate::size::fits(plan, crate::source::MAX_SOURCE_BYTES) {
            return Err(at("", "a plan may have at most 1 MiB, and 100 levels; pass data as its input"));
        } else if planner.is_some_and(|planner| !planner.is_planner()) {
            return Err(at("", "only a planner can be given a plan"));
        }
        let writes = |name: &str| self.resolve(name, caller).is_ok_and(|skill| !skill.writes().is_empty());
        let declared = planner.and_then(|planner| planner.whole_input_schema()?["properties"].as_object());
        let inputs =
            input.as_object().into_iter().chain(declared).flatten().map(|(name, _)| &**name).collect();
        let max_steps = planner.map_or(MAX_STEPS, |planner| planner.manifest().max_steps());
        let mut graph = Plan { inputs, max_steps, writes: &writes }.graph(plan)?;
        let mut asks = false;
        for step in &mut graph.steps {
            let (place, name) =
                (child(&step.pointer, "skill"), step.skill.split('@').next().unwrap_or_default());
            if let Some(permissions) = planner.map(|planner| &planner.manifest().permissions) {
                let refusal =
                    || format!("the plan may use only these skills: {}", permissions.skills.join(", "));
                step.skill = permissions.target(&step.skill).ok_or_else(|| at(&place, refusal()))?.into();
            } else if !self.names().any(|known| known == name) {
                return Err(at(
                    place,
                    unknown("skill", name, self.names().filter(|name| caller.may_call(name))),
                ));
            }
            asks |= self.resolve(&step.skill, caller).is_ok_and(|skill| skill.approval() == Approval::Ask);
        }

        let anonymous =
            || Manifest { name: PLAN.into(), description: "A plan.".into(), ..Manifest::default() };
        let mut manifest = planner.map_or_else(anonymous, |planner| planner.manifest().clone());
        let (own, origin) = planner.map_or((Source::default(), Origin::Named), |planner| {
            (planner.definition.source.clone(), planner.origin())
        });
        (manifest.permissions, manifest.implementation) = Default::default();
        let is_transactional = std::mem::take(&mut manifest.side_effects.transactional);
        let checked = manifest.check()?;
        manifest.side_effects.transactional = is_transactional;
        manifest.implementation.kind = ImplementationType::Planner;
        manifest.permissions.skills = graph.steps.iter().map(|step| step.skill.clone()).collect();
        let source = Source { text: format!("{}\n{plan}", own.text), ..own };
        let definition = Definition::of_plan(manifest, checked, graph, source, origin, planner.is_none());
        let effects = Effects::derive(&definition, |name| {
            self.versions(name).iter().map(|skill| &skill.definition).collect()
        });
        let gate = planner.map_or_else(|| Gates::default().of(&definition), |planner| planner.gate.clone());
        let skill = Skill::new(definition, effects, self.policy.clone(), gate);
        Ok(Arc::new(skill.planned(plan.clone(), planner.cloned(), asks)))
    }

    /// A catalogue of only these names and versions, as far as they are still here. The first of each name serves.
    pub(crate) fn pinned(&self, pins: &[(String, String)], gates: &Gates) -> Self {
        let find = |(name, version): &(String, String)| {
            self.versions(name)
                .iter()
                .chain(self.hidden())
                .find(|skill| skill.name() == name && skill.version() == version)
        };
        let entries = pins
            .iter()
            .filter_map(find)
            .map(|skill| Entry::fixed("", skill.origin(), vec![Ok(skill.definition.clone())]));
        let rank = |skill: &Definition| {
            pins.iter().position(|(name, version)| *name == skill.manifest.name && *version == skill.version)
        };
        Self::new(
            &Vec::from_iter(entries),
            self.policy.clone(),
            gates,
            &Serving { rank: Some(&rank), ..Serving::default() },
        )
    }

    /// Every version that a call of `skill` can reach. Of each name, the first is the one that this trace gets.
    pub(crate) fn pins(&self, skill: &Skill, trace_id: &str) -> Vec<(String, String)> {
        let reach = skill.planner.as_ref().map_or(&skill.effects.reach, |planner| &planner.effects.reach);
        let mut pins = Vec::from_iter(
            reach
                .iter()
                .filter(|skill| !skill.is_anonymous)
                .map(|skill| (skill.manifest.name.clone(), skill.version.clone())),
        );
        pins.sort_by_key(|(name, version)| {
            !self.rollout(name).is_some_and(|rollout| rollout.version == *version && rollout.takes(trace_id))
        });
        pins
    }
}
