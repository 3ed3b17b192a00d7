//! Results and errors as HTTP responses.

use std::fmt::Display;

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde_json::json;
use skillcell::{CallResult, Error, Status, code};

pub(super) type Reply = Result<Response, Refusal>;

/// A request that got no further than the server.
pub(crate) struct Refusal(StatusCode, Error);

impl Refusal {
    pub(super) fn with(status: StatusCode, code: &'static str, message: impl Display) -> Self {
        Self(status, Error::new(code, message))
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(status_of(&error), error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(status, error) = self;
        let mut response = advise(
            json_reply(
                status,
                &json!({"status": "error", "error": error, "trace_id": skillcell::new_trace_id()}),
            ),
            &error,
        );
        if status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

pub(super) fn status_of(error: &Error) -> StatusCode {
    match &*error.code {
        code::INVALID_INPUT | code::INVALID_PLAN => StatusCode::BAD_REQUEST,
        crate::code::UNAUTHORIZED => StatusCode::UNAUTHORIZED,
        code::PERMISSION_DENIED | code::APPROVAL_DENIED => StatusCode::FORBIDDEN,
        code::NOT_FOUND => StatusCode::NOT_FOUND,
        code::OUTCOME_UNKNOWN => StatusCode::CONFLICT,
        crate::code::RATE_LIMITED => StatusCode::TOO_MANY_REQUESTS,
        code::INTERNAL => StatusCode::INTERNAL_SERVER_ERROR,
        code::OVERLOADED => StatusCode::SERVICE_UNAVAILABLE,
        code::TIMEOUT => StatusCode::GATEWAY_TIMEOUT,
        other if other.starts_with("INFRA_") => StatusCode::BAD_GATEWAY,
        _ => StatusCode::UNPROCESSABLE_ENTITY,
    }
}

fn advise(mut response: Response, error: &Error) -> Response {
    if let Some(wait) = error.retry_after_ms {
        response.headers_mut().insert(header::RETRY_AFTER, wait.div_ceil(1000).into());
    }
    response
}

pub(super) fn json_reply(status: StatusCode, body: &impl Serialize) -> Response {
    let mut json = Vec::with_capacity(512);
    // Every key is a string, so this does not fail.
    let _ = serde_json::to_writer(&mut json, body);
    let mut response = Response::new(json.into());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

pub(super) fn result_reply(result: &CallResult) -> Response {
    match (&result.error, &result.job_id) {
        (Some(error), _) => advise(json_reply(status_of(error), result), error),
        (None, Some(id)) if result.status == Status::Pending => {
            ([(header::LOCATION, format!("/v1/jobs/{id}"))], json_reply(StatusCode::ACCEPTED, result))
                .into_response()
        }
        (None, _) => json_reply(StatusCode::OK, result),
    }
}

/// Puts a request under the span that a W3C `traceparent` names. The standard says to ignore one that is malformed.
pub(crate) fn join_trace(request: &mut skillcell::Request, traceparent: Option<&str>) {
    (request.trace_id, request.parent_span) = traceparent.and_then(ids).unzip();
}

fn ids(traceparent: &str) -> Option<(String, u64)> {
    let fields: Vec<_> = traceparent.trim().splitn(5, '-').collect();
    let is_hex = |field: &str, length| {
        field.len() == length && field.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
    };
    let is_id = |field: &str, length| is_hex(field, length) && field.bytes().any(|digit| digit != b'0');
    let [version, trace, parent, flags, ref more @ ..] = fields[..] else { return None };
    let is_known = is_hex(version, 2) && version != "ff" && (version != "00" || more.is_empty());
    (is_known && is_id(trace, 32) && is_id(parent, 16) && is_hex(flags, 2))
        .then(|| Some((trace.into(), u64::from_str_radix(parent, 16).ok()?)))?
}
