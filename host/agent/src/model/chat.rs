//! OpenAI-compatible Chat Completions, as Ollama, llama.cpp and vLLM serve it.

use serde_json::{Value, json};

use super::{
    ENDED_EARLY, Message, Prompt, Protocol, Reply, Tokens, ToolCall, append, items, schema, text_of,
};

pub(super) struct Chat;

/// A tool call as its pieces come in.
#[derive(Default)]
struct Pieces {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    /// Fields of the server's own, such as a signature, which it wants back.
    others: serde_json::Map<String, Value>,
}

fn is_object(arguments: &str) -> bool {
    arguments.trim_end().ends_with('}') && serde_json::from_str::<serde::de::IgnoredAny>(arguments).is_ok()
}

/// Servers leave `index` or `id` out, or give every call the same, so no one field tells calls apart.
/// `first_open` is the first call that this piece can belong to.
fn add_piece(calls: &mut Vec<Pieces>, piece: &Value, first_open: usize) -> usize {
    let (index, id, name) =
        (piece["index"].as_u64(), text_of(&piece["id"]), text_of(&piece["function"]["name"]));
    let arguments = match &piece["function"]["arguments"] {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    };
    let same_index = |call: &Pieces| index.is_none() || call.index.is_none() || call.index == index;
    let by_id = calls.iter().rposition(|call| !id.is_empty() && call.id == id && same_index(call));
    let goes_on = |at: &usize| {
        let call = &calls[*at];
        let differs = |ours: &str, theirs: &str| !ours.is_empty() && !theirs.is_empty() && ours != theirs;
        let starts_anew =
            !arguments.trim().is_empty() || by_id.is_none() && !name.is_empty() && !call.name.is_empty();
        let is_another =
            differs(&call.id, id) || differs(&call.name, name) || *at < first_open && !name.is_empty();
        !(is_another || starts_anew && is_object(&call.arguments))
    };
    let at = by_id.or_else(|| calls.iter().rposition(same_index)).filter(goes_on).unwrap_or_else(|| {
        calls.push(Pieces { index, ..Pieces::default() });
        calls.len() - 1
    });
    let call = &mut calls[at];
    for (field, given) in [(&mut call.id, id), (&mut call.name, name)] {
        if field.is_empty() {
            *field = given.into();
        }
    }
    call.arguments += &arguments;
    let is_other = |key: &str| !["index", "id", "type", "function"].contains(&key);
    call.others.extend(piece.as_object().cloned().into_iter().flatten().filter(|(key, _)| is_other(key)));
    at
}

/// A server that does not stream sends one `message`.
fn delta(event: &Value) -> &Value {
    let choice = &event["choices"][0];
    choice.get("delta").unwrap_or(&choice["message"])
}

impl Protocol for Chat {
    fn path(&self, _: &str) -> String {
        "chat/completions".into()
    }

    fn request(&self, model: &str, prompt: Prompt, max_output_tokens: Option<u32>) -> Value {
        let mut messages = Vec::from_iter(
            (!prompt.system.is_empty()).then(|| json!({"role": "system", "content": prompt.system})),
        );
        for message in prompt.history {
            match message {
                Message::User(text) => messages.push(json!({"role": "user", "content": text})),
                Message::Model(reply) => messages.push(reply.raw.clone()),
                Message::Results(results) => messages.extend(results.iter().map(
                    |result| json!({"role": "tool", "tool_call_id": result.id, "content": result.content.to_string()}),
                )),
            }
        }
        let tools = prompt.tools.iter().map(|tool| {
            let parameters = schema::for_grammars(&tool.parameters);
            json!({"type": "function", "function": {"name": tool.name, "description": tool.description, "parameters": parameters}})
        });
        json!({"model": model, "messages": messages, "tools": Value::from_iter(tools), "max_tokens": max_output_tokens,
            "stream": true, "stream_options": {"include_usage": true}})
    }

    fn refused_field(&self, error: &str) -> Option<&'static str> {
        error.contains("stream_options").then_some("stream_options")
    }

    fn text(&self, event: &Value) -> String {
        text_of(&delta(event)["content"]).into()
    }

    fn assemble(&self, events: Vec<Value>, new_id: &dyn Fn(usize) -> String) -> Result<Reply, String> {
        let (mut raw, mut pieces) = (json!({"role": "assistant", "content": null}), Vec::new());
        for delta in events.iter().map(delta) {
            for (key, value) in delta.as_object().into_iter().flatten() {
                match (key.as_str(), value) {
                    ("role", _) | (_, Value::Null) => {}
                    ("tool_calls", _) => {
                        // Two named pieces in one event are two calls.
                        items(value)
                            .fold(0, |first_open, piece| add_piece(&mut pieces, piece, first_open) + 1);
                    }
                    (_, Value::String(piece)) => append(&mut raw[key], piece),
                    (_, Value::Array(more)) if raw[key].is_array() => {
                        raw[key].as_array_mut().into_iter().for_each(|list| list.extend(more.clone()))
                    }
                    _ => raw[key] = value.clone(),
                }
            }
        }
        let reason = events
            .iter()
            .map(|event| text_of(&event["choices"][0]["finish_reason"]))
            .rfind(|reason| !reason.is_empty());
        if let Some(reason) =
            reason.filter(|reason| ["abort", "error", "content_filter", "filter"].contains(reason))
        {
            return Err(format!("it stopped for the reason {reason}"));
        }
        let is_whole = |event: &Value| event == "[DONE]" || event["choices"][0]["message"].is_object();
        if reason.is_none() && !events.iter().any(is_whole) {
            return Err(ENDED_EARLY.into());
        }
        let (mut calls, mut echoed) = (Vec::<ToolCall>::new(), Vec::new());
        for (position, Pieces { mut id, name, arguments, others, .. }) in pieces.into_iter().enumerate() {
            if id.is_empty() || calls.iter().any(|call| call.id == id) {
                id = new_id(position);
            }
            // Servers parse the arguments in the history again, and fail on what they let through before.
            let valid = if is_object(&arguments) { &arguments } else { "{}" };
            let mut call = Value::Object(others);
            (call["id"], call["type"]) = (id.clone().into(), "function".into());
            call["function"] = json!({"name": if skillcell::is_valid_name(&name) { &name } else { "unknown" }, "arguments": valid});
            echoed.push(call);
            calls.push(ToolCall { id, name, arguments: arguments.into() });
        }
        if calls.is_empty() {
            append(&mut raw["content"], "")
        } else {
            raw["tool_calls"] = echoed.into()
        }
        let usage = events.iter().rev().map(|event| &event["usage"]).find(|usage| usage.is_object());
        let tokens =
            Tokens::counted(usage.unwrap_or(&Value::Null), &["prompt_tokens"], &["completion_tokens"]);
        Ok(Reply {
            text: text_of(&raw["content"]).into(),
            calls,
            raw,
            tokens,
            is_cut: reason == Some("length"),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::{Chat, Protocol};

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn calls_come_out_whole_however_the_server_labels_and_cuts_them(
            calls in prop::collection::vec(("[ab]", "[a-c{}\"é]{0,6}", 1..6usize), 1..5),
            indexes in 0..3, has_ids: bool, name_comes_last: bool,
        ) {
            let mut events = Vec::new();
            let expected: Vec<_> = calls.iter().map(|(name, text, _)| (name.clone(), json!({"x": text}).to_string())).collect();
            for (position, ((name, arguments), (_, _, size))) in expected.iter().zip(&calls).enumerate() {
                let letters: Vec<char> = arguments.chars().collect();
                let mut pieces: Vec<_> = letters.chunks(*size).map(|piece| json!({"arguments": String::from_iter(piece)})).collect();
                pieces.insert(if name_comes_last { pieces.len() } else { 0 }, json!({"name": name}));
                for (number, function) in pieces.into_iter().enumerate() {
                    let index = [json!(position), json!(0), Value::Null][indexes as usize].clone();
                    let id = (has_ids && number == 0).then(|| format!("id{position}"));
                    events.push(json!({"choices": [{"delta": {"tool_calls": [{"index": index, "id": id, "function": function}]}}]}));
                }
            }
            events.push("[DONE]".into());
            let reply = Chat.assemble(events, &|position| format!("id{position}")).unwrap();
            let found: Vec<_> = reply.calls.iter().map(|call| (call.name.clone(), call.arguments.as_str().unwrap().to_owned())).collect();
            prop_assert_eq!(found, expected);
        }
    }
}
