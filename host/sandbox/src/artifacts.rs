//! The compile cache: one file of native code per component and engine version.

use std::fs::{self, DirBuilder};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use wasmtime::component::Component;

use crate::Digest;

/// Room for about a hundred Python skills. Past it, the files used longest ago go.
const MAX_CACHE_BYTES: u64 = 4 << 30;

pub(crate) struct Artifacts {
    dir: PathBuf,
    /// Covers Wasmtime's full version. An artifact's own header has only the major one, and would
    /// let code from before a security fix load.
    engine_hash: u64,
}

impl Artifacts {
    pub(crate) fn new(dir: PathBuf, engine: &wasmtime::Engine) -> Self {
        let mut hasher = DefaultHasher::new();
        (engine.precompile_compatibility_hash(), env!("CARGO_PKG_VERSION")).hash(&mut hasher);
        Self { dir, engine_hash: hasher.finish() }
    }

    pub(crate) fn path(&self, digest: &Digest) -> PathBuf {
        self.dir.join(format!("{digest}-{:016x}.cwasm", self.engine_hash))
    }

    /// A missing or damaged file counts as not cached, as does one that another user could have written.
    pub(crate) fn load(&self, engine: &wasmtime::Engine, digest: &Digest) -> Option<Component> {
        let path = self.path(digest);
        let file = fs::symlink_metadata(&path).ok()?;
        let ours = [rustix::process::geteuid().as_raw(), 0].contains(&file.uid());
        if !ours || file.mode() & 0o022 != 0 {
            return None;
        }
        #[allow(unsafe_code, reason = "loading native code")]
        // SAFETY: only `store` writes this file, whole and by renaming, so a mapped file never
        // changes. It belongs to this user, and no cell can reach its folder.
        unsafe { Component::deserialize_file(engine, path) }.ok()
    }

    pub(crate) fn store(&self, digest: &Digest, artifact: &[u8]) -> io::Result<()> {
        write_atomically(&self.path(digest), artifact, true)?;
        let entries = fs::read_dir(&self.dir)?.flatten();
        let mut files: Vec<_> =
            entries.filter_map(|entry| Some((entry.metadata().ok()?, entry.path()))).collect();
        files.sort_by_key(|(file, _)| std::cmp::Reverse(file.atime().max(file.mtime())));
        let mut total = 0;
        for (file, path) in files {
            total += file.len();
            if total > MAX_CACHE_BYTES {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

/// Writes a private file so that a reader sees all of it or none, making its folders if need be.
/// With `durable`, that also holds after a power cut.
pub fn write_atomically(path: &Path, bytes: &[u8], durable: bool) -> io::Result<()> {
    let dir = path.parent().unwrap_or(Path::new("."));
    DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    file.write_all(bytes)?;
    if durable {
        file.as_file().sync_data()?;
    }
    file.persist(path)?;
    Ok(())
}
