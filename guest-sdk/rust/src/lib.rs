//! Write a Skillcell skill as one typed function. Its schemas come from its types.
//!
//! ```
//! use skillcell_sdk::prelude::*;
//!
//! #[derive(Deserialize, JsonSchema)]
//! struct Input { name: String }
//!
//! skill!(hello);
//! fn hello(input: Input) -> Result<Value> {
//!     Ok(json!({"greeting": format!("Hello, {}!", input.name)}))
//! }
//! ```
//!
//! `std::fs`, `std::time`, `println!` and the `log` crate work as usual.

mod error;
#[doc(hidden)]
pub mod export;
mod host;
pub mod http;

pub use error::{Error, Result};
pub use host::{call, checkpoint, progress, restore};
pub use log;

/// What most skills need.
pub mod prelude {
    pub use schemars::{self, JsonSchema};
    pub use serde::{Deserialize, Serialize};
    pub use serde_json::{Value, json};

    pub use crate::{Error, Result, log, skill};
}

#[doc(hidden)]
#[allow(missing_docs, unsafe_code, reason = "generated")]
pub mod bindings {
    wit_bindgen::generate!({
        path: "wit",
        world: "http-skill",
        generate_all,
        pub_export_macro: true,
        default_bindings_module: "::skillcell_sdk::bindings",
    });
}
