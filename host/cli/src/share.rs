//! `push`, `add` and `remove`.

use std::io::{IsTerminal, stdin};
use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::json;
use skillcell::{Caller, Host};
use skillcell_author::{Installed, Offer, Registries, Severity, Shelf};

use crate::args::Flags;
use crate::setup::{self, Setup};
use crate::{Exit, print, terminal};

pub async fn push(flags: &Flags, name: &str, reference: &str) -> Result<Exit> {
    let setup = Setup::of(flags);
    crate::author::warn_of_stale_builds(&setup, name.split('@').next());
    let host = setup.host().await?;
    let catalog = host.catalog();
    let skill = catalog.resolve(name, &Caller::default())?;
    // Above all, no secret leaves in it.
    let findings = skillcell_author::check(&host, skill).await;
    if let Some(finding) = findings.into_iter().find(|finding| finding.severity == Severity::Error) {
        bail!(finding.problem);
    }
    let (reference, digest) = Registries(catalog.config()).push(skill, reference).await?;
    if flags.json {
        print::json(&json!({"reference": reference, "digest": digest}))
    } else {
        print::out(format_args!("{reference}@{digest}"))
    }
    Ok(Exit::Success)
}

/// None if nobody is there to ask.
async fn consent(offer: &Offer, flags: &Flags) -> Result<Option<bool>> {
    let Installed { name, version, source, .. } = offer.entry();
    print::note(format_args!(
        "{name} {version}, from {source}, asks {}",
        if offer.asks.is_empty() { "for no permissions" } else { "to:" }
    ));
    for ask in &offer.asks {
        let mark = if !offer.is_new && offer.new_asks.contains(ask) { " (new)" } else { "" };
        print::note(format_args!("  {}{mark}", ask.replace('\n', "\\n")));
    }
    if flags.yes || !offer.needs_consent() {
        return Ok(Some(true));
    } else if !stdin().is_terminal() {
        return Ok(None);
    }
    Ok(terminal::confirm("Install it?", &terminal::on_interrupt(Duration::from_millis(200))?).await)
}

/// With `pinned`, the files have to be the ones that the lock file has.
async fn offer(shelf: &Shelf, host: &Host, source: &str, pinned: Option<&Installed>) -> Result<Offer> {
    let (catalog, builder) =
        (host.catalog(), skillcell_agent::with_planner(setup::bare(&setup::home()?)?, None));
    let offer = shelf.inspect(&Registries(catalog.config()).fetch(source).await?, builder, &catalog).await?;
    match pinned {
        Some(pinned) if pinned.digest != offer.entry().digest => {
            bail!("{source} has changed since {}@{} was pinned", pinned.name, pinned.version)
        }
        _ => Ok(offer),
    }
}

pub async fn add(flags: &Flags, source: Option<&str>, hold: bool) -> Result<Exit> {
    let mut shelf = Shelf::open(&setup::home()?)?;
    let host = Setup::of(flags).builder()?.without_references().for_few_calls().build().await?;
    let sources = source.map_or_else(
        || shelf.missing().into_iter().map(|entry| (entry.pinned_source(), Some(entry))).collect(),
        |source| vec![(source.into(), None)],
    );
    let mut added = Vec::new();
    for (source, pinned) in sources {
        let offer = offer(&shelf, &host, &source, pinned.as_ref()).await?;
        let name = offer.entry().name.clone();
        if offer.is_installed {
            print::note(format_args!("{name} {} is already installed", offer.entry().version));
            added.push(offer.entry().clone());
            continue;
        }
        match consent(&offer, flags).await? {
            Some(true) => {}
            Some(false) => return Ok(Exit::Failed),
            None => {
                print::note("pending: nothing was installed; to consent, run this again with --yes");
                return Ok(Exit::Pending);
            }
        }
        let catalog = host.catalog();
        let is_held = |serving: &skillcell::Skill| {
            catalog.rollout(&name).is_some_and(|rollout| rollout.serving() == Some(serving.version()))
        };
        if let Some(serving) =
            catalog.resolve(&name, &Caller::default()).ok().filter(|serving| hold && !is_held(serving))
        {
            host.promote(&format!("{name}@{}", serving.version())).await?;
        }
        let entry = shelf.install(offer)?;
        print::note(format_args!("installed {name} {}, pinned to {}", entry.version, entry.digest));
        host.reload().await;
        if let Some(serving) = host
            .catalog()
            .resolve(&name, &Caller::default())
            .ok()
            .filter(|serving| serving.version() != entry.version)
        {
            print::note(format_args!(
                "{} goes on serving; `skillcell rollout` can try or promote {name}@{}",
                serving.version(),
                entry.version
            ));
        }
        added.push(entry);
    }
    host.shutdown(Duration::ZERO).await;
    // What it calls may have yet to be added.
    if let Ok(host) = Setup::of(flags).host().await {
        let catalog = host.catalog();
        let own = catalog
            .problems()
            .filter(|problem| added.iter().any(|entry| problem.skill.as_ref() == Some(&entry.name)));
        own.for_each(|problem| print::problem("warning", problem));
    }
    if flags.json {
        print::json(&json!({"skills": added}));
    }
    Ok(Exit::Success)
}

pub fn remove(flags: &Flags, name: &str) -> Result<Exit> {
    let removed = Shelf::open(&setup::home()?)?.remove(name)?;
    removed.iter().for_each(|entry| print::note(format_args!("removed {} {}", entry.name, entry.version)));
    if flags.json {
        print::json(&json!({"skills": removed}));
    }
    Ok(Exit::Success)
}
