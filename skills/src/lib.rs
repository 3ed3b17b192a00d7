//! Skillcell's standard skills, for [`Builder::bundled`](skillcell::Builder::bundled).

use skillcell::Bundled;

/// All of them. `run_python` and `sql_query` also need [the interpreter](skillcell::Builder::python).
pub static SKILLS: &[Bundled] = include!(concat!(env!("OUT_DIR"), "/skills.rs"));
