//! The two allowlists: a manifest's rules, and the operator's hosts.

use std::fmt;
use std::str::FromStr;

use http::Method;
use percent_encoding::percent_decode_str;
use url::{Host, Url};

/// A rule or host that can't be read.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{text}` is not valid here: {reason}")]
pub struct RuleError {
    text: String,
    reason: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Hosts {
    Any,
    /// The suffix, with its leading dot.
    Under(String),
    Exactly(String),
}

/// `HOST[:PORT]`, where the host may be `*` or start with `*.`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostPattern {
    hosts: Hosts,
    port: Option<u16>,
}

/// A URL's host without a trailing dot, if it is an address or an ordinary name. URLs allow much
/// more, and a host is quoted in hints that people paste into a shell.
pub(super) fn plain_host(host: &str) -> Option<&str> {
    let host = host.strip_suffix('.').unwrap_or(host);
    let plain = |label: &str| {
        !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    (host.starts_with('[') || host.len() <= 253 && host.split('.').all(plain)).then_some(host)
}

impl FromStr for HostPattern {
    type Err = RuleError;

    fn from_str(text: &str) -> Result<Self, RuleError> {
        let error = |reason| RuleError { text: text.into(), reason };
        if text.contains('/') {
            return Err(error("write HOST or HOST:PORT, with no scheme or path"));
        }
        let (host, port) = match text.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
            Some((host, port)) => {
                (host, Some(port.parse().map_err(|_| error("the port is not a number up to 65535"))?))
            }
            None => (text, None),
        };
        let canonical = |host: &str| {
            let host = Host::parse(host).ok().map(|host| host.to_string());
            host.as_deref()
                .and_then(plain_host)
                .map(String::from)
                .ok_or(error("the host is not a name, `*.name` or an address"))
        };
        let hosts = match host.strip_prefix("*.") {
            _ if host == "*" => Hosts::Any,
            Some(parent) => Hosts::Under(format!(".{}", canonical(parent)?)),
            None => Hosts::Exactly(canonical(host)?),
        };
        Ok(Self { hosts, port })
    }
}

impl HostPattern {
    /// With no port of its own, a pattern matches every port.
    pub(super) fn matches(&self, url: &Url) -> bool {
        let Some(host) = url.host_str().and_then(plain_host) else { return false };
        let named = match &self.hosts {
            Hosts::Any => true,
            Hosts::Under(suffix) => host.ends_with(suffix),
            Hosts::Exactly(name) => host == name,
        };
        named && self.port.is_none_or(|port| Some(port) == url.port_or_known_default())
    }

    /// Whether it says which hosts it means. `*` does not, and `*.com` hardly does.
    pub(super) fn names_hosts(&self) -> bool {
        match &self.hosts {
            Hosts::Any => false,
            Hosts::Under(suffix) => suffix[1..].contains('.'),
            Hosts::Exactly(_) => true,
        }
    }

    pub(super) fn is_any(&self) -> bool {
        self.hosts == Hosts::Any
    }
}

/// One entry of a manifest's `permissions.network`.
#[derive(Clone, Debug)]
pub struct Rule {
    text: String,
    /// None only for the rule `*`.
    scheme: Option<&'static str>,
    /// The hosts and port that it matches.
    pub host: HostPattern,
    /// The decoded path, split at each `*`.
    path: Option<Vec<String>>,
    methods: Vec<Method>,
    /// The name of the secret that the host adds to matching requests.
    pub secret: Option<String>,
}

impl Rule {
    /// Reads `*` or `[SCHEME://]HOST[:PORT][/PATH]`. With no scheme it means HTTPS, with no port the
    /// scheme's own, with no path every path, and with no methods GET and HEAD.
    pub fn new(text: &str, methods: &[impl AsRef<str>]) -> Result<Self, RuleError> {
        let error = |reason| RuleError { text: text.into(), reason };
        let (scheme, rest) = match text.split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => (Some("http"), rest),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("https") => (Some("https"), rest),
            Some(_) => return Err(error("only http and https can be allowed")),
            None => (Some("https").filter(|_| text != "*"), text),
        };
        if rest.contains(['?', '#']) {
            return Err(error("a rule has no query or fragment"));
        }
        let (authority, path) =
            rest.find('/').map_or((rest, None), |slash| (&rest[..slash], Some(&rest[slash..])));
        let mut host: HostPattern = authority.parse().map_err(|inner: RuleError| error(inner.reason))?;
        host.port = host.port.or(scheme.map(|scheme| if scheme == "http" { 80 } else { 443 }));
        let path = path.map(|path| {
            path.split('*').map(|part| percent_decode_str(part).decode_utf8_lossy().into()).collect()
        });

        let method = |name: &str| match Method::from_bytes(name.to_ascii_uppercase().as_bytes()) {
            Ok(method) if METHODS.contains(&method) => Ok(method),
            _ => Err(RuleError {
                text: name.into(),
                reason: "use GET, HEAD, POST, PUT, PATCH, DELETE or OPTIONS",
            }),
        };
        let mut methods = methods.iter().map(|name| method(name.as_ref())).collect::<Result<Vec<_>, _>>()?;
        if methods.is_empty() {
            methods = vec![Method::GET, Method::HEAD];
        }
        Ok(Self { text: text.into(), scheme, host, path, methods, secret: None })
    }

    /// Whether it allows a method that may change something.
    pub fn writes(&self) -> bool {
        self.methods.iter().any(|method| method != Method::GET && method != Method::HEAD)
    }

    /// Whether it covers a request. The operator may still have to allow the host.
    pub fn matches(&self, method: &Method, url: &Url) -> bool {
        self.scheme.is_none_or(|scheme| scheme == url.scheme())
            && self.methods.contains(method)
            && self.host.matches(url)
            && self.path.as_ref().is_none_or(|parts| {
                let path = percent_decode_str(url.path()).decode_utf8_lossy();
                !may_climb(&path) && glob(parts, &path)
            })
    }
}

pub(super) const METHODS: [Method; 7] =
    [Method::GET, Method::HEAD, Method::POST, Method::PUT, Method::PATCH, Method::DELETE, Method::OPTIONS];

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let methods: Vec<_> = self.methods.iter().map(Method::as_str).collect();
        write!(f, "{} {}", methods.join(","), self.text)?;
        self.secret.as_ref().map_or(Ok(()), |secret| write!(f, " with the secret {secret}"))
    }
}

/// `Url` has already resolved plain dot segments. Some servers also find them in `..%2f`, `..;`
/// and doubly encoded text, which would lead out of the rule's path.
fn may_climb(decoded: &str) -> bool {
    let again = percent_decode_str(decoded).decode_utf8_lossy();
    again
        .split(['/', '\\'])
        .any(|segment| segment.split([';', '\0']).next().is_some_and(|name| name.trim() == ".."))
}

/// Whether `text` is `parts` with anything between them.
fn glob(parts: &[String], text: &str) -> bool {
    let [first, middle @ .., last] = parts else { return parts.first().is_some_and(|only| only == text) };
    let inner = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    inner.is_some_and(|inner| {
        middle.iter().try_fold(inner, |rest, part| Some(rest.split_once(part)?.1)).is_some()
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn allows(rule: &str, url: &str) -> bool {
        Rule::new(rule, &[""; 0]).unwrap().matches(&Method::GET, &url.parse().unwrap())
    }

    #[test]
    fn a_rule_matches_scheme_host_port_and_path() {
        for (rule, url, allowed) in [
            ("https://api.example.com/v1/*", "https://API.example.com.:443/v1/a/b?q=1", true),
            ("https://api.example.com/v1/*", "http://api.example.com/v1/a", false),
            ("https://api.example.com/v1/*", "https://api.example.com:8443/v1/a", false),
            ("https://api.example.com/v1/*", "https://api.example.com/v10", false),
            ("https://api.example.com/v1/*", "https://api.example.com/v1/../admin", false),
            ("https://api.example.com/v1/*", "https://api.example.com/v1/%2e%2e/admin", false),
            ("https://api.example.com/v1/*", "https://api.example.com/v1/..%2fadmin", false),
            ("https://api.example.com/v1/*", "https://api.example.com/v1/%252e%252e/admin", false),
            ("https://api.example.com/v1/*", "https://api.example.com/v1/..;/admin", false),
            ("https://api.example.com/v1/*", "https://api.example.com/v1/group%2Fproject", true),
            ("https://api.example.com/send", "https://api.example.com/send/more", false),
            ("api.example.com", "https://api.example.com/any", true),
            ("api.example.com", "https://api.example.com.evil.org/", false),
            ("*.example.com", "https://a.b.example.com/", true),
            ("*.example.com", "https://example.com/", false),
            ("*.example.com", "https://badexample.com/", false),
            ("https://例え.jp/文書/*", "https://xn--r8jz45g.jp/%E6%96%87%E6%9B%B8/1", true),
            ("http://[::1]:8080", "http://[0:0::1]:8080/", true),
            ("http://127.0.0.1", "http://0x7f.1/", true),
            ("*", "http://anything.example:81/", true),
            ("*", "http://a;b$(c).example/", false),
        ] {
            assert_eq!(allows(rule, url), allowed, "{rule} against {url}");
        }
    }

    #[test]
    fn unclear_rules_are_refused() {
        for rule in
            ["ftp://a.com", "https://a.com/?q=1", "https://user@a.com", "a*.com", "https://a.com:99999", ""]
        {
            assert!(Rule::new(rule, &["GET"]).is_err(), "{rule}");
        }
        assert!(Rule::new("a.com", &["CONNECT"]).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn glob_agrees_with_a_regular_expression(pattern in "[ab/*]{0,7}", text in "[ab/]{0,8}") {
            let parts: Vec<String> = pattern.split('*').map(Into::into).collect();
            let expression = regex::Regex::new(&format!("^{}$", parts.join(".*"))).unwrap();
            prop_assert_eq!(glob(&parts, &text), expression.is_match(&text));
        }

        #[test]
        fn an_allowed_path_stays_under_its_prefix(tail in "(\\.\\.|\\.|%2e|%2f|%5c|/|\\\\|a){0,8}") {
            let url: Url = format!("https://a.com/v1/{tail}").parse().unwrap();
            if allows("https://a.com/v1/*", url.as_str()) {
                let decoded = percent_decode_str(url.path()).decode_utf8_lossy();
                let as_a_server_reads_it: Url = format!("https://a.com{decoded}").parse().unwrap();
                prop_assert!(as_a_server_reads_it.path().starts_with("/v1/"));
            }
        }

        #[test]
        fn any_text_is_read_or_refused(text in "\\PC{0,24}|(https?://)?[*.:/\\[\\]a1%]{0,12}") {
            if let Ok(rule) = Rule::new(&text, &["GET"]) {
                prop_assert!(!rule.matches(&Method::POST, &"https://a.com".parse().unwrap()));
            }
        }
    }
}
