//! The thread that stores spans, in batches. When it falls behind or fails, calls wait or are refused: nothing is dropped.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;

use super::render::{Rendered, render_all, setup_hash};
use super::tracer::{Held, Origin};
use crate::store::{SpanRows, Traces};
use crate::{Error, TracesConfig};

/// How long a span waits for others to be stored with.
const GATHERING: Duration = Duration::from_millis(20);
const MAX_QUEUED_BYTES: u64 = 32 << 20;
const RETRY: Duration = Duration::from_millis(500);
const TRIMMING_INTERVAL: Duration = Duration::from_secs(600);
/// Without a home, spans are kept in memory.
const MAX_MEMORY_BYTES: u64 = 32 << 20;

type Trees = Vec<(Arc<Origin>, Held)>;

#[derive(Default)]
struct Queue {
    trees: Trees,
    /// How many have ever been pushed.
    pushed: u64,
    is_urgent: bool,
    is_closed: bool,
}

/// How the thread's last round ended.
#[derive(Clone, Default)]
struct Progress {
    /// How many trees it had taken by then.
    taken: u64,
    failure: Option<Error>,
}

pub(crate) struct Recorder {
    pub(crate) traces: Traces,
    label: String,
    queue: Mutex<Queue>,
    wake: Condvar,
    /// Of all that is not stored yet.
    bytes: AtomicU64,
    progress: watch::Sender<Progress>,
    thread: Once,
}

impl Recorder {
    pub(crate) fn new(traces: Traces, label: String) -> Arc<Self> {
        let (queue, wake, bytes, progress) = Default::default();
        Arc::new(Self { traces, label, queue, wake, bytes, progress, thread: Once::new() })
    }

    pub(super) fn push(self: &Arc<Self>, origin: Arc<Origin>, tree: Held) {
        self.thread.call_once(|| {
            let this = self.clone();
            let work = move || {
                tokio::runtime::Builder::new_current_thread()
                    .enable_all()
                    .build()
                    .map(|runtime| this.work(&runtime))
            };
            if let Err(error) = std::thread::Builder::new().name("skillcell-traces".into()).spawn(work) {
                self.progress
                    .send_replace(Progress { taken: u64::MAX, failure: Some(Error::internal(error)) });
            }
        });
        let is_filling = self.bytes.fetch_add(tree.bytes, Relaxed) + tree.bytes > MAX_QUEUED_BYTES / 4;
        let mut queue = self.queue.lock();
        queue.trees.push((origin, tree));
        queue.pushed += 1;
        if queue.trees.len() == 1 || is_filling && !queue.is_urgent {
            queue.is_urgent |= is_filling;
            self.wake.notify_one();
        }
    }

    /// Returns once all that has been pushed is stored, or has failed to be.
    pub(crate) async fn flush(&self) -> Result<(), Error> {
        let (mut progress, pushed) = (self.progress.subscribe(), {
            let mut queue = self.queue.lock();
            queue.is_urgent = !queue.trees.is_empty();
            queue.pushed
        });
        self.wake.notify_one();
        let end = Instant::now() + self.traces.patience();
        let is_settled =
            |round: &Progress| round.taken >= pushed && (round.failure.is_none() || Instant::now() >= end);
        progress.wait_for(is_settled).await.map_err(Error::internal)?.failure.clone().map_or(Ok(()), Err)
    }

    /// Holds a new call back while too much is waiting to be stored.
    pub(crate) async fn wait_for_room(&self) -> Result<(), Error> {
        let has_room = || self.bytes.load(Relaxed) <= MAX_QUEUED_BYTES;
        if has_room() {
            return Ok(());
        }
        let mut progress = self.progress.subscribe();
        let round = Box::pin(progress.wait_for(|round| has_room() || round.failure.is_some()))
            .await
            .map_err(Error::internal)?;
        round.failure.clone().filter(|_| !has_room()).map_or(Ok(()), Err)
    }

    /// Why spans are not being stored at the moment.
    pub(crate) fn failure(&self) -> Option<Error> {
        self.progress.borrow().failure.clone()
    }

    /// Lets the thread end once it has stored what there is.
    pub(crate) fn close(&self) {
        self.queue.lock().is_closed = true;
        self.wake.notify_one();
    }

    /// Waits for trees, and then a little for more. None once it is closed and there are none.
    fn take(&self, is_retrying: bool) -> Option<(Trees, u64)> {
        let mut queue = self.queue.lock();
        if !is_retrying {
            self.wake.wait_while_for(
                &mut queue,
                |queue| queue.trees.is_empty() && !queue.is_closed,
                TRIMMING_INTERVAL,
            );
        }
        self.wake.wait_while_for(
            &mut queue,
            |queue| !queue.is_urgent && !queue.is_closed,
            if is_retrying { RETRY } else { GATHERING },
        );
        queue.is_urgent = false;
        (!queue.is_closed || !queue.trees.is_empty())
            .then(|| (std::mem::take(&mut queue.trees), queue.pushed))
    }

    fn work(&self, runtime: &tokio::runtime::Runtime) {
        let (setup, mut writer) = (setup_hash(&self.label), None);
        let (mut rows, mut bytes, mut config) = (SpanRows::default(), 0, TracesConfig::default());
        let (mut untrimmed, mut last_trim) = (0, None::<Instant>);
        while let Some((trees, taken)) = self.take(bytes > 0) {
            for (origin, tree) in trees {
                (bytes, config) = (bytes + tree.bytes, origin.policy.config.traces);
                render_all(&origin, tree, |Rendered { mut span, is_root, was_announced }| {
                    span.setup.clone_from(&setup);
                    super::export::emit(&span);
                    rows.add(span, is_root, was_announced, config.payloads);
                });
            }
            let limit = if self.traces.is_in_memory() {
                config.max_bytes().min(MAX_MEMORY_BYTES)
            } else {
                config.max_bytes()
            };
            let stored = runtime.block_on(async {
                let writer = match &mut writer {
                    Some(writer) => writer,
                    None => writer.insert(self.traces.writer(&setup, &self.label).await?),
                };
                if untrimmed > limit / 10 || last_trim.is_none_or(|at| at.elapsed() >= TRIMMING_INTERVAL) {
                    writer.trim(config.retention(), limit).await?;
                    (untrimmed, last_trim) = (0, Some(Instant::now()));
                }
                writer.store(&rows).await
            });
            match &stored {
                Ok(()) => {
                    (untrimmed, rows) = (untrimmed + bytes, SpanRows::default());
                    self.bytes.fetch_sub(std::mem::take(&mut bytes), Relaxed);
                }
                Err(error) if self.failure().is_none() => tracing::error!("{}", error.message),
                Err(_) => {}
            }
            self.progress.send_replace(Progress { taken, failure: stored.err() });
        }
    }
}
