//! Finding the skills that suit a request. `search`, `/v1/search`, `find_skills` and the loop all use this.

mod embedder;
mod index;
mod lexical;
#[cfg(feature = "local-embedding")]
mod local;
mod text;
mod vectors;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use skillcell::{Caller, Error, Host, Skill};
use tokio::sync::Mutex;

use index::Index;

/// What to look for.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Search {
    /// The task.
    pub query: String,
    /// How many skills to return at most. The default is the config's `selector.top_k`.
    pub k: Option<u16>,
    /// Only skills of this category.
    pub category: Option<String>,
}

impl Search {
    /// The usual number of skills, of any category.
    pub fn new(query: impl Into<String>) -> Self {
        Self { query: query.into(), ..Self::default() }
    }
}

/// A skill that suits a request.
#[derive(Clone, Serialize, JsonSchema)]
pub struct Candidate {
    /// The skill.
    #[serde(skip)]
    pub skill: Arc<Skill>,
    /// Its name.
    pub name: String,
    /// Higher is better. Scores can be compared only within one search.
    pub score: f32,
    /// Why it was picked: `trigger`, `lexical`, `embedding`, `hybrid` or `category`.
    pub source: &'static str,
    /// The trigger, or the stems that it shares with the request.
    pub matched: Vec<String>,
}

/// How far a download, or the embedding of a catalogue, has come.
#[derive(Clone, Copy, Debug)]
pub struct Progress<'a> {
    /// What is going on.
    pub task: &'a str,
    /// Bytes or texts so far.
    pub done: u64,
    /// Those in all.
    pub total: u64,
}

type OnProgress = Arc<dyn Fn(Progress) + Send + Sync>;

pub(crate) fn hash(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}

/// Searches a host's skills. Its index is made on first use, and again when the skills change.
#[derive(Clone)]
pub struct Selector {
    host: Host,
    index: Arc<Mutex<Option<Arc<Index>>>>,
    on_progress: OnProgress,
}

impl Selector {
    /// Works as the host's config says under `selector`.
    pub fn new(host: Host) -> Self {
        Self { host, index: Arc::default(), on_progress: Arc::new(|_| {}) }
    }

    /// Hears of work that takes a while.
    pub fn on_progress(self, listener: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { on_progress: Arc::new(listener), ..self }
    }

    /// The host whose skills it searches.
    pub fn host(&self) -> &Host {
        &self.host
    }

    async fn index(&self) -> Result<Arc<Index>, Error> {
        let (mut slot, catalog) = (self.index.clone().lock_owned().await, self.host.catalog());
        if let Some(index) = slot.as_ref().filter(|index| Arc::ptr_eq(&index.catalog, &catalog)) {
            return Ok(index.clone());
        }
        let this = self.clone();
        // It goes on if this caller gives up, since the next one needs it too.
        let making = tokio::spawn(async move {
            let index = Index::new(catalog, slot.as_deref(), this.host.cache_dir(), this.on_progress).await?;
            Ok(slot.insert(index.into()).clone())
        });
        making.await.map_err(Error::internal)?
    }

    /// The best skills that `caller` may call. Triggered skills come first.
    pub async fn search(&self, search: &Search, caller: &Caller) -> Result<Vec<Candidate>, Error> {
        let index = self.index().await?;
        if let Some(other) = &index.with_shadows {
            let found = other.search(search, caller).await.unwrap_or_default().into_iter().zip(1..);
            let shadows = found
                .filter(|(found, _)| index.catalog.shadows().any(|shadow| Arc::ptr_eq(shadow, &found.skill)));
            shadows
                .for_each(|(found, rank)| self.host.note_shadow_selection(&found.skill, &search.query, rank));
        }
        index.search(search, caller).await
    }
}
