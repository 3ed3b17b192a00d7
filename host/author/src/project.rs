//! A skill's source folder.

use std::path::{Component, Path, PathBuf};

use skillcell::{Manifest, Problem, Source};
use skillcell_sandbox::Digest;

use crate::{AuthorError, Language, Result, at, carried};

/// Holds the skill's own copy of its SDK.
pub(crate) const SDK_DIR: &str = ".skillcell";
const CACHES: [&str; 2] = ["node_modules", "__pycache__"];
const MADE: [&str; 2] = ["Cargo.lock", crate::testing::GENERATED_FILE];
const MAX_SOURCE_BYTES: u64 = 4 << 20;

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

/// The SDK's templates, tests and lint settings are of no use to a skill.
fn is_needed(file: &str) -> bool {
    let is_for_linting = ["ruff.toml", "package.json", "package-lock.json"].contains(&file);
    !file.starts_with("template")
        && !file.starts_with("tests/")
        && !file.ends_with("_test.go")
        && !is_for_linting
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
        carried::write(&dir, ".gitignore", "/skill.wasm\n/target\n.env\nnode_modules/\n__pycache__/\n")?;
        let project = Self { name: name.into(), output: dir.join("skill.wasm"), dir, language };
        project.write_sdk()?;
        Ok(project)
    }

    pub(crate) fn write_sdk(&self) -> Result<()> {
        let (dir, sdk) = (self.dir.join(SDK_DIR), self.language.sdk());
        for (file, text) in carried::files(&sdk).filter(|(file, _)| is_needed(file)) {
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

    /// Whether its source names a path above its own, whose changes the fingerprint would miss.
    pub(crate) fn may_read_outside(&self) -> bool {
        let is_code = |source: &Source| {
            source.path.extension().is_some_and(|extension| {
                ["rs", "toml", "c", "h", "mod", "js", "mjs", "ts", "json", "txt"]
                    .iter()
                    .any(|known| extension == *known)
            })
        };
        let climbs = |source: &Source| {
            let depth = source.path.strip_prefix(&self.dir).map_or(1, |path| path.components().count());
            source.text.contains(&"../".repeat(depth))
        };
        sources_beside(&self.dir.join("skill.yaml")).iter().any(|source| is_code(source) && climbs(source))
    }

    /// A hash of the files in its folder.
    pub(crate) fn fingerprint(&self) -> Result<Digest> {
        let mut listing = String::from(env!("CARGO_PKG_VERSION"));
        for file in files(&self.dir, true).filter(|file| !file.ends_with("skill.yaml")) {
            listing += &format!(
                "\n{:?} {}",
                file.strip_prefix(&self.dir),
                Digest::of(&std::fs::read(&file).map_err(at(&file))?)
            );
        }
        Ok(Digest::of(listing.as_bytes()))
    }
}

/// The files of a skill's folder that its author wrote, and with `sdk` those that came with it.
fn files(dir: &Path, sdk: bool) -> impl Iterator<Item = PathBuf> {
    let is_source = move |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_cache = entry.file_type().is_dir() && (name.starts_with('.') || CACHES.contains(&&*name));
        let is_made = entry.depth() == 1 && (name.ends_with(".wasm") || MADE.contains(&&*name));
        let is_cargos = name == "target" && entry.path().with_file_name("Cargo.toml").exists();
        entry.depth() == 0 || !(is_cache || is_made || is_cargos) || sdk && name == SDK_DIR
    };
    let entries =
        walkdir::WalkDir::new(dir).follow_links(sdk).sort_by_file_name().into_iter().filter_entry(is_source);
    entries.flatten().filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path)
}

/// The text files of the skill that `manifest` defines.
pub(crate) fn sources_beside(manifest: &Path) -> Vec<Source> {
    let has_folder = manifest.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("skill"));
    let paths = files(manifest.parent().filter(|_| has_folder).unwrap_or(manifest), false);
    let small = paths.filter(|path| path.metadata().is_ok_and(|file| file.len() < MAX_SOURCE_BYTES));
    small.filter_map(|path| Some(Source { text: std::fs::read_to_string(&path).ok()?, path })).collect()
}
