//! Making one turn's calls. Those that only read run side by side. A write waits for the calls before
//! it, and those after it wait for the write.

use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::iter;
use serde_json::{Value, json};
use skillcell::{Approval, CallResult, Error, Request, Status, code};

use super::{CallRecord, Event, Stretch, report};
use crate::ToolCall;
use crate::tools::{self, FIND_SKILLS, READ_RESULT};

/// Each result takes room in the window.
const MAX_CALLS_PER_TURN: usize = 100;

/// A call of a skill, or why it is none.
struct Meant {
    id: String,
    skill: String,
    input: Result<Value, Error>,
}

impl Stretch<'_> {
    /// Returns false if a call has to wait for approval.
    pub(super) async fn make_calls(&mut self) -> Result<bool, Error> {
        if self.talk.open_calls().is_empty() {
            return Ok(true);
        } else if self.talk.open_calls().len() > MAX_CALLS_PER_TURN {
            return Err(Error::new(
                code::STEP_LIMIT,
                format_args!("the model made over {MAX_CALLS_PER_TURN} calls in one turn"),
            ));
        }
        while let Some(call) = self.talk.open_calls().first().cloned() {
            if self.talk.run.awaiting.is_some() {
                if !self.await_approval().await? {
                    return Ok(false);
                }
            } else if is_own(&call) {
                self.answer_own(call).await?;
            } else {
                self.call_skills().await?;
            }
        }
        let (run, records) = (&mut self.talk.run, &self.talk.records);
        run.breaker.judge(
            run.usage.steps,
            records[run.turn_record..]
                .iter()
                .map(|record| &record.result)
                .chain(&std::mem::take(&mut run.own_results)),
        )?;
        Ok(true)
    }

    fn admit(&mut self, name: &str, input: &Value) -> Result<(), Error> {
        self.talk.run.breaker.admit(name, input, jiff::Timestamp::now().as_millisecond())
    }

    async fn answer_own(&mut self, call: ToolCall) -> Result<(), Error> {
        let arguments = tools::opened(call.arguments);
        self.admit(&call.name, &arguments)?;
        self.observer.event(Event::Call { id: &call.id, skill: &call.name, input: &arguments });
        let outcome = match &*call.name {
            READ_RESULT => report::read(&self.talk.records, &arguments)
                .inspect(|found| self.talk.sources.push(found.clone())),
            _ => {
                self.bounds()
                    .keep(tools::find_skills(
                        &self.agent.selector,
                        &self.agent.template.caller,
                        arguments.clone(),
                    ))
                    .await?
            }
        };
        let record = CallRecord {
            id: call.id,
            input: arguments,
            result: CallResult::new(call.name, self.talk.run.trace_id.clone(), outcome.clone()),
        };
        self.observer.event(Event::Result(&record));
        self.talk.run.own_results.push(CallResult { output: None, ..record.result });
        self.talk.answer_call(outcome.map_or_else(|error| report::failure(&error), report::success));
        Ok(())
    }

    /// The plan in a call's arguments, made to give every step's output.
    fn plan(&self, arguments: Value) -> Result<(String, Value), Error> {
        let steps = crate::planner::steps(arguments);
        let (count, most) = (steps.as_array().map_or(0, Vec::len), self.limits.max_steps as usize);
        if !self.talk.awaits_plan() {
            return Err(Error::new(
                code::STEP_LIMIT,
                "the one plan of this request has been run; answer from its result",
            ));
        } else if count > most {
            return Err(Error::new(
                code::INVALID_PLAN,
                format_args!("the plan has {count} steps, and may have {most}"),
            ));
        }
        Ok((
            "plan".into(),
            json!({"steps": steps, "output": Value::from_iter((0..count).map(|step| format!("${step}")))}),
        ))
    }

    /// Makes the next write, or as many reads as come next.
    async fn call_skills(&mut self) -> Result<(), Error> {
        let (agent, observer, bounds) = (self.agent, self.observer, self.bounds());
        let (host, caller, catalog) = (agent.host(), &agent.template.caller, agent.host().catalog());
        let (mut batch, mut writes, plans) = (Vec::new(), false, self.talk.is_planning());
        let open: Vec<_> = self.talk.open_calls().iter().take_while(|call| !is_own(call)).cloned().collect();
        for ToolCall { name, arguments, .. } in open {
            let meant = if plans {
                self.plan(arguments.clone())
            } else {
                tools::skill_call(host, caller, &name, arguments.clone()).await
            };
            let (skill, input) =
                meant.map_or_else(|error| (name, Err(error)), |(skill, input)| (skill, Ok(input)));
            let found = catalog.resolve(&skill, caller);
            let goes_alone = plans
                || found.is_ok_and(|skill| {
                    skill.is_planner() || !skill.writes().is_empty() || skill.approval() == Approval::Ask
                });
            if writes || goes_alone && !batch.is_empty() {
                break;
            }
            writes = goes_alone;
            self.admit(&skill, input.as_ref().unwrap_or(&arguments))?;
            batch.push(Meant { id: format!("r{}", self.talk.records.len() + batch.len() + 1), skill, input });
        }
        let (run_id, tracer) = (self.talk.run.id.clone(), self.tracer.clone());
        let make = |Meant { id, skill, input }| {
            let mut request: Request = agent.template.clone();
            (request.trace_id, request.tracer) = (Some(tracer.trace_id().into()), Some(tracer.clone()));
            // The same call by anyone else is another write, with an approval of its own.
            request.idempotency_key = writes.then(|| format!("{run_id}/{id}"));
            async move {
                let given = input.clone().unwrap_or_default();
                observer.event(Event::Call { id: &id, skill: &skill, input: &given });
                let result = match input {
                    Ok(plan) if plans => {
                        (request.plan, request.input) = (Some(plan), json!({}));
                        host.request(request).await
                    }
                    Ok(input) => {
                        (request.skill, request.input) = (skill, input);
                        host.request(request).await
                    }
                    Err(error) => {
                        let result = CallResult::new(skill, request.trace_id.unwrap_or_default(), Err(error));
                        request.tracer.inspect(|run| {
                            run.child(skillcell::SpanKind::Call).end(Value::Null, result.clone(), Value::Null)
                        });
                        result
                    }
                };
                let record = CallRecord { id, input: given, result };
                if record.result.status != Status::Pending {
                    observer.event(Event::Result(&record));
                }
                record
            }
        };
        let calls: Vec<_> = batch.into_iter().map(make).collect();
        let mut records = iter(calls).buffered(self.limits.max_parallel.get().into());
        // The run's deadline keeps a write from starting, but does not cut one in half.
        bounds.keep(async {}).await?;
        while let Some(record) =
            if writes { records.next().await } else { bounds.keep(records.next()).await? }
        {
            if record.result.status == Status::Pending {
                self.talk.run.awaiting = Some(record);
                break;
            }
            if writes && record.result.status == Status::Success {
                self.talk.run.breaker.note_change();
            }
            self.talk.record(record);
        }
        Ok(())
    }

    /// The run is stored before anyone is asked, so that it outlives this process.
    async fn await_approval(&mut self) -> Result<bool, Error> {
        self.count_time();
        self.talk.run.is_stored = true;
        let (host, pending) = (self.agent.host(), self.talk.result(None));
        let job_id = pending.job_id.clone().unwrap_or_default();
        host.runs()
            .park(&pending.run_id, &job_id, &self.agent.template, json!(self.talk), pending.stored())
            .await?;
        let job = host.wait_for_job(&job_id, Duration::MAX).await?;
        let mut result = job.result.clone();
        if result.status == Status::Pending {
            self.observer.event(Event::Approval { job: &job });
            result = match self.observer.approve(&job).await {
                Some(true) => host.approve(&job_id).await?,
                Some(false) => host.deny(&job_id).await?,
                None => return Ok(false),
            };
        }
        self.clock = Instant::now();
        // Someone else may have approved it first, and it is then still running.
        if result.status != Status::Pending
            && let Some(awaited) = self.talk.run.awaiting.take()
        {
            let (is_cancelled, record) =
                (result.status == Status::Cancelled, CallRecord { result, ..awaited });
            self.observer.event(Event::Result(&record));
            host.catalog()
                .resolve(&record.result.skill, &self.agent.template.caller)
                .iter()
                .for_each(|skill| self.tracer.learn(skill, None, record.result.output.as_ref(), false));
            self.talk.record(record);
            host.runs().proceed(&pending.run_id, self.talk.result(None).stored()).await?;
            if is_cancelled {
                return Err(Error::cancelled());
            }
        }
        Ok(true)
    }
}

fn is_own(call: &ToolCall) -> bool {
    [FIND_SKILLS, READ_RESULT].contains(&&*call.name)
}
