//! `jobs`, `approve`, `deny` and `cancel`. They share the store with any daemon, and need none.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use skillcell::{Host, Job, JobState, Status, StoredRun, code};

use crate::args::Flags;
use crate::setup::{self, Setup};
use crate::{Exit, print};

const LISTED_JOBS: u32 = 100;

/// A host that only reads and marks jobs.
pub async fn clerk(flags: &Flags) -> Result<Host> {
    let (given, mut config) = (Setup::of(flags).config()?, skillcell::Config::default());
    (config.database, config.traces, config.source, config.network.ca_file) =
        (given.database, given.traces, given.source, given.network.ca_file);
    Ok(Host::builder().config(config).home(setup::home()?).label("clerk").for_few_calls().build().await?)
}

fn state(job: &Job) -> String {
    let word = match &job.result.error {
        Some(error) => json!(error.code),
        None if job.result.status == Status::Success => json!(job.result.status),
        None => json!(job.state),
    };
    word.as_str().unwrap_or_default().into()
}

pub async fn list(flags: &Flags, id: Option<&str>) -> Result<Exit> {
    let host = clerk(flags).await?;
    if let Some(id) = id {
        let job = host.job(id).await?;
        if job.state == JobState::Waiting && !flags.json {
            print::job_details(&job, print::out);
        }
        return Ok(print::result(&job.result, flags.json));
    }
    let jobs = host.jobs(None, LISTED_JOBS).await?;
    if flags.json {
        print::json(&json!({"jobs": jobs}));
    } else {
        let row = |job: &Job| {
            vec![
                job.id.clone(),
                state(job),
                job.result.skill.clone(),
                job.caller.clone(),
                job.created_at.chars().take(19).chain(['Z']).collect(),
            ]
        };
        let header = ["ID", "STATE", "SKILL", "CALLER", "CREATED"].map(String::from).to_vec();
        print::table(&[header].into_iter().chain(jobs.iter().map(row)).collect::<Vec<_>>());
    }
    Ok(Exit::Success)
}

/// A host that is set up as the one with this label was, or else `clerk`.
pub async fn host_for(label: &str, clerk: Host) -> Result<Host> {
    let Ok(setup) = serde_json::from_str::<Setup>(label) else { return Ok(clerk) };
    Ok(setup.builder()?.label(label).for_few_calls().build().await?)
}

/// Goes on with the agent run that has this id or waits for this job, if there is one that a command made.
async fn resume_run(clerk: &Host, run: Option<StoredRun>, flags: &Flags) -> Result<Option<Exit>> {
    let Some(run) = run.filter(|run| serde_json::from_str::<Setup>(&run.label).is_ok()) else {
        return Ok(None);
    };
    let host = host_for(&run.label, clerk.clone()).await?;
    let exit = crate::run::resume(&host, flags, &run.id).await;
    host.shutdown(Duration::ZERO).await;
    exit.map(Some)
}

pub async fn approve(flags: &Flags, id: &str) -> Result<Exit> {
    let clerk = clerk(flags).await?;
    let (job, run) = (clerk.job(id).await?, clerk.runs().find(id).await?);
    let host =
        if job.state == JobState::Done { clerk.clone() } else { host_for(&job.label, clerk.clone()).await? };
    let result = host.approve(id).await?;
    host.shutdown(Duration::ZERO).await;
    let resumed = resume_run(&clerk, run, flags)
        .await
        .inspect_err(|_| print::note("the call has been made, but its run can't go on"))?;
    Ok(resumed.unwrap_or_else(|| print::result(&result, flags.json)))
}

pub async fn resume(flags: &Flags, id: &str, in_doubt: skillcell::InDoubt) -> Result<Exit> {
    let clerk = clerk(flags).await?;
    if let Some(exit) =
        resume_run(&clerk, clerk.runs().find(id).await?.filter(|run| run.id == id), flags).await?
    {
        return Ok(exit);
    }
    let host = host_for(&clerk.job(id).await?.label, clerk).await?;
    let result = host.resume(id, in_doubt, Duration::MAX).await?;
    host.shutdown(Duration::ZERO).await;
    Ok(print::result(&result, flags.json))
}

/// Denies or cancels. It has succeeded if the job then has that `code`.
pub async fn end(flags: &Flags, id: &str, wanted: &str) -> Result<Exit> {
    let host = clerk(flags).await?;
    let run = host.runs().find(id).await?;
    // A run is stopped through the job that it waits for.
    let id = &run.as_ref().and_then(|run| run.job_id.clone()).unwrap_or(id.into());
    let job = host.job(id).await?;
    let host = if job.state == JobState::Queued { host_for(&job.label, host).await? } else { host };
    let result = if wanted == code::CANCELLED { host.cancel(id).await? } else { host.deny(id).await? };
    let has_ended = result.error.as_ref().is_some_and(|error| error.code == wanted);
    // The model has to be told.
    if let Some(exit) = resume_run(&host, run.filter(|_| has_ended), flags).await? {
        return Ok(if wanted == code::CANCELLED { Exit::Success } else { exit });
    }
    host.shutdown(Duration::from_secs(25)).await;
    if flags.json {
        print::json(&result);
    } else {
        print::note(format_args!(
            "job {id}{}: {}",
            if has_ended { "" } else { " had already gone ahead" },
            state(&host.job(id).await?)
        ));
    }
    Ok(Exit::from_success(has_ended))
}
