//! From flags to a host.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};
use skillcell::{Builder, Compiler, Config, Home, Host, Request, expand_tilde};

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::args::Flags;
use crate::terminal;

/// Makes this binary the child process that compiles a component.
pub const COMPILE_ARGUMENT: &str = "--compile-stdin";

pub fn prepare_process(exporter: Option<crate::otlp::Exporter>) {
    let level = std::env::var("SKILLCELL_LOG")
        .ok()
        .and_then(|level| level.parse().ok())
        .unwrap_or(tracing::Level::WARN);
    let log = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).without_time();
    let logged = Targets::new().with_default(level).with_target(skillcell::SPAN_TARGET, LevelFilter::OFF);
    let exported = exporter.map(|exporter| {
        exporter.with_filter(Targets::new().with_target(skillcell::SPAN_TARGET, LevelFilter::TRACE))
    });
    tracing_subscriber::registry().with(log.with_filter(logged)).with(exported).init();
    // The usual 1,024 open files would be gone long before the cells are.
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

pub fn home() -> Result<Home> {
    Home::of_user().context("there is no home folder; set SKILLCELL_HOME")
}

/// The interpreter that `build run_python` made, or else the one that a release archive has beside the binary.
pub fn python(home: &Home) -> PathBuf {
    let shipped = std::env::current_exe().map(|binary| binary.with_file_name("python.wasm")).ok();
    shipped.filter(|shipped| !home.python().exists() && shipped.exists()).unwrap_or_else(|| home.python())
}

/// A builder with no skills, grants or store.
pub fn bare(home: &Home) -> Result<Builder> {
    // On Linux this stays valid when an upgrade replaces the file, so the child is always this version.
    let program = Some(PathBuf::from("/proc/self/exe"))
        .filter(|link| link.exists())
        .map_or_else(std::env::current_exe, Ok)?;
    let compiler = Compiler::Child { program, args: vec![COMPILE_ARGUMENT.into()] };
    Ok(Host::builder()
        .cache_dir(&home.cache)
        .python(python(home))
        .compiler(compiler)
        .on_load(terminal::compile_progress()))
}

/// The flags that decide what a host serves and grants. A job keeps them, so that whoever approves it
/// runs it just as its own command would have.
#[derive(Clone, Serialize, Deserialize)]
pub struct Setup {
    pub skills: Vec<PathBuf>,
    pub unnamed: Option<PathBuf>,
    pub config: Option<PathBuf>,
    pub dirs: Vec<(String, PathBuf)>,
    pub allow_net: Vec<String>,
    pub standard: bool,
}

impl Setup {
    pub fn of(flags: &Flags) -> Self {
        // Inside a skill's own folder, that skill is the one meant.
        let unnamed = if Path::new("skill.yaml").is_file() { "." } else { "skills" };
        Self {
            skills: flags.skills.iter().map(|path| expand_tilde(path)).collect(),
            unnamed: flags.unnamed_skills.clone().or_else(|| flags.skills.is_empty().then(|| unnamed.into())),
            config: flags.config.as_deref().map(expand_tilde),
            dirs: flags.dir.iter().map(|(name, path)| (name.clone(), expand_tilde(path.as_ref()))).collect(),
            allow_net: flags.allow_net.clone(),
            standard: !flags.no_standard_skills,
        }
    }

    /// The same, with whatever these flags say in its place.
    pub fn overridden_by(mut self, flags: &Flags) -> Self {
        let given = Self::of(flags);
        if !given.skills.is_empty() {
            (self.skills, self.unnamed) = (given.skills, given.unnamed);
        }
        self.dirs.extend(given.dirs);
        self.allow_net.extend(given.allow_net);
        Self { config: given.config.or(self.config), ..self }
    }

    /// The same, from any working directory.
    pub fn absolute(&self) -> Self {
        let mut setup = self.clone();
        let paths = setup.skills.iter_mut().chain(&mut setup.unnamed).chain(&mut setup.config);
        for path in paths.chain(setup.dirs.iter_mut().map(|(_, path)| path)) {
            *path = std::path::absolute(&path).unwrap_or_else(|_| path.clone());
        }
        setup
    }

    /// The folders that `new`, `build`, `check` and `test` work in.
    pub fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.skills.iter().chain(&self.unnamed)
    }

    pub fn config(&self) -> Result<Config> {
        let own = Some(home()?.config_file()).filter(|file| file.exists());
        Ok(self.config.as_ref().or(own.as_ref()).map(Config::from_file).transpose()?.unwrap_or_default())
    }

    fn with_standard_skills(&self, builder: Builder) -> Builder {
        let standard = skillcell_standard::SKILLS;
        if self.standard {
            skillcell_agent::with_model_skills(builder.bundled(standard), None)
        } else {
            skillcell_agent::with_planner(builder, None)
                .left_out(standard.iter().map(|skill| skill.name).chain(skillcell_agent::MODEL_SKILLS))
        }
    }

    /// The same skills, with none of the grants and no store, for tests.
    pub fn ungranted(&self) -> Result<Builder> {
        let config = self.config()?;
        let folders = self.folders().chain(&config.skills).filter(|folder| folder.is_dir());
        Ok(self.with_standard_skills(
            folders.fold(bare(&home()?)?.installed_skills(&home()?), Builder::skills_dir),
        ))
    }

    pub fn builder(&self) -> Result<Builder> {
        let home = home()?;
        // A folder that is not there must not tie a job to its working directory.
        let labelled =
            Self { unnamed: self.unnamed.clone().filter(|folder| folder.exists()), ..self.clone() };
        let label = serde_json::to_string(&labelled.absolute()).context("paths must be UTF-8")?;
        let mut builder = bare(&home)?.label(label).installed_skills(&home);
        // What this command leaves out is still loaded by the next one.
        let mut usual =
            self.config.as_ref().and_then(|_| Config::from_file(home.config_file()).ok()).unwrap_or_default();
        usual.skills.push("skills".into());
        builder = builder.protect(usual);
        builder = match &self.config {
            Some(file) => builder.config_file(file),
            None => builder.optional_config_file(home.config_file()),
        };
        builder = self.skills.iter().fold(builder, Builder::skills_dir);
        builder = self.unnamed.iter().fold(builder, Builder::unnamed_skills_dir);
        builder = self.dirs.iter().fold(builder, |builder, (name, path)| builder.grant_dir(name, path));
        builder = self.allow_net.iter().fold(builder, Builder::allow_net).home(home);
        Ok(self.with_standard_skills(builder))
    }

    /// A host for one command.
    pub async fn host(&self) -> Result<Host> {
        Ok(self.builder()?.for_few_calls().build().await?)
    }
}

/// What every call of this command has in common.
pub fn request_template(flags: &Flags) -> Request {
    let mut request = flags
        .context
        .iter()
        .fold(Request::default(), |request, (key, value)| request.with_context(key, &**value));
    request.approved = flags.yes;
    request
}

pub fn selector(host: &Host) -> skillcell_agent::Selector {
    skillcell_agent::Selector::new(host.clone()).on_progress(terminal::progress_bar())
}
