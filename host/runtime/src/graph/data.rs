//! What a graph's expressions read, and which of that is on its way to a sensitive field.

use serde_json::{Value, json};

use super::{Graph, Step};
use crate::pipeline::{Frame, MAX_NESTING};
use crate::query::{Move, Scope};
use crate::{Query, Skill};

/// What expressions can read.
#[derive(Clone, Copy)]
pub(super) struct Data<'a> {
    pub(super) graph: &'a Graph,
    pub(super) input: &'a Value,
    pub(super) context: &'a Value,
    pub(super) outputs: &'a [Value],
    pub(super) item: &'a Value,
    pub(super) index: &'a Value,
}

impl Scope for Data<'_> {
    fn start(&self, path: &[Move]) -> (&Value, usize) {
        match path {
            [Move::Field(root), Move::Field(id), ..] if root == "output" => {
                (&self.outputs[self.graph.ids[id]], 2)
            }
            [Move::Field(root), ..] if root == "input" => (self.input, 1),
            [Move::Field(root), ..] if root == "item" => (self.item, 1),
            [Move::Field(root), ..] if root == "index" => (self.index, 1),
            _ => (self.context, path.len().min(1)),
        }
    }
}

impl Data<'_> {
    pub(super) fn allows(&self, condition: Option<&Query>) -> Result<bool, String> {
        let found = condition.map(|condition| condition.find(self)).transpose()?;
        Ok(found.is_none_or(|found| {
            ![json!(false), json!(null), json!(""), json!([]), json!({})].contains(&found)
        }))
    }
}

impl Data<'_> {
    /// Has what `step` will pass to a sensitive field masked already, as spans may be stored before it runs, or it never may.
    pub(super) fn foresee(&self, frame: &Frame, step: &Step, depth: usize) {
        let called = frame.catalog.resolve(&step.skill, &frame.request.caller).ok();
        let Some(called) = called.filter(|called| depth < MAX_NESTING && called.reaches_sensitive_fields())
        else {
            return;
        };
        let list = step.for_each.as_ref().map(|list| list.sketch(self)).unwrap_or_default();
        for item in
            list.as_array().map_or(&[Value::Null][..], Vec::as_slice).iter().take(step.max_items.max(1))
        {
            let input = step.input.sketch(&Data { item, ..*self });
            frame.tracer.learn(called, Some(&input), None, false);
            foresee(frame, called, &input, depth + 1);
        }
    }
}

/// The same for every step of a graph that is given `input`.
pub(crate) fn foresee(frame: &Frame, skill: &Skill, input: &Value, depth: usize) {
    let Some(graph) = skill.definition.graph().filter(|_| skill.reaches_sensitive_fields()) else { return };
    let (context, outputs) = (json!(frame.request.context), vec![Value::Null; graph.steps.len()]);
    let data =
        Data { graph, input, context: &context, outputs: &outputs, item: &Value::Null, index: &Value::Null };
    graph.steps.iter().for_each(|step| data.foresee(frame, step, depth));
}
