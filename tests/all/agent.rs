//! The agent loop's edge cases, against a scripted model. scripts/demo runs it with a real one.

use axum::Json;

use crate::support::web::{Log, listen};
use crate::support::*;

/// Serves `replies` in turn, the last one for ever, and returns the requests that it got.
async fn scripted_model(site: &Site, replies: Vec<Value>) -> Log<Value> {
    let ((listener, port), requests) = (listen().await, Log::default());
    let log = requests.clone();
    let reply = move |Json(request): Json<Value>| async move {
        log.lock().push(request);
        Json(json!({"choices": [{"message": replies[log.lock().len().min(replies.len()) - 1]}]}))
    };
    tokio::spawn(async {
        axum::serve(listener, axum::Router::new().route("/v1/chat/completions", axum::routing::post(reply)))
            .await
    });
    site.config(format!(
        "model: {{provider: openai-compatible, base_url: 'http://127.0.0.1:{port}/v1/', name: scripted}}"
    ));
    requests
}

fn calling(calls: &[(&str, Value)]) -> Value {
    let calls: Vec<_> = calls.iter().map(|(name, arguments)| json!({"type": "function", "function": {"name": name, "arguments": arguments}})).collect();
    json!({"role": "assistant", "content": null, "reasoning_content": "kept", "tool_calls": calls})
}

fn saying(text: &str) -> Value {
    json!({"role": "assistant", "content": text})
}

fn results(request: &Value) -> Vec<Value> {
    let results = request["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "tool");
    results.map(|message| message["content"].as_str().unwrap().parse().unwrap()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn every_tool_call_gets_a_result_that_says_how_it_went() {
    let site = Site::new();
    site.write("workspace/a.txt", "1\n2\n").write("workspace/long", "字".repeat(20_000));
    let first = calling(&[
        ("read_file_stats", json!(r#"{"path": "/workspace/a.txt"}"#)),
        ("read_file_stats", json!("{broken")),
        ("read_fil", json!({})),
        ("list_files", json!("")),
        ("find_skills", json!({"query": "which weekday is it"})),
        ("call_skill", json!({"name": "read_file", "input": r#"{"path": "long"}"#})),
    ]);
    let requests = scripted_model(&site, vec![first, saying("It has 2 lines.")]).await;
    let ran = site.run(&["run", "How many lines does a.txt have?", "--dir", "workspace=workspace"]).exits(0);
    assert_eq!(ran.out, "It has 2 lines.\n");

    let requests = requests.lock();
    assert_eq!(
        (&requests[0]["tools"][0]["function"]["name"], &requests[0]["tools"]),
        (&json!("read_file_stats"), &requests[1]["tools"])
    );
    let turn = &requests[1]["messages"][2];
    assert_eq!(
        (&turn["reasoning_content"], &turn["tool_calls"][1]["id"]),
        (&json!("kept"), &requests[1]["messages"][4]["tool_call_id"])
    );
    let [stats, broken, unknown, listed, found, long] = &results(&requests[1])[..] else { panic!() };
    assert_eq!(
        json!([stats["output"]["lines"], broken["error"]["code"], unknown["error"]["hint"]]),
        json!([2, code::INVALID_INPUT, "did you mean `read_file`?"])
    );
    assert_eq!(
        json!([listed["status"], found["output"]["skills"][0]["name"]]),
        json!(["success", "date_format"])
    );
    assert!(long["cut"].is_string() && long.to_string().len() < 9000);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_models_write_needs_approval_and_a_refusal_is_told_to_it() {
    let site = Site::new();
    let script = || vec![calling(&[("write_file", json!({"path": "a", "content": "x"}))]), saying("Done.")];
    let run =
        |more: &[&str]| site.run(&[&["run", "save a file", "--dir", "workspace=workspace"], more].concat());
    scripted_model(&site, script()).await;
    has(run(&[]).exits(3).err, "skillcell approve");
    let requests = scripted_model(&site, script()).await;
    site.config(site.read("home/config.yaml") + "\napprovals: {write_file: deny}");
    run(&["--yes"]).exits(0);
    assert_eq!(results(&requests.lock()[1])[0]["error"]["code"], code::APPROVAL_DENIED);
    assert!(!site.path("workspace/a").exists());
    scripted_model(&site, script()).await;
    run(&["--yes"]).exits(0);
    assert_eq!(site.read("workspace/a"), "x");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_model_that_never_answers_or_fails_ends_the_run() {
    let site = Site::new();
    let requests =
        scripted_model(&site, vec![calling(&[("find_skills", json!({"query": "anything"}))])]).await;
    has(site.run(&["run", "go on"]).exits(1).err, code::LOOP_DETECTED);
    assert_eq!(requests.lock().len(), 12);
    site.config(site.read("home/config.yaml").replace("/v1/", "/wrong"));
    has(site.run(&["run", "go on"]).exits(1).err, "it answered 404");
}
