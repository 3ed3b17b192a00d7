//! An Agent Skills folder as a skill: it gives its instructions, gives a file, or runs a script.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};
use skillcell_sandbox::Usage;

use super::{Attempt, Execute, Wasm};
use crate::registry::{Code, Folder};
use crate::source::unknown;
use crate::{Error, code};

const MAX_LISTED_FILES: usize = 500;
const MAX_FILE_BYTES: u64 = 8 << 20;

/// An Agent Skills folder.
pub struct Instructions {
    folder: Arc<Folder>,
    /// Its place in the skills folder.
    dir: PathBuf,
    path: PathBuf,
    front_matter: Value,
    text: String,
    python: Result<Arc<Code>, String>,
}

impl Instructions {
    pub(crate) fn new(
        folder: Arc<Folder>,
        dir: PathBuf,
        front_matter: Value,
        text: String,
        python: Result<Arc<Code>, String>,
    ) -> Self {
        Self { path: folder.path.join(&dir), folder, dir, front_matter, text, python }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn input_schema() -> Value {
        json!({
            "type": "object",
            "description": "Call with no arguments first, to read the instructions.",
            "additionalProperties": false,
            "properties": {
                "file": {"type": "string", "description": "One of the skill's files to read, such as references/guide.md."},
                "script": {"type": "string", "description": "One of the skill's Python scripts to run, such as scripts/check.py."},
                "args": {"type": "array", "items": {"type": "string"}, "description": "The script's arguments. The user's files are under /workspace."},
                "stdin": {"type": "string", "description": "The script's standard input."},
            },
        })
    }

    /// Its regular files, shallow ones first. Links and hidden files are left out.
    pub fn files(&self) -> Vec<String> {
        let (mut files, mut dirs, mut next) = (Vec::new(), vec![PathBuf::new()], 0);
        while let Some(dir) = dirs.get(next).cloned().filter(|_| files.len() + next < MAX_LISTED_FILES) {
            let entries = self
                .folder
                .dir
                .read_dir(Path::new(".").join(&self.dir).join(&dir))
                .into_iter()
                .flatten()
                .flatten();
            for entry in entries
                .filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'))
                .take(MAX_LISTED_FILES)
            {
                match entry.file_type() {
                    Ok(kind) if kind.is_dir() => dirs.push(dir.join(entry.file_name())),
                    Ok(kind) if kind.is_file() => {
                        files.push(dir.join(entry.file_name()).to_string_lossy().into_owned())
                    }
                    _ => {}
                }
            }
            next += 1;
        }
        files.sort();
        files
    }

    /// Only a listed file can be named, so no path leads to a neighbouring skill.
    fn find(&self, name: &str) -> Result<String, Error> {
        let (name, files) = (name.trim_start_matches("/skill/").trim_start_matches("./"), self.files());
        let missing =
            || Error::new(code::INVALID_INPUT, unknown("file", name, files.iter().map(String::as_str)));
        files.iter().find(|file| *file == name).cloned().ok_or_else(missing)
    }

    /// The keys at the top of its `SKILL.md`.
    pub fn front_matter(&self) -> &Value {
        &self.front_matter
    }

    /// One of [its files](Self::files), of up to 8 MiB.
    pub fn read(&self, file: &str) -> Result<Vec<u8>, Error> {
        let (path, mut bytes) = (self.dir.join(self.find(file)?), Vec::new());
        match self.folder.open(&path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)) {
            Ok(size) if size as u64 <= MAX_FILE_BYTES => Ok(bytes),
            Ok(_) => Err(Error::new(code::OUTPUT_LIMIT, format_args!("{file} is over 8 MiB"))),
            Err(error) => Err(Error::failed(format_args!("{file}: {error}"))),
        }
    }

    fn text_for(&self, input: &Value) -> Result<Value, Error> {
        let Some(file) = input["file"].as_str() else {
            return Ok(json!({"instructions": self.text, "files": self.files()}));
        };
        let text = String::from_utf8(self.read(file)?)
            .map_err(|_| Error::failed(format_args!("{file} is not text")))?;
        Ok(json!({"file": file, "text": text}))
    }

    async fn interpreter(&self, script: &str, attempt: &Attempt<'_>) -> Result<(Wasm, String), Error> {
        let script = self.find(script)?;
        if !script.ends_with(".py") {
            return Err(Error::failed(format_args!(
                "{script} needs a shell or another interpreter; only Python scripts run in a cell"
            )));
        }
        let python = self.python.as_ref().map_err(|reason| Error::new(code::LOAD_FAILED, reason))?;
        let prepared = attempt.frame.host.0.loader.prepare(python, "python").await;
        let entry = prepared
            .and_then(|prepared| prepared.skill())
            .map_err(|error| Error::new(code::LOAD_FAILED, error))?;
        Ok((Wasm(entry), script))
    }
}

#[async_trait::async_trait]
impl Execute for Instructions {
    async fn execute(&self, input: &Value, attempt: Attempt<'_>) -> (Result<Value, Error>, Usage) {
        let Some(script) = input["script"].as_str() else { return (self.text_for(input), Usage::default()) };
        match attempt.frame.within_deadline(self.interpreter(script, &attempt)).await.flatten() {
            Ok((python, script)) => {
                let args = input.get("args").cloned().unwrap_or(json!([]));
                python.execute(&json!({"script": script, "args": args, "stdin": input["stdin"].as_str().unwrap_or("")}), attempt).await
            }
            Err(error) => (Err(error), Usage::default()),
        }
    }
}
