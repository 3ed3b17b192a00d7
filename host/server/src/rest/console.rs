//! The console's files. They hold no data, so they need no token: the page asks for the admin's.

use axum::http::header;
use axum::response::IntoResponse;
use skillcell::{Error, code};

use super::Reply;

/// Each one's name, type and text.
static FILES: &[(&str, &str, &str)] = include!(concat!(env!("OUT_DIR"), "/console.rs"));

/// Nothing inline, nothing from elsewhere, and no way to turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub(super) async fn file(name: &str) -> Reply {
    let found = FILES.iter().find(|(known, ..)| *known == name);
    let (_, kind, text) = found.ok_or_else(|| Error::new(code::NOT_FOUND, "the console has no such file"))?;
    let headers = [
        (header::CONTENT_TYPE, *kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    Ok((headers, *text).into_response())
}
