//! The daemon's connections, from the first to a graceful end.

use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::{Metrics, Server, Tokens, rest};

/// Several times the calls that can run at once. Further connections wait in the kernel's queue.
const MAX_CONNECTIONS: usize = 8192;
/// Also how long an idle connection stays open.
const HEADER_TIMEOUT: Duration = Duration::from_secs(75);
const MAX_HEAD_BYTES: usize = 64 << 10;

impl Server {
    /// How long calls in flight get after a stop: just under the 30 s that orchestrators allow.
    pub const GRACE: Duration = Duration::from_secs(25);

    /// Returns once no call is running, and the last results have had a moment to leave.
    pub(crate) async fn drain(&self) {
        while self.host.running_calls() > 0 || self.runs.available_permits() < crate::MAX_RUNS {
            sleep(Duration::from_millis(20)).await;
        }
        sleep(Duration::from_millis(100)).await;
    }

    /// Serves REST and MCP, follows the files and works on jobs, until it is stopped.
    pub async fn serve(self: Arc<Self>, listener: TcpListener, tokens: Tokens, metrics: Arc<Metrics>) {
        let end_streams = CancellationToken::new();
        let app = rest::App::new(self.clone(), tokens, metrics, end_streams.clone());
        let (connections, slots) = (GracefulShutdown::new(), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_header_size(MAX_HEAD_BYTES);
        let accept = async {
            while let Ok(slot) = slots.clone().acquire_owned().await {
                let Ok((stream, _)) = listener
                    .accept()
                    .await
                    .inspect_err(|error| tracing::warn!("no connection can be accepted: {error}"))
                else {
                    sleep(Duration::from_millis(100)).await;
                    continue;
                };
                let _ = stream.set_nodelay(true);
                let connection = connections.watch(http.serve_connection(TokioIo::new(stream), app.clone()));
                tokio::spawn(async move { drop((connection.await, slot)) });
            }
        };
        tokio::select! {
            () = self.stop.cancelled() => {}
            _ = async { tokio::join!(accept, self.host.watch(), self.host.work(), self.resume_runs()) } => {}
        }
        drop(listener);

        let deadline = Instant::now() + Self::GRACE;
        // MCP's streams never end by themselves, but may still have results to carry.
        let drain = async {
            self.drain().await;
            end_streams.cancel();
        };
        let _ = timeout_at(deadline, async { tokio::join!(connections.shutdown(), drain) }).await;
        self.host.shutdown(deadline.saturating_duration_since(Instant::now())).await;
    }
}
