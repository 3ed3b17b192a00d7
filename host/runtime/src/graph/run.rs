//! The engine. It starts each step once those that it uses have ended, through the one pipeline.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};
use skillcell_sandbox::{Budget, Fault, Journal, Limits, Usage};
use tokio::task::JoinSet;

use super::data::Data;
use super::undo::Fates;
use super::{Graph, is_shared};
use crate::execute::{Attempt, Execute};
use crate::pipeline::{self, Frame, Nested};
use crate::template::Tree;
use crate::{CallResult, Error, code, size};

/// A step whose calls are being made.
#[derive(Default)]
struct Open {
    /// What a `for_each` has yet to start.
    items: VecDeque<Value>,
    /// Its input, with what is the same for every item worked out.
    input: Option<Tree>,
    results: Vec<Option<Value>>,
    running: usize,
    has_failed: bool,
}

/// A step, and which of its items.
type Place = (usize, usize);

struct Run<'a> {
    graph: &'a Graph,
    frame: &'a Arc<Frame>,
    journal: &'a Journal,
    limits: Limits,
    input: &'a Value,
    context: Value,
    outputs: Vec<Value>,
    /// For each step, how many of those that it uses have yet to end.
    waiting: Vec<usize>,
    skipped: Vec<bool>,
    open: Vec<Option<Open>>,
    ready: VecDeque<usize>,
    failure: Option<Error>,
    fates: Fates,
    spent: Budget,
    /// How many more bytes of outputs it may hold.
    room: u64,
}

impl Run<'_> {
    fn data(&self) -> Data<'_> {
        let Self { graph, input, context, outputs, .. } = self;
        Data { graph, input, context, outputs, item: &Value::Null, index: &Value::Null }
    }

    fn name(&self, (step, item): Place) -> String {
        let step = &self.graph.steps[step];
        if step.for_each.is_some() { format!("{}[{item}]", step.id) } else { step.id.clone() }
    }

    /// The first failure is the one reported, unless a later one leaves a write in doubt.
    fn fail(&mut self, step: usize, name: String, error: Error) {
        let skill = &self.graph.steps[step].skill;
        let called = self.frame.catalog.resolve(skill, &self.frame.request.caller);
        let is_graph = called.is_ok_and(|called| called.definition.graph().is_some() || called.is_planner());
        let mut error = if is_graph { self.fates.absorb(error) } else { error };
        let mut details = json!({"step": name, "skill": skill, "details": error.details.take()});
        if let Some(inner) =
            details["details"]["step"].as_str().filter(|_| is_graph).map(|inner| format!("{name}/{inner}"))
        {
            details = details["details"].take();
            details["step"] = inner.into();
        }
        let error = Error {
            message: format!("step `{name}` ({skill}) failed: {}", error.message),
            details: Some(details.into()),
            ..error
        };
        if self
            .failure
            .as_ref()
            .is_none_or(|first| error.code == code::OUTCOME_UNKNOWN && first.code != error.code)
        {
            self.failure = Some(error);
        }
    }

    /// The limit on the whole that has been met, if any.
    fn limit_met(&self) -> Option<Error> {
        let fault = match self.spent {
            _ if self.frame.request.cancel.as_ref().is_some_and(|cancel| cancel.is_cancelled()) => {
                Fault::Cancelled
            }
            _ if Instant::now() >= self.frame.deadline => Fault::Timeout,
            Budget { fuel, .. } if fuel >= self.limits.fuel => Fault::Fuel,
            Budget { cpu, .. } if cpu >= self.limits.cpu => Fault::Cpu,
            _ => return None,
        };
        Some(Error::from_fault(fault, &self.frame.skill))
    }

    fn finish(&mut self, step: usize, output: Option<Value>) {
        (self.skipped[step], self.outputs[step]) = (output.is_none(), output.unwrap_or_default());
        for &user in &self.graph.users[step] {
            self.waiting[user] -= 1;
            self.ready.extend((self.waiting[user] == 0).then_some(user));
            if self.frame.skill.reaches_sensitive_fields() {
                self.data().foresee(self.frame, &self.graph.steps[user], 0);
            }
        }
    }

    fn finish_if_done(&mut self, step: usize) {
        let is_done = |open: &mut Open| open.items.is_empty() && open.running == 0 && !open.has_failed;
        let Some(open) = self.open[step].take_if(is_done) else { return };
        let mut results = open.results.into_iter().flatten();
        self.finish(
            step,
            if self.graph.steps[step].for_each.is_some() { Some(results.collect()) } else { results.next() },
        );
    }

    /// None if the step is skipped.
    fn unfold(&self, index: usize) -> Result<Option<Open>, String> {
        let (step, data) = (&self.graph.steps[index], self.data());
        if step.uses.iter().any(|used| self.skipped[*used]) || !data.allows(step.condition(false))? {
            return Ok(None);
        }
        let (items, input) = match step.for_each.as_ref().map(|list| list.render(&data)).transpose()? {
            None => (vec![Value::Null], None),
            Some(Value::Array(items)) if items.len() <= step.max_items => {
                (items, Some(step.input.settled(&data, is_shared)))
            }
            Some(Value::Array(items)) => {
                return Err(format!(
                    "`for_each` has {} items, and `max_items` is {}",
                    items.len(),
                    step.max_items
                ));
            }
            Some(Value::Null) => return Err("`for_each` has no value".into()),
            Some(_) => return Err("`for_each` is not a list".into()),
        };
        Ok(Some(Open { items: items.into(), input, ..Open::default() }))
    }

    /// The next call that can start, if there is one now.
    fn next(&mut self) -> Option<(Place, impl Future<Output = CallResult> + use<>)> {
        loop {
            let step = self.ready.pop_front()?;
            let mut open =
                match self.open[step].take().map_or_else(|| self.unfold(step), |open| Ok(Some(open))) {
                    Ok(Some(open)) => open,
                    Ok(None) => {
                        self.finish(step, None);
                        continue;
                    }
                    Err(reason) => {
                        self.fail(step, self.graph.steps[step].id.clone(), Error::failed(reason));
                        continue;
                    }
                };
            let place = (step, open.results.len());
            let call = open.items.pop_front().and_then(|item| self.start(place, &item, &mut open));
            if !open.items.is_empty() {
                self.ready.push_back(step);
            }
            self.open[step] = Some(open);
            match call {
                Some(call) => return Some((place, call)),
                None => self.finish_if_done(step),
            }
        }
    }

    fn start(
        &mut self,
        place: Place,
        item: &Value,
        open: &mut Open,
    ) -> Option<impl Future<Output = CallResult> + use<>> {
        let (step, index, name) = (&self.graph.steps[place.0], place.1.into(), self.name(place));
        let (data, path) = (Data { item, index: &index, ..self.data() }, self.frame.path_of(&name));
        open.results.push(None);
        let input = data.allows(step.condition(true)).and_then(|is_wanted| {
            is_wanted.then(|| open.input.as_ref().unwrap_or(&step.input).render(&data)).transpose()
        });
        // After a failure nothing new starts, but what started before a crash has to be accounted for.
        let is_known = || path.as_ref().is_some_and(|path| self.frame.has_record(path));
        let input = match (input.transpose()?, self.limit_met()) {
            (Ok(input), None) if self.failure.is_none() => input,
            (Ok(input), _) if is_known() => input,
            (input, limit) => {
                open.has_failed = true;
                let error = input.err().map(Error::failed).or(limit)?;
                self.fail(place.0, name, error);
                return None;
            }
        };
        open.running += 1;
        let left = Budget {
            fuel: self.limits.fuel.saturating_sub(self.spent.fuel),
            cpu: self.limits.cpu.saturating_sub(self.spent.cpu),
        };
        Some(Nested { path, ..self.frame.nested(left) }.call(step.skill.clone(), input))
    }

    fn end(&mut self, place: Place, result: CallResult) {
        let (outcome, spent) = pipeline::absorb(result, self.journal);
        self.spent =
            Budget { fuel: self.spent.fuel.saturating_add(spent.fuel), cpu: self.spent.cpu + spent.cpu };
        let outcome = outcome.and_then(|output| {
            size::take(&output, &mut self.room)
                .map(|()| output)
                .map_err(|_| Error::from_fault(Fault::Memory, &self.frame.skill))
        });
        let Some(open) = &mut self.open[place.0] else { return };
        open.running -= 1;
        match outcome {
            Ok(output) => open.results[place.1] = Some(output),
            Err(mut error) => {
                open.has_failed = true;
                // The step's own hint would point at a limit that it did not meet.
                if let Some(limit) = self.limit_met().filter(|limit| limit.code == error.code) {
                    error.hint = limit.hint;
                }
                self.fail(place.0, self.name(place), error);
            }
        }
        self.finish_if_done(place.0);
    }

    async fn steps(&mut self) {
        let mut running = JoinSet::new();
        loop {
            while running.len() < self.graph.max_parallel
                && let Some((place, call)) = self.next()
            {
                // With nothing to run beside it, a task of its own would only cost time.
                if running.is_empty() && self.ready.is_empty() {
                    let result = call.await;
                    self.end(place, result);
                    tokio::task::coop::consume_budget().await;
                } else {
                    running.spawn(async move { (place, call.await) });
                }
            }
            match running.join_next().await {
                Some(Ok((place, result))) => self.end(place, result),
                Some(Err(error)) => self.failure = Some(Error::new(code::OUTCOME_UNKNOWN, error)),
                None => return,
            }
        }
    }

    fn output(&mut self) -> Result<Value, Error> {
        self.failure.take().map_or(Ok(()), Err)?;
        let output = match &self.graph.output {
            Some((_, output)) => {
                output.render(&self.data()).map_err(|reason| Error::new(code::INVALID_OUTPUT, reason))?
            }
            None => self.outputs.pop().unwrap_or_default(),
        };
        // The pipeline's own check would come too late to undo anything.
        let has_written = !self.frame.writes.lock().is_empty();
        if has_written { pipeline::check_output(self.frame, &output).map(|()| output) } else { Ok(output) }
    }
}

#[async_trait::async_trait]
impl Execute for Graph {
    async fn execute(
        &self,
        input: &Value,
        Attempt { frame, limits, journal }: Attempt<'_>,
    ) -> (Result<Value, Error>, Usage) {
        let count = self.steps.len();
        let mut run = Run {
            graph: self,
            frame,
            journal,
            limits,
            input,
            context: json!(frame.request.context),
            outputs: vec![Value::Null; count],
            waiting: self.steps.iter().map(|step| step.uses.len()).collect(),
            skipped: vec![false; count],
            open: (0..count).map(|_| None).collect(),
            ready: (0..count).filter(|step| self.steps[*step].uses.is_empty()).collect(),
            // Once anything has been undone, there is no way forward.
            failure: frame.noted("failure").and_then(|error| serde_json::from_value(error).ok()),
            fates: Fates::default(),
            spent: Budget::default(),
            room: limits.memory_bytes,
        };
        run.steps().await;
        *frame.skipped.lock() = self
            .steps
            .iter()
            .zip(&run.skipped)
            .filter(|(_, is_skipped)| **is_skipped)
            .map(|(step, _)| step.id.clone())
            .collect();
        let result = match run.output() {
            Ok(output) => Ok(output),
            Err(error) => Err(Box::pin(run.fates.roll_back(frame, error, journal)).await),
        };
        (result, Usage { fuel: run.spent.fuel, cpu: run.spent.cpu, peak_memory_bytes: 0 })
    }
}
