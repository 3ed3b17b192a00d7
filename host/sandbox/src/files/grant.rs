//! Folders that the operator granted, and the parts of them that stay out of reach.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::resolve::{Intent, Resolved, resolve};

/// The kernel's own trees hold this process's environment and memory.
const ALWAYS_HIDDEN: [&str; 3] = ["/proc", "/sys", "/dev"];
/// File systems on which no operation waits for another machine or process.
const LOCAL_FILE_SYSTEMS: [&str; 10] =
    ["ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs", "overlay", "squashfs"];

/// What may be done in a folder.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    /// Read and list.
    Read,
    /// Also create, change and delete.
    Write,
}

/// How a subtree is kept from every grant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mask {
    /// It can be read, but not changed.
    ReadOnly,
    /// It can't be opened.
    Hidden,
}

/// A folder as one skill sees it, at `/NAME`.
#[derive(Clone)]
pub struct Mount {
    /// Its name.
    pub name: String,
    /// The folder, or the hint for getting it.
    pub granted: Result<Arc<GrantedDir>, String>,
    /// Unless it is writable, the hint for a write that is refused.
    pub read_only: Option<String>,
}

/// A host folder, opened once for all the cells that get it.
pub struct GrantedDir {
    pub(super) dir: Arc<File>,
    /// Relative to the folder. An empty path masks all of it.
    masks: Vec<(PathBuf, Mask)>,
    /// Whether operations can run on the cell's own thread, as none can hang.
    pub(super) local: bool,
}

impl GrantedDir {
    /// Opens `path` with this process's full authority. Masked paths need not exist.
    pub fn open_ambient(path: &Path, masks: &[(PathBuf, Mask)]) -> io::Result<Self> {
        let root = path.canonicalize()?;
        let dir = cap_std::fs::Dir::open_ambient_dir(&root, cap_std::ambient_authority())?.into_std_file();
        let always = ALWAYS_HIDDEN.map(|path| (PathBuf::from(path), Mask::Hidden));
        let mut inside = Vec::new();
        for (masked, mask) in masks.iter().chain(&always) {
            for spelling in spellings(masked)? {
                if root.starts_with(&spelling) && *mask == Mask::Hidden {
                    let reason = format!("it lies in {}, which no skill may touch", masked.display());
                    return Err(io::Error::new(io::ErrorKind::PermissionDenied, reason));
                } else if root.starts_with(&spelling) {
                    inside.push((PathBuf::new(), *mask));
                } else if let Ok(relative) = spelling.strip_prefix(&root) {
                    inside.push((fold_case(relative), *mask));
                }
            }
        }
        inside.sort();
        inside.dedup();
        Ok(Self { dir: dir.into(), masks: inside, local: is_local(&root) })
    }

    /// Copies a file that a skill could read, with its time of change, to the same place under `folder`. Of a
    /// folder, or a file that is missing, only the way there is made.
    pub fn copy_into(&self, path: &Path, folder: &Path, max_bytes: u64) -> io::Result<()> {
        let target = cap_std::fs::Dir::open_ambient_dir(folder, cap_std::ambient_authority())?;
        target.create_dir_all(path.parent().unwrap_or(path))?;
        let found =
            resolve(self, self.dir.try_clone()?, PathBuf::new(), &path.to_string_lossy(), true, Intent::Read);
        let Resolved { parent, name, .. } = found.map_err(|_| io::ErrorKind::NotFound)?;
        let parent = cap_std::fs::Dir::from_std_file(parent);
        match parent.symlink_metadata(&name)? {
            found if found.is_dir() => target.create_dir_all(path),
            found if found.is_file() && found.len() <= max_bytes => {
                parent.copy(&name, &target, path)?;
                target.open(path)?.into_std().set_modified(found.modified()?.into_std())
            }
            _ => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    /// The strictest mask that covers `path`.
    pub(super) fn mask_over(&self, path: &Path) -> Option<Mask> {
        let path = fold_case(path);
        self.masks.iter().filter(|(masked, _)| path.starts_with(masked)).map(|(_, mask)| *mask).max()
    }

    /// Whether a masked path lies at or below `path`.
    pub(super) fn holds_mask(&self, path: &Path) -> bool {
        let path = fold_case(path);
        self.masks.iter().any(|(masked, _)| masked.starts_with(&path))
    }

    /// `path`, if any mask has to do with it. A folder that none does stays that way, because
    /// nothing that holds a mask can be moved.
    pub(super) fn guarded(&self, path: PathBuf) -> Option<PathBuf> {
        (self.holds_mask(&path) || self.mask_over(&path).is_some()).then_some(path)
    }
}

/// Every form that `path` takes while its links are followed one after another. Masking them all
/// keeps a skill from replacing a link on the way with a folder of its own.
fn spellings(path: &Path) -> io::Result<Vec<PathBuf>> {
    const MAX_LINKS: usize = 40;
    let (mut found, mut pending) = (Vec::new(), vec![std::path::absolute(path)?]);
    for _ in 0..MAX_LINKS {
        let Some(path) = pending.pop() else { break };
        let (mut real, mut rest) = (PathBuf::new(), path.components());
        while let Some(component) = rest.next() {
            if component == std::path::Component::ParentDir {
                real.pop();
                continue;
            }
            real.push(component);
            if let Ok(target) = real.read_link() {
                pending.push(real.with_file_name("").join(target).join(rest.as_path()));
                real.extend(rest);
                break;
            }
        }
        found.push(real);
    }
    Ok(found)
}

/// Other systems' usual file systems ignore case.
fn fold_case(path: &Path) -> PathBuf {
    if cfg!(target_os = "linux") { path.into() } else { path.to_string_lossy().to_lowercase().into() }
}

fn is_local(root: &Path) -> bool {
    let Ok(mounts) = std::fs::read("/proc/self/mounts") else { return false };
    let mounts = String::from_utf8_lossy(&mounts);
    let mounts = mounts.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(1);
        Some((
            PathBuf::from(fields.next()?.replace("\\040", " ")),
            LOCAL_FILE_SYSTEMS.contains(&fields.next()?),
        ))
    });
    let (above, others): (Vec<_>, Vec<_>) = mounts.partition(|(point, _)| root.starts_with(point));
    above.iter().max_by_key(|(point, _)| point.as_os_str().len()).is_some_and(|(_, local)| *local)
        && others.iter().all(|(point, local)| *local || !point.starts_with(root))
}
