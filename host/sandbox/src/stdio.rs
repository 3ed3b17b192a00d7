//! A cell's stdout and stderr. Neither is ever the host's.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

use crate::{Fault, Journal, LogLevel};

/// What a stream accepts at a time.
pub(crate) const WRITE_PERMIT: usize = 64 << 10;

#[derive(Clone)]
pub(crate) enum Sink {
    /// Keeps what fits in the logs and drops the rest, as guests panic when a print fails.
    Log(Journal, LogLevel),
    /// A command's stdout, which is its result.
    Result { bytes: Arc<Mutex<Vec<u8>>>, limit: u64 },
}

impl IsTerminal for Sink {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Sink {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        // Only WASI 0.3 asks for this, and it is not linked.
        Box::new(tokio::io::sink())
    }
}

#[async_trait::async_trait]
impl Pollable for Sink {
    async fn ready(&mut self) {}
}

impl OutputStream for Sink {
    fn write(&mut self, written: Bytes) -> StreamResult<()> {
        match self {
            Self::Log(journal, level) => journal.print(*level, &written),
            Self::Result { bytes, limit } => {
                let mut bytes = bytes.lock();
                if (bytes.len() + written.len()) as u64 > *limit {
                    return Err(StreamError::Trap(Fault::Output.into()));
                }
                bytes.extend_from_slice(&written);
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(WRITE_PERMIT)
    }
}
