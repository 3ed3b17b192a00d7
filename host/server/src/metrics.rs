//! Figures for Prometheus.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use skillcell::{CallResult, Host};

type Labels = Vec<(&'static str, String)>;

/// What a skill's every call updates, found without building any labels.
struct PerSkill {
    successes: Counter,
    seconds: Histogram,
    fuel: Counter,
}

/// Counts the calls of one host. Give [`Metrics::record`] to [`skillcell::Builder::on_result`].
pub struct Metrics {
    registry: Registry,
    calls: Family<Labels, Counter>,
    seconds: Family<Labels, Histogram, fn() -> Histogram>,
    fuel: Family<Labels, Counter>,
    denials: Family<Labels, Counter>,
    by_skill: RwLock<HashMap<String, PerSkill>>,
    running: Gauge,
    skills: Gauge,
    problems: Gauge,
    paused: Family<Labels, Gauge>,
}

impl Metrics {
    /// Starts at zero.
    pub fn new() -> Arc<Self> {
        let (calls, fuel, denials, by_skill, running, skills, problems, paused) = Default::default();
        // From 25 µs to 26 s.
        let seconds = Family::new_with_constructor(
            (|| Histogram::new(exponential_buckets(25e-6, 4.0, 11))) as fn() -> Histogram,
        );
        let mut metrics = Self {
            registry: Registry::with_prefix("skillcell"),
            calls,
            seconds,
            fuel,
            denials,
            by_skill,
            running,
            skills,
            problems,
            paused,
        };
        let registry = &mut metrics.registry;
        registry.register("calls", "Calls that have ended, by error code or OK", metrics.calls.clone());
        registry.register("call_duration_seconds", "Wall-clock time of calls", metrics.seconds.clone());
        registry.register("fuel", "Instructions run", metrics.fuel.clone());
        registry.register("denials", "Things that calls were refused", metrics.denials.clone());
        registry.register("running_calls", "Calls in flight", metrics.running.clone());
        registry.register("skills", "Skills being served", metrics.skills.clone());
        registry.register(
            "load_errors",
            "Skills or config that could not be loaded",
            metrics.problems.clone(),
        );
        registry.register(
            "rollout_paused",
            "Whether a skill's canary has paused itself",
            metrics.paused.clone(),
        );
        metrics.into()
    }

    /// Counts one call.
    pub fn record(&self, result: &CallResult) {
        // A caller can make up any number of names that are no skill's.
        let skill = if result.version.is_some() { &result.skill } else { "" };
        let labels = |code: Option<&str>| {
            [("skill", skill)]
                .into_iter()
                .chain(code.map(|code| ("code", code)))
                .map(|(key, value)| (key, value.into()))
                .collect()
        };
        if !self.by_skill.read().contains_key(skill) {
            let successes = self.calls.get_or_create_owned(&labels(Some("OK")));
            let (seconds, fuel) = (
                self.seconds.get_or_create_owned(&labels(None)),
                self.fuel.get_or_create_owned(&labels(None)),
            );
            self.by_skill.write().insert(skill.into(), PerSkill { successes, seconds, fuel });
        }
        let own = &self.by_skill.read()[skill];
        own.seconds.observe(result.usage.duration_ms / 1000.0);
        own.fuel.inc_by(result.usage.fuel);
        match &result.error {
            Some(error) => self.calls.get_or_create(&labels(Some(&error.code))).inc(),
            None => own.successes.inc(),
        };
        if !result.denied.is_empty() {
            self.denials.get_or_create(&labels(None)).inc_by(result.denied.len() as u64);
        }
    }

    pub(crate) fn render(&self, host: &Host) -> String {
        let catalog = host.catalog();
        self.running.set(host.running_calls() as i64);
        self.skills.set(catalog.skills().count() as i64);
        self.problems.set(catalog.problems().filter(|problem| problem.file.is_some()).count() as i64);
        for rollout in catalog.rollouts() {
            self.paused
                .get_or_create(&vec![("skill", rollout.skill.clone())])
                .set((rollout.state == skillcell::RolloutState::Paused).into());
        }
        let mut text = String::new();
        // Writing to a string does not fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
