//! `call`.

use std::io::Read;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use skillcell::Waiting;

use crate::args::Flags;
use crate::setup::{Setup, request_template};
use crate::{Exit, print, terminal};

/// The highest `input_kb` that a manifest can ask for by default. The skill's own limit is checked later.
const MAX_INPUT_BYTES: u64 = 256 << 20;

fn read_input(argument: &str) -> Result<Value> {
    let read = |reader: &mut dyn Read| std::io::read_to_string(reader.take(MAX_INPUT_BYTES + 1));
    let (text, source) = match argument.strip_prefix('@') {
        Some(path) => {
            let text = std::fs::File::open(skillcell::expand_tilde(path.as_ref()))
                .and_then(|mut file| read(&mut file));
            (text.with_context(|| format!("{path} can't be read"))?, path)
        }
        None if argument == "-" => (read(&mut std::io::stdin()).context("stdin can't be read")?, "stdin"),
        None => (argument.into(), "the input"),
    };
    ensure!(text.len() as u64 <= MAX_INPUT_BYTES, "{source} is over {} MiB", MAX_INPUT_BYTES >> 20);
    let text = text.trim_start_matches('\u{feff}');
    serde_json::from_str(if text.trim().is_empty() { "{}" } else { text })
        .with_context(|| format!("{source} is not JSON"))
}

pub async fn call(
    flags: &Flags,
    name: String,
    input: Option<&str>,
    idempotency_key: Option<String>,
) -> Result<Exit> {
    let mut request = request_template(flags);
    (request.skill, request.input, request.idempotency_key) =
        (name, read_input(input.unwrap_or_default())?, idempotency_key);
    Ok(print::result(&make(flags, request).await?, flags.json))
}

pub async fn plan(
    flags: &Flags,
    file: std::path::PathBuf,
    input: Option<&str>,
    idempotency_key: Option<String>,
) -> Result<Exit> {
    let source = skillcell::Source::read(file.clone(), std::fs::File::open(skillcell::expand_tilde(&file)))?;
    let mut request = request_template(flags);
    (request.plan, request.input, request.idempotency_key) =
        (Some(source.parse()?), read_input(input.unwrap_or_default())?, idempotency_key);
    let mut result = make(flags, request).await?;
    if let Some(error) = result.error.as_mut().filter(|error| error.code == skillcell::code::INVALID_PLAN) {
        let lines =
            error.fields.iter().map(|fault| source.problem_at(&fault.field, &fault.reason).to_string());
        error.message = format!("the plan is not valid:\n{}", Vec::from_iter(lines).join("\n"));
    }
    Ok(print::result(&result, flags.json))
}

async fn make(flags: &Flags, mut request: skillcell::Request) -> Result<skillcell::CallResult> {
    let host = Setup::of(flags).host().await?;
    // A cancelled workflow still has writes to undo. A second Ctrl-C ends it at once.
    let cancel = terminal::on_interrupt(Duration::from_secs(25))?;
    (request.cancel, request.on_progress) = (Some(cancel.clone()), terminal::skill_progress());
    let mut result = host.request(request).await;
    if let (Some(Waiting::Approval), Some(id)) = (result.waiting_for, result.job_id.clone()) {
        match terminal::ask_approval(&host.job(&id).await?, &cancel).await {
            Some(true) => result = host.approve(&id).await?,
            Some(false) => result = host.deny(&id).await?,
            None => {}
        }
    }
    // Another version of the skill may have run in place of a broken one.
    let catalog = host.catalog();
    let namesakes = catalog
        .problems()
        .filter(|problem| result.usage.attempts > 0 && problem.skill.as_ref() == Some(&result.skill));
    namesakes.for_each(|problem| print::problem("warning", problem));
    host.shutdown(Duration::ZERO).await;
    Ok(result)
}
