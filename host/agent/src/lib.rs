//! The agent loop: a model is offered the skills that suit a request, and calls them until it can answer.

mod chat;
mod model;
mod run;
mod selector;
pub mod tools;

pub use chat::ChatModel;
pub use model::{Message, Model, ModelError, Reply, ToolCall};
pub use run::{Agent, Answer, Observer, RunError};
pub use selector::{Candidate, Selector};
