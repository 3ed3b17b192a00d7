//! JMESPath, the one expression language. It runs on the host with no fuel, so its cost is bounded beforehand.

use std::fmt;
use std::sync::LazyLock;

use jmespath::Expression;
use jmespath::ast::Ast;
use regex::Regex;
use serde_json::Value;

const FUNCTIONS: &str = "abs avg ceil contains ends_with floor join keys length map max max_by merge min min_by not_null reverse \
    sort sort_by starts_with sum to_array to_number to_string type values";
/// The parser recurses, so this bounds its stack.
const MAX_BYTES: usize = 512;
/// How many times the size of its data a result may be.
const MAX_GROWTH: u32 = 64;

/// One move from a value to a part of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Move {
    Field(String),
    Index(i32),
    /// To each item of a list.
    Each,
}

/// A compiled expression.
#[derive(Clone, Debug)]
pub struct Query {
    expression: Expression<'static>,
    /// The parts of the data that it reads.
    paths: Vec<Vec<Move>>,
    /// Whether it is just its one path, which may be a projection.
    is_path: bool,
}

/// An upper bound on the size of a node's result, as a multiple of its input's.
fn growth(node: &Ast) -> u32 {
    let sum = |nodes: &mut dyn Iterator<Item = &Ast>| nodes.map(growth).fold(0, u32::saturating_add).max(1);
    match node {
        Ast::Subexpr { lhs, rhs, .. } | Ast::Projection { lhs, rhs, .. } => {
            growth(lhs).saturating_mul(growth(rhs))
        }
        Ast::And { lhs, rhs, .. } | Ast::Or { lhs, rhs, .. } | Ast::Comparison { lhs, rhs, .. } => {
            growth(lhs).max(growth(rhs))
        }
        Ast::Condition { predicate, then, .. } => growth(predicate).max(growth(then)),
        Ast::Flatten { node, .. } | Ast::Not { node, .. } | Ast::ObjectValues { node, .. } => growth(node),
        Ast::Expref { ast, .. } => growth(ast),
        Ast::MultiList { elements, .. } => sum(&mut elements.iter()),
        Ast::MultiHash { elements, .. } => sum(&mut elements.iter().map(|pair| &pair.value)),
        Ast::Function { name, args, .. } => match (name.as_str(), &args[..]) {
            // A separator from the data would be repeated once for each of the data's items.
            ("join", [Ast::Literal { value, .. }, list]) => {
                growth(list).saturating_mul(1 + value.as_string().map_or(0, String::len) as u32 / 4)
            }
            ("join", _) => u32::MAX,
            ("to_string", _) => sum(&mut args.iter()).saturating_mul(2),
            ("map" | "sort_by" | "max_by" | "min_by", _) => {
                args.iter().map(growth).fold(1, u32::saturating_mul)
            }
            _ => sum(&mut args.iter()),
        },
        Ast::Literal { value, .. } => 1 + value.to_string().len() as u32 / 64,
        Ast::Identity { .. } | Ast::Field { .. } | Ast::Index { .. } | Ast::Slice { .. } => 1,
    }
}

/// Returns where `node`'s result lies if it is a part of the data, and adds whatever else it reads to `read`.
fn trace(node: &Ast, mut here: Vec<Move>, read: &mut Vec<Vec<Move>>) -> Option<Vec<Move>> {
    let operands: Vec<&Ast> = match node {
        Ast::Identity { .. } | Ast::Slice { .. } => return Some(here),
        Ast::Field { name, .. } => return Some([here, vec![Move::Field(name.clone())]].concat()),
        Ast::Index { idx, .. } => return Some([here, vec![Move::Index(*idx)]].concat()),
        Ast::Subexpr { lhs, rhs, .. } => {
            let start = trace(lhs, here, read)?;
            // After a projection or a slice the value is a new list, and no part of the data.
            if start.contains(&Move::Each) && matches!(**lhs, Ast::Projection { .. }) {
                read.push(start);
                return None;
            }
            let before = read.len();
            let end = trace(rhs, start.clone(), read);
            read.extend((end.is_none() && read.len() == before).then_some(start));
            return end;
        }
        Ast::Projection { lhs, rhs, .. } => {
            here = trace(lhs, here, read)?;
            here.push(Move::Each);
            let end = trace(rhs, here.clone(), read);
            read.extend(end.is_none().then_some(here));
            return end;
        }
        Ast::Condition { predicate, then, .. } => vec![predicate, then],
        Ast::And { lhs, rhs, .. } | Ast::Or { lhs, rhs, .. } | Ast::Comparison { lhs, rhs, .. } => {
            vec![lhs, rhs]
        }
        Ast::Flatten { node, .. } | Ast::Not { node, .. } | Ast::ObjectValues { node, .. } => vec![node],
        Ast::MultiList { elements, .. } | Ast::Function { args: elements, .. } => elements.iter().collect(),
        Ast::MultiHash { elements, .. } => elements.iter().map(|pair| &pair.value).collect(),
        Ast::Literal { .. } | Ast::Expref { .. } => Vec::new(),
    };
    for operand in operands {
        let path = trace(operand, here.clone(), read);
        read.extend(path);
    }
    None
}

/// The data of an expression, by name, so that none of it has to be copied to be offered.
pub(crate) trait Scope {
    /// The value at the start of `path`, and how many moves that took.
    fn start(&self, path: &[Move]) -> (&Value, usize);
}

impl Scope for Value {
    fn start(&self, _: &[Move]) -> (&Value, usize) {
        (self, 0)
    }
}

fn walk<'a>(scope: &'a dyn Scope, path: &[Move]) -> &'a Value {
    let (start, taken) = scope.start(path);
    path[taken..].iter().fold(start, |value, step| match (step, value) {
        (Move::Field(name), _) => &value[name],
        (Move::Index(index @ 0..), _) => &value[*index as usize],
        (Move::Index(back), Value::Array(items)) => &value[items.len().wrapping_add_signed(*back as isize)],
        _ => &Value::Null,
    })
}

impl Query {
    /// Compiles `text`, or says why it can't be used.
    pub fn new(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("an expression may have at most {MAX_BYTES} bytes"));
        }
        let expression = jmespath::compile(text).map_err(|error| {
            let advice = if text.contains('-') {
                r#"; a name with a hyphen needs quotes, as in output."my-step""#
            } else {
                ""
            };
            format!("`{text}` is not JMESPath: {}{advice}", error.reason)
        })?;
        if growth(expression.as_ast()) > MAX_GROWTH {
            return Err(format!(
                "`{text}` could make over {MAX_GROWTH} copies of its data, or joins with a separator that is not a literal"
            ));
        }
        static CALL: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|([A-Za-z_0-9]+) *\("#)
                .expect("the pattern is valid")
        });
        let mut called = CALL.captures_iter(text).filter_map(|found| Some(found.get(1)?.as_str()));
        if let Some(name) = called.find(|name| !FUNCTIONS.split(' ').any(|known| known == *name)) {
            return Err(crate::unknown("function", name, FUNCTIONS.split(' ')));
        }
        let mut paths = Vec::new();
        let whole = trace(expression.as_ast(), Vec::new(), &mut paths);
        let is_path = whole.is_some() && paths.is_empty();
        paths.extend(whole);
        Ok(Self { expression, paths, is_path })
    }

    pub(crate) fn paths(&self) -> &[Vec<Move>] {
        &self.paths
    }

    /// Its one path, if it does no more than follow it.
    pub(crate) fn as_path(&self) -> Option<&[Move]> {
        self.paths.first().map(Vec::as_slice).filter(|_| self.is_path)
    }

    /// Evaluates it on `data`.
    pub fn search(&self, data: &Value) -> Result<Value, String> {
        self.find(data)
    }

    pub(crate) fn find(&self, scope: &dyn Scope) -> Result<Value, String> {
        if let Some(path) = self.as_path().filter(|path| !path.contains(&Move::Each)) {
            return Ok(walk(scope, path).clone());
        }
        // The interpreter copies all that it is given, so it is given only what it reads.
        let mut wanted: Vec<_> = (self.paths.iter())
            .map(|path| &path[..path.iter().take_while(|step| matches!(step, Move::Field(_))).count()])
            .collect();
        wanted.sort_by_key(|path| path.len());
        let mut data = Value::Object(Default::default());
        for (index, path) in wanted.iter().enumerate() {
            if wanted[..index].iter().any(|outer| path.starts_with(outer)) {
                continue;
            }
            let mut place = &mut data;
            for (depth, step) in path.iter().enumerate() {
                let Move::Field(name) = step else { break };
                // What is missing stays missing, as `a.[b]` is null only if `a` is.
                if depth >= scope.start(path).1 && !walk(scope, &path[..depth]).is_object() {
                    *place = walk(scope, &path[..depth]).clone();
                    break;
                }
                place = &mut place[name];
                if depth + 1 == path.len() {
                    *place = walk(scope, path).clone();
                }
            }
            if path.is_empty() {
                data = walk(scope, path).clone();
            }
        }
        let found =
            self.expression.search(data).map_err(|error| format!("`{self}` failed: {}", error.reason))?;
        // `sum` and its like give 6.0 for 6.
        match found.as_number().filter(|number| number.fract() == 0.0 && number.abs() < 2f64.powi(53)) {
            Some(whole) => Ok((whole as i64).into()),
            None => serde_json::to_value(&*found).map_err(|error| error.to_string()),
        }
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.expression.as_str())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::Query;

    fn expression() -> impl Strategy<Value = String> {
        let path = "[abc](\\.[abc]|\\[(0|1|-1|-9|\\*|0:1|::-1|\\?a|)\\]|\\.\\*){0,3}|@|`1`";
        path.prop_recursive(2, 6, 2, |inner| {
            (inner.clone(), inner, 0..8).prop_map(|(a, b, form)| match form {
                0 => format!("{a} || {b}"),
                1 => format!("{a} | {b}"),
                2 => format!("[{a}, {b}]"),
                3 => format!("{a}.{{x: {b}}}"),
                4 => format!("not_null({a}, {b})"),
                5 => format!("({a}).a"),
                6 => format!("{a} | [0]"),
                _ => format!("{a} == {b}"),
            })
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, ..crate::seeded() })]
        #[test]
        fn the_short_cuts_give_what_the_interpreter_gives(text in expression()) {
            let data = json!({"a": {"a": [1, {"a": 2, "b": [3]}], "b": {"c": "x"}}, "b": [{"a": [4, 5]}, {"c": 6}, [7]]});
            if let Ok(query) = Query::new(&text) {
                let expected = jmespath::compile(&text).unwrap().search(&data).ok();
                let expected: Option<Value> = expected.map(|found| serde_json::to_value(&*found).unwrap());
                prop_assert_eq!(query.search(&data).ok(), expected, "{}", text);
            }
        }
    }

    #[test]
    fn an_expression_that_could_fill_the_memory_is_refused() {
        for text in ["[@,@]|".repeat(30) + "@", "to_string(@)|".repeat(30) + "@", "join(a, b)".into()] {
            assert!(Query::new(&text).unwrap_err().contains("copies"), "{text}");
        }
    }
}
