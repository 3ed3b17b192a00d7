//! The requests of one call, whether a guest makes them or an `http` skill does.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderValue};
use http::{Method, Response};
use url::Url;

use super::client::{Prohibited, Reach};
use super::grant::{Permit, out_of_reach};
use super::rule::{METHODS, plain_host};
use super::scrub::Needles;
use super::{NetworkGrant, ResponseBody};
use crate::{Denial, Fault, Journal, Limits};

/// Headers with which a server can be told to act on another method or path than the one checked.
const OVERRIDES: [&str; 5] =
    ["x-http-method-override", "x-http-method", "x-method-override", "x-original-url", "x-rewrite-url"];

/// Why a request got no response. No variant holds the URL's query, where a secret may be.
#[derive(Debug, thiserror::Error)]
pub enum HttpError {
    /// The grants don't allow it.
    #[error("{} was denied", .0.target)]
    Denied(Denial),
    /// The call has used up its requests or bytes.
    #[error(transparent)]
    Limit(Fault),
    /// The URL or the method is one that no rule can allow.
    #[error("{0}")]
    Invalid(&'static str),
    /// No connection was made, so the server has seen nothing.
    #[error("{0}")]
    Connect(String),
    /// The exchange broke off.
    #[error("{0}")]
    Broken(String),
}

pub(super) fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    causes(&error).last().map(ToString::to_string).unwrap_or_default()
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// Sends requests under one call's grant and limits, and records what it refuses.
pub struct Traffic {
    grant: Arc<NetworkGrant>,
    journal: Journal,
    requests_left: AtomicU64,
    bytes_left: AtomicU64,
}

/// A request that has been allowed and counted.
pub(super) struct Cleared {
    method: Method,
    url: Url,
    permit: Permit,
}

impl Traffic {
    /// Starts with the whole of `limits`.
    pub fn new(grant: Arc<NetworkGrant>, limits: &Limits, journal: Journal) -> Arc<Self> {
        Arc::new(Self {
            grant,
            journal,
            requests_left: limits.requests.into(),
            bytes_left: limits.network_bytes.into(),
        })
    }

    fn take(&self, left: &AtomicU64, amount: u64, limit: Fault) -> Result<(), HttpError> {
        left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(amount)).map(drop).map_err(|_| {
            self.journal.meet_limit(limit.clone());
            HttpError::Limit(limit)
        })
    }

    pub(super) fn take_bytes(&self, amount: usize) -> Result<(), HttpError> {
        self.take(&self.bytes_left, amount as u64, Fault::NetworkBytes)
    }

    fn deny(&self, denial: Denial) -> HttpError {
        self.journal.deny(denial.clone());
        HttpError::Denied(denial)
    }

    /// Sends one request. Redirects are returned, not followed.
    pub async fn send(
        self: Arc<Self>,
        method: Method,
        url: Url,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<ResponseBody>, HttpError> {
        let cleared = self.clear(method, url)?;
        self.take_bytes(body.len())?;
        self.dispatch(cleared, headers, body).await
    }

    /// Runs before any name is resolved, as a lookup alone can carry data out.
    pub(super) fn clear(&self, method: Method, url: Url) -> Result<Cleared, HttpError> {
        if !url.username().is_empty()
            || url.password().is_some()
            || url.host_str().and_then(plain_host).is_none()
        {
            return Err(HttpError::Invalid("the URL must have a plain host, with no user name or password"));
        }
        if !METHODS.contains(&method) {
            return Err(HttpError::Invalid("the method is not supported"));
        }
        let permit = self.grant.authorise(&method, &url).map_err(|denial| self.deny(denial))?;
        self.take(&self.requests_left, 1, Fault::Requests)?;
        Ok(Cleared { method, url, permit })
    }

    pub(super) async fn dispatch(
        self: Arc<Self>,
        cleared: Cleared,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<ResponseBody>, HttpError> {
        let (Cleared { method, url, .. }, network) = (&cleared, &self.grant.network);
        let request = format!("{method} {}", &url[url::Position::BeforePath..url::Position::AfterQuery]);
        let sent = format!("{:.16}", crate::Digest::of(&body).to_string());
        let (number, played) = self.journal.with_tapes(|tape, played| {
            (tape.start_exchange(url.authority(), &request, sent), played.map(|played| played.play(&request)))
        });
        let response =
            match played.or_else(|| network.stand_in.as_ref().map(|stand_in| stand_in(method, url))) {
                Some(response) => {
                    response.map(|response| response.map(reqwest::Body::from)).map_err(HttpError::Connect)
                }
                None => self.exchange(cleared, headers, body).await,
            };
        let head = response
            .as_ref()
            .map(|response| (response.status().as_u16(), response.headers()))
            .map_err(ToString::to_string);
        number.inspect(|number| self.journal.with_tapes(|tape, _| tape.answer(*number, head)));
        Ok(response?.map(|body| ResponseBody::new(body, network.needles.clone(), self.clone(), number)))
    }

    /// Adds to the body of the response with this number on the tape.
    pub(super) fn note_body(&self, number: usize, chunk: &[u8]) {
        self.journal.with_tapes(|tape, _| tape.add_to_body(number, chunk));
    }

    /// The response's body has yet to be scrubbed.
    async fn exchange(
        &self,
        Cleared { method, url, permit }: Cleared,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<reqwest::Body>, HttpError> {
        let network = &self.grant.network;
        let prohibited = || self.deny(out_of_reach(permit.reach, &method, &url));
        // A proxy resolves names itself, so the address can't be pinned; it can still be checked.
        if let (true, Some(name)) =
            (permit.reach != Reach::Anywhere && network.is_proxied(&url), url.domain())
            && permit
                .reach
                .lookup(name)
                .await
                .is_err_and(|error| error.is::<Prohibited>() || permit.reach == Reach::Private)
        {
            return Err(prohibited());
        }

        for name in OVERRIDES.into_iter().chain(["host", "content-length"]) {
            headers.remove(name);
        }
        if !body.is_empty() || matches!(method, Method::POST | Method::PUT | Method::PATCH) {
            headers.insert(header::CONTENT_LENGTH, body.len().into());
        }
        if !network.needles.is_empty() {
            headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        let mut target = url.clone();
        if let Some(secret) = &permit.secret {
            // An echo fetched in ranges would pass the scrubber piece by piece.
            headers.remove(header::RANGE);
            secret.attach(&mut target, &mut headers);
        }

        let client = network.client(&url, permit.reach).map_err(HttpError::Connect)?;
        let response =
            client.request(method.clone(), target).headers(headers).body(body).send().await.map_err(
                |error| {
                    if causes(&error).any(|cause| cause.is::<Prohibited>()) {
                        prohibited()
                    } else if error.is_connect() {
                        HttpError::Connect(describe(error))
                    } else {
                        HttpError::Broken(describe(error))
                    }
                },
            )?;

        let (head, body) = Response::<reqwest::Body>::from(response).into_parts();
        let compressed =
            head.headers.get_all(header::CONTENT_ENCODING).iter().any(|coding| coding != "identity");
        if compressed && permit.secret.is_some() {
            return Err(HttpError::Broken(
                "the server compressed a response that had to be checked for secrets".into(),
            ));
        }
        let mut response = Response::new(body);
        *response.status_mut() = head.status;
        *response.headers_mut() = scrub_headers(head.headers, &network.needles);
        Ok(response)
    }
}

fn scrub_headers(headers: HeaderMap, needles: &Needles) -> HeaderMap {
    if needles.is_empty() {
        return headers;
    }
    let scrubbed = headers.iter().filter(|(name, _)| !needles.occur_in_any_case(name.as_ref())).filter_map(
        |(name, value)| {
            let mut clean = value.as_bytes().to_vec();
            needles.blank(value.as_bytes(), &mut clean);
            Some((name.clone(), HeaderValue::try_from(clean).ok()?))
        },
    );
    scrubbed.collect()
}
