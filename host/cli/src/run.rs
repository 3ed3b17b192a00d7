//! `run`.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use skillcell::{CallResult, Job};
use skillcell_agent::{Agent, ChatModel, Observer, RunError};

use crate::args::Flags;
use crate::setup::{self, Setup};
use crate::{Exit, print, terminal};

const SHOWN_BYTES: usize = 300;

struct Narrator(skillcell::CancellationToken);

fn short(value: &Value) -> String {
    let text = value.to_string();
    if text.len() > SHOWN_BYTES {
        format!("{}…", &text[..text.floor_char_boundary(SHOWN_BYTES)])
    } else {
        text
    }
}

#[async_trait::async_trait]
impl Observer for Narrator {
    fn calling(&self, skill: &str, input: &Value) {
        print::note(format_args!("→ {skill} {}", short(input)));
    }

    fn called(&self, result: &CallResult) {
        print::side_notes(result);
        result.output.iter().for_each(|output| print::note(format_args!("← {}", short(output))));
    }

    async fn approve(&self, job: &Job) -> Option<bool> {
        terminal::ask_approval(job, &self.0).await
    }
}

pub async fn run(flags: &Flags, request: &str) -> Result<Exit> {
    let host = Setup::of(flags).host().await?;
    let (catalog, file) = (host.catalog(), flags.config.clone().unwrap_or(setup::home()?.config_file()));
    let model = catalog.config().model.as_ref().with_context(|| {
        let example =
            "model: {provider: openai-compatible, base_url: \"http://localhost:11434/v1\", name: qwen3}";
        format!("no model is configured; add a line like this to {}:\n  {example}", file.display())
    })?;
    let mut template = setup::request_template(flags);
    let narrator = Narrator(terminal::on_interrupt(Duration::from_millis(200))?);
    template.cancel = Some(narrator.0.clone());
    let agent = Agent::new(host.clone(), ChatModel::new(model, &catalog)?).with_template(template);
    let ended = agent.run(request, &narrator).await;
    host.shutdown(Duration::ZERO).await;
    match &ended {
        Ok(answer) if flags.json => {
            print::json(&json!({"status": "success", "answer": answer.answer, "calls": answer.calls}))
        }
        Ok(answer) => print::out(answer.answer.trim()),
        Err(RunError::Pending(result)) => return Ok(print::result(result, flags.json)),
        Err(error) => {
            let code = match error {
                RunError::TooManyTurns => skillcell::code::LOOP_DETECTED,
                RunError::Host(error) => &error.code,
                _ => skillcell::code::UNAVAILABLE,
            };
            let error = skillcell::Error::new(code.to_owned(), error);
            if flags.json {
                print::json(&json!({"status": "error", "error": error}))
            } else {
                print::error(&error)
            }
        }
    }
    Ok(Exit::from_success(ended.is_ok()))
}
