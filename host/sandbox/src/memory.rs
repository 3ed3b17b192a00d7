//! The memory cap. Wasmtime's own `StoreLimits` applies to each memory alone; this one sums them.

use wasmtime::{ResourceLimiter, Result};

use crate::Fault;
use crate::limits::{MAX_INSTANCES, MAX_MEMORIES, MAX_TABLE_ELEMENTS, MAX_TABLES};

pub(crate) struct MemoryCap {
    limit: u64,
    used: u64,
}

impl MemoryCap {
    pub(crate) fn new(limit: u64) -> Self {
        Self { limit, used: 0 }
    }

    /// Counts what an instance that was made ahead already holds.
    pub(crate) fn having(self, used: u64) -> Self {
        Self { used, ..self }
    }

    /// WebAssembly memory never shrinks, so what is in use is also the peak.
    pub(crate) fn peak(&self) -> u64 {
        self.used
    }

    /// Passing the cap ends the call. A guest that was only refused would abort in its allocator,
    /// and the caller would see a crash with no cause.
    fn grow(&mut self, bytes: usize, fits: bool) -> Result<bool> {
        let total = self.used.saturating_add(bytes as u64);
        if total > self.limit {
            return Err(Fault::Memory.into());
        }
        if fits {
            self.used = total;
        }
        Ok(fits)
    }
}

impl ResourceLimiter for MemoryCap {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        self.grow(desired.saturating_sub(current), maximum.is_none_or(|maximum| desired <= maximum))
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        let bytes = desired.saturating_sub(current).saturating_mul(size_of::<usize>());
        self.grow(bytes, desired <= maximum.unwrap_or(usize::MAX).min(MAX_TABLE_ELEMENTS))
    }

    fn instances(&self) -> usize {
        MAX_INSTANCES as usize
    }

    fn tables(&self) -> usize {
        MAX_TABLES as usize
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES as usize
    }
}
