//! Time: measuring a guest's CPU, ending it at its deadline, and keeping it off the caller's threads.
//!
//! A guest returns to its executor every [`YIELD_FUEL`] instructions, and every [`SLICE`] if it
//! spends its time in host calls. Each return passes through [`metered`], the one place that checks
//! the clocks.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use wasmtime::{CallHook, CallHookHandler, StoreContextMut};

use crate::Fault;
use crate::state::State;

/// Between 30 µs and a millisecond of guest code.
pub(crate) const YIELD_FUEL: u64 = 1_000_000;
const SLICE: Duration = Duration::from_millis(1);
/// Moving a cell to another thread costs some 50 µs, so only a cell that has run this long is moved.
const INLINE_TIME: Duration = Duration::from_millis(1);
/// Lets the kernel prefer the threads that serve callers.
#[cfg(target_os = "linux")]
const BACKGROUND_NICENESS: i32 = 10;

/// The CPU time of a cell and of the skills that it called.
#[derive(Default)]
pub(crate) struct CpuTime(AtomicU64);

impl CpuTime {
    pub(crate) fn add(&self, time: Duration) {
        self.0.fetch_add(time.as_nanos() as u64, Relaxed);
    }

    pub(crate) fn get(&self) -> Duration {
        Duration::from_nanos(self.0.load(Relaxed))
    }
}

fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// Runs `guest` until it ends, spends `limit`, passes `deadline` or is cancelled.
pub(crate) async fn metered<T>(
    mut guest: Pin<&mut impl Future<Output = T>>,
    used: &CpuTime,
    limit: Duration,
    deadline: Instant,
    cancel: Option<&CancellationToken>,
) -> Result<T, Fault> {
    // An async block, so that a call which never waits registers no timer.
    let mut alarm = pin!(async {
        let timer = tokio::time::sleep_until(deadline.into());
        match cancel {
            Some(cancel) => {
                cancel.run_until_cancelled(timer).await.map_or(Fault::Cancelled, |()| Fault::Timeout)
            }
            None => {
                timer.await;
                Fault::Timeout
            }
        }
    });
    poll_fn(|cx| {
        let before = thread_cpu_time();
        let polled = guest.as_mut().poll(cx);
        used.add(thread_cpu_time().saturating_sub(before));
        match polled {
            Poll::Ready(result) => Poll::Ready(Ok(result)),
            Poll::Pending if used.get() > limit => Poll::Ready(Err(Fault::Cpu)),
            // A busy executor fires its timers late.
            Poll::Pending if Instant::now() >= deadline => Poll::Ready(Err(Fault::Timeout)),
            Poll::Pending => alarm.as_mut().poll(cx).map(Err),
        }
    })
    .await
}

/// Host calls burn no fuel, so a loop of costly ones would otherwise never yield.
pub(crate) struct YieldInHostCalls;

type Hook<'a> = Pin<Box<dyn Future<Output = wasmtime::Result<()>> + Send + 'a>>;

/// Has no size, so boxing it allocates nothing.
struct Proceed;

impl Future for Proceed {
    type Output = wasmtime::Result<()>;

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Self::Output> {
        Poll::Ready(Ok(()))
    }
}

// Written out, as `#[async_trait]` would allocate on every entry to and exit from the guest.
impl CallHookHandler<State> for YieldInHostCalls {
    fn handle_call_event<'a, 'b, 'hook>(
        &'a self,
        mut store: StoreContextMut<'b, State>,
        event: CallHook,
    ) -> Hook<'hook>
    where
        'a: 'hook,
        'b: 'hook,
    {
        if !matches!(event, CallHook::CallingHost) || store.data().slice_start.elapsed() < SLICE {
            return Box::pin(Proceed);
        }
        Box::pin(async move {
            tokio::task::yield_now().await;
            store.data_mut().slice_start = Instant::now();
            Ok(())
        })
    }
}

static BACKGROUND: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    // On Linux a priority belongs to one thread; elsewhere it would lower the whole process.
    #[cfg(target_os = "linux")]
    builder.on_thread_start(|| {
        let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), BACKGROUND_NICENESS);
    });
    builder.thread_name("skillcell-cell").enable_all().build()
});

pub(crate) fn background() -> Result<&'static Runtime, Fault> {
    BACKGROUND.as_ref().map_err(|error| Fault::Internal(error.to_string()))
}

/// Runs a short cell on the caller's thread, and moves a long one to threads kept for those.
/// Dropping the future ends the cell in both places. A panic in the host ends only this call.
pub(crate) async fn schedule<T: Send + 'static>(
    cell: impl Future<Output = T> + Send + 'static,
) -> Result<T, Fault> {
    let panicked = || Fault::Internal("the host panicked while running the skill".into());
    let mut cell = Box::pin(cell);
    let mut busy = Duration::ZERO;
    let finished = poll_fn(|cx| {
        let start = Instant::now();
        match catch_unwind(AssertUnwindSafe(|| cell.as_mut().poll(cx))) {
            Ok(Poll::Ready(outcome)) => Poll::Ready(Some(Ok(outcome))),
            Ok(Poll::Pending) => {
                busy += start.elapsed();
                if busy < INLINE_TIME { Poll::Pending } else { Poll::Ready(None) }
            }
            Err(_) => Poll::Ready(Some(Err(panicked()))),
        }
    });
    if let Some(outcome) = finished.await {
        return outcome;
    }
    AbortOnDropHandle::new(background()?.spawn(cell)).await.map_err(|_| panicked())
}
