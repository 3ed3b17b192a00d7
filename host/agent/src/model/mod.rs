//! One tool-call protocol for every model, and an adapter for each provider's own.

mod anthropic;
mod chat;
mod gemini;
mod provider;
mod responses;
mod schema;

use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use skillcell::{CallResult, Error, SpanKind, Tracer, code};

pub use provider::ProviderModel;

use crate::tools::Tool;

/// A model's wish to call a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Pairs the call with its result.
    pub id: String,
    /// The tool.
    pub name: String,
    /// As the model gave them, which may be as text or broken. The pipeline sorts that out.
    pub arguments: Value,
}

/// What a model is told of one [`ToolCall`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    /// The call's id.
    pub id: String,
    /// The call's tool.
    pub name: String,
    /// An object whose `status` says how the call went.
    pub content: Value,
}

/// Tokens, as the provider counted them. Cached and reasoning tokens are included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Tokens {
    /// Read.
    pub input_tokens: u64,
    /// Written.
    pub output_tokens: u64,
}

impl Tokens {
    /// Both together.
    pub fn total(self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    /// The sums of these fields of a provider's `usage`.
    fn counted(usage: &Value, input: &[&str], output: &[&str]) -> Self {
        let sum =
            |keys: &[&str]| keys.iter().filter_map(|key| usage[key].as_u64()).fold(0, u64::saturating_add);
        Self { input_tokens: sum(input), output_tokens: sum(output) }
    }
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
    }
}

/// On the high side for English, and about right for JSON and Chinese.
pub(crate) const BYTES_PER_TOKEN: usize = 3;

/// One turn of a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// What it said.
    pub text: String,
    /// What it wants called.
    pub calls: Vec<ToolCall>,
    /// The turn in its protocol's own form. It is sent back as it is, since models reject anything else.
    pub raw: Value,
    /// What it cost. If this is left at zero, it is estimated.
    pub tokens: Tokens,
    /// Whether it was cut off by the limit on output tokens.
    pub is_cut: bool,
}

/// One entry of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Message {
    /// What the user asked.
    User(String),
    /// What the model replied.
    Model(Reply),
    /// A result for each of that reply's calls, in their order.
    Results(Vec<ToolResult>),
}

/// All that a model is given for one turn.
#[derive(Clone, Copy, Serialize)]
pub struct Prompt<'a> {
    /// The instructions.
    pub system: &'a str,
    /// The conversation so far.
    pub history: &'a [Message],
    /// What it may call.
    pub tools: &'a [Tool],
}

/// Hears a reply's text, piece by piece.
pub type OnText<'a> = &'a (dyn Fn(&str) + Send + Sync);

/// A model that can call tools. Implement this to bring your own.
#[async_trait::async_trait]
pub trait Model: Send + Sync {
    /// Its next turn.
    async fn reply(&self, prompt: Prompt<'_>, on_text: OnText<'_>) -> Result<Reply, Error>;

    /// Its provider's name and its own, for traces.
    fn names(&self) -> (&str, &str) {
        ("custom", "custom")
    }

    /// How many tokens its window holds.
    fn context_tokens(&self) -> u64 {
        8192
    }
}

/// A model, and the span under which its turns are recorded.
#[derive(Clone, Copy)]
pub(crate) struct Asker<'a> {
    pub(crate) model: &'a dyn Model,
    pub(crate) tracer: &'a Tracer,
}

impl Asker<'_> {
    /// One turn, with its cost known. Every use of a model comes through here.
    pub(crate) async fn ask(self, prompt: Prompt<'_>, on_text: OnText<'_>) -> Result<Reply, Error> {
        let (span, (provider, model)) = (self.tracer.child(SpanKind::Model), self.model.names());
        let mut reply = self.model.reply(prompt, on_text).await;
        let mut details = json!({"provider": provider, "model": model, "tools": Value::from_iter(prompt.tools.iter().map(|tool| &*tool.name))});
        if let Ok(reply) = &mut reply {
            if reply.tokens.total() == 0 {
                reply.tokens = Tokens { input_tokens: estimate(&prompt), output_tokens: estimate(&reply) };
            }
            (details["input_tokens"], details["output_tokens"]) =
                (reply.tokens.input_tokens.into(), reply.tokens.output_tokens.into());
        }
        // Each earlier message is in an earlier span.
        let outcome = reply.as_ref().map(|reply| json!(reply)).map_err(Clone::clone);
        span.end(
            json!(prompt.history.last()),
            CallResult::new(String::new(), String::new(), outcome),
            details,
        );
        reply
    }

    /// A question with no tools and no history, whose answer has to be whole.
    pub(crate) async fn ask_once(self, system: &str, question: String) -> Result<Reply, Error> {
        let reply =
            self.ask(Prompt { system, history: &[Message::User(question)], tools: &[] }, &|_| {}).await?;
        if reply.is_cut { Err(cut_off()) } else { Ok(reply) }
    }
}

pub(crate) fn cut_off() -> Error {
    Error::new(code::TOKEN_LIMIT, "the model's reply was cut off")
        .with_hint("raise `model.max_output_tokens` in the config, or the server's context size".to_owned())
}

pub(crate) fn estimate(value: &impl Serialize) -> u64 {
    (serde_json::to_vec(value).map_or(0, |json| json.len()) / BYTES_PER_TOKEN) as u64
}

/// A provider's wire format, as pure functions.
trait Protocol: Send + Sync {
    /// What follows the base URL.
    fn path(&self, model: &str) -> String;

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        Vec::from_iter(key.map(|key| ("authorization", format!("Bearer {key}"))))
    }

    fn request(&self, model: &str, prompt: Prompt, max_output_tokens: Option<u32>) -> Value;

    /// A field of the request to do without, if a 400 with this body says that the model has no use for it.
    fn refused_field(&self, _error: &str) -> Option<&'static str> {
        None
    }

    /// The words that one event of the stream adds.
    fn text(&self, event: &Value) -> String;

    /// The reply that all events make up, unless they end too soon. `new_id` names a call that has no id.
    fn assemble(&self, events: Vec<Value>, new_id: &dyn Fn(usize) -> String) -> Result<Reply, String>;
}

const ENDED_EARLY: &str = "its stream ended before the reply did";

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Adds a streamed piece to a string field.
fn append(field: &mut Value, piece: &str) {
    match field {
        Value::String(text) => text.push_str(piece),
        _ => *field = piece.into(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// JSON of any shape, made of the words that the protocols look for.
    fn event() -> impl Strategy<Value = Value> {
        const KEYS: &str = "choices|delta|message|tool_calls|function|arguments|name|id|index|finish_reason|usage|type|content_block|\
partial_json|text|stop_reason|response|output|item|content|candidates|parts|functionCall|finishReason";
        const WORDS: &str = "content_block_start|content_block_delta|tool_use|text|response.completed|function_call|message|STOP|\\[DONE\\]|\\{|";
        prop_oneof![WORDS.prop_map(Value::from), (0..2).prop_map(Value::from), Just(Value::Null)]
            .prop_recursive(6, 60, 6, |inner| {
                prop_oneof![
                    prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                    prop::collection::btree_map(KEYS, inner, 0..8).prop_map(|fields| json!(fields))
                ]
            })
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_stream_gives_an_error_or_a_reply_that_can_be_sent_back(mut events in prop::collection::vec(event(), 0..6), output in event()) {
            events.push(json!({"type": "response.completed", "response": {"output": output}, "delta": {"stop_reason": "end_turn"},
                "choices": [{"finish_reason": "stop", "delta": output}], "candidates": [{"finishReason": "STOP", "content": {"parts": output}}]}));
            for protocol in [&chat::Chat as &dyn Protocol, &responses::Responses, &anthropic::Anthropic, &gemini::Gemini] {
                events.iter().for_each(|event| drop(protocol.text(event)));
                let Ok(reply) = protocol.assemble(events.clone(), &|position| format!("id{position}")) else { continue };
                let results = reply.calls.iter().map(|call| ToolResult { id: call.id.clone(), name: call.name.clone(), content: json!({}) });
                let history = [Message::Model(reply.clone()), Message::Results(results.collect())];
                let prompt = Prompt { system: "", history: &history, tools: &[] };
                prop_assert!(protocol.request("model", prompt, None).is_object());
            }
        }
    }
}
