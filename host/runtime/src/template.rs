//! Text with `{{ JMESPath }}` in it. The data is only ever looked up, never evaluated.

use jmespath::Expression;
use serde_json::Value;

/// The parser recurses, so this bounds its stack.
const MAX_EXPRESSION_BYTES: usize = 256;

#[derive(Clone, Debug)]
enum Part {
    Text(String),
    Lookup(Expression<'static>),
}

#[derive(Clone, Debug)]
pub(crate) struct Template(Vec<Part>);

impl Template {
    /// `roots` are the names that the data will have.
    pub(crate) fn parse(mut text: &str, roots: &[&str]) -> Result<Self, String> {
        let mut parts = Vec::new();
        while let Some((before, rest)) = text.split_once("{{") {
            let (expression, after) = rest.split_once("}}").ok_or("`{{` is never closed by `}}`")?;
            let expression = expression.trim();
            if expression.len() > MAX_EXPRESSION_BYTES {
                return Err(format!("an expression may have at most {MAX_EXPRESSION_BYTES} bytes"));
            }
            let lookup = jmespath::compile(expression);
            let lookup =
                lookup.map_err(|error| format!("`{expression}` is not JMESPath: {}", error.reason))?;
            let root = expression
                .split(['.', '[', ' '])
                .next()
                .filter(|root| crate::is_valid_name(root) && !roots.contains(root));
            if let Some(root) = root {
                return Err(crate::source::unknown("value", root, roots.iter().copied()));
            }
            parts.extend([Part::Text(before.into()), Part::Lookup(lookup)]);
            text = after;
        }
        parts.push(Part::Text(text.into()));
        Ok(Self(parts))
    }

    /// The text with each expression replaced by `placeholder`.
    pub(crate) fn outline(&self, placeholder: &str) -> String {
        self.0.iter().map(|part| if let Part::Text(text) = part { text } else { placeholder }).collect()
    }

    /// Whether one of its expressions is exactly `expression`.
    pub(crate) fn looks_up(&self, expression: &str) -> bool {
        self.0.iter().any(|part| matches!(part, Part::Lookup(lookup) if lookup.as_str() == expression))
    }

    /// Fills the template in, passing each value through `escape`. A missing value is an error.
    pub(crate) fn render(&self, data: &Value, escape: impl Fn(&str) -> String) -> Result<String, String> {
        let render = |part: &Part| match part {
            Part::Text(text) => Ok(text.clone()),
            Part::Lookup(lookup) => match lookup.search(data) {
                Ok(found) if found.is_null() => Err(format!("`{lookup}` has no value")),
                Ok(found) => Ok(escape(&found.as_string().cloned().unwrap_or_else(|| found.to_string()))),
                Err(error) => Err(format!("`{lookup}` failed: {}", error.reason)),
            },
        };
        self.0.iter().map(render).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::Template;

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
