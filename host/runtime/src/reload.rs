//! Keeping the catalogue in step with the files. A change is one swap: calls in flight finish on the
//! old catalogue, which is freed with the last of them.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::builder::Setup;
use crate::config::Policy;
use crate::pipeline::Gates;
use crate::registry::{Definition, Entry, Loader, Scanner, Serving, Stamp};
use crate::source::unknown;
use crate::{Catalog, Config, Error, Host, Origin, Problem, Rollout};

/// Asking is surer than the system's notices, which miss mounts, links and network folders.
const WATCH_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) struct Sources {
    scanner: Scanner,
    gates: Arc<Gates>,
    policy: Arc<Policy>,
    policy_stamps: Vec<Option<Stamp>>,
    rollouts: Arc<[Rollout]>,
    is_partial: bool,
    /// Why the config on disk is not the one in force.
    config_problem: Option<Problem>,
    native: Vec<(crate::NativeSkill, Arc<Definition>)>,
    bundled: Vec<Arc<Entry>>,
    scanned: Vec<Arc<Entry>>,
    serving: HashMap<PathBuf, Arc<Entry>>,
    /// Changed skills that take over once they are compiled.
    compiling: Vec<Arc<Definition>>,
}

fn read_config(setup: &Setup) -> Result<Config, Problem> {
    match &setup.config_file {
        Some(file) if file.exists() || !setup.config_may_be_missing => Config::from_file(file),
        _ => Ok(setup.config.clone()),
    }
}

/// Of the files that a policy is made from. Only a granted folder's replacement counts, not its content.
fn policy_stamps(setup: &Setup, config: &Config) -> Vec<Option<Stamp>> {
    let files = setup.config_file.iter().chain(config.secret_files()).chain(&config.network.ca_file);
    let dirs = setup.dirs.values().chain(config.dirs.values());
    files
        .map(|file| Stamp::of_ambient(file))
        .chain(dirs.map(|grant| Stamp::of_ambient(&grant.path).map(Stamp::identity_only)))
        .collect()
}

fn folders(setup: &Setup, config: &Config) -> Vec<(PathBuf, Origin)> {
    let named = setup.skills_dirs.iter().chain(&config.skills).map(|path| (path.clone(), Origin::Named));
    // It may appear only later.
    let installed =
        setup.installed.iter().filter(|path| path.is_dir()).map(|path| (path.clone(), Origin::Named));
    named.chain(installed).chain(setup.unnamed_dir.clone().map(|path| (path, Origin::Unnamed))).collect()
}

fn misspelt_skill(setup: &Setup, catalog: &Catalog) -> Option<Problem> {
    let (config, known) = (catalog.config(), || {
        catalog
            .names()
            .chain(catalog.hidden().iter().map(|skill| skill.name()))
            .chain(setup.left_out.iter().copied())
    });
    let (pointer, name) = config
        .skill_names()
        .into_iter()
        .find(|(_, name)| !setup.is_partial && !known().any(|known| known == *name))?;
    Some(config.source.problem_at(&pointer, unknown("skill", name, known())))
}

impl Sources {
    pub(crate) fn open(
        setup: &Setup,
        loader: &Arc<Loader>,
        gates: Arc<Gates>,
    ) -> Result<(Self, Catalog), Problem> {
        let before = setup.config_file.as_deref().map(Stamp::of_ambient);
        let config = read_config(setup)?;
        let mut policy_stamps = policy_stamps(setup, &config);
        // As it was before it was read, so that a change meanwhile is not missed.
        before.inspect(|before| policy_stamps[0] = *before);
        let folders = folders(setup, &config);
        if let Some((path, _)) =
            folders.iter().find(|(path, origin)| *origin == Origin::Named && !path.is_dir())
        {
            return Err(Problem::in_file(path, "there is no such skills folder"));
        }
        let policy = Arc::new(Policy::open_ambient(setup, config, loader.engine.tmp_root())?);
        policy.problems.first().cloned().map_or(Ok(()), Err)?;
        let mut scanner = Scanner::new(loader.clone(), setup.python.as_deref());
        let native = setup.native.iter().map(|skill| Ok((skill.clone(), skill.define(loader)?)));
        let native = native.collect::<Result<_, Problem>>()?;
        let bundled = setup.bundled.iter().map(|skill| scanner.bundled(skill)).collect();
        let scanned = scanner.scan(&folders, false);
        let (config_problem, serving, compiling) = Default::default();
        let mut sources = Self {
            rollouts: Arc::default(),
            is_partial: setup.is_partial,
            scanner,
            gates,
            policy,
            policy_stamps,
            config_problem,
            native,
            bundled,
            scanned,
            serving,
            compiling,
        };
        let catalog = sources.catalog();
        misspelt_skill(setup, &catalog).map_or(Ok((sources, catalog)), Err)
    }

    /// Returns whether the policy or its problem has changed.
    fn refresh_policy(&mut self, setup: &Setup, loader: &Loader, wait: bool) -> bool {
        let stamps = policy_stamps(setup, &self.policy.config);
        let unsettled = wait && stamps.iter().flatten().any(|stamp| !stamp.is_settled());
        // A config that failed may have named a file that has appeared since.
        let has_changed = stamps != self.policy_stamps;
        if unsettled || !has_changed && self.config_problem.is_none() {
            return false;
        }
        self.policy_stamps = stamps;
        let open = |config| Policy::open_ambient(setup, config, loader.engine.tmp_root());
        let problem = read_config(setup).and_then(open).map(|policy| self.policy = policy.into()).err();
        // The last good config stays, but not a secret or a folder that it names and that has changed.
        if let (Some(_), true) = (&problem, has_changed)
            && let Ok(policy) = open(self.policy.config.clone())
        {
            self.policy = policy.into();
        }
        let is_news = has_changed || problem != self.config_problem;
        self.config_problem = problem;
        is_news
    }

    /// A new catalogue, if anything has changed.
    fn refresh(&mut self, setup: &Setup, loader: &Loader, wait: bool) -> Option<Catalog> {
        let policy_changed = self.refresh_policy(setup, loader, wait);
        let scanned = self.scanner.scan(&folders(setup, &self.policy.config), wait);
        let same = scanned.len() == self.scanned.len()
            && scanned.iter().zip(&self.scanned).all(|(a, b)| Arc::ptr_eq(a, b));
        self.scanned = scanned;
        (policy_changed || !same || self.compiling.iter().any(|skill| skill.loaded().is_some()))
            .then(|| self.catalog())
    }

    /// A skill that works stays in service until its successor is known to.
    fn catalog(&mut self) -> Catalog {
        let native = self.native.iter().map(|(skill, definition)| {
            let reason = skill.absence.and_then(|absence| absence(&self.policy.config));
            let absent =
                |reason| Problem { skill: Some(definition.manifest.name.clone()), ..Problem::new(reason) };
            Entry::fixed(
                "native",
                definition.origin,
                vec![reason.map(absent).map_or(Ok(definition.clone()), Err)],
            )
        });
        let mut entries: Vec<_> = native.chain(self.bundled.iter().cloned()).collect();
        let before = std::mem::take(&mut self.serving);
        self.compiling.clear();
        let mut problems: Vec<_> = self.config_problem.iter().chain(&self.policy.problems).cloned().collect();
        for new in &self.scanned {
            let old = before.get(&new.path).filter(|old| {
                !Arc::ptr_eq(old, new) && old.origin == new.origin && old.definitions().next().is_some()
            });
            let in_use =
                old.is_some_and(|old| old.definitions().any(|skill| matches!(skill.loaded(), Some(Ok(_)))));
            let unproven: Vec<_> = new
                .definitions()
                .filter(|skill| in_use && skill.code().is_some() && skill.loaded().is_none())
                .cloned()
                .collect();
            let failed = new.definitions().find_map(|skill| skill.loaded()?.as_ref().err());
            let broken = failed.or(new
                .found
                .iter()
                .find_map(|found| found.as_ref().err())
                .filter(|_| new.definitions().next().is_none()));
            let entry = match old {
                Some(old) if broken.is_some() || !unproven.is_empty() => {
                    let note = |problem: &Problem| Problem {
                        message: format!("{} (the last good version is serving)", problem.message),
                        ..problem.clone()
                    };
                    problems.extend(broken.map(note));
                    self.compiling.extend(unproven);
                    old
                }
                _ => new,
            };
            entries.push(entry.clone());
            self.serving.insert(new.path.clone(), entry.clone());
        }
        entries.push(Entry::fixed("", Origin::Unnamed, problems.into_iter().map(Err).collect()));
        Catalog::new(
            &entries,
            self.policy.clone(),
            &self.gates,
            &Serving { rollouts: self.rollouts.clone(), rank: None, is_partial: self.is_partial },
        )
    }
}

impl Host {
    /// One look at the files. Returns the changed skills that still have to be compiled.
    async fn refresh(&self, wait: bool) -> Vec<Arc<Definition>> {
        let host = self.clone();
        let refresh = move || {
            let (shared, mut sources) = (&host.0, host.0.sources.lock());
            if let Some(catalog) = sources.refresh(&shared.setup, &shared.loader, wait) {
                let old = host.catalog();
                let new_problems = catalog
                    .problems()
                    .filter(|problem| !old.problems().any(|known| known == *problem))
                    .cloned();
                new_problems
                    .chain(misspelt_skill(&shared.setup, &catalog))
                    .for_each(|problem| tracing::warn!("{problem}"));

                *shared.catalog.write() = catalog.into();

                shared.changes.send_replace(());
            }
            sources.compiling.clone()
        };
        tokio::task::spawn_blocking(refresh).await.unwrap_or_default()
    }

    /// Asks the gRPC servers that `skill` can reach about their methods, and makes a catalogue that knows which of them write.
    pub(crate) async fn reflect(&self, skill: &crate::Skill) -> Result<(), Error> {
        let mut outcome = Ok(());
        for definition in skill.effects.reach.iter().filter(|definition| definition.awaits_reflection()) {
            let Some(rpc) = definition.rpc() else { continue };
            let asked = rpc.reflect(definition, &skill.policy).await.map(drop);
            // One that is only reached counts as writing until it answers.
            outcome = if Arc::ptr_eq(definition, &skill.definition) { asked } else { outcome };
            let _ = definition.load(&self.0.loader).await;
        }
        let is_news = skill.effects.reach.iter().filter(|definition| definition.awaits_reflection()).count()
            < skill.effects.unreflected;
        if is_news {
            self.rebind(None).await;
        }
        outcome
    }

    /// Makes the catalogue again from the same files, and perhaps with other rollouts.
    pub(crate) async fn rebind(&self, rollouts: Option<Arc<[Rollout]>>) {
        let shared = self.0.clone();
        let rebinding = tokio::task::spawn_blocking(move || {
            let mut sources = shared.sources.lock();
            rollouts.into_iter().for_each(|rollouts| sources.rollouts = rollouts);
            let catalog = sources.catalog().into();
            *shared.catalog.write() = catalog;
            shared.changes.send_replace(());
        });
        let _ = rebinding.await;
    }

    /// Reads the config and the folders again, and returns once the changes are in force. A file that
    /// has become broken leaves its last good version serving, and is listed as a problem.
    pub async fn reload(&self) {
        for skill in self.refresh(false).await {
            let _ = skill.load(&self.0.loader).await;
        }
        self.refresh(false).await;
        if let Err(error) = self.sync_rollouts().await {
            tracing::warn!("{error}");
        }
    }

    /// Reloads whenever a file changes, and compiles skills ahead of their first call, until the future is dropped.
    pub async fn watch(&self) {
        let follow_files = async {
            loop {
                let compiling = self.refresh(true).await;
                let compiled =
                    futures_util::future::join_all(compiling.iter().map(|skill| skill.load(&self.0.loader)));
                let _ = tokio::time::timeout(WATCH_INTERVAL, compiled).await;
                tokio::time::sleep(WATCH_INTERVAL / if compiling.is_empty() { 1 } else { 10 }).await;
            }
        };
        tokio::join!(follow_files, self.compile_ahead(), self.follow_rollouts());
    }

    /// One skill at a time, so that a caller's own compile never has to queue.
    async fn compile_ahead(&self) {
        let mut changes = self.changes();
        loop {
            changes.mark_unchanged();
            let needs_work = |skill: &Arc<Definition>| {
                skill.loaded().is_none()
                    && skill
                        .code()
                        .is_some_and(|code| !skill.has_schemas() || !self.0.loader.is_compiled(code))
            };
            let catalog = self.catalog();
            let unreflected = catalog.skills().filter(|skill| skill.definition.awaits_reflection());
            // One that fails is asked again when it is called.
            futures_util::future::join_all(unreflected.map(|skill| self.reflect(skill))).await;
            // A canary must not meet its first call uncompiled.
            let is_tried = |skill: &&Arc<crate::Skill>| {
                catalog.rollout(skill.name()).is_some_and(|rollout| rollout.version == skill.version())
            };
            let mut skills: Vec<_> = catalog
                .skills()
                .chain(catalog.all_versions().filter(is_tried))
                .map(|skill| skill.definition.clone())
                .collect();
            drop(catalog);
            skills.sort_by_key(|skill| (skill.has_schemas(), skill.origin));
            for skill in skills.into_iter().filter(needs_work) {
                let had_schemas = skill.has_schemas();
                let _ = skill.load(&self.0.loader).await;
                if skill.loaded().is_some_and(|loaded| loaded.is_err() || !had_schemas) {
                    self.0.changes.send_replace(());
                }
            }
            let _ = changes.changed().await;
        }
    }
}
