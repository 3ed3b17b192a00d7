//! Setting a [`Host`] up. It starts closed: no skills, no folders, no hosts, no user config.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use skillcell_sandbox::{Access, Compiler, Engine, EngineOptions, StandIn};

use crate::config::DirGrant;
use crate::host::Shared;
use crate::pipeline::{Admission, Gates};
use crate::registry::Loader;
use crate::reload::Sources;
use crate::store::{Location, Traces};
use crate::{
    Bundled, CallResult, Config, Home, Host, LoadEvent, NativeSkill, OnLoad, Problem, Tier, expand_tilde,
};

type OnResult = Arc<dyn Fn(&CallResult) + Send + Sync>;

/// Everything that a builder was told.
#[derive(Clone, Default)]
pub(crate) struct Setup {
    pub(crate) skills_dirs: Vec<PathBuf>,
    pub(crate) unnamed_dir: Option<PathBuf>,
    pub(crate) installed: Option<PathBuf>,
    pub(crate) is_partial: bool,
    pub(crate) dirs: BTreeMap<String, DirGrant>,
    pub(crate) allow_net: Vec<String>,
    pub(crate) config: Config,
    pub(crate) config_file: Option<PathBuf>,
    pub(crate) config_may_be_missing: bool,
    pub(crate) home: Option<Home>,
    pub(crate) cache_dir: Option<PathBuf>,
    pub(crate) python: Option<PathBuf>,
    pub(crate) bundled: Vec<Bundled>,
    pub(crate) left_out: Vec<&'static str>,
    pub(crate) native: Vec<NativeSkill>,
    pub(crate) stand_in: Option<StandIn>,
    pub(crate) label: String,
    pub(crate) protected: Vec<Config>,
    pub(crate) on_result: Option<OnResult>,
    planner: Option<NativeSkill>,
    engine: EngineOptions,
    on_load: Option<OnLoad>,
    max_calls: Option<u32>,
}

/// Makes a [`Host`].
#[derive(Clone, Default)]
#[must_use]
pub struct Builder(Setup);

fn owned(path: impl AsRef<Path>) -> PathBuf {
    expand_tilde(path.as_ref())
}

impl Builder {
    /// Adds a skills folder. Naming it accepts the public hosts that its manifests list.
    pub fn skills_dir(mut self, path: impl AsRef<Path>) -> Self {
        self.0.skills_dirs.push(owned(path));
        self
    }

    /// Adds a folder that nobody named, and that need not exist. Its skills get nothing from the config.
    pub fn unnamed_skills_dir(mut self, path: impl AsRef<Path>) -> Self {
        self.0.unnamed_dir = Some(owned(path));
        self
    }

    /// Adds the skills that `skillcell add` has installed in `home`, or installs later.
    pub fn installed_skills(mut self, home: &Home) -> Self {
        self.0.installed = Some(home.installed());
        self
    }

    /// Lets skills and the config name skills that are not here, for looking at some without the rest.
    pub fn without_references(mut self) -> Self {
        self.0.is_partial = true;
        self
    }

    /// Adds skills that are compiled into the program, such as the standard ones.
    pub fn bundled(mut self, skills: &[Bundled]) -> Self {
        self.0.bundled.extend(skills);
        self
    }

    /// Lets the config name these skills although they are not served.
    pub fn left_out(mut self, names: impl IntoIterator<Item = &'static str>) -> Self {
        self.0.left_out.extend(names);
        self
    }

    /// Adds a Rust function as a skill.
    pub fn native(mut self, skill: NativeSkill) -> Self {
        self.0.native.push(skill);
        self
    }

    /// Has `planner` write the plans of all skills of `type: planner`. It gets such a skill's input, and
    /// returns a plan; see [`Call::check_plan`](crate::Call::check_plan).
    pub fn planner(mut self, planner: NativeSkill) -> Self {
        self.0.planner = Some(planner);
        self
    }

    /// Gives `path` to the skills that ask for the folder `name`, with the access that each asks for.
    pub fn grant_dir(self, name: &str, path: impl AsRef<Path>) -> Self {
        self.grant_dir_with(name, path, Access::Write)
    }

    /// Like [`Self::grant_dir`], with at most `access`.
    pub fn grant_dir_with(mut self, name: &str, path: impl AsRef<Path>, access: Access) -> Self {
        self.0.dirs.insert(name.into(), DirGrant { path: owned(path), access: Some(access), skills: None });
        self
    }

    /// Allows `HOST[:PORT]` for the skills whose rules match it, even if it is private.
    pub fn allow_net(mut self, host: impl Into<String>) -> Self {
        self.0.allow_net.push(host.into());
        self
    }

    /// Uses this config.
    pub fn config(mut self, config: Config) -> Self {
        (self.0.config, self.0.config_file) = (config, None);
        self
    }

    /// Reads the config from a file, and again on each reload.
    pub fn config_file(mut self, path: impl AsRef<Path>) -> Self {
        (self.0.config_file, self.0.config_may_be_missing) = (Some(owned(path)), false);
        self
    }

    /// Like [`Self::config_file`], but a missing file is an empty config.
    pub fn optional_config_file(mut self, path: impl AsRef<Path>) -> Self {
        (self.0.config_file, self.0.config_may_be_missing) = (Some(owned(path)), true);
        self
    }

    /// Masks the skills folders and secret files of a config that this host does not use, but others do.
    pub fn protect(mut self, config: Config) -> Self {
        self.0.protected.push(config);
        self
    }

    /// Keeps jobs and compiled code in `home`, which other processes may share. Its config is not read.
    pub fn home(mut self, home: Home) -> Self {
        self.0.cache_dir.get_or_insert_with(|| home.cache.clone());
        self.0.python.get_or_insert_with(|| home.python());
        self.0.home = Some(home);
        self
    }

    /// Keeps compiled code in a private folder, so that the next start need not compile.
    pub fn cache_dir(mut self, path: impl AsRef<Path>) -> Self {
        self.0.cache_dir = Some(owned(path));
        self
    }

    /// Puts cells' `/tmp` folders here, and not in the system's temporary folder.
    pub fn temp_dir(mut self, path: impl AsRef<Path>) -> Self {
        self.0.engine.temp_dir = Some(owned(path));
        self
    }

    /// The interpreter that `skillcell build run_python` makes.
    pub fn python(mut self, path: impl AsRef<Path>) -> Self {
        self.0.python = Some(owned(path));
        self
    }

    /// Where components are compiled; by default in this process, with no limits.
    pub fn compiler(mut self, compiler: Compiler) -> Self {
        self.0.engine.compiler = compiler;
        self
    }

    /// Favours a quick start over quick calls: no pool is reserved and no skill is loaded ahead.
    pub fn for_few_calls(mut self) -> Self {
        self.0.engine.on_demand = true;
        self
    }

    /// Lowers the number of calls that run at once from 1,280.
    pub fn max_concurrent_calls(mut self, calls: u32) -> Self {
        self.0.max_calls = Some(calls);
        self
    }

    /// Hears when a compile starts and ends.
    pub fn on_load(mut self, listener: impl Fn(LoadEvent) + Send + Sync + 'static) -> Self {
        self.0.on_load = Some(Arc::new(listener));
        self
    }

    /// Hears the result of every call as it ends, nested and background ones included.
    pub fn on_result(mut self, listener: impl Fn(&CallResult) + Send + Sync + 'static) -> Self {
        self.0.on_result = Some(Arc::new(listener));
        self
    }

    /// Answers skills' allowed requests with `stand_in`, so that none leaves the process.
    pub fn recorded_network(mut self, stand_in: StandIn) -> Self {
        self.0.stand_in = Some(stand_in);
        self
    }

    /// Marks this host's jobs. Hosts that share a home take over only each other's jobs of the same label.
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.0.label = label.into();
        self
    }

    /// Reads the config and the folders. A broken skill is no error here: it is listed in
    /// [`Catalog::problems`](crate::Catalog::problems), and the others work.
    pub async fn build(self) -> Result<Host, Problem> {
        let host = tokio::task::spawn_blocking(|| assemble(self.0)).await.map_err(Problem::new)??;
        // Without them, it might serve a version that was rolled back.
        host.sync_rollouts().await.map_err(|error| Problem::new(error.message))?;
        if !host.0.setup.engine.on_demand {
            for skill in host.catalog().skills().filter(|skill| skill.manifest().tier == Tier::Foundation) {
                // A failure is kept as the skill's problem.
                let _ = host.load(skill).await;
            }
        }
        Ok(host)
    }
}

fn assemble(setup: Setup) -> Result<Host, Problem> {
    let in_cache = |name| setup.cache_dir.as_ref().map(|dir| dir.join(name));
    let engine = Engine::new(EngineOptions { cache_dir: in_cache("compiled"), ..setup.engine.clone() })
        .map_err(Problem::new)?;
    let mut loader = Loader::new(engine, in_cache("index"), setup.on_load.clone());
    loader.planner = setup.planner.as_ref().map(|planner| planner.execute.clone());
    let loader = Arc::new(loader);
    let gates = Arc::<Gates>::default();
    let (sources, catalog) = Sources::open(&setup, &loader, gates.clone())?;
    let (changes, cache, store, is_worker, tasks, comparisons, watch) = Default::default();
    let config = catalog.policy.clone();
    let (catalog, sources, admission) =
        (Arc::new(catalog).into(), sources.into(), Admission::new(setup.max_calls));
    let location = Location::new(&config.config, setup.home.as_ref())?;
    let recorder = crate::trace::Recorder::new(Traces::new(location.clone()), setup.label.clone());
    Ok(Host(Arc::new(Shared {
        location,
        recorder,
        setup,
        loader,
        gates,
        catalog,
        sources,
        changes,
        admission,
        cache,
        store,
        is_worker,
        tasks,
        comparisons,
        watch,
    })))
}
