//! Everything that one store holds, a small context for each capability.

use std::sync::Arc;
use std::time::{Duration, Instant};

use wasmtime::component::ResourceTable;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use crate::cpu::CpuTime;
use crate::files::Files;
use crate::memory::MemoryCap;
use crate::network::Outbound;
use crate::{Grants, Journal, Services};

pub(crate) struct State {
    pub(crate) table: ResourceTable,
    pub(crate) wasi: WasiCtx,
    pub(crate) http: WasiHttpCtx,
    pub(crate) outbound: Outbound,
    pub(crate) files: Files,
    pub(crate) memory: MemoryCap,
    pub(crate) cpu: Arc<CpuTime>,
    pub(crate) cpu_limit: Duration,
    pub(crate) slice_start: Instant,
    pub(crate) journal: Journal,
    pub(crate) grants: Arc<Grants>,
    pub(crate) services: Option<Arc<dyn Services>>,
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl WasiHttpView for State {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { ctx: &mut self.http, table: &mut self.table, hooks: &mut self.outbound }
    }
}
