//! The keys that the agent reads: `selector`, `model` and `agent`.

use std::num::NonZeroU32;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::source::Either;

/// The `selector` key.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SelectorConfig {
    /// How many skills a model is offered at first.
    pub top_k: usize,
    /// The model that matches by meaning.
    pub embedding: Embedding,
}

impl Default for SelectorConfig {
    fn default() -> Self {
        Self { top_k: 8, embedding: Embedding::None }
    }
}

/// Where vectors come from.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Option<Either<String, EmbeddingKeys>>")]
#[allow(missing_docs, reason = "docs/search.md is the reference")]
pub enum Embedding {
    None,
    /// A Hugging Face repository; the default one if it is not named.
    Hub(Option<String>),
    Folder(std::path::PathBuf),
    Endpoint {
        base_url: String,
        name: String,
        api_key_env: Option<String>,
    },
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct EmbeddingKeys {
    model: Option<String>,
    folder: Option<std::path::PathBuf>,
    base_url: Option<String>,
    name: Option<String>,
    api_key_env: Option<String>,
}

impl TryFrom<Option<Either<String, EmbeddingKeys>>> for Embedding {
    type Error = &'static str;

    fn try_from(written: Option<Either<String, EmbeddingKeys>>) -> Result<Self, Self::Error> {
        const FORMS: &str = "`embedding` is `none`, `local`, `{model: OWNER/NAME}`, `{folder: PATH}` or \
                             `{base_url: URL, name: MODEL}`";
        let keys = match written {
            None => return Ok(Self::None),
            Some(Either::Short(word)) if word == "none" => return Ok(Self::None),
            Some(Either::Short(word)) if word == "local" => return Ok(Self::Hub(None)),
            Some(Either::Short(url)) if url.contains("://") => {
                EmbeddingKeys { base_url: Some(url), ..EmbeddingKeys::default() }
            }
            Some(Either::Short(_)) => return Err(FORMS),
            Some(Either::Long(keys)) => keys,
        };
        match (keys.model, keys.folder, keys.base_url, keys.name, keys.api_key_env) {
            (Some(model), None, None, None, None) => Ok(Self::Hub(Some(model))),
            (None, Some(folder), None, None, None) => Ok(Self::Folder(folder)),
            (None, None, Some(base_url), name, api_key_env) => {
                Ok(Self::Endpoint { base_url, name: name.unwrap_or_default(), api_key_env })
            }
            _ => Err(FORMS),
        }
    }
}

/// The `model` key.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs, reason = "docs/models.md is the reference")]
pub struct ModelConfig {
    #[serde(default)]
    pub provider: Provider,
    pub base_url: Option<String>,
    pub name: String,
    pub api_key_env: Option<String>,
    pub context_tokens: Option<NonZeroU32>,
    pub max_output_tokens: Option<NonZeroU32>,
    pub max_retry_wait_ms: Option<u64>,
    #[serde(default)]
    pub options: Map<String, Value>,
}

/// The protocol that a model speaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Provider {
    /// Chat Completions, as Ollama, llama.cpp and vLLM serve it.
    #[default]
    OpenaiCompatible,
    /// OpenAI's Responses.
    Openai,
    /// Anthropic's Messages.
    Anthropic,
    /// Google's `generateContent`.
    Gemini,
}

/// The `agent` key: the limits of one request.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs, reason = "docs/agent.md is the reference")]
pub struct AgentConfig {
    pub max_steps: u32,
    pub max_tokens: u64,
    pub timeout_ms: u32,
    pub max_parallel: std::num::NonZeroU16,
    pub time_zone: Option<String>,
}

impl Default for AgentConfig {
    fn default() -> Self {
        Self {
            max_steps: 20,
            max_tokens: 500_000,
            // A local model on a CPU can need minutes for one turn.
            timeout_ms: 1_200_000,
            max_parallel: std::num::NonZeroU16::MIN.saturating_add(7),
            time_zone: None,
        }
    }
}
