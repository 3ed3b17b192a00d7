//! A skill as it is served: its definition, with its grants, limits and effects worked out.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};
use skillcell_sandbox::{Digest, Grants, Limits};

use super::effects::Effects;
use super::{Definition, Origin};
use crate::config::{Link, Policy};
use crate::pipeline::Gate;
use crate::{Approval, Manifest, Problem, Quota};

/// One version of one skill in a [`Catalog`](crate::Catalog).
pub struct Skill {
    pub(crate) definition: Arc<Definition>,
    pub(crate) policy: Arc<Policy>,
    pub(crate) effects: Effects,
    pub(crate) quota: Quota,
    pub(crate) limits: Limits,
    pub(crate) gate: Arc<Gate>,
    /// The plan that it was made from, and the planner that wrote that.
    pub(crate) plan: Option<Value>,
    pub(crate) planner: Option<Arc<Skill>>,
    /// Set once its graph has passed the checks with every schema known.
    pub(crate) is_checked: OnceLock<()>,
    approval: Approval,
    grants: OnceLock<Arc<Grants>>,
    digest: OnceLock<Digest>,
}

impl Definition {
    fn asked(&self) -> Quota {
        let (constraints, plans) = (
            &self.manifest.constraints,
            self.manifest.implementation.kind == crate::ImplementationType::Planner,
        );
        let mut asked = Quota { timeout_ms: constraints.timeout_ms, ..constraints.quota };
        if plans {
            // Each step has limits of its own.
            asked.timeout_ms.get_or_insert(crate::manifest::PLAN_TIMEOUT_MS);
            asked.cpu_ms.get_or_insert(crate::manifest::PLAN_TIMEOUT_MS);
            asked.fuel.get_or_insert(i64::MAX as u64);
        }
        asked
    }

    pub(crate) fn link(&self) -> Link<'_> {
        Link { name: if self.is_anonymous { "" } else { &self.manifest.name }, origin: self.origin }
    }
}

impl Skill {
    pub(super) fn new(
        definition: Arc<Definition>,
        effects: Effects,
        policy: Arc<Policy>,
        gate: Arc<Gate>,
    ) -> Self {
        let quota = definition.asked().under(&policy.config.limits);
        // Allowing a skill does not get round an `ask` on one that it calls.
        let reaches_ask =
            effects.reach.iter().any(|skill| policy.approval(skill.link()) == Some(Approval::Ask));
        let approval = match policy.approval(definition.link()) {
            Some(Approval::Deny) => Approval::Deny,
            _ if reaches_ask => Approval::Ask,
            None if !effects.writes.is_empty() => Approval::Ask,
            _ => Approval::Allow,
        };
        let (plan, planner, is_checked, grants, digest) = Default::default();
        Self {
            definition,
            policy,
            effects,
            limits: quota.limits(),
            quota,
            gate,
            plan,
            planner,
            is_checked,
            approval,
            grants,
            digest,
        }
    }

    /// A plan needs approval if one of its steps would, unless the config has a rule for its planner.
    pub(super) fn planned(self, plan: Value, planner: Option<Arc<Self>>, has_step_that_asks: bool) -> Self {
        let has_rule = self.policy.approval(self.definition.link()).is_some();
        let writes_otherwise =
            self.writes_itself() || self.manifest().error_codes.iter().any(|code| code.on_error.is_some());
        let approval =
            if has_rule || has_step_that_asks || writes_otherwise { self.approval } else { Approval::Allow };
        Self { plan: Some(plan), planner, approval, ..self }
    }

    /// Whether a call of it starts with writing a plan.
    pub fn is_planner(&self) -> bool {
        self.manifest().implementation.kind == crate::ImplementationType::Planner && self.plan.is_none()
    }

    pub(crate) fn writes_itself(&self) -> bool {
        !self.writes().is_empty() && super::effects::own_writes(&self.definition).is_some()
    }

    pub(crate) fn awaits_reflection(&self) -> bool {
        self.effects.unreflected > 0
    }

    pub(crate) fn budget(&self) -> skillcell_sandbox::Budget {
        skillcell_sandbox::Budget { fuel: self.limits.fuel, cpu: self.limits.cpu }
    }

    /// What it is granted when no other skill calls it.
    pub(crate) fn own_grants(&self) -> &Arc<Grants> {
        self.grants.get_or_init(|| self.policy.grants(&self.definition, &[self.definition.link()]).into())
    }

    /// The hint for a call that has met the limit `key`.
    pub(crate) fn how_to_raise(&self, key: &str) -> String {
        let asked = self.definition.asked().under(&Quota::UNBOUNDED);
        let (asked, enforced) = (json!(asked)[key].take(), json!(self.quota)[key].take());
        match key {
            _ if asked != enforced => format!("raise `limits.{key}` in the config; it is {enforced} now"),
            _ if self.origin() == Origin::Standard => {
                format!("this standard skill's `{key}` is {enforced}; give it a smaller task")
            }
            "timeout_ms" => format!("raise `constraints.{key}` in the manifest; it is {enforced} now"),
            _ => format!("raise `constraints.quota.{key}` in the manifest; it is {enforced} now"),
        }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.definition.manifest.name
    }

    /// Its version, with all three parts.
    pub fn version(&self) -> &str {
        &self.definition.version
    }

    /// Its manifest, as written.
    pub fn manifest(&self) -> &Manifest {
        &self.definition.manifest
    }

    /// The file that defines it.
    pub fn file(&self) -> &Path {
        &self.definition.source.path
    }

    /// Where it comes from.
    pub fn origin(&self) -> Origin {
        self.definition.origin
    }

    /// Why it counts as writing; empty if it is read-only.
    pub fn writes(&self) -> &[String] {
        &self.effects.writes
    }

    /// Whether running it twice does no more than running it once.
    pub fn is_idempotent(&self) -> bool {
        self.effects.repeatable
    }

    /// Whether it, or a skill that it calls, may use the network.
    pub fn uses_network(&self) -> bool {
        self.effects.reach.iter().any(|skill| !skill.checked.rules.is_empty() || skill.rpc().is_some())
    }

    /// What happens when it is called.
    pub fn approval(&self) -> Approval {
        self.approval
    }

    /// A hash of the manifest, code and folders of every skill that it can reach. An approval holds for one digest.
    pub fn digest(&self) -> &Digest {
        self.digest.get_or_init(|| {
            let describe = |skill: &Arc<Definition>| {
                let dirs = skill.manifest.permissions.dirs.keys().map(|name| self.policy.dir_path(name));
                format!("{} {:?} {:?}\n", skill.digest(), skill.origin, dirs.collect::<Vec<_>>())
            };
            // Which of the others' versions serves is no part of it.
            let mut lines: Vec<_> = self.effects.reach.iter().map(describe).collect();
            lines[1..].sort();
            Digest::of(lines.concat().as_bytes())
        })
    }

    /// Whether its schemas are known. A component that only reveals them by running has to be
    /// [loaded](crate::Host::load) once.
    pub fn has_schemas(&self) -> bool {
        self.definition.has_schemas()
    }

    /// The schema of what a caller passes, which leaves out the injected properties.
    pub fn input_schema(&self) -> Value {
        self.whole_input_schema().map_or_else(|| json!({}), crate::schema::without_injected)
    }

    pub(crate) fn whole_input_schema(&self) -> Option<&Value> {
        self.definition.schema("input")
    }

    pub(crate) fn has_sensitive_fields(&self) -> bool {
        self.definition.has_sensitive_fields()
    }

    pub(crate) fn reaches_sensitive_fields(&self) -> bool {
        self.effects.reach.iter().any(|skill| skill.has_sensitive_fields())
    }

    /// An input as a model may see it.
    pub fn without_injected(&self, input: &Value) -> Value {
        let (mut shown, schema) = (input.clone(), self.whole_input_schema().unwrap_or(&Value::Null));
        shown
            .as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|name, _| schema["properties"][name]["injected"] != true));
        shown
    }

    /// Whether one of its input's properties has `keyword`.
    pub fn has_input_keyword(&self, keyword: &str) -> bool {
        let properties = self.whole_input_schema().and_then(|schema| schema["properties"].as_object());
        properties
            .is_some_and(|properties| properties.values().any(|property| property.get(keyword).is_some()))
    }

    /// The schema of its output, if it has one.
    pub fn output_schema(&self) -> Option<&Value> {
        self.definition.schema("output")
    }

    /// Its folder, if it is in the Agent Skills format.
    pub fn instructions(&self) -> Option<&crate::Instructions> {
        self.definition.instructions()
    }

    /// What its component imports, if it has one.
    pub fn imports(&self) -> Option<&[String]> {
        self.definition.code().map(|code| &*code.imports)
    }

    /// The bytes of its component, if it has one.
    pub fn component(&self) -> Option<std::io::Result<Vec<u8>>> {
        self.definition.code().map(|code| code.read())
    }

    /// A problem at the place in its manifest that the JSON Pointer names.
    pub fn problem_at(&self, pointer: &str, message: impl std::fmt::Display) -> Problem {
        self.definition.problem(pointer, message)
    }

    pub(super) fn describe(&self) -> Value {
        let manifest = self.manifest();
        let mut permissions = json!(manifest.permissions);
        permissions["network"] = self.definition.checked.rules.iter().map(ToString::to_string).collect();
        json!({
            "name": manifest.name,
            "version": self.version(),
            "description": manifest.description.trim(),
            "category": manifest.category,
            "tags": manifest.tags,
            "tier": manifest.tier,
            "type": manifest.implementation.kind,
            "origin": self.origin(),
            "writes": !self.writes().is_empty(),
            "idempotent": self.is_idempotent(),
            "approval": self.approval,
            "permissions": permissions,
            "service": manifest.implementation.service,
            "limits": self.quota,
            "error_codes": manifest.error_codes,
            "input_schema": self.input_schema(),
            "output_schema": self.output_schema(),
        })
    }
}
