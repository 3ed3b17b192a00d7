//! A skill's files, on their way somewhere.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use sha2::{Digest, Sha256};
use skillcell::{ImplementationType, Manifest, Skill, Source};

use super::refusal;
use crate::{Result, at};

pub(super) const MAX_FILE_BYTES: u64 = skillcell_sandbox::MAX_COMPONENT_BYTES;

/// What a file is to its skill.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    Component,
    Manifest,
    Descriptor,
}

/// A skill's files, and where they came from.
pub struct Package {
    pub(super) files: BTreeMap<Role, Vec<u8>>,
    /// A repository, or a path.
    pub source: String,
    /// Of its OCI manifest, or else of its files.
    pub digest: String,
}

pub(super) fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{:x}", Sha256::digest(bytes))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let found = path.metadata().map_err(at(path))?;
    if !found.is_file() || found.len() > MAX_FILE_BYTES {
        return Err(at(path)(format!("it must be a regular file of at most {} MiB", MAX_FILE_BYTES >> 20)));
    }
    std::fs::read(path).map_err(at(path))
}

/// The other files that a manifest needs, by the names that it has for them.
fn needs(manifest: &Manifest, default: &Path) -> Vec<(Role, std::path::PathBuf)> {
    let implementation = &manifest.implementation;
    let component = (implementation.kind == ImplementationType::Wasm)
        .then(|| (Role::Component, implementation.file.as_ref().map_or(default.into(), Into::into)));
    component
        .into_iter()
        .chain(implementation.descriptor.as_ref().map(|file| (Role::Descriptor, file.into())))
        .collect()
}

impl Package {
    /// Reads a skill's folder, a lone manifest or a component.
    pub fn from_path(path: &Path) -> Result<Self> {
        let path = &path.canonicalize().map_err(at(path))?;
        let manifest =
            ["skill.yaml", "skill.yml"].map(|name| path.join(name)).into_iter().find(|file| file.exists());
        let mut files = BTreeMap::new();
        if path.is_file() && path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("wasm"))
        {
            files.insert(Role::Component, read(path)?);
        } else {
            let file = manifest
                .or(path.is_file().then(|| path.clone()))
                .ok_or_else(|| at(path)("it has no skill.yaml"))?;
            let source = Source::read(file.clone(), std::fs::File::open(&file))?;
            for (role, name) in needs(&source.parse()?, &file.with_extension("wasm")) {
                files.insert(role, read(&file.with_file_name("").join(name))?);
            }
            files.insert(Role::Manifest, source.text.into());
        }
        let digest = digest_of(String::from_iter(files.values().map(|bytes| digest_of(bytes))).as_bytes());
        Ok(Self { files, source: path.display().to_string(), digest })
    }

    /// The files of a skill that is being served.
    pub fn of_skill(skill: &Skill) -> Result<Self> {
        if skill.origin() == skillcell::Origin::Standard || skill.instructions().is_some() {
            return Err(refusal(format_args!(
                "`{}` has no skill.yaml or component of its own to share",
                skill.name()
            )));
        }
        let package = Self::from_path(skill.file())?;
        package.layout()?;
        Ok(package)
    }

    /// Each file's name in the folder that it is installed in.
    pub(super) fn layout(&self) -> Result<Vec<(std::path::PathBuf, &[u8])>> {
        let file = |role| self.files.get(&role).map(Vec::as_slice);
        let Some(text) = file(Role::Manifest) else {
            let component =
                file(Role::Component).ok_or_else(|| refusal("it has neither a component nor a manifest"))?;
            let name = self
                .source
                .rsplit('/')
                .next()
                .unwrap_or_default()
                .trim_end_matches(".wasm")
                .trim_start_matches('.');
            return Ok(vec![(format!("{name}.wasm").into(), component)]);
        };
        let manifest: Manifest = Source::read("skill.yaml".into(), Ok(text))?.parse()?;
        let place = |(role, name): (Role, std::path::PathBuf)| {
            let is_inside =
                name.components().all(|step| matches!(step, Component::Normal(_) | Component::CurDir));
            if !is_inside
                || name
                    .file_name()
                    .is_none_or(|name| name == "skill.yaml" || name == skillcell::REPLACED_FILE)
            {
                return Err(refusal(format_args!(
                    "its manifest names `{}`, which is no place for a file in the skill's own folder",
                    name.display()
                )));
            }
            Ok((
                name.clone(),
                file(role).ok_or_else(|| {
                    refusal(format_args!("its manifest needs `{}`, which it does not have", name.display()))
                })?,
            ))
        };
        needs(&manifest, "skill.wasm".as_ref())
            .into_iter()
            .map(place)
            .chain([Ok(("skill.yaml".into(), text))])
            .collect()
    }
}
