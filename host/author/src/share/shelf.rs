//! The installed skills: a folder for each version, and a lock file that pins each to its digest.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use skillcell::{Builder, Catalog, Home, Manifest, Problem, REPLACED_FILE, Source};

use super::{Offer, Package, asks, refusal};
use crate::{Result, at, publish};

/// One entry of the lock file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Installed {
    /// The skill's name; for a plain component, its file's.
    pub name: String,
    /// Its version.
    pub version: String,
    /// The repository or path that it came from.
    pub source: String,
    /// Of its OCI manifest, or else of its files.
    pub digest: String,
    /// What it was given consent for.
    pub permissions: BTreeSet<String>,
    /// Whether it is a component with no manifest, and so with no version of its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_plain: bool,
    /// When a higher major version was installed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaced_at: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Lock {
    skills: Vec<Installed>,
}

impl Installed {
    /// Where exactly these files can be had again.
    pub fn pinned_source(&self) -> String {
        if self.source.starts_with('/') {
            self.source.clone()
        } else {
            format!("{}@{}", self.source, self.digest)
        }
    }

    fn major(&self) -> u64 {
        self.version.split('.').next().and_then(|major| major.parse().ok()).unwrap_or(0)
    }
}

/// A home's installed skills. Only one process has them open at a time.
pub struct Shelf {
    folder: PathBuf,
    lock_file: PathBuf,
    lock: Lock,
    _turn: fs::File,
}

impl Shelf {
    /// Waits for any other process that is changing them.
    pub fn open(home: &Home) -> Result<Self> {
        let (folder, lock_file) = (home.installed(), home.data.join("skills.lock"));
        std::os::unix::fs::DirBuilderExt::mode(fs::DirBuilder::new().recursive(true), 0o700)
            .create(&folder)
            .map_err(at(&folder))?;
        let turn =
            fs::File::open(&folder).and_then(|turn| turn.lock().map(|()| turn)).map_err(at(&folder))?;
        let lock = if lock_file.exists() {
            Source::read(lock_file.clone(), fs::File::open(&lock_file))?.parse()?
        } else {
            Lock::default()
        };
        let Lock { skills } = &lock;
        if let Some(odd) =
            skills.iter().find(|entry| [&entry.name, &entry.version].iter().any(|part| part.contains('/')))
        {
            return Err(at(&lock_file)(format!(
                "`{}@{}` is no skill's name and version",
                odd.name, odd.version
            )));
        }
        Ok(Self { folder, lock_file, lock, _turn: turn })
    }

    /// A skill's folder, or a plain component's file.
    fn place(&self, entry: &Installed) -> PathBuf {
        self.folder.join(if entry.is_plain {
            format!("{}.wasm", entry.name)
        } else {
            format!("{}@{}", entry.name, entry.version)
        })
    }

    fn is_present(&self, entry: &Installed) -> bool {
        self.place(entry).exists()
    }

    /// What the lock file lists, and the folder lacks.
    pub fn missing(&self) -> Vec<Installed> {
        self.lock.skills.iter().filter(|entry| !self.is_present(entry)).cloned().collect()
    }

    fn save(&self) -> Result<()> {
        publish(&self.lock_file, format!("{:#}\n", serde_json::json!(self.lock)).as_bytes())
    }

    /// Unpacks a package out of sight, and checks that it loads. `builder` has no skills, and `catalog` is what is being served.
    pub async fn inspect(&self, package: &Package, builder: Builder, catalog: &Catalog) -> Result<Offer> {
        let staged =
            tempfile::Builder::new().prefix(".staged").tempdir_in(&self.folder).map_err(at(&self.folder))?;
        let layout = package.layout()?;
        for (name, bytes) in &layout {
            let file = staged.path().join(name);
            fs::create_dir_all(file.with_file_name(""))
                .and_then(|()| fs::write(&file, bytes))
                .and_then(|()| fs::File::open(&file)?.sync_all())
                .map_err(at(&file))?;
        }
        let host = builder.without_references().skills_dir(staged.path()).for_few_calls().build().await?;
        let (own, caller) = (host.catalog(), skillcell::Caller::default());
        for skill in own.all_versions().filter(|skill| skill.imports().is_some()) {
            // A failure is among the problems.
            let _ = host.load(skill).await;
        }
        let in_package =
            |problem: &Problem| Problem { file: Some(package.source.clone().into()), ..problem.clone() };
        let first = own.skills_for(&caller).next();
        let first = first.ok_or_else(|| {
            own.problems()
                .next()
                .map_or_else(|| refusal("it has no skill"), |problem| refusal(in_package(problem)))
        })?;
        let is_plain = first.file().extension().is_some_and(|extension| extension == "wasm");
        let name = if is_plain {
            first.file().file_stem().unwrap_or_default().to_string_lossy().into()
        } else {
            first.name().to_owned()
        };
        let manifests: Vec<&Manifest> = own.all_versions().map(|skill| skill.manifest()).collect();
        let is_installed = |skill: &skillcell::Skill| skill.file().starts_with(&self.folder);
        let permissions = manifests.iter().flat_map(|manifest| {
            asks::of(manifest).into_iter().chain(asks::by_name(&manifest.name, catalog, is_installed))
        });
        let entry = Installed {
            name,
            version: first.version().into(),
            source: package.source.clone(),
            digest: package.digest.clone(),
            permissions: permissions.collect(),
            is_plain,
            replaced_at: None,
        };

        let namesakes = || self.lock.skills.iter().filter(|known| known.name == entry.name);
        let same = namesakes().find(|known| known.version == entry.version);
        if let Some(known) = same.filter(|known| {
            known.digest != entry.digest && !(is_plain && known.is_plain && known.source == entry.source)
        }) {
            let (name, version) = (&known.name, &known.version);
            return Err(refusal(format_args!(
                "{name}@{version} is pinned to {}, and this has another digest; `skillcell remove {name}@{version}` makes way",
                known.digest
            )));
        }
        let accepted: Vec<_> = namesakes().filter(|known| known.source == entry.source).collect();
        // Against each version alone: two that each had one half of something were not given the whole.
        let new_asks =
            accepted.iter().map(|known| &entry.permissions - &known.permissions).min_by_key(BTreeSet::len);
        let is_installed = same.is_some_and(|known| known.digest == entry.digest && self.is_present(known));
        let asks = entry.permissions.clone();
        Ok(Offer {
            staged,
            new_asks: new_asks.unwrap_or_else(|| asks.clone()),
            asks,
            is_new: accepted.is_empty(),
            is_installed,
            entry,
        })
    }

    /// One rename puts it in service. The lock file comes first, so that nothing is served which it does not list.
    pub fn install(&mut self, Offer { staged, mut entry, .. }: Offer) -> Result<Installed> {
        let (place, before) = (self.place(&entry), self.lock.skills.clone());
        let known = self
            .lock
            .skills
            .extract_if(.., |known| (&known.name, &known.version) == (&entry.name, &entry.version))
            .last();
        entry.replaced_at = known.and_then(|known| known.replaced_at);
        self.lock.skills.push(entry.clone());
        self.lock.skills.sort_by(|a, b| (&a.name, &a.version).cmp(&(&b.name, &b.version)));
        self.save()?;
        let from = if entry.is_plain {
            staged.path().join(place.file_name().unwrap_or_default())
        } else {
            staged.path().into()
        };
        if let Err(error) = fs::rename(from, &place) {
            self.lock.skills = before;
            return self.save().and(Err(at(&place)(error)));
        }
        self.mark_replaced(&entry.name).map(|()| entry)
    }

    /// Gives each version that has a higher major above it the time at which that came.
    fn mark_replaced(&mut self, name: &str) -> Result<()> {
        let highest = self.lock.skills.iter().filter(|entry| entry.name == name).map(Installed::major).max();
        for entry in self.lock.skills.iter_mut().filter(|entry| entry.name == name && !entry.is_plain) {
            let since = entry.replaced_at.take().unwrap_or_else(|| jiff::Timestamp::now().to_string());
            entry.replaced_at = (Some(entry.major()) < highest).then_some(since);
        }
        for entry in self
            .lock
            .skills
            .iter()
            .filter(|entry| entry.name == name && !entry.is_plain && self.is_present(entry))
        {
            let mark = self.place(entry).join(REPLACED_FILE);
            match (&entry.replaced_at, mark.exists()) {
                (Some(time), false) => publish(&mark, time.as_bytes())?,
                (None, true) => fs::remove_file(&mark).map_err(at(&mark))?,
                _ => {}
            }
        }
        self.save()
    }

    /// Removes `NAME`, with all its versions, or `NAME@VERSION`.
    pub fn remove(&mut self, wanted: &str) -> Result<Vec<Installed>> {
        let is_meant = |entry: &Installed| {
            wanted == entry.name
                || format!("{}@{}.", entry.name, entry.version).starts_with(&format!("{wanted}."))
                    && wanted.contains('@')
        };
        let removed: Vec<_> = self.lock.skills.extract_if(.., |entry| is_meant(entry)).collect();
        let Some(first) = removed.first() else {
            let known = Vec::from_iter(
                self.lock
                    .skills
                    .iter()
                    .flat_map(|entry| [entry.name.clone(), format!("{}@{}", entry.name, entry.version)]),
            );
            return Err(crate::AuthorError::Usage(skillcell::unknown(
                "installed skill",
                wanted,
                known.iter().map(String::as_str),
            )));
        };
        let bin =
            tempfile::Builder::new().prefix(".removed").tempdir_in(&self.folder).map_err(at(&self.folder))?;
        for place in removed.iter().map(|entry| self.place(entry)).filter(|place| place.exists()) {
            fs::rename(&place, bin.path().join(place.file_name().unwrap_or_default())).map_err(at(&place))?;
        }
        self.mark_replaced(&first.name).map(|()| removed)
    }
}
