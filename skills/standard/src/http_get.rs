//! `http_get`.

use std::collections::BTreeMap;
use std::io::Read;

use skillcell_sdk::http;
use skillcell_sdk::prelude::*;
use url::Url;

use crate::text;

const MAX_REDIRECTS: usize = 10;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    /// An http or https URL.
    url: String,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default = "default_max_bytes")]
    #[schemars(range(min = 1, max = 8_000_000))]
    max_bytes: usize,
}

fn default_max_bytes() -> usize {
    1 << 20
}

#[derive(Serialize, JsonSchema)]
pub struct Output {
    status: u16,
    /// Where it ended up, after redirects.
    url: String,
    content_type: Option<String>,
    body: String,
    /// Whether `max_bytes` cut the body short.
    truncated: bool,
}

pub fn run(input: Input) -> Result<Output> {
    let first = Url::parse(&input.url)
        .map_err(|error| Error::invalid_input(format_args!("`url` is not a URL: {error}")))?;
    let mut url = first.clone();
    for _ in 0..=MAX_REDIRECTS {
        // A header may be a credential, so it does not follow a redirect to another site.
        let headers = input.headers.iter().filter(|_| url.origin() == first.origin());
        let response = headers
            .fold(http::get(url.as_str()), |request, (name, value)| request.header(name, value))
            .send()?;
        match response.header("location").filter(|_| matches!(response.status, 301..=303 | 307 | 308)) {
            Some(location) => url = url.join(location)?,
            None => return read(response, url, input.max_bytes),
        }
    }
    Err(Error::failed(format_args!("there were over {MAX_REDIRECTS} redirects")))
}

fn read(response: http::Response, url: Url, max_bytes: usize) -> Result<Output> {
    let (status, content_type) = (response.status, response.header("content-type").map(str::to_owned));
    let charset = content_type.as_deref().and_then(|kind| kind.split_once("charset=")?.1.split(';').next());
    let charset = charset
        .map(|label| label.trim_matches(['"', ' ']))
        .filter(|label| encoding_rs::Encoding::for_label(label.as_bytes()).is_some());
    let mut bytes = Vec::new();
    text::decode(response, charset)?.take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.contains(&0) {
        return Err(Error::failed(format_args!(
            "the response is not text but {}",
            content_type.as_deref().unwrap_or("binary data")
        )));
    }
    let truncated = bytes.len() > max_bytes;
    let body =
        String::from_utf8_lossy(if truncated { text::whole_characters(&bytes[..max_bytes]) } else { &bytes })
            .into_owned();
    Ok(Output { status, url: url.into(), content_type, body, truncated })
}
