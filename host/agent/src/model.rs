//! What the loop needs of a model, whatever protocol it speaks.

use serde_json::Value;

use crate::tools::Tool;

/// A model's wish to call a tool.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    /// Pairs the call with its result.
    pub id: String,
    /// The tool.
    pub name: String,
    /// As the model gave them, which may be as text or broken. The pipeline sorts that out.
    pub arguments: Value,
}

/// One turn of a model.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    /// What it said.
    pub text: String,
    /// What it wants called.
    pub calls: Vec<ToolCall>,
    /// The turn in its protocol's own form. It is sent back as it is, since models reject anything else.
    pub raw: Value,
}

/// One entry of a conversation.
#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    /// What the user asked.
    User(String),
    /// What the model replied.
    Model(Reply),
    /// The result of a [`ToolCall`].
    Result {
        /// The call's id.
        call_id: String,
        /// The result, as JSON.
        content: String,
    },
}

/// Why a model gave no reply.
#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    /// The config does not say enough to reach it.
    #[error("{0}")]
    Config(String),
    /// It could not be reached, refused the request, or answered with something else than a reply.
    #[error("the model at {url} failed: {reason}")]
    Request {
        /// Its address.
        url: String,
        /// What happened.
        reason: String,
    },
}

/// A model that can call tools.
#[async_trait::async_trait]
pub trait Model: Send + Sync {
    /// Its next turn.
    async fn reply(&self, system: &str, history: &[Message], tools: &[Tool]) -> Result<Reply, ModelError>;
}
