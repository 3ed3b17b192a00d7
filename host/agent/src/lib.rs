//! The agent loop: a model is offered the skills that suit a request, and calls them until it can answer.

mod endpoint;
pub mod eval;
mod model;
mod planner;
mod run;
mod selector;
mod skills;
mod summary;
pub mod tools;

pub use model::{Message, Model, OnText, Prompt, ProviderModel, Reply, Tokens, ToolCall, ToolResult};
pub use run::{Agent, CallRecord, Conversation, Event, Observer, RunResult, RunUsage, replay};
pub use selector::{Candidate, Progress, Search, Selector};
pub use skills::{MODEL_SKILLS, with_model_skills, with_planner};

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() }
}
