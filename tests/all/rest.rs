//! The daemon's REST API.

use futures_util::future::join_all;
use reqwest::Method;
use rustix::process::{Pid, Signal, kill_process};

use crate::support::daemon::{ADMIN, Answer, CALLER, Daemon};
use crate::support::web::Web;
use crate::support::*;

const WRITER: &str = "permissions: {dirs: {workspace: write}}";
const GRANT: &str = "dirs: {workspace: ../workspace}";

fn append() -> Value {
    json!({"op": "append", "path": "/workspace/log", "text": "x"})
}

fn job(result: &Value, action: &str) -> String {
    format!("/v1/jobs/{}{action}", result["job_id"].as_str().unwrap())
}

async fn ended(daemon: &Daemon, pending: &Value) -> Answer {
    until(async || daemon.get(&job(pending, ""), CALLER).await.status != 202).await;
    daemon.get(&job(pending, ""), CALLER).await
}

#[tokio::test]
async fn each_outcome_has_its_status() {
    let site = Site::new();
    let daemon =
        Daemon::start(site.probe("probe", "constraints: {timeout_ms: 300}").manifest("broken", "tagz: []"));
    let trace = "4bf92f3577b34da6a3ce929d0e0e4736";
    let echo = daemon
        .calling("probe", CALLER, json!({"op": "echo", "value": "字"}))
        .header("traceparent", format!("00-{trace}-00f067aa0ba902b7-01"));
    let echoed = Answer::to(echo).await.is(200);
    assert_eq!(
        json!([echoed["status"], echoed["output"]["value"], echoed["trace_id"]]),
        json!(["success", "字", trace])
    );
    for (skill, input, status) in [
        ("write_file", json!({"path": "a", "content": ""}), 202),
        ("read_file", json!({}), 400),
        ("read_file", json!({"path": "a"}), 403),
        ("prob", json!({}), 404),
        ("probe", json!({"op": "raise"}), 422),
        ("broken", json!({}), 422),
        ("probe", json!({"op": "flaky"}), 502),
        ("probe", json!({"op": "sleep"}), 504),
    ] {
        daemon.call(skill, input).await.is(status);
    }
    for body in ["{", "[]", r#"{"inptu": {}}"#] {
        assert_eq!(
            Answer::to(daemon.request(Method::POST, "/v1/skills/probe/call", CALLER).body(body))
                .await
                .is(400)["error"]["code"],
            code::INVALID_INPUT
        );
    }
    has(daemon.get("/v1/skills", CALLER).await.is(200)["errors"].to_string(), "unknown key `tagz`");
    assert_eq!(daemon.get("/v1/skills/write_file", CALLER).await.is(200)["writes"], true);
    assert_eq!(
        daemon.post("/v1/search", CALLER, json!({"query": "count lines", "k": 1})).await.is(200)["skills"][0]
            ["name"],
        "read_file_stats"
    );
    assert!(
        daemon.get("/openapi.json", CALLER).await.is(200)["paths"]["/v1/skills/read_file/call"]["post"]
            .is_object()
    );
    assert_eq!(
        daemon.metric(r#"skillcell_calls_total{skill="probe",code="SKILL_CRASHED"}"#).await,
        Some(1.0)
    );
    assert!(
        !daemon.get("/metrics", ADMIN).await.body.to_string().contains(r#"\"prob\""#),
        "a made-up name is no label"
    );
}

#[tokio::test]
async fn every_route_but_the_probes_wants_a_token_which_the_first_start_makes() {
    let site = Site::new();
    let daemon = Daemon::of(&mut site.command(&["serve", "--listen", "127.0.0.1:0"]));
    for path in
        ["/v1/skills", "/v1/skills/read_file", "/v1/jobs", "/v1/jobs/1", "/metrics", "/openapi.json", "/mcp"]
    {
        daemon.get(path, "guess").await.is(401);
    }
    for path in [
        "/v1/skills/read_file/call",
        "/v1/search",
        "/v1/jobs/1/approve",
        "/v1/jobs/1/deny",
        "/v1/jobs/1/cancel",
        "/mcp",
    ] {
        daemon.post(path, "", json!({})).await.is(401);
    }
    for path in ["/healthz", "/readyz"] {
        daemon.get(path, "").await.is(200);
    }
    for file in ["home/token", "home/admin_token", "home/skillcell.db"] {
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&site.path(file).metadata().unwrap()) & 0o777, 0o600);
    }
    daemon.get("/v1/skills", site.read("home/token").trim()).await.is(200);
}

#[tokio::test]
async fn other_sites_and_large_bodies_are_refused() {
    let site = Site::new();
    let daemon = Daemon::start(site.config(
        "server: {allowed_hosts: [skills.example], allowed_origins: ['https://app.example'], max_body_kb: 1}",
    ));
    for (header, value, status) in [
        ("host", "rebound.example:7700", 403),
        ("host", "skills.example:443", 200),
        ("origin", "https://evil.example", 403),
        ("origin", "null", 403),
        ("origin", "https://app.example", 200),
        ("origin", &daemon.url, 200),
    ] {
        Answer::to(daemon.request(Method::GET, "/v1/skills", CALLER).header(header, value)).await.is(status);
    }
    Answer::to(daemon.request(Method::POST, "/mcp", CALLER).header("origin", "https://evil.example"))
        .await
        .is(403);
    for path in ["/v1/skills/regex_match/call", "/mcp"] {
        daemon.post(path, CALLER, json!({"input": {"text": "x".repeat(2000)}})).await.is(413);
    }
}

#[tokio::test]
async fn a_named_token_has_its_own_skills_rate_identity_and_jobs() {
    let site = Site::new();
    site.probe("who", "input_schema: {properties: {op: {default: input}, user_id: {injected: true}, session: {injected: true}}}").write("crm", "crm-token").write("shop", "shop-token");
    let tokens = "tokens:\n  crm: {file: ../crm, trusted_context: true}\n  shop: {file: ../shop, skills: [who, write_file], calls_per_minute: 4}";
    let daemon = Daemon::start(site.config(tokens));
    let stating = async |token, context| {
        daemon
            .post("/v1/skills/who/call", token, json!({"input": {"user_id": "admin"}, "context": context}))
            .await
    };
    assert_eq!(
        stating("crm-token", json!({"user_id": "kim", "session": "s1"})).await.is(200)["output"],
        json!({"op": "input", "user_id": "kim", "session": "s1"})
    );
    assert_eq!(stating("shop-token", json!({})).await.is(200)["output"]["user_id"], "shop");
    stating("shop-token", json!({"user_id": "kim"})).await.is(403);

    assert_eq!(daemon.get("/v1/skills", "shop-token").await.is(200)["skills"].as_array().unwrap().len(), 2);
    assert_eq!(
        daemon.post("/v1/search", "shop-token", json!({"query": "count lines"})).await.is(200)["skills"],
        json!([])
    );
    assert!(!daemon.get("/openapi.json", "shop-token").await.is(200).to_string().contains("read_file"));
    daemon.get("/metrics", "shop-token").await.is(403);
    Answer::to(daemon.calling("date_format", "shop-token", json!({}))).await.is(403);

    let pending = Answer::to(daemon.calling("write_file", "shop-token", json!({"path": "a", "content": ""})))
        .await
        .is(202);
    daemon.get(&job(&pending, ""), "crm-token").await.is(404);
    daemon.post(&job(&pending, "/cancel"), "crm-token", json!({})).await.is(404);
    daemon.post(&job(&pending, "/approve"), "shop-token", json!({})).await.is(403);
    assert_eq!(daemon.get("/v1/jobs", "crm-token").await.is(200)["jobs"], json!([]));

    let limited = stating("shop-token", json!({})).await;
    assert!(limited.status == 429 && limited.headers.contains_key("retry-after"));
    site.config("");
    until(async || daemon.get("/v1/skills", "crm-token").await.status == 401).await;
}

#[tokio::test]
async fn approvals_and_keys_survive_a_kill_and_a_write_runs_once() {
    let site = Site::new();
    let daemon = Daemon::start(site.probe("probe", WRITER).config(GRANT));
    let keyed = async |daemon: &Daemon| {
        Answer::to(daemon.calling("probe", CALLER, append()).header("idempotency-key", "k")).await
    };
    let (pending, other) =
        (keyed(&daemon).await.is(202), daemon.call("probe", json!({"op": "echo"})).await.is(202));
    drop(daemon);

    let daemon = Daemon::start(&site);
    assert_eq!(keyed(&daemon).await.is(202)["job_id"], pending["job_id"]);
    assert_eq!(
        daemon.call("probe", json!({"op": "echo"})).await.is(202)["job_id"],
        other["job_id"],
        "it is not asked twice"
    );
    daemon.post(&job(&other, "/deny"), ADMIN, json!({})).await.is(200);
    assert_eq!(daemon.get(&job(&other, ""), CALLER).await.is(403)["error"]["code"], code::APPROVAL_DENIED);

    let mut by_hand = site
        .command(&["approve", pending["job_id"].as_str().unwrap()])
        .stdout(std::process::Stdio::null())
        .spawn()
        .unwrap();
    let approve = job(&pending, "/approve");
    let (approvals, _retries) = tokio::join!(
        join_all((0..8).map(|_| daemon.post(&approve, ADMIN, json!({})))),
        join_all((0..8).map(|_| keyed(&daemon)))
    );
    assert!(approvals.iter().all(|answer| answer.status == 200) && by_hand.wait().unwrap().success());
    drop(daemon);
    keyed(&Daemon::start(&site)).await.is(200);
    assert_eq!(site.read("workspace/log"), "x");
}

#[tokio::test]
async fn the_command_line_approves_a_daemons_job_with_or_without_the_daemon() {
    let site = Site::new();
    let daemon = Daemon::start(site.probe("probe", WRITER).config(GRANT));
    let approve = |pending: Value| {
        Ran::of(site.command(&["approve", pending["job_id"].as_str().unwrap()]).current_dir("/")).exits(0)
    };
    approve(daemon.call("probe", append()).await.is(202));
    assert_eq!(
        daemon.metric(r#"skillcell_calls_total{skill="probe",code="OK"}"#).await,
        Some(1.0),
        "the daemon ran it"
    );
    let pending = daemon.call("probe", append()).await.is(202);
    drop(daemon);
    approve(pending);
    assert_eq!(site.read("workspace/log"), "xx");
}

#[tokio::test]
async fn after_a_kill_a_read_runs_again_and_a_write_is_reported_as_unknown() {
    let site = Site::new();
    site.probe("writer", WRITER)
        .probe("reader", "permissions: {dirs: {workspace: read}}")
        .config(format!("{GRANT}\napprovals: {{writer: allow}}"));
    let daemon = Daemon::start(&site);
    let start = async |skill, steps| {
        Answer::to(
            daemon
                .calling(skill, CALLER, json!({"op": "steps", "steps": steps}))
                .header("prefer", "respond-async"),
        )
        .await
        .is(202)
    };
    let writing = start("writer", json!([append(), {"op": "sleep"}])).await;
    until(async || site.path("workspace/log").metadata().is_ok_and(|log| log.len() > 0)).await;
    let reading =
        start("reader", json!([{"op": "sleep", "ms": 1500}, {"op": "read", "path": "/workspace/log"}])).await;
    drop(daemon);
    let daemon = Daemon::start(&site);
    ended(&daemon, &reading).await.is(200);
    assert_eq!(ended(&daemon, &writing).await.is(409)["error"]["code"], code::OUTCOME_UNKNOWN);
    assert_eq!(site.read("workspace/log"), "x");
}

#[tokio::test]
async fn a_long_call_can_be_cancelled_or_reported_to_an_allowed_callback() {
    let (site, web) = (Site::new(), Web::start().await);
    let daemon = Daemon::start(
        site.probe("probe", "")
            .config(format!("callbacks: ['{}/hooks/*']\nserver: {{background_after_ms: 50}}", web.url)),
    );
    let reporting_to = async |path| {
        daemon
            .post(
                "/v1/skills/probe/call",
                CALLER,
                json!({"input": {"op": "sleep", "ms": 500}, "callback": format!("{}{path}", web.url)}),
            )
            .await
    };
    reporting_to("/other").await.is(403);
    let pending = reporting_to("/hooks/1").await.is(202);
    until(async || !web.seen.lock().is_empty()).await;
    let reported: Value = web.seen.lock()[0]["body"].as_str().unwrap().parse().unwrap();
    assert_eq!(
        (&reported, &reported["status"]),
        (&ended(&daemon, &pending).await.is(200), &json!("success"))
    );

    let (first, second) = (
        daemon.call("probe", json!({"op": "spin"})).await.is(202),
        daemon.call("probe", json!({"op": "sleep"})).await.is(202),
    );
    daemon.post(&job(&first, "/cancel"), CALLER, json!({})).await;
    site.run(&["cancel", second["job_id"].as_str().unwrap()]);
    for pending in [first, second] {
        assert_eq!(ended(&daemon, &pending).await.body["status"], "cancelled");
    }
}

#[tokio::test]
async fn spinning_calls_starve_nobody_and_end_when_their_callers_go() {
    let site = Site::new();
    let daemon = Daemon::start(site.probe(
        "probe",
        "constraints: {timeout_ms: 600000, quota: {fuel: 1000000000000000, cpu_ms: 600000}}",
    ));
    let spinners: Vec<_> = (0..40)
        .map(|_| tokio::spawn(daemon.calling("probe", CALLER, json!({"op": "spin"})).send()))
        .collect();
    until(async || daemon.metric("skillcell_running_calls").await == Some(40.0)).await;
    daemon.get("/healthz", "").await.is(200);
    daemon.call("probe", json!({"op": "echo"})).await.is(200);
    spinners.iter().for_each(tokio::task::JoinHandle::abort);
    until(async || daemon.metric("skillcell_running_calls").await == Some(0.0)).await;
}

#[tokio::test]
async fn overload_is_refused_with_retry_after() {
    let site = Site::new();
    let daemon = Daemon::start(site.probe("probe", "constraints: {max_concurrency: 1}"));
    let calls = (0..258).map(|_| Box::pin(daemon.call("probe", json!({"op": "sleep"}))));
    let (refused, ..) = futures_util::future::select_all(calls).await;
    assert_eq!(refused.headers["retry-after"], "1");
    assert_eq!(refused.is(503)["error"]["code"], code::OVERLOADED);
}

#[tokio::test]
async fn a_stop_lets_calls_in_flight_finish() {
    let site = Site::new();
    let mut daemon = Daemon::start(site.probe("probe", ""));
    let stop = async {
        until(async || daemon.metric("skillcell_running_calls").await == Some(1.0)).await;
        kill_process(Pid::from_child(&daemon.process.0), Signal::TERM).unwrap();
    };
    tokio::join!(daemon.call("probe", json!({"op": "sleep", "ms": 2000})), stop).0.is(200);
    assert!(daemon.process.0.wait().unwrap().success());
}

#[tokio::test]
async fn a_daemon_does_not_run_a_job_that_was_made_under_another_config() {
    let site = Site::new();
    let daemon = Daemon::start(site.probe("probe", WRITER).config(GRANT).write("home/other.yaml", GRANT));
    let pending = site
        .run(&[
            "call",
            "probe",
            &append().to_string(),
            "--skills",
            "skills",
            "--config",
            "home/other.yaml",
            "--json",
        ])
        .exits(3)
        .json();
    has(
        daemon.post(&job(&pending, "/approve"), ADMIN, json!({})).await.is(403).to_string(),
        "skillcell approve",
    );
    assert!(!site.path("workspace/log").exists());
}
