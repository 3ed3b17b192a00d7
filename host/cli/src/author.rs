//! `new`, `build` and `doctor`.

use std::path::Path;

use anyhow::{Result, bail};
use serde_json::json;
use skillcell::{Problem, did_you_mean};
use skillcell_author::{Built, Language, Project, Toolchain, Workshop};

use crate::args::Flags;
use crate::setup::{self, Setup};
use crate::{Exit, print};

const INTERPRETED: [&str; 2] = ["run_python", "sql_query"];

pub fn new(flags: &Flags, name: &str, language: Language) -> Result<Exit> {
    let folder = Setup::of(flags).skills.into_iter().next().unwrap_or_else(|| "skills".into());
    let project = Project::create(&folder, name, language)?;
    if flags.json {
        print::json(&json!({"name": name, "dir": project.dir}));
        return Ok(Exit::Success);
    }
    let place = if flags.skills.is_empty() {
        String::new()
    } else {
        format!(" --skills {}", shlex::try_quote(&folder.to_string_lossy())?)
    };
    print::out(project.dir.display());
    print::note(format_args!(
        "Next:\n  skillcell build {name}{place}\n  skillcell test {name}{place}\n  skillcell call {name} '{{\"name\": \"Ada\"}}'{place}"
    ));
    Toolchain::of(language)
        .complaint()
        .inspect(|complaint| print::note(format_args!("warning: {complaint}")));
    Ok(Exit::Success)
}

/// The source folders that `name` means, or all of them.
fn projects(setup: &Setup, name: Option<&str>) -> Result<Vec<std::result::Result<Project, Problem>>> {
    let config = setup.config()?;
    let mut all: Vec<_> =
        setup.folders().chain(&config.skills).flat_map(|folder| Project::find(folder)).collect();
    let name_of = |found: &std::result::Result<Project, Problem>| {
        found
            .as_ref()
            .map_or_else(|problem| problem.skill.clone().unwrap_or_default(), |project| project.name.clone())
    };
    let names: Vec<_> = all.iter().map(name_of).collect();
    all.retain(|found| {
        name.is_none_or(|name| {
            name_of(found) == name
                || found.as_ref().is_ok_and(|project| project.dir.ends_with(Path::new(name)))
        })
    });
    match name {
        Some(name) if all.is_empty() && !INTERPRETED.contains(&name) => {
            let nearest = did_you_mean(name, names.iter().map(String::as_str).chain(INTERPRETED));
            bail!(
                "there is no source folder for `{name}`{}",
                nearest.map(|nearest| format!("; {nearest}")).unwrap_or_default()
            )
        }
        None if all.is_empty() => {
            bail!("there is no skill to build here; make one with `skillcell new NAME --lang LANGUAGE`")
        }
        _ => Ok(all),
    }
}

pub fn warn_of_stale_builds(setup: &Setup, name: Option<&str>) {
    let Ok((home, projects)) = setup::home().and_then(|home| Ok((home, projects(setup, name)?))) else {
        return;
    };
    for project in projects.into_iter().flatten().filter(|project| project.is_stale(&home)) {
        print::note(format_args!(
            "warning: {0} has changed since it was built; run `skillcell build {0}`",
            project.name
        ));
    }
}

pub async fn build(flags: &Flags, name: Option<&str>, force: bool) -> Result<Exit> {
    let (home, projects) = (setup::home()?, projects(&Setup::of(flags), name)?);
    let host = setup::bare(&home)?.for_few_calls().build().await?;
    let workshop = Workshop { host: &host, home: &home, force, on_step: &|step| print::note(step) };
    let mut outcomes = Vec::new();
    if projects.is_empty() {
        outcomes.push(("run_python".to_owned(), workshop.build_python().await));
    }
    for project in projects {
        outcomes.push(match project {
            Ok(project) => (project.name.clone(), workshop.build(&project).await),
            Err(problem) => (problem.skill.clone().unwrap_or_default(), Err(problem.into())),
        });
    }
    let all_built = outcomes.iter().all(|(_, outcome)| outcome.is_ok());
    let mut report = Vec::new();
    for (name, outcome) in outcomes {
        match outcome {
            _ if flags.json => {
                let (rebuilt, error) =
                    (matches!(outcome, Ok(Built::New(_))), outcome.err().map(|error| error.to_string()));
                report.push(json!({"name": name, "rebuilt": rebuilt, "error": error}));
            }
            Ok(Built::New(bytes)) => {
                print::out(format_args!("{name}: built, {}", indicatif::DecimalBytes(bytes as u64)))
            }
            Ok(Built::UpToDate) => print::out(format_args!("{name}: up to date")),
            Err(error) => {
                print::failure(&error.into());
                print::out(format_args!("{name}: failed"));
            }
        }
    }
    if flags.json {
        print::json(&json!({"skills": report}));
    }
    Ok(Exit::from_success(all_built))
}

/// A missing toolchain is no failure, as nobody needs them all.
pub fn doctor(flags: &Flags) -> Result<Exit> {
    let (home, setup) = (setup::home()?, Setup::of(flags));
    let (toolchains, config, python) =
        (Language::ALL.map(Toolchain::of), setup.config(), setup::python(&home));
    let config_file = setup.config.unwrap_or_else(|| home.config_file());
    if flags.json {
        let problem = config.as_ref().err().map(ToString::to_string);
        let interpreter = python.exists().then_some(&python);
        let model = config.as_ref().ok().and_then(|config| Some(&config.model.as_ref()?.name));
        print::json(
            &json!({"toolchains": toolchains, "config": config_file, "config_error": problem, "data": home.data, "cache": home.cache, "python": interpreter, "model": model}),
        );
        return Ok(Exit::from_success(config.is_ok()));
    }
    let row = |name: &str, is_ready: bool, text: String| {
        vec![name.into(), if is_ready { "ok" } else { "missing" }.into(), text]
    };
    let mut rows = Vec::from(toolchains.map(|toolchain| {
        let found = toolchain.tools.iter().filter(|tool| tool.name.ends_with("later"));
        let found = found.map(|tool| {
            format!(
                "{} {}",
                tool.name.split(' ').next().unwrap_or_default(),
                tool.version.as_deref().unwrap_or_default()
            )
        });
        let complaint = toolchain.complaint();
        row(
            toolchain.language,
            complaint.is_none(),
            complaint.unwrap_or_else(|| found.collect::<Vec<_>>().join(", ")),
        )
    }));
    rows.push(row(
        "run_python",
        python.exists(),
        if python.exists() {
            python.display().to_string()
        } else {
            "run `skillcell build run_python`".into()
        },
    ));
    rows.push(row("config", config_file.exists(), format!("{} (optional)", config_file.display())));
    rows.extend(
        [("data", &home.data), ("cache", &home.cache)]
            .map(|(name, dir)| row(name, true, dir.display().to_string())),
    );
    print::table(&rows);
    Ok(Exit::from_success(config.inspect_err(print::failure).is_ok()))
}
