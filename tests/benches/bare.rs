//! The floor: Wasmtime tuned for fresh instances, with fuel on and no other check.

use wasmtime::component::{
    Component, ComponentExportIndex, ComponentType, InstancePre, Lift, Linker, ResourceTable,
};
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, Store};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

struct State(WasiCtx, ResourceTable);

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.0, table: &mut self.1 }
    }
}

/// Python's SDK imports HTTP, but no benchmark uses it.
impl wasmtime_wasi_http::WasiHttpView for State {
    fn http(&mut self) -> wasmtime_wasi_http::WasiHttpCtxView<'_> {
        unreachable!("a bare call makes no request")
    }
}

#[derive(Debug, ComponentType, Lift)]
#[component(record)]
#[allow(dead_code, reason = "only its type has to match")]
struct Failure {
    code: String,
    message: String,
    details: Option<String>,
}

pub struct Bare(InstancePre<State>, ComponentExportIndex);

impl Bare {
    pub fn new(wasm: &[u8]) -> wasmtime::Result<Self> {
        let mut pool = PoolingAllocationConfig::new();
        pool.table_elements(100_000)
            .max_core_instance_size(16 << 20)
            .max_component_instance_size(32 << 20)
            .pagemap_scan(Enabled::Auto)
            .linear_memory_keep_resident(8 << 20)
            .table_keep_resident(8 << 20);
        let engine = Engine::new(
            Config::new()
                .consume_fuel(true)
                .concurrency_support(false)
                .memory_guaranteed_dense_image_size(256 << 20)
                .allocation_strategy(pool),
        )?;
        let (component, mut linker) = (Component::from_binary(&engine, wasm)?, Linker::new(&engine));
        let mut host = linker.instance("skillcell:skill/host@0.1.0")?;
        ["log", "progress", "call", "checkpoint", "restore"]
            .into_iter()
            .try_for_each(|name| host.func_new(name, |_, _, _, _| Ok(())))?;
        wasmtime_wasi::p2::add_to_linker_sync(&mut linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_sync(&mut linker)?;
        Ok(Self(
            linker.instantiate_pre(&component)?,
            component.get_export_index(None, "run").expect("it is a skill"),
        ))
    }

    /// JSON text in and out, which nothing on the host parses.
    pub fn call(&self, input: &str) -> wasmtime::Result<String> {
        let mut store = Store::new(self.0.engine(), State(WasiCtx::builder().build(), ResourceTable::new()));
        store.set_fuel(u64::MAX)?;
        let instance = self.0.instantiate(&mut store)?;
        let run = instance.get_typed_func::<(&str,), (Result<String, Failure>,)>(&mut store, self.1)?;
        Ok(run.call(&mut store, (input,))?.0.expect("the skill succeeds"))
    }
}
