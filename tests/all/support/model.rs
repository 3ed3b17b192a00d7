//! A scripted model behind Chat Completions. tests/clients has strict servers for each provider.

use axum::Json;

use super::web::{Log, listen};
use super::{Site, Value, json};

/// Answers with what `reply` makes of each request, and its number. Sets the site's config, with `more` keys.
pub async fn model(
    site: &Site,
    more: &str,
    reply: impl Fn(&Value, usize) -> Value + Clone + Send + Sync + 'static,
) -> Log<Value> {
    let ((listener, port), requests) = (listen().await, Log::default());
    let log = requests.clone();
    let answer = move |Json(request): Json<Value>| async move {
        let message = reply(&request, log.lock().len());
        log.lock().push(request);
        Json(json!({"choices": [{"message": message}]}))
    };
    let app = axum::Router::new().route("/v1/chat/completions", axum::routing::post(answer));
    tokio::spawn(async { axum::serve(listener, app).await });
    site.config(format!("model: {{base_url: 'http://127.0.0.1:{port}/v1/', name: scripted}}\n{more}"));
    requests
}

/// Gives `replies` in turn, and the last one for ever.
pub async fn scripted(site: &Site, more: &str, replies: Vec<Value>) -> Log<Value> {
    model(site, more, move |_, number| replies[number.min(replies.len() - 1)].clone()).await
}

pub fn calling(calls: &[(&str, Value)]) -> Value {
    let calls = calls.iter().map(
        |(name, arguments)| json!({"type": "function", "function": {"name": name, "arguments": arguments}}),
    );
    json!({"role": "assistant", "content": null, "tool_calls": Value::from_iter(calls)})
}

pub fn saying(text: impl AsRef<str>) -> Value {
    json!({"role": "assistant", "content": text.as_ref()})
}

/// The tool results that a request holds.
pub fn results(request: &Value) -> Vec<Value> {
    let results = request["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "tool");
    results.map(|message| message["content"].as_str().unwrap().parse().unwrap()).collect()
}
