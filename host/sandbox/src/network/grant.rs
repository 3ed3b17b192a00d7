//! Deciding whether one request may leave. Nothing here touches the network.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use http::Method;
use url::{Host, Url};

use super::address::is_public;
use super::client::Reach;
use super::{Network, Rule, Secret, SecretUse};
use crate::{Denial, DenialKind};

/// The network as one skill has it. The default allows nothing.
#[derive(Default)]
pub struct NetworkGrant {
    /// The operator's settings.
    pub network: Arc<Network>,
    /// The manifest's rules.
    pub rules: Vec<Rule>,
    /// Whether the operator has accepted the public hosts that the rules name.
    pub accepts_named_hosts: bool,
    /// The secrets that the rules name.
    pub secrets: BTreeMap<String, SecretUse>,
}

/// Leave to send one request.
#[derive(Debug)]
pub(super) struct Permit {
    pub(super) reach: Reach,
    pub(super) secret: Option<Arc<Secret>>,
}

fn literal_address(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(_) => None,
    }
}

fn allow_flag(url: &Url) -> String {
    let host =
        format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
    if host.starts_with('[') {
        format!("pass `--allow-net '{host}'`")
    } else {
        format!("pass `--allow-net {host}`")
    }
}

/// The query is left out: it is not part of any rule, and may be long or private.
fn without_query(url: &Url) -> &str {
    &url[..url::Position::AfterPath]
}

fn denial(kind: DenialKind, method: &Method, url: &Url, hint: String) -> Denial {
    Denial { kind, target: format!("{method} {}", without_query(url)), hint }
}

/// The denial for a request that has turned out to lead beyond `reach`.
pub(super) fn out_of_reach(reach: Reach, method: &Method, url: &Url) -> Denial {
    if reach == Reach::Private {
        let hint = "a secret travels only over https, unless its host is private and on `network.allow`";
        return denial(DenialKind::Secret, method, url, hint.into());
    }
    denial(DenialKind::Network, method, url, format!("this is a private address; {}", allow_flag(url)))
}

impl NetworkGrant {
    /// The headers that carry the secret of a POST to `url`, for a protocol that makes its own connection.
    pub async fn credentials(&self, url: &Url) -> Result<http::HeaderMap, Denial> {
        let (Permit { reach, secret }, mut headers) =
            (self.authorise(&Method::POST, url)?, http::HeaderMap::new());
        if let (Reach::Private, Some(name)) = (reach, url.domain())
            && reach.lookup(name).await.is_err()
        {
            return Err(out_of_reach(reach, &Method::POST, url));
        }
        secret.inspect(|secret| secret.attach(&mut url.clone(), &mut headers));
        Ok(headers)
    }

    pub(super) fn authorise(&self, method: &Method, url: &Url) -> Result<Permit, Denial> {
        let refuse = |kind, hint| Err(denial(kind, method, url, hint));
        let allowed = || self.network.allow.iter().filter(|host| host.matches(url));
        // `*` opens the public internet. A private address has to be named.
        let is_named = self.network.stand_in.is_some() || allowed().any(|host| !host.is_any());
        let reach = if is_named { Reach::Anywhere } else { Reach::Public };
        let on_list = is_named || allowed().next().is_some();
        let needs_flag = |named: bool| {
            let private = literal_address(url).is_some_and(|address| !is_public(address));
            if private { reach == Reach::Public } else { !(on_list || named && self.accepts_named_hosts) }
        };

        let matching = || self.rules.iter().filter(|rule| rule.matches(method, url));
        if matching().next().is_none() {
            let address = without_query(url);
            let address = if address.len() > 300 { &url[..url::Position::BeforePath] } else { address };
            let mut rule = serde_json::Value::from(address).to_string();
            if method != Method::GET && method != Method::HEAD {
                rule = format!("{{url: {rule}, methods: [{method}]}}");
            }
            let flag = if needs_flag(true) { format!(", and {}", allow_flag(url)) } else { String::new() };
            return refuse(
                DenialKind::Network,
                format!("add `{rule}` to `permissions.network` in the manifest{flag}"),
            );
        }
        if needs_flag(matching().any(|rule| rule.host.names_hosts())) {
            return refuse(DenialKind::Network, allow_flag(url));
        }

        let Some(name) = matching().find_map(|rule| rule.secret.as_ref()) else {
            return Ok(Permit { reach, secret: None });
        };
        let secret = match self.secrets.get(name) {
            Some(Ok(secret)) if secret.hosts.iter().any(|host| host.matches(url)) => Some(secret.clone()),
            Some(Err(hint)) => return refuse(DenialKind::Secret, hint.clone()),
            _ => {
                let host = url.host_str().unwrap_or_default();
                return refuse(
                    DenialKind::Secret,
                    format!("add `{host}` to `secrets.{name}.hosts` in the config"),
                );
            }
        };
        if url.scheme() == "https" {
            Ok(Permit { reach, secret })
        } else if reach == Reach::Anywhere && !literal_address(url).is_some_and(is_public) {
            Ok(Permit { reach: Reach::Private, secret })
        } else {
            Err(out_of_reach(Reach::Private, method, url))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{NetworkOptions, Placement};

    fn decide(
        rule: &str,
        allow: &[&str],
        accepted: bool,
        secret_host: Option<&str>,
        url: &str,
    ) -> Result<Reach, String> {
        let allow = allow.iter().map(|host| host.parse().unwrap()).collect();
        let network = Network::new(NetworkOptions { allow, ..Default::default() }).unwrap().into();
        let mut rule = Rule::new(rule, &["GET"]).unwrap();
        rule.secret = secret_host.map(|_| "key".into());
        let secret = |host: &str| {
            Secret::new("hunter2", Placement::Bearer, vec![host.parse().unwrap()]).unwrap().into()
        };
        let secrets = secret_host.map(|host| ("key".into(), Ok(secret(host)))).into_iter().collect();
        let grant = NetworkGrant { network, rules: vec![rule], accepts_named_hosts: accepted, secrets };
        grant
            .authorise(&Method::GET, &url.parse().unwrap())
            .map(|permit| permit.reach)
            .map_err(|denial| denial.hint)
    }

    #[test]
    fn a_manifest_alone_reaches_only_public_hosts_that_it_names() {
        let url = "https://api.example.com/";
        let flag = Err("pass `--allow-net api.example.com:443`".into());
        assert_eq!(decide("api.example.com", &[], true, None, url), Ok(Reach::Public));
        assert_eq!(decide("api.example.com", &[], false, None, url), flag);
        assert_eq!(decide("*", &[], true, None, url), flag);
        assert_eq!(decide("*.com", &[], true, None, url), flag);
        assert_eq!(decide("*", &["*"], true, None, url), Ok(Reach::Public));
        assert_eq!(decide("*", &["*.example.com"], false, None, url), Ok(Reach::Anywhere));
        assert!(decide("other.example.com", &["*"], true, None, url).unwrap_err().contains("permissions"));
    }

    #[test]
    fn a_private_address_must_be_named_by_the_operator() {
        for host in ["169.254.169.254", "10.0.0.1", "[::ffff:7f00:1]"] {
            let url = format!("http://{host}/");
            assert!(decide(&url, &[], true, None, &url).is_err(), "{host}");
            assert!(decide(&url, &["*"], true, None, &url).is_err(), "{host}");
            assert_eq!(decide(&url, &[host], true, None, &url), Ok(Reach::Anywhere));
        }
    }

    #[test]
    fn a_secret_goes_only_to_its_hosts_and_never_in_the_clear_over_the_internet() {
        assert_eq!(decide("a.com", &[], true, Some("a.com"), "https://a.com/"), Ok(Reach::Public));
        assert!(
            decide("b.com", &[], true, Some("a.com"), "https://b.com/")
                .unwrap_err()
                .contains("secrets.key.hosts")
        );
        assert!(
            decide("http://a.com", &[], true, Some("a.com"), "http://a.com/").unwrap_err().contains("https")
        );
        assert!(decide("http://8.8.8.8", &["8.8.8.8"], true, Some("8.8.8.8"), "http://8.8.8.8/").is_err());
        assert_eq!(
            decide("http://a.corp", &["a.corp"], true, Some("a.corp"), "http://a.corp/"),
            Ok(Reach::Private)
        );
    }
}
