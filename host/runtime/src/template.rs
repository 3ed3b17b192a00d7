//! Text and JSON with `{{ JMESPath }}` in them. The data is only ever looked up, never evaluated.

use serde_json::Value;

use crate::Query;
use crate::query::{Move, Scope};
use crate::source::{Misplaced, at, child, unknown};

#[derive(Clone, Debug)]
pub(crate) enum Part {
    Text(String),
    Lookup(Query),
}

#[derive(Clone, Debug)]
pub(crate) struct Template(pub(crate) Vec<Part>);

/// Compiles an expression over data that has the names `roots`.
pub(crate) fn lookup(expression: &str, roots: &[&str]) -> Result<Query, String> {
    let query = Query::new(expression.trim())?;
    let stray = query.paths().iter().find_map(|path| match path.first() {
        Some(Move::Field(root)) => {
            (!roots.contains(&&**root)).then(|| unknown("value", root, roots.iter().copied()))
        }
        _ => Some(format!("an expression starts from one of: {}", roots.join(", "))),
    });
    stray.map_or(Ok(query), Err)
}

impl Template {
    /// `roots` are the names that the data will have.
    pub(crate) fn parse(mut text: &str, roots: &[&str]) -> Result<Self, String> {
        let mut parts = Vec::new();
        while let Some((before, rest)) = text.split_once("{{") {
            // The expression may have braces of its own, so it ends at the first `}}` where it is whole.
            let mut ends = rest
                .match_indices('}')
                .map(|(end, _)| end)
                .filter(|end| rest[*end..].starts_with("}}"))
                .take(8);
            let first = ends.clone().next().ok_or("`{{` is never closed by `}}`")?;
            let end = ends.find(|end| Query::new(&rest[..*end]).is_ok()).unwrap_or(first);
            parts.extend([Part::Text(before.into()), Part::Lookup(lookup(&rest[..end], roots)?)]);
            text = &rest[end + 2..];
        }
        parts.push(Part::Text(text.into()));
        Ok(Self(parts))
    }

    /// The text with each expression replaced by `placeholder`.
    pub(crate) fn outline(&self, placeholder: &str) -> String {
        self.0.iter().map(|part| if let Part::Text(text) = part { text } else { placeholder }).collect()
    }

    pub(crate) fn lookups(&self) -> impl Iterator<Item = &Query> {
        self.0.iter().filter_map(|part| if let Part::Lookup(query) = part { Some(query) } else { None })
    }

    /// Fills the template in, passing each value through `escape`. A missing value is an error.
    pub(crate) fn render(&self, data: &dyn Scope, escape: impl Fn(&str) -> String) -> Result<String, String> {
        let mut text = String::new();
        for part in &self.0 {
            match part {
                Part::Text(fixed) => text += fixed,
                Part::Lookup(query) => match query.find(data)? {
                    Value::Null => return Err(format!("`{query}` has no value")),
                    Value::String(found) => text += &escape(&found),
                    found => text += &escape(&found.to_string()),
                },
            }
            if text.len() as u64 > MAX_RENDERED_BYTES {
                return Err(TOO_LARGE.into());
            }
        }
        Ok(text)
    }
}

/// The most that any skill may take or give. A template can name one large value many times.
const MAX_RENDERED_BYTES: u64 = 256 << 20;
const TOO_LARGE: &str = "the result would be too large";

/// JSON with templates in its strings. A string that is one whole expression keeps that value's type.
#[derive(Clone, Debug)]
pub(crate) enum Tree {
    Fixed(Value),
    Lookup(Query),
    Text(Template),
    List(Vec<Tree>),
    Object(Vec<(String, Tree)>),
}

impl From<Template> for Tree {
    fn from(Template(mut parts): Template) -> Self {
        parts.retain(|part| !matches!(part, Part::Text(text) if text.is_empty()));
        match &parts[..] {
            [] => Self::Fixed("".into()),
            [Part::Text(text)] => Self::Fixed(text.as_str().into()),
            [Part::Lookup(query)] => Self::Lookup(query.clone()),
            _ => Self::Text(Template(parts)),
        }
    }
}

impl Tree {
    /// `read` says what a string stands for. `pointer` is where `json` is in its file.
    pub(crate) fn parse(
        json: &Value,
        pointer: &str,
        read: &dyn Fn(&str) -> Result<Self, String>,
    ) -> Result<Self, Misplaced> {
        Ok(match json {
            Value::String(text) => read(text).map_err(|reason| at(pointer, reason))?,
            Value::Array(items) => {
                let items = items
                    .iter()
                    .enumerate()
                    .map(|(index, item)| Self::parse(item, &child(pointer, index), read));
                Self::List(items.collect::<Result<_, _>>()?)
            }
            // YAML reads an unquoted `{{ x }}` as a map inside a map.
            Value::Object(fields)
                if fields.len() == 1
                    && fields.iter().all(|(key, value)| key.starts_with('{') && value.is_null()) =>
            {
                return Err(at(pointer, "put quotes around `{{ … }}`"));
            }
            Value::Object(fields) => {
                let fields = fields
                    .iter()
                    .map(|(key, field)| Ok((key.clone(), Self::parse(field, &child(pointer, key), read)?)));
                Self::Object(fields.collect::<Result<_, _>>()?)
            }
            other => Self::Fixed(other.clone()),
        })
    }

    /// Each expression, with its place under `pointer`.
    pub(crate) fn lookups(&self, pointer: &str) -> Vec<(String, &Query)> {
        match self {
            Self::Fixed(_) => Vec::new(),
            Self::Lookup(query) => vec![(pointer.into(), query)],
            Self::Text(template) => template.lookups().map(|query| (pointer.into(), query)).collect(),
            Self::List(items) => items
                .iter()
                .enumerate()
                .flat_map(|(index, item)| item.lookups(&child(pointer, index)))
                .collect(),
            Self::Object(fields) => {
                fields.iter().flat_map(|(key, field)| field.lookups(&child(pointer, key))).collect()
            }
        }
    }

    /// The same tree, with each whole expression for which `is_ready` holds replaced by its value.
    pub(crate) fn settled(&self, data: &dyn Scope, is_ready: fn(&Query) -> bool) -> Self {
        match self {
            Self::Lookup(query) if is_ready(query) && query.as_path().is_none() => {
                query.find(data).map_or_else(|_| self.clone(), Self::Fixed)
            }
            Self::List(items) => Self::List(items.iter().map(|item| item.settled(data, is_ready)).collect()),
            Self::Object(fields) => Self::Object(
                fields.iter().map(|(key, field)| (key.clone(), field.settled(data, is_ready))).collect(),
            ),
            _ => self.clone(),
        }
    }

    /// Whatever of it can be known so far. A text stands as the list of the values in it.
    pub(crate) fn sketch(&self, data: &dyn Scope) -> Value {
        match self {
            Self::Fixed(value) => value.clone(),
            Self::Lookup(query) => query.find(data).unwrap_or_default(),
            Self::Text(template) => template.lookups().filter_map(|query| query.find(data).ok()).collect(),
            Self::List(items) => items.iter().map(|item| item.sketch(data)).collect(),
            Self::Object(fields) => {
                fields.iter().map(|(key, field)| (key.clone(), field.sketch(data))).collect()
            }
        }
    }

    pub(crate) fn render(&self, data: &dyn Scope) -> Result<Value, String> {
        self.render_within(data, &mut { MAX_RENDERED_BYTES })
    }

    fn render_within(&self, data: &dyn Scope, room: &mut u64) -> Result<Value, String> {
        let leaf = match self {
            Self::List(items) => return items.iter().map(|item| item.render_within(data, room)).collect(),
            Self::Object(fields) => {
                return fields
                    .iter()
                    .map(|(key, field)| Ok((key.clone(), field.render_within(data, room)?)))
                    .collect();
            }
            Self::Fixed(value) => value.clone(),
            Self::Lookup(query) => query.find(data)?,
            Self::Text(template) => template.render(data, str::to_owned)?.into(),
        };
        crate::size::take(&leaf, room).map(|()| leaf).map_err(|_| TOO_LARGE.into())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::{Template, Tree};

    #[test]
    fn a_whole_expression_keeps_its_type_and_may_have_braces() {
        let read = |text: &str| Template::parse(text, &["a"]).map(Tree::from);
        let tree =
            Tree::parse(&json!(["{{ a }}", "{{ a }}!", "{{{x: {y: a}}}}", "{{ '{{' }}"]), "", &read).unwrap();
        assert_eq!(tree.render(&json!({"a": 7})).unwrap(), json!([7, "7!", {"x": {"y": 7}}, "{{"]));
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn data_is_never_evaluated(before in "[a-z }]{0,6}", value in "(\\{\\{ input.b \\}\\}|[a-z{}]){0,5}") {
            let template = Template::parse(&format!("{before}{{{{ input.a }}}}!"), &["input"]).unwrap();
            let rendered = template.render(&json!({"input": {"a": value, "b": "leaked"}}), str::to_owned);
            prop_assert_eq!(rendered, Ok(format!("{before}{value}!")));
        }

        #[test]
        fn text_without_braces_is_kept(text in "(\\{\\{|\\}\\}|[a.\\[\\]'é ]){0,10}") {
            let parsed = Template::parse(&text, &["a"]);
            if !text.contains("{{") {
                prop_assert_eq!(parsed.unwrap().outline("*"), text);
            }
        }
    }
}
