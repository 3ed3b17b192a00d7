//! From folders to a catalogue.
//!
//! A [`Definition`] is what a skill's files say. A [`Skill`] is a definition bound to the operator's
//! grants, and a [`Catalog`] is a fixed set of those, which a reload replaces as a whole.

mod bare;
mod binding;
mod catalog;
mod code;
mod definition;
mod effects;
mod folder;
mod scan;
mod skill;
mod skill_md;
mod versions;

pub(crate) use binding::PLAN;
pub use catalog::Catalog;
pub(crate) use code::{Code, Loader};
pub use code::{LoadEvent, OnLoad};
pub(crate) use definition::{Body, Definition, Loaded};
pub use definition::{Bundled, Origin};
pub(crate) use folder::{Folder, Stamp};
pub(crate) use scan::{Entry, Scanner};
pub use skill::Skill;
pub use versions::REPLACED_FILE;
pub(crate) use versions::Serving;
