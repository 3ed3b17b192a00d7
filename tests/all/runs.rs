//! Agent runs through the command and the daemon.

use std::io::Write;
use std::process::Stdio;

use reqwest::Method;

use crate::support::daemon::{ADMIN, Answer, CALLER, Daemon};
use crate::support::model::{calling, model, results, saying, scripted};
use crate::support::*;

const WORKSPACE: &str = "dirs: {workspace: ../workspace}";

/// Asks for two writes, and then says how they went.
async fn writer(site: &Site, more: &str) -> web::Log<Value> {
    let reply = |request: &Value, _| match &results(request)[..] {
        [] => calling(&["a", "b"].map(|path| ("write_file", json!({"path": path, "content": "x"})))),
        told => saying(String::from_iter(
            told.iter().map(|told| format!("{} ", told["error"]["code"].as_str().unwrap_or("ok"))),
        )),
    };
    model(site, &format!("{WORKSPACE}\n{more}"), reply).await
}

#[tokio::test(flavor = "multi_thread")]
async fn run_shows_each_call_and_what_the_answer_rests_on() {
    let site = Site::new();
    let script = vec![
        calling(&[("read_file_stats", json!({"path": "a.txt"}))]),
        saying("It has 2 lines\u{1b}[2J of 77."),
    ];
    scripted(site.write("workspace/a.txt", "1\n2\n"), WORKSPACE, script).await;
    let ran = site.run(&["run", "How many lines does a.txt have?"]).exits(0);
    assert_eq!(ran.out, "It has 2 lines\\u001b[2J of 77.\n");
    for part in
        ["→ read_file_stats {", "← read_file_stats {", "rests on: read_file_stats\n", "has them: 77\n"]
    {
        has(&ran.err, part);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn with_no_request_run_is_a_chat() {
    let site = Site::new();
    model(&site, "", |request, _| saying(request["messages"].as_array().unwrap().len().to_string())).await;
    let mut chat = site.command(&["run"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    chat.stdin.take().unwrap().write_all(b"Hello\r\n\nAgain\n").unwrap();
    assert_eq!(chat.wait_with_output().unwrap().stdout, b"2\n4\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn approving_or_denying_from_another_process_goes_on_with_the_run() {
    let site = Site::new();
    let requests = writer(&site, "").await;
    let first = site.run(&["run", "save two files", "--json"]).exits(3).json();
    let again = site.run(&["resume", first["run_id"].as_str().unwrap(), "--json"]).exits(3).json();
    assert_eq!(again["job_id"], first["job_id"]);
    let second = site.run(&["approve", first["job_id"].as_str().unwrap(), "--json"]).exits(3).json();
    let ran = site.run(&["deny", second["job_id"].as_str().unwrap()]).exits(0);
    assert_eq!(ran.out, "ok SKILL_APPROVAL_DENIED \n");
    assert!(site.path("workspace/a").exists() && !site.path("workspace/b").exists());
    assert_eq!(requests.lock().len(), 2);
    assert_eq!(
        site.run(&["run", "save two files", "--yes", "--json"]).exits(0).json()["calls"][1]["skill"],
        "write_file"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn each_run_has_its_own_approvals_and_cancelling_one_ends_it() {
    let site = Site::new();
    let requests = writer(&site, "").await;
    let [first, second] = [(); 2].map(|()| site.run(&["run", "save two files", "--json"]).exits(3).json());
    assert_ne!(first["job_id"], second["job_id"]);
    assert_eq!(
        site.run(&["cancel", first["run_id"].as_str().unwrap(), "--json"]).json()["status"],
        "cancelled"
    );
    assert_eq!(requests.lock().len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_daemons_run_waits_across_a_restart_and_belongs_to_its_caller() {
    let site = Site::new();
    writer(site.write("home/other", "other-token"), "tokens: {other: {file: other}}").await;
    let mut daemon = Daemon::start(&site);
    let pending = daemon.post("/v1/runs", CALLER, json!({"request": "save two files"})).await.is(202);
    let path = format!("/v1/runs/{}", pending["run_id"].as_str().unwrap());
    let mut decided = Value::Null;
    for _ in 0..2 {
        drop(daemon);
        daemon = Daemon::start(&site);
        until(async || ![&decided, &Value::Null].contains(&&daemon.get(&path, CALLER).await.body["job_id"]))
            .await;
        decided = daemon.get(&path, CALLER).await.is(202)["job_id"].take();
        assert_eq!(daemon.get("/v1/jobs", ADMIN).await.is(200)["jobs"][0]["id"], decided);
        daemon
            .post(&format!("/v1/jobs/{}/approve", decided.as_str().unwrap()), ADMIN, json!({}))
            .await
            .is(200);
        until(async || daemon.get(&path, CALLER).await.body["calls"].as_array().unwrap().len() == 2).await;
    }
    until(async || daemon.get(&path, CALLER).await.status == 200).await;
    assert_eq!(daemon.get(&path, CALLER).await.body["answer"], "ok ok ");
    daemon.get(&path, "other-token").await.is(404);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_daemon_streams_a_runs_events_within_the_tokens_scope() {
    let site = Site::new();
    let calls = [("regex_match", json!({"pattern": "a", "text": "a"})), ("list_files", json!({}))];
    let more = "tokens: {narrow: {file: narrow, skills: [regex_match]}}";
    let requests = scripted(
        site.write("home/narrow", "narrow-token"),
        more,
        vec![calling(&calls), saying("One\n\nmatch.")],
    )
    .await;
    let daemon = Daemon::start(&site);
    let request =
        daemon.request(Method::POST, "/v1/runs", "narrow-token").header("accept", "text/event-stream");
    let stream = Answer::to(request.json(&json!({"request": "match a regex in the files"}))).await.is(200);
    let events: Vec<Value> = stream
        .as_str()
        .unwrap()
        .lines()
        .filter_map(|line| line.strip_prefix("data: ")?.parse().ok())
        .collect();
    let mut kinds: Vec<_> = events.iter().map(|event| event["type"].as_str().unwrap()).collect();
    kinds[1..5].sort();
    assert_eq!(kinds, ["started", "call", "call", "result", "result", "text", "done"]);
    assert_eq!(
        json!([events[0]["skills"][0]["source"], events[0]["skills"][1], events[6]["answer"]]),
        json!(["lexical", null, "One\n\nmatch."])
    );
    assert_eq!(results(&requests.lock()[1])[1]["error"]["code"], code::PERMISSION_DENIED);
}

#[tokio::test(flavor = "multi_thread")]
async fn without_a_model_there_is_no_run_and_no_model_skill() {
    let site = Site::new();
    has(site.run(&["run", "hello"]).exits(2).err, "no model is configured");
    has(site.run(&["call", "llm_complete", r#"{"prompt": "Hi"}"#]).exits(1).err, "needs a `model`");
    scripted(&site, "", vec![saying("Hello.")]).await;
    assert_eq!(site.run(&["call", "llm_complete", r#"{"prompt": "Hi"}"#]).exits(0).json()["text"], "Hello.");
}
