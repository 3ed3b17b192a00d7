//! Once per process: Wasmtime's settings, the pool and the linker.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use wasmtime::component::{Component, Linker};
use wasmtime::{Config, Enabled, PoolingAllocationConfig, WasmFeatures};

use crate::artifacts::Artifacts;
use crate::files::TmpRoot;
use crate::limits::{MAX_INSTANCES, MAX_MEMORIES, MAX_TABLE_ELEMENTS, MAX_TABLES};
use crate::state::State;
use crate::{Compiler, Digest, LoadError, Prepared, files, imports, network};

/// The cells that the pool holds. Past it, a call ends with [`Fault::Overloaded`](crate::Fault).
pub const MAX_CELLS: u32 = 1536;
/// Restoring dirty pages by copying beats faulting them in again, up to about this much.
const KEEP_RESIDENT: usize = 8 << 20;
/// Without the pagemap scan all of this is rewritten after every call, dirty or not.
const KEEP_RESIDENT_UNSCANNED: usize = 64 << 10;
/// Bounds idle memory to this many times [`KEEP_RESIDENT`].
const WARM_SLOTS: u32 = 32;
/// Python and JavaScript snapshots are sparse; past this size they would be copied, not mapped.
const DENSE_IMAGE_BYTES: u64 = 256 << 20;
/// Enough for Python to reach its own recursion limit first.
const GUEST_STACK_BYTES: usize = 2 << 20;
/// For host calls on top of a full guest stack. Overflowing this would abort the process.
const HOST_STACK_BYTES: usize = 2 << 20;

/// How to set an [`Engine`] up.
#[derive(Clone, Debug, Default)]
pub struct EngineOptions {
    /// Where compiled code is kept between runs. It is native code, so the folder must be private.
    pub cache_dir: Option<PathBuf>,
    /// Where components are compiled.
    pub compiler: Compiler,
    /// Skips the pool, which takes milliseconds to reserve and pays off only over many calls.
    pub on_demand: bool,
    /// Where cells' `/tmp` folders go, if not in the system's temporary folder.
    pub temp_dir: Option<PathBuf>,
}

/// Compiles components and holds what all their cells share.
pub struct Engine {
    engine: wasmtime::Engine,
    linker: Linker<State>,
    artifacts: Option<Artifacts>,
    compiler: Compiler,
    tmp: Arc<TmpRoot>,
    spares: Option<Arc<crate::spares::Spares>>,
}

/// Whether a limit on the address space leaves no room for the usual 4 GiB of it for each cell.
fn is_cramped() -> bool {
    rustix::process::getrlimit(rustix::process::Resource::As)
        .current
        .is_some_and(|limit| limit >> 33 < MAX_CELLS.into())
}

/// The settings that decide what code is accepted and how it is compiled.
pub(crate) fn config() -> Config {
    let mut config = Config::new();
    // No guest language needs these, and they are where most of Wasmtime's advisories lie.
    let unused = WasmFeatures::GC
        | WasmFeatures::FUNCTION_REFERENCES
        | WasmFeatures::EXCEPTIONS
        | WasmFeatures::THREADS
        | WasmFeatures::MEMORY64;
    config
        .wasm_features(unused, false)
        .concurrency_support(false)
        .consume_fuel(true)
        .max_wasm_stack(GUEST_STACK_BYTES)
        .async_stack_size(GUEST_STACK_BYTES + HOST_STACK_BYTES)
        .wasm_backtrace_max_frames(None)
        .generate_address_map(false)
        .native_unwind_info(false)
        .memory_guaranteed_dense_image_size(DENSE_IMAGE_BYTES);
    if is_cramped() {
        // Each access is then checked, and a memory that outgrows its room moves.
        config.memory_reservation(0).memory_reservation_for_growth(16 << 20).memory_guard_size(64 << 10);
    }
    config
}

fn pool() -> PoolingAllocationConfig {
    let scans = PoolingAllocationConfig::is_pagemap_scan_available()
        && std::env::var_os("SKILLCELL_PAGEMAP_SCAN").is_none_or(|value| value != "off");
    let keep_resident = if scans { KEEP_RESIDENT } else { KEEP_RESIDENT_UNSCANNED };
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(MAX_CELLS)
        .total_stacks(MAX_CELLS)
        .total_memories(MAX_CELLS)
        .total_tables(MAX_CELLS * 4)
        .total_core_instances(MAX_CELLS * MAX_INSTANCES)
        .max_core_instances_per_component(MAX_INSTANCES)
        .max_memories_per_component(MAX_MEMORIES)
        .max_memories_per_module(MAX_MEMORIES)
        .max_tables_per_component(MAX_TABLES)
        .max_tables_per_module(MAX_TABLES)
        .table_elements(MAX_TABLE_ELEMENTS)
        .max_core_instance_size(16 << 20)
        .max_component_instance_size(32 << 20)
        .max_unused_warm_slots(WARM_SLOTS)
        .pagemap_scan(if scans { Enabled::Auto } else { Enabled::No })
        .linear_memory_keep_resident(keep_resident)
        .table_keep_resident(keep_resident);
    pool
}

fn start(on_demand: bool) -> wasmtime::Result<(wasmtime::Engine, Linker<State>)> {
    let pooled = (!on_demand && !is_cramped())
        .then(|| wasmtime::Engine::new(config().allocation_strategy(pool())))
        .and_then(|engine| {
            engine
                .inspect_err(|error| tracing::info!("allocating cells on demand, with no pool: {error:#}"))
                .ok()
        });
    let engine = pooled.map_or_else(|| wasmtime::Engine::new(&config()), Ok)?;
    let mut linker = Linker::new(&engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    linker.allow_shadowing(true);
    files::link(&mut linker)?;
    network::link(&mut linker)?;
    imports::link(&mut linker)?;
    Ok((engine, linker))
}

impl Engine {
    /// Starts an engine, and removes `/tmp` folders that a crashed process left.
    pub fn new(options: EngineOptions) -> Result<Self, LoadError> {
        let (engine, linker) =
            start(options.on_demand).map_err(|error| LoadError::Engine(format!("{error:#}")))?;
        let artifacts = options.cache_dir.map(|dir| Artifacts::new(dir, &engine));
        let tmp = TmpRoot::new(&options.temp_dir.unwrap_or_else(std::env::temp_dir));
        Ok(Self {
            engine,
            linker,
            artifacts,
            compiler: options.compiler,
            tmp: Arc::new(tmp),
            spares: (!options.on_demand).then(Arc::default),
        })
    }

    /// The folder that holds every cell's `/tmp`. No grant may reach it.
    pub fn tmp_root(&self) -> &Path {
        self.tmp.shared_path()
    }

    /// Whether the cache has a file for this digest.
    pub fn is_cached(&self, digest: &Digest) -> bool {
        self.artifacts.as_ref().is_some_and(|artifacts| artifacts.path(digest).exists())
    }

    /// The component with this digest, if it was compiled before.
    pub fn load_cached(&self, digest: &Digest) -> Result<Option<Prepared>, LoadError> {
        let cached = self.artifacts.as_ref().and_then(|artifacts| artifacts.load(&self.engine, digest));
        cached.map(|component| self.prepare(&component)).transpose()
    }

    /// Compiles a component or a WASI preview 1 command, and caches the result.
    pub async fn compile(&self, wasm: Vec<u8>) -> Result<Prepared, LoadError> {
        let digest = Digest::of_code(&wasm);
        let artifact = self.compiler.compile(wasm).await?;
        if let Some(artifacts) = &self.artifacts {
            if let Err(error) = artifacts.store(&digest, &artifact) {
                tracing::warn!("compiled code could not be cached: {error}");
            } else if let Some(prepared) = self.load_cached(&digest)? {
                return Ok(prepared);
            }
        }
        #[allow(unsafe_code, reason = "loading native code")]
        // SAFETY: these bytes are what our own compiler has just produced.
        let component = unsafe { Component::deserialize(&self.engine, &artifact) };
        self.prepare(&component.map_err(LoadError::invalid)?)
    }

    fn prepare(&self, component: &Component) -> Result<Prepared, LoadError> {
        let instance = self.linker.instantiate_pre(component).map_err(LoadError::invalid)?;
        Ok(Prepared {
            instance,
            tmp: self.tmp.clone(),
            spares: self.spares.as_ref().map(Arc::downgrade).unwrap_or_default(),
        })
    }
}
