//! What is recorded, what is not, and what happens when it can't be.

use std::process::Command;

use reqwest::Method;
use skillcell::{Home, SpanFilter};

use crate::support::daemon::{ADMIN, Answer, CALLER, Daemon};
use crate::support::model::{calling, saying, scripted};
use crate::support::web::Web;
use crate::support::*;

fn spans(site: &Site, result: &Value) -> Vec<Value> {
    site.run(&["trace", "show", result["trace_id"].as_str().unwrap(), "--json"]).exits(0).json()["spans"]
        .as_array()
        .unwrap()
        .clone()
}

fn stored_bytes(site: &Site) -> String {
    ["traces.db", "traces.db-wal"]
        .iter()
        .flat_map(|file| std::fs::read(site.path("home").join(file)))
        .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_trace_has_each_step_with_what_it_touched_and_why_it_failed() {
    let (site, web) = (Site::new(), Web::start().await);
    site.probe("probe", format!("permissions: {{dirs: {{workspace: read}}, network: ['{}']}}", web.url))
        .write("workspace/a", "text");
    site.config(format!("dirs: {{workspace: ../workspace}}\nnetwork: {{allow: ['{}']}}", web.host));
    let looking = json!({"id": "look", "skill": "probe", "input": {"op": "steps", "steps": [{"op": "log"}, {"op": "read", "path": "/workspace/a"}, {"op": "fetch", "url": web.url}]}});
    site.workflow(
        "flow",
        &[&looking.to_string(), "{id: mail, skill: probe, uses: look, input: {op: read, path: /etc/passwd}}"],
        "",
    );
    let result =
        site.run(&["call", "flow", "--skills", "skills", "--context", "user_id=7", "--json"]).exits(1).json();

    let [flow, look, mail] = &spans(&site, &result)[..] else { panic!() };
    assert_eq!(
        json!([flow["parent_span_id"], look["parent_span_id"], mail["step"]]),
        json!([null, flow["span_id"], "/mail"])
    );
    let facts = ["skill_name", "skill_version", "status", "error_code", "context_tags", "hosts", "folders"]
        .map(|key| look.get(key).unwrap());
    assert_eq!(
        json!(facts),
        json!(["probe", "1.0.0", "success", null, {"user_id": "7"}, [web.host], ["workspace"]])
    );
    assert!(
        look["fuel"].as_u64() > Some(0)
            && look["peak_memory_kb"].as_u64() > Some(0)
            && look["logs"][0]["message"] == "noted"
    );
    assert_eq!(
        json!([mail["error_code"], mail["denied"][0]["target"], mail["output_hash"]]),
        json!([code::PERMISSION_DENIED, "/etc/passwd", null])
    );
    assert_eq!(flow["input_hash"], "44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a");

    let id = result["trace_id"].as_str().unwrap();
    let drawn = site.run(&["trace", "show", id]).exits(0).out;
    ["  mail: probe@1.0.0", "█", "denied: /etc/passwd"].iter().for_each(|part| has(&drawn, part));
    site.run(&["call", "nothing"]).exits(1);
    let listed =
        |filter: &[&str]| site.run(&[&["trace", "list"], filter].concat()).exits(0).out.lines().count() - 1;
    assert_eq!(
        [
            listed(&[]),
            listed(&["--skill", "probe"]),
            listed(&["--code", code::NOT_FOUND]),
            listed(&["--status", "success"])
        ],
        [2, 2, 1, 0]
    );
    assert_eq!([listed(&["--since", "2d"]), listed(&["--since", "2999-01-01"])], [2, 0]);
    let exported = site.run(&["trace", "export"]).exits(0).out;
    assert!(
        exported.lines().count() == 4
            && !exported.contains("\"input\"")
            && exported.contains("\"input_hash\"")
    );
}

#[test]
fn a_write_that_was_never_approved_says_so() {
    let site = Site::new();
    let pending = site
        .run(&[
            "call",
            "write_file",
            r#"{"path": "a", "content": "x"}"#,
            "--dir",
            "workspace=workspace",
            "--json",
        ])
        .exits(3)
        .json();
    site.run(&["deny", pending["job_id"].as_str().unwrap()]).exits(0);
    let told = spans(&site, &pending)
        .into_iter()
        .map(|span| json!([span["status"], span["error_code"], span["job_id"] == pending["job_id"]]));
    assert_eq!(
        Value::from_iter(told),
        json!([["pending", null, true], ["error", code::APPROVAL_DENIED, true]])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_is_recorded_and_no_sensitive_value_or_secret_is() {
    let site = Site::new();
    site.probe("login", "input_schema: {required: [op], properties: {op: {}, value: {}, text: {}, count: {}, password: {sensitive: true}}}\ntriggers: [log]");
    let calls = [
        ("login", json!({"pasword": "misspelt-pw"})),
        ("login", json!({"op": "print", "count": 1, "text": "it is hunter\"2", "password": "hunter\"2"})),
        ("login", json!({"op": "return", "value": "the-secret-key"})),
    ];
    let secret = "secrets: {key: {file: key, hosts: [example.com], skills: [login]}}";
    scripted(
        site.write("home/key", "the-secret-key"),
        secret,
        vec![calling(&calls), saying("Used hunter\"2.")],
    )
    .await;
    let result = site.run(&["run", "log in with hunter\"2", "--skills", "skills", "--json"]).exits(0).json();
    let spans = spans(&site, &result);
    let (run, turn) = (&spans[0], &spans[1]);
    assert_eq!(
        json!([run["input"], run["output"], run["details"]["candidates"][0]["skill_source"]]),
        json!(["log in with ***", "Used ***.", "trigger"])
    );
    has(turn["output"]["calls"][1]["arguments"].as_str().unwrap(), r#""password":"***""#);
    assert!(
        turn["details"]["input_tokens"].as_u64() > Some(0)
            && spans.iter().any(|span| span["details"]["fields"][0]["field"] == "/op")
    );
    for hidden in ["hunter", "misspelt-pw", "the-secret-key"] {
        assert!(!stored_bytes(&site).contains(hidden), "{hidden}");
    }
}

#[test]
fn a_value_on_its_way_to_a_sensitive_field_is_masked_before_it_gets_there() {
    let site = Site::new();
    site.probe("mail", "side_effects: [write]\ninput_schema: {properties: {text: {sensitive: true}}}")
        .probe("note", "side_effects: [write]");
    site.workflow("inner", &["{id: a, skill: mail, input: {op: print, count: 1, text: 'Dear Bob,{{ input.body }}{{ input.code }}'}}"], "");
    let steps = [
        "{id: make, skill: note, input: {op: return, value: '{{ reverse(input.seed) }}'}}",
        "{id: other, skill: note, uses: make, input: {op: echo}}",
        "{id: never, skill: note, when: false}",
        "{id: send, skill: inner, uses: other, input: {body: '{{ input.body }}', code: '{{ output.make }}'}}",
    ];
    let input = r#"{"body": "\nfirst-secret\nbye", "seed": "terces-dnoces"}"#;
    let pending = site
        .workflow("flow", &steps, "")
        .run(&["call", "flow", input, "--skills", "skills", "--json"])
        .exits(3)
        .json();
    site.run(&["approve", pending["job_id"].as_str().unwrap()]).exits(0);
    site.run(&["call", "mial", r#"{"text": "third-secret"}"#, "--skills", "skills"]).exits(1);
    has(
        site.run(&["trace", "show", pending["trace_id"].as_str().unwrap()]).out,
        "skipped, as a `when` was false: never",
    );
    assert!(!stored_bytes(&site).contains("-secret"));
}

#[test]
fn payloads_or_all_tracing_can_be_turned_off() {
    let site = Site::new();
    let call = |config| {
        site.config(config)
            .run(&["call", "regex_match", r#"{"pattern": "a", "text": "private words"}"#, "--json"])
            .exits(0)
            .json()
    };
    assert!(spans(&site, &call("traces: {payloads: false}"))[0]["input_hash"].is_string());
    has(
        site.run(&["trace", "show", call("traces: {enabled: false}")["trace_id"].as_str().unwrap()])
            .exits(2)
            .err,
        "there is no trace",
    );
    assert!(!stored_bytes(&site).contains("private words"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_daemons_traces_join_the_callers_and_belong_to_it() {
    let site = Site::new();
    site.probe("probe", "side_effects: [write]").workflow(
        "flow",
        &["{id: a, skill: probe, input: '{{ input }}'}"],
        "",
    );
    let daemon = Daemon::start(
        site.config("approvals: {flow: allow}\ntokens: {other: {file: other}}")
            .write("home/other", "other-token"),
    );
    let (trace, path) = ("ab".repeat(16), format!("/v1/traces/{}", "ab".repeat(16)));
    let request = daemon
        .calling("flow", CALLER, json!({"op": "sleep"}))
        .header("traceparent", format!("00-{trace}-00f067aa0ba902b7-01"));
    let job = Answer::to(request.header("prefer", "respond-async")).await.is(202)["job_id"].take();

    // A write is on record while it runs, and has one span in the end.
    let states = async || {
        Value::from_iter(
            daemon.get(&path, CALLER).await.body["spans"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|span| span["status"].clone()),
        )
    };
    until(async || states().await == json!(["running", "running"])).await;
    daemon.post(&format!("/v1/jobs/{}/cancel", job.as_str().unwrap()), CALLER, json!({})).await;
    until(async || states().await == json!(["cancelled", "cancelled"])).await;

    let (own, all) = (daemon.get(&path, CALLER).await.is(200), daemon.get(&path, ADMIN).await.is(200));
    assert_eq!(
        json!([own["spans"][0]["parent_span_id"], own["spans"][1]["input"], all["spans"][1]["input"]]),
        json!(["00f067aa0ba902b7", null, {"op": "sleep"}])
    );
    daemon.get(&path, "other-token").await.is(404);
    assert_eq!(daemon.get("/v1/traces?caller=default", "other-token").await.is(200)["spans"], json!([]));
    daemon.get("/v1/stats", CALLER).await.is(403);
    let buckets = daemon.get("/v1/stats", ADMIN).await.is(200)["buckets"].take();
    assert_eq!(
        buckets.as_array().unwrap().iter().map(|bucket| bucket["errors"].as_u64().unwrap()).sum::<u64>(),
        1
    );
    has(
        Answer::to(daemon.request(Method::GET, "/", "")).await.headers["content-security-policy"]
            .to_str()
            .unwrap(),
        "default-src 'none'",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn no_span_is_dropped_under_load_and_the_oldest_go_when_the_database_is_full_or_they_are_old() {
    let site = Site::new();
    let echo = || skillcell::NativeSkill::new("echo", "Echoes.", async |input: Value, _| Ok(input));
    let host = async |config| {
        site.config(config).builder().home(Home::at(site.path("home"))).native(echo()).build().await.unwrap()
    };
    let count = async |host: &Host| {
        host.spans(&SpanFilter { limit: Some(10_000), ..SpanFilter::default() }).await.unwrap().len()
    };
    let (roomy, text) = (host("{}").await, json!("x".repeat(20_000)));
    for _ in 0..1500 {
        roomy.call("echo", text.clone()).await.unwrap();
    }
    assert_eq!(count(&roomy).await, 1500);

    let small = host("traces: {max_mb: 2}").await;
    let last = call(&small, "echo", text).await.trace_id;
    assert!((20..52).contains(&count(&small).await) && small.trace(&last, None).await.is_ok());
    let forgetful = host("traces: {retention_days: 0.000000001}").await;
    call(&forgetful, "echo", json!(1)).await;
    assert_eq!(count(&forgetful).await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn when_spans_can_not_be_stored_no_write_starts_and_reads_stop_before_any_is_lost() {
    let site = Site::new();
    std::fs::create_dir(site.path("home/traces.db")).unwrap();
    let builder = site
        .probe("probe", "")
        .builder()
        .bundled(skillcell_standard::SKILLS)
        .grant_dir("workspace", site.path("workspace"));
    let host = builder.home(Home::at(site.path("home"))).build().await.unwrap();
    has(
        &call(&host, "write_file", json!({"path": "a", "content": "x"})).await.fails(code::INTERNAL).message,
        "the write was not started",
    );
    assert!(!site.path("workspace/a").exists() && host.ping().await.is_err());
    let mut made = 0;
    while call(&host, "probe", json!({"op": "return", "text": "x".repeat(4 << 20)})).await.error.is_none() {
        made += 1;
        assert!(made < 20);
    }
    std::fs::remove_dir(site.path("home/traces.db")).unwrap();
    until(async || host.ping().await.is_ok()).await;
    assert_eq!(host.spans(&SpanFilter::default()).await.unwrap().len(), made + 1);
}

#[test]
fn on_a_full_disk_a_write_is_refused_with_the_cause() {
    let site = Site::new();
    let write = site.command(&[
        "call",
        "write_file",
        r#"{"path": "a", "content": ""}"#,
        "--dir",
        "workspace=workspace",
        "--yes",
    ]);
    let mut limited = Command::new("sh");
    limited
        .args(["-c", "trap '' XFSZ; ulimit -f 0; exec \"$@\"", "sh"])
        .arg(write.get_program())
        .args(write.get_args());
    Ran::of(&mut site.command(&["call", "write_file", "{}"]));
    has(
        Ran::of(limited.current_dir(site.path("")).env("SKILLCELL_HOME", site.path("home"))).exits(1).err,
        "disk",
    );
    assert!(!site.path("workspace/a").exists());
}
