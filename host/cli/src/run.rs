//! `run`, and going on with a run that had to wait.

use std::io::{IsTerminal, Write, stdin, stdout};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use skillcell::{CancellationToken, Host, Job, Status};
use skillcell_agent::{Agent, Conversation, Event, Observer, ProviderModel, RunResult};

use crate::args::Flags;
use crate::print::short;
use crate::setup::{self, Setup};
use crate::{Exit, print, terminal};

struct Narrator {
    cancel: CancellationToken,
    as_json: bool,
    /// Whether the model's words have left a line open.
    is_mid_line: AtomicBool,
}

#[async_trait::async_trait]
impl Observer for Narrator {
    fn event(&self, event: Event) {
        if !matches!(event, Event::Text { .. }) && self.is_mid_line.swap(false, Relaxed) {
            print::out("");
        }
        match event {
            Event::Text { text } if !self.as_json => {
                self.is_mid_line.store(!text.ends_with('\n'), Relaxed);
                let _ = stdout().write_all(print::plain(text).as_bytes()).and_then(|()| stdout().flush());
            }
            Event::Call { skill, input, .. } => print::note(format_args!("→ {skill} {}", short(input))),
            Event::Result(call) => {
                call.result.error.iter().for_each(|_| {
                    print::note(format_args!("← {} {} failed", call.result.skill, short(&call.input)))
                });
                print::side_notes(&call.result);
                call.result.output.iter().for_each(|output| {
                    print::note(format_args!("← {} {}", call.result.skill, short(output)))
                });
            }
            Event::Summarised => print::note("(the conversation was summarised to make room)"),
            _ => {}
        }
    }

    async fn approve(&self, job: &Job) -> Option<bool> {
        terminal::ask_approval(job, &self.cancel).await
    }
}

impl Narrator {
    /// With the agent that it narrates.
    fn of(host: &Host, flags: &Flags) -> Result<(Self, Agent)> {
        let (mut template, model) =
            (setup::request_template(flags), ProviderModel::configured(&host.catalog())?);
        let cancel = template.cancel.insert(terminal::on_interrupt(Duration::from_millis(500))?).clone();
        let agent = Agent::new(setup::selector(host), model).with_template(template);
        Ok((Self { cancel, as_json: flags.json, is_mid_line: false.into() }, agent))
    }

    fn conclude(&self, result: &RunResult) -> Exit {
        let command = result.job_id.as_ref().map(|id| format!("skillcell approve {id}"));
        if self.as_json {
            let mut whole = json!(result);
            command.into_iter().for_each(|command| whole["command"] = command.into());
            print::json(&whole);
        } else if let Some(error) = &result.error {
            print::error(error);
        } else if let Some(command) = command {
            print::note(format_args!(
                "pending: a call needs approval; to give it and go on with the run, run\n  {command}"
            ));
        } else {
            let calls = result.calls.iter().map(|call| {
                format!(
                    "{}{}",
                    call.result.skill,
                    if call.result.status == Status::Success { "" } else { " (failed)" }
                )
            });
            let calls = Vec::from_iter(calls);
            let calls = calls.chunk_by(|a, b| a == b).map(|same| {
                if same.len() > 1 { format!("{} ×{}", same[0], same.len()) } else { same[0].clone() }
            });
            let calls = Some(calls.collect::<Vec<_>>().join(", ")).filter(|calls| !calls.is_empty());
            print::note(format_args!("rests on: {}", calls.as_deref().unwrap_or("no calls")));
            if !result.unverified.is_empty() {
                print::note(format_args!(
                    "unverified, as no result has them: {}",
                    result.unverified.join("; ")
                ));
            }
        }
        Exit::of(result.status)
    }
}

pub async fn run(flags: &Flags, request: Option<&str>, plans: bool) -> Result<Exit> {
    let host = Setup::of(flags).host().await?;
    let (narrator, agent) = Narrator::of(&host, flags)?;
    let agent = if plans { agent.planning() } else { agent };
    let exit = match request {
        Some(request) => narrator.conclude(&agent.run(request, &narrator).await),
        None => chat(&agent, &narrator).await?,
    };
    host.shutdown(Duration::ZERO).await;
    Ok(exit)
}

/// One request to a line, until the input ends or a run has to wait.
async fn chat(agent: &Agent, narrator: &Narrator) -> Result<Exit> {
    let (mut talk, mut exit) = (Conversation::default(), Exit::Success);
    if stdin().is_terminal() {
        print::note("Type a request. Ctrl-D ends the chat.");
    }
    while exit != Exit::Pending
        && let Some(line) = terminal::read_line("> ", &narrator.cancel).await?
    {
        if !line.trim().is_empty() {
            exit = narrator.conclude(&agent.ask(&mut talk, &line, narrator).await);
        }
    }
    Ok(exit)
}

/// Goes on with a stored run, or follows it in whichever process has taken it.
pub async fn resume(host: &Host, flags: &Flags, id: &str) -> Result<Exit> {
    let (narrator, agent) = Narrator::of(host, flags)?;
    loop {
        if let Some(result) = agent.resume(id, &narrator).await? {
            return Ok(narrator.conclude(&result));
        }
        let stored = host.runs().find(id).await?.ok_or_else(|| anyhow::anyhow!("the run has expired"))?;
        let result = RunResult::of(&stored)?;
        if result.status != Status::Pending {
            result.answer.iter().filter(|_| !flags.json).for_each(print::out);
            return Ok(narrator.conclude(&result));
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}
