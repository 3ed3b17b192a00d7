//! What a skill's author needs: `new`, `build`, `doctor`, `check`, `test`, and sharing.

mod build;
mod carried;
mod check;
mod language;
mod project;
mod share;
mod testing;
mod toolchain;

use std::path::Path;

pub use build::{Built, Workshop};
pub use check::{Finding, Severity, check};
pub use language::Language;
pub use project::Project;
pub use share::{Installed, Offer, Package, Registries, Shelf};
pub use testing::{Generated, Probe, Rig, Verdict, junit};
pub use toolchain::{Tool, Toolchain};

/// Why an author's command failed.
#[derive(Debug, thiserror::Error)]
pub enum AuthorError {
    /// What was asked for makes no sense.
    #[error("{0}")]
    Usage(String),
    /// A toolchain is missing, or has failed.
    #[error("{0}")]
    Toolchain(String),
    /// A skill can't be pushed, fetched or trusted.
    #[error("{0}")]
    Refused(String),
    /// Something is wrong with a file.
    #[error(transparent)]
    Problem(#[from] skillcell::Problem),
}

type Result<T> = std::result::Result<T, AuthorError>;

/// Names the file in an error.
fn at<E: std::fmt::Display>(path: &Path) -> impl Fn(E) -> AuthorError {
    move |error| skillcell::Problem::in_file(path, error).into()
}

/// Writes a file of the author's by renaming. A daemon never sees half of it, and a link in its place is not followed.
fn publish(path: &Path, bytes: &[u8]) -> Result<()> {
    let readable = std::os::unix::fs::PermissionsExt::from_mode(0o644);
    skillcell_sandbox::write_atomically(path, bytes, false)
        .and_then(|()| std::fs::set_permissions(path, readable))
        .map_err(at(path))
}
