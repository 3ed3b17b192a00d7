//! `rollout`.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::json;
use skillcell::{Change, RolloutMode, RolloutStatus, Start};

use crate::args::{Flags, RolloutCommand};
use crate::setup::Setup;
use crate::{Exit, print};

const SHOWN_EVENTS: usize = 5;

fn show(RolloutStatus { rollout, versions, compared, differences, selected, selections }: &RolloutStatus) {
    let how = if rollout.mode == RolloutMode::Shadow {
        "shadow".into()
    } else {
        format!("canary on {}%", rollout.percent)
    };
    let reason = rollout.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    let state = json!(rollout.state).as_str().unwrap_or_default().replace('_', " ");
    print::out(format_args!("{}@{}, {how}: {state}{reason}", rollout.skill, rollout.version));
    if rollout.mode == RolloutMode::Shadow {
        print::out(format_args!("searches that would have picked it: {selected}"));
        return selections
            .iter()
            .take(SHOWN_EVENTS)
            .for_each(|found| print::out(format_args!("  at rank {}: {}", found["rank"], found["request"])));
    }
    let rows = versions.iter().map(|figures| {
        vec![
            figures.version.clone(),
            figures.calls.to_string(),
            figures.errors.to_string(),
            figures.mean_ms.map_or("-".into(), |mean| format!("{mean:.2} ms")),
        ]
    });
    print::table(&Vec::from_iter(
        [["VERSION", "CALLS", "ERRORS", "MEAN"].map(String::from).into()].into_iter().chain(rows),
    ));
    print::out(format_args!("outputs compared: {compared}"));
    for difference in differences.iter().take(SHOWN_EVENTS) {
        print::out(format_args!("trace {}", difference["trace_id"].as_str().unwrap_or_default()));
        Vec::<Change>::deserialize(&difference["changes"]).iter().flatten().for_each(print::change);
    }
}

pub async fn run(flags: &Flags, command: RolloutCommand) -> Result<Exit> {
    let host = Setup::of(flags).host().await?;
    let changed = match command {
        RolloutCommand::Start { name, canary, shadow, ignore } => {
            host.start_rollout(&Start { skill: name, canary, shadow, ignore }).await?
        }
        RolloutCommand::Promote { name } => host.promote(&name).await?,
        RolloutCommand::Rollback { name } => host.roll_back(&name).await?,
        RolloutCommand::Status { name } => {
            let mut all = host.rollouts().await?;
            if let Some(name) = name {
                let missing =
                    skillcell::unknown("rollout", &name, all.iter().map(|status| &*status.rollout.skill));
                all.retain(|status| status.rollout.skill == name);
                ensure!(!all.is_empty(), missing);
            }
            match flags.json {
                true => print::json(&json!({"rollouts": all})),
                false if all.is_empty() => print::note("there are no rollouts"),
                false => all.iter().for_each(show),
            }
            return Ok(Exit::Success);
        }
    };
    host.shutdown(Duration::ZERO).await;
    if flags.json {
        print::json(&changed)
    } else {
        show(&changed)
    }
    Ok(Exit::Success)
}
