//! A cell's file system: a private `/tmp`, the granted folders, and nothing else.

mod grant;
mod host;
mod paths;
mod quota;
mod resolve;
mod tmp;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

pub use grant::{Access, GrantedDir, Mask, Mount};
pub(crate) use host::link;
pub(crate) use tmp::TmpRoot;

use crate::Limits;
use quota::Quota;
use tmp::CellTmp;

/// Which part of the cell's file system a descriptor is in.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Area {
    Tmp,
    /// An index into the cell's mounts.
    Granted(usize),
    /// `/`, which holds nothing. It exists so that reaching for an ungranted path can be reported.
    Outside,
}

/// What is known about one open descriptor.
#[derive(Clone)]
struct Place {
    area: Area,
    /// Its path in the grant, kept only while a mask lies above or below it.
    guarded: Option<PathBuf>,
    /// Its path as the guest sees it, if it is in a granted folder.
    shown: Option<String>,
}

/// The file state of one cell. It allocates nothing until the guest asks for its folders.
pub(crate) struct Files {
    tmp: CellTmp,
    limits: Limits,
    quotas: Option<[Arc<Quota>; 2]>,
    places: HashMap<u32, Place>,
    listings: usize,
    /// The inodes of the files that this cell made in granted folders.
    created: Vec<u64>,
}

impl Files {
    pub(crate) fn new(root: Arc<TmpRoot>, limits: &Limits) -> Self {
        let (places, created) = Default::default();
        Self { tmp: CellTmp::new(root), limits: *limits, quotas: None, places, listings: 0, created }
    }
}
