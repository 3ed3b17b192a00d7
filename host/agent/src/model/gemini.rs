//! Google's `generateContent`. Each part goes back with its thought signature, and parallel calls in one message.

use serde_json::{Value, json};

use super::{ENDED_EARLY, Message, Prompt, Protocol, Reply, Tokens, ToolCall, items, schema, text_of};

pub(super) struct Gemini;

fn parts(event: &Value) -> impl Iterator<Item = &Value> {
    items(&event["candidates"][0]["content"]["parts"])
}

impl Protocol for Gemini {
    fn path(&self, model: &str) -> String {
        format!("models/{}:streamGenerateContent?alt=sse", model.trim_start_matches("models/"))
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        Vec::from_iter(key.map(|key| ("x-goog-api-key", key.into())))
    }

    fn request(&self, _: &str, prompt: Prompt, max_output_tokens: Option<u32>) -> Value {
        let (mut contents, mut last_turn) = (Vec::new(), &Value::Null);
        for message in prompt.history {
            let (role, parts) = match message {
                Message::User(text) => ("user", json!([{"text": text}])),
                Message::Model(reply) => {
                    last_turn = &reply.raw;
                    ("model", reply.raw.clone())
                }
                Message::Results(results) => {
                    let calls = items(last_turn).filter_map(|part| part.get("functionCall"));
                    let responses = results.iter().zip(calls).map(|(result, call)| {
                        let mut response = json!({"name": result.name, "response": result.content});
                        // An id of our own making would match no call.
                        call.get("id").into_iter().for_each(|id| response["id"] = id.clone());
                        json!({"functionResponse": response})
                    });
                    ("user", responses.collect())
                }
            };
            contents.extend(items(&parts).next().map(|_| json!({"role": role, "parts": parts})));
        }
        let functions = prompt.tools.iter().map(
            |tool| json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": schema::plain(&tool.parameters)}),
        );
        json!({
            "systemInstruction": (!prompt.system.is_empty()).then(|| json!({"parts": [{"text": prompt.system}]})),
            "contents": contents,
            "tools": (!prompt.tools.is_empty()).then(|| json!([{"functionDeclarations": Value::from_iter(functions)}])),
            "generationConfig": max_output_tokens.map(|tokens| json!({"maxOutputTokens": tokens})),
        })
    }

    fn text(&self, event: &Value) -> String {
        parts(event).filter(|part| part["thought"] != true).map(|part| text_of(&part["text"])).collect()
    }

    fn assemble(&self, events: Vec<Value>, new_id: &dyn Fn(usize) -> String) -> Result<Reply, String> {
        let reason = events.iter().find_map(|event| {
            event["candidates"][0]["finishReason"]
                .as_str()
                .or(event["promptFeedback"]["blockReason"].as_str())
        });
        let reason = reason.ok_or(ENDED_EARLY)?;
        if !["STOP", "MAX_TOKENS", "CONTINUATION"].contains(&reason) {
            return Err(format!("it stopped for the reason {reason}"));
        }
        let kept = || events.iter().flat_map(parts).filter(|part| **part != json!({"text": ""}));
        let calls =
            kept().filter_map(|part| part.get("functionCall")).enumerate().map(|(position, call)| ToolCall {
                id: call["id"].as_str().map_or_else(|| new_id(position), Into::into),
                name: text_of(&call["name"]).into(),
                arguments: call.get("args").cloned().unwrap_or(json!({})),
            });
        let usage = events.iter().rev().find_map(|event| event.get("usageMetadata")).unwrap_or(&Value::Null);
        Ok(Reply {
            text: events.iter().map(|event| self.text(event)).collect(),
            calls: calls.collect(),
            raw: kept().cloned().collect(),
            tokens: Tokens::counted(
                usage,
                &["promptTokenCount"],
                &["candidatesTokenCount", "thoughtsTokenCount"],
            ),
            is_cut: reason != "STOP",
        })
    }
}
