//! Reading inside one skills folder. No path or link in it leads outside.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use cap_std::fs::{Dir, File, Metadata, MetadataExt};

use crate::{Problem, Source};

/// A file changed more recently than this may still be being written.
const SETTLING_TIME: Duration = Duration::from_millis(100);

/// Changes whenever a file does. The change time, unlike the modification time, can't be set back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub(crate) identity: (u64, u64),
    size: u64,
    changed: (i64, i64),
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        Self {
            identity: (file.dev(), file.ino()),
            size: file.len(),
            changed: (file.ctime(), file.ctime_nsec()),
        }
    }

    pub(crate) fn of_ambient(path: &Path) -> Option<Self> {
        path.metadata().ok().map(|file| Self::of(&Metadata::from_just_metadata(file)))
    }

    pub(crate) fn identity_only(self) -> Self {
        Self { size: 0, changed: (0, 0), ..self }
    }

    pub(crate) fn is_settled(&self) -> bool {
        let changed =
            SystemTime::UNIX_EPOCH + Duration::new(self.changed.0.max(0) as u64, self.changed.1 as u32);
        !changed.elapsed().is_ok_and(|age| age < SETTLING_TIME)
    }
}

pub(crate) struct Folder {
    pub(crate) dir: Dir,
    /// As the operator wrote it.
    pub(crate) path: PathBuf,
}

impl Folder {
    pub(crate) fn open_ambient(path: &Path) -> io::Result<Self> {
        Ok(Self { dir: Dir::open_ambient_dir(path, cap_std::ambient_authority())?, path: path.into() })
    }

    pub(crate) fn stamp(&self, name: &Path) -> Option<Stamp> {
        self.dir.metadata(name).ok().map(|file| Stamp::of(&file))
    }

    /// Opens a regular file. A pipe would block the host.
    pub(crate) fn open(&self, name: &Path) -> io::Result<File> {
        match self.dir.metadata(name) {
            Ok(file) if file.is_file() => self.dir.open(name),
            Ok(_) => Err(io::Error::other("it is not a regular file")),
            // cap-std's refusals come from no system call.
            Err(error)
                if error.kind() == io::ErrorKind::PermissionDenied && error.raw_os_error().is_none() =>
            {
                Err(io::Error::other(
                    "it leads outside the skills folder; name its real folder with `--skills`",
                ))
            }
            Err(error) => Err(error),
        }
    }

    pub(crate) fn source(&self, name: &Path) -> Result<Source, Problem> {
        Source::read(self.path.join(name), self.open(name))
    }
}
