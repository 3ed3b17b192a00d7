//! Posting to a provider: its address, its key, and trying again.

use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::{Client, Response, StatusCode, Url};
use serde_json::Value;
use skillcell::{Catalog, Error, code};

const ATTEMPTS: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
pub(crate) const MAX_PAUSE: Duration = Duration::from_secs(30);
/// A local model on a CPU can need minutes to read a prompt.
const TIMEOUT: Duration = Duration::from_secs(900);
const MAX_QUOTED_BYTES: usize = 1000;
/// Far more than any model writes in one turn, with its framing.
pub(crate) const MAX_BODY_BYTES: usize = 64 << 20;

/// One attempt that failed.
pub(crate) struct Setback {
    pub(crate) status: Option<StatusCode>,
    pub(crate) reason: String,
    /// Whether another attempt may do better.
    pub(crate) may_pass: bool,
    wait: Option<Duration>,
}

impl Setback {
    pub(crate) fn new(reason: impl Into<String>, may_pass: bool) -> Self {
        Self { status: None, reason: reason.into(), may_pass, wait: None }
    }
}

pub(crate) fn misconfigured(message: impl std::fmt::Display) -> Error {
    Error::new(code::LOAD_FAILED, message)
}

/// The body, up to `limit` bytes of it.
pub(crate) async fn read(mut response: Response, limit: usize) -> Result<Vec<u8>, Setback> {
    let mut body = Vec::new();
    while body.len() < limit
        && let Some(chunk) =
            response.chunk().await.map_err(|error| Setback::new(skillcell::root_cause(&error), true))?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

pub(crate) struct Endpoint {
    client: Client,
    url: Url,
    headers: HeaderMap,
    key: Option<String>,
    pub(crate) max_pause: Duration,
}

impl Endpoint {
    /// Reaches `base`/`path` through the catalogue's proxy and certificates.
    pub(crate) fn new(
        catalog: &Catalog,
        (base, path): (&str, &str),
        key: Option<String>,
        headers: Vec<(&'static str, String)>,
    ) -> Result<Self, Error> {
        let url = format!("{}/{path}", base.trim_end_matches('/')).parse().ok();
        let url = url.filter(|url: &Url| url.has_host() && url.scheme().starts_with("http"));
        let url = url.ok_or_else(|| {
            misconfigured(format_args!("`{base}` is not a URL such as http://localhost:11434/v1"))
        })?;
        let header = |(name, value): (&'static str, String)| {
            let mut value = HeaderValue::try_from(value)
                .map_err(|_| misconfigured("the API key has a character that no header can"))?;
            value.set_sensitive(true);
            Ok((reqwest::header::HeaderName::from_static(name), value))
        };
        let headers = headers.into_iter().map(header).collect::<Result<_, Error>>()?;
        let key = key.filter(|key| !key.is_empty());
        Ok(Self {
            client: catalog.ambient_client(&url).map_err(misconfigured)?,
            url,
            headers,
            key,
            max_pause: MAX_PAUSE,
        })
    }

    /// One request, whose response is a success.
    pub(crate) async fn post(&self, body: &Value) -> Result<Response, Setback> {
        let request =
            self.client.post(self.url.clone()).headers(self.headers.clone()).timeout(TIMEOUT).json(body);
        let response = request
            .send()
            .await
            .map_err(|error| Setback::new(skillcell::root_cause(&error), !error.is_timeout()))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let wait = response
            .headers()
            .get(RETRY_AFTER)
            .and_then(|value| skillcell::retry_after(value.to_str().ok()?));
        let body = read(response, 16 * MAX_QUOTED_BYTES).await.unwrap_or_default();
        // Gemini has it in the body, as in `"retryDelay": "37s"`.
        let details = serde_json::from_slice(&body)
            .map(|mut body: Value| body.pointer_mut("/error/details").map(Value::take));
        let delays = details.ok().flatten().and_then(|details| {
            details
                .as_array()?
                .iter()
                .find_map(|detail| detail["retryDelay"].as_str()?.strip_suffix('s')?.parse().ok())
        });
        let wait = wait.or(delays.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()));
        Err(Setback {
            status: Some(status),
            reason: format!("it answered {status}: {}", String::from_utf8_lossy(&body)),
            may_pass: status.is_server_error() || [408, 429].contains(&status.as_u16()),
            wait,
        })
    }

    /// Repeats `attempt` while its setbacks may pass.
    pub(crate) async fn insist<T, F: Future<Output = Result<T, Setback>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<T, Error> {
        let mut failures = 0;
        loop {
            let setback = match attempt().await {
                Ok(done) => return Ok(done),
                Err(setback) => setback,
            };
            failures += 1;
            if !setback.may_pass || failures == ATTEMPTS {
                return Err(self.give_up(setback));
            }
            let pause = (FIRST_PAUSE * (1 << (failures - 1))).mul_f64(1.0 + fastrand::f64() / 4.0);
            tokio::time::sleep(setback.wait.unwrap_or(pause).min(self.max_pause)).await;
        }
    }

    fn give_up(&self, Setback { status, reason, .. }: Setback) -> Error {
        let reason = self.key.iter().fold(reason, |text, key| text.replace(key, "***"));
        let kind = if self.url.path().ends_with("/embeddings") { "embedding model" } else { "model" };
        let code = if status == Some(StatusCode::TOO_MANY_REQUESTS) {
            code::RATE_LIMITED
        } else {
            code::UNAVAILABLE
        };
        let (origin, reason) = (
            self.url.origin().ascii_serialization(),
            &reason[..reason.floor_char_boundary(MAX_QUOTED_BYTES)],
        );
        Error::new(code, format_args!("the {kind} at {origin} failed: {reason}"))
    }
}
