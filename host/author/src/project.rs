//! A skill's source folder.

use std::path::{Component, Path, PathBuf};

use skillcell::{Manifest, Problem, Source};
use skillcell_sandbox::Digest;

use crate::{AuthorError, Language, Result, at, carried};

/// Holds the skill's own copy of its SDK.
pub(crate) const SDK_DIR: &str = ".skillcell";
const NOT_SOURCE: [&str; 6] =
    ["target", "node_modules", "__pycache__", "skill.yaml", "Cargo.lock", "generated_tests.yaml"];

/// A folder with a `skill.yaml` and source code.
#[derive(Clone, Debug)]
pub struct Project {
    /// The skill's name.
    pub name: String,
    /// The folder.
    pub dir: PathBuf,
    /// The language of its source.
    pub language: Language,
    /// The component that a build writes.
    pub output: PathBuf,
}

impl Project {
    /// Writes a working skill to `skills/name`.
    pub fn create(skills: &Path, name: &str, language: Language) -> Result<Self> {
        let dir = skills.join(name);
        if !skillcell::is_valid_name(name) || skillcell::manifest::RESERVED_NAMES.contains(&name) {
            return Err(AuthorError::Usage(format!(
                "`{name}` can't name a skill: start with a letter, and use at most 63 letters, digits, `_` and `-`"
            )));
        } else if dir.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(AuthorError::Usage(format!("{} already exists", dir.display())));
        }
        for (file, text) in carried::files(&language.template()) {
            // Cargo would try to read a template's manifest under its real name.
            carried::write(&dir, file.trim_end_matches(".in"), &text.replace("{{name}}", name))?;
        }
        carried::write(&dir, ".gitignore", "/skill.wasm\n/target\nnode_modules/\n__pycache__/\n")?;
        let project = Self { name: name.into(), output: dir.join("skill.wasm"), dir, language };
        project.write_sdk()?;
        Ok(project)
    }

    pub(crate) fn write_sdk(&self) -> Result<()> {
        let (dir, sdk) = (self.dir.join(SDK_DIR), self.language.sdk());
        for (file, text) in carried::files(&sdk).filter(|(file, _)| !file.starts_with("template")) {
            carried::write(&dir.join("sdk"), file, text)?;
        }
        // Rust's SDK has its own copy.
        carried::files("wit")
            .filter(|_| self.language != Language::Rust)
            .try_for_each(|(file, text)| carried::write(&dir.join("wit"), file, text))
    }

    /// The source folders in a skills folder, or that folder itself if it is one.
    pub fn find(skills: &Path) -> Vec<std::result::Result<Self, Problem>> {
        let mut dirs: Vec<_> = skills
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .chain([skills.into()])
            .collect();
        dirs.sort();
        let open = |dir: PathBuf| {
            let (language, path) = (Language::of(&dir)?, dir.join("skill.yaml"));
            let text = path
                .is_file()
                .then(|| std::fs::read_to_string(&path).map_err(|error| Problem::in_file(&path, error)))?;
            let folder_name = dir.file_name().map(|name| name.to_string_lossy().into_owned());
            Some(
                text.and_then(|text| Self::open(dir, language, &Source { path, text }))
                    .map_err(|problem| Problem { skill: folder_name, ..problem }),
            )
        };
        dirs.into_iter().filter_map(open).collect()
    }

    fn open(dir: PathBuf, language: Language, source: &Source) -> std::result::Result<Self, Problem> {
        let manifest: Manifest = source.parse()?;
        let file = Path::new(manifest.implementation.file.as_deref().unwrap_or("skill.wasm"));
        if file.extension().is_none_or(|extension| extension != "wasm")
            || !file.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        {
            return Err(source.problem_at(
                "/implementation/file",
                "a build writes only a .wasm file inside the skill's folder",
            ));
        }
        Ok(Self { name: manifest.name, output: dir.join(file), dir, language })
    }

    /// A hash of everything that a build reads.
    pub(crate) fn fingerprint(&self) -> Result<Digest> {
        let is_source = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() == 0
                || name == SDK_DIR
                || !name.starts_with('.') && !NOT_SOURCE.contains(&&*name) && !name.ends_with(".wasm")
        };
        let mut listing = String::from(env!("CARGO_PKG_VERSION"));
        for entry in walkdir::WalkDir::new(&self.dir)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_source)
            .flatten()
        {
            if entry.file_type().is_file() {
                let bytes = std::fs::read(entry.path()).map_err(at(entry.path()))?;
                listing += &format!("\n{:?} {}", entry.path().strip_prefix(&self.dir), Digest::of(&bytes));
            }
        }
        Ok(Digest::of(listing.as_bytes()))
    }
}
