//! Plans: given ones, a planner's, and those of `run --plan`.

use crate::support::daemon::{ADMIN, CALLER, Daemon};
use crate::support::model::{calling, results, saying, scripted};
use crate::support::*;

const WORKSPACE: &str = "dirs: {workspace: ../workspace}";

fn count_and_save(field: &str) -> Value {
    json!([
        {"skill": "read_file_stats", "input": {"path": "{file}"}},
        {"skill": "write_file", "input": {"path": "out", "content": format!("$0.{field}")}},
        {"skill": "read_file_stats", "input": {"path": "out"}},
    ])
}

#[test]
fn a_plan_is_checked_whole_approved_once_and_keeps_its_writes_in_order() {
    let site = Site::new();
    site.config(WORKSPACE).write("workspace/a", "text");
    let run = |plan: Value| {
        site.write("plan.json", format!("\u{feff}{plan:#}").replace('\n', "\r\n")).run(&[
            "plan",
            "plan.json",
            r#"{"file": "a"}"#,
            "--json",
        ])
    };
    let error = run(count_and_save("pth")).exits(1).json()["error"].take();
    has(
        error["message"].as_str().unwrap(),
        "plan.json:12: step `1` (write_file), input.content: in `output.0`, there is no field named `pth`; did you mean `path`?",
    );
    has(run(json!([{"skill": "read_fil"}])).exits(1).out, "did you mean `read_file`?");
    let pending = run(count_and_save("path")).exits(3).json();
    has(site.run(&["jobs", pending["job_id"].as_str().unwrap()]).out, "\"$0.path\"");
    assert_eq!(
        site.run(&["approve", pending["job_id"].as_str().unwrap()]).exits(0).json()["bytes"],
        "/workspace/a".len()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn over_rest_a_plan_has_its_callers_rights_and_no_more() {
    let site = Site::new();
    let config = "dirs: {workspace: {path: ../workspace, skills: [read_file_stats, write_file]}}\napprovals: {write_file: allow}";
    site.config(format!("{config}\ntokens: {{narrow: {{file: narrow, skills: [read_file_stats]}}}}"))
        .write("home/narrow", "narrow-token")
        .write("workspace/a", "text");
    let (daemon, body) =
        (Daemon::start(&site), json!({"plan": count_and_save("path"), "input": {"file": "a"}}));
    daemon.post("/v1/plans", "narrow-token", body.clone()).await.is(403);
    assert!(!site.path("workspace/out").exists());
    daemon.post("/v1/plans", CALLER, body).await.is(200);
    assert_eq!(
        daemon.post("/v1/plans", ADMIN, json!({"plan": []})).await.is(400)["error"]["code"],
        code::INVALID_PLAN
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_planners_plan_is_repaired_held_to_its_manifest_and_approved_when_it_is_known() {
    let site = Site::new();
    let keys =
        "implementation: {type: planner, max_steps: 3}\npermissions: {skills: [read_file_stats, write_file]}
input_schema: {properties: {file: {type: string}, user_id: {injected: true}}}";
    site.manifest("planner", keys)
        .workflow("outer", &["{id: a, skill: planner, input: {file: a}}"], "")
        .write("workspace/a", "text");
    let planning = |plan: Value| calling(&[("run_plan", json!({"steps": plan}))]);
    let too_long = planning(vec![json!({"skill": "read_file_stats"}); 4].into());
    let script = vec![
        planning(json!([{"skill": "list_files"}])),
        too_long.clone(),
        saying(format!("```json\n{}\n```", count_and_save("path"))),
    ];
    let requests = scripted(&site, WORKSPACE, script).await;
    let call = |skill, more| {
        site.run(&[
            "call",
            skill,
            r#"{"file": "a"}"#,
            "--skills",
            "skills",
            "--context",
            "user_id=hidden-7",
            "--json",
            more,
        ])
    };

    let pending = call("planner", "--dir=other=tmp").exits(3).json();
    let told = json!(results(&requests.lock()[2])).to_string();
    ["may use only these skills", "may have 3"].iter().for_each(|fault| has(&told, fault));
    assert!(!json!(*requests.lock()).to_string().contains("hidden-7"));
    site.run(&["approve", pending["job_id"].as_str().unwrap()]).exits(0);
    assert_eq!((site.read("workspace/out"), requests.lock().len()), ("/workspace/a".into(), 3));

    has(call("outer", "--yes").exits(1).out, "can't be asked inside another call");
    let requests = scripted(&site, WORKSPACE, vec![too_long]).await;
    assert_eq!(call("planner", "--yes").exits(1).json()["error"]["code"], code::INVALID_PLAN);
    assert_eq!(requests.lock().len(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn run_with_a_plan_asks_the_model_for_the_plan_and_for_the_answer() {
    let site = Site::new();
    let plan = |field| {
        calling(&[("run_plan", json!({"steps": count_and_save(field).to_string().replace("{file}", "a")}))])
    };
    let requests = scripted(
        site.write("workspace/a", "text"),
        WORKSPACE,
        vec![plan("pth"), plan("path"), plan("lines"), saying("12 bytes.")],
    )
    .await;
    let run = site
        .run(&["run", "count the bytes of a file and save it", "--plan", "--yes", "--json"])
        .exits(0)
        .json();
    let told = results(&requests.lock()[3]);
    assert_eq!(
        json!([told[0]["error"]["code"], told[1]["output"][0]["bytes"], told[2]["status"]]),
        json!([code::INVALID_PLAN, 4, "error"])
    );
    assert_eq!(json!([run["answer"], run["unverified"]]), json!(["12 bytes.", []]));
}
