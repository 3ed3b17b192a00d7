//! The model that the config names, over HTTP.

use std::num::NonZeroU32;
use std::sync::OnceLock;
use std::time::Duration;

use futures_util::StreamExt;
use http_body_util::{BodyExt, Limited};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Response, StatusCode, Url};
use serde_json::Value;
use skillcell::{Catalog, Error, ModelConfig, Provider, read_secret};
use sse_stream::SseStream;

use super::{Model, OnText, Prompt, Protocol, Reply, anthropic, chat, gemini, responses};
use crate::endpoint::{Endpoint, MAX_BODY_BYTES, Setback, misconfigured, read};

/// What is particular to a provider, beside its protocol.
struct Facts {
    protocol: &'static dyn Protocol,
    /// As OpenTelemetry names it.
    name: &'static str,
    /// Its origin and its usual key variable, if it has one service.
    service: Option<(&'static str, &'static str)>,
    base_path: &'static str,
    context_tokens: u32,
}

fn facts(provider: Provider) -> Facts {
    let hosted = |protocol, name, service, base_path| Facts {
        protocol,
        name,
        service: Some(service),
        base_path,
        context_tokens: 128_000,
    };
    match provider {
        Provider::OpenaiCompatible => Facts {
            protocol: &chat::Chat,
            name: "openai-compatible",
            service: None,
            base_path: "/v1",
            context_tokens: 8192,
        },
        Provider::Openai => {
            hosted(&responses::Responses, "openai", ("https://api.openai.com", "OPENAI_API_KEY"), "/v1")
        }
        Provider::Anthropic => hosted(
            &anthropic::Anthropic,
            "anthropic",
            ("https://api.anthropic.com", "ANTHROPIC_API_KEY"),
            "/v1",
        ),
        Provider::Gemini => hosted(
            &gemini::Gemini,
            "gcp.gemini",
            ("https://generativelanguage.googleapis.com", "GEMINI_API_KEY"),
            "/v1beta",
        ),
    }
}

/// A model behind one of the [`Provider`]s' protocols.
pub struct ProviderModel {
    facts: Facts,
    config: ModelConfig,
    endpoint: Endpoint,
    /// A field of the request that this model has turned out not to take.
    refused: OnceLock<&'static str>,
}

fn merge(body: &mut Value, options: &serde_json::Map<String, Value>) {
    for (key, value) in options {
        match value.as_object() {
            Some(inner) if body[key].is_object() => merge(&mut body[key], inner),
            _ => body[key] = value.clone(),
        }
    }
}

impl ProviderModel {
    /// The model of the catalogue's config.
    pub fn configured(catalog: &Catalog) -> Result<Self, Error> {
        let example =
            r#"model: {provider: openai-compatible, base_url: "http://localhost:11434/v1", name: qwen3}"#;
        let missing = || {
            misconfigured("no model is configured")
                .with_hint(format!("add a line like `{example}` to the config"))
        };
        Self::new(catalog.config().model.clone().ok_or_else(missing)?, catalog)
    }

    /// Reaches the model through the catalogue's proxy and certificates.
    pub fn new(config: ModelConfig, catalog: &Catalog) -> Result<Self, Error> {
        let facts = facts(config.provider);
        let base = config.base_url.as_deref().or(facts.service.map(|(origin, _)| origin));
        let mut base =
            base.ok_or_else(|| misconfigured("the config's `model` needs a `base_url`"))?.to_owned();
        if base.parse().is_ok_and(|url: Url| url.path() == "/") {
            base = base.trim_end_matches('/').to_owned() + facts.base_path;
        }
        // The usual key is not sent in the clear to another machine, unless the config names it.
        let is_local = |host: &str| {
            host == "localhost"
                || host
                    .trim_matches(['[', ']'])
                    .parse()
                    .is_ok_and(|address: std::net::IpAddr| address.is_loopback())
        };
        let is_private = base
            .parse()
            .is_ok_and(|url: Url| url.scheme() == "https" || url.host_str().is_some_and(is_local));
        let variable = config
            .api_key_env
            .as_deref()
            .or(facts.service.filter(|_| is_private).map(|(_, variable)| variable));
        let key = match variable.map(|variable| read_secret(Some(variable), None)).transpose() {
            // A server of one's own may need no key.
            Err(_) if config.base_url.is_some() && config.api_key_env.is_none() => None,
            key => key.map_err(misconfigured)?,
        };
        let headers = facts.protocol.headers(key.as_deref());
        let mut endpoint = Endpoint::new(catalog, (&base, &facts.protocol.path(&config.name)), key, headers)?;
        endpoint.max_pause = config.max_retry_wait_ms.map_or(endpoint.max_pause, Duration::from_millis);
        Ok(Self { facts, config, endpoint, refused: OnceLock::new() })
    }

    fn body(&self, prompt: Prompt) -> Value {
        let limit = self.config.max_output_tokens.map(NonZeroU32::get);
        let mut body = self.facts.protocol.request(&self.config.name, prompt, limit);
        merge(&mut body, &self.config.options);
        let is_empty =
            |value: &Value| value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty);
        if let Some(fields) = body.as_object_mut() {
            fields.retain(|key, value| !is_empty(value) && self.refused.get() != Some(&&**key));
        }
        body
    }

    async fn attempt(&self, prompt: Prompt<'_>, on_text: OnText<'_>) -> Result<Reply, Setback> {
        let (protocol, body) = (self.facts.protocol, self.body(prompt));
        let mut response = self.endpoint.post(&body).await;
        if let Err(Setback { status: Some(StatusCode::BAD_REQUEST), reason, .. }) = &response
            && let Some(field) = protocol.refused_field(reason).filter(|field| body.get(field).is_some())
        {
            self.refused.get_or_init(|| field);
            response = self.endpoint.post(&self.body(prompt)).await;
        }
        let (mut events, mut has_spoken) = (Vec::new(), false);
        let mut hear = |event: Value| {
            let is_error =
                event["type"] == "error" || event["type"] == "response.failed" || !event["error"].is_null();
            if is_error {
                let error =
                    [&event["error"], &event["response"]["error"]].into_iter().find(|error| !error.is_null());
                return Err(format!("its stream broke off: {}", error.unwrap_or(&event)));
            }
            let text = protocol.text(&event);
            if !text.is_empty() {
                has_spoken = true;
                on_text(&text);
            }
            events.push(event);
            Ok(())
        };
        let heard = each_event(response?, &mut hear).await;
        let turn = prompt.history.len();
        let may_pass = heard.is_err();
        let reply =
            heard.and_then(|()| protocol.assemble(events, &|position| format!("call_{turn}_{position}")));
        // Words that have been shown can't be taken back.
        reply.map_err(|reason| {
            Setback::new(&reason, !has_spoken && (may_pass || reason == super::ENDED_EARLY))
        })
    }
}

async fn each_event(
    response: Response,
    hear: &mut (dyn FnMut(Value) -> Result<(), String> + Send),
) -> Result<(), String> {
    let not_json = |error| format!("it sent something else than JSON: {error}");
    if response
        .headers()
        .get(CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"))
    {
        let body = read(response, MAX_BODY_BYTES).await.map_err(|setback| setback.reason)?;
        return hear(serde_json::from_slice(&body).map_err(not_json)?);
    }
    let mut stream = SseStream::new(
        Limited::new(reqwest::Body::from(response), MAX_BODY_BYTES).map_err(std::io::Error::other),
    );
    while let Some(event) = stream.next().await {
        match event
            .map_err(|error| format!("its stream broke off: {}", skillcell::root_cause(&error)))?
            .data
            .as_deref()
            .map(str::trim)
        {
            None | Some("") => {}
            Some("[DONE]") => return hear("[DONE]".into()),
            Some(data) => hear(serde_json::from_str(data).map_err(not_json)?)?,
        }
    }
    Ok(())
}

#[async_trait::async_trait]
impl Model for ProviderModel {
    async fn reply(&self, prompt: Prompt<'_>, on_text: OnText<'_>) -> Result<Reply, Error> {
        self.endpoint.insist(|| self.attempt(prompt, on_text)).await
    }

    fn names(&self) -> (&str, &str) {
        (self.facts.name, &self.config.name)
    }

    fn context_tokens(&self) -> u64 {
        self.config.context_tokens.map_or(self.facts.context_tokens, NonZeroU32::get).into()
    }
}
