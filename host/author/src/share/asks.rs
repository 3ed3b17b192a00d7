//! What a skill asks for, in lines that a person can consent to and that two versions can be compared by.

use std::collections::BTreeSet;

use skillcell::{Access, Catalog, ImplementationType, Manifest};

/// A package that has been unpacked and loads, but is not installed.
pub struct Offer {
    pub(super) staged: tempfile::TempDir,
    pub(super) entry: super::Installed,
    /// Everything that it asks for.
    pub asks: BTreeSet<String>,
    /// Those that no installed version from the same source has been given.
    pub new_asks: BTreeSet<String>,
    /// Whether no version of it has been accepted from this source.
    pub is_new: bool,
    /// Whether these very files are installed already.
    pub is_installed: bool,
}

impl Offer {
    /// What it would be installed as.
    pub fn entry(&self) -> &super::Installed {
        &self.entry
    }

    /// Whether somebody has to agree to it.
    pub fn needs_consent(&self) -> bool {
        self.is_new || !self.new_asks.is_empty()
    }
}

pub(super) fn of(manifest: &Manifest) -> BTreeSet<String> {
    let (permissions, implementation, mut asks) =
        (&manifest.permissions, &manifest.implementation, BTreeSet::new());
    for rule in &permissions.network {
        let methods = if rule.methods.is_empty() { vec!["GET".into()] } else { rule.methods.clone() };
        asks.extend(methods.iter().map(|method| format!("send {} to {}", method.to_uppercase(), rule.url)));
        asks.extend(rule.secret.iter().map(|secret| format!("use the secret `{secret}` for {}", rule.url)));
    }
    for (name, access) in &permissions.dirs {
        asks.insert(format!("read the folder `{name}`"));
        asks.extend((*access == Access::Write).then(|| format!("write to the folder `{name}`")));
    }
    let (method, service) =
        (implementation.method.as_deref().unwrap_or("POST"), implementation.service.as_ref());
    let at = service.map(|service| format!(" of the service `{service}`")).unwrap_or_default();
    asks.extend(
        implementation
            .endpoint
            .iter()
            .map(|endpoint| format!("send {} to {endpoint}{at}", method.to_uppercase())),
    );
    asks.extend((implementation.kind == ImplementationType::Grpc).then(|| format!("call {method}{at}")));
    asks.extend((implementation.kind == ImplementationType::Planner).then(|| "use the model".into()));
    asks.extend(implementation.auth.iter().map(|secret| format!("use the secret `{secret}`")));
    asks.extend(manifest.called_skills().map(|(_, name)| format!("call the skill `{name}`")));
    asks.extend(manifest.side_effects.writes.then(|| "write, as it says".into()));
    asks
}

/// What comes with the name alone, whatever the manifest says.
pub(super) fn by_name(
    name: &str,
    catalog: &Catalog,
    is_installed: impl Fn(&skillcell::Skill) -> bool,
) -> BTreeSet<String> {
    let others = catalog.all_versions().filter(|skill| skill.name() == name && !is_installed(skill));
    let taken =
        others.map(|skill| format!("share its name with, and perhaps replace, {}", skill.file().display()));
    let granted = catalog.config().skill_names().into_iter().filter(|(_, named)| *named == name);
    let section = |pointer: String| pointer.split('/').skip(1).take(2).collect::<Vec<_>>().join(".");
    taken
        .chain(
            granted.map(|(pointer, _)| {
                format!("get what the config gives this name under `{}`", section(pointer))
            }),
        )
        .collect()
}
