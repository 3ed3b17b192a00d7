//! The gate that every operation on a path goes through.

use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use futures_util::FutureExt;
use wasmtime::component::{Resource, ResourceTable};
use wasmtime_wasi::filesystem::{Descriptor, Dir, WasiFilesystemCtx, WasiFilesystemCtxView};
use wasmtime_wasi::p2::bindings::filesystem::types::{ErrorCode, PathFlags};
use wasmtime_wasi::p2::{FsError, FsResult};
use wasmtime_wasi::{FsPerms, OpenMode, WasiCtx};

use wasmtime_wasi::p2::bindings::filesystem::types::{DescriptorStat, DescriptorType, HostDescriptor};

use super::quota::{Allowance, Quota};
use super::resolve::{Intent, Refusal, resolve};
use super::{Area, GrantedDir, Mask, Place};
use crate::state::State;
use crate::{Denial, DenialKind, Fault};

/// A path that has passed the gate, as a folder and a name in it.
pub(super) struct Spot {
    pub(super) parent: Dir,
    pub(super) name: String,
    pub(super) flags: PathFlags,
    pub(super) place: Place,
    pub(super) local: bool,
}

/// Wasmtime's own file operations, on a table of their own so that any thread can run them.
pub(super) struct Scratch {
    ctx: WasiFilesystemCtx,
    pub(super) table: ResourceTable,
}

impl Scratch {
    /// `local` decides whether descriptors opened here do their I/O on the cell's thread.
    pub(super) fn new(local: bool) -> Self {
        static INLINE: LazyLock<WasiFilesystemCtx> = LazyLock::new(|| {
            WasiCtx::builder().allow_blocking_current_thread(true).build().filesystem().clone()
        });
        Self { ctx: if local { INLINE.clone() } else { Default::default() }, table: ResourceTable::new() }
    }

    pub(super) fn add(&mut self, dir: &Dir) -> FsResult<Resource<Descriptor>> {
        Ok(self.table.push(Descriptor::Dir(dir.clone()))?)
    }

    pub(super) fn view(&mut self) -> WasiFilesystemCtxView<'_> {
        WasiFilesystemCtxView { ctx: &mut self.ctx, table: &mut self.table }
    }
}

/// Finishes an operation on a [`Spot`], whose folder is set to block and so never suspends.
pub(super) fn now<T>(operation: impl Future<Output = FsResult<T>>) -> FsResult<T> {
    operation.now_or_never().unwrap_or_else(|| Err(ErrorCode::WouldBlock.into()))
}

/// Runs `work` here, or on another thread if the file system might never answer.
pub(super) async fn run<T: Send + 'static>(local: bool, work: impl FnOnce() -> T + Send + 'static) -> T {
    if local { work() } else { wasmtime_wasi::runtime::spawn_blocking(work).await }
}

/// Stands in for `/` and for a `/tmp` that is not made yet. It is no folder, so any use fails.
pub(super) fn placeholder() -> std::io::Result<Dir> {
    static NULL: LazyLock<Option<Dir>> = LazyLock::new(|| {
        let mode = OpenMode::READ | OpenMode::WRITE;
        Some(Dir::new(File::open("/dev/null").ok()?, FsPerms::ReadOnly, mode, true))
    });
    NULL.clone().ok_or_else(|| std::io::Error::other("/dev/null can't be opened"))
}

/// Changes whenever the file does. A replay makes writable folders anew, so their own times don't count.
fn stamp(found: &DescriptorStat, is_writable: bool) -> String {
    match (found.type_, found.data_modification_timestamp) {
        (DescriptorType::Directory, _) if is_writable => "folder".into(),
        (_, time) => format!(
            "{} {}",
            found.size,
            time.map_or(0, |time| u128::from(time.seconds) * 1_000_000_000 + u128::from(time.nanoseconds))
        ),
    }
}

/// A longer path is left out of the trace.
const MAX_SHOWN_BYTES: usize = 1024;

impl State {
    pub(super) fn place(&self, fd: &Resource<Descriptor>) -> FsResult<Place> {
        self.files.places.get(&fd.rep()).cloned().ok_or_else(|| ErrorCode::BadDescriptor.into())
    }

    pub(super) fn granted(&self, area: Area) -> Option<&Arc<GrantedDir>> {
        let Area::Granted(index) = area else { return None };
        self.grants.mounts[index].granted.as_ref().ok()
    }

    pub(super) fn is_local(&self, area: Area) -> bool {
        self.granted(area).is_none_or(|dir| dir.local)
    }

    pub(super) fn quota(&mut self, area: Area) -> Arc<Quota> {
        let limits = &self.files.limits;
        let quota = |bytes, files| Arc::new(Quota { bytes, files, journal: self.journal.clone() });
        let quotas = self.files.quotas.get_or_insert_with(|| {
            [
                quota(
                    Allowance::new(limits.tmp_bytes, Fault::TmpBytes),
                    Allowance::new(limits.tmp_files, Fault::TmpFiles),
                ),
                quota(
                    Allowance::new(limits.write_bytes, Fault::WriteBytes),
                    Allowance::new(limits.write_files, Fault::WriteFiles),
                ),
            ]
        });
        quotas[usize::from(area != Area::Tmp)].clone()
    }

    /// The folder behind `fd`. The first use of `/tmp` makes it.
    pub(super) fn folder(&mut self, fd: &Resource<Descriptor>) -> FsResult<Dir> {
        let is_tmp = self.place(fd)?.area == Area::Tmp;
        let Descriptor::Dir(dir) = self.table.get_mut(fd)? else {
            return Err(ErrorCode::NotDirectory.into());
        };
        if is_tmp && dir.perms == FsPerms::ReadOnly {
            let made = self
                .files
                .tmp
                .open()
                .map_err(|error| Fault::Internal(format!("/tmp can't be made: {error}")));
            dir.dir = made.map_err(FsError::trap)?;
            dir.perms = FsPerms::ReadWrite;
        }
        Ok(dir.clone())
    }

    pub(super) fn deny(&self, area: Area, path: &str, hint: impl Into<String>) -> FsError {
        let mount = match area {
            Area::Tmp => "/tmp".into(),
            Area::Granted(index) => format!("/{}", self.grants.mounts[index].name),
            Area::Outside => String::new(),
        };
        let target = if path == "." && area != Area::Outside { mount } else { format!("{mount}/{path}") };
        self.journal.deny(Denial { kind: DenialKind::File, target, hint: hint.into() });
        ErrorCode::Access.into()
    }

    fn deny_outside(&self, path: &str, intent: Intent) -> FsError {
        let name = path.split('/').next().unwrap_or_default();
        let plain = name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.len() < 64
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter));
        match self.grants.mounts.iter().find(|mount| mount.name == name).map(|mount| &mount.granted) {
            Some(Err(hint)) => self.deny(Area::Outside, path, hint),
            // Language runtimes look for many optional files. Only trying to use one is worth a report.
            _ if intent == Intent::Probe => return ErrorCode::NoEntry.into(),
            _ => {
                let visible = self.grants.mounts.iter().filter(|mount| mount.granted.is_ok());
                let mut hint = visible.fold("the skill sees only /tmp".to_owned(), |hint, mount| {
                    format!("{hint} and /{}", mount.name)
                });
                if plain {
                    let access = if intent.changes() { "write" } else { "read" };
                    hint += &format!(
                        "; to give it another folder, add `{name}: {access}` to `permissions.dirs` in the manifest and pass `--dir {name}=PATH`"
                    );
                }
                self.deny(Area::Outside, path, hint)
            }
        };
        if intent.changes() { ErrorCode::Access } else { ErrorCode::NoEntry }.into()
    }

    pub(super) fn deny_escape(&self, area: Area, path: &str) -> FsError {
        self.deny(
            area,
            path,
            "the path leads out of its folder, by `..` or a link; grant the folder that holds it",
        )
    }

    /// Checks that `path` under `fd` may be used for `intent`.
    pub(super) async fn locate(
        &mut self,
        fd: &Resource<Descriptor>,
        flags: PathFlags,
        path: &str,
        intent: Intent,
    ) -> FsResult<Spot> {
        let Place { area, guarded, shown } = self.place(fd)?;
        let steps = path.split('/').filter(|name| !matches!(*name, "" | "."));
        let shown = shown
            .filter(|parent| parent.len() + path.len() <= MAX_SHOWN_BYTES)
            .map(|parent| steps.fold(parent, |path, name| path + "/" + name));
        if area == Area::Outside {
            return Err(self.deny_outside(path, intent));
        }
        let granted = self.granted(area).cloned();
        if let (Area::Granted(index), true) = (area, intent.changes())
            && let Some(hint) = &self.grants.mounts[index].read_only
        {
            return Err(self.deny(area, path, hint));
        }
        let (folder, local) = (self.folder(fd)?, self.is_local(area));
        let start = folder.dir.try_clone()?;
        let spot = |parent, name, flags, guarded: Option<PathBuf>| {
            let parent = Dir::new(parent, folder.perms, folder.open_mode, true);
            Spot { parent, name, flags, place: Place { area, guarded, shown: shown.clone() }, local }
        };
        let (Some(grant), Some(here)) = (granted, guarded) else {
            return Ok(spot(start, path.into(), flags, None));
        };
        let (walked, owned, follow) =
            (grant.clone(), path.to_owned(), flags.contains(PathFlags::SYMLINK_FOLLOW));
        match run(local, move || resolve(&walked, start, here, &owned, follow, intent)).await {
            Ok(found) => Ok(spot(found.parent, found.name, PathFlags::empty(), grant.guarded(found.path))),
            Err(Refusal::Io(error)) => Err(error.into()),
            Err(Refusal::Escapes) => Err(self.deny_escape(area, path)),
            Err(Refusal::Masked(Mask::Hidden)) => {
                Err(self.deny(area, path, "no skill may touch Skillcell's home folder, config or secrets"))
            }
            Err(Refusal::Masked(Mask::ReadOnly)) => Err(self.deny(
                area,
                path,
                "no skill may change a skills folder, the config or a read-only grant",
            )),
        }
    }

    /// Passes the gate, then runs `operation` with the path's folder in a [`Scratch`].
    pub(super) async fn at<T: Send + 'static>(
        &mut self,
        (fd, flags, path): (&Resource<Descriptor>, PathFlags, &str),
        intent: Intent,
        operation: impl FnOnce(&mut Scratch, Resource<Descriptor>, Spot) -> FsResult<T> + Send + 'static,
    ) -> FsResult<T> {
        let spot = self.locate(fd, flags, path, intent).await?;
        let area = spot.place.area;
        let noted =
            spot.place.shown.clone().filter(|path| self.journal.with_tapes(|tape, _| tape.wants_file(path)));
        let noted = noted.map(|path| {
            (
                path,
                self.journal.clone(),
                matches!(area, Area::Granted(index) if self.grants.mounts[index].read_only.is_none()),
            )
        });
        let done = run(spot.local, move || {
            let mut scratch = Scratch::new(spot.local);
            let parent = scratch.add(&spot.parent)?;
            if let Some((path, journal, is_writable)) = noted {
                let found = now(scratch.view().stat_at(
                    Resource::new_borrow(parent.rep()),
                    spot.flags,
                    spot.name.clone(),
                ));
                journal.with_tapes(|tape, _| {
                    tape.files.insert(path, found.map_or(String::new(), |found| stamp(&found, is_writable)))
                });
            }
            operation(&mut scratch, parent, spot)
        });
        // Having passed the gate, this is how Wasmtime reports a path that leaves its folder.
        done.await.map_err(|error| match error.downcast_ref() {
            Some(ErrorCode::NotPermitted) => self.deny_escape(area, path),
            _ => error,
        })
    }
}
