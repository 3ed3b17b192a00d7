//! Anthropic's Messages. Thinking blocks are bound to all that came before them, so every block goes back.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    ENDED_EARLY, Message, Prompt, Protocol, Reply, Tokens, ToolCall, append, items, schema, text_of,
};

/// The API has no default.
const MAX_TOKENS: u32 = 16_000;

pub(super) struct Anthropic;

impl Protocol for Anthropic {
    fn path(&self, _: &str) -> String {
        "messages".into()
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        [("anthropic-version", "2023-06-01".into())]
            .into_iter()
            .chain(key.map(|key| ("x-api-key", key.into())))
            .collect()
    }

    fn request(&self, model: &str, prompt: Prompt, max_output_tokens: Option<u32>) -> Value {
        let messages = prompt.history.iter().filter_map(|message| match message {
            Message::User(text) => Some(json!({"role": "user", "content": text})),
            // A turn may be empty, but a message may not.
            Message::Model(reply) => items(&reply.raw).next().map(|_| json!({"role": "assistant", "content": reply.raw})),
            Message::Results(results) => {
                let blocks = results.iter().map(|result| {
                    json!({"type": "tool_result", "tool_use_id": result.id, "content": result.content.to_string(),
                        "is_error": result.content["status"] != "success"})
                });
                Some(json!({"role": "user", "content": Value::from_iter(blocks)}))
            }
        });
        let tools = prompt.tools.iter().map(
            |tool| json!({"name": tool.name, "description": tool.description, "input_schema": schema::with_plain_keys(&tool.parameters)}),
        );
        json!({"model": model, "system": prompt.system, "messages": Value::from_iter(messages), "tools": Value::from_iter(tools),
            "max_tokens": max_output_tokens.unwrap_or(MAX_TOKENS), "stream": true,
            "cache_control": (!prompt.tools.is_empty()).then(|| json!({"type": "ephemeral"}))})
    }

    fn text(&self, event: &Value) -> String {
        text_of(&event["delta"]["text"]).into()
    }

    fn assemble(&self, events: Vec<Value>, _: &dyn Fn(usize) -> String) -> Result<Reply, String> {
        // Each block, and the text of its input.
        let mut blocks = BTreeMap::<Option<u64>, (Value, String)>::new();
        let (mut usage, mut reason) = (json!({}), None);
        for event in &events {
            let (index, delta) = (event["index"].as_u64(), &event["delta"]);
            match (text_of(&event["type"]), blocks.get_mut(&index)) {
                ("content_block_start", _) if event["content_block"].is_object() => {
                    blocks.insert(index, (event["content_block"].clone(), String::new()));
                }
                ("content_block_delta", Some((block, input))) => {
                    *input += text_of(&delta["partial_json"]);
                    for key in ["text", "thinking", "signature"] {
                        delta[key].as_str().into_iter().for_each(|piece| append(&mut block[key], piece));
                    }
                }
                _ => reason = delta["stop_reason"].as_str().or(reason),
            }
            // The later counts are totals so far.
            let counts = [&event["message"]["usage"], &event["usage"]]
                .into_iter()
                .filter_map(Value::as_object)
                .flatten();
            counts.filter(|(_, count)| count.is_u64()).for_each(|(key, count)| usage[key] = count.clone());
        }
        let (reason, mut calls, mut content) = (reason.ok_or(ENDED_EARLY)?, Vec::new(), Vec::new());
        for (mut block, input) in blocks.into_values() {
            if block["type"] == "tool_use" {
                let arguments = if input.is_empty() { block["input"].clone() } else { Value::from(&*input) };
                let parsed = serde_json::from_str(&input).ok().or(Some(arguments.clone()));
                block["input"] = parsed.filter(Value::is_object).unwrap_or(json!({}));
                calls.push(ToolCall {
                    id: text_of(&block["id"]).into(),
                    name: text_of(&block["name"]).into(),
                    arguments,
                });
            }
            // The API sends empty text blocks, but refuses them.
            if block["type"] != "text" || !text_of(&block["text"]).is_empty() {
                content.push(block);
            }
        }
        if reason == "refusal" {
            return Err("it refused to reply".into());
        }
        let input = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
        Ok(Reply {
            text: content.iter().map(|block| text_of(&block["text"])).collect(),
            calls,
            raw: content.into(),
            tokens: Tokens::counted(&usage, &input, &["output_tokens"]),
            is_cut: ["max_tokens", "model_context_window_exceeded"].contains(&reason),
        })
    }
}
