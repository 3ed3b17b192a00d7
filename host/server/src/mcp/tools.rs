//! Skills as MCP tools, and results as tool results.

use std::sync::Arc;

use rmcp::model::{CallToolResult, ContentBlock, JsonObject, MetaObject, Tool, ToolAnnotations};
use serde::Deserialize;
use serde_json::{Value, json};
use skillcell::{CallResult, Caller, Catalog, Skill, Waiting};
use skillcell_agent::tools;

/// The `_meta` key that holds the rest of a result: its status, trace id, usage, logs and denials.
const RESULT_KEY: &str = "skillcell/result";

fn object(schema: Value) -> Arc<JsonObject> {
    Arc::new(if let Value::Object(fields) = schema { fields } else { JsonObject::new() })
}

/// MCP's schema for a tool wants each property's schema to be an object, where JSON Schema allows `true`.
fn for_clients(mut schema: Value) -> Value {
    for property in schema
        .get_mut("properties")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flat_map(|properties| properties.values_mut())
    {
        if let Some(allows) = property.as_bool() {
            *property = if allows { json!({}) } else { json!({"not": {}}) };
        }
    }
    without_number_formats(&mut schema);
    schema
}

/// Clients warn of each `uint64` that they meet, and the bounds say the same.
fn without_number_formats(schema: &mut Value) {
    match schema {
        Value::Object(fields) => fields.retain(|key, value| {
            without_number_formats(value);
            key != "format"
                || !value.as_str().is_some_and(|format| format.trim_start_matches('u').starts_with("int"))
        }),
        Value::Array(items) => items.iter_mut().for_each(without_number_formats),
        _ => {}
    }
}

fn tool(tool: tools::Tool, annotations: ToolAnnotations) -> Tool {
    Tool::new(tool.name, tool.description, object(for_clients(tool.parameters))).with_annotations(annotations)
}

/// Left unset, each of these would default to the most dangerous reading.
fn annotations(writes: bool, idempotent: bool, network: bool) -> ToolAnnotations {
    ToolAnnotations::new().read_only(!writes).destructive(writes).idempotent(idempotent).open_world(network)
}

fn output_schema(skill: &Skill) -> Option<&Value> {
    skill.output_schema().filter(|schema| schema.as_object().is_some_and(|keywords| !keywords.is_empty()))
}

pub(super) fn list(catalog: &Catalog, caller: &Caller) -> Vec<Tool> {
    let skills = || catalog.skills_for(caller);
    if skills().count() > catalog.config().server.max_listed_tools {
        let (writes, network) =
            (skills().any(|skill| !skill.writes().is_empty()), skills().any(|skill| skill.uses_network()));
        let [find, call] = tools::Tool::for_searching(catalog, caller);
        return vec![
            tool(find, annotations(false, true, false)),
            tool(call, annotations(writes, !writes, network)),
        ];
    }
    skills().map(|skill| describe(skill)).collect()
}

pub(super) fn describe(skill: &Skill) -> Tool {
    let mut tool = tool(
        tools::Tool::of(skill),
        annotations(!skill.writes().is_empty(), skill.is_idempotent(), skill.uses_network()),
    );
    tool.output_schema = output_schema(skill).map(|schema| object(for_clients(schema.clone())));
    tool
}

/// An output whose `content` is a list of MCP content blocks is passed on as those: images, audio or resources.
fn content_blocks(output: &Value) -> Option<Vec<ContentBlock>> {
    let blocks = output.as_object().filter(|fields| fields.len() == 1)?.get("content")?;
    Vec::deserialize(blocks).ok().filter(|blocks: &Vec<_>| !blocks.is_empty())
}

pub(super) fn result(mut result: CallResult, catalog: &Catalog) -> CallToolResult {
    let is_promised = || {
        catalog.resolve(&result.skill, &Caller::default()).is_ok_and(|skill| output_schema(skill).is_some())
    };
    let mut reply = match result.output.take() {
        // A model reads text better without JSON's quotes and escapes.
        Some(Value::String(text)) if !is_promised() => {
            CallToolResult::success(vec![ContentBlock::text(text)])
        }
        Some(output) => match content_blocks(&output) {
            Some(blocks) => {
                let mut reply = CallToolResult::success(blocks);
                // Repeating an image is worth it only where a schema has promised it.
                reply.structured_content = is_promised().then_some(output);
                reply
            }
            None => CallToolResult::structured(output),
        },
        // With no structured content, which clients would check against the output schema.
        None => CallToolResult::error(vec![ContentBlock::text(match &result.error {
            Some(error) => json!({"status": result.status, "error": error, "job_id": result.job_id, "trace_id": result.trace_id}).to_string(),
            None => {
                json!({"status": result.status, "job_id": result.job_id, "message": pending_message(&result)})
                    .to_string()
            }
        })]),
    };
    reply.meta = Some(MetaObject::from(JsonObject::from_iter([(RESULT_KEY.into(), json!(result))])));
    reply
}

pub(super) fn pending_message(result: &CallResult) -> String {
    let id = result.job_id.as_deref().unwrap_or_default();
    match result.waiting_for {
        Some(Waiting::Approval) => format!(
            "The call has not run. It runs once the user approves it with `skillcell approve {id}`; do not repeat it."
        ),
        _ => "The call is still running.".into(),
    }
}
