//! Moving skills between machines: `push`, `add` and `remove`.

mod asks;
mod cosign;
mod package;
mod registry;
mod shelf;

pub use asks::Offer;
pub use package::Package;
pub use registry::Registries;
pub use shelf::{Installed, Shelf};

fn refusal(message: impl std::fmt::Display) -> crate::AuthorError {
    crate::AuthorError::Refused(message.to_string())
}
