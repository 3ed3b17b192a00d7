//! A graph as a manifest writes it.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Graph, MAX_PARALLEL, MAX_STEPS, Step, is_shared};
use crate::source::{Misplaced, at, child, one_or_many, unknown};
use crate::template::{Template, Tree, lookup};
use crate::{Implementation, Query, is_valid_name};

const ROOTS: [&str; 3] = ["input", "output", "context"];
const ITEM_ROOTS: [&str; 5] = ["input", "output", "context", "item", "index"];
const DEFAULT_ITEMS: usize = 10_000;
const MAX_ITEMS: usize = 100_000;
const MOST_PARALLEL: usize = 128;

/// One of `implementation.steps`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WrittenStep {
    id: String,
    pub(crate) skill: String,
    #[serde(default, deserialize_with = "one_or_many")]
    uses: Vec<String>,
    when: Option<Value>,
    for_each: Option<Value>,
    max_items: Option<usize>,
    input: Option<Value>,
}

/// JMESPath, with or without braces around it, that may also say `is true` and `is false`.
fn condition(written: &Value, roots: &[&str]) -> Result<Query, String> {
    // Quoted text is matched too, so that it is passed over.
    static IS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`| is (true|false)(?-u:\b)"#)
            .expect("the pattern is valid")
    });
    let text = written.as_str().map_or_else(|| format!("`{written}`"), |text| text.trim().into());
    let bare = text.strip_prefix("{{").and_then(|inner| inner.strip_suffix("}}")).unwrap_or(&text);
    let plain = IS.replace_all(bare, |found: &Captures| {
        found.get(1).map_or(found[0].into(), |truth| format!(" == `{}`", truth.as_str()))
    });
    lookup(&plain, roots).map_err(|reason| {
        format!("{reason} (`5` and `true` are written with the backticks, and text as 'text')")
    })
}

fn tree(json: &Value, pointer: &str, roots: &[&str]) -> Result<Tree, Misplaced> {
    Tree::parse(json, pointer, &|text| Template::parse(text, roots).map(Tree::from))
}

impl WrittenStep {
    fn compile(&self, index: usize, all: &[Self]) -> Result<Step, Misplaced> {
        let pointer = child("/implementation/steps", index);
        let (place, find) =
            (|key| child(&pointer, key), |id: &String| all.iter().position(|step| step.id == *id));
        if !is_valid_name(&self.id) {
            return Err(at(place("id"), "an id starts with a letter, and has letters, digits, `_` and `-`"));
        } else if find(&self.id) != Some(index) {
            return Err(at(place("id"), format_args!("another step has the id `{}`", self.id)));
        } else if self.max_items.is_some_and(|most| most > MAX_ITEMS || self.for_each.is_none()) {
            return Err(at(
                place("max_items"),
                format_args!("`max_items` goes with `for_each`, and is at most {MAX_ITEMS}"),
            ));
        }
        let used = |id| {
            find(id).ok_or_else(|| at(place("uses"), unknown("step", id, all.iter().map(|step| &*step.id))))
        };
        let roots = if self.for_each.is_some() { &ITEM_ROOTS[..] } else { &ROOTS };
        let when = self
            .when
            .as_ref()
            .map(|when| condition(when, roots).map_err(|reason| at(place("when"), reason)))
            .transpose()?;
        let for_each =
            self.for_each.as_ref().map(|list| tree(list, &place("for_each"), &ROOTS)).transpose()?;
        if for_each.as_ref().is_some_and(|list| !matches!(list, Tree::Lookup(_) | Tree::List(_))) {
            return Err(at(place("for_each"), "`for_each` is a list, or one whole `{{ … }}` that gives one"));
        }
        Ok(Step {
            id: self.id.clone(),
            skill: self.skill.clone(),
            uses: self.uses.iter().map(used).collect::<Result<_, _>>()?,
            when,
            for_each,
            max_items: self.max_items.unwrap_or(DEFAULT_ITEMS),
            input: tree(self.input.as_ref().unwrap_or(&json!({})), &place("input"), roots)?,
            pointer,
        })
    }
}

impl Step {
    /// Its `when`, if that is asked once, or else if it is asked of each item.
    pub(super) fn condition(&self, for_an_item: bool) -> Option<&Query> {
        self.when.as_ref().filter(|when| is_shared(when) != for_an_item)
    }
}

impl Graph {
    pub(crate) fn of_workflow(written: &Implementation) -> Result<Self, Misplaced> {
        let (steps, max_parallel) =
            (written.steps.as_deref().unwrap_or_default(), written.max_parallel.unwrap_or(MAX_PARALLEL));
        if !(1..=MAX_STEPS).contains(&steps.len()) {
            return Err(at("/implementation/steps", format_args!("a workflow has 1 to {MAX_STEPS} `steps`")));
        } else if !(1..=MOST_PARALLEL).contains(&max_parallel) {
            return Err(at(
                "/implementation/max_parallel",
                format_args!("`max_parallel` is from 1 to {MOST_PARALLEL}"),
            ));
        }
        let compiled = steps
            .iter()
            .enumerate()
            .map(|(index, step)| step.compile(index, steps))
            .collect::<Result<_, _>>()?;
        const OUTPUT: &str = "/implementation/output";
        let output = written.output.as_ref().map(|output| tree(output, OUTPUT, &ROOTS)).transpose()?;
        Self::new(compiled, output.map(|output| (OUTPUT.into(), output)), max_parallel)
    }
}
