//! A graph as a model writes it: a list of calls, in which `$0.id` is a field of the first one's output.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Graph, MAX_PARALLEL, Step};
use crate::Query;
use crate::source::{Misplaced, at, child, unknown};
use crate::template::{Part, Template, Tree};

/// A first field does not start with a digit, so `$5.00` is text.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"^\$([0-9]{1,4})((?:\.[\p{L}_][\w-]*|\[(?:-?[0-9]+|\*)\])(?:\.[\w-]+|\[(?:-?[0-9]+|\*)\])*)?$",
    )
    .expect("the pattern is valid")
});
static NEAR_REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\$[0-9]+(?:\.[A-Za-z_]|\[)").expect("the pattern is valid"));
static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{([A-Za-z_][A-Za-z0-9_]*)\}").expect("the pattern is valid"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    skill: String,
    input: Option<Value>,
}

/// What a plan is read with.
pub(crate) struct Plan<'a> {
    /// The names that `{name}` may have.
    pub(crate) inputs: Vec<&'a str>,
    pub(crate) max_steps: usize,
    /// Whether a skill writes.
    pub(crate) writes: &'a dyn Fn(&str) -> bool,
}

impl Plan<'_> {
    /// What a string means in a step that has `earlier` steps before it.
    fn read(&self, text: &str, earlier: usize) -> Result<Tree, String> {
        if let Some(escaped) = text.strip_prefix("$$") {
            return Ok(Tree::Fixed(format!("${escaped}").into()));
        } else if let Some(found) = REFERENCE.captures(text) {
            let path = found.get(2).map(|path| path.as_str());
            match found[1].parse().ok().filter(|step: &usize| *step < earlier) {
                Some(step) => {
                    let moves =
                        path.unwrap_or_default().split_inclusive(']').flat_map(|piece| piece.split('.')).map(
                            |piece| {
                                let (field, index) = piece.split_at(piece.find('[').unwrap_or(piece.len()));
                                match field {
                                    "" => index.to_owned(),
                                    _ if field.parse::<u16>().is_ok() => format!("[{field}]{index}"),
                                    _ => format!(".{}{index}", Value::from(field)),
                                }
                            },
                        );
                    return Query::new(&format!("output.\"{step}\"{}", String::from_iter(moves)))
                        .map(Tree::Lookup);
                }
                None if path.is_some() => {
                    return Err(format!(
                        "`{text}` is not an earlier step's output; steps are counted from 0"
                    ));
                }
                None => {}
            }
        }
        if NEAR_REFERENCE.is_match(text) {
            return Err(format!(
                "`{text}` is no reference, which has only `.field`, `[0]` and `[*]` and nothing after it; as text it starts with `$$`"
            ));
        }
        let (mut parts, mut done) = (Vec::new(), 0);
        for found in PLACEHOLDER.captures_iter(text) {
            let (whole, name) = (found.get_match(), &found[1]);
            if self.inputs.contains(&name) {
                parts.extend([
                    Part::Text(text[done..whole.start()].into()),
                    Part::Lookup(Query::new(&format!("input.{name}"))?),
                ]);
                done = whole.end();
            } else if whole.len() == text.len() {
                return Err(unknown("input", name, self.inputs.iter().copied()));
            }
        }
        parts.push(Part::Text(text[done..].into()));
        Ok(Template(parts).into())
    }

    /// Reads a list of calls, or `{"steps": [...], "output": ...}`.
    pub(crate) fn graph(&self, written: &Value) -> Result<Graph, Misplaced> {
        let (list, base) = written.get("steps").map_or((written, ""), |steps| (steps, "/steps"));
        if let Some(key) = written
            .as_object()
            .into_iter()
            .flat_map(|keys| keys.keys())
            .find(|key| !["steps", "output"].contains(&key.as_str()))
        {
            return Err(at(child("", key), unknown("key", key, ["steps", "output"])));
        }
        let calls = list.as_array().filter(|calls| !calls.is_empty());
        let calls = calls
            .ok_or_else(|| at(base, r#"a plan is a list of steps such as {"skill": "NAME", "input": {}}"#))?;
        if calls.len() > self.max_steps {
            return Err(at(
                base,
                format_args!("the plan has {} steps, and may have {}", calls.len(), self.max_steps),
            ));
        }
        let (mut steps, mut last_write) = (Vec::new(), None);
        for (index, call) in calls.iter().enumerate() {
            let pointer = child(base, index);
            let Call { skill, input } = Call::deserialize(call).map_err(|error| at(&pointer, error))?;
            let input = Tree::parse(&input.unwrap_or(json!({})), &child(&pointer, "input"), &|text| {
                self.read(text, index)
            })?;
            // A list has an order, and its author counts on that wherever something is written.
            let writes = (self.writes)(&skill);
            let uses =
                if writes { (last_write.unwrap_or(0)..index).collect() } else { Vec::from_iter(last_write) };
            last_write = if writes { Some(index) } else { last_write };
            steps.push(Step {
                id: index.to_string(),
                skill,
                pointer,
                uses,
                when: None,
                for_each: None,
                max_items: 0,
                input,
            });
        }
        let output = written
            .get("output")
            .map(|output| Tree::parse(output, "/output", &|text| self.read(text, calls.len())));
        Graph::new(steps, output.transpose()?.map(|output| ("/output".into(), output)), MAX_PARALLEL)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::Plan;

    fn meaning(text: &str) -> Result<Value, String> {
        let data = json!({"input": {"q": 7}, "output": {"0": {"a": [{"b-c": 1}, {"b-c": 2}], "名": "$0.a"}}});
        Plan { inputs: vec!["q"], max_steps: 9, writes: &|_| false }.read(text, 1)?.render(&data)
    }

    #[test]
    fn only_a_whole_reference_is_one() {
        let texts = [
            "$0.a[1].b-c",
            "$0.a.0.b-c",
            "$0.a[*].b-c",
            "$0.名",
            "{q}",
            "n={q} {x}",
            "$5.00",
            "$5",
            "a $0.a",
            "{{ input.q }}",
        ];
        let expected = json!([2, 1, [1, 2], "$0.a", 7, "n=7 {x}", "$5.00", "$5", "a $0.a", "{{ input.q }}"]);
        assert_eq!(json!(texts.map(|text| meaning(text).unwrap())), expected);
        assert!(meaning("$1.a").is_err() && meaning("{x}").is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_second_dollar_makes_anything_text(text in "\\$[01]?([.a0q{}$]|\\[0\\]){0,6}") {
            let _ = meaning(&text);
            prop_assert_eq!(meaning(&format!("${text}")), Ok(json!(text)));
        }
    }
}
