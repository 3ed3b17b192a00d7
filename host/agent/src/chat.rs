//! OpenAI-compatible Chat Completions, as Ollama, llama.cpp and vLLM serve it.

use std::time::Duration;

use reqwest::{Client, Url};
use serde_json::{Value, json};
use skillcell::{Catalog, ModelConfig};

use crate::tools::Tool;
use crate::{Message, Model, ModelError, Reply, ToolCall};

/// A local model on a CPU can need minutes for one turn.
const TIMEOUT: Duration = Duration::from_secs(600);
const MAX_QUOTED_BYTES: usize = 1000;

/// A model behind `BASE_URL/chat/completions`.
pub struct ChatModel {
    client: Client,
    url: Url,
    name: String,
    key: Option<String>,
}

impl ChatModel {
    /// Reaches the model through the catalogue's proxy and certificates.
    pub fn new(config: &ModelConfig, catalog: &Catalog) -> Result<Self, ModelError> {
        let base = config
            .base_url
            .as_deref()
            .ok_or_else(|| ModelError::Config("the config's `model` needs a `base_url`".into()))?;
        let url =
            format!("{}/chat/completions", base.trim_end_matches('/')).parse().ok().filter(Url::has_host);
        let url = url.ok_or_else(|| {
            ModelError::Config(format!("`{base}` is not a URL such as http://localhost:11434/v1"))
        })?;
        let key = config
            .api_key_env
            .as_deref()
            .map(|name| skillcell::read_secret(Some(name), None))
            .transpose()
            .map_err(ModelError::Config)?;
        Ok(Self {
            client: catalog.ambient_client(&url).map_err(ModelError::Config)?,
            url,
            name: config.name.clone(),
            key,
        })
    }

    async fn post(&self, body: &Value) -> Result<Value, String> {
        let describe = |error: reqwest::Error| {
            let causes =
                std::iter::successors(Some(&error as &dyn std::error::Error), |&error| error.source());
            causes.last().map(ToString::to_string).unwrap_or_default()
        };
        let request = self.client.post(self.url.clone()).timeout(TIMEOUT).json(body);
        let response = self
            .key
            .iter()
            .fold(request, reqwest::RequestBuilder::bearer_auth)
            .send()
            .await
            .map_err(describe)?;
        let (status, text) = (response.status(), response.text().await.map_err(describe)?);
        let message = serde_json::from_str(&text)
            .ok()
            .and_then(|mut json: Value| Some(json.pointer_mut("/choices/0/message")?.take()));
        message.filter(|message| status.is_success() && message.is_object()).ok_or_else(|| {
            let text = self.key.iter().fold(text, |text, key| text.replace(key, "***"));
            format!("it answered {status}: {}", &text[..text.floor_char_boundary(MAX_QUOTED_BYTES)])
        })
    }
}

/// llama.cpp turns each schema into a grammar, and refuses a `pattern` that is not anchored.
/// The pipeline still checks the input against the whole schema.
fn without_loose_patterns(schema: &mut Value) {
    match schema {
        Value::Object(fields) => fields.retain(|key, value| {
            without_loose_patterns(value);
            key != "pattern"
                || value.as_str().is_none_or(|pattern| pattern.starts_with('^') && pattern.ends_with('$'))
        }),
        Value::Array(items) => items.iter_mut().for_each(without_loose_patterns),
        _ => {}
    }
}

#[async_trait::async_trait]
impl Model for ChatModel {
    async fn reply(&self, system: &str, history: &[Message], tools: &[Tool]) -> Result<Reply, ModelError> {
        let messages = history.iter().map(|message| match message {
            Message::User(text) => json!({"role": "user", "content": text}),
            Message::Model(reply) => reply.raw.clone(),
            Message::Result { call_id, content } => {
                json!({"role": "tool", "tool_call_id": call_id, "content": content})
            }
        });
        let messages: Vec<_> =
            [json!({"role": "system", "content": system})].into_iter().chain(messages).collect();
        let mut body = json!({"model": self.name, "messages": messages});
        if !tools.is_empty() {
            let function = |tool: &Tool| {
                let mut parameters = tool.parameters.clone();
                without_loose_patterns(&mut parameters);
                json!({"type": "function", "function": {"name": tool.name, "description": tool.description, "parameters": parameters}})
            };
            body["tools"] = tools.iter().map(function).collect();
        }

        let mut raw = self
            .post(&body)
            .await
            .map_err(|reason| ModelError::Request { url: self.url.origin().ascii_serialization(), reason })?;
        let listed = raw
            .get_mut("tool_calls")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
            .filter(|call| call.is_object());
        let calls = listed.enumerate().map(|(index, call)| {
            // Some servers leave the id out, and then need one to pair the result with.
            let id = call["id"]
                .as_str()
                .filter(|id| !id.is_empty())
                .map_or_else(|| format!("call_{}_{index}", history.len()), Into::into);
            call["id"] = id.clone().into();
            let function = &call["function"];
            ToolCall {
                id,
                name: function["name"].as_str().unwrap_or_default().into(),
                arguments: function["arguments"].clone(),
            }
        });
        Ok(Reply { calls: calls.collect(), text: raw["content"].as_str().unwrap_or_default().into(), raw })
    }
}
