//! Where the user's config, database and cache are.

use std::path::PathBuf;

use super::expand_tilde;

/// Skillcell's own folders. No skill can touch them, whatever it is granted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Home {
    /// Holds `config.yaml`.
    pub config: PathBuf,
    /// Holds the database and the daemon's tokens.
    pub data: PathBuf,
    /// Holds compiled code and build tools. It can be deleted at any time.
    pub cache: PathBuf,
}

impl Home {
    /// Everything in one folder.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        let folder = expand_tilde(&folder.into());
        let folder = std::path::absolute(&folder).unwrap_or(folder);
        Self { config: folder.clone(), cache: folder.join("cache"), data: folder }
    }

    /// `SKILLCELL_HOME`, or else the platform's usual folders.
    pub fn of_user() -> Option<Self> {
        std::env::var_os("SKILLCELL_HOME")
            .filter(|folder| !folder.is_empty())
            .map(Self::at)
            .or_else(Self::platform)
    }

    pub(crate) fn platform() -> Option<Self> {
        let ours = |folder: Option<PathBuf>| Some(folder?.join("skillcell"));
        Some(Self {
            config: ours(dirs::config_dir())?,
            data: ours(dirs::data_dir())?,
            cache: ours(dirs::cache_dir())?,
        })
    }

    /// The user's own config.
    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.yaml")
    }

    /// The skills that `skillcell add` has installed.
    pub fn installed(&self) -> PathBuf {
        self.data.join("skills")
    }

    /// The Python interpreter that `run_python`, `sql_query` and Agent Skills scripts run in.
    pub fn python(&self) -> PathBuf {
        self.data.join("python.wasm")
    }

    pub(crate) fn folders(&self) -> [&PathBuf; 3] {
        [&self.config, &self.data, &self.cache]
    }
}
