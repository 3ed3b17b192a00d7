//! The languages that have an SDK.

use std::path::Path;
use std::str::FromStr;

/// A language with an SDK.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Language {
    Rust,
    Python,
    Js,
    Ts,
    Go,
    C,
}

impl Language {
    /// All of them, in the order in which a folder is tried for each.
    pub const ALL: [Self; 6] = [Self::Rust, Self::Python, Self::Ts, Self::Js, Self::Go, Self::C];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        self.facts().0
    }

    /// The file that marks a skill as written in it.
    pub fn main_file(self) -> &'static str {
        self.facts().1
    }

    fn facts(self) -> (&'static str, &'static str) {
        match self {
            Self::Rust => ("rust", "Cargo.toml"),
            Self::Python => ("python", "skill.py"),
            Self::Js => ("js", "skill.js"),
            Self::Ts => ("ts", "skill.ts"),
            Self::Go => ("go", "go.mod"),
            Self::C => ("c", "skill.c"),
        }
    }

    pub(crate) fn of(dir: &Path) -> Option<Self> {
        Self::ALL.into_iter().find(|language| dir.join(language.main_file()).is_file())
    }

    pub(crate) fn sdk(self) -> String {
        format!("guest-sdk/{}", if self == Self::Ts { "js" } else { self.name() })
    }

    pub(crate) fn template(self) -> String {
        self.sdk() + if self == Self::Ts { "/template-ts" } else { "/template" }
    }
}

impl FromStr for Language {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = || Self::ALL.map(Self::name).join(", ");
        Self::ALL
            .into_iter()
            .find(|language| language.name() == name)
            .ok_or_else(|| format!("the languages are {}", known()))
    }
}
