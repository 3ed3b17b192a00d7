//! One WebAssembly component call under limits and grants.
//!
//! Work is split three ways: an [`Engine`] is made once per process, a [`Prepared`] component once
//! per skill, and a [`Cell`] once per call. Nothing is parsed or compiled per call, and no instance
//! serves two calls.

mod artifacts;
mod cell;
mod compile;
mod cpu;
mod engine;
mod fault;
mod files;
mod imports;
mod journal;
mod lazy_table;
mod limits;
mod memory;
mod network;
mod prepared;
mod spares;
mod state;
mod stdio;
mod survey;
mod tape;
mod value;

pub use artifacts::write_atomically;
pub use cell::{Cell, Grants, Outcome, Usage};
pub use compile::{Compiler, MAX_COMPONENT_BYTES, componentize, serve_compile_request};
pub use engine::{Engine, EngineOptions, MAX_CELLS};
pub use fault::{Failure, Fault, LoadError};
pub use files::{Access, GrantedDir, Mask, Mount};
pub use imports::{Budget, Services};
pub use journal::{Denial, DenialKind, Journal, LogLevel, LogLine, Report};
pub use lazy_table::with_lazy_table;
pub use limits::Limits;
pub use network::{
    HostPattern, HttpError, Network, NetworkGrant, NetworkOptions, Placement, ResponseBody, Rule, RuleError,
    Secret, SecretUse, StandIn, Traffic,
};
pub use prepared::{Entry, Prepared};
pub use survey::{Digest, Function, Kind, Signature, Survey, with_schemas};
pub use tape::{Exchange, Tape};
pub use value::Type;
