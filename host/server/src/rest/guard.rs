//! What a request must pass before it is read: its site, its token and its size.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{FromRequestParts, Request};
use axum::http::header::{self, HeaderMap, HeaderValue};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::de::DeserializeOwned;
use skillcell::{Config, Error, code};

use super::{Daemon, Refusal};
use crate::auth::Identity;

const BODY_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// A web page can make a browser send requests here, under its own `Origin` or, by rebinding its name,
/// its own `Host`. Returns the origin if it is another site's that is allowed, and as the error any
/// answer that is due at once.
pub(super) fn check_site<B>(
    request: &Request<B>,
    config: &Config,
) -> Result<Option<HeaderValue>, Box<Response>> {
    let refuse = |what: &str, key: &str, value: &str| {
        let error = Error::new(code::PERMISSION_DENIED, format_args!("this {what} is not allowed"));
        let hint = format!("add `server: {{{key}: [{}]}}` to the config", serde_json::Value::from(value));
        Err(Refusal::from(error.with_hint(hint)).into_response().into())
    };
    let listed = |list: &[String], value: &str| {
        list.iter().any(|entry| entry.trim_end_matches('/').eq_ignore_ascii_case(value))
    };
    let authority = header(request.headers(), "host").unwrap_or_default();
    let name = authority
        .rsplit_once(':')
        .filter(|(_, port)| !port.ends_with(']'))
        .map_or(authority, |(name, _)| name);
    // An address can't be rebound.
    let is_own =
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok() || name.eq_ignore_ascii_case("localhost");
    if !is_own
        && !listed(&config.server.allowed_hosts, name)
        && !listed(&config.server.allowed_hosts, authority)
    {
        return refuse("Host", "allowed_hosts", name);
    }
    let Some(sent) = request.headers().get(header::ORIGIN) else { return Ok(None) };
    let origin = sent.to_str().unwrap_or_default();
    if origin.split_once("://").is_some_and(|(_, site)| site.eq_ignore_ascii_case(authority)) {
        return Ok(None);
    } else if !listed(&config.server.allowed_origins, origin) {
        return refuse("Origin", "allowed_origins", origin);
    } else if request.method() != Method::OPTIONS {
        return Ok(Some(sent.clone()));
    }
    let preflight = [
        (header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, DELETE"),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, "authorization, *"),
    ];
    Err(share_with(Some(sent.clone()), (StatusCode::NO_CONTENT, preflight).into_response()).into())
}

/// Lets an allowed site's pages read the response.
pub(super) fn share_with(origin: Option<HeaderValue>, mut response: Response) -> Response {
    if let Some(origin) = origin {
        let exposed = (header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("*"));
        response.headers_mut().extend([
            (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin),
            exposed,
            (header::VARY, header::ORIGIN.into()),
        ]);
    }
    response
}

/// The holder of the request's token.
pub(super) struct Bearer(pub(super) Arc<Identity>);

impl FromRequestParts<Arc<Daemon>> for Bearer {
    type Rejection = Refusal;

    async fn from_request_parts(head: &mut Parts, daemon: &Arc<Daemon>) -> Result<Self, Refusal> {
        let credentials = header(&head.headers, "authorization").and_then(|value| value.split_once(' '));
        let token = credentials
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| token.trim());
        let identity = token.and_then(|token| daemon.tokens.identify(token, || daemon.server.host.catalog()));
        identity.map(Self).ok_or_else(|| {
            Error::new(
                crate::code::UNAUTHORIZED,
                "send `Authorization: Bearer TOKEN`, with a token that this daemon knows",
            )
            .into()
        })
    }
}

/// A route's one parameter.
pub(super) struct Segment(pub(super) String);

impl FromRequestParts<Arc<Daemon>> for Segment {
    type Rejection = Refusal;

    async fn from_request_parts(head: &mut Parts, daemon: &Arc<Daemon>) -> Result<Self, Refusal> {
        let segment = axum::extract::Path::from_request_parts(head, daemon).await;
        segment
            .map(|segment| Self(segment.0))
            .map_err(|_| Error::new(code::NOT_FOUND, "the path is not UTF-8").into())
    }
}

pub(super) async fn read_body(daemon: &Daemon, headers: &HeaderMap, body: Body) -> Result<Bytes, Refusal> {
    let limit = daemon.server.host.catalog().config().server.max_body_kb;
    let too_large = || {
        Refusal::with(
            StatusCode::PAYLOAD_TOO_LARGE,
            code::INVALID_INPUT,
            format_args!("the body is over {limit} KiB (`server.max_body_kb`), or was cut off"),
        )
    };
    let bytes = limit as usize * 1024;
    if header(headers, "content-length")
        .and_then(|length| length.parse::<usize>().ok())
        .is_some_and(|length| length > bytes)
    {
        return Err(too_large());
    }
    let read = tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, bytes)).await;
    read.map_err(|_| {
        Refusal::with(
            StatusCode::REQUEST_TIMEOUT,
            code::INVALID_INPUT,
            "the body took over a minute to arrive",
        )
    })?
    .map_err(|_| too_large())
}

/// The body as JSON, whatever its `Content-Type` says. An empty one is `{}`.
pub(super) async fn read_json<T: DeserializeOwned>(
    daemon: &Daemon,
    headers: &HeaderMap,
    body: Body,
) -> Result<T, Refusal> {
    let bytes = read_body(daemon, headers, body).await?;
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
    // Serde would also take a list for a struct's fields.
    let parsed = match json {
        [] => serde_json::from_str("{}").map_err(|error| error.to_string()),
        [b'{', ..] => serde_json::from_slice(json).map_err(|error| error.to_string()),
        _ => Err("it must be a JSON object".into()),
    };
    parsed.map_err(|reason| {
        Error::new(code::INVALID_INPUT, format_args!("the body can't be used: {reason}")).into()
    })
}
