//! The operator's side of the network: allowed hosts, the proxy, trusted roots and connection pools.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Certificate, Client, Proxy};
use url::Url;

use super::address::is_public;
use super::scrub::Needles;
use super::{HostPattern, Secret};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const IDLE_PER_HOST: usize = 16;

/// Answers allowed requests in place of the network, or says why it can't. Tests use it.
pub type StandIn = Arc<dyn Fn(&http::Method, &Url) -> Result<http::Response<Vec<u8>>, String> + Send + Sync>;

/// What the operator decides about the network.
#[derive(Default)]
pub struct NetworkOptions {
    /// Hosts that skills may reach even if they are private, or matched only by the rule `*`.
    pub allow: Vec<HostPattern>,
    /// A proxy for all requests. The usual environment variables are not read.
    pub proxy: Option<Url>,
    /// Hosts to reach without the proxy.
    pub no_proxy: Vec<HostPattern>,
    /// Certificates in PEM, to trust beside the system's.
    pub extra_roots: Option<Vec<u8>>,
    /// Every secret. All are scrubbed from every response, whichever skill asked.
    pub secrets: Vec<Arc<Secret>>,
    /// If set, no request leaves the process, and so only the manifest's rules apply.
    pub stand_in: Option<StandIn>,
}

/// The addresses that a request may end up at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reach {
    Public,
    /// For a secret without TLS.
    Private,
    Anywhere,
}

impl Reach {
    pub(super) fn admits(self, address: std::net::IpAddr) -> bool {
        self == Self::Anywhere || is_public(address) == (self == Self::Public)
    }

    /// Resolves `name`, and refuses it unless every address is admitted.
    pub(super) async fn lookup(
        self,
        name: &str,
    ) -> Result<Vec<SocketAddr>, Box<dyn std::error::Error + Send + Sync>> {
        let found: Vec<_> = tokio::net::lookup_host((name, 0)).await?.collect();
        if found.iter().all(|found| self.admits(found.ip())) { Ok(found) } else { Err(Prohibited.into()) }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the name leads to a prohibited address")]
pub(super) struct Prohibited;

/// The connection goes to exactly the addresses that were checked, so a name can't be rebound.
impl Resolve for Reach {
    fn resolve(&self, name: Name) -> Resolving {
        let reach = *self;
        Box::pin(async move { Ok(Box::new(reach.lookup(name.as_str()).await?.into_iter()) as Addrs) })
    }
}

/// Shared by every skill of a host. Clients are made on first use.
#[derive(Default)]
pub struct Network {
    pub(super) allow: Vec<HostPattern>,
    pinned: Option<std::net::IpAddr>,
    pub(super) needles: Arc<Needles>,
    pub(super) stand_in: Option<StandIn>,
    proxy: Option<Proxy>,
    no_proxy: Vec<HostPattern>,
    extra_roots: Vec<Certificate>,
    /// A pool for each [`Reach`], as a reused connection is not checked again, and one for the
    /// proxy; each with and without TLS, as loading the system's roots takes milliseconds.
    clients: [[OnceLock<Result<Client, String>>; 2]; 4],
}

impl Network {
    /// Fails, with the reason, if the proxy or the certificates can't be used.
    pub fn new(options: NetworkOptions) -> Result<Self, String> {
        let NetworkOptions { allow, proxy, no_proxy, extra_roots, secrets, stand_in } = options;
        let proxy = proxy.map(Proxy::all).transpose().map_err(|_| "the proxy is not an http or https URL")?;
        let extra_roots = match extra_roots.map(|pem| Certificate::from_pem_bundle(&pem)) {
            Some(Ok(roots)) if !roots.is_empty() => roots,
            Some(_) => return Err("the CA file holds no PEM certificate".into()),
            None => Vec::new(),
        };
        let needles = Arc::new(Needles::new(secrets.iter().flat_map(|secret| secret.spellings())));
        Ok(Self {
            allow,
            pinned: None,
            needles,
            stand_in,
            proxy,
            no_proxy,
            extra_roots,
            clients: Default::default(),
        })
    }

    /// The same settings, with the host and port of `url` as the one allowed address.
    /// With `pinned`, its name leads there.
    pub fn allowing(&self, url: &Url, pinned: Option<std::net::IpAddr>) -> Self {
        let address = format!(
            "{}:{}",
            url.host_str().unwrap_or_default(),
            url.port_or_known_default().unwrap_or_default()
        );
        let Self { needles, stand_in, proxy, no_proxy, extra_roots, .. } = self;
        let (needles, stand_in, proxy) = (needles.clone(), stand_in.clone(), proxy.clone());
        Self {
            allow: Vec::from_iter(address.parse()),
            pinned,
            needles,
            stand_in,
            proxy,
            no_proxy: no_proxy.clone(),
            extra_roots: extra_roots.clone(),
            clients: Default::default(),
        }
    }

    /// Whether there is any secret to look for.
    pub fn has_secrets(&self) -> bool {
        !self.needles.is_empty()
    }

    /// `bytes` with every secret blanked out, at the same length.
    pub fn blank(&self, bytes: &[u8]) -> Vec<u8> {
        let mut clean = bytes.to_vec();
        self.needles.blank(bytes, &mut clean);
        clean
    }

    /// The same for text.
    pub fn scrub(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.blank(text.as_bytes())).into()
    }

    pub(super) fn is_proxied(&self, url: &Url) -> bool {
        self.proxy.is_some() && !self.no_proxy.iter().any(|host| host.matches(url))
    }

    /// A client for an address that the operator chose, such as a model's: it has the proxy and the
    /// trusted roots, and no allowlist. Never give it a URL that came from a skill.
    pub fn ambient_client(&self, url: &Url) -> Result<Client, String> {
        self.client(url, Reach::Anywhere)
    }

    pub(super) fn client(&self, url: &Url, reach: Reach) -> Result<Client, String> {
        let proxy = self.proxy.as_ref().filter(|_| self.is_proxied(url));
        let tls = proxy.is_some() || url.scheme() == "https";
        let pool = if proxy.is_some() { 3 } else { reach as usize };
        let build = || {
            let builder = Client::builder()
                .redirect(reqwest::redirect::Policy::none())
                .retry(reqwest::retry::never())
                .connect_timeout(CONNECT_TIMEOUT)
                .pool_idle_timeout(IDLE_TIMEOUT)
                .pool_max_idle_per_host(IDLE_PER_HOST)
                .user_agent(concat!("skillcell/", env!("CARGO_PKG_VERSION")))
                .no_gzip()
                .no_brotli()
                .no_deflate()
                .no_zstd()
                .no_proxy();
            let builder = if tls {
                builder.tls_certs_merge(self.extra_roots.clone())
            } else {
                builder.tls_certs_only([])
            };
            let builder = match proxy {
                Some(proxy) => builder.proxy(proxy.clone()),
                None => builder.dns_resolver(reach),
            };
            let builder = match self.pinned.filter(|address| reach.admits(*address)).zip(url.domain()) {
                Some((address, name)) => builder.resolve(name, (address, 0).into()),
                None => builder,
            };
            builder.build().map_err(super::traffic::describe)
        };
        self.clients[pool][usize::from(tls)].get_or_init(build).clone()
    }
}
