//! Checking a manifest on its own, and compiling the parts of it that calls use.

use std::sync::Arc;

use semver::Version;
use skillcell_sandbox::Rule;

use super::{ImplementationType, Manifest};
use crate::code;
use crate::execute::Endpoint;
use crate::graph::Graph;
use crate::schema::{Author, Schema};
use crate::source::{Misplaced, at, child, unknown};
use crate::template::Template;

/// The names of the tools that Skillcell itself offers to models.
pub const RESERVED_NAMES: [&str; 3] = ["find_skills", "call_skill", "read_result"];
const MAX_DESCRIPTION_BYTES: usize = 8 << 10;
const MAX_ATTEMPTS: u32 = 10;

/// Whether `name` is one that every model provider accepts: `^[a-zA-Z][a-zA-Z0-9_-]{0,62}$`.
pub fn is_valid_name(name: &str) -> bool {
    name.len() <= 63
        && name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-')
}

/// The compiled parts of a manifest.
pub(crate) struct Checked {
    pub(crate) version: Version,
    pub(crate) rules: Vec<Rule>,
    pub(crate) lock: Option<Template>,
    pub(crate) input: Option<Arc<Schema>>,
    pub(crate) output: Option<Arc<Schema>>,
    pub(crate) endpoint: Option<Arc<Endpoint>>,
    pub(crate) graph: Option<Arc<Graph>>,
}

fn require(holds: bool, pointer: &str, message: &str) -> Result<(), Misplaced> {
    if holds { Ok(()) } else { Err(at(pointer, message)) }
}

/// `1` and `1.2` mean `1.0.0` and `1.2.0`.
fn version(text: &str) -> Result<Version, Misplaced> {
    let bare = text.strip_prefix('v').unwrap_or(text);
    let padded = ["", ".0", ".0.0"].iter().find_map(|zeros| format!("{bare}{zeros}").parse().ok());
    padded.ok_or_else(|| at("/version", format_args!("`{text}` is not a version such as 1.2.0")))
}

impl Manifest {
    pub(crate) fn check(&self) -> Result<Checked, Misplaced> {
        let rule = "a name starts with a letter, and has at most 63 letters, digits, `_` and `-`";
        require(is_valid_name(&self.name), "/name", rule)?;
        require(
            !RESERVED_NAMES.contains(&&*self.name),
            "/name",
            "this name is reserved for one of Skillcell's own tools",
        )?;
        require(!self.description.trim().is_empty(), "/description", "the description is empty")?;
        require(
            self.description.len() <= MAX_DESCRIPTION_BYTES,
            "/description",
            "the description is over 8 KiB",
        )?;
        self.implementation.check()?;
        self.check_constraints()?;
        self.check_composite()?;
        for name in self.permissions.dirs.keys() {
            let pointer = child("/permissions/dirs", name);
            require(
                is_valid_name(name),
                &pointer,
                "this is a folder's name, such as `workspace`; the operator says which path it is",
            )?;
            require(name != "tmp", &pointer, "every cell already has a /tmp of its own")?;
        }

        let schema = |key: &str, json: &Option<serde_json::Value>| {
            let compiled =
                json.clone().map(|json| Schema::new(json, Author::Person).map(Arc::new)).transpose();
            compiled.map_err(|fault| at(format!("/{key}{}", fault.at), fault.message))
        };
        let (input, output) =
            (schema("input_schema", &self.input_schema)?, schema("output_schema", &self.output_schema)?);
        self.check_error_codes(output.as_deref())?;
        self.check_test_cases()?;
        if let Some(known) = output.as_ref().and_then(|output| output.json()["properties"].as_object()) {
            let is_known = |field: &&String| known.contains_key(field.split('.').next().unwrap_or_default());
            if let Some(field) = self.non_null_fields.iter().find(|field| !is_known(field)) {
                return Err(at(
                    "/non_null_fields",
                    unknown("output field", field, known.keys().map(String::as_str)),
                ));
            }
        }

        let is_workflow = self.implementation.kind == ImplementationType::Workflow;
        let graph =
            is_workflow.then(|| Graph::of_workflow(&self.implementation).map(Arc::new)).transpose()?;
        let is_http = self.implementation.kind == ImplementationType::Http;
        let endpoint = is_http.then(|| Endpoint::new(&self.implementation).map(Arc::new)).transpose()?;
        let mut rules = Vec::from_iter(endpoint.as_ref().map(|endpoint| endpoint.rule.clone()));
        for (index, asked) in self.permissions.network.iter().enumerate() {
            let mut rule = Rule::new(&asked.url, &asked.methods)
                .map_err(|error| at(child("/permissions/network", index), error))?;
            rule.secret.clone_from(&asked.secret);
            rules.push(rule);
        }
        let lock = self
            .side_effects
            .lock
            .as_deref()
            .map(|text| Template::parse(text, &["input", "context"]))
            .transpose();
        let lock = lock.map_err(|reason| at("/side_effects/lock", reason))?;
        Ok(Checked {
            version: version(self.version.as_deref().unwrap_or("1"))?,
            rules,
            lock,
            input,
            output,
            endpoint,
            graph,
        })
    }

    /// A workflow or a planner acts only through other skills.
    fn check_composite(&self) -> Result<(), Misplaced> {
        let is_planner = self.implementation.kind == ImplementationType::Planner;
        if !is_planner && self.implementation.kind != ImplementationType::Workflow {
            return require(
                !self.side_effects.transactional,
                "/side_effects/transactional",
                "only a workflow or a planner can be transactional",
            );
        }
        let permissions = &self.permissions;
        require(
            permissions.network.is_empty() && permissions.dirs.is_empty(),
            "/permissions",
            "hosts and folders go in the manifests of the skills that it calls",
        )?;
        require(
            self.constraints.retry.max_attempts == 1,
            "/constraints/retry",
            "`retry` goes in the manifests of the skills that it calls",
        )?;
        require(
            !is_planner || !permissions.skills.is_empty(),
            "/permissions/skills",
            "a planner needs `permissions.skills`: the skills that its plans may use",
        )?;
        let is_listed = |step: &crate::graph::WrittenStep| {
            permissions.skills.is_empty() || permissions.target(&step.skill) == Some(&step.skill)
        };
        let unlisted = self.implementation.steps.iter().flatten().position(|step| !is_listed(step));
        unlisted.map_or(Ok(()), |step| {
            Err(at(
                format!("/implementation/steps/{step}/skill"),
                "this is not in `permissions.skills`, which a workflow can also leave out",
            ))
        })
    }

    fn check_constraints(&self) -> Result<(), Misplaced> {
        let constraints = &self.constraints;
        let attempts = constraints.retry.max_attempts;
        require(
            (1..=MAX_ATTEMPTS).contains(&attempts),
            "/constraints/retry/max_attempts",
            "`max_attempts` is from 1 to 10",
        )?;
        require(
            constraints.timeout_ms != Some(0),
            "/constraints/timeout_ms",
            "`timeout_ms` must be above 0",
        )?;
        require(
            constraints.max_concurrency != Some(0),
            "/constraints/max_concurrency",
            "`max_concurrency` must be above 0",
        )?;
        let misplaced = "`timeout_ms` goes directly under `constraints`";
        require(constraints.quota.timeout_ms.is_none(), "/constraints/quota/timeout_ms", misplaced)
    }

    fn check_error_codes(&self, output: Option<&Schema>) -> Result<(), Misplaced> {
        for (index, declared) in self.error_codes.iter().enumerate() {
            let pointer = child("/error_codes", index);
            let tail = ["BUSI_", "INFRA_", "SKILL_"].iter().find_map(|tier| declared.code.strip_prefix(tier));
            let plain = |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_';
            let well_formed =
                tail.is_some_and(|tail| (1..64).contains(&tail.len()) && tail.bytes().all(plain));
            require(well_formed, &pointer, "a code is in capitals and starts with BUSI_, INFRA_ or SKILL_")?;
            let is_ending = [code::TIMEOUT, code::CANCELLED].contains(&&*declared.code);
            require(
                !is_ending || declared.on_error.is_none(),
                &pointer,
                "no skill can be called once the time is up; use `fallback`",
            )?;
            let first = self.error_codes.iter().position(|other| other.code == declared.code) == Some(index);
            require(first, &pointer, "this code is declared twice")?;
            require(
                declared.on_error.is_none() || declared.fallback.is_none(),
                &pointer,
                "give `on_error` or `fallback`, not both",
            )?;
            if let Some(Err(error)) =
                output.zip(declared.fallback.as_ref()).map(|(schema, json)| schema.check_output(json))
            {
                return Err(at(pointer + "/fallback", error.message));
            }
        }
        Ok(())
    }

    fn check_test_cases(&self) -> Result<(), Misplaced> {
        self.test_cases.iter().enumerate().try_for_each(|(index, case)| {
            let one = case.expected_output.is_none() || case.expected_error.is_none();
            require(one, &child("/test_cases", index), "give `expected_output` or `expected_error`, not both")
        })
    }
}
