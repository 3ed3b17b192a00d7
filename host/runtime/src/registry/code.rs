//! A skill's `.wasm` file: surveyed as it is found, and compiled when it is first needed.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use skillcell_sandbox::{
    Cell, Digest, Engine, Kind, Limits, LoadError, MAX_COMPONENT_BYTES, Prepared, Survey,
};
use tokio::sync::OnceCell;

use super::Folder;

const SCHEMAS_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_SCHEMAS_BYTES: u64 = 1 << 20;

/// News of a compile, which can take seconds.
#[derive(Clone, Copy, Debug)]
pub enum LoadEvent<'a> {
    /// The component of this skill, of this many bytes, is being compiled.
    Compiling(&'a str, usize),
    /// That has ended, well or badly.
    Finished(&'a str),
}

/// Hears [`LoadEvent`]s.
pub type OnLoad = Arc<dyn Fn(LoadEvent) + Send + Sync>;

enum Bytes {
    File(Arc<Folder>, PathBuf),
    Bundled(&'static [u8]),
}

pub(crate) struct Code {
    bytes: Bytes,
    pub(crate) kind: Kind,
    pub(crate) imports: Vec<String>,
    digest: OnceLock<Digest>,
    /// Shared by every skill whose file has the same bytes.
    prepared: OnceLock<Arc<OnceCell<Prepared>>>,
}

impl Code {
    pub(crate) fn bundled(wasm: &'static [u8], schemas: Option<Value>) -> Arc<Self> {
        let (imports, digest, prepared) = Default::default();
        Arc::new(Self {
            bytes: Bytes::Bundled(wasm),
            kind: Kind::Skill { schemas },
            imports,
            digest,
            prepared,
        })
    }

    pub(crate) fn digest(&self) -> &Digest {
        // A file's digest came with its survey.
        self.digest.get_or_init(|| Digest::of(if let Bytes::Bundled(wasm) = self.bytes { wasm } else { &[] }))
    }

    pub(crate) fn read(&self) -> io::Result<Vec<u8>> {
        match &self.bytes {
            Bytes::Bundled(wasm) => Ok(wasm.to_vec()),
            Bytes::File(folder, name) => Some(read_component(folder, name)?)
                .filter(|wasm| Digest::of_code(wasm) == *self.digest())
                .ok_or_else(|| io::Error::other("the file has changed since the skills were loaded")),
        }
    }
}

pub(super) fn read_component(folder: &Folder, name: &Path) -> io::Result<Vec<u8>> {
    let file = folder.open(name)?;
    let size = file.metadata()?.len();
    if size > MAX_COMPONENT_BYTES {
        return Err(io::Error::other(format!(
            "a component may have at most {} MiB",
            MAX_COMPONENT_BYTES >> 20
        )));
    }
    let mut wasm = Vec::with_capacity(size as usize);
    file.take(size).read_to_end(&mut wasm)?;
    Ok(wasm)
}

/// Turns files into prepared components, remembering on disk whatever was costly to find out.
pub(crate) struct Loader {
    pub(crate) engine: Engine,
    /// What writes the plans of `type: planner`.
    pub(crate) planner: Option<Arc<dyn crate::execute::Execute>>,
    index_dir: Option<PathBuf>,
    on_load: Option<OnLoad>,
    prepared: Mutex<HashMap<Digest, Weak<OnceCell<Prepared>>>>,
}

impl Loader {
    pub(crate) fn new(engine: Engine, index_dir: Option<PathBuf>, on_load: Option<OnLoad>) -> Self {
        Self { engine, planner: None, index_dir, on_load, prepared: Mutex::default() }
    }

    fn note_path(&self, key: &str) -> Option<PathBuf> {
        let name = Digest::of(format!("{} {key}", env!("CARGO_PKG_VERSION")).as_bytes());
        Some(self.index_dir.as_ref()?.join(format!("{name}.json")))
    }

    fn recall<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_slice(&std::fs::read(self.note_path(key)?).ok()?).ok()
    }

    fn remember(&self, key: &str, value: &impl Serialize) {
        if let (Some(path), Ok(json)) = (self.note_path(key), serde_json::to_vec(value)) {
            // Without the note, the next start is only slower.
            let _ = skillcell_sandbox::write_atomically(&path, &json, false);
        }
    }

    /// Reads a file's outside. An unchanged file is not opened again, however large it is.
    pub(crate) fn survey(&self, folder: &Arc<Folder>, name: &Path) -> Result<Arc<Code>, LoadError> {
        let key = folder.stamp(name).filter(|stamp| stamp.is_settled()).map(|stamp| format!("{stamp:?}"));
        let Survey { digest, kind, imports } = match key.as_ref().and_then(|key| self.recall(key)) {
            Some(survey) => survey,
            None => {
                let survey = Survey::of(&read_component(folder, name)?)?;
                key.inspect(|key| self.remember(key, &survey));
                survey
            }
        };
        let bytes = Bytes::File(folder.clone(), name.into());
        Ok(Arc::new(Code { bytes, kind, imports, digest: digest.into(), prepared: OnceLock::new() }))
    }

    pub(crate) async fn prepare(&self, code: &Code, skill: &str) -> Result<Prepared, LoadError> {
        let shared = code.prepared.get_or_init(|| {
            let mut all = self.prepared.lock();
            all.get(code.digest()).and_then(Weak::upgrade).unwrap_or_else(|| {
                let cell = Arc::default();
                all.retain(|_, cell| cell.strong_count() > 0);
                all.insert(code.digest().clone(), Arc::downgrade(&cell));
                cell
            })
        });
        let load = || async {
            match self.engine.load_cached(code.digest())? {
                Some(prepared) => Ok(prepared),
                None => self.compile(code.read()?, skill).await,
            }
        };
        shared.get_or_try_init(load).await.cloned()
    }

    async fn compile(&self, wasm: Vec<u8>, skill: &str) -> Result<Prepared, LoadError> {
        let tell = |event| self.on_load.as_ref().map(|on_load| on_load(event));
        tell(LoadEvent::Compiling(skill, wasm.len()));
        let prepared = self.engine.compile(wasm).await;
        tell(LoadEvent::Finished(skill));
        prepared
    }

    /// Compiles a component that has just been built, and stores its schemas in it.
    pub(crate) async fn finish(&self, name: &str, wasm: Vec<u8>) -> Result<Vec<u8>, LoadError> {
        let survey = Survey::of(&wasm)?;
        let prepared = match self.engine.load_cached(&survey.digest)? {
            Some(prepared) => prepared,
            None => self.compile(wasm.clone(), name).await?,
        };
        match survey.kind {
            Kind::Skill { schemas: None } => {
                Ok(skillcell_sandbox::with_schemas(wasm, &ask_for_schemas(&prepared).await?))
            }
            _ => Ok(wasm),
        }
    }

    /// Whether [`Self::prepare`] would return without compiling.
    pub(crate) fn is_compiled(&self, code: &Code) -> bool {
        self.engine.is_cached(code.digest()) || code.prepared.get().is_some_and(|cell| cell.initialized())
    }

    /// A Skillcell component's schemas, if they can be had without running it.
    pub(crate) fn known_schemas(&self, code: &Code) -> Option<Value> {
        let Kind::Skill { schemas } = &code.kind else { return None };
        schemas.clone().or_else(|| self.recall(&format!("schemas {}", code.digest())))
    }

    /// Asks a component for its schemas, in a cell with no grants.
    pub(crate) async fn schemas(&self, code: &Code, prepared: &Prepared) -> Result<Value, LoadError> {
        if let Some(schemas) = self.known_schemas(code) {
            return Ok(schemas);
        }
        let schemas = ask_for_schemas(prepared).await?;
        self.remember(&format!("schemas {}", code.digest()), &schemas);
        Ok(schemas)
    }
}

async fn ask_for_schemas(prepared: &Prepared) -> Result<Value, LoadError> {
    let Some(entry) = prepared.schemas() else { return Ok(Value::Null) };
    let (grants, cancel, journal, services) = Default::default();
    let limits = Limits { output_bytes: MAX_SCHEMAS_BYTES, ..Limits::default() };
    let cell = Cell { limits, grants, deadline: Instant::now() + SCHEMAS_TIMEOUT, cancel, journal, services };
    let outcome = cell.run(&entry, &Value::Null).await;
    outcome.result.map_err(|fault| LoadError::Invalid(format!("its `schemas` export failed: {fault}")))
}
