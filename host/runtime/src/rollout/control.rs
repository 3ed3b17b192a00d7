//! Starting, promoting and rolling back.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Rollout, RolloutMode, RolloutState};
use crate::source::unknown;
use crate::{Error, Host, code, new_secret_id};

/// A rollout to start.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Start {
    /// `NAME@VERSION`.
    pub skill: String,
    /// The percentage of calls that it takes.
    pub canary: Option<f64>,
    /// Only record which searches would have picked it.
    #[serde(default)]
    pub shadow: bool,
    /// Output fields whose changes do not count: a name at any depth, or a path such as `items.*.id`.
    #[serde(default)]
    pub ignore: Vec<String>,
}

/// One version's calls in a rollout.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Figures {
    pub version: String,
    pub calls: u64,
    pub errors: u64,
    pub mean_ms: Option<f64>,
}

/// A rollout, with what has been seen of it.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct RolloutStatus {
    /// How it stands.
    #[serde(flatten)]
    pub rollout: Rollout,
    /// The old version and the new.
    pub versions: Vec<Figures>,
    /// How many calls both versions answered.
    pub compared: u64,
    /// The newest of those whose outputs differed.
    pub differences: Vec<Value>,
    /// How many searches would have picked a shadow.
    pub selected: u64,
    /// The newest of them.
    pub selections: Vec<Value>,
}

fn refusal(message: impl std::fmt::Display) -> Error {
    Error::new(code::INVALID_INPUT, message)
}

impl Host {
    /// The last rollout of each skill that has had one.
    pub async fn rollouts(&self) -> Result<Vec<RolloutStatus>, Error> {
        self.store_rollout_figures().await?;
        let (store, mut all) = (self.0.store().await?, Vec::new());
        for rollout in store.rollouts().await? {
            let (mut counts, mut differences, mut selections) =
                (store.counts(&rollout.id).await?, store.events(&rollout.id).await?, Vec::new());
            let (compared, mut selected) = (counts.iter().map(|counts| counts.compared).sum(), 0);
            if rollout.mode == RolloutMode::Shadow {
                (selected, selections) =
                    (counts.drain(..).map(|counts| counts.calls).sum(), std::mem::take(&mut differences));
            }
            let figures = |version: &String| {
                let counts =
                    counts.iter().find(|counts| counts.version == *version).cloned().unwrap_or_default();
                let mean_ms = counts.micros.checked_div(counts.calls).map(|mean| mean as f64 / 1000.0);
                Figures { version: version.clone(), calls: counts.calls, errors: counts.errors, mean_ms }
            };
            let versions = rollout.baseline.iter().chain([&rollout.version]).map(figures).collect();
            all.push(RolloutStatus { rollout, versions, compared, differences, selected, selections });
        }
        Ok(all)
    }

    /// Replaces a skill's rollout with what `change` makes of it and of the versions here, the serving one first.
    async fn change_rollout(
        &self,
        wanted: &str,
        change: impl Fn(Option<&Rollout>, &[&str], Option<&str>) -> Result<Rollout, Error>,
    ) -> Result<RolloutStatus, Error> {
        let (name, pin) = wanted.split_once('@').map_or((wanted, None), |(name, pin)| (name, Some(pin)));
        let store = self.0.store().await?;
        self.reload().await;
        loop {
            self.sync_rollouts().await?;
            let catalog = self.catalog();
            let hidden = catalog.hidden().iter().filter(|skill| skill.name() == name);
            let (skills, last) =
                (Vec::from_iter(catalog.versions(name).iter().chain(hidden)), catalog.rollout(name));
            let versions = Vec::from_iter(skills.iter().map(|skill| skill.version()));
            if versions.is_empty() && last.is_none() {
                return Err(Error::new(code::NOT_FOUND, unknown("skill", name, catalog.names())));
            }
            let find = |pin| {
                let found = skills
                    .iter()
                    .filter(|skill| skill.is_version(pin))
                    .max_by_key(|skill| &skill.definition.checked.version);
                found.ok_or_else(|| {
                    Error::new(code::NOT_FOUND, format_args!("there is no `{wanted}`"))
                        .with_hint(format!("its versions are {}", versions.join(", ")))
                })
            };
            let mut rollout =
                change(last, &versions, pin.map(find).transpose()?.map(|skill| skill.version()))?;
            // Nothing is sent to a version that does not even load.
            if let Some(skill) = skills
                .iter()
                .find(|skill| skill.version() == rollout.version && rollout.state != RolloutState::RolledBack)
            {
                self.load(skill).await.map_err(|problem| Error::new(code::LOAD_FAILED, problem))?;
            }
            (rollout.skill, rollout.revision) =
                (name.into(), last.map(|last| last.revision.clone()).unwrap_or_default());
            if let Some(last) = last {
                rollout.rejected.clone_from(&last.rejected);
                rollout.rejected.extend(
                    last.is_unproven(&last.version)
                        .then(|| (last.version.clone(), last.hides(&last.version))),
                );
                rollout.rejected.remove(&rollout.version);
                rollout.replaced_at_ms.clone_from(&last.replaced_at_ms);
            }
            let major = |skill: &&std::sync::Arc<crate::Skill>| skill.definition.checked.version.major;
            let promoted = skills.iter().find(|skill| skill.version() == rollout.version).map(major);
            let serving = skills.first().map(major).filter(|serving| promoted > Some(*serving));
            if let (Some(serving), RolloutState::Promoted) = (serving, rollout.state) {
                rollout.replaced_at_ms.insert(serving, crate::store::now_ms());
            }
            if store.save_rollout(&rollout, last.map(|last| &*last.id).filter(|id| *id != rollout.id)).await?
            {
                self.sync_rollouts().await?;
                let status = self.rollouts().await?.into_iter().find(|status| status.rollout.skill == name);
                return status.ok_or_else(|| Error::internal("the rollout is gone"));
            }
        }
    }

    /// Starts to try a version. Starting it again, as with a higher percentage or after a pause, counts from zero.
    pub async fn start_rollout(&self, start: &Start) -> Result<RolloutStatus, Error> {
        let (mode, percent) = match (start.canary, start.shadow) {
            (Some(percent), false) if percent > 0.0 && percent <= 100.0 => (RolloutMode::Canary, percent),
            (None, true) => (RolloutMode::Shadow, 0.0),
            _ => {
                return Err(refusal("give either `canary`, a percentage above 0 and up to 100, or `shadow`"));
            }
        };
        let change = |last: Option<&Rollout>, versions: &[&str], version: Option<&str>| {
            let version = version.ok_or_else(|| refusal("name the version, as in NAME@1.2.0"))?;
            if let Some(last) = last.filter(|last| {
                last.version != version && [RolloutState::Running, RolloutState::Paused].contains(&last.state)
            }) {
                return Err(refusal(format_args!(
                    "{} is being rolled out; promote it or roll it back first",
                    last.version
                )));
            }
            let rollout = Rollout {
                mode,
                percent,
                state: RolloutState::Running,
                ignore: start.ignore.clone(),
                ..promotion(last, versions, version)
            };
            if mode == RolloutMode::Canary && rollout.baseline.is_none() {
                return Err(refusal("a canary needs another version to run beside"));
            }
            Ok(rollout)
        };
        self.change_rollout(&start.skill, change).await
    }

    /// Makes `NAME`'s canary or shadow the version that serves, or any version as `NAME@VERSION`. It goes on
    /// serving when a higher one appears.
    pub async fn promote(&self, wanted: &str) -> Result<RolloutStatus, Error> {
        let change = |last: Option<&Rollout>, versions: &[&str], version: Option<&str>| match (last, version)
        {
            (Some(last), None) if last.state == RolloutState::RolledBack => Err(refusal(format_args!(
                "{} was rolled back; name the version to promote, as in NAME@1.2.0",
                last.version
            ))),
            (Some(last), None)
                if last.state == RolloutState::Promoted
                    && versions.len() > 1 + usize::from(last.baseline.is_some()) =>
            {
                Err(refusal(format_args!(
                    "{} is promoted already; name another version, as in NAME@1.2.0",
                    last.version
                )))
            }
            (Some(last), _) if version.is_none_or(|version| version == last.version) => {
                match versions.contains(&&*last.version) {
                    true => Ok(Rollout { state: RolloutState::Promoted, ..last.clone() }),
                    false => Err(Error::new(
                        code::NOT_FOUND,
                        format_args!("version {} is no longer here", last.version),
                    )),
                }
            }
            (_, Some(version)) => Ok(promotion(last, versions, version)),
            _ => Err(refusal("it has no rollout; name the version to promote, as in NAME@1.2.0")),
        };
        self.change_rollout(wanted, change).await
    }

    /// Ends a canary or shadow, or undoes a promotion. With no rollout, it goes back from the highest version to the next.
    pub async fn roll_back(&self, name: &str) -> Result<RolloutStatus, Error> {
        let change = |last: Option<&Rollout>, versions: &[&str], version: Option<&str>| {
            let last = last.cloned().unwrap_or_else(|| promotion(None, versions, versions[0]));
            let has_baseline = last.baseline.as_ref().is_some_and(|baseline| versions.contains(&&**baseline));
            match version {
                Some(_) => Err(refusal("give the name alone; to go back to one version, promote that")),
                None if !has_baseline && last.mode != RolloutMode::Shadow => {
                    Err(refusal("there is no earlier version here to go back to"))
                }
                None => Ok(Rollout { state: RolloutState::RolledBack, ..last }),
            }
        };
        self.change_rollout(name, change).await
    }
}

/// `version` in place of the one that serves now, or if that is itself, of the one that it took over from.
fn promotion(last: Option<&Rollout>, versions: &[&str], version: &str) -> Rollout {
    let is_rejected = |other: &str| last.is_some_and(|last| last.is_unproven(other));
    let is_lower = |other: &str| {
        versions[0] != version || semver::Version::parse(other).ok() < semver::Version::parse(version).ok()
    };
    Rollout {
        skill: String::new(),
        version: version.into(),
        baseline: versions
            .iter()
            .find(|other| **other != version && !is_rejected(other) && is_lower(other))
            .map(|other| other.to_string()),
        mode: RolloutMode::Canary,
        percent: 100.0,
        state: RolloutState::Promoted,
        reason: None,
        ignore: Vec::new(),
        started_at_ms: crate::store::now_ms(),
        replaced_at_ms: Default::default(),
        rejected: Default::default(),
        id: new_secret_id(),
        revision: String::new(),
    }
}
