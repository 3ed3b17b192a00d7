//! What can be known to be wrong with a graph before it runs. Where a schema is open or unknown, nothing is.

use std::sync::Arc;

use serde_json::Value;

use super::{Graph, Step};
use crate::pipeline::MAX_NESTING;
use crate::query::Move;
use crate::registry::Definition;
use crate::source::{Misplaced, at, child, unknown};
use crate::template::Tree;
use crate::{Query, Shape, Skill};

const TYPES: [&str; 7] = ["object", "array", "string", "integer", "number", "boolean", "null"];

/// What is known of a value: that it is a list `depth` times over, of something with this shape.
#[derive(Clone)]
struct Known<'a> {
    depth: usize,
    shape: Shape<'a>,
}

impl<'a> Known<'a> {
    fn of(schema: Option<&'a Value>) -> Self {
        Self { depth: 0, shape: Shape::of(schema.unwrap_or(&Value::Null)) }
    }

    fn types(&self) -> Vec<&'static str> {
        if self.depth > 0 {
            vec!["array"]
        } else {
            TYPES.into_iter().filter(|name| self.shape.has_type(name)).collect()
        }
    }

    fn expect(&self, wanted: &str, place: &str) -> Result<(), String> {
        match self.types() {
            types if types.is_empty() || types.contains(&wanted) => Ok(()),
            types => Err(format!("`{place}` is of type {}, not {wanted}", types.join(" or "))),
        }
    }

    fn item(&self) -> Self {
        let shape = if self.depth > 0 { self.shape.clone() } else { self.shape.any_item() };
        Self { depth: self.depth.saturating_sub(1), shape }
    }

    fn follow(mut self, mut place: String, path: &[Move]) -> Result<Self, String> {
        let mut projections = 0;
        for step in path {
            let Move::Field(name) = step else {
                self.expect("array", &place)?;
                (self, place, projections) =
                    (self.item(), place + "[]", projections + usize::from(*step == Move::Each));
                continue;
            };
            self.expect("object", &place)?;
            if self.shape.lists_all_properties() && !self.shape.property_names().any(|known| known == name) {
                return Err(format!(
                    "in `{place}`, {}",
                    unknown("field", name, self.shape.property_names().map(String::as_str))
                ));
            }
            (self.shape, place) = (self.shape.property(name), format!("{place}.{name}"));
        }
        Ok(Self { depth: self.depth + projections, ..self })
    }
}

struct Checker<'a> {
    graph: &'a Graph,
    input: Option<&'a Value>,
    skills: Vec<Option<&'a Arc<Skill>>>,
    faults: Vec<Misplaced>,
}

impl<'a> Checker<'a> {
    fn path(&self, path: &[Move], step: Option<&Step>) -> Result<Known<'a>, String> {
        match path {
            [Move::Field(root), rest @ ..] if root == "input" => {
                Known::of(self.input).follow(root.clone(), rest)
            }
            [Move::Field(root), Move::Field(id), rest @ ..] if root == "output" => {
                let index = self.graph.ids[id];
                let output = Known::of(self.skills[index].and_then(|skill| skill.output_schema()));
                Known { depth: self.graph.steps[index].for_each.iter().count(), ..output }
                    .follow(format!("output.{id}"), rest)
            }
            [Move::Field(root), rest @ ..] if root == "item" => {
                match step.and_then(|step| step.for_each.as_ref()) {
                    Some(Tree::Lookup(list)) => self.value(list, None).item().follow(root.clone(), rest),
                    _ => Ok(Known::of(None)),
                }
            }
            _ => Ok(Known::of(None)),
        }
    }

    fn value(&self, query: &Query, step: Option<&Step>) -> Known<'a> {
        query.as_path().and_then(|path| self.path(path, step).ok()).unwrap_or(Known::of(None))
    }

    fn references(&mut self, lookups: Vec<(String, &Query)>, step: Option<&Step>) {
        for (pointer, query) in lookups {
            let fault = query.paths().iter().find_map(|path| self.path(path, step).err());
            self.faults.extend(fault.map(|fault| at(pointer, fault)));
        }
    }

    /// Compares what `tree` gives with what is `wanted` of it.
    fn fit(&mut self, tree: &Tree, wanted: &Known, pointer: &str, step: Option<&Step>) {
        let given = match tree {
            Tree::Lookup(query) => self.value(query, step),
            Tree::Fixed(value) => {
                let reason = crate::schema::misfit(&wanted.shape, value);
                return self.faults.extend(reason.map(|reason| at(pointer, reason)));
            }
            // It may turn out to be a number or a date.
            Tree::Text(_) => return,
            Tree::List(items) => {
                self.faults.extend(
                    wanted.expect("array", "this").err().map(|_| at(pointer, mismatch(&["array"], wanted))),
                );
                let item = |index| Known { depth: 0, shape: wanted.shape.item(index) };
                return items
                    .iter()
                    .enumerate()
                    .for_each(|(index, tree)| self.fit(tree, &item(index), &child(pointer, index), step));
            }
            Tree::Object(fields) => return self.fit_object(fields, wanted, pointer, step),
        };
        let (mut given, mut wanted) = (given, wanted.clone());
        for _ in 0..MAX_NESTING {
            let (ours, theirs) = (given.types(), wanted.types());
            let is_number = |name: &&str| ["integer", "number"].contains(name);
            let meet = ours.iter().any(|name| {
                *name != "null" && theirs.contains(name)
                    || is_number(name) && theirs.iter().any(|theirs| is_number(theirs) || *theirs == "string")
            });
            if !meet && ours.iter().any(|name| *name != "null") && !theirs.is_empty() {
                return self.faults.push(at(pointer, mismatch(&ours, &wanted)));
            } else if ours != ["array"] {
                return;
            }
            (given, wanted) = (given.item(), wanted.item());
        }
    }

    fn fit_object(&mut self, fields: &[(String, Tree)], wanted: &Known, pointer: &str, step: Option<&Step>) {
        let shape = &wanted.shape;
        if wanted.expect("object", "this").is_err() {
            return self.faults.push(at(pointer, mismatch(&["object"], wanted)));
        } else if shape.has_rival_objects() {
            return;
        }
        let is_closed =
            shape.all("additionalProperties").any(|rest| rest == false) && shape.lists_all_properties();
        for (name, field) in fields {
            if is_closed && !shape.property_names().any(|known| known == name) {
                self.faults.push(at(
                    child(pointer, name),
                    unknown("field", name, shape.property_names().map(String::as_str)),
                ));
            }
            self.fit(field, &Known { depth: 0, shape: shape.property(name) }, &child(pointer, name), step);
        }
        let is_filled = |name: &str| {
            let property = shape.property(name);
            fields.iter().any(|(given, _)| given == name)
                || property.all("default").chain(property.all("injected")).next().is_some()
        };
        let is_choice = shape.all("anyOf").chain(shape.all("oneOf")).next().is_some();
        let required = shape.all("required").filter_map(Value::as_array).flatten().filter_map(Value::as_str);
        let missing = required.filter(|name| !is_choice && !is_filled(name));
        self.faults
            .extend(missing.map(|name| at(pointer, format_args!("the required field `{name}` is missing"))));
    }
}

fn mismatch(given: &[&str], wanted: &Known) -> String {
    format!("this is of type {}, where {} is needed", given.join(" or "), wanted.types().join(" or "))
}

type Find<'a> = &'a dyn Fn(&str) -> Option<&'a Arc<Skill>>;

/// Whether whatever a call of it writes is undone if a later step fails.
fn can_be_undone(skill: &Skill, find: Find, depth: usize) -> bool {
    let is_safe = |name: &str| {
        depth < MAX_NESTING && find(name).is_some_and(|skill| can_be_undone(skill, find, depth + 1))
    };
    let manifest = skill.manifest();
    let lasting = skill
        .definition
        .graph()
        .map(|graph| Vec::from_iter(graph.steps.iter().filter(|step| !is_safe(&step.skill))));
    // A workflow's own compensation does not run if it fails halfway.
    let is_whole = |steps: &Vec<&Step>| {
        manifest.side_effects.transactional || matches!(steps[..], [only] if only.for_each.is_none())
    };
    let own = lasting.as_ref().is_some_and(Vec::is_empty)
        || manifest.side_effects.compensate_on_failure.is_some() && lasting.as_ref().is_none_or(is_whole);
    skill.writes().is_empty()
        || own && manifest.error_codes.iter().flat_map(|code| &code.on_error).all(|handler| is_safe(handler))
}

/// Whether the steps of `graph` lead back to `owner`.
fn leads_to<'a>(graph: &'a Graph, owner: &Definition, find: Find<'a>) -> Option<&'a Step> {
    let mut seen = std::collections::HashSet::new();
    graph.steps.iter().find(|step| {
        let mut open = vec![&*step.skill];
        while let Some(name) = open.pop() {
            let Some(skill) = find(name).filter(|_| seen.insert(name)) else { continue };
            if std::ptr::eq(&*skill.definition, owner) {
                return true;
            }
            open.extend(
                skill.definition.graph().into_iter().flat_map(|graph| &graph.steps).map(|step| &*step.skill),
            );
        }
        false
    })
}

/// Every fault of `owner`'s graph. `find` gives the skill that a step's name stands for.
pub(crate) fn check<'a>(owner: &'a Definition, find: Find<'a>) -> Vec<Misplaced> {
    let Some(graph) = owner.graph() else { return Vec::new() };
    let skills = graph.steps.iter().map(|step| find(&step.skill)).collect();
    let mut checker = Checker {
        graph,
        input: owner.checked.input.as_ref().map(|schema| schema.json()),
        skills,
        faults: Vec::new(),
    };
    let list = serde_json::json!({"type": "array"});
    for (index, step) in graph.steps.iter().enumerate() {
        let (before, wanted) =
            (checker.faults.len(), checker.skills[index].and_then(|skill| skill.whole_input_schema()));
        checker.references(step.lookups(), Some(step));
        checker.fit(&step.input, &Known::of(wanted), &child(&step.pointer, "input"), Some(step));
        step.for_each.iter().for_each(|tree| {
            checker.fit(tree, &Known::of(Some(&list)), &child(&step.pointer, "for_each"), None)
        });
        for fault in &mut checker.faults[before..] {
            let field = fault
                .at
                .strip_prefix(&step.pointer)
                .unwrap_or_default()
                .trim_start_matches('/')
                .replace('/', ".");
            fault.message = format!("step `{}` ({}), {field}: {}", step.id, step.skill, fault.message);
        }
    }
    if let Some((pointer, output)) = &graph.output {
        checker.references(output.lookups(pointer), None);
        checker.fit(
            output,
            &Known::of(owner.checked.output.as_ref().map(|schema| schema.json())),
            pointer,
            None,
        );
    }
    let Checker { mut faults, skills, .. } = checker;
    faults.extend(leads_to(graph, owner, find).map(|step| {
        at(
            child(&step.pointer, "skill"),
            format_args!("step `{}` forms a cycle: `{}` leads back to this workflow", step.id, step.skill),
        )
    }));
    let writers =
        || (0..skills.len()).filter(|step| skills[*step].is_some_and(|skill| !skill.writes().is_empty()));
    let lasting = writers().filter(|step| skills[*step].is_some_and(|skill| !can_be_undone(skill, find, 0)));
    for index in lasting.filter(|_| owner.manifest.side_effects.transactional) {
        let (step, is_before) = (&graph.steps[index], graph.before(index));
        if step.for_each.is_some() || writers().any(|other| other != index && !is_before[other]) {
            let message = format!(
                "step `{}` can't be undone, so a transactional workflow has to run it once, after every other write; or give `{}` a `compensate_on_failure`",
                step.id, step.skill
            );
            faults.push(at(&step.pointer, message));
        }
    }
    faults
}
