//! `write_file`.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use skillcell_sdk::prelude::*;

use crate::workspace;

const MAX_LINKS: usize = 40;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    /// The file, such as /workspace/notes.txt. Missing folders are made.
    path: String,
    /// The text.
    content: String,
    /// Add to the end of the file instead of replacing it.
    #[serde(default)]
    append: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Output {
    path: String,
    bytes_written: usize,
    /// Whether the file is new.
    created: bool,
}

/// Renaming onto a link would replace the link, and not the file that it stands for.
fn behind_links(mut path: PathBuf) -> PathBuf {
    for _ in 0..MAX_LINKS {
        let Ok(target) = path.read_link() else { break };
        path = path.with_file_name(target);
    }
    path
}

/// A reader sees the old content or the new, and a failure leaves the old.
fn replace(path: &Path, content: &str) -> io::Result<()> {
    let name = format!(
        ".skillcell-{:016x}.tmp",
        std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0)
    );
    let draft = path.with_file_name(name);
    let mut file = File::create_new(&draft)?;
    let replaced = file
        .write_all(content.as_bytes())
        .and_then(|()| file.sync_all())
        .and_then(|()| fs::rename(&draft, path));
    replaced.inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// A failure leaves the file as long as it was.
fn append(path: &Path, file: &mut File, content: &str) -> io::Result<()> {
    let mut start = [0; 2];
    if File::open(path)?.read_exact(&mut start).is_ok() && matches!(start, [0xFF, 0xFE] | [0xFE, 0xFF]) {
        return Err(io::Error::other("it is UTF-16, and adding UTF-8 would ruin it; replace it instead"));
    }
    let length = file.metadata()?.len();
    file.write_all(content.as_bytes())
        .and_then(|()| file.sync_all())
        .inspect_err(|_| drop(file.set_len(length)))
}

pub fn run(input: Input) -> Result<Output> {
    let path = workspace::resolve(&input.path);
    if path.starts_with("/tmp") {
        return Err(Error::invalid_input("/tmp is gone when the call ends; write under /workspace"));
    }
    if input.path.starts_with('~') || input.path.ends_with('/') {
        return Err(Error::invalid_input(
            "`path` is a file under /workspace; it can't start with `~` or end with `/`",
        ));
    }
    let write = || {
        // Opening it first finds out whether it may be changed, and follows no link that leads outside.
        let existing = match File::options().append(true).open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            opened => Some(opened?),
        };
        let created = existing.is_none();
        if created {
            fs::create_dir_all(path.parent().unwrap_or(&path))?;
        }
        if input.append {
            let mut file =
                existing.map_or_else(|| File::options().append(true).create(true).open(&path), Ok)?;
            append(&path, &mut file, &input.content)?;
        } else {
            replace(&behind_links(path.clone()), &input.content)?;
        }
        Ok(created)
    };
    let created = write().map_err(workspace::at(&path))?;
    Ok(Output { path: path.to_string_lossy().into(), bytes_written: input.content.len(), created })
}
