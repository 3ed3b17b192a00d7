//! Skills as the tools that a model or an MCP client is offered.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use skillcell::{Caller, Catalog, Error, Host, Shape, Skill, Tracer, code};

use crate::{Candidate, Search, Selector};

/// The tool that searches the catalogue.
pub const FIND_SKILLS: &str = "find_skills";
/// The tool that calls a skill which is not in the list.
pub const CALL_SKILL: &str = "call_skill";
/// The tool that pages through a result which was cut.
pub const READ_RESULT: &str = "read_result";
const MAX_FOUND: u64 = 50;
const MAX_LISTED_CATEGORIES: usize = 40;

/// A tool as a model sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
        let category =
            skill.manifest().category.as_ref().map(|category| format!("[{category}] ")).unwrap_or_default();
        Self {
            name: skill.name().into(),
            description: category + skill.manifest().description.trim(),
            parameters,
        }
    }

    pub(crate) fn own(name: &str, description: &str, properties: Value, required: &str) -> Self {
        let parameters = json!({"type": "object", "properties": properties, "required": [required]});
        Self { name: name.into(), description: description.into(), parameters }
    }

    /// [`FIND_SKILLS`] and [`CALL_SKILL`].
    pub fn for_searching(catalog: &Catalog, caller: &Caller) -> [Self; 2] {
        let mut find = json!({"query": {"type": "string", "description": "The task, in a few words."}, "k": {"type": "integer", "minimum": 1, "maximum": MAX_FOUND}});
        let categories = BTreeSet::from_iter(
            catalog.skills_for(caller).filter_map(|skill| skill.manifest().category.as_ref()),
        );
        if (2..=MAX_LISTED_CATEGORIES).contains(&categories.len()) {
            find["category"] =
                json!({"type": "string", "enum": categories, "description": "Search only in this category."});
        }
        let call = json!({"name": {"type": "string"}, "input": {"type": "object", "description": "The skill's arguments."}});
        [
            Self::own(
                FIND_SKILLS,
                "Use when no listed tool fits, to search for other skills and get their parameters.",
                find,
                "query",
            ),
            Self::own(CALL_SKILL, "Use to call a skill that find_skills returned.", call, "name"),
        ]
    }

    /// [`READ_RESULT`].
    pub fn for_reading() -> Self {
        let properties = json!({
            "result_id": {"type": "string"},
            "offset": {"type": "integer", "description": "The character to start at."},
            "query": {"type": "string", "description": "JMESPath on the whole output, such as sum(FIELD[].amount), or [?amount > `5`] if that is a list."},
        });
        Self::own(
            READ_RESULT,
            "Use only for a result that was cut, to read more of it.",
            properties,
            "result_id",
        )
    }
}

/// Arguments as models send them may be JSON in a string.
pub(crate) fn opened(arguments: Value) -> Value {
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
    if let Some(Err(error)) =
        input.as_str().filter(|text| text.trim_start().starts_with('{')).map(str::parse::<Value>)
    {
        return Err(Error::new(code::INVALID_INPUT, format_args!("the arguments are not JSON: {error}")));
    } else if tool == CALL_SKILL {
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

/// The candidates' tools. One that turns out not to load is left out.
pub async fn of_candidates(host: &Host, candidates: &[Candidate]) -> Vec<Tool> {
    let mut tools = Vec::new();
    for candidate in candidates {
        if host.load_schemas(&candidate.skill).await.is_ok() {
            tools.push(Tool::of(&candidate.skill));
        }
    }
    tools
}

/// Tools as they arrive in a message.
pub(crate) fn listing(tools: Vec<Tool>) -> Value {
    let entry = |tool: Tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters});
    tools.into_iter().map(entry).collect()
}

/// Answers a call of [`FIND_SKILLS`].
pub async fn find_skills(selector: &Selector, caller: &Caller, arguments: Value) -> Result<Value, Error> {
    let arguments = opened(arguments);
    let query = arguments["query"]
        .as_str()
        .ok_or_else(|| Error::new(code::INVALID_INPUT, "find_skills needs a `query`"))?;
    let search = Search {
        query: query.into(),
        k: arguments["k"].as_u64().map(|k| k.clamp(1, MAX_FOUND) as u16),
        category: arguments["category"].as_str().filter(|category| !category.is_empty()).map(Into::into),
    };
    let found = selector.search(&search, caller).await?;
    Ok(json!({"skills": listing(of_candidates(selector.host(), &found).await)}))
}

/// Has the sensitive arguments of a model's call masked in the trace, even if the call is never made.
pub(crate) fn learn(tracer: &Tracer, catalog: Option<&std::sync::Arc<Catalog>>, call: &crate::ToolCall) {
    let arguments = opened(call.arguments.clone());
    let steps = if call.name == crate::planner::RUN_PLAN {
        crate::planner::steps(arguments.clone())
    } else {
        Value::Null
    };
    let mut calls = vec![if call.name == CALL_SKILL {
        (arguments["name"].as_str(), &arguments["input"])
    } else {
        (Some(&*call.name), &arguments)
    }];
    calls.extend(steps.as_array().into_iter().flatten().map(|step| (step["skill"].as_str(), &step["input"])));
    for (name, input) in calls {
        catalog
            .zip(name)
            .and_then(|(catalog, name)| catalog.resolve(name, &Caller::default()).ok())
            .inspect(|skill| tracer.learn(skill, Some(input), None, !input.is_object()));
    }
}
