//! The imports that are not WASI's own: `skillcell:skill/host` and `wasi:config/store`.

use std::time::Duration;

use wasmtime::StoreContextMut;
use wasmtime::component::{ComponentType, Lift, Linker, Lower};

use crate::state::State;
use crate::{Failure, Fault, Journal, LogLevel};

pub(crate) const HOST_INTERFACE: &str = "skillcell:skill/host@0.1.0";
/// Pre-release versions match only exactly, and published components use both.
pub(crate) const CONFIG_INTERFACES: [&str; 2] =
    ["wasi:config/store@0.2.0-draft", "wasi:config/store@0.2.0-rc.1"];
const MAX_PROGRESS_BYTES: usize = 1024;
const MAX_CHECKPOINT_BYTES: usize = 1 << 20;

/// Fuel and CPU time: what a parent has left for its child, or what the child spent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Budget {
    /// Instructions.
    pub fuel: u64,
    /// CPU time.
    pub cpu: Duration,
}

/// What a guest can ask of the program that runs it.
#[async_trait::async_trait]
pub trait Services: Send + Sync {
    /// The guest says how far it has come.
    fn progress(&self, done: f64, total: Option<f64>, message: &str);

    /// The guest calls another skill. Returns its JSON and what it spent of `budget`.
    async fn call(
        self: std::sync::Arc<Self>,
        skill: String,
        input: String,
        budget: Budget,
        journal: &Journal,
    ) -> (Result<String, Failure>, Budget);

    /// The guest saves state for a later attempt.
    async fn checkpoint(&self, state: String) -> Result<(), Fault>;

    /// The state that an earlier attempt saved.
    fn restore(&self) -> Option<String>;
}

#[derive(ComponentType, Lift, Lower)]
#[component(record)]
pub(crate) struct WitFailure {
    pub(crate) code: String,
    pub(crate) message: String,
    pub(crate) details: Option<String>,
}

impl From<Failure> for WitFailure {
    fn from(Failure { code, message, details }: Failure) -> Self {
        Self { code: code.unwrap_or_default(), message, details: details.map(|details| details.to_string()) }
    }
}

impl From<WitFailure> for Failure {
    fn from(WitFailure { code, message, details }: WitFailure) -> Self {
        let details = details.map(|text| serde_json::from_str(&text).unwrap_or(text.into()));
        Self { code: Some(code).filter(|code| !code.is_empty()), message, details }
    }
}

#[derive(Clone, Copy, ComponentType, Lift)]
#[component(enum)]
#[repr(u8)]
#[allow(dead_code, reason = "only the guest makes these")]
enum WitLevel {
    #[component(name = "debug")]
    Debug,
    #[component(name = "info")]
    Info,
    #[component(name = "warn")]
    Warn,
    #[component(name = "error")]
    Error,
}

#[derive(ComponentType, Lower)]
#[component(variant)]
#[allow(dead_code, reason = "values held in memory can't fail to be read")]
enum ConfigError {
    #[component(name = "upstream")]
    Upstream(String),
    #[component(name = "io")]
    Io(String),
}

type Context<'a> = StoreContextMut<'a, State>;

async fn call(
    mut store: Context<'_>,
    skill: String,
    input: String,
) -> wasmtime::Result<Result<String, WitFailure>> {
    let state = store.data();
    let services =
        state.services.clone().ok_or_else(|| wasmtime::format_err!("no skill can be called here"))?;
    let budget = Budget { fuel: store.get_fuel()?, cpu: state.cpu_limit.saturating_sub(state.cpu.get()) };
    let journal = state.journal.clone();
    let (result, spent) = services.call(skill, input, budget, &journal).await;
    store.data().cpu.add(spent.cpu);
    store.set_fuel(budget.fuel.saturating_sub(spent.fuel))?;
    if spent.fuel >= budget.fuel {
        return Err(Fault::Fuel.into());
    }
    if spent.cpu >= budget.cpu {
        return Err(Fault::Cpu.into());
    }
    Ok(result.map_err(Into::into))
}

pub(crate) fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    let mut host = linker.instance(HOST_INTERFACE)?;
    host.func_wrap("log", |store: Context, (level, message): (WitLevel, String)| {
        let level = [LogLevel::Debug, LogLevel::Info, LogLevel::Warn, LogLevel::Error][level as usize];
        store.data().journal.log(level, &message);
        Ok(())
    })?;
    host.func_wrap("progress", |store: Context, (done, total, message): (f64, Option<f64>, String)| {
        if let Some(services) = &store.data().services {
            services.progress(done, total, &message[..message.floor_char_boundary(MAX_PROGRESS_BYTES)]);
        }
        Ok(())
    })?;
    host.func_wrap_async("call", |store: Context, (skill, input): (String, String)| {
        Box::new(async move { Ok((call(store, skill, input).await?,)) })
    })?;
    host.func_wrap_async("checkpoint", |store: Context, (state,): (String,)| {
        let services = store.data().services.clone();
        Box::new(async move {
            wasmtime::ensure!(state.len() <= MAX_CHECKPOINT_BYTES, "a checkpoint may hold at most 1 MiB");
            if let Some(services) = services {
                services.checkpoint(state).await?;
            }
            Ok(())
        })
    })?;
    host.func_wrap("restore", |store: Context, (): ()| {
        Ok((store.data().services.as_ref().and_then(|services| services.restore()),))
    })?;

    for name in CONFIG_INTERFACES {
        let mut config = linker.instance(name)?;
        config.func_wrap("get", |store: Context, (key,): (String,)| {
            Ok((Ok::<_, ConfigError>(store.data().grants.config.get(&key).cloned()),))
        })?;
        config.func_wrap("get-all", |store: Context, (): ()| {
            Ok((Ok::<_, ConfigError>(Vec::from_iter(store.data().grants.config.clone())),))
        })?;
    }
    Ok(())
}
