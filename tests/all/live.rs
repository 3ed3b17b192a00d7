//! Skills and grants that change while a host runs.

use std::sync::Arc;

use crate::support::daemon::{ADMIN, Answer, Daemon, Mcp};
use crate::support::*;

#[tokio::test]
async fn one_grant_behaves_alike_everywhere_and_so_does_revoking_it() {
    let site = Site::new();
    site.write("workspace/a", "text").config("dirs: {workspace: ../workspace}");
    let host = site.builder().bundled(skillcell_standard::SKILLS).build().await.unwrap();
    let (daemon, mut mcp) =
        (Daemon::start(&site), Mcp::start(&mut site.command(&["mcp"]), "2025-11-25", json!({})));
    let mut everywhere = async || {
        let input = || json!({"path": "a"});
        let results = [
            json!(call(&host, "read_file", input()).await),
            site.run(&["call", "read_file", &input().to_string(), "--json"]).json(),
            daemon.call("read_file", input()).await.body,
            mcp.call("read_file", input())["_meta"]["skillcell/result"].take(),
        ];
        results.map(|result| json!([result["status"], result["error"]["code"], result["denied"][0]["hint"]]))
    };
    assert_eq!(everywhere().await.to_vec(), vec![json!(["success", null, null]); 4]);
    site.config("dirs: {}");
    host.reload().await;
    until(async || {
        everywhere()
            .await
            .iter()
            .all(|result| *result == json!(["error", code::PERMISSION_DENIED, "pass `--dir workspace=PATH`"]))
    })
    .await;
}

#[tokio::test]
async fn a_call_in_flight_finishes_on_the_old_version_which_is_then_freed() {
    let site = Site::new();
    let host = site.probe("probe", "version: 1").host().await;
    let old = Arc::downgrade(&host.catalog());
    let swap = async {
        until(async || host.running_calls() == 1).await;
        site.manifest("probe", "version: 2");
        host.reload().await;
        call(&host, "probe", json!({"op": "echo"})).await
    };
    let (before, after) = tokio::join!(call(&host, "probe", json!({"op": "sleep", "ms": 1000})), swap);
    assert_eq!(json!([before.status, before.version, after.version]), json!(["success", "1.0.0", "2.0.0"]));
    assert!(old.upgrade().is_none());
}

#[tokio::test]
async fn a_broken_file_leaves_the_last_good_version_serving() {
    let (site, whole) = (Site::new(), std::fs::read(guest("word_count")).unwrap());
    let host = site
        .probe("probe", "permissions: {dirs: {workspace: read}}")
        .write("workspace/a", "")
        .config("dirs: {workspace: ../workspace}")
        .builder()
        .build()
        .await
        .unwrap();
    let read = async || call(&host, "probe", json!({"op": "read", "path": "/workspace/a"})).await;
    read().await.ok();
    // The last one has the right outside, and fails only when it is compiled.
    let invalid =
        wat::parse_str(r#"(module (memory (export "memory") 1) (func (export "_start") i32.add))"#).unwrap();
    for (file, broken) in [
        ("skills/probe/skill.wasm", &whole[..whole.len() / 2]),
        ("skills/probe/skill.wasm", &invalid),
        ("skills/probe/skill.yaml", b"name: [pro"),
        ("home/config.yaml", b"dirs: {work"),
    ] {
        let good = std::fs::read(site.path(file)).unwrap();
        site.write(file, broken);
        host.reload().await;
        read().await.ok();
        assert_eq!(host.catalog().problems().count(), 1, "{file}");
        site.write(file, good);
        host.reload().await;
        assert_eq!(host.catalog().problems().count(), 0);
    }
    // A revoked grant holds for the version that is standing in, too.
    site.write("skills/probe/skill.yaml", "name: [pro").config("");
    host.reload().await;
    read().await.fails(code::PERMISSION_DENIED);
}

#[tokio::test]
async fn the_daemon_follows_added_changed_and_removed_skills() {
    let site = Site::new();
    let daemon = Daemon::start(&site);
    let answers = async |output: Value| {
        until(async || {
            daemon.call("tool", json!({"op": "echo", "text": "a b"})).await.body["output"] == output
        })
        .await
    };
    site.bare("tool", "word_count");
    answers(json!({"words": 2})).await;
    site.bare("tool", "probe");
    answers(json!({"value": null})).await;
    std::fs::remove_file(site.path("skills/tool.wasm")).unwrap();
    until(async || daemon.call("tool", json!({})).await.status == 404).await;
}

#[tokio::test]
async fn a_missing_folder_delays_no_revocation_and_a_removed_token_loses_its_jobs() {
    let site = Site::new();
    let dirs = "dirs: {workspace: ../workspace, archive: ../archive}";
    site.write("archive/a", "")
        .write("crm", "crm-token")
        .config(format!("{dirs}\ntokens: {{crm: {{file: ../crm}}}}"));
    let daemon = Daemon::start(&site);
    let pending = Answer::to(daemon.calling("write_file", "crm-token", json!({"path": "a", "content": ""})))
        .await
        .is(202);
    std::fs::remove_dir_all(site.path("archive")).unwrap();
    site.config(dirs);
    until(async || daemon.get("/v1/skills", "crm-token").await.status == 401).await;
    daemon
        .post(&format!("/v1/jobs/{}/approve", pending["job_id"].as_str().unwrap()), ADMIN, json!({}))
        .await
        .is(403);
    assert!(!site.path("workspace/a").exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn mixed_calls_during_reloads_each_get_their_own_result_and_leave_nothing() {
    let site = Site::new();
    let host = soak::host(&site).await;
    soak::calls(&site, &host, 0..3000).await;
    until(async || host.running_calls() == 0 && site.tmp_entries().is_empty()).await;
}

#[test]
fn many_cells_run_at_once_under_a_limit_on_the_address_space() {
    let site = Site::new();
    site.probe("probe", "").workflow(
        "flow",
        &["{id: a, skill: probe, for_each: '{{ input }}', input: {op: sleep, ms: 200}}"],
        "",
    );
    let call = site.command(&["call", "flow", &json!(vec![0; 16]).to_string(), "--skills", "skills"]);
    let mut limited = std::process::Command::new("sh");
    limited
        .args(["-c", "ulimit -v 8000000; exec \"$@\"", "sh"])
        .arg(call.get_program())
        .args(call.get_args());
    Ran::of(limited.current_dir(site.path("")).env("SKILLCELL_HOME", site.path("home"))).exits(0);
}
