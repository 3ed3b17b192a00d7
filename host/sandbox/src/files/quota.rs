//! Counting what a cell adds to the disk. Nothing is refunded: a deleted file that is still open
//! keeps its space.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use futures_util::FutureExt;
use wasmtime_wasi::p2::{DynOutputStream, OutputStream, Pollable, StreamError, StreamResult};

use crate::stdio::WRITE_PERMIT;
use crate::{Fault, Journal};

pub(super) struct Allowance {
    left: AtomicU64,
    spent: Fault,
}

impl Allowance {
    pub(super) fn new(amount: u64, spent: Fault) -> Self {
        Self { left: amount.into(), spent }
    }
}

pub(super) struct Quota {
    pub(super) bytes: Allowance,
    pub(super) files: Allowance,
    pub(super) journal: Journal,
}

impl Quota {
    fn take(&self, allowance: &Allowance, amount: u64) -> io::Result<()> {
        allowance.left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(amount)).map(drop).map_err(
            |_| {
                self.journal.meet_limit(allowance.spent.clone());
                rustix::io::Errno::NOSPC.into()
            },
        )
    }

    pub(super) fn add_file(&self) -> io::Result<()> {
        self.take(&self.files, 1)
    }

    /// Charges for `file` reaching `size`. A hole counts like data, as the host may later fill it.
    pub(super) fn grow(&self, file: &File, size: u64) -> io::Result<()> {
        self.take(&self.bytes, size.saturating_sub(file.metadata()?.len()))
    }
}

/// A file's output stream that charges before it writes.
pub(super) struct Charged {
    pub(super) inner: DynOutputStream,
    pub(super) file: Arc<File>,
    pub(super) quota: Arc<Quota>,
    /// None when appending.
    pub(super) position: Option<u64>,
    pub(super) local: bool,
}

impl Charged {
    fn charge(&mut self, bytes: usize) -> StreamResult<()> {
        let charged = match &mut self.position {
            Some(position) => {
                let end = position.saturating_add(bytes as u64);
                self.quota.grow(&self.file, end).map(|()| *position = end)
            }
            None => self.quota.take(&self.quota.bytes, bytes as u64),
        };
        charged.map_err(|error| StreamError::LastOperationFailed(error.into()))
    }
}

#[async_trait::async_trait]
impl Pollable for Charged {
    async fn ready(&mut self) {
        self.inner.ready().await;
    }
}

#[async_trait::async_trait]
impl OutputStream for Charged {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        // Wasmtime would hold a write of any size in memory until a thread takes it.
        if bytes.len() > WRITE_PERMIT {
            return Err(StreamError::trap("a write was larger than `check-write` permitted"));
        }
        self.charge(bytes.len())?;
        if !self.local {
            return self.inner.write(bytes);
        }
        let written = self.inner.blocking_write_and_flush(bytes).now_or_never();
        written.unwrap_or_else(|| Err(StreamError::trap("a local write had to wait")))
    }

    async fn blocking_write_and_flush(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.charge(bytes.len())?;
        self.inner.blocking_write_and_flush(bytes).await
    }

    fn flush(&mut self) -> StreamResult<()> {
        self.inner.flush()
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(self.inner.check_write()?.min(WRITE_PERMIT))
    }

    async fn cancel(&mut self) {
        self.inner.cancel().await;
    }
}
