//! Looking jobs up, and deciding on them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use crate::error::clip;
use crate::pipeline::{self, Cause, Resumed};
use crate::store::{APPROVAL_MS, POLL, Row, Store, now_ms};
use crate::{CallResult, Error, Host, Job, JobState, Request, code};

/// A job that has killed its host this often is not tried again.
const MAX_RUNS: i64 = 3;
const UPDATE_MS: i64 = 300_000;

impl Host {
    pub(super) async fn row(&self, id: &str) -> Result<Row, Error> {
        let missing =
            || Error::new(code::NOT_FOUND, format_args!("there is no job `{}`", clip(id.into(), 100)));
        self.0.store().await?.job(id).await?.ok_or_else(missing)
    }

    /// The job with this id, whoever made it.
    pub async fn job(&self, id: &str) -> Result<Job, Error> {
        self.wait_for_job(id, Duration::ZERO).await
    }

    /// Up to `limit` jobs of the caller with this name, or of all callers: unfinished ones first.
    pub async fn jobs(&self, caller: Option<&str>, limit: u32) -> Result<Vec<Job>, Error> {
        self.settle().await?;
        Ok(self.0.store().await?.jobs(caller, limit).await?.into_iter().map(Into::into).collect())
    }

    /// The job, once it is done or needs approval, or as it stands after `patience`.
    pub async fn wait_for_job(&self, id: &str, patience: Duration) -> Result<Job, Error> {
        let (started, mut pause) = (Instant::now(), Duration::from_millis(2));
        loop {
            self.settle().await?;
            let row = self.row(id).await?;
            if row.state == JobState::Queued && row.setup == self.0.setup.label {
                self.start(self.0.store().await?, id);
            }
            if matches!(row.state, JobState::Done | JobState::Waiting) || started.elapsed() >= patience {
                return Ok(row.into());
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(POLL);
        }
    }

    /// Approves a waiting job, runs it, and returns its result. However many approvals race, it runs once.
    pub async fn approve(&self, id: &str) -> Result<CallResult, Error> {
        self.approve_within(id, Duration::MAX).await
    }

    /// Like [`Self::approve`], but the result is `pending` if the job takes longer than `patience`.
    pub async fn approve_within(&self, id: &str, patience: Duration) -> Result<CallResult, Error> {
        let (store, job) = (self.0.store().await?, self.row(id).await?);
        let (is_ours, has_worker) = (job.setup == self.0.setup.label, store.has_worker(&job.setup).await?);
        if matches!(job.state, JobState::Waiting | JobState::Queued) {
            self.check_runnable(&job).await?;
        }
        store.approve(id).await?;
        if is_ours && has_worker && !self.0.is_worker() {
            self.0.wait_for_worker(id, &job.setup).await?;
        }
        Ok(self.wait_for_job(id, patience).await?.result)
    }

    /// Only a host that is set up as the job's own was has its config, secrets and grants.
    pub(super) async fn check_runnable(&self, job: &Row) -> Result<(), Error> {
        if job.setup == self.0.setup.label || self.0.store().await?.has_worker(&job.setup).await? {
            return Ok(());
        }
        let error = Error::new(
            code::PERMISSION_DENIED,
            "this job was made with other flags or another config than this host has",
        );
        let verb = if job.state == JobState::Waiting { "approve" } else { "resume" };
        Err(error.with_hint(format!(
            "run `skillcell {verb} {}`, or {verb} it in the program that made it",
            job.id
        )))
    }

    /// Ends a job that no live process is running, and says so in its trace.
    pub(super) async fn close(&self, job: &Row, error: Error) -> Result<(), Error> {
        let result = job.ended_by(error);
        if self.0.store().await?.close(job, &result).await? {
            let mut request = Request {
                trace_id: Some(job.trace_id.clone()),
                parent_span: job.call().and_then(|call| call.parent_span),
                ..Request::default()
            };
            request.caller.name.clone_from(&job.owner);
            // Its input is in the span of when it was made. This host may not know which parts to mask.
            let tracer = crate::Tracer::of(self, &self.catalog().policy, &request, crate::SpanKind::Call);
            pipeline::record(self, &tracer, Default::default(), result);
            let _ = self.0.recorder.flush().await;
        }
        Ok(())
    }

    /// Refuses a waiting job. The result says how the job stands, which is unchanged if it was already approved.
    pub async fn deny(&self, id: &str) -> Result<CallResult, Error> {
        let job = self.row(id).await?;
        if job.state == JobState::Waiting {
            self.close(
                &job,
                Error::new(code::APPROVAL_DENIED, format!("the call to `{}` was not approved", job.skill)),
            )
            .await?;
        }
        Ok(self.row(id).await?.outcome())
    }

    /// Cancels a job, in whichever process it runs.
    pub async fn cancel(&self, id: &str) -> Result<CallResult, Error> {
        let (store, job) = (self.0.store().await?, self.row(id).await?);
        store.cancel(id).await?;
        // One that a crash interrupted has to run once more, to undo its writes.
        if job.state == JobState::Waiting
            || job.state == JobState::Queued && store.ledger(&job).await?.is_empty()
        {
            self.close(&job, Error::cancelled()).await?;
        }
        Ok(self.wait_for_job(id, POLL * 10).await?.result)
    }

    /// During a rolling update, only some replicas have a job's skills. They get a few minutes to take it.
    async fn is_for_others(&self, store: &Store, id: &str) -> Result<bool, Error> {
        let (job, catalog) = (self.row(id).await?, self.catalog());
        let is_here = |(name, version): &(String, String)| {
            catalog
                .versions(name)
                .iter()
                .chain(catalog.hidden())
                .any(|skill| skill.name() == name && skill.version() == version)
        };
        let lacks_some = !job.call().and_then(|call| call.pins).iter().flatten().all(is_here);
        Ok(lacks_some
            && now_ms() < job.expires_at - APPROVAL_MS + UPDATE_MS
            && store.has_other_worker().await?)
    }

    /// Starts a queued job here, unless another process takes it first.
    pub(super) fn start(&self, store: &Arc<Store>, id: &str) {
        let (host, store, id) = (self.clone(), store.clone(), id.to_owned());
        let Some(hold) = store.hold(&id) else { return };
        // The claim is made inside the task, so that no job is claimed and then dropped.
        self.0.tasks.spawn(async move {
            if host.is_for_others(&store, &id).await.unwrap_or(true) {
                return;
            }
            let claimed = store.claim(&id).await.inspect_err(|error| tracing::warn!("{error}"));
            let Ok(Some(job)) = claimed else { return };
            let Ok(ledger) =
                store.ledger(&job).await.map(Arc::new).inspect_err(|error| tracing::warn!("{error}"))
            else {
                return;
            };
            let cancel = CancellationToken::new();
            if job.cancelled == 1 {
                cancel.cancel();
            }
            let work = async {
                let Some(call) = job.call() else {
                    return job.ended_by(Error::internal("the job's input can't be read"));
                };
                let is_named = call.plan.as_ref().is_none_or(|(_, has_planner)| *has_planner);
                let name = if is_named { format!("{}@{}", job.skill, job.version) } else { String::new() };
                let catalog = call.pins.map_or_else(
                    || host.catalog(),
                    |pins| host.catalog().pinned(&pins, &host.0.gates).into(),
                );
                let cause =
                    Cause::Job(Resumed { digest: job.digest.clone(), catalog, ledger: ledger.clone() });
                let request = Request {
                    plan: call.plan.map(|(plan, _)| plan),
                    context: call.context,
                    caller: host.0.current_scope(call.caller, call.has_token),
                    cancel: Some(cancel.clone()),
                    trace_id: Some(job.trace_id.clone()),
                    parent_span: call.parent_span,
                    ..Request::new(name, call.input)
                };
                CallResult { skill: job.skill.clone(), ..pipeline::call(&host, request, cause).await }
            };
            super::submit::run(&store, &job, (&ledger, hold), cancel.clone(), Box::pin(work)).await;
        });
    }

    /// Ends approvals that have lapsed, and deals with the jobs of processes that died.
    pub(super) async fn settle(&self) -> Result<(), Error> {
        let store = self.0.store().await?;
        for job in store.stranded().await? {
            let error = match job.state {
                JobState::Waiting => {
                    Error::new(code::APPROVAL_DENIED, "nobody approved the call within a day")
                }
                JobState::Queued => {
                    Error::new(code::UNAVAILABLE, "no host that could run the call came within a day")
                }
                _ if job.repeatable == 1 && job.runs < MAX_RUNS => {
                    store.requeue(&job).await?;
                    continue;
                }
                _ => pipeline::outcome_unknown(),
            };
            self.close(&job, error).await?;
        }
        Ok(())
    }
}
