//! Paths under `/workspace`.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use skillcell_sdk::prelude::*;
use walkdir::{DirEntry, WalkDir};

pub(crate) fn root() -> String {
    "/workspace".into()
}

/// A relative path starts at the workspace. The host, not this, keeps paths inside it.
pub(crate) fn resolve(path: &str) -> PathBuf {
    Path::new(&root()).join(path).components().collect()
}

/// Names the path in an I/O error.
pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| match error.kind() {
        io::ErrorKind::NotFound => Error::failed(format_args!("{} does not exist", path.display())),
        io::ErrorKind::IsADirectory => Error::failed(format_args!("{} is a folder", path.display())),
        io::ErrorKind::Unsupported => Error::failed(format_args!("{} is not a regular file", path.display())),
        _ => Error::failed(format_args!("{}: {error}", path.display())),
    }
}

pub(crate) fn open(path: &Path) -> Result<File> {
    let file = File::open(path).map_err(at(path))?;
    if file.metadata()?.is_dir() { Err(at(path)(io::ErrorKind::IsADirectory.into())) } else { Ok(file) }
}

/// What lies under `start`, in name order, without following links. What can't be read is logged and passed over.
pub(crate) fn walk(
    start: &Path,
    depth: usize,
    hidden: bool,
    glob: Option<&str>,
) -> Result<impl Iterator<Item = DirEntry> + use<>> {
    let is_file = !start.metadata().map_err(at(start))?.is_dir();
    let compile = |glob: &str| {
        // A pattern with no slash is for names at any depth.
        let glob =
            if glob.contains('/') { glob.trim_start_matches("./").into() } else { format!("**/{glob}") };
        GlobBuilder::new(&glob)
            .literal_separator(true)
            .build()
            .map(|glob| glob.compile_matcher())
            .map_err(Error::invalid_input)
    };
    let (glob, base) = (glob.map(compile).transpose()?, start.to_owned());
    let entries =
        WalkDir::new(start).min_depth((!is_file).into()).max_depth(depth).sort_by_file_name().into_iter();
    let visible = entries.filter_entry(move |entry| {
        hidden || entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    });
    let readable = visible.filter_map(|entry| entry.inspect_err(|error| log::warn!("{error}")).ok());
    Ok(readable.filter(move |entry| {
        let paths = [entry.path().strip_prefix(&base).unwrap_or(entry.path()), entry.path()];
        glob.as_ref().is_none_or(|glob| paths.iter().any(|path| glob.is_match(path)))
    }))
}
