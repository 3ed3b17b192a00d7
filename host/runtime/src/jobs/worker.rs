//! What a long-lived host does for jobs: runs queued ones and delivers callbacks.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method};
use skillcell_sandbox::{Journal, Limits, NetworkGrant, Traffic};

use crate::host::Shared;
use crate::store::{POLL, Row, Store};
use crate::{Caller, Error, Host, JobState};

const CALLBACK_TIMEOUT: Duration = Duration::from_secs(4);
/// With the growing pauses, that is about half an hour.
const CALLBACK_TRIES: i64 = 10;

impl Shared {
    pub(crate) fn is_worker(&self) -> bool {
        self.is_worker.load(Relaxed)
    }

    /// Returns once the job has been taken, or no worker is left to take it.
    pub(super) async fn wait_for_worker(&self, id: &str, setup: &str) -> Result<(), Error> {
        let store = self.store().await?;
        while store.job(id).await?.is_some_and(|job| job.state == JobState::Queued)
            && store.has_worker(setup).await?
        {
            tokio::time::sleep(POLL / 4).await;
        }
        Ok(())
    }

    /// A token may have been narrowed or removed while its job waited.
    pub(crate) fn current_scope(&self, mut caller: Caller, had_token: bool) -> Caller {
        match self.catalog.read().config().tokens.get(&caller.name).map(|token| &token.skills) {
            Some(Some(now)) => {
                caller.skills = Some(now.iter().filter(|skill| caller.may_call(skill)).cloned().collect())
            }
            None if had_token => caller.skills = Some([].into()),
            _ => {}
        }
        caller
    }
}

impl Host {
    /// Serves the store until the future is dropped: runs jobs that another process approved or that a
    /// crash interrupted, and posts results to callbacks.
    pub async fn work(&self) {
        let mut is_failing = false;
        loop {
            let round = self.work_once().await;
            round.as_ref().err().filter(|_| !is_failing).inspect(|error| tracing::warn!("{error}"));
            is_failing = round.is_err();
            match self.0.store.get().filter(|_| !is_failing) {
                Some(store) => store.pause(POLL * 2).await,
                None => tokio::time::sleep(POLL * 10).await,
            }
        }
    }

    async fn work_once(&self) -> Result<(), Error> {
        let store = self.0.store().await?;
        if !self.0.is_worker() {
            store.set_worker(true).await?;
            self.0.is_worker.store(true, Relaxed);
        }
        self.settle().await?;
        for job in store.queued().await? {
            self.start(store, &job.id);
        }
        self.start_callbacks(store).await
    }

    pub(crate) async fn start_callbacks(&self, store: &Arc<Store>) -> Result<(), Error> {
        for job in store.claim_callbacks().await? {
            self.0.tasks.spawn(deliver(store.clone(), self.catalog().policy.callbacks.clone(), job));
        }
        Ok(())
    }
}

async fn deliver(store: Arc<Store>, grant: Arc<NetworkGrant>, job: Row) {
    let post = async {
        let url = job
            .callback
            .as_deref()
            .unwrap_or_default()
            .parse()
            .map_err(|error: url::ParseError| error.to_string())?;
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        let traffic =
            Traffic::new(grant, &Limits { network_bytes: u64::MAX, ..Limits::default() }, Journal::default());
        let sent = traffic.send(Method::POST, url, headers, job.result.clone().unwrap_or_default().into());
        let response =
            tokio::time::timeout(CALLBACK_TIMEOUT, sent).await.map_err(|error| error.to_string())?;
        let status = response.map_err(|error| error.to_string())?.status();
        if status.is_success() { Ok(()) } else { Err(status.to_string()) }
    };
    let delivered =
        post.await.inspect_err(|reason| tracing::warn!("the callback of job {} failed: {reason}", job.id));
    if (delivered.is_ok() || job.callback_tries >= CALLBACK_TRIES)
        && let Err(error) = store.end_callback(&job.id).await
    {
        tracing::warn!("{error}");
    }
}
