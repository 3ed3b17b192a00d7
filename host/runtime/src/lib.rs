//! Runs an LLM agent's skills so that none of them has to be trusted.
//!
//! Each call gets a fresh WebAssembly cell with a CPU budget, a memory cap, a private `/tmp` and only
//! the folders and hosts that it was granted. Start at [`Host`].

mod builder;
mod config;
mod diff;
mod error;
mod execute;
mod graph;
mod host;
mod jobs;
pub mod manifest;
mod pipeline;
mod query;
mod registry;
mod reload;
mod request;
mod result;
mod rollout;
mod schema;
mod size;
mod source;
mod store;
mod suggest;
mod template;
mod trace;

pub use builder::Builder;
pub use config::{
    AgentConfig, Approval, Config, ConsulConfig, DatabaseConfig, DirGrant, Embedding, Home, ModelConfig,
    NetworkConfig, Provider, RegistryConfig, SecretConfig, SelectorConfig, ServerConfig, ServiceConfig,
    TokenConfig, TracesConfig, expand_tilde, read_secret,
};
pub use diff::Change;
pub use error::{Error, FieldError, code, root_cause};
pub use execute::{Call, Instructions, NativeSkill, retry_after};
pub use host::Host;
pub use jobs::{InDoubt, Job};
pub use manifest::{Implementation, ImplementationType, Manifest, Quota, Tier, is_valid_name};
pub use query::Query;
pub use registry::{Bundled, Catalog, LoadEvent, OnLoad, Origin, REPLACED_FILE, Skill};
pub use request::{Caller, Context, OnProgress, Progress, Request, new_secret_id, new_trace_id};
pub use result::{CallResult, Status, Usage, Waiting};
pub use rollout::{Rollout, RolloutMode, RolloutState, RolloutStatus, Start};
pub use schema::Shape;
pub use serde_json::{Value, json};
pub use skillcell_sandbox::{
    Access, Compiler, Denial, DenialKind, LogLevel, LogLine, StandIn, serve_compile_request,
};
pub use source::{Problem, Source, one_or_many, unknown};
pub use store::{Bucket, JobState, Runs, SpanFilter, StoredRun};
pub use suggest::did_you_mean;
pub use tokio_util::sync::CancellationToken;
pub use trace::{Compared, Payload, Replay, Replayed, SPAN_TARGET, Span, SpanKind, Tracer};

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() }
}
