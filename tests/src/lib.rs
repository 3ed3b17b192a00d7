//! The compiled guest programs of the tests and benchmarks.

use std::path::{Path, PathBuf};

/// The component built from `guests/rust/NAME.rs`.
pub fn guest(name: &str) -> PathBuf {
    Path::new(env!("GUESTS")).join(format!("{name}.wasm"))
}
