//! Once per call: a new store and instance, run under its limits and then dropped.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use wasmtime::Store;
use wasmtime::component::{Instance, ResourceTable, Val};
use wasmtime_wasi::p2::pipe::MemoryInputPipe;
use wasmtime_wasi::{I32Exit, WasiCtx};
use wasmtime_wasi_http::WasiHttpCtx;

use crate::cpu::{self, CpuTime, YieldInHostCalls};
use crate::files::Files;
use crate::imports::WitFailure;
use crate::limits::{MAX_GUEST_HANDLES, MAX_HOST_HANDLES, MAX_HTTP_HEAD_BYTES, MAX_RANDOM_BYTES};
use crate::memory::MemoryCap;
use crate::network::Outbound;
use crate::prepared::Convention;
use crate::spares::Spare;
use crate::state::State;
use crate::stdio::Sink;
use crate::{Entry, Failure, Fault, Journal, Limits, LogLevel, Mount, NetworkGrant, Services};

/// After so many slow instantiations in a row, a component gets spare instances.
const SLOW_STARTS: u8 = 3;

/// What a cell can reach. The default is nothing but its own `/tmp`.
#[derive(Default)]
pub struct Grants {
    /// Folders.
    pub mounts: Vec<Mount>,
    /// Hosts, and the secrets to send them.
    pub network: Arc<NetworkGrant>,
    /// The values that `wasi:config` returns.
    pub config: BTreeMap<String, String>,
}

/// One call, about to run.
pub struct Cell {
    /// What it may use.
    pub limits: Limits,
    /// What it can reach.
    pub grants: Arc<Grants>,
    /// When it ends, even if it is only waiting.
    pub deadline: Instant,
    /// Ends it early. Dropping the future of [`Cell::run`] does too.
    pub cancel: Option<CancellationToken>,
    /// Takes its logs and denials.
    pub journal: Journal,
    /// Serves its `progress`, `call` and `checkpoint`.
    pub services: Option<Arc<dyn Services>>,
}

/// What a cell used, with the fuel and CPU time of the skills that it called.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// Instructions.
    pub fuel: u64,
    /// CPU time.
    pub cpu: Duration,
    /// The most memory that it held.
    pub peak_memory_bytes: u64,
}

/// How a cell ended.
#[derive(Debug)]
pub struct Outcome {
    /// Its output.
    pub result: Result<Value, Fault>,
    /// What it used.
    pub usage: Usage,
}

enum Arguments {
    Json(String),
    Typed(Vec<Val>),
}

enum Returned {
    Json(String),
    Failure(WitFailure),
    Exit(i32),
    Typed(Option<Val>),
}

impl Cell {
    /// Calls `entry` in a fresh instance.
    pub async fn run(self, entry: &Arc<Entry>, input: &Value) -> Outcome {
        let arguments = match &entry.convention {
            Convention::Typed(signature) => {
                signature.arguments(input).map(Arguments::Typed).map_err(Fault::InvalidInput)
            }
            _ => serde_json::to_string(input)
                .map(Arguments::Json)
                .map_err(|error| Fault::Internal(error.to_string())),
        };
        let outcome = match arguments {
            Ok(arguments) => cpu::schedule(self.live(entry.clone(), arguments)).await,
            Err(fault) => Err(fault),
        };
        outcome.unwrap_or_else(|fault| Outcome { result: Err(fault), usage: Usage::default() })
    }

    /// For a command, `stdin` is its input, and its stdout is returned.
    pub(crate) fn wasi(
        &self,
        entry: &Entry,
        stdin: Option<&mut String>,
    ) -> (WasiCtx, Option<Arc<Mutex<Vec<u8>>>>) {
        let mut wasi = WasiCtx::builder();
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false).max_random_size(MAX_RANDOM_BYTES);
        crate::tape::attach(&mut wasi, &self.journal);
        wasi.stderr(Sink::Log(self.journal.clone(), LogLevel::Stderr));
        let mut stdout = None;
        if let (Convention::Command { name }, Some(json)) = (&entry.convention, stdin) {
            let bytes = stdout.insert(Arc::<Mutex<Vec<u8>>>::default()).clone();
            wasi.arg(name).stdin(MemoryInputPipe::new(std::mem::take(json)));
            wasi.stdout(Sink::Result { bytes, limit: self.limits.output_bytes });
        } else {
            wasi.stdout(Sink::Log(self.journal.clone(), LogLevel::Stdout));
        }
        (wasi.build(), stdout)
    }

    async fn live(mut self, entry: Arc<Entry>, mut arguments: Arguments) -> Outcome {
        let (wasi, stdout) =
            self.wasi(&entry, if let Arguments::Json(json) = &mut arguments { Some(json) } else { None });
        let is_slow = entry.slow_starts.load(Relaxed) >= SLOW_STARTS
            && entry.takes_spares.load(Relaxed)
            && self.grants.config.is_empty();
        let spares = is_slow.then(|| entry.prepared.spares.upgrade()).flatten();
        let (running, spare) = spares.as_ref().map(|spares| spares.start(&entry, &self.limits)).unzip();
        let cpu = Arc::<CpuTime>::default();
        let state = self.state(&entry, wasi, cpu.clone());
        let (mut store, made) = match spare.flatten() {
            Some(Spare { mut store, instance, fuel, cpu: spent, .. }) => {
                *store.data_mut() = State {
                    memory: MemoryCap::new(self.limits.memory_bytes).having(store.data().memory.peak()),
                    ..state
                };
                cpu.add(spent);
                (store, Some((instance, fuel)))
            }
            None => (store(&entry, state), None),
        };
        // One copy out of the guest is bounded by the guest's own size. No import keeps a large one.
        store.set_hostcall_fuel(self.limits.memory_bytes.try_into().unwrap_or(usize::MAX));
        let returned = {
            let guest = pin!(invoke(&mut store, &entry, made, arguments, self.limits.fuel));
            cpu::metered(guest, &cpu, self.limits.cpu, self.deadline, self.cancel.as_ref()).await
        };
        let usage = Usage {
            fuel: self.limits.fuel.saturating_sub(store.get_fuel().unwrap_or(0)),
            cpu: cpu.get(),
            peak_memory_bytes: store.data().memory.peak(),
        };
        drop(running);
        match &spares {
            Some(spares) => spares.replace(&entry, store),
            None => drop(store),
        }
        let stdout = stdout.map(|bytes| std::mem::take(&mut *bytes.lock()));
        Outcome { result: returned.and_then(|returned| self.conclude(returned, stdout)), usage }
    }

    pub(crate) fn state(&mut self, entry: &Entry, wasi: WasiCtx, cpu: Arc<CpuTime>) -> State {
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_HOST_HANDLES);
        let mut http = WasiHttpCtx::new();
        http.set_field_size_limit(MAX_HTTP_HEAD_BYTES);
        State {
            table,
            wasi,
            http,
            outbound: Outbound::new(self.grants.network.clone(), &self.limits, self.journal.clone()),
            files: Files::new(entry.prepared.tmp.clone(), &self.limits),
            memory: MemoryCap::new(self.limits.memory_bytes),
            cpu,
            cpu_limit: self.limits.cpu,
            slice_start: Instant::now(),
            journal: self.journal.clone(),
            grants: self.grants.clone(),
            services: self.services.take(),
        }
    }

    fn conclude(
        &self,
        returned: wasmtime::Result<Returned>,
        stdout: Option<Vec<u8>>,
    ) -> Result<Value, Fault> {
        let returned = returned.or_else(|error| match error.downcast_ref::<I32Exit>() {
            Some(exit) => Ok(Returned::Exit(exit.0)),
            None => Err(Fault::from_trap(&error, &self.journal.last_words())),
        })?;
        let fits =
            |bytes: usize| if bytes as u64 > self.limits.output_bytes { Err(Fault::Output) } else { Ok(()) };
        match (returned, stdout) {
            (Returned::Json(json), _) => {
                fits(json.len())?;
                serde_json::from_str(&json).map_err(|error| Fault::InvalidOutput(error.to_string()))
            }
            (Returned::Failure(failure), _) => {
                fits(
                    failure.code.len()
                        + failure.message.len()
                        + failure.details.as_ref().map_or(0, String::len),
                )?;
                Err(Fault::Failed(failure.into()))
            }
            (Returned::Typed(value), _) => crate::value::output(value).map_err(Fault::Failed),
            (Returned::Exit(0), Some(stdout)) => Ok(serde_json::from_slice(&stdout).unwrap_or_else(|_| {
                let text = String::from_utf8_lossy(&stdout);
                text.strip_suffix('\n').unwrap_or(&text).into()
            })),
            (Returned::Exit(_), Some(_)) => {
                let said = self.journal.last_words();
                let message = if said.is_empty() { "the command exited with an error".into() } else { said };
                Err(Fault::Failed(Failure { code: None, message, details: None }))
            }
            (Returned::Exit(_), None) => Err(Fault::Crashed(
                format!("it exited without a result\n{}", self.journal.last_words()).trim().into(),
            )),
        }
    }
}

pub(crate) fn store(entry: &Entry, state: State) -> Store<State> {
    let mut store = Store::new(entry.prepared.instance.engine(), state);
    store.limiter(|state| &mut state.memory);
    store.call_hook_async(YieldInHostCalls);
    store.set_max_component_handles(MAX_GUEST_HANDLES);
    store
}

pub(crate) async fn instantiate(
    store: &mut Store<State>,
    entry: &Entry,
    fuel: u64,
) -> wasmtime::Result<Instance> {
    store.set_fuel(fuel)?;
    store.fuel_async_yield_interval(Some(cpu::YIELD_FUEL))?;
    let started = store.data().slice_start;
    let instance = entry.prepared.instance.instantiate_async(store).await?;
    // Written only when it changes, as every core reads it.
    let before = entry.slow_starts.load(Relaxed);
    let after = if started.elapsed() < crate::spares::SLOW { 0 } else { (before + 1).min(SLOW_STARTS) };
    if after != before {
        entry.slow_starts.store(after, Relaxed);
    }
    Ok(instance)
}

/// Instantiation is in here because start functions are guest code too. `made` is an instance that was made ahead, with
/// the fuel that that took.
async fn invoke(
    store: &mut Store<State>,
    entry: &Entry,
    made: Option<(Instance, u64)>,
    arguments: Arguments,
    fuel: u64,
) -> wasmtime::Result<Returned> {
    let instance = match made {
        Some((instance, spent)) => store.set_fuel(fuel - spent).map(|()| instance)?,
        None => instantiate(store, entry, fuel).await?,
    };
    let func =
        instance.get_func(&mut *store, entry.index).ok_or_else(|| wasmtime::format_err!("not a function"))?;
    Ok(match (&entry.convention, arguments) {
        (Convention::Skill, Arguments::Json(json)) => {
            let run = func.typed::<(&str,), (Result<String, WitFailure>,)>(&*store)?;
            run.call_async(store, (&json,)).await?.0.map_or_else(Returned::Failure, Returned::Json)
        }
        (Convention::Command { .. }, _) => {
            let run = func.typed::<(), (Result<(), ()>,)>(&*store)?;
            Returned::Exit(run.call_async(store, ()).await?.0.is_err().into())
        }
        (Convention::Typed(signature), Arguments::Typed(arguments)) => {
            let mut result = signature.result.as_ref().map(|_| Val::Bool(false));
            func.call_async(store, &arguments, result.as_mut_slice()).await?;
            Returned::Typed(result)
        }
        _ => Returned::Json(func.typed::<(), (String,)>(&*store)?.call_async(store, ()).await?.0),
    })
}
