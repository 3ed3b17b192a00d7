//! OpenAI's Responses, which alone has tools together with reasoning. Nothing is stored with the provider.

use serde_json::{Value, json};

use super::{ENDED_EARLY, Message, Prompt, Protocol, Reply, Tokens, ToolCall, items, schema, text_of};

pub(super) struct Responses;

impl Protocol for Responses {
    fn path(&self, _: &str) -> String {
        "responses".into()
    }

    fn request(&self, model: &str, prompt: Prompt, max_output_tokens: Option<u32>) -> Value {
        let mut input = Vec::new();
        for message in prompt.history {
            match message {
                Message::User(text) => input.push(json!({"role": "user", "content": text})),
                Message::Model(reply) => input.extend(items(&reply.raw).cloned()),
                Message::Results(results) => input.extend(results.iter().map(
                    |result| json!({"type": "function_call_output", "call_id": result.id, "output": result.content.to_string()}),
                )),
            }
        }
        // Strict mode, the default, refuses any optional property.
        let tools = prompt.tools.iter().map(|tool| {
            let parameters = schema::plain(&tool.parameters);
            json!({"type": "function", "name": tool.name, "description": tool.description, "parameters": parameters, "strict": false})
        });
        json!({"model": model, "instructions": prompt.system, "input": input, "tools": Value::from_iter(tools),
            "max_output_tokens": max_output_tokens, "stream": true, "store": false, "include": ["reasoning.encrypted_content"]})
    }

    /// No list says which models reason.
    fn refused_field(&self, error: &str) -> Option<&'static str> {
        (error.to_lowercase().contains("encrypted") && error.contains("include")).then_some("include")
    }

    fn text(&self, event: &Value) -> String {
        let is_words =
            event["type"] == "response.output_text.delta" || event["type"] == "response.refusal.delta";
        if is_words { text_of(&event["delta"]).into() } else { String::new() }
    }

    fn assemble(&self, events: Vec<Value>, _: &dyn Fn(usize) -> String) -> Result<Reply, String> {
        let is_last =
            |event: &&Value| event["type"] == "response.completed" || event["type"] == "response.incomplete";
        let last = events.iter().find(is_last).ok_or(ENDED_EARLY)?;
        let mut output: Vec<_> = items(&last["response"]["output"]).cloned().collect();
        if output.is_empty() {
            let done = events.iter().filter(|event| event["type"] == "response.output_item.done");
            output.extend(done.map(|event| event["item"].clone()));
        }
        let of_type = |kind| output.iter().filter(move |item| item["type"] == kind);
        let calls = of_type("function_call").map(|item| ToolCall {
            id: text_of(&item["call_id"]).into(),
            name: text_of(&item["name"]).into(),
            arguments: item["arguments"].clone(),
        });
        let parts = of_type("message").flat_map(|message| items(&message["content"]));
        if last["response"]["incomplete_details"]["reason"] == "content_filter" {
            return Err("its content filter stopped the reply".into());
        }
        Ok(Reply {
            text: parts.map(|part| text_of(part.get("text").unwrap_or(&part["refusal"]))).collect(),
            calls: calls.collect(),
            tokens: Tokens::counted(&last["response"]["usage"], &["input_tokens"], &["output_tokens"]),
            is_cut: last["type"] == "response.incomplete",
            raw: output.into(),
        })
    }
}
