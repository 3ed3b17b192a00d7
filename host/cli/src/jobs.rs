//! `jobs`, `approve`, `deny` and `cancel`. They share the store with any daemon, and need none.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use skillcell::{Host, Job, JobState, Status, code};

use crate::args::Flags;
use crate::setup::{self, Setup};
use crate::{Exit, print};

const LISTED_JOBS: u32 = 100;

/// A host that only reads and marks jobs.
async fn clerk() -> Result<Host> {
    Ok(Host::builder().home(setup::home()?).label("clerk").for_few_calls().build().await?)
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
    let host = clerk().await?;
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

pub async fn approve(flags: &Flags, id: &str) -> Result<Exit> {
    let clerk = clerk().await?;
    let job = clerk.job(id).await?;
    let host = match serde_json::from_str::<Setup>(&job.label) {
        Ok(setup) if job.state != JobState::Done => {
            setup.builder()?.label(job.label).for_few_calls().build().await?
        }
        _ => clerk,
    };
    let result = host.approve(id).await?;
    host.shutdown(Duration::ZERO).await;
    Ok(print::result(&result, flags.json))
}

/// Denies or cancels. It has succeeded if the job then has that `code`.
pub async fn end(flags: &Flags, id: &str, wanted: &str) -> Result<Exit> {
    let host = clerk().await?;
    let result = if wanted == code::CANCELLED { host.cancel(id).await? } else { host.deny(id).await? };
    let has_ended = result.error.as_ref().is_some_and(|error| error.code == wanted);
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
