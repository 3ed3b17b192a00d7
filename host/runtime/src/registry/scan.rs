//! Finding the skills in folders. A second scan reads only the files that have changed.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::{Body, Bundled, Code, Definition, Folder, Loader, Origin, Stamp, bare, skill_md};
use crate::source::at;
use crate::suggest::near_miss;
use crate::{ImplementationType, Manifest, Problem, Source};

const MANIFEST_NAMES: [&str; 2] = ["skill.yaml", "skill.yml"];
const NO_PYTHON: &str = "the Python interpreter is not installed; run `skillcell build run_python`";

type Found = Vec<Result<Arc<Definition>, Problem>>;

/// What one file or folder of a skills folder holds.
pub(crate) struct Entry {
    pub(crate) path: PathBuf,
    pub(crate) origin: Origin,
    pub(crate) found: Found,
    /// The files that it was read from, in its skills folder.
    stamps: Vec<(PathBuf, Option<Stamp>)>,
}

impl Entry {
    pub(crate) fn fixed(path: impl Into<PathBuf>, origin: Origin, found: Found) -> Arc<Self> {
        Arc::new(Self { path: path.into(), origin, found, stamps: Vec::new() })
    }

    pub(crate) fn definitions(&self) -> impl Iterator<Item = &Arc<Definition>> {
        self.found.iter().flatten()
    }
}

pub(crate) struct Scanner {
    loader: Arc<Loader>,
    python: Result<Arc<Code>, String>,
    seen: HashMap<PathBuf, Arc<Entry>>,
}

impl Scanner {
    pub(crate) fn new(loader: Arc<Loader>, python: Option<&Path>) -> Self {
        let open = |path: &Path| {
            let folder = Arc::new(Folder::open_ambient(path.parent()?).ok()?);
            Some(
                loader
                    .survey(&folder, path.file_name()?.as_ref())
                    .map_err(|error| format!("{}: {error}", path.display())),
            )
        };
        let python =
            python.filter(|path| path.exists()).and_then(open).unwrap_or_else(|| Err(NO_PYTHON.into()));
        Self { loader, python, seen: HashMap::new() }
    }

    pub(crate) fn bundled(&self, skill: &Bundled) -> Arc<Entry> {
        let source = Source { path: format!("standard/{}", skill.name).into(), text: skill.manifest.into() };
        let path = source.path.clone();
        let code = match skill.component {
            Some((wasm, schemas)) => Ok(Code::bundled(wasm, serde_json::from_str(schemas).ok())),
            None => self.python.clone(),
        };
        let found = source.parse::<Manifest>().and_then(|manifest| {
            let absent = |reason| Problem { skill: Some(skill.name.into()), ..Problem::new(reason) };
            let code = (manifest.implementation.kind == ImplementationType::Wasm)
                .then_some(code)
                .transpose()
                .map_err(absent)?;
            let body = |_: &Manifest| {
                code.map(|code| Body::Wasm(code, None))
                    .ok_or_else(|| at("/implementation", "this type can't be bundled"))
            };
            Definition::new(manifest, source, Origin::Standard, &self.loader, body)
        });
        Entry::fixed(path, Origin::Standard, vec![found])
    }

    /// The entries of `folders`, in a stable order. With `wait`, a file that was changed a moment
    /// ago counts as it was before, since it may be half written.
    pub(crate) fn scan(&mut self, folders: &[(PathBuf, Origin)], wait: bool) -> Vec<Arc<Entry>> {
        let mut entries = Vec::new();
        let mut visited = HashSet::new();
        for (path, origin) in folders
            .iter()
            .filter(|(path, _)| visited.insert(Stamp::of_ambient(path).map(|stamp| stamp.identity)))
        {
            if let Err(error) = self.scan_folder(path, *origin, wait, &mut entries)
                && *origin == Origin::Named
            {
                let unreadable = || Entry::fixed(path, *origin, vec![Err(Problem::in_file(path, error))]);
                entries.push(self.seen.get(path).cloned().unwrap_or_else(unreadable));
            }
        }
        self.seen = entries.iter().map(|entry| (entry.path.clone(), entry.clone())).collect();
        entries
    }

    fn scan_folder(
        &self,
        path: &Path,
        origin: Origin,
        wait: bool,
        entries: &mut Vec<Arc<Entry>>,
    ) -> std::io::Result<()> {
        let folder = Arc::new(Folder::open_ambient(path)?);
        let mut names: Vec<PathBuf> = folder
            .dir
            .entries()?
            .map(|entry| Ok(entry?.file_name().into()))
            .collect::<std::io::Result<_>>()?;
        let is_one_skill = names
            .iter()
            .any(|name| MANIFEST_NAMES.iter().chain(&["SKILL.md"]).any(|marker| name == Path::new(marker)));
        if is_one_skill {
            names = vec![PathBuf::new()];
        }
        names.retain(|name| !name.to_string_lossy().starts_with('.'));
        // Manifests come first, as a component that one of them uses is not a bare one.
        names.sort_by_cached_key(|name| (has_extension(name, &["wasm"]), name.clone()));
        let mut claimed = HashSet::new();
        for name in names {
            if claimed.contains(&name) {
                continue;
            }
            let key = path.join(&name).join("");
            let unchanged = |entry: &&Arc<Entry>| {
                let mut now = entry.stamps.iter().map(|(file, before)| (folder.stamp(file), *before));
                entry.origin == origin
                    && now.all(|(now, before)| {
                        now == before || wait && now.is_some_and(|now| !now.is_settled())
                    })
            };
            let entry = self
                .seen
                .get(&key)
                .filter(|entry| !entry.stamps.is_empty())
                .filter(unchanged)
                .cloned()
                .unwrap_or_else(|| {
                    let mut reader = Reader { scanner: self, folder: &folder, origin, stamps: Vec::new() };
                    let found = reader.entry(&name);
                    Arc::new(Entry { path: key, origin, found, stamps: reader.stamps })
                });
            claimed.extend(entry.stamps.iter().map(|(file, _)| file.clone()));
            entries.push(entry);
        }
        Ok(())
    }
}

fn has_extension(name: &Path, extensions: &[&str]) -> bool {
    name.extension()
        .is_some_and(|extension| extensions.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

/// The name in a manifest that may not even be YAML.
fn declared_name(source: &Source) -> Option<String> {
    let name =
        source.text.lines().find_map(|line| line.trim_start_matches('\u{feff}').strip_prefix("name:"))?;
    name.split('#')
        .next()
        .map(|name| name.trim().trim_matches(['"', '\'']).to_owned())
        .filter(|name| crate::is_valid_name(name))
}

/// `a/../b.wasm` as `b.wasm`.
fn without_dots(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut plain, component| {
        match component {
            std::path::Component::CurDir => {}
            std::path::Component::ParentDir if plain.file_name().is_some() => drop(plain.pop()),
            other => plain.push(other),
        }
        plain
    })
}

/// Reads one entry, and notes each file that it depends on before opening it.
struct Reader<'a> {
    scanner: &'a Scanner,
    folder: &'a Arc<Folder>,
    origin: Origin,
    stamps: Vec<(PathBuf, Option<Stamp>)>,
}

impl Reader<'_> {
    fn watch(&mut self, name: &Path) -> bool {
        let stamp = self.folder.stamp(name);
        self.stamps.push((name.into(), stamp));
        stamp.is_some()
    }

    fn entry(&mut self, name: &Path) -> Found {
        let (scanner, path) = (self.scanner, self.folder.path.join(name));
        let stem = name.file_stem().or(path.file_name()).unwrap_or_default().to_string_lossy();
        let is_dir = name.as_os_str().is_empty() || self.folder.dir.is_dir(name);
        let manifest = is_dir
            .then(|| MANIFEST_NAMES.iter().map(|file| name.join(file)).find(|file| self.watch(file)))
            .flatten();
        let mut found = if let Some(manifest) = manifest {
            let (found, mark) =
                (self.manifest(&manifest, "skill.wasm".as_ref()), name.join(super::REPLACED_FILE));
            // Only `add` makes such folders, and watching one more file of every skill would not be free.
            let is_marked = name.to_string_lossy().contains('@') && self.watch(&mark);
            let replaced =
                is_marked.then(|| self.folder.source(&mark).ok()?.text.trim().parse().ok()).flatten();
            found.iter().zip(replaced).for_each(|(skill, time)| _ = skill.replaced_at.set(time));
            vec![found]
        } else if is_dir && self.watch(&name.join("SKILL.md")) {
            vec![skill_md::define(self.folder, name, self.origin, scanner.python.clone(), &scanner.loader)]
        } else if is_dir {
            Vec::new()
        } else if !self.watch(name) {
            Vec::from_iter(self.folder.open(name).err().map(|error| Err(Problem::in_file(&path, error))))
        } else if has_extension(name, &["yaml", "yml"]) {
            self.lone_manifest(name)
        } else if has_extension(name, &["wasm"]) {
            match scanner.loader.survey(self.folder, name) {
                Ok(code) => bare::define(&path, &code, self.origin, &scanner.loader),
                Err(error) => vec![Err(Problem::in_file(&path, error))],
            }
        } else {
            Vec::new()
        };
        for problem in found.iter_mut().filter_map(|found| found.as_mut().err()) {
            problem.skill.get_or_insert_with(|| bare::tool_name(&stem));
        }
        found
    }

    /// A YAML file counts as a skill if it has an `implementation`, or was meant to.
    fn lone_manifest(&mut self, name: &Path) -> Found {
        let keys = |source: &Source| match source.parse() {
            Ok(Value::Object(keys)) => near_miss("implementation", keys.keys().map(String::as_str)).is_some(),
            Ok(_) => false,
            Err(_) => source.text.contains("implementation"),
        };
        if self.folder.source(name).is_ok_and(|source| !keys(&source)) {
            return Vec::new();
        }
        let twin = name.with_extension("wasm");
        let found = self.manifest(name, &twin);
        if found.is_err() {
            // Else a slip in the manifest would expose every export of its component.
            self.watch(&twin);
        }
        vec![found]
    }

    fn manifest(&mut self, name: &Path, default_file: &Path) -> Result<Arc<Definition>, Problem> {
        let source = self.folder.source(name)?;
        let named = |problem| Problem { skill: declared_name(&source), ..problem };
        let manifest: Manifest = source.parse().map_err(named)?;
        let file = manifest.implementation.file.as_deref().map_or(default_file, Path::new);
        let file = without_dots(&name.with_file_name(file));
        let is_wasm = manifest.implementation.kind == ImplementationType::Wasm;
        let descriptor =
            manifest.implementation.descriptor.as_ref().map(|file| without_dots(&name.with_file_name(file)));
        descriptor.iter().for_each(|file| _ = self.watch(file));
        let exists = is_wasm && self.watch(&file);
        let loader = &self.scanner.loader;
        Definition::new(manifest, source, self.origin, loader, |manifest| {
            if !is_wasm {
                let bytes = descriptor
                    .as_ref()
                    .map(|file| super::code::read_component(self.folder, file))
                    .transpose();
                let bytes = bytes.map_err(|error| at("/implementation/descriptor", error))?;
                let rpc = crate::execute::Rpc::new(&manifest.implementation, bytes.as_deref())?;
                return Ok(Body::Grpc(rpc.into(), bytes.as_deref().map(skillcell_sandbox::Digest::of)));
            }
            let code =
                loader.survey(self.folder, &file).map_err(|error| match &manifest.implementation.file {
                    None if !exists => at(
                        "/implementation",
                        format_args!("it is not built yet; run `skillcell build {}`", manifest.name),
                    ),
                    _ => at("/implementation/file", format_args!("{}: {error}", file.display())),
                })?;
            Body::wasm(code, manifest.implementation.export.as_deref())
        })
    }
}
