//! `skillcell trace replay`.

use crate::support::model::{calling, saying, scripted};
use crate::support::web::Web;
use crate::support::*;

fn traced(site: &Site, args: &[&str]) -> Value {
    site.run(&[args, &["--skills", "skills", "--dir", "workspace=workspace", "--json"]].concat()).json()
}

/// From another folder, and with none of the flags.
fn replay(site: &Site, result: &Value, more: &[&str]) -> Ran {
    Ran::of(
        site.command(&[&["trace", "replay", result["trace_id"].as_str().unwrap()], more].concat())
            .current_dir(site.path("tmp")),
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn a_workflow_gets_the_same_time_chance_and_replies_and_sends_nothing() {
    let (site, web) = (Site::new(), Web::start().await);
    site.probe("probe", format!("permissions: {{network: [{{url: '{}', methods: [POST]}}]}}", web.url));
    site.manifest("post", format!("implementation: {{type: http, endpoint: '{}/send'}}", web.url))
        .config(format!("network: {{allow: ['{}']}}", web.host));
    let world = json!({"id": "a", "skill": "probe", "for_each": [1, 2], "input": {"op": "world", "step": {"op": "fetch", "method": "POST", "url": web.url}}});
    site.workflow("flow", &[&world.to_string(), "{id: b, skill: post, input: {all: '{{ output.a }}'}}"], "");
    let result = traced(&site, &["call", "flow", "--yes"]);
    assert_eq!(result["status"], "success", "{result}");
    assert_eq!(replay(&site, &result, &[]).exits(0).out, "4 the same, 0 different\n");
    site.write(
        "skills/post/skill.yaml",
        site.read("skills/post/skill.yaml").replace("/send", "/send?to=bob"),
    );
    has(replay(&site, &result, &[]).exits(1).out, "+ \"POST /send?to=bob\"");
    assert_eq!(web.seen.lock().len(), 3);
    assert_eq!(site.run(&["trace", "export"]).out.lines().count(), 4);
}

#[test]
fn a_newer_version_is_compared_and_what_can_not_be_the_same_is_said() {
    let site = Site::new();
    let version = |number, value| {
        let keys = format!(
            "version: {number}\nimplementation: {{type: workflow, steps: [{{id: a, skill: read_file_stats, input: {{path: a}}}}], output: [{value}, '{{{{ output.a.lines }}}}']}}"
        );
        site.write(&format!("skills/v{number}.yaml"), format!("name: flow\ndescription: Counts.\ninput_schema: {{properties: {{pin: {{sensitive: true}}}}}}\n{keys}"));
    };
    version(1, "old");
    let result = traced(site.write("workspace/a", "1\n"), &["call", "flow", r#"{"pin": 12}"#]);
    version(2, "new");
    has(replay(&site, &result, &[]).exits(0).out, "flow: a masked value is missing");
    has(
        replay(&site, &result, &["--latest"]).exits(1).out,
        "flow, 1.0.0 → 2.0.0\n  /output/0\n    - \"old\"\n    + \"new\"\n1 the same",
    );
    has(
        replay(site.write("workspace/a", "1\n2\n"), &result, &[]).exits(1).out,
        "note: /workspace/a has changed since the call",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_is_replayed_with_its_models_replies_and_its_approvals_and_writes_nothing() {
    let site = Site::new();
    let write = |path| ("write_file", json!({"path": path, "content": "x"}));
    let script = vec![
        calling(&[write("sub/a"), write("b"), ("llm_complete", json!({"prompt": "Hi"}))]),
        saying("Hello."),
        saying("Saved one."),
    ];
    let requests = scripted(site.write("workspace/sub/other", ""), "", script).await;
    let first = traced(&site, &["run", "save two files"]);
    let second = site.run(&["approve", first["job_id"].as_str().unwrap(), "--json"]).json();
    site.run(&["deny", second["job_id"].as_str().unwrap()]).exits(0);
    std::fs::remove_file(site.path("workspace/sub/a")).unwrap();
    has(
        replay(&site, &first, &[]).exits(0).out,
        "4 the same, 0 different\nnote: llm_complete does not run in a cell",
    );
    assert!(!site.path("workspace/sub/a").exists() && requests.lock().len() == 3);
}
