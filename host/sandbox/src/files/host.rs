//! `wasi:filesystem`, as Wasmtime implements it but behind the gate and the quotas.

use std::os::unix::fs::MetadataExt;

use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt};
use wasmtime::component::{HasSelf, Linker, Resource};
use wasmtime_wasi::filesystem::{Descriptor, WasiFilesystemView};
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    self, Advice, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntry, DirectoryEntryStream,
    ErrorCode, HostDescriptor, HostDirectoryEntryStream, MetadataHashValue, NewTimestamp, OpenFlags,
    PathFlags,
};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, FsError, FsResult};
use wasmtime_wasi::{FsPerms, OpenMode};

use super::paths::{Scratch, Spot, now, placeholder, run};
use super::quota::Charged;
use super::resolve::Intent;
use super::{Area, Place};
use crate::state::State;
use crate::{Fault, LogLevel};

/// A listing holds all of a folder's names in host memory.
const MAX_OPEN_LISTINGS: usize = 64;

type Fd = Resource<Descriptor>;

pub(crate) fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    types::add_to_linker::<State, HasSelf<State>>(linker, |state| state)?;
    preopens::add_to_linker::<State, HasSelf<State>>(linker, |state| state)
}

impl preopens::Host for State {
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Fd, String)>> {
        let mut folders =
            vec![(placeholder()?, "/".to_owned(), Place { area: Area::Outside, guarded: None, shown: None })];
        folders.push((placeholder()?, "/tmp".into(), Place { area: Area::Tmp, guarded: None, shown: None }));
        for (index, mount) in self.grants.mounts.iter().enumerate() {
            let Ok(grant) = &mount.granted else { continue };
            let guarded = grant.guarded("".into());
            let writable = mount.read_only.is_none() && grant.mask_over("".as_ref()).is_none();
            let perms = if writable { FsPerms::ReadWrite } else { FsPerms::ReadOnly };
            // Saying that it is writable makes the guest's libc ask, so that the gate can explain.
            let mode = OpenMode::READ | OpenMode::WRITE;
            let dir = wasmtime_wasi::filesystem::Dir::new(grant.dir.try_clone()?, perms, mode, grant.local);
            let name = format!("/{}", mount.name);
            folders.push((
                dir,
                name.clone(),
                Place { area: Area::Granted(index), guarded, shown: Some(name) },
            ));
        }
        let open = |(dir, name, place)| {
            let fd = self.table.push(Descriptor::Dir(dir))?;
            self.files.places.insert(fd.rep(), place);
            Ok((fd, name))
        };
        folders.into_iter().map(open).collect()
    }
}

impl types::Host for State {
    fn convert_error_code(&mut self, error: FsError) -> wasmtime::Result<ErrorCode> {
        error.downcast()
    }

    fn filesystem_error_code(
        &mut self,
        error: Resource<wasmtime::Error>,
    ) -> wasmtime::Result<Option<ErrorCode>> {
        self.filesystem().filesystem_error_code(error)
    }
}

impl State {
    fn file(&self, fd: &Fd) -> FsResult<std::sync::Arc<std::fs::File>> {
        match self.table.get(fd)? {
            Descriptor::File(file) => Ok(file.file.clone()),
            Descriptor::Dir(_) => Err(ErrorCode::BadDescriptor.into()),
        }
    }

    fn grow(&mut self, fd: &Fd, size: u64) -> FsResult<()> {
        let (area, file) = (self.place(fd)?.area, self.file(fd)?);
        Ok(self.quota(area).grow(&file, size)?)
    }

    fn charged_stream(&mut self, fd: Fd, position: Option<u64>) -> FsResult<Resource<DynOutputStream>> {
        let (area, file) = (self.place(&fd)?.area, self.file(&fd)?);
        let stream = match position {
            Some(position) => self.filesystem().write_via_stream(fd, position)?,
            None => self.filesystem().append_via_stream(fd)?,
        };
        let inner = self.table.delete(stream)?;
        let charged = Charged { inner, file, quota: self.quota(area), position, local: self.is_local(area) };
        Ok(self.table.push(Box::new(charged) as DynOutputStream)?)
    }

    /// Makes `/tmp` if `fd` is its placeholder.
    fn make_real(&mut self, fd: &Fd) -> FsResult<()> {
        if matches!(self.table.get(fd)?, Descriptor::Dir(_)) {
            self.folder(fd)?;
        }
        Ok(())
    }

    /// Flushing can take seconds on any disk, and is pointless for `/tmp`.
    async fn flush(&mut self, fd: Fd) -> FsResult<()> {
        if !matches!(self.place(&fd)?.area, Area::Granted(_)) {
            return Ok(());
        }
        match self.table.get(&fd)? {
            Descriptor::File(file) => {
                let file = file.file.clone();
                Ok(run(false, move || file.sync_all()).await?)
            }
            Descriptor::Dir(_) => self.filesystem().sync(fd).await,
        }
    }

    fn deny_link(&self, fd: &Fd, path: &str) -> FsResult<()> {
        Err(self.deny(
            self.place(fd)?.area,
            path,
            "no skill may make a link, as other programs would follow it",
        ))
    }
}

/// A guest can't set permissions, so replacing a private or executable file with a new one would
/// otherwise reset them.
fn inherit_permissions(from: &Spot, to: &Spot, created: &[u64]) -> std::io::Result<()> {
    let folder = |spot: &Spot| spot.parent.dir.try_clone().map(cap_std::fs::Dir::from_std_file);
    let (source, target) = (folder(from)?, folder(to)?);
    let Some(old) = target.symlink_metadata(&to.name).ok().filter(|old| old.is_file()) else { return Ok(()) };
    if source
        .symlink_metadata(&from.name)
        .is_ok_and(|new| created.contains(&cap_fs_ext::MetadataExt::ino(&new)))
    {
        use cap_std::fs::MetadataExt as _;
        let new = source
            .open_with(&from.name, cap_std::fs::OpenOptions::new().read(true).follow(FollowSymlinks::No))?;
        // Only root may give a file away; anyone else becomes the owner, as with any editor.
        let _ = std::os::unix::fs::fchown(&new, Some(old.uid()), Some(old.gid()));
        new.into_std().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(old.mode() & 0o777))?;
    }
    Ok(())
}

impl HostDescriptor for State {
    async fn open_at(
        &mut self,
        fd: Fd,
        flags: PathFlags,
        path: String,
        open: OpenFlags,
        mode: DescriptorFlags,
    ) -> FsResult<Fd> {
        let creates = open.contains(OpenFlags::CREATE);
        let writes = creates || open.contains(OpenFlags::TRUNCATE) || mode.contains(DescriptorFlags::WRITE);
        let quota = self.place(&fd).map(|place| self.quota(place.area))?;
        let intent = if writes { Intent::Write } else { Intent::Read };
        let opening = self.at((&fd, flags, &path), intent, move |scratch, parent, spot| {
            let found = now(scratch.view().stat_at(
                Resource::new_borrow(parent.rep()),
                spot.flags,
                spot.name.clone(),
            ));
            let is_new = match found.map(|found| found.type_) {
                Ok(
                    DescriptorType::RegularFile | DescriptorType::Directory | DescriptorType::SymbolicLink,
                ) => false,
                // Opening a pipe or a device can block for ever.
                Ok(_) => return Err(ErrorCode::Unsupported.into()),
                Err(_) => creates,
            };
            if is_new {
                quota.add_file()?;
            }
            let opened = now(scratch.view().open_at(parent, spot.flags, spot.name, open, mode))?;
            Ok((scratch.table.delete(opened)?, spot.place, is_new))
        });
        let (mut opened, place, is_new) = opening.await?;
        let grant = self.granted(place.area);
        let masked =
            grant.zip(place.guarded.as_ref()).is_some_and(|(grant, path)| grant.mask_over(path).is_some());
        match &mut opened {
            Descriptor::Dir(dir) if masked => dir.perms = FsPerms::ReadOnly,
            Descriptor::File(file) if masked => file.perms = FsPerms::ReadOnly,
            Descriptor::File(_) if is_new && place.area == Area::Tmp => self.files.tmp.entries += 1,
            Descriptor::File(file) if is_new => self.files.created.push(file.file.metadata()?.ino()),
            _ => {}
        }
        let opened = self.table.push(opened)?;
        self.files.places.insert(opened.rep(), place);
        Ok(opened)
    }

    async fn create_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        let area = self.place(&fd)?.area;
        let quota = self.quota(area);
        // `mkdir -p` tries each parent. One that exists is no write, and uses no quota.
        if self.stat_at(Resource::new_borrow(fd.rep()), PathFlags::empty(), path.clone()).await.is_ok() {
            return Err(ErrorCode::Exist.into());
        }
        self.files.tmp.entries += u64::from(area == Area::Tmp);
        self.at((&fd, PathFlags::empty(), &path), Intent::Write, move |scratch, parent, spot| {
            quota.add_file()?;
            now(scratch.view().create_directory_at(parent, spot.name))
        })
        .await
    }

    async fn rename_at(&mut self, fd: Fd, path: String, new_fd: Fd, new_path: String) -> FsResult<()> {
        let to = self.locate(&new_fd, PathFlags::empty(), &new_path, Intent::Move).await?;
        let created = self.files.created.clone();
        self.at((&fd, PathFlags::empty(), &path), Intent::Move, move |scratch, parent, from| {
            // Moving between mounts would get round their quotas. Callers fall back to copying.
            if from.place.area != to.place.area {
                return Err(ErrorCode::CrossDevice.into());
            }
            inherit_permissions(&from, &to, &created)?;
            let new_parent = Scratch::add(scratch, &to.parent)?;
            now(scratch.view().rename_at(parent, from.name, new_parent, to.name))
        })
        .await
    }

    async fn stat_at(&mut self, fd: Fd, flags: PathFlags, path: String) -> FsResult<DescriptorStat> {
        let stat = |scratch: &mut Scratch, parent, spot: Spot| {
            now(scratch.view().stat_at(parent, spot.flags, spot.name))
        };
        self.at((&fd, flags, &path), Intent::Probe, stat).await
    }

    async fn metadata_hash_at(
        &mut self,
        fd: Fd,
        flags: PathFlags,
        path: String,
    ) -> FsResult<MetadataHashValue> {
        self.at((&fd, flags, &path), Intent::Probe, |scratch, parent, spot| {
            now(scratch.view().metadata_hash_at(parent, spot.flags, spot.name))
        })
        .await
    }

    async fn readlink_at(&mut self, fd: Fd, path: String) -> FsResult<String> {
        let read =
            |scratch: &mut Scratch, parent, spot: Spot| now(scratch.view().readlink_at(parent, spot.name));
        self.at((&fd, PathFlags::empty(), &path), Intent::Probe, read).await
    }

    async fn set_times_at(
        &mut self,
        fd: Fd,
        flags: PathFlags,
        path: String,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        self.at((&fd, flags, &path), Intent::Write, move |scratch, parent, spot| {
            now(scratch.view().set_times_at(parent, spot.flags, spot.name, accessed, modified))
        })
        .await
    }

    async fn remove_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        let remove = |scratch: &mut Scratch, parent, spot: Spot| {
            now(scratch.view().remove_directory_at(parent, spot.name))
        };
        self.at((&fd, PathFlags::empty(), &path), Intent::Move, remove).await
    }

    async fn unlink_file_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        let unlink =
            |scratch: &mut Scratch, parent, spot: Spot| now(scratch.view().unlink_file_at(parent, spot.name));
        self.at((&fd, PathFlags::empty(), &path), Intent::Move, unlink).await
    }

    async fn symlink_at(&mut self, fd: Fd, _target: String, path: String) -> FsResult<()> {
        self.deny_link(&fd, &path)
    }

    async fn link_at(
        &mut self,
        _: Fd,
        _: PathFlags,
        _: String,
        new_fd: Fd,
        new_path: String,
    ) -> FsResult<()> {
        self.deny_link(&new_fd, &new_path)
    }

    async fn read_directory(&mut self, fd: Fd) -> FsResult<Resource<DirectoryEntryStream>> {
        if self.files.listings == MAX_OPEN_LISTINGS {
            return Err(FsError::trap(Fault::Handles));
        }
        self.make_real(&fd)?;
        let listing = self.filesystem().read_directory(fd).await?;
        self.files.listings += 1;
        Ok(listing)
    }

    async fn write(&mut self, fd: Fd, bytes: Vec<u8>, offset: u64) -> FsResult<u64> {
        self.grow(&fd, offset.saturating_add(bytes.len() as u64))?;
        self.filesystem().write(fd, bytes, offset).await
    }

    async fn set_size(&mut self, fd: Fd, size: u64) -> FsResult<()> {
        self.grow(&fd, size)?;
        self.filesystem().set_size(fd, size).await
    }

    fn write_via_stream(&mut self, fd: Fd, offset: u64) -> FsResult<Resource<DynOutputStream>> {
        self.charged_stream(fd, Some(offset))
    }

    fn append_via_stream(&mut self, fd: Fd) -> FsResult<Resource<DynOutputStream>> {
        self.charged_stream(fd, None)
    }

    async fn sync(&mut self, fd: Fd) -> FsResult<()> {
        self.flush(fd).await
    }

    async fn sync_data(&mut self, fd: Fd) -> FsResult<()> {
        self.flush(fd).await
    }

    async fn stat(&mut self, fd: Fd) -> FsResult<DescriptorStat> {
        self.make_real(&fd)?;
        self.filesystem().stat(fd).await
    }

    fn drop(&mut self, fd: Fd) -> wasmtime::Result<()> {
        self.files.places.remove(&fd.rep());
        HostDescriptor::drop(&mut self.filesystem(), fd)
    }

    async fn read(&mut self, fd: Fd, length: u64, offset: u64) -> FsResult<(Vec<u8>, bool)> {
        self.filesystem().read(fd, length, offset).await
    }

    fn read_via_stream(&mut self, fd: Fd, offset: u64) -> FsResult<Resource<DynInputStream>> {
        self.filesystem().read_via_stream(fd, offset)
    }

    async fn advise(&mut self, fd: Fd, offset: u64, length: u64, advice: Advice) -> FsResult<()> {
        self.filesystem().advise(fd, offset, length, advice).await
    }

    async fn get_flags(&mut self, fd: Fd) -> FsResult<DescriptorFlags> {
        self.filesystem().get_flags(fd).await
    }

    async fn get_type(&mut self, fd: Fd) -> FsResult<DescriptorType> {
        self.filesystem().get_type(fd).await
    }

    async fn set_times(&mut self, fd: Fd, accessed: NewTimestamp, modified: NewTimestamp) -> FsResult<()> {
        self.filesystem().set_times(fd, accessed, modified).await
    }

    async fn is_same_object(&mut self, fd: Fd, other: Fd) -> wasmtime::Result<bool> {
        self.filesystem().is_same_object(fd, other).await
    }

    async fn metadata_hash(&mut self, fd: Fd) -> FsResult<MetadataHashValue> {
        self.filesystem().metadata_hash(fd).await
    }
}

impl HostDirectoryEntryStream for State {
    async fn read_directory_entry(
        &mut self,
        listing: Resource<DirectoryEntryStream>,
    ) -> FsResult<Option<DirectoryEntry>> {
        // To a guest's libc an error ends the listing, which would hide every later name.
        loop {
            match self.filesystem().read_directory_entry(Resource::new_borrow(listing.rep())).await {
                Err(error) if matches!(error.downcast_ref(), Some(ErrorCode::IllegalByteSequence)) => {
                    self.journal
                        .log(LogLevel::Warn, "a file whose name is not UTF-8 was left out of a listing");
                }
                // The file was deleted while the folder was being read.
                Err(error) if matches!(error.downcast_ref(), Some(ErrorCode::NoEntry)) => {}
                entry => return entry,
            }
        }
    }

    fn drop(&mut self, listing: Resource<DirectoryEntryStream>) -> wasmtime::Result<()> {
        self.files.listings -= 1;
        HostDirectoryEntryStream::drop(&mut self.filesystem(), listing)
    }
}
