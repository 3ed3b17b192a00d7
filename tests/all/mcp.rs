//! `skillcell mcp`, message by message. tests/clients has the official SDKs and the conformance suite.

use crate::support::daemon::{ADMIN, Answer, CALLER, Daemon, Mcp};
use crate::support::*;

const OLD: &str = "2025-06-18";
const NEW: &str = "2026-07-28";

fn start(site: &Site, revision: &str, capabilities: Value) -> Mcp {
    Mcp::start(
        site.command(&["mcp", "--skills", "skills", "--dir", "workspace=workspace"])
            .env("SKILLCELL_LOG", "trace"),
        revision,
        capabilities,
    )
}

fn write(name: &str) -> Value {
    json!({"name": "write_file", "arguments": {"path": name, "content": "x", "append": true}})
}

fn tools(mcp: &mut Mcp) -> Vec<Value> {
    mcp.request("tools/list", json!({}))["result"]["tools"].as_array().unwrap().clone()
}

#[test]
fn every_sort_of_result_is_valid_under_old_and_new_revisions() {
    let site = Site::new();
    site.probe("probe", "").probe("list", "input_schema: {type: array}");
    for revision in ["2024-11-05", OLD, NEW] {
        let mut mcp = start(&site, revision, json!({}));
        assert_eq!(mcp.call("probe", json!({"op": "return", "value": "a\nb"}))["content"][0]["text"], "a\nb");
        for value in [json!({"a": 1}), json!(7), json!([1, 2])] {
            let result = mcp.call("probe", json!({"op": "return", "value": value}));
            assert_eq!(
                (&result["isError"], &result["content"][0]["text"]),
                (&json!(false), &json!(value.to_string()))
            );
            assert_eq!(
                result.get("structuredContent"),
                (revision == NEW || value.is_object()).then_some(&value)
            );
        }
        let image = json!([{"type": "image", "data": "aGk=", "mimeType": "image/png"}]);
        assert_eq!(mcp.call("probe", json!({"op": "return", "value": {"content": image}}))["content"], image);
        for (tool, arguments, text) in [
            ("probe", json!({"op": "raise"}), "boom"),
            ("read_file", json!({}), "/path: it is required"),
            ("list", json!({"input": []}), "no such op"),
        ] {
            let failed = mcp.call(tool, arguments);
            assert_eq!((&failed["isError"], failed.get("structuredContent")), (&json!(true), None));
            has(failed["content"][0]["text"].as_str().unwrap(), text);
        }
        has(
            mcp.request("tools/call", json!({"name": "prob"}))["error"]["message"].as_str().unwrap(),
            "did you mean `probe`?",
        );
        for text in ["no newline", "a line\n"] {
            has(
                mcp.call("probe", json!({"op": "print", "count": 1, "text": text}))["_meta"].to_string(),
                text.trim(),
            );
        }
    }
}

#[test]
fn annotations_come_from_derived_effects_and_a_large_catalogue_is_searched() {
    let site = Site::new();
    let listed = tools(&mut start(&site, OLD, json!({})));
    let hints = |name: &str| listed.iter().find(|tool| tool["name"] == name).unwrap()["annotations"].clone();
    assert_eq!(
        hints("http_get"),
        json!({"readOnlyHint": true, "destructiveHint": false, "idempotentHint": true, "openWorldHint": true})
    );
    assert_eq!(
        hints("write_file"),
        json!({"readOnlyHint": false, "destructiveHint": true, "idempotentHint": false, "openWorldHint": false})
    );

    let mut mcp =
        start(site.config("server: {max_listed_tools: 5}").write("workspace/a", "1\n2\n"), NEW, json!({}));
    assert_eq!(
        tools(&mut mcp).iter().map(|tool| &tool["name"]).collect::<Vec<_>>(),
        ["find_skills", "call_skill"]
    );
    let found =
        mcp.call("find_skills", json!({"query": "count lines"}))["structuredContent"]["skills"][0].clone();
    assert_eq!(found["input_schema"]["required"], json!(["path"]));
    assert_eq!(
        mcp.call("call_skill", json!({"name": found["name"], "input": {"path": "a"}}))["structuredContent"]["lines"],
        2
    );
}

#[test]
fn tools_are_listed_before_anything_is_compiled() {
    let site = Site::new();
    std::fs::remove_file(site.path("home/cache")).unwrap();
    for index in 0..50 {
        let module = format!(
            r#"(module (memory (export "memory") 40) (data (i32.const 0) "{index}{}") (func (export "_start")))"#,
            "x".repeat(1 << 20)
        );
        site.wat(&format!("large_{index:02}"), &module);
    }
    let mut mcp = Mcp::start(&mut site.command(&["mcp", "--no-standard-skills"]), OLD, json!({}));
    assert_eq!(tools(&mut mcp).len(), 50);
    assert!(site.path("home/cache/compiled").read_dir().map_or(0, Iterator::count) < 25);
    assert_eq!(mcp.call("large_49", json!({}))["isError"], false);
}

#[tokio::test]
async fn progress_is_reported_and_cancelling_ends_the_cell() {
    let site = Site::new();
    let mut mcp = start(
        site.probe(
            "probe",
            "constraints: {timeout_ms: 600000, quota: {fuel: 1000000000000000, cpu_ms: 600000}}",
        ),
        OLD,
        json!({}),
    );
    let steps: Vec<_> =
        [1, 1, 2].iter().map(|done| json!({"op": "progress", "done": done, "total": 2})).collect();
    mcp.request("tools/call", json!({"name": "probe", "arguments": {"op": "steps", "steps": steps}, "_meta": {"progressToken": "p"}}));
    assert_eq!(
        mcp.notices.iter().filter_map(|notice| notice["params"]["progress"].as_f64()).collect::<Vec<_>>(),
        [1.0, 2.0]
    );
    for _ in 0..2 {
        let id = mcp.send("tools/call", json!({"name": "probe", "arguments": {"op": "steps", "steps": [{"op": "write", "path": "/tmp/a"}, {"op": "spin"}]}}));
        until(async || !site.tmp_entries().is_empty()).await;
        mcp.write(
            json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}),
        );
        until(async || site.tmp_entries().is_empty()).await;
        assert_eq!(mcp.call("probe", json!({"op": "echo"}))["isError"], false);
    }
}

#[test]
fn a_changed_catalogue_is_announced() {
    for revision in [OLD, NEW] {
        let site = Site::new();
        let mut mcp = start(&site, revision, json!({}));
        let before = tools(&mut mcp).len();
        if revision == NEW {
            mcp.send("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
            mcp.read();
        }
        site.bare("word_count", "word_count");
        assert_eq!(mcp.read()["method"], "notifications/tools/list_changed");
        assert_eq!(tools(&mut mcp).len(), before + 1);
    }
}

#[test]
fn an_old_client_is_asked_for_approval_only_if_it_can_be() {
    let site = Site::new();
    let pending = start(&site, OLD, json!({})).request("tools/call", write("a"));
    has(pending["result"]["content"][0]["text"].as_str().unwrap(), "skillcell approve");
    let mut mcp = start(&site, OLD, json!({"elicitation": {}}));
    for (action, is_refused) in [("decline", true), ("cancel", true), ("accept", false)] {
        let question = mcp.request("tools/call", write("a"));
        has(question["params"]["message"].as_str().unwrap(), r#""path": "a""#);
        assert!(!site.path("workspace/a").exists());
        mcp.write(
            json!({"jsonrpc": "2.0", "id": question["id"], "result": {"action": action, "content": {}}}),
        );
        assert_eq!(mcp.receive()["result"]["isError"], is_refused);
    }
    assert_eq!(site.read("workspace/a"), "x");
}

#[test]
fn approval_state_cannot_be_forged_moved_or_used_twice() {
    let site = Site::new();
    let mut mcp = start(&site, NEW, json!({"elicitation": {"form": {}}}));
    let asked = mcp.request("tools/call", write("a"))["result"].take();
    assert_eq!(asked["resultType"], "input_required");
    let mut answer = |mut call: Value, state: &str| {
        (call["requestState"], call["inputResponses"]) =
            (json!(state), json!({"approval": {"action": "accept", "content": {}}}));
        mcp.request("tools/call", call)
    };
    let state = asked["requestState"].as_str().unwrap();
    assert!(answer(write("a"), &state.replacen('.', ".A", 1))["error"].is_object());
    assert!(answer(json!({"name": "read_file"}), state)["error"].is_object());
    assert_eq!(answer(write("swapped"), state)["result"]["isError"], false);
    assert_eq!(
        answer(write("a"), state)["result"]["structuredContent"]["created"],
        true,
        "the first result again"
    );
    assert_eq!((site.read("workspace/a"), site.path("workspace/swapped").exists()), ("x".into(), false));
}

#[tokio::test]
async fn over_http_only_a_token_that_approves_is_asked() {
    let site = Site::new();
    let daemon = Daemon::start(&site);
    let mut params = write("a");
    params["_meta"] = json!({"io.modelcontextprotocol/protocolVersion": NEW, "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}}});
    for (token, part) in [(CALLER, "skillcell approve"), (ADMIN, "input_required")] {
        let request = daemon
            .request(reqwest::Method::POST, "/mcp", token)
            .json(&json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}));
        let headers = [
            ("accept", "application/json, text/event-stream"),
            ("mcp-protocol-version", NEW),
            ("mcp-method", "tools/call"),
            ("mcp-name", "write_file"),
        ];
        has(
            Answer::to(
                headers.into_iter().fold(request, |request, (name, value)| request.header(name, value)),
            )
            .await
            .is(200)
            .to_string(),
            part,
        );
    }
}

#[tokio::test]
async fn a_long_call_becomes_a_task() {
    let site = Site::new();
    let mut mcp = start(
        site.probe("probe", "").config("server: {background_after_ms: 20}"),
        NEW,
        json!({"extensions": {"io.modelcontextprotocol/tasks": {}}}),
    );
    let [short, endless] = [300, 3_600_000]
        .map(|ms| json!({"taskId": mcp.call("probe", json!({"op": "sleep", "ms": ms}))["taskId"]}));
    mcp.request("tasks/cancel", endless.clone());
    until(async || mcp.request("tasks/get", endless.clone())["result"]["status"] == "cancelled").await;
    until(async || {
        mcp.request("tasks/get", short.clone())["result"]["result"]["structuredContent"] == json!({})
    })
    .await;
}

#[test]
fn agent_skills_folders_are_served_through_the_skills_extension() {
    let site = Site::new();
    let mut mcp = start(
        site.write("skills/word-tools/SKILL.md", crate::python::SKILL_MD)
            .write("skills/word-tools/assets/a b.bin", [0xFF]),
        NEW,
        json!({}),
    );
    let skill = mcp.request("skills/list", json!({}))["result"]["skills"][0].take();
    assert_eq!(
        json!([skill["uri"], skill["frontmatter"]["license"]]),
        json!(["skill://word-tools/SKILL.md", "MIT"])
    );
    let mut read = |uri: &Value| mcp.request("resources/read", json!({"uri": uri}));
    assert_eq!(read(&skill["uri"])["result"]["contents"][0]["text"], crate::python::SKILL_MD);
    assert_eq!(read(&skill["resources"][1]["uri"])["result"]["contents"][0]["blob"], "/w==");
    assert!(read(&json!("skill://word-tools/../../home/config.yaml"))["error"].is_object());
}

#[test]
fn a_bad_line_gets_an_error_and_the_next_works() {
    let site = Site::new();
    let mut mcp = start(site.config("server: {max_body_kb: 1}"), OLD, json!({}));
    mcp.write("{not json");
    assert_eq!(mcp.receive()["error"]["code"], -32700);
    let id = mcp.send("tools/call", json!({"name": "regex_match", "arguments": {"text": "x".repeat(5000)}}));
    let refused = mcp.receive();
    assert_eq!((&refused["id"], &refused["error"]["code"]), (&json!(id), &json!(-32600)));
    assert_eq!(mcp.call("date_format", json!({}))["isError"], false);
    drop(mcp.process.0.stdin.take());
    assert!(mcp.process.0.wait().unwrap().success());
}

#[test]
fn the_printed_config_works_from_any_folder() {
    let site = Site::new();
    site.bare("word_count", "word_count").write("workspace/a", "1\n");
    let server = site.run(&["mcp", "--print-config", "--dir", "workspace=workspace"]).exits(0).json()["mcpServers"]["skillcell"].take();
    let mut command = std::process::Command::new(server["command"].as_str().unwrap());
    command
        .args(server["args"].as_array().unwrap().iter().filter_map(Value::as_str))
        .env_clear()
        .env("SKILLCELL_HOME", server["env"]["SKILLCELL_HOME"].as_str().unwrap());
    let mut mcp = Mcp::start(command.current_dir("/"), OLD, json!({}));
    assert_eq!(mcp.call("word_count", json!({"text": "a b"}))["structuredContent"]["words"], 2);
    assert_eq!(mcp.call("read_file_stats", json!({"path": "a"}))["structuredContent"]["lines"], 1);
}
