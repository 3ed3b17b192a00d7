//! The handle that programs hold.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use serde_json::Value;
use tokio::sync::{OnceCell, watch};
use tokio_util::task::TaskTracker;

use crate::builder::Setup;
use crate::pipeline::{self, Admission, Cause, ResultCache};
use crate::registry::Loader;
use crate::reload::Sources;
use crate::store::{Location, Store};
use crate::trace::Recorder;
use crate::{Builder, CallResult, Catalog, Error, Problem, Request, Skill};

/// Runs skills. Clones share everything, and any number of calls can run at once.
///
/// ```no_run
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// use skillcell::{Host, json};
///
/// let host = Host::builder().skills_dir("skills").grant_dir("workspace", "data").build().await?;
/// let output = host.call("word_count", json!({"text": "a b c"})).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Host(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) setup: Setup,
    pub(crate) loader: Arc<Loader>,
    pub(crate) gates: Arc<pipeline::Gates>,
    pub(crate) catalog: RwLock<Arc<Catalog>>,
    pub(crate) sources: Mutex<Sources>,
    pub(crate) changes: watch::Sender<()>,
    pub(crate) admission: Admission,
    pub(crate) cache: ResultCache,
    /// Opened on first use, which a read-only call never is.
    pub(crate) store: OnceCell<Arc<Store>>,
    pub(crate) location: Location,
    pub(crate) recorder: Arc<Recorder>,
    pub(crate) is_worker: AtomicBool,
    pub(crate) tasks: TaskTracker,
    /// The calls of old versions beside a canary.
    pub(crate) comparisons: TaskTracker,
    pub(crate) watch: crate::rollout::Watch,
}

impl Shared {
    pub(crate) async fn store(&self) -> Result<&Arc<Store>, Error> {
        self.store.get_or_try_init(|| Store::open(&self.location, self.setup.label.clone())).await
    }

    /// Whether other processes may use the same store.
    pub(crate) fn is_shared(&self) -> bool {
        !matches!(self.location, Location::Memory)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.recorder.close();
    }
}

impl Host {
    /// Starts with no skills and no grants.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Calls a skill as the operator, and returns its output.
    pub async fn call(&self, skill: &str, input: Value) -> Result<Value, Error> {
        self.request(Request::new(skill, input)).await.into_result()
    }

    /// Calls a skill, and returns its whole result.
    pub async fn request(&self, request: Request) -> CallResult {
        // Boxed, or every future that awaits this one would be as large, and be copied as a whole.
        Box::pin(pipeline::call(self, request, Cause::Caller)).await
    }

    /// The skills as they are now.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.0.catalog.read().clone()
    }

    /// Marked as changed whenever the catalogue is replaced, or a skill's schemas become known.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.0.changes.subscribe()
    }

    /// Compiles and links a skill now, and not on its first call.
    pub async fn load(&self, skill: &Skill) -> Result<(), Problem> {
        if skill.awaits_reflection() {
            self.reflect(skill)
                .await
                .map_err(|error| Problem { skill: Some(skill.name().into()), ..Problem::new(error) })?;
        }
        skill.definition.load(&self.0.loader).await.map(drop)
    }

    /// Loads a skill only if its schemas can't be known otherwise.
    pub async fn load_schemas(&self, skill: &Skill) -> Result<(), Problem> {
        if skill.has_schemas() { Ok(()) } else { self.load(skill).await }
    }

    /// Everything that `caller` may know of a skill, with its schemas and effects found out if need be.
    pub async fn describe(&self, name: &str, caller: &crate::Caller) -> Result<(Arc<Skill>, Value), Error> {
        let skill = self.catalog().resolve(name, caller)?.clone();
        if skill.awaits_reflection() {
            self.reflect(&skill).await?;
        }
        let catalog = self.catalog();
        let skill = catalog.resolve(name, caller)?;
        self.load_schemas(skill).await.map_err(|problem| Error::new(crate::code::LOAD_FAILED, problem))?;
        Ok((skill.clone(), catalog.describe(skill)))
    }

    /// Compiles a newly built component into the cache, and returns it with its schemas stored inside.
    pub async fn finish_component(&self, name: &str, wasm: Vec<u8>) -> Result<Vec<u8>, Problem> {
        self.0.loader.finish(name, wasm).await.map_err(Problem::new)
    }

    /// The calls that have been admitted and not ended, without nested ones.
    pub fn running_calls(&self) -> usize {
        self.0.admission.running()
    }

    /// The folder for what is costly to make again, if it has one.
    pub fn cache_dir(&self) -> Option<&std::path::Path> {
        self.0.setup.cache_dir.as_deref()
    }

    /// Checks that the store answers, and that spans are being stored.
    pub async fn ping(&self) -> Result<(), Error> {
        self.0.recorder.failure().map_or(Ok(()), Err)?;
        self.0.store().await?.ping().await
    }

    /// Gives running jobs `grace` to end, leaves the rest to other processes, and stores the last spans.
    pub async fn shutdown(&self, grace: Duration) {
        self.0.comparisons.close();
        // Even a host for one call stays long enough to pause a canary.
        let _ = tokio::time::timeout(grace.max(Duration::from_secs(5)), self.0.comparisons.wait()).await;
        if let Err(error) = self.store_rollout_figures().await {
            tracing::warn!("{error}");
        }
        self.end_jobs(grace).await;
        // The recorder has said why, if it fails.
        let _ = self.0.recorder.flush().await;
    }

    async fn end_jobs(&self, grace: Duration) {
        self.0.tasks.close();
        let Some(store) = self.0.store.get() else { return };
        let drained = async {
            self.0.tasks.wait().await;
            if self.0.is_worker() && self.start_callbacks(store).await.is_ok() {
                self.0.tasks.wait().await;
            }
        };
        let _ = tokio::time::timeout(grace, drained).await;
        if let Err(error) = store.retire().await {
            tracing::warn!("{error}");
        }
    }
}
