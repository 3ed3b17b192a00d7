//! From a request to the skill that will run, loaded. A plan, given or written by a planner, becomes a skill here.

use std::sync::Arc;

use serde_json::Value;

use super::attempts::{self, Tally};
use super::{Cause, Frame};
use crate::registry::{Loaded, PLAN};
use crate::source::Misplaced;
use crate::{Approval, Caller, Catalog, Error, FieldError, Host, Request, Skill, code, graph};

pub(crate) fn invalid_plan(faults: Vec<Misplaced>) -> Error {
    let fields: Vec<_> = faults
        .into_iter()
        .take(10)
        .map(|fault| FieldError { field: fault.at, reason: fault.message })
        .collect();
    let line = |fault: &FieldError| match &*fault.field {
        field if field.is_empty() || fault.reason.starts_with("step `") => fault.reason.clone(),
        field => format!("{field}: {}", fault.reason),
    };
    let summary = fields.iter().map(line).collect::<Vec<_>>().join("; ");
    Error { fields, ..Error::new(code::INVALID_PLAN, format_args!("the plan is not valid: {summary}")) }
}

pub(super) fn resolve(catalog: &Catalog, request: &Request, input: &Value) -> Result<Arc<Skill>, Error> {
    let named = || catalog.resolve(&request.skill, &request.caller);
    let Some(plan) = &request.plan else { return named().cloned() };
    let planner = (!request.skill.is_empty()).then(named).transpose()?;
    catalog.bind_plan(plan, planner, input, &request.caller).map_err(|fault| invalid_plan(vec![fault]))
}

pub(super) fn name_of(request: &Request) -> String {
    if request.skill.is_empty() && request.plan.is_some() { PLAN.into() } else { request.skill.clone() }
}

/// Before a graph's first step: the checks of its load again, now with every schema, and for this caller.
async fn check_graph(host: &Host, catalog: &Catalog, skill: &Skill, caller: &Caller) -> Result<(), Error> {
    let Some(graph) = skill.definition.graph() else { return Ok(()) };
    for step in graph.steps.iter().filter(|step| step.is_unconditional()) {
        let called = catalog.resolve(&step.skill, caller);
        called
            .and_then(|called| super::check_allowed(called))
            .map_err(|error| Error { message: format!("step `{}`: {}", step.id, error.message), ..error })?;
    }
    if skill.is_checked.get().is_some() {
        return Ok(());
    }
    let find = |name: &str| catalog.resolve(name, &Caller::default()).ok();
    for called in graph.steps.iter().filter_map(|step| find(&step.skill)) {
        host.load_schemas(called).await.map_err(|problem| Error::new(code::LOAD_FAILED, problem))?;
    }
    let faults = graph::check(&skill.definition, &find);
    match faults.first() {
        Some(_) if skill.plan.is_some() => Err(invalid_plan(faults)),
        Some(fault) => Err(Error::new(code::LOAD_FAILED, skill.problem_at(&fault.at, &fault.message))),
        None => {
            skill.is_checked.get_or_init(|| ());
            Ok(())
        }
    }
}

pub(super) async fn load(
    host: &Host,
    catalog: &Catalog,
    skill: &Skill,
    caller: &Caller,
) -> Result<Arc<Loaded>, Error> {
    let loaded = skill
        .definition
        .load(&host.0.loader)
        .await
        .map_err(|problem| Error::new(code::LOAD_FAILED, problem))?;
    if skill.definition.graph().is_some() {
        Box::pin(check_graph(host, catalog, skill, caller)).await?;
    }
    Ok(loaded)
}

impl Frame {
    /// A plan of this planner's, checked and ready to run.
    pub(crate) async fn adopt(
        &self,
        plan: &Value,
        input: &Value,
    ) -> Result<(Arc<Skill>, Arc<Loaded>), Error> {
        let bound = self.catalog.bind_plan(plan, Some(&self.skill), input, &self.request.caller);
        let skill = bound.map_err(|fault| invalid_plan(vec![fault]))?;
        load(&self.host, &self.catalog, &skill, &self.request.caller).await.map(|loaded| (skill, loaded))
    }
}

/// Runs a planner, whose output is a plan, and returns the call of that plan.
pub(super) async fn plan(frame: Arc<Frame>, input: &Value) -> Result<Arc<Frame>, Error> {
    let plan = match frame.noted("plan") {
        Some(plan) => plan,
        None if frame.part.is_some() => frame.stand_in().transpose()?.unwrap_or_default(),
        None => {
            let admitted = frame.host.0.admission.admit(&frame, input).await?;
            let written = attempts::execute(&frame, input, &mut Tally::default()).await;
            admitted.release().await;
            written?
        }
    };
    let (skill, loaded) = frame.adopt(&plan, input).await?;
    if frame.parent.is_some() && skill.approval() == Approval::Ask {
        let name = skill.name();
        let error = Error::new(
            code::APPROVAL_DENIED,
            format_args!("the plan of `{name}` needs approval, which can't be asked inside another call"),
        );
        return Err(error.with_hint(format!(
            "call `{name}` directly, or set `approvals: {{{name}: allow}}` in the config"
        )));
    }
    frame.note("plan", plan).await?;
    let cause = frame.parent.clone().map_or(Cause::Caller, Cause::Parent);
    let planned = Frame::new(
        frame.host.clone(),
        frame.catalog.clone(),
        skill,
        loaded,
        frame.request.clone(),
        cause,
        (frame.tracer.clone(), frame.part.clone()),
    );
    Ok(Arc::new(Frame { deadline: frame.deadline, ..planned }))
}
