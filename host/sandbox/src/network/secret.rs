//! Secrets that the host holds and adds to requests. No guest is handed one.

use std::fmt;
use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

use super::HostPattern;

/// Where in a request a secret goes.
#[derive(Clone, Debug)]
pub enum Placement {
    /// `Authorization: Bearer SECRET`.
    Bearer,
    /// The whole value of this header.
    Header(HeaderName),
    /// This query parameter.
    Query(String),
}

/// A secret's value and the hosts that may receive it.
pub struct Secret {
    value: String,
    placement: Placement,
    pub(super) hosts: Vec<HostPattern>,
}

/// A secret as one skill has it: usable, or with the hint for making it so.
pub type SecretUse = Result<Arc<Secret>, String>;

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secret").field("hosts", &self.hosts).finish_non_exhaustive()
    }
}

impl Secret {
    /// Fails, with the reason, if `value` could not be sent as it is.
    pub fn new(value: &str, placement: Placement, hosts: Vec<HostPattern>) -> Result<Self, &'static str> {
        if value.is_empty() {
            return Err("it is empty");
        }
        if value.contains(char::is_control) {
            return Err("it holds a line break or another control character");
        }
        Ok(Self { value: value.into(), placement, hosts })
    }

    /// Replaces whatever the guest put in the same place.
    pub(super) fn attach(&self, url: &mut Url, headers: &mut HeaderMap) {
        let (name, value) = match &self.placement {
            Placement::Bearer => (http::header::AUTHORIZATION, format!("Bearer {}", self.value)),
            Placement::Header(name) => (name.clone(), self.value.clone()),
            Placement::Query(key) => {
                let is_ours =
                    |pair: &str| url::form_urlencoded::parse(pair.as_bytes()).any(|(name, _)| name == *key);
                let others = url.query().unwrap_or_default().split('&').filter(|pair| !is_ours(pair));
                let query = others.collect::<Vec<_>>().join("&");
                url.set_query(Some(&query));
                url.query_pairs_mut().append_pair(key, &self.value);
                return;
            }
        };
        if let Ok(mut value) = HeaderValue::try_from(value) {
            value.set_sensitive(true);
            headers.insert(name, value);
        }
    }

    /// The ways in which a server is likely to echo it.
    pub(super) fn spellings(&self) -> Vec<String> {
        let value = &self.value;
        let quoted = serde_json::Value::from(value.as_str()).to_string();
        let json = quoted[1..quoted.len() - 1].to_owned();
        let mut all = vec![
            value.clone(),
            url::form_urlencoded::byte_serialize(value.as_bytes()).collect(),
            utf8_percent_encode(value, NON_ALPHANUMERIC).to_string(),
            json.replace('/', "\\/"),
            json,
        ];
        // The credential in `Basic abc…` or `Token abc…` may come back without its scheme.
        all.extend(
            value.split_once(' ').map(|(_, credential)| credential.to_owned()).filter(|rest| rest.len() >= 8),
        );
        all.sort();
        all.dedup();
        all
    }
}
