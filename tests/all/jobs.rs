//! Approvals, idempotency keys and background calls, in one process and across several.

use std::time::Duration;

use futures_util::future::join_all;
use skillcell::JobState;

use crate::support::*;

const GRANT: [&str; 4] = ["--skills", "skills", "--dir", "workspace=workspace"];
const WRITER: &str = "permissions: {dirs: {workspace: write}}";

fn append() -> Value {
    json!({"op": "append", "path": "/workspace/log", "text": "x"})
}

fn call_args<'a>(input: &'a str, more: &[&'a str]) -> Vec<&'a str> {
    [&["call", "probe", input, "--json"], &GRANT[..], more].concat()
}

#[tokio::test]
async fn a_write_waits_and_runs_once_however_many_approvals_race() {
    let site = Site::new();
    let host = site.probe("probe", WRITER).host().await;
    assert_eq!(host.call("probe", append()).await.unwrap_err().code, code::APPROVAL_PENDING);
    let id = host.request(Request::new("probe", append())).await.job_id.unwrap();
    let waiting = host.jobs(None, 10).await.unwrap();
    assert_eq!((waiting.len(), &waiting[0].input), (1, &Some(append())), "the same call is asked about once");
    assert!(!site.path("workspace/log").exists());
    join_all((0..10).map(|_| host.approve(&id)))
        .await
        .iter()
        .for_each(|result| _ = result.as_ref().unwrap().ok());
    assert_eq!(site.read("workspace/log"), "x");
    assert_eq!(host.job(&id).await.unwrap().input, None);

    let second = host.request(Request::new("probe", append())).await.job_id.unwrap();
    host.deny(&second).await.unwrap().fails(code::APPROVAL_DENIED);
    host.approve(&second).await.unwrap().fails(code::APPROVAL_DENIED);
    assert_eq!(site.read("workspace/log"), "x");
}

#[tokio::test]
async fn an_approval_does_not_cover_a_skill_that_has_changed() {
    let site = Site::new();
    let host = site.probe("probe", "permissions: {skills: [child]}").probe("child", WRITER).host().await;
    let id = host
        .request(Request::new("probe", json!({"op": "call", "skill": "child", "input": append()})))
        .await
        .job_id
        .unwrap();
    site.manifest("child", format!("{WRITER}\ntags: [changed]"));
    host.reload().await;
    has(&host.approve(&id).await.unwrap().fails(code::APPROVAL_DENIED).message, "changed");
    assert!(!site.path("workspace/log").exists());
}

#[tokio::test]
async fn an_idempotency_key_belongs_to_one_caller_and_one_call() {
    let site = Site::new();
    let host = site.probe("probe", WRITER).host().await;
    let keyed = |caller: &str, input| {
        let mut request = Request::new("probe", input).approved();
        (request.caller.name, request.idempotency_key) = (caller.into(), Some("order-1".into()));
        host.request(request)
    };
    let results = join_all((0..10).map(|_| keyed("crm", append()))).await;
    assert!(results.iter().all(|result| result.ok() == &json!({}) && result.job_id == results[0].job_id));
    assert_eq!(site.read("workspace/log"), "x");
    has(&keyed("crm", json!({"op": "echo"})).await.fails(code::INVALID_INPUT).message, "another call");
    keyed("shop", append()).await.ok();
    assert_eq!(site.read("workspace/log"), "xx");
}

#[tokio::test]
async fn a_call_that_passes_its_time_becomes_a_job_that_can_be_polled_or_cancelled() {
    let site = Site::new();
    let host = site.probe("probe", "").host().await;
    let start = async |input, milliseconds| {
        let mut request = Request::new("probe", input);
        request.background_after = Some(Duration::from_millis(milliseconds));
        host.request(request).await
    };
    assert_eq!(start(json!({"op": "echo"}), 60_000).await.job_id, None);
    let slow = start(json!({"op": "sleep", "ms": 300}), 10).await;
    assert_eq!(slow.status, Status::Pending);
    host.wait_for_job(&slow.job_id.unwrap(), Duration::MAX).await.unwrap().result.ok();
    let endless = start(json!({"op": "sleep"}), 0).await.job_id.unwrap();
    host.cancel(&endless).await.unwrap();
    assert_eq!(host.wait_for_job(&endless, Duration::MAX).await.unwrap().result.status, Status::Cancelled);
}

#[test]
fn the_printed_command_approves_from_anywhere_and_racing_processes_write_once() {
    let site = Site::new();
    let pending = site.probe("probe", WRITER).run(&call_args(&append().to_string(), &[])).exits(3).json();
    has(site.run(&["jobs"]).exits(0).out, "waiting");
    let command: Vec<_> = pending["command"].as_str().unwrap().split(' ').skip(1).collect();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| Ran::of(site.command(&command).current_dir("/")).exits(0));
        }
    });
    assert_eq!(site.read("workspace/log"), "x");
    site.run(&["deny", command[1]]).exits(1);
    site.config("approvals: {probe: deny}");
    assert_eq!(
        site.run(&call_args(&append().to_string(), &["--yes"])).exits(1).json()["error"]["code"],
        code::APPROVAL_DENIED
    );
}

#[tokio::test]
async fn a_write_that_was_cut_off_is_reported_as_unknown_and_not_repeated() {
    let site = Site::new();
    let input = json!({"op": "steps", "steps": [append(), {"op": "sleep"}]}).to_string();
    let args = call_args(&input, &["--yes", "--idempotency-key", "k"]);
    let victim = Running(
        site.probe("probe", format!("{WRITER}\nside_effects: {{lock: log}}")).command(&args).spawn().unwrap(),
    );
    until(async || site.path("workspace/log").metadata().is_ok_and(|log| log.len() > 0)).await;
    assert_eq!(site.run(&["jobs", "--json"]).json()["jobs"][0]["state"], json!(JobState::Running));
    drop(victim);
    assert_eq!(site.run(&args).exits(1).json()["error"]["code"], code::OUTCOME_UNKNOWN);
    assert_eq!(site.read("workspace/log"), "x");
    // The dead process's lock is free again.
    site.run(&call_args(&append().to_string(), &["--yes"])).exits(0);
}

#[test]
fn a_lock_holds_across_processes() {
    let site = Site::new();
    site.probe("probe", format!("{WRITER}\nside_effects: {{lock: log}}"));
    let mark = |text| json!({"op": "append", "path": "/workspace/log", "text": text});
    let input =
        json!({"op": "steps", "steps": [mark("("), {"op": "sleep", "ms": 200}, mark(")")]}).to_string();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| site.run(&call_args(&input, &["--yes"])).exits(0));
        }
    });
    assert_eq!(site.read("workspace/log"), "()()()()");
}

#[tokio::test]
async fn approving_by_calling_again_leaves_nothing_to_approve() {
    let site = Site::new();
    let host = site.probe("probe", WRITER).host().await;
    let id = host.request(Request::new("probe", append())).await.job_id.unwrap();
    call(&host, "probe", append()).await.ok();
    host.approve(&id).await.unwrap().fails(code::CANCELLED);
    assert_eq!(site.read("workspace/log"), "x");
}

#[tokio::test]
async fn a_write_is_finished_though_its_caller_has_gone() {
    let site = Site::new();
    let host = site.probe("probe", WRITER).host().await;
    tokio::select! {
        _ = call(&host, "probe", json!({"op": "steps", "steps": [append(), {"op": "sleep", "ms": 300}, append()]})) => {}
        () = until(async || site.path("workspace/log").exists()) => {}
    }
    until(async || site.read("workspace/log") == "xx").await;
}
