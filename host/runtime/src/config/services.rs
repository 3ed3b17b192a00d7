//! The `services` key: where the servers behind remote skills are found.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use skillcell_sandbox::Network;
use url::Url;

use super::read_secret;
use crate::source::{Misplaced, at};
use crate::{Error, code};

/// How long a lookup's answer is used.
const FRESH: Duration = Duration::from_secs(2);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(3);

/// One service, in its long form.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs, reason = "docs/remote.md is the reference")]
pub struct ServiceConfig {
    pub addresses: Vec<String>,
    pub dns: Option<String>,
    pub consul: Option<String>,
    pub name: Option<String>,
    pub tag: Option<String>,
    pub scheme: Option<String>,
    pub token_env: Option<String>,
    pub skills: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(transparent)]
pub(super) struct Addresses(#[serde(deserialize_with = "crate::one_or_many")] Vec<String>);

impl From<Addresses> for ServiceConfig {
    fn from(Addresses(addresses): Addresses) -> Self {
        Self { addresses, ..Self::default() }
    }
}

enum Registry {
    Fixed(Vec<Url>),
    Dns(Url),
    /// The URL of its passing instances.
    Consul(Url),
}

/// One server of a service, with its connections.
pub(crate) struct Instance {
    pub(crate) url: Url,
    /// Which of the name's addresses it is.
    pub(crate) address: Option<IpAddr>,
    /// The operator named the service, so this address is allowed wherever it is.
    pub(crate) network: Arc<Network>,
    #[cfg(feature = "grpc")]
    pub(crate) channel: std::sync::OnceLock<Result<tonic::transport::Channel, Error>>,
}

pub(crate) struct Service {
    name: String,
    pub(super) config: ServiceConfig,
    registry: Registry,
    network: Arc<Network>,
    known: Mutex<(Option<Instant>, Vec<Arc<Instance>>)>,
    /// Held by the one call that is looking the service up.
    looking: tokio::sync::Mutex<()>,
    turn: AtomicUsize,
}

impl Service {
    pub(super) fn new(name: &str, config: &ServiceConfig, network: Arc<Network>) -> Result<Self, Misplaced> {
        let pointer = crate::source::child("/services", name);
        let url = |text: &String| {
            let url = text
                .parse()
                .ok()
                .filter(|url: &Url| url.has_host() && ["http", "https"].contains(&url.scheme()));
            url.ok_or_else(|| {
                at(&pointer, format_args!("`{text}` is not an address such as http://orders.internal:50051"))
            })
        };
        let for_consul =
            [&config.name, &config.tag, &config.scheme, &config.token_env].iter().any(|key| key.is_some());
        let registry = match (&config.addresses[..], &config.dns, &config.consul) {
            _ if config.scheme.as_ref().is_some_and(|scheme| scheme != "http" && scheme != "https") => {
                return Err(at(pointer, "`scheme` is `http` or `https`"));
            }
            ([], None, Some(agent)) => {
                let mut health = url(agent)?;
                if let Ok(mut path) = health.path_segments_mut() {
                    path.pop_if_empty().extend([
                        "v1",
                        "health",
                        "service",
                        config.name.as_deref().unwrap_or(name),
                    ]);
                }
                health
                    .query_pairs_mut()
                    .append_pair("passing", "true")
                    .extend_pairs(config.tag.iter().map(|tag| ("tag", tag)));
                Registry::Consul(health)
            }
            _ if for_consul => {
                return Err(at(pointer, "`name`, `tag`, `scheme` and `token_env` go with `consul`"));
            }
            ([], Some(name), None) => Registry::Dns(url(name)?),
            (addresses @ [_, ..], None, None) => {
                Registry::Fixed(addresses.iter().map(url).collect::<Result<_, _>>()?)
            }
            _ => return Err(at(pointer, "give one of `addresses`, `dns` and `consul`")),
        };
        let (known, looking) = Default::default();
        // Not from the first address, or one-call processes would all go there.
        Ok(Self {
            name: name.into(),
            config: config.clone(),
            registry,
            network,
            known,
            looking,
            turn: fastrand::usize(..1 << 16).into(),
        })
    }

    async fn look_up(&self) -> Result<Vec<(Url, Option<IpAddr>)>, Box<dyn std::error::Error + Send + Sync>> {
        match &self.registry {
            Registry::Fixed(urls) => Ok(urls.iter().map(|url| (url.clone(), None)).collect()),
            Registry::Dns(url) => {
                let Some(name) = url.domain() else { return Ok(vec![(url.clone(), None)]) };
                Ok(tokio::net::lookup_host((name, 0))
                    .await?
                    .map(|found| (url.clone(), Some(found.ip())))
                    .collect())
            }
            Registry::Consul(health) => {
                let mut request = self.network.ambient_client(health)?.get(health.clone());
                if let Some(variable) = &self.config.token_env {
                    request = request.bearer_auth(read_secret(Some(variable), None)?);
                }
                let entries: Vec<Value> = request.send().await?.error_for_status()?.json().await?;
                let address = |entry: &Value| {
                    let own = entry["Service"]["Address"].as_str().filter(|host| !host.is_empty());
                    let host = own.or(entry["Node"]["Address"].as_str())?;
                    let host = if host.contains(':') { format!("[{host}]") } else { host.into() };
                    format!(
                        "{}://{host}:{}",
                        self.config.scheme.as_deref().unwrap_or("http"),
                        entry["Service"]["Port"].as_u64()?
                    )
                    .parse()
                    .ok()
                };
                Ok(entries.iter().filter_map(address).map(|url| (url, None)).collect())
            }
        }
    }

    async fn refresh(&self) -> Result<(), Error> {
        let is_fresh = || self.known.lock().0.is_some_and(|at| at.elapsed() < FRESH);
        // While one call looks, the others go on with what is known.
        if is_fresh() || self.looking.try_lock().is_err() && !self.known.lock().1.is_empty() {
            return Ok(());
        }
        let _looking = self.looking.lock().await;
        if is_fresh() {
            return Ok(());
        }
        // With addresses to fall back on, a call is not kept waiting long.
        let patience = LOOKUP_TIMEOUT / if self.known.lock().1.is_empty() { 1 } else { 10 };
        let found =
            tokio::time::timeout(patience, self.look_up()).await.unwrap_or_else(|late| Err(late.into()));
        let place = self.config.consul.as_ref().map(|agent| format!("{agent}: ")).unwrap_or_default();
        let found = found.map_err(|error| place + &crate::error::root_cause(&*error));
        let (at, instances) = &mut *self.known.lock();
        match found {
            Ok(mut urls) => {
                urls.sort();
                urls.dedup();
                let before: HashMap<_, _> = instances
                    .iter()
                    .map(|known| ((known.url.clone(), known.address), known.clone()))
                    .collect();
                let instance = |place| {
                    before.get(&place).cloned().unwrap_or_else(|| Instance::new(place, &self.network))
                };
                *instances = urls.into_iter().map(instance).collect();
            }
            Err(error) if instances.is_empty() => {
                return Err(Error::new(
                    code::UNAVAILABLE,
                    format_args!("the service `{}` can't be looked up: {error}", self.name),
                ));
            }
            Err(error) => tracing::warn!(
                "the service `{}` can't be looked up, so its last addresses are used: {error}",
                self.name
            ),
        }
        *at = Some(Instant::now());
        Ok(())
    }

    /// Tries `send` on each instance in turn, starting with the next one each time. It moves on from one
    /// that is unavailable, unless the call may have reached it and is not `repeatable`.
    pub(crate) async fn try_each<T, F: Future<Output = Result<T, Error>>>(
        &self,
        repeatable: bool,
        send: impl Fn(Arc<Instance>) -> F,
    ) -> Result<T, Error> {
        self.refresh().await?;
        let (instances, turn) = (self.known.lock().1.clone(), self.turn.fetch_add(1, Relaxed));
        let mut last = Error::new(
            code::UNAVAILABLE,
            format_args!("the service `{}` has no healthy instance", self.name),
        );
        for step in 0..instances.len() {
            match send(instances[(turn + step) % instances.len()].clone()).await {
                Err(error) if error.code == code::UNAVAILABLE && (repeatable || error.is_unsent) => {
                    last = error
                }
                outcome => return outcome,
            }
        }
        Err(last)
    }
}

impl Instance {
    fn new((url, address): (Url, Option<IpAddr>), network: &Network) -> Arc<Self> {
        Arc::new(Self {
            network: network.allowing(&url, address).into(),
            url,
            address,
            #[cfg(feature = "grpc")]
            channel: Default::default(),
        })
    }
}
