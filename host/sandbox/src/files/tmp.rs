//! Cells' private `/tmp` folders: `TEMP/skillcell-UID/PROCESS/CELL`, made on first use.
//!
//! A process locks its folder for as long as it lives, so whoever can take the lock knows that the
//! owner has crashed, and removes it.

use std::ffi::{OsStr, OsString};
use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cap_fs_ext::DirExt;
use cap_std::fs::Dir;
use parking_lot::Mutex;

/// Up to this many files are removed before the call returns; more would delay its result.
const REMOVED_INLINE: u64 = 64;

pub(crate) struct TmpRoot {
    shared_path: PathBuf,
    own: Mutex<Option<Arc<ProcessDir>>>,
    cells: AtomicU64,
}

struct ProcessDir {
    shared: Dir,
    name: OsString,
    dir: Dir,
    _lock: File,
}

impl Drop for ProcessDir {
    fn drop(&mut self) {
        remove_tree(&self.shared, &self.name);
    }
}

impl TmpRoot {
    pub(crate) fn new(temp_dir: &Path) -> Self {
        let shared_path = temp_dir.join(format!("skillcell-{}", rustix::process::geteuid().as_raw()));
        let root = Self { shared_path, own: Mutex::default(), cells: AtomicU64::new(0) };
        // The folder exists only once some cell has used `/tmp`.
        let _ = root.sweep();
        root
    }

    pub(crate) fn shared_path(&self) -> &Path {
        &self.shared_path
    }

    fn open_ambient_shared(&self) -> io::Result<Dir> {
        let found = self.shared_path.symlink_metadata()?;
        if !found.is_dir() || found.uid() != rustix::process::geteuid().as_raw() || found.mode() & 0o077 != 0
        {
            return Err(io::Error::other(format!(
                "{} is not a private folder of this user",
                self.shared_path.display()
            )));
        }
        Dir::open_ambient_dir(&self.shared_path, cap_std::ambient_authority())
    }

    fn sweep(&self) -> io::Result<()> {
        let shared = self.open_ambient_shared()?;
        for name in shared.entries()?.flatten().map(|entry| entry.file_name()) {
            if let Ok(_abandoned) = lock(&shared, &name) {
                remove_tree(&shared, &name);
            }
        }
        Ok(())
    }

    fn process_dir(&self) -> io::Result<Arc<ProcessDir>> {
        let mut own = self.own.lock();
        // The folder can vanish: to the system's cleaner, or to a sweep just before it was locked.
        for _ in 0..8 {
            if let Some(own) = own.as_ref().filter(|own| own.shared.exists(&own.name)) {
                return Ok(own.clone());
            }
            DirBuilder::new().recursive(true).mode(0o700).create(&self.shared_path)?;
            let shared = self.open_ambient_shared()?;
            let made =
                tempfile::Builder::new().prefix("").rand_bytes(12).tempdir_in(&self.shared_path)?.keep();
            let name = made.file_name().unwrap_or_default().to_owned();
            if let (Ok(_lock), Ok(dir)) = (lock(&shared, &name), shared.open_dir(&name)) {
                *own = Some(Arc::new(ProcessDir { shared, name, dir, _lock }));
            }
        }
        Err(io::Error::other("the temporary folder keeps disappearing"))
    }
}

fn lock(parent: &Dir, name: &OsStr) -> io::Result<File> {
    let dir = parent.open(name)?.into_std();
    dir.try_lock()?;
    Ok(dir)
}

/// The `/tmp` of one cell.
pub(super) struct CellTmp {
    root: Arc<TmpRoot>,
    made: Option<(Arc<ProcessDir>, OsString, Arc<File>)>,
    /// How many files and folders the guest has made.
    pub(super) entries: u64,
}

impl CellTmp {
    pub(super) fn new(root: Arc<TmpRoot>) -> Self {
        Self { root, made: None, entries: 0 }
    }

    pub(super) fn open(&mut self) -> io::Result<Arc<File>> {
        if let Some((.., dir)) = &self.made {
            return Ok(dir.clone());
        }
        let process = self.root.process_dir()?;
        let name = OsString::from(self.root.cells.fetch_add(1, Relaxed).to_string());
        process.dir.create_dir(&name)?;
        let dir = Arc::new(process.dir.open_dir(&name)?.into_std_file());
        self.made = Some((process, name, dir.clone()));
        Ok(dir)
    }
}

impl Drop for CellTmp {
    fn drop(&mut self) {
        let Some((process, name, _)) = self.made.take() else { return };
        let remove = move || remove_tree(&process.dir, &name);
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) if self.entries > REMOVED_INLINE => drop(runtime.spawn_blocking(remove)),
            _ => remove(),
        }
    }
}

fn remove_tree(parent: &Dir, name: &OsStr) {
    let removed =
        parent.open_dir_nofollow(name).and_then(|top| empty(&top)).and_then(|()| parent.remove_dir(name));
    if let Err(error) = removed
        && error.kind() != io::ErrorKind::NotFound
    {
        tracing::warn!("a temporary folder could not be removed: {error}");
    }
}

/// A guest can nest folders deeper than `remove_dir_all` has descriptors or stack for. This lifts
/// each level to the top instead of descending.
fn empty(top: &Dir) -> io::Result<()> {
    let mut lifted = 0u64;
    let mut folders = unlink_files(top)?;
    while let Some(name) = folders.pop() {
        let folder = top.open_dir_nofollow(&name)?;
        for inner in unlink_files(&folder)? {
            let free = loop {
                lifted += 1;
                let free = OsString::from(format!(".{lifted}"));
                if !top.exists(&free) {
                    break free;
                }
            };
            folder.rename(&inner, top, &free)?;
            folders.push(free);
        }
        top.remove_dir(&name)?;
    }
    Ok(())
}

/// Returns the folders that remain.
fn unlink_files(dir: &Dir) -> io::Result<Vec<OsString>> {
    let mut folders = Vec::new();
    for entry in dir.entries()? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            folders.push(entry.file_name());
        } else {
            entry.remove_file()?;
        }
    }
    Ok(folders)
}
