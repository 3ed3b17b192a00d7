//! Skills as the tools that a model or an MCP client is offered.

use serde::Serialize;
use serde_json::{Value, json};
use skillcell::{Caller, Error, Host, Shape, Skill, code};

use crate::Selector;

/// The tool that searches the catalogue.
pub const FIND_SKILLS: &str = "find_skills";
/// The tool that calls a skill which is not in the list.
pub const CALL_SKILL: &str = "call_skill";
const MAX_FOUND: u64 = 50;

/// A tool as a model sees it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Tool {
    /// Its name.
    pub name: String,
    /// When to use it.
    pub description: String,
    /// The schema of its arguments, which are always an object.
    pub parameters: Value,
}

fn takes_object(schema: &Value) -> bool {
    let shape = Shape::of(schema);
    shape.has_type("object") || shape.all("type").next().is_none() && shape.choices().next().is_none()
}

/// `schema` as it has to be written to stand at `pointer` inside another document.
pub fn moved(schema: &Value, pointer: &str) -> Value {
    fn repoint(schema: &mut Value, prefix: &str) {
        match schema {
            Value::Object(fields) => {
                if let Some(Value::String(target)) = fields.get_mut("$ref") {
                    *target = target.replacen('#', prefix, 1);
                }
                fields.values_mut().for_each(|inner| repoint(inner, prefix));
            }
            Value::Array(items) => items.iter_mut().for_each(|inner| repoint(inner, prefix)),
            _ => {}
        }
    }
    let mut inner = if schema.is_object() { schema.clone() } else { json!({}) };
    repoint(&mut inner, pointer);
    inner
}

impl Tool {
    /// A skill that does not take an object gets its input as the argument `input`.
    pub fn of(skill: &Skill) -> Self {
        let schema = skill.input_schema();
        let mut parameters = match schema {
            _ if !takes_object(&schema) => {
                json!({"properties": {"input": moved(&schema, "#/properties/input")}, "required": ["input"]})
            }
            Value::Object(_) => schema,
            _ => json!({}),
        };
        parameters["type"] = "object".into();
        if parameters["properties"].is_null() {
            parameters["properties"] = json!({});
        }
        Self {
            name: skill.name().into(),
            description: skill.manifest().description.trim().into(),
            parameters,
        }
    }

    /// [`FIND_SKILLS`] and [`CALL_SKILL`].
    pub fn for_searching() -> [Self; 2] {
        let find = json!({"query": {"type": "string", "description": "The task, in a few words."}, "k": {"type": "integer", "minimum": 1, "maximum": MAX_FOUND}});
        let call = json!({"name": {"type": "string"}, "input": {"type": "object", "description": "The skill's arguments."}});
        let tool = |name: &str, description: &str, properties, required| Self {
            name: name.into(),
            description: description.into(),
            parameters: json!({"type": "object", "properties": properties, "required": [required]}),
        };
        [
            tool(
                FIND_SKILLS,
                "Use when no listed tool fits, to search for other skills and get their parameters.",
                find,
                "query",
            ),
            tool(CALL_SKILL, "Use to call a skill that find_skills returned.", call, "name"),
        ]
    }
}

/// Arguments as models send them may be JSON in a string.
fn opened(arguments: Value) -> Value {
    arguments
        .as_str()
        .and_then(|text| serde_json::from_str(text).ok())
        .filter(Value::is_object)
        .unwrap_or(arguments)
}

/// The skill and the input that a tool call stands for.
pub async fn skill_call(
    host: &Host,
    caller: &Caller,
    tool: &str,
    arguments: Value,
) -> Result<(String, Value), Error> {
    let (mut name, mut input) = (tool.to_owned(), opened(arguments));
    if tool == CALL_SKILL {
        name = input["name"]
            .as_str()
            .ok_or_else(|| Error::new(code::INVALID_INPUT, "call_skill needs the skill's `name`"))?
            .into();
        input = input.get_mut("input").map_or_else(|| json!({}), |input| opened(input.take()));
    }
    // Only `{"input": …}` can be a wrapping, so other calls need no look at the schema.
    if input.as_object().is_some_and(|fields| fields.len() == 1 && fields.contains_key("input"))
        && let Ok(skill) = host.catalog().resolve(&name, caller)
        && host.load_schemas(skill).await.is_ok()
        && !takes_object(&skill.input_schema())
    {
        input = input["input"].take();
    }
    Ok((name, input))
}

/// The tools for the best `k` skills. One that turns out not to load is left out.
pub async fn select(host: &Host, selector: &Selector, caller: &Caller, request: &str, k: usize) -> Vec<Tool> {
    let mut tools = Vec::new();
    for candidate in selector.search(request, k, caller) {
        if host.load_schemas(&candidate.skill).await.is_ok() {
            tools.push(Tool::of(&candidate.skill));
        }
    }
    tools
}

/// Answers a call of [`FIND_SKILLS`].
pub async fn find_skills(
    host: &Host,
    selector: &Selector,
    caller: &Caller,
    arguments: Value,
) -> Result<Value, Error> {
    let arguments = opened(arguments);
    let query = arguments["query"]
        .as_str()
        .ok_or_else(|| Error::new(code::INVALID_INPUT, "find_skills needs a `query`"))?;
    let k =
        arguments["k"].as_u64().map_or(host.catalog().config().selector.top_k, |k| k.min(MAX_FOUND) as usize);
    let found =
        select(host, selector, caller, &query[..query.floor_char_boundary(10_000)], k).await.into_iter();
    let found = found.map(
        |tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters}),
    );
    Ok(json!({"skills": found.collect::<Vec<_>>()}))
}
