//! The `http` implementation type: one request, under the same rules as a guest's.

use std::sync::Arc;

use http::header::{ACCEPT, CONTENT_TYPE, LOCATION, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use http_body_util::BodyExt;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use skillcell_sandbox::{HttpError, NetworkGrant, Rule, Traffic, Usage};
use url::Url;

use super::{Attempt, Execute};
use crate::config::Instance;
use crate::error::clip;
use crate::source::{Misplaced, at};
use crate::template::Template;
use crate::{Error, Implementation, code};

pub(crate) const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const MAX_QUOTED_BODY_BYTES: usize = 2000;

pub(crate) struct Endpoint {
    url: Template,
    method: Method,
    /// Its name, and the pattern of the paths that are asked of it.
    service: Option<(String, String)>,
    /// The endpoint is its own rule.
    pub(crate) rule: Rule,
}

impl Endpoint {
    pub(crate) fn new(implementation: &Implementation) -> Result<Self, Misplaced> {
        const KEY: &str = "/implementation/endpoint";
        let text = implementation
            .endpoint
            .as_ref()
            .ok_or_else(|| at("/implementation", "an `http` skill needs an `endpoint`"))?;
        if implementation.service.is_some() && !text.starts_with('/') {
            return Err(at(KEY, "with a `service`, the endpoint is a path such as /send"));
        }
        // The service's name stands in for its addresses.
        let origin = implementation.service.as_ref().map(|name| format!("http://{name}")).unwrap_or_default();
        let url = Template::parse(&(origin + text), &["input"]).map_err(|reason| at(KEY, reason))?;
        let outline = Url::parse(&url.outline("*"))
            .map_err(|error| at(KEY, format_args!("this is not a URL: {error}")))?;
        let address = &outline[..url::Position::AfterPath];
        if outline.authority().contains('*') {
            return Err(at(KEY, "only the path and the query of an endpoint can vary"));
        }
        let method = implementation.method.as_deref().unwrap_or("POST").to_ascii_uppercase();
        Rule::new("*", &[&method]).map_err(|error| at("/implementation/method", error))?;
        let mut rule = Rule::new(address, &[&method]).map_err(|error| at(KEY, error))?;
        rule.secret.clone_from(&implementation.auth);
        let service = implementation.service.clone().map(|name| (name, outline.path().into()));
        Ok(Self { url, service, method: method.parse().unwrap_or_default(), rule })
    }

    fn request(&self, input: &Value) -> Result<(Url, HeaderMap, Vec<u8>), Error> {
        let invalid = |reason| {
            Error::new(code::INVALID_INPUT, format_args!("the endpoint can't be filled in: {reason}"))
        };
        let data = json!({"input": input});
        // Such a value would drop its segment, and turn a request for one item into one for all.
        let marked =
            self.url.render(&data, |value| if matches!(value, "" | "." | "..") { "\0" } else { "x" }.into());
        if marked.is_ok_and(|url| url.split('?').next().is_some_and(|path| path.contains('\0'))) {
            return Err(invalid("a value in its path is empty, `.` or `..`".into()));
        }
        let url = self.url.render(&data, |value| utf8_percent_encode(value, RESERVED).to_string());
        let mut url: Url =
            url.map_err(invalid)?.parse().map_err(|error: url::ParseError| invalid(error.to_string()))?;
        let mut headers =
            HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static("application/json, */*;q=0.5"))]);
        if matches!(self.method, Method::POST | Method::PUT | Method::PATCH) {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            return Ok((url, headers, input.to_string().into()));
        }
        // The input can't override a parameter that the endpoint fixes.
        let fixed: Vec<_> = url.query_pairs().map(|(name, _)| name.into_owned()).collect();
        let fields = input.as_object().into_iter().flatten();
        for (name, field) in fields.filter(|(name, _)| {
            !fixed.contains(name)
                && !self.url.lookups().any(|query| query.to_string() == format!("input.{name}"))
        }) {
            for value in field
                .as_array()
                .map_or(std::slice::from_ref(field), Vec::as_slice)
                .iter()
                .filter(|value| !value.is_null())
            {
                url.query_pairs_mut()
                    .append_pair(name, &value.as_str().map_or_else(|| value.to_string(), Into::into));
            }
        }
        Ok((url, headers, Vec::new()))
    }

    async fn call(&self, input: &Value, attempt: &Attempt<'_>) -> Result<Value, Error> {
        let (frame, (url, mut headers, body)) = (attempt.frame, self.request(input)?);
        let granted = frame.grants().network.clone();
        headers.extend(frame.headers(self.service.is_some()));
        let Some((name, paths)) = self.service.as_ref().filter(|_| frame.host.0.setup.stand_in.is_none())
        else {
            return self.exchange(granted, (url, headers, body), attempt).await;
        };
        let send = async |instance: Arc<Instance>| {
            let base = instance.url.as_str().trim_end_matches('/');
            let mut rule = Rule::new(&format!("{base}{paths}"), &[&self.method]).map_err(Error::failed)?;
            rule.secret.clone_from(&self.rule.secret);
            let url =
                format!("{base}{}", &url[url::Position::BeforePath..]).parse().map_err(Error::failed)?;
            let grant = NetworkGrant {
                network: instance.network.clone(),
                rules: vec![rule],
                accepts_named_hosts: false,
                secrets: granted.secrets.clone(),
            };
            self.exchange(grant.into(), (url, headers.clone(), body.clone()), attempt).await
        };
        frame.service(name)?.try_each(frame.skill.is_idempotent(), send).await
    }

    async fn exchange(
        &self,
        grant: Arc<NetworkGrant>,
        (url, headers, body): (Url, HeaderMap, Vec<u8>),
        attempt: &Attempt<'_>,
    ) -> Result<Value, Error> {
        let failed = |error| match error {
            HttpError::Limit(fault) => Error::from_fault(fault, &attempt.frame.skill),
            HttpError::Connect(_) | HttpError::Broken(_) => {
                let is_unsent = matches!(error, HttpError::Connect(_));
                Error {
                    is_unsent,
                    is_cut_off: !is_unsent,
                    ..Error::new(code::UNAVAILABLE, format_args!("{}: {error}", self.rule))
                }
            }
            HttpError::Denied(_) | HttpError::Invalid(_) => Error::failed(error),
        };
        let traffic = Traffic::new(grant, &attempt.limits, attempt.journal.clone());
        let (head, body) =
            traffic.send(self.method.clone(), url, headers, body.into()).await.map_err(failed)?.into_parts();
        let body = body.collect().await.map_err(failed)?.to_bytes();
        if body.len() as u64 > attempt.limits.output_bytes {
            return Err(Error::from_fault(skillcell_sandbox::Fault::Output, &attempt.frame.skill));
        }
        let text = String::from_utf8_lossy(&body);
        let text = text.trim_start_matches('\u{feff}');
        let json = serde_json::from_str(text)
            .unwrap_or_else(|_| if text.is_empty() { Value::Null } else { text.into() });
        if head.status.is_success() {
            return Ok(json);
        }

        let declared = &attempt.frame.skill.manifest().error_codes;
        let named = declared.iter().find(|declared| {
            [&json["code"], &json["error"]["code"], &json["error"]].iter().any(|code| **code == declared.code)
        });
        let code =
            named.map(|declared| declared.code.clone()).unwrap_or_else(|| code_for(head.status).into());
        let location = head.headers.get(LOCATION).and_then(|value| value.to_str().ok());
        let wait = head.headers.get(RETRY_AFTER).and_then(|value| retry_after(value.to_str().ok()?));
        Err(Error {
            details: Some(json!({"status": head.status.as_u16(), "body": json, "location": location}).into()),
            is_cut_off: head.status.is_server_error() && head.status != StatusCode::SERVICE_UNAVAILABLE,
            retry_after_ms: wait.map(|wait| wait.as_millis().try_into().unwrap_or(u32::MAX)),
            ..Error::new(
                code,
                format_args!(
                    "the server answered {}: {}",
                    head.status,
                    clip(text.into(), MAX_QUOTED_BODY_BYTES)
                ),
            )
        })
    }
}

fn code_for(status: StatusCode) -> &'static str {
    match status.as_u16() {
        429 => code::RATE_LIMITED,
        408 | 504 => code::UPSTREAM_TIMEOUT,
        500.. => code::UNAVAILABLE,
        _ => code::FAILED,
    }
}

/// Reads a `Retry-After` header, which has seconds or a date.
pub fn retry_after(header: &str) -> Option<std::time::Duration> {
    header.trim().parse().map(std::time::Duration::from_secs).ok().or_else(|| {
        let until = jiff::fmt::rfc2822::parse(header).ok()?.timestamp();
        Some(until.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default())
    })
}

#[async_trait::async_trait]
impl Execute for Endpoint {
    async fn execute(&self, input: &Value, attempt: Attempt<'_>) -> (Result<Value, Error>, Usage) {
        (attempt.frame.within_deadline(self.call(input, &attempt)).await.flatten(), Usage::default())
    }
}
