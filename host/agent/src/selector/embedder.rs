//! From texts to vectors, in this process or at an OpenAI-style endpoint.

use std::path::Path;

use serde::Deserialize;
use serde_json::json;
use skillcell::{Catalog, Embedding, Error, read_secret};

use super::OnProgress;
use crate::endpoint::{Endpoint, MAX_BODY_BYTES, Setback, misconfigured, read};

#[async_trait::async_trait]
pub(super) trait Embedder: Send + Sync {
    /// Tells its vectors from any other model's.
    fn id(&self) -> &str;

    /// One vector for each text.
    async fn embed(&self, texts: Vec<String>) -> Result<Vec<Vec<f32>>, Error>;
}

pub(super) async fn open(
    catalog: &Catalog,
    cache_dir: Option<&Path>,
    on_progress: &OnProgress,
) -> Result<Option<std::sync::Arc<dyn Embedder>>, Error> {
    Ok(Some(match &catalog.config().selector.embedding {
        Embedding::None => return Ok(None),
        Embedding::Endpoint { base_url, name, api_key_env } => {
            let key = api_key_env
                .as_deref()
                .map(|name| read_secret(Some(name), None))
                .transpose()
                .map_err(misconfigured)?;
            let headers = Vec::from_iter(key.as_ref().map(|key| ("authorization", format!("Bearer {key}"))));
            let base = base_url.trim_end_matches('/').trim_end_matches("/embeddings");
            let endpoint = Endpoint::new(catalog, (base, "embeddings"), key, headers)?;
            std::sync::Arc::new(Remote { endpoint, name: name.clone(), id: format!("{base} {name}") })
        }
        #[cfg(feature = "local-embedding")]
        local => {
            std::sync::Arc::new(super::local::Local::open(local, catalog, cache_dir, on_progress).await?)
        }
        #[cfg(not(feature = "local-embedding"))]
        _ => {
            let _ = (cache_dir, on_progress);
            return Err(misconfigured(
                "a local embedding model needs skillcell-agent's feature `local-embedding`",
            ));
        }
    }))
}

struct Remote {
    endpoint: Endpoint,
    name: String,
    id: String,
}

#[derive(Deserialize)]
struct Answer {
    data: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

#[async_trait::async_trait]
impl Embedder for Remote {
    fn id(&self) -> &str {
        &self.id
    }

    async fn embed(&self, texts: Vec<String>) -> Result<Vec<Vec<f32>>, Error> {
        let body = json!({"model": self.name, "input": texts});
        let attempt = || async {
            let answer = read(self.endpoint.post(&body).await?, MAX_BODY_BYTES).await?;
            let answer =
                serde_json::from_slice(&answer).map_err(|error| format!("it sent no embeddings: {error}"));
            let whole = answer.and_then(|Answer { mut data }| {
                data.sort_by_key(|item| item.index);
                let vectors: Vec<_> =
                    data.into_iter().map(|item| item.embedding).filter(|vector| !vector.is_empty()).collect();
                let count = vectors.len();
                (count == texts.len())
                    .then_some(vectors)
                    .ok_or(format!("it sent {count} embeddings for {} texts", texts.len()))
            });
            whole.map_err(|reason| Setback::new(reason, false))
        };
        self.endpoint.insist(attempt).await
    }
}
