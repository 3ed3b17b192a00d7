//! The vectors of a catalogue's texts. They are kept by each text's hash, so only a changed one is embedded again.

use std::collections::{BTreeSet, HashMap};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use skillcell::{Error, code};

use super::embedder::Embedder;
use super::{OnProgress, Progress, hash};

const BATCH: usize = 32;
/// Other sets of skills share the file, so what this one has no use for is kept up to here.
const MAX_SPARE: usize = 50_000;
const KEY_BYTES: usize = 32;

pub(super) type Vector = Arc<[f32]>;

pub(super) fn dot(a: &[f32], b: &[f32]) -> f32 {
    // Eight sums side by side, which the compiler may not make of one.
    let ((a_lanes, a_rest), (b_lanes, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let sums = a_lanes
        .iter()
        .zip(b_lanes)
        .fold([0.0; 8], |sums, (a, b)| std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]));
    sums.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}

pub(super) fn unit(vector: &[f32]) -> Vector {
    let length = dot(vector, vector).sqrt().max(f32::MIN_POSITIVE);
    vector.iter().map(|part| part / length).collect()
}

/// The file is the length of a vector, and then each key with its vector, all little-endian.
fn read(file: &Path) -> Option<HashMap<String, Vector>> {
    let bytes = std::fs::read(file).ok()?;
    let (length, entries) = bytes.split_first_chunk()?;
    let entries = entries.chunks_exact(KEY_BYTES + 4 * u32::from_le_bytes(*length) as usize);
    let entry = |entry: &[u8]| {
        let (key, vector) = entry.split_at(KEY_BYTES);
        (
            String::from_utf8_lossy(key).into(),
            vector.as_chunks().0.iter().map(|part| f32::from_le_bytes(*part)).collect(),
        )
    };
    Some(entries.map(entry).collect())
}

#[derive(Clone)]
pub(super) struct Vectors {
    embedder: Arc<dyn Embedder>,
    file: Option<PathBuf>,
    known: HashMap<String, Vector>,
}

impl Vectors {
    pub(super) fn open(embedder: Arc<dyn Embedder>, cache_dir: Option<&Path>) -> Self {
        let file = cache_dir.map(|dir| dir.join("vectors").join(hash(embedder.id())));
        Self { known: file.as_deref().and_then(read).unwrap_or_default(), embedder, file }
    }

    fn write(&self) -> std::io::Result<()> {
        let (Some(file), Some(any)) = (&self.file, self.known.values().next()) else { return Ok(()) };
        let mut bytes = Vec::from((any.len() as u32).to_le_bytes());
        for (key, vector) in &self.known {
            bytes.extend(key.bytes().chain(vector.iter().flat_map(|part| part.to_le_bytes())));
        }
        let folder = file.parent().unwrap_or(file);
        std::fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(&bytes)?;
        Ok(draft.persist(file).map(drop)?)
    }

    /// Embeds texts without keeping them.
    pub(super) async fn embed(&self, texts: Vec<String>) -> Result<Vec<Vector>, Error> {
        let vectors = self.embedder.embed(texts).await?;
        let length = self.known.values().next().map(|known| known.len()).or(vectors.first().map(Vec::len));
        if vectors.iter().any(|vector| Some(vector.len()) != length) {
            let hint = self
                .file
                .as_ref()
                .map(|file| format!("if the model has been replaced, delete {}", file.display()));
            return Err(Error::new(code::UNAVAILABLE, "the embedding model's vectors differ in length")
                .with_hint(hint));
        }
        Ok(vectors.iter().map(|vector| unit(vector)).collect())
    }

    /// Makes sure that [`Self::of`] has each of `texts`.
    pub(super) async fn learn(&mut self, texts: &[String], on_progress: &OnProgress) -> Result<(), Error> {
        // By length, so that a batch needs little padding.
        let wanted: BTreeSet<_> = texts.iter().map(|text| (text.len(), hash(text), text)).collect();
        let missing: Vec<_> = wanted.iter().filter(|(_, key, _)| !self.known.contains_key(key)).collect();
        if self.known.len() > wanted.len() + MAX_SPARE {
            self.known = wanted.iter().filter_map(|(_, key, _)| self.known.remove_entry(key)).collect();
        }
        let learning = async {
            for (number, batch) in missing.chunks(BATCH).enumerate() {
                let vectors = self.embed(batch.iter().map(|(.., text)| text.to_string()).collect()).await?;
                self.known.extend(batch.iter().map(|(_, key, _)| key.clone()).zip(vectors));
                on_progress(Progress {
                    task: "embedding the skills",
                    done: (number * BATCH + batch.len()) as u64,
                    total: missing.len() as u64,
                });
            }
            Ok(())
        };
        let learnt = learning.await;
        if !missing.is_empty()
            && let Err(error) = self.write()
        {
            tracing::warn!("the skills' vectors can't be kept: {error}");
        }
        learnt
    }

    pub(super) fn of(&self, text: &str) -> &[f32] {
        self.known.get(&hash(text)).map_or(&[], |vector| vector)
    }
}
