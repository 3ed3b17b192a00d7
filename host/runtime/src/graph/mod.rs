//! Many skills as one. A workflow and a plan are two ways to write the same [`Graph`].

mod check;
mod data;
mod plan;
mod run;
mod undo;
mod workflow;

use serde_json::{Value, json};

pub(crate) use check::check;
pub(crate) use data::foresee;
pub(crate) use plan::Plan;
pub(crate) use undo::Undo;
pub(crate) use workflow::WrittenStep;

use crate::Query;
use crate::query::Move;
use crate::source::{Misplaced, at, unknown};
use crate::template::Tree;

pub(crate) const MAX_STEPS: usize = 1000;
const MAX_PARALLEL: usize = 16;

pub(crate) struct Step {
    pub(crate) id: String,
    pub(crate) skill: String,
    /// Its place in the file.
    pub(crate) pointer: String,
    /// The steps that it waits for.
    uses: Vec<usize>,
    when: Option<Query>,
    for_each: Option<Tree>,
    max_items: usize,
    input: Tree,
}

pub(crate) struct Graph {
    pub(crate) steps: Vec<Step>,
    ids: std::collections::HashMap<String, usize>,
    /// For each step, those that wait for it.
    users: Vec<Vec<usize>>,
    /// With its place in the file.
    output: Option<(String, Tree)>,
    max_parallel: usize,
}

impl Step {
    /// Whether it is meant to run on every call, unless a step before it is skipped.
    pub(crate) fn is_unconditional(&self) -> bool {
        self.when.is_none()
    }

    fn lookups(&self) -> Vec<(String, &Query)> {
        let place = |key| format!("{}/{key}", self.pointer);
        let mut lookups = self.input.lookups(&place("input"));
        lookups.extend(self.for_each.iter().flat_map(|list| list.lookups(&place("for_each"))));
        lookups.extend(self.when.iter().map(|when| (place("when"), when)));
        lookups
    }
}

fn reads(query: &Query, root: &str) -> bool {
    query.paths().iter().any(|path| matches!(&path[..], [Move::Field(name), ..] if name == root))
}

/// Whether it has the same value for every item of a `for_each`.
fn is_shared(query: &Query) -> bool {
    !reads(query, "item") && !reads(query, "index")
}

impl Graph {
    /// Adds the dependencies that references imply, and refuses a cycle.
    fn new(
        mut steps: Vec<Step>,
        output: Option<(String, Tree)>,
        max_parallel: usize,
    ) -> Result<Self, Misplaced> {
        let ids: std::collections::HashMap<_, _> =
            steps.iter().map(|step| step.id.clone()).zip(0..).collect();
        let named = |lookups: Vec<(String, &Query)>| {
            let paths = lookups
                .iter()
                .flat_map(|(pointer, query)| query.paths().iter().map(move |path| (pointer, path)));
            let step = |(pointer, path): (&String, &Vec<Move>)| match &path[..] {
                [Move::Field(root), ..] if root != "output" => None,
                [_, Move::Field(id), ..] => Some(
                    ids.get(id)
                        .copied()
                        .ok_or_else(|| at(pointer, unknown("step", id, ids.keys().map(String::as_str)))),
                ),
                _ => Some(Err(at(pointer, "name a step after `output`, as in `output.find`"))),
            };
            paths.filter_map(step).collect::<Result<Vec<usize>, _>>()
        };
        output.iter().try_for_each(|(pointer, tree)| named(tree.lookups(pointer)).map(drop))?;
        let mut users = vec![Vec::new(); steps.len()];
        for (index, step) in steps.iter_mut().enumerate() {
            let implied = named(step.lookups())?;
            step.uses.extend(implied);
            step.uses.sort_unstable();
            step.uses.dedup();
            step.uses.iter().for_each(|used| users[*used].push(index));
        }
        let graph = Self { steps, ids, users, output, max_parallel };
        graph.refuse_cycle().map(|()| graph)
    }

    fn refuse_cycle(&self) -> Result<(), Misplaced> {
        let mut waiting: Vec<_> = self.steps.iter().map(|step| step.uses.len()).collect();
        let mut free: Vec<_> = (0..waiting.len()).filter(|step| waiting[*step] == 0).collect();
        while let Some(step) = free.pop() {
            for &user in &self.users[step] {
                waiting[user] -= 1;
                free.extend((waiting[user] == 0).then_some(user));
            }
        }
        // Each step that is left waits for another such, so following them comes round.
        let (mut path, mut next) = (Vec::new(), waiting.iter().position(|left| *left > 0));
        while let Some(step) = next {
            if let Some(start) = path.iter().position(|earlier| *earlier == step) {
                let cycle: Vec<_> =
                    path[start..].iter().chain([&step]).map(|step| &*self.steps[*step].id).collect();
                let message = format!("the steps form a cycle: {}", cycle.join(" → "));
                return Err(at(format!("{}/uses", self.steps[step].pointer), message));
            }
            path.push(step);
            next = self.steps[step].uses.iter().copied().find(|used| waiting[*used] > 0);
        }
        Ok(())
    }

    /// For each step, whether `step` waits for it, however indirectly.
    fn before(&self, step: usize) -> Vec<bool> {
        let (mut is_before, mut open) = (vec![false; self.steps.len()], self.steps[step].uses.clone());
        while let Some(used) = open.pop() {
            if !std::mem::replace(&mut is_before[used], true) {
                open.extend(&self.steps[used].uses);
            }
        }
        is_before
    }

    /// The steps, for drawing them.
    pub(crate) fn describe(&self) -> impl Iterator<Item = Value> {
        self.steps.iter().map(|step| {
            let uses: Vec<_> = step.uses.iter().map(|used| &self.steps[*used].id).collect();
            let list = step.for_each.as_ref().map(|list| if let Tree::Lookup(query) = list { query.to_string() } else { "a list".into() });
            json!({"id": step.id, "skill": step.skill, "uses": uses, "when": step.when.as_ref().map(Query::to_string), "for_each": list})
        })
    }
}
