//! Following a guest's path in a folder that has masks.
//!
//! The walk opens one name at a time and never lets the kernel follow a link, so the path that it
//! checks is the path that gets used, whatever another cell renames meanwhile.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use cap_fs_ext::DirExt;
use cap_std::fs::Dir;

use super::{GrantedDir, Mask};

const MAX_LINKS: usize = 40;
const MAX_PATH_BYTES: usize = 4096;

/// What an operation does to its path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Intent {
    /// Only asks whether it exists, and what it is.
    Probe,
    Read,
    Write,
    /// Deletes, renames or replaces it, and so everything below it too.
    Move,
}

impl Intent {
    pub(super) fn changes(self) -> bool {
        matches!(self, Self::Write | Self::Move)
    }
}

pub(super) enum Refusal {
    Escapes,
    Masked(Mask),
    Io(io::Error),
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

/// The end of a walk.
pub(super) struct Resolved {
    pub(super) parent: File,
    /// One name, to be used without following links.
    pub(super) name: String,
    /// The whole path in the grant.
    pub(super) path: PathBuf,
}

fn names(path: &str) -> Result<impl Iterator<Item = String>, Refusal> {
    if path.starts_with('/') {
        return Err(Refusal::Escapes);
    }
    if path.len() > MAX_PATH_BYTES {
        return Err(io::Error::from(rustix::io::Errno::NAMETOOLONG).into());
    }
    Ok(path.rsplit('/').filter(|name| !matches!(*name, "" | ".")).map(String::from))
}

/// Walks `path` from `start`, which lies at `here` in `grant`.
pub(super) fn resolve(
    grant: &GrantedDir,
    start: File,
    mut here: PathBuf,
    path: &str,
    follow: bool,
    intent: Intent,
) -> Result<Resolved, Refusal> {
    let must_be_dir = path.ends_with('/') || path.ends_with("/.");
    let follow = follow || must_be_dir && intent != Intent::Move;
    let mut pending: Vec<String> = names(path)?.collect();
    let (mut dir, mut above) = (Dir::from_std_file(start), Vec::new());
    let (mut last, mut links) = (".".to_owned(), 0);
    while let Some(name) = pending.pop() {
        if name == ".." {
            dir = above.pop().ok_or(Refusal::Escapes)?;
            here.pop();
            continue;
        }
        here.push(&name);
        if grant.mask_over(&here) == Some(Mask::Hidden) {
            return Err(Refusal::Masked(Mask::Hidden));
        }
        let is_last = pending.is_empty();
        if let Some(target) = (follow || !is_last).then(|| dir.read_link_contents(&name).ok()).flatten() {
            links += 1;
            if links > MAX_LINKS {
                return Err(io::Error::from(rustix::io::Errno::LOOP).into());
            }
            here.pop();
            pending.extend(names(&target.to_string_lossy())?);
        } else if is_last {
            if must_be_dir && dir.symlink_metadata(&name).is_ok_and(|found| !found.is_dir()) {
                return Err(io::Error::from(rustix::io::Errno::NOTDIR).into());
            }
            last = name;
        } else {
            let below = dir.open_dir_nofollow(&name)?;
            above.push(std::mem::replace(&mut dir, below));
        }
    }
    check(grant, &here, intent)?;
    Ok(Resolved { parent: dir.into_std_file(), name: last, path: here })
}

fn check(grant: &GrantedDir, path: &Path, intent: Intent) -> Result<(), Refusal> {
    let masked = intent.changes() && grant.mask_over(path).is_some();
    if masked || intent == Intent::Move && grant.holds_mask(path) {
        return Err(Refusal::Masked(Mask::ReadOnly));
    }
    Ok(())
}
