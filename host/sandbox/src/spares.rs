//! A few never-used instances of components that are slow to instantiate, such as Python's. They are made while
//! nothing else runs, with no grants, and each serves one call like any other instance.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use wasmtime::Store;
use wasmtime::component::Instance;
use wasmtime_wasi::WasiCtx;

use crate::cpu::{self, CpuTime};
use crate::state::State;
use crate::{Cell, Entry, Journal, Limits};

/// Below this, handing the work to another thread costs as much as it saves.
pub(crate) const SLOW: Duration = Duration::from_micros(50);
const MAX_SPARES: usize = 8;
/// A start function that takes more is run only for a call that pays for it.
const MAX_CPU: Duration = Duration::from_millis(20);

pub(crate) struct Spare {
    entry: Weak<Entry>,
    pub(crate) store: Store<State>,
    pub(crate) instance: Instance,
    /// What it took to make, which its call is charged.
    pub(crate) fuel: u64,
    pub(crate) cpu: Duration,
}

#[derive(Default)]
pub(crate) struct Spares {
    /// The oldest first.
    ready: Mutex<VecDeque<Spare>>,
    is_making: AtomicBool,
    /// How many cells of slow components are running.
    running: AtomicUsize,
}

/// Counts one such cell.
pub(crate) struct Running<'a>(&'a Spares);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, Relaxed);
    }
}

impl Spares {
    /// With an instance of `entry`, if there is one that its limits cover.
    pub(crate) fn start(&self, entry: &Arc<Entry>, limits: &Limits) -> (Running<'_>, Option<Spare>) {
        self.running.fetch_add(1, Relaxed);
        let fits = |spare: &Spare| {
            spare.entry.as_ptr() == Arc::as_ptr(entry)
                && spare.fuel < limits.fuel
                && spare.store.data().memory.peak() <= limits.memory_bytes
        };
        let mut ready = self.ready.lock();
        (Running(self), ready.iter().position(fits).and_then(|index| ready.remove(index)))
    }

    /// Resets a used store and makes the next instance, off the caller's thread, unless the host is busy.
    pub(crate) fn replace(self: &Arc<Self>, entry: &Arc<Entry>, mut used: Store<State>) {
        let Ok(background) = cpu::background() else { return };
        if self.running.load(Relaxed) > 0 || self.is_making.swap(true, Relaxed) {
            return;
        }
        // Its files and connections go before its call returns.
        let mut cell = closed();
        *used.data_mut() = cell.state(entry, WasiCtx::builder().build(), Arc::default());
        let (spares, entry) = (self.clone(), entry.clone());
        background.spawn(async move {
            drop(used);
            let spare = make(cell, &entry).await;
            entry.takes_spares.store(spare.is_some(), Relaxed);
            let mut ready = spares.ready.lock();
            ready.retain(|other| {
                other.entry.strong_count() > 0 && !other.entry.ptr_eq(&Arc::downgrade(&entry))
            });
            ready.extend(spare);
            let oldest = (ready.len() > MAX_SPARES).then(|| ready.pop_front());
            drop((ready, oldest));
            spares.is_making.store(false, Relaxed);
        });
    }
}

fn closed() -> Cell {
    let (limits, grants, cancel, journal, services) = Default::default();
    Cell { limits, grants, deadline: Instant::now() + Duration::from_secs(1), cancel, journal, services }
}

/// None if instantiating asks the host for anything, as that would have to be the call's own.
async fn make(mut cell: Cell, entry: &Arc<Entry>) -> Option<Spare> {
    let (cpu, journal): (Arc<CpuTime>, Journal) = (Arc::default(), cell.journal.clone());
    let (wasi, _) = cell.wasi(entry, None);
    let mut store = crate::cell::store(entry, cell.state(entry, wasi, cpu.clone()));
    let instance = {
        let making = std::pin::pin!(crate::cell::instantiate(&mut store, entry, cell.limits.fuel));
        cpu::metered(making, &cpu, MAX_CPU, cell.deadline, None).await.ok()?.ok()?
    };
    let (report, fuel) = (journal.finish(), cell.limits.fuel - store.get_fuel().ok()?);
    let is_untouched = store.data().table.is_empty()
        && report.logs.is_empty()
        && report.denied.is_empty()
        && report.tape.is_blank();
    is_untouched.then(|| Spare { entry: Arc::downgrade(entry), store, instance, fuel, cpu: cpu.get() })
}
