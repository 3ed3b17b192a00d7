//! HTTP requests, which the host checks against `permissions.network`.
//!
//! ```no_run
//! # fn example() -> skillcell_sdk::Result<()> {
//! let rates: serde_json::Value = skillcell_sdk::http::get("https://api.example.com/v1/rates").send()?.json()?;
//! # Ok(()) }
//! ```

use std::io::{self, Read};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::wasi::http::outgoing_handler;
use crate::bindings::wasi::http::types::{
    ErrorCode, Fields, IncomingBody, Method, OutgoingBody, OutgoingRequest, Scheme,
};
use crate::bindings::wasi::io::streams::{InputStream, StreamError};
use crate::{Error, Result};

/// The most that WASI takes in one blocking write.
const WRITE_BYTES: usize = 4096;

/// A request that has yet to be sent.
#[must_use]
pub struct Request {
    method: String,
    url: String,
    headers: Vec<(String, Vec<u8>)>,
    body: Vec<u8>,
}

/// Starts a GET.
pub fn get(url: &str) -> Request {
    request("GET", url)
}

/// Starts a request with any method.
pub fn request(method: &str, url: &str) -> Request {
    Request { method: method.to_ascii_uppercase(), url: url.into(), headers: Vec::new(), body: Vec::new() }
}

impl Request {
    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sets the body.
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Sets the body to `value` as JSON.
    pub fn json(self, value: &impl Serialize) -> Result<Self> {
        Ok(self.header("content-type", "application/json").body(serde_json::to_vec(value)?))
    }

    /// Sends it. Any status is a response, and a redirect is not followed.
    pub fn send(self) -> Result<Response> {
        let Self { method, url, headers, body } = self;
        let failed = |code| match code {
            ErrorCode::HttpRequestDenied => Error::failed("the request is not allowed"),
            ErrorCode::InternalError(Some(reason)) => Error::failed(format_args!("{method} {url}: {reason}")),
            code => Error::failed(format_args!("{method} {url}: {code:?}")),
        };
        let request = OutgoingRequest::new(
            Fields::from_list(&headers)
                .map_err(|error| Error::failed(format_args!("a header is not allowed: {error:?}")))?,
        );
        aim(&request, &method, &url)
            .map_err(|()| Error::failed(format_args!("`{url}` is not an http or https URL")))?;
        let outgoing = request.body().expect("it is taken once");
        let pending = outgoing_handler::handle(request, None).map_err(failed)?;
        let stream = outgoing.write().expect("it is taken once");
        // If writing fails, the response says why.
        let _ = body.chunks(WRITE_BYTES).try_for_each(|chunk| stream.blocking_write_and_flush(chunk));
        drop(stream);
        let _ = OutgoingBody::finish(outgoing, None);

        pending.subscribe().block();
        let response = pending.get().expect("it is ready").expect("it is taken once").map_err(failed)?;
        let text = |(name, value): (String, Vec<u8>)| (name, String::from_utf8_lossy(&value).into_owned());
        let (status, headers) =
            (response.status(), response.headers().entries().into_iter().map(text).collect());
        let body = response.consume().expect("it is taken once");
        Ok(Response { status, headers, stream: body.stream().expect("it is taken once"), _body: body })
    }
}

fn aim(request: &OutgoingRequest, method: &str, url: &str) -> Result<(), ()> {
    let (scheme, rest) = match url.split('#').next().and_then(|url| url.split_once("://")).ok_or(())? {
        ("https", rest) => (Scheme::Https, rest),
        ("http", rest) => (Scheme::Http, rest),
        _ => return Err(()),
    };
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    request.set_method(&Method::Other(method.into()))?;
    request.set_scheme(Some(&scheme))?;
    request.set_authority(Some(authority))?;
    request.set_path_with_query(Some(&if path.starts_with('/') { path.into() } else { format!("/{path}") }))
}

/// A response. Its body streams through [`Read`].
pub struct Response {
    /// The status code.
    pub status: u16,
    /// The headers, with names in lower case.
    pub headers: Vec<(String, String)>,
    // The stream has to be dropped before its body.
    stream: InputStream,
    _body: IncomingBody,
}

impl Response {
    /// The first header with this name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| &**value)
    }

    /// The whole body, as UTF-8.
    pub fn text(self) -> Result<String> {
        Ok(io::read_to_string(self)?)
    }

    /// The whole body, as JSON.
    pub fn json<T: DeserializeOwned>(self) -> Result<T> {
        Ok(serde_json::from_str(&self.text()?)?)
    }
}

impl Read for Response {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.stream.blocking_read(buffer.len() as u64) {
            Ok(chunk) => chunk.as_slice().read(buffer),
            Err(StreamError::Closed) => Ok(0),
            Err(StreamError::LastOperationFailed(error)) => Err(io::Error::other(error.to_debug_string())),
        }
    }
}
