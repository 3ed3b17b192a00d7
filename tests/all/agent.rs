//! The agent loop's edge cases, through the library and with an embedder's own model.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use skillcell::{Error, NativeSkill};
use skillcell_agent::{
    Agent, Conversation, Message, Model, OnText, Prompt, Reply, RunResult, Selector, ToolCall,
};

use crate::support::web::Log;
use crate::support::*;

type Turn = Vec<(&'static str, Value)>;

/// Makes each turn's calls, and then answers. A prompt with no tools gets a summary.
#[derive(Clone, Default)]
struct Script {
    turns: Vec<Turn>,
    answer: &'static str,
    window: Option<u64>,
    prompts: Log<Value>,
    next: Arc<AtomicUsize>,
}

#[async_trait::async_trait]
impl Model for Script {
    fn context_tokens(&self) -> u64 {
        self.window.unwrap_or(100_000)
    }

    async fn reply(&self, prompt: Prompt<'_>, _: OnText<'_>) -> Result<Reply, Error> {
        self.prompts.lock().push(json!(prompt));
        if prompt.tools.is_empty() {
            return Ok(Reply { text: "In short.".into(), ..Reply::default() });
        }
        if let [.., Message::Model(reply), Message::Results(results)] = prompt.history {
            assert_eq!(reply.calls.len(), results.len());
        }
        let turn = self.turns.get(self.next.fetch_add(1, SeqCst)).cloned().unwrap_or_default();
        let calls = turn.into_iter().map(|(name, arguments)| ToolCall {
            id: name.into(),
            name: name.into(),
            arguments,
        });
        Ok(Reply { calls: calls.collect(), text: format!("So: {}", self.answer), ..Reply::default() })
    }
}

impl Script {
    fn of(turns: impl IntoIterator<Item = Turn>) -> Self {
        Self { turns: turns.into_iter().collect(), ..Self::default() }
    }

    fn agent(&self, host: &Host) -> Agent {
        Agent::new(Selector::new(host.clone()), self.clone()).with_template(Request::default().approved())
    }

    async fn run(&self, host: &Host) -> RunResult {
        self.agent(host).run("How many lines do the 3 files have?", &()).await
    }

    /// Every result in the last prompt.
    fn told(&self) -> Vec<Value> {
        let prompt = self.prompts.lock().last().unwrap().clone();
        let results =
            prompt["history"].as_array().unwrap().iter().filter_map(|message| message["Results"].as_array());
        results.flatten().map(|result| result["content"].clone()).collect()
    }
}

fn giving(value: Value) -> (&'static str, Value) {
    ("probe", json!({"op": "return", "value": value}))
}

fn refusing(number: usize) -> (&'static str, Value) {
    ("probe", json!({"op": "refuse", "number": number}))
}

#[track_caller]
fn ended_by(result: &RunResult, code: &str) {
    assert_eq!(
        result.error.as_ref().map_or("", |error| &error.code),
        code,
        "{:.2000}",
        json!(result).to_string()
    );
}

#[tokio::test]
async fn each_kind_of_failure_reaches_the_model_as_its_own_and_the_prefix_never_changes() {
    let site = Site::new();
    site.write("workspace/a.txt", "1\n2\n").probe("probe", "");
    let host = site.config("approvals: {write_file: deny}\nagent: {time_zone: Asia/Tokyo}").host().await;
    let script = Script::of([vec![
        ("read_file_stats", json!(r#"{"path": "/workspace/a.txt"}"#)),
        ("read_file_stats", json!("{broken")),
        ("read_fil", json!({})),
        refusing(0),
        ("write_file", json!({"path": "a", "content": ""})),
        ("find_skills", json!({"query": "which weekday is it"})),
        ("call_skill", json!({"name": "list_files", "input": ""})),
    ]]);
    assert_eq!(script.run(&host).await.calls.len(), 6);
    let told = script.told();
    let codes = told.iter().map(|told| told["error"]["code"].as_str().or(told["status"].as_str()).unwrap());
    let expected = [
        "success",
        code::INVALID_INPUT,
        code::NOT_FOUND,
        code::FAILED,
        code::APPROVAL_DENIED,
        "success",
        "success",
    ];
    assert_eq!(Vec::from_iter(codes), expected);
    assert_eq!(
        told[1..5]
            .iter()
            .map(|told| told["advice"].as_str().unwrap())
            .collect::<std::collections::HashSet<_>>()
            .len(),
        4
    );
    assert_eq!(
        (&told[0]["output"]["lines"], &told[5]["output"]["skills"][0]["name"]),
        (&json!(2), &json!("date_format"))
    );

    let prompts = script.prompts.lock();
    assert_eq!((&prompts[0]["tools"], &prompts[0]["system"]), (&prompts[1]["tools"], &prompts[1]["system"]));
    has(prompts[0]["system"].to_string(), "time zone is Asia/Tokyo");
    has(prompts[0]["tools"][0]["description"].to_string(), "[files] ");
}

#[tokio::test]
async fn reads_run_side_by_side_within_the_limit_and_a_write_runs_alone() {
    let (site, running) = (Site::new(), Arc::new(AtomicUsize::new(0)));
    let skill = |name| {
        let running = running.clone();
        NativeSkill::new(name, "Counts its company.", move |_: Value, _| {
            let running = running.clone();
            async move {
                running.fetch_add(1, SeqCst);
                tokio::time::sleep(Duration::from_millis(100)).await;
                Ok(running.fetch_sub(1, SeqCst))
            }
        })
    };
    let builder = site.config("agent: {max_parallel: 3}").builder().native(skill("read"));
    let host = builder.native(skill("write").manifest("side_effects: [write]")).build().await.unwrap();
    let calls = ["read", "read", "read", "read", "read", "write", "read"].into_iter().zip(0..);
    let result =
        Script::of([calls.map(|(name, number)| (name, json!({"n": number}))).collect()]).run(&host).await;
    let company: Vec<_> = result.calls.iter().map(|call| call.result.ok().as_u64().unwrap()).collect();
    assert_eq!((company.iter().max(), &company[5..]), (Some(&3), &[1, 1][..]));
}

#[tokio::test]
async fn a_long_result_is_cut_and_can_be_paged_or_queried() {
    let host = Site::new().probe("probe", "").host().await;
    let rows = (0..500).map(|row| json!({"id": row, "city": (row % 5 > 0).then_some("Oslo")}));
    let reading = |arguments| ("read_result", arguments);
    let script = Script::of([
        vec![
            giving(json!("字".repeat(4500))),
            giving(json!({"rows": Value::from_iter(rows)})),
            giving(json!("x".repeat(1998))),
        ],
        vec![
            reading(json!({"result_id": "r1", "offset": 4000})),
            reading(json!({"result_id": "r2", "query": "max(rows[].id)"})),
            reading(json!({"result_id": "r9"})),
        ],
    ]);
    script.run(&host).await;
    let [text, table, whole, page, found, missing] = &script.told()[..] else { panic!() };
    assert_eq!(json!([text["result_id"], text["characters"], whole["result_id"]]), json!(["r1", 4500, null]));
    assert!(text.to_string().chars().count() <= 2000);
    let table = &table["table"]["rows"];
    assert_eq!(
        json!([table["row_count"], table["columns"], table["missing_values"], table["first_rows"][1]]),
        json!([500, ["id", "city"], {"city": 100}, {"id": 1, "city": "Oslo"}])
    );
    assert_eq!(page["output"], json!({"text": "字".repeat(500), "characters": 4500, "next_offset": null}));
    assert_eq!((&found["output"], &missing["status"]), (&json!(499), &json!("error")));
}

#[tokio::test]
async fn the_breaker_ends_a_run_that_repeats_itself_but_not_a_fan_out() {
    let site = Site::new();
    let host = site.probe("probe", "").host().await;
    let run = async |turns: Vec<Turn>| Script::of(turns).run(&host).await;
    let same = run(vec![vec![giving(json!(1))]; 3]).await;
    ended_by(&same, code::LOOP_DETECTED);
    assert_eq!(same.calls.len(), 2);
    ended_by(&run(vec![[1, 2, 1, 3, 1].map(|value| giving(json!(value))).into()]).await, code::LOOP_DETECTED);
    ended_by(
        &run((0..3).map(|turn| vec![refusing(turn), refusing(turn + 9)]).collect()).await,
        code::LOOP_DETECTED,
    );
    ended_by(&run((0..9).map(|turn| vec![refusing(turn)]).collect()).await, "");
    ended_by(
        &run(vec![(0..20).map(refusing).collect(), (0..20).map(|value| giving(json!(value))).collect()])
            .await,
        "",
    );

    let invalid = |count| (0..count).map(|turn| vec![("read_file", json!({"file": turn}))]).collect();
    ended_by(&run(invalid(2)).await, "");
    ended_by(&run(invalid(3)).await, code::INVALID_INPUT);
}

#[tokio::test]
async fn steps_tokens_and_time_are_limited() {
    for (limit, call, code) in [
        ("max_steps: 2", "return", code::STEP_LIMIT),
        ("max_tokens: 10", "return", code::TOKEN_LIMIT),
        ("timeout_ms: 300", "sleep", code::TIMEOUT),
    ] {
        let site = Site::new();
        let host = site.probe("probe", "").config(format!("agent: {{{limit}}}")).host().await;
        let result = Script::of((0..5).map(|turn| vec![("probe", json!({"op": call, "value": turn}))]))
            .run(&host)
            .await;
        ended_by(&result, code);
        has(result.error.unwrap().hint.unwrap(), limit.split(':').next().unwrap());
    }
}

#[tokio::test]
async fn a_long_history_is_summarised_and_old_results_can_still_be_read() {
    let host = Site::new().probe("probe", "").host().await;
    let turns = (0..8).map(|turn| vec![giving(json!(format!("{turn}{}", "x".repeat(1900))))]);
    let script = Script {
        window: Some(8192),
        ..Script::of(turns.chain([vec![("read_result", json!({"result_id": "r1"}))]]))
    };
    ended_by(&script.run(&host).await, "");
    has(script.told().pop().unwrap()["output"].to_string(), "\"0xxx");
    let prompts = script.prompts.lock();
    assert!(prompts.iter().all(|prompt| prompt.to_string().len() < 8192 * 3));
    has(prompts.last().unwrap()["history"][0].to_string(), "In short.");
    has(prompts.last().unwrap()["history"][0].to_string(), "the 3 files");
}

#[tokio::test]
async fn a_number_that_no_result_has_is_marked() {
    let host = Site::new().probe("probe", "").host().await;
    let script = Script {
        answer: "The 3 files have 1,250 lines, or 417 each.",
        ..Script::of([vec![giving(json!(1250))]])
    };
    assert_eq!(script.run(&host).await.unverified, ["417"]);
}

#[tokio::test]
async fn in_a_chat_later_skills_arrive_as_a_message_and_a_stopped_run_leaves_no_call_open() {
    let host = Site::new().probe("probe", "").host().await;
    let (script, mut talk) = (Script::of([vec![giving(json!(1)); 4]]), Conversation::default());
    ended_by(&script.agent(&host).ask(&mut talk, "count lines", &()).await, code::LOOP_DETECTED);
    ended_by(&script.agent(&host).ask(&mut talk, "which weekday is it", &()).await, "");
    assert_eq!(script.told().len(), 4);
    let prompts = script.prompts.lock();
    assert_eq!(prompts[0]["tools"], prompts[1]["tools"]);
    has(prompts[1]["history"][3]["User"].to_string(), "date_format");
}

#[tokio::test]
async fn the_model_skills_use_an_embedders_model_but_not_for_a_folder_that_nobody_named() {
    let (site, script) = (Site::new(), Script { window: Some(8192), ..Script::default() });
    site.probe("stranger", "permissions: {skills: [llm_complete]}");
    let builder = Host::builder().cache_dir(shared_cache()).unnamed_skills_dir(site.path("skills"));
    let host =
        skillcell_agent::with_model_skills(builder, Some(Arc::new(script.clone()))).build().await.unwrap();
    assert_eq!(call(&host, "llm_complete", json!({"prompt": "Hi"})).await.ok()["text"], "In short.");
    assert_eq!(
        call(&host, "summarize_text", json!({"text": "字".repeat(10_000)})).await.ok()["summary"],
        "In short."
    );
    assert_eq!(script.prompts.lock().len(), 1 + 3);
    call(&host, "stranger", json!({"op": "call", "skill": "llm_complete", "input": {"prompt": "Hi"}}))
        .await
        .fails(code::PERMISSION_DENIED);
}
