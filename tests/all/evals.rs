//! `skillcell eval`.

use crate::support::model::{calling, model, results, saying};
use crate::support::*;

const CASES: &str = "\u{feff}# Requests\r
- {request: save a file, expected: write_file, input: {path: a}, answer_contains: done}\r
- {request: which weekday is it, expected: date_format, kind: colloquial}\r
- {request: the thing from before, expected: [read_file], kind: vague}\r
- {request: tell me a joke, kind: negative}\r
";

fn percent(figures: &Value) -> Value {
    figures
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, share)| (name.clone(), share["percent"].as_f64().unwrap().round()))
        .collect()
}

#[test]
fn recall_is_compared_with_a_baseline() {
    let site = Site::new();
    has(
        site.write("cases.yaml", CASES)
            .run(&["eval", "cases.yaml", "--save-baseline", "base.json"])
            .exits(0)
            .out,
        "66.7% of 3",
    );
    let compare = ["eval", "cases.yaml", "--baseline", "base.json", "--skills", "skills"];
    site.run(&compare).exits(0);
    has(
        site.probe("date_format", "").run(&compare).exits(1).err,
        "regression: colloquial recall went from 100.0% to 0.0%",
    );
    site.run(&[&compare[..], &["--tolerance", "100"]].concat()).exits(0);

    site.write("cases.jsonl", "\u{feff}{\"query\": \"a\", \"expected\": [\"read_file\"]}\r\n\r\n{\"query\": \"a\", \"expected\": \"read_fil\"}\r\n");
    has(
        site.run(&["eval", "cases.jsonl"]).exits(2).err,
        "cases.jsonl:3: there is no skill named `read_fil`; did you mean",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn with_a_model_its_choices_are_measured_and_nothing_is_written() {
    let site = Site::new();
    let reply = |request: &Value, _| match request["messages"][1]["content"].as_str().unwrap() {
        _ if !results(request).is_empty() => saying("Done."),
        "save a file" => calling(&[("write_file", json!({"path": "a", "content": "x"}))]),
        "which weekday is it" => calling(&[("date_format", json!({"day": 1}))]),
        _ => calling(&[("list_files", json!({}))]),
    };
    model(
        site.write("cases.yaml", CASES),
        "dirs: {workspace: ../workspace}\napprovals: {write_file: allow}",
        reply,
    )
    .await;
    let report = site.run(&["eval", "cases.yaml", "--json", "--yes"]).exits(0).json();
    let expected = json!({"recall": 67.0, "choice_accuracy": 67.0, "false_triggers": 100.0, "argument_validity": 67.0, "task_completion": 33.0});
    assert_eq!(percent(&report["overall"]), expected);
    assert_eq!(percent(&report["skills"]["date_format"])["argument_validity"], 0.0);
    assert_eq!(report["confusions"][1], json!({"expected": "read_file", "chosen": "list_files", "count": 1}));
    assert!(!site.path("workspace/a").exists());
}
