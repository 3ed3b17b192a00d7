//! A BERT sentence model that runs in this process, from a folder or from Hugging Face.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::BertModel;
use reqwest::Url;
use reqwest::header::LOCATION;
use skillcell::{Catalog, Embedding, Error, code};
use tokenizers::{PaddingParams, Tokenizer, TruncationParams};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::embedder::Embedder;
use super::{OnProgress, Progress};
use crate::endpoint::misconfigured;

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// It finds English skills for requests in some fifty languages.
const DEFAULT_MODEL: &str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";
const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];
/// What these models were trained on.
const MAX_TOKENS: usize = 128;
const MAX_REDIRECTS: usize = 5;
const STALL: Duration = Duration::from_secs(300);

pub(super) struct Local {
    id: String,
    model: Arc<(Tokenizer, BertModel)>,
    /// Each pass already uses every core.
    passes: Arc<Semaphore>,
}

async fn download(
    catalog: &Catalog,
    mut url: Url,
    file: &Path,
    on_progress: &OnProgress,
) -> Result<(), Failure> {
    for _ in 0..=MAX_REDIRECTS {
        let mut response = timeout(STALL, catalog.ambient_client(&url)?.get(url.clone()).send())
            .await??
            .error_for_status()?;
        if let Some(location) =
            response.headers().get(LOCATION).filter(|_| response.status().is_redirection())
        {
            url = url.join(location.to_str()?)?;
            continue;
        }
        let (folder, name) = (file.parent().unwrap_or(file), file.file_name().unwrap_or_default());
        std::fs::create_dir_all(folder)?;
        let (mut draft, mut done) = (tempfile::NamedTempFile::new_in(folder)?, 0);
        let (task, total) =
            (format!("downloading the embedding model's {}", name.display()), response.content_length());
        while let Some(chunk) = timeout(STALL, response.chunk()).await?? {
            draft.write_all(&chunk)?;
            done += chunk.len() as u64;
            on_progress(Progress { task: &task, done, total: total.unwrap_or(u64::MAX) });
        }
        return Ok(draft.persist(file).map(drop)?);
    }
    Err("it redirects too often".into())
}

async fn fetch(
    name: &str,
    catalog: &Catalog,
    cache_dir: Option<&Path>,
    on_progress: &OnProgress,
) -> Result<PathBuf, Error> {
    let cache_dir = cache_dir
        .ok_or_else(|| misconfigured("a model can't be downloaded by a host with no cache folder"))?;
    let folder = cache_dir.join("models").join(name.replace('/', "--"));
    let hub = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
    for file in FILES.into_iter().filter(|file| !folder.join(file).exists()) {
        let url = format!("{}/{name}/resolve/main/{file}", hub.trim_end_matches('/'));
        let fetched = async { download(catalog, url.parse()?, &folder.join(file), on_progress).await };
        fetched.await.map_err(|error| {
            Error::new(
                code::UNAVAILABLE,
                format_args!("{url} can't be downloaded: {}", skillcell::root_cause(&*error)),
            )
            .with_hint("put the model in a folder, and set `selector.embedding: {folder: PATH}`".to_owned())
        })?;
    }
    Ok(folder)
}

fn load(folder: &Path) -> Result<Local, Failure> {
    let read = |file| std::fs::read(folder.join(file)).map_err(|error| format!("{file}: {error}"));
    let (tokenizer, model) = std::thread::scope(|scope| {
        let tokenizer = scope.spawn(|| Tokenizer::from_bytes(read(FILES[1])?));
        let model = || -> Result<_, Failure> {
            let config = serde_json::from_slice(&read(FILES[0])?)?;
            Ok(BertModel::load(
                VarBuilder::from_buffered_safetensors(read(FILES[2])?, DType::F32, &Device::Cpu)?,
                &config,
            )?)
        };
        let model = model();
        (tokenizer.join(), model)
    });
    let (model, mut tokenizer) = (model?, tokenizer.map_err(|_| "the tokenizer can't be read")??);
    tokenizer.with_padding(Some(PaddingParams::default()));
    tokenizer.with_truncation(Some(TruncationParams { max_length: MAX_TOKENS, ..Default::default() }))?;
    let weights = folder.join(FILES[2]).metadata()?;
    let id = format!("{} {} {:?}", folder.canonicalize()?.display(), weights.len(), weights.modified()?);
    Ok(Local { id, model: Arc::new((tokenizer, model)), passes: Semaphore::new(2).into() })
}

/// The sum of each text's token vectors, which points the same way as their mean.
fn pass((tokenizer, model): &(Tokenizer, BertModel), texts: Vec<String>) -> Result<Vec<Vec<f32>>, Failure> {
    let encoded = tokenizer.encode_batch_fast(texts, true)?;
    let matrix = |row: fn(&tokenizers::Encoding) -> &[u32]| {
        Tensor::new(encoded.iter().map(|text| row(text).to_vec()).collect::<Vec<_>>(), &Device::Cpu)
    };
    let (ids, mask) = (matrix(|text| text.get_ids())?, matrix(|text| text.get_attention_mask())?);
    let tokens = model.forward(&ids, &ids.zeros_like()?, Some(&mask))?;
    Ok(mask.to_dtype(DType::F32)?.unsqueeze(1)?.matmul(&tokens)?.squeeze(1)?.to_vec2()?)
}

impl Local {
    pub(super) async fn open(
        embedding: &Embedding,
        catalog: &Catalog,
        cache_dir: Option<&Path>,
        on_progress: &OnProgress,
    ) -> Result<Self, Error> {
        let folder = match embedding {
            Embedding::Folder(folder) => folder.clone(),
            Embedding::Hub(Some(name)) => fetch(name, catalog, cache_dir, on_progress).await?,
            _ => fetch(DEFAULT_MODEL, catalog, cache_dir, on_progress).await?,
        };
        let loading = spawn_blocking(move || {
            load(&folder).map_err(|error| {
                misconfigured(format_args!("the model in {} can't be used: {error}", folder.display()))
            })
        });
        loading.await.map_err(Error::internal)?
    }
}

#[async_trait::async_trait]
impl Embedder for Local {
    fn id(&self) -> &str {
        &self.id
    }

    async fn embed(&self, texts: Vec<String>) -> Result<Vec<Vec<f32>>, Error> {
        let (model, turn) = (self.model.clone(), self.passes.clone().acquire_owned().await);
        let passing = spawn_blocking(move || (pass(&model, texts), turn).0);
        passing.await.map_err(Error::internal)?.map_err(Error::internal)
    }
}
