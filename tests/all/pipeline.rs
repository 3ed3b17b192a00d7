//! The steps that every call passes through.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use futures_util::future::join_all;
use skillcell::{Caller, Error, NativeSkill};

use crate::support::*;

const FORM: &str = "input_schema:
  type: object
  additionalProperties: false
  properties:
    op: {type: string, default: input}
    n: {type: integer}
    x: {type: number}
    discount_percent: {type: number, description: From 0 to 100.}
    flag: {type: boolean}
    day: {type: string, format: date}
    list: {type: array, items: {type: integer}}
    nested: {type: object, properties: {size: {type: integer, default: 3}}}
    text: {type: string}
    pin: {type: string, maxLength: 4, sensitive: true}
    user_id: {type: string, injected: true}";

fn nested(skill: &str, input: Value) -> Value {
    json!({"op": "call", "skill": skill, "input": input})
}

/// A native skill that waits a moment, and returns the most calls of it that have overlapped.
fn overlap(name: &str, keys: &str) -> NativeSkill {
    let counts = Arc::new([AtomicU32::new(0), AtomicU32::new(0)]);
    let count = move |_: Value, _| {
        let counts = counts.clone();
        async move {
            counts[1].fetch_max(counts[0].fetch_add(1, SeqCst) + 1, SeqCst);
            tokio::time::sleep(Duration::from_millis(5)).await;
            counts[0].fetch_sub(1, SeqCst);
            Ok(counts[1].load(SeqCst))
        }
    };
    NativeSkill::new(name, "Counts.", count).manifest(keys)
}

#[tokio::test]
async fn input_with_one_meaning_is_converted_and_other_input_is_refused_by_field() {
    let site = Site::new();
    let host = site.probe("form", FORM).host().await;
    let hashes = "e3b0c44298fc1c149afbf4c8996fb924 aGVsbG8gd29ybGQ= 00123 1,200";
    for (field, given, meant) in [
        ("n", json!("120"), json!(120)),
        ("n", json!(2.0), json!(2)),
        ("n", json!("1,200"), json!(1200)),
        ("n", json!("9007199254740993"), json!(9_007_199_254_740_993_u64)),
        ("x", json!("¥1,200.50"), json!(1200.5)),
        ("x", json!("15%"), json!(0.15)),
        ("discount_percent", json!("15%"), json!(15)),
        ("flag", json!("True"), json!(true)),
        ("day", json!("2027年3月1日"), json!("2027-03-01")),
        ("list", json!("[1, \"2\"]"), json!([1, 2])),
        ("nested", json!("{}"), json!({"size": 3})),
        ("n", json!(null), json!(null)),
    ] {
        let result = call(&host, "form", json!({field: given, "text": hashes})).await;
        assert_eq!((&result.ok()[field], &result.ok()["text"]), (&meant, &json!(hashes)), "{given}");
    }
    for no_arguments in [json!(""), json!(null), json!("{}")] {
        assert_eq!(call(&host, "form", no_arguments).await.ok(), &json!({"op": "input"}));
    }
    for (field, given, reason) in [
        ("x", "1,2", "unclear"),
        ("day", "03/04/2026", "unclear"),
        ("n", "1.5", "integer"),
        ("txet", "a", "did you mean `text`"),
    ] {
        let error = call(&host, "form", json!({field: given})).await.fails(code::INVALID_INPUT).clone();
        assert_eq!(error.fields[0].field, format!("/{field}"));
        has(&error.fields[0].reason, reason);
    }
    let secret = call(&host, "form", json!({"pin": "12345678"})).await;
    assert!(!json!(secret.fails(code::INVALID_INPUT)).to_string().contains("12345678"));
}

#[tokio::test]
async fn input_past_a_limit_is_refused_and_input_below_it_works() {
    let site = Site::new();
    let host = site.probe("probe", "").host().await;
    let rows = json!((0..60_000).map(|id| json!({"id": id, "name": "名前 and a longer text to fill the row", "tags": ["a", "b"], "ratio": 0.5})).collect::<Vec<_>>());
    assert!(rows.to_string().len() > 5_000_000);
    assert!(call(&host, "probe", json!({"op": "echo", "value": rows})).await.ok()["value"] == rows);
    has(
        &call(&host, "probe", json!({"text": "x".repeat(17 << 20)})).await.fails(code::INVALID_INPUT).message,
        "16384 KiB",
    );
    has(
        &call(&host, "probe", (0..200).fold(json!(1), |inner, _| json!([inner])))
            .await
            .fails(code::INVALID_INPUT)
            .message,
        "nested",
    );
}

#[tokio::test]
async fn context_is_injected_hidden_and_cannot_be_overridden() {
    let site = Site::new();
    site.probe("form", FORM)
        .probe("parent", "permissions: {skills: [form]}")
        .probe("strict", format!("{FORM}\n  required: [user_id]"));
    let host = site.host().await;
    let as_kim =
        async |skill, input| host.request(Request::new(skill, input).with_context("user_id", "kim")).await;
    for forged in [json!({"user_id": "admin"}), json!(r#"{"user_id": "admin"}"#)] {
        assert_eq!(as_kim("form", forged.clone()).await.ok()["user_id"], "kim");
        assert_eq!(as_kim("parent", nested("form", forged.clone())).await.ok()["output"]["user_id"], "kim");
        assert_eq!(call(&host, "form", forged.clone()).await.ok()["user_id"], Value::Null);
        has(
            call(&host, "strict", forged).await.fails(code::INVALID_INPUT).hint.as_ref().unwrap(),
            "--context user_id=",
        );
    }
    assert!(
        !host
            .catalog()
            .resolve("strict", &Caller::default())
            .unwrap()
            .input_schema()
            .to_string()
            .contains("user_id")
    );
}

#[tokio::test]
async fn output_is_validated() {
    let site = Site::new();
    let host = site.probe("probe", "output_schema: {type: object, properties: {n: {type: integer}, status: {}}}\nnon_null_fields: [status]").host().await;
    let returning = async |value| call(&host, "probe", json!({"op": "return", "value": value})).await;
    returning(json!({"n": 1, "status": "sent"})).await.ok();
    assert_eq!(
        returning(json!({"n": "1", "status": "sent"})).await.fails(code::INVALID_OUTPUT).fields[0].field,
        "/n"
    );
    assert_eq!(
        returning(json!({"status": null})).await.fails(code::INVALID_OUTPUT).fields[0].field,
        "/status"
    );
}

#[tokio::test]
async fn a_skill_raises_only_its_declared_codes_which_may_have_a_stand_in() {
    let site = Site::new();
    site.probe("probe", "error_codes: [{code: BUSI_REFUSED}, {code: BUSI_EMPTY, fallback: {items: []}}, {code: BUSI_FULL, on_error: backup}]");
    let backup = NativeSkill::new("backup", "Stands in.", |input: Value, _| async move {
        Ok(json!({"instead_of": input["code"]}))
    });
    let host = site.builder().native(backup).build().await.unwrap();
    let raise = async |code| call(&host, "probe", json!({"op": "refuse", "code": code})).await;
    assert_eq!(
        raise("BUSI_REFUSED").await.fails("BUSI_REFUSED").details.as_deref(),
        Some(&json!({"why": "test"}))
    );
    for forged in ["BUSI_OTHER", code::OVERLOADED, code::TIMEOUT, code::APPROVAL_DENIED] {
        has(&raise(forged).await.fails(code::FAILED).message, forged);
    }
    assert_eq!(raise("BUSI_EMPTY").await.ok(), &json!({"items": []}));
    assert_eq!(raise("BUSI_FULL").await.ok(), &json!({"instead_of": "BUSI_FULL"}));
}

#[tokio::test]
async fn only_infra_errors_are_retried_and_a_write_only_if_it_is_idempotent() {
    let (site, retry) =
        (Site::new(), "constraints: {retry: {max_attempts: 3, backoff: exponential, delay_ms: 20}}");
    site.probe("reader", retry).probe("writer", format!("{retry}\nside_effects: [write]"));
    site.probe("careful", format!("{retry}\nside_effects: {{writes: true, idempotent: true}}"));
    site.probe(
        "parent",
        format!("{retry}\nside_effects: {{idempotent: true}}\npermissions: {{skills: [writer]}}"),
    );
    let host = site.host().await;
    let third_time = call(&host, "reader", json!({"op": "flaky", "count": 3})).await;
    assert_eq!(third_time.ok(), 3, "each attempt sees the last one's checkpoint");
    assert!(third_time.usage.duration_ms >= 60.0, "it pauses for 20 ms and then 40");
    assert_eq!(call(&host, "reader", json!({"op": "raise"})).await.usage.attempts, 1);
    for (skill, attempts) in [("reader", 3), ("careful", 3), ("writer", 1), ("parent", 1)] {
        let result = call(&host, skill, json!({"op": "flaky"})).await;
        assert_eq!(
            (&*result.fails(code::UNAVAILABLE).code, result.usage.attempts),
            (code::UNAVAILABLE, attempts),
            "{skill}"
        );
    }
}

#[tokio::test]
async fn effects_are_derived_and_not_believed() {
    let site = Site::new();
    for (name, keys) in [
        ("folder", "permissions: {dirs: {workspace: write}}"),
        ("post", "permissions: {network: [{url: a.example, methods: [POST]}]}"),
        ("caller", "permissions: {skills: [folder]}"),
        ("grandparent", "permissions: {skills: [caller, grandparent]}"),
        ("handler", "error_codes: [{code: BUSI_X, on_error: post}]"),
        ("reader", "permissions: {dirs: {workspace: read}, network: [a.example], skills: [read_file]}"),
    ] {
        site.probe(name, format!("side_effects: [read_only]\n{keys}"));
    }
    let host = site.host().await;
    for name in ["folder", "post", "caller", "grandparent", "handler", "reader"] {
        let status = host.request(Request::new(name, json!({"op": "echo"}))).await.status;
        assert_eq!(status, if name == "reader" { Status::Success } else { Status::Pending }, "{name}");
    }
}

#[tokio::test]
async fn a_nested_call_gets_the_denials_and_approvals_of_a_direct_one() {
    let site = Site::new();
    site.probe("parent", "permissions: {skills: [write_file, read_file]}").write("workspace/a", "text");
    let (write, read) = (
        nested("write_file", json!({"path": "b", "content": "x"})),
        nested("read_file", json!({"path": "a"})),
    );
    let unlisted = call(&site.host().await, "parent", nested("list_files", json!({}))).await;
    assert_eq!(quoted(unlisted.fails(code::PERMISSION_DENIED).hint.as_ref().unwrap(), 0), "list_files");
    call(&site.host().await, "parent", nested("read_file", json!({}))).await.fails(code::INVALID_INPUT);

    call(&site.config("approvals: {write_file: deny}").host().await, "parent", write.clone())
        .await
        .fails(code::APPROVAL_DENIED);
    let host = site.config("approvals: {parent: allow, write_file: ask}").host().await;
    assert_eq!(host.request(Request::new("parent", write.clone())).await.status, Status::Pending);
    let mut limited = Request::new("parent", read.clone()).approved();
    limited.caller = Caller { name: "crm".into(), skills: Some(["parent".to_owned()].into()) };
    host.request(limited).await.fails(code::PERMISSION_DENIED);
    let narrow = site
        .config("dirs: {workspace: {path: ../workspace, skills: [read_file]}}")
        .builder()
        .bundled(skillcell_standard::SKILLS)
        .build()
        .await
        .unwrap();
    call(&narrow, "read_file", json!({"path": "a"})).await.ok();
    call(&narrow, "parent", read).await.fails(code::PERMISSION_DENIED);
    assert!(!site.path("workspace/b").exists());

    site.config("approvals: {parent: allow}").host().await.call("parent", write).await.unwrap();
    assert_eq!(site.read("workspace/b"), "x");
}

#[tokio::test]
async fn a_child_spends_its_parents_budget_and_nesting_ends() {
    let site = Site::new();
    site.probe("child", "")
        .probe("thrifty", "permissions: {skills: [child]}\nconstraints: {quota: {fuel: 50000000}}");
    site.probe("hasty", "permissions: {skills: [child]}\nconstraints: {timeout_ms: 2000}");
    site.probe(
        "again",
        "permissions: {skills: [again]}\nconstraints: {max_concurrency: 1}\nside_effects: {lock: one}",
    );
    let host = site.builder().max_concurrent_calls(1).build().await.unwrap();
    let spin = nested("child", json!({"op": "spin", "count": 1_000_000}));
    assert!(call(&host, "thrifty", spin.clone()).await.usage.fuel > 1_000_000);
    call(&host, "thrifty", json!({"op": "steps", "steps": vec![spin; 50]})).await.fails(code::FUEL_EXHAUSTED);
    call(&host, "hasty", nested("child", json!({"op": "sleep"}))).await.fails(code::TIMEOUT);
    assert_eq!(
        call(&host, "hasty", nested("child", json!({"op": "log"}))).await.logs[0].message,
        "child: noted"
    );
    // It would time out instead if a parent's slots or lock kept its child waiting.
    call(&host, "again", json!({"op": "call_again", "skill": "again"})).await.fails(code::LOOP_DETECTED);
}

#[tokio::test]
async fn locks_and_concurrency_limits_hold_and_queues_are_bounded() {
    let skills = [
        ("free", ""),
        ("pair", "constraints: {max_concurrency: 2}"),
        ("locked", "side_effects: {lock: '{{ input.to }}'}"),
    ];
    let host = skills
        .iter()
        .fold(Host::builder(), |builder, (name, keys)| builder.native(overlap(name, keys)))
        .build()
        .await
        .unwrap();
    let most = async |skill, keys: u32| {
        let results = join_all((0..12).map(|index| call(&host, skill, json!({"to": index % keys})))).await;
        results.iter().map(|result| result.ok().as_u64().unwrap()).max().unwrap()
    };
    assert_eq!(
        [most("free", 1).await, most("pair", 1).await, most("locked", 1).await, most("locked", 3).await],
        [12, 2, 1, 3]
    );
    let flood = join_all((0..300).map(|_| call(&host, "pair", json!({})))).await;
    assert_eq!(
        flood
            .iter()
            .filter(|result| result.error.as_ref().is_some_and(|error| error.code == code::OVERLOADED))
            .count(),
        300 - 256 - 2
    );
}

#[tokio::test]
async fn results_are_cached_per_caller_context_and_input_for_their_time() {
    let site = Site::new();
    let host = site
        .probe("long", "constraints: {cache_ttl_ms: 600000}")
        .probe("short", "constraints: {cache_ttl_ms: 1}")
        .host()
        .await;
    let request = |skill| Request::new(skill, json!({"op": "random", "a": 1}));
    let first = host.request(request("long")).await;
    let again = call(&host, "long", json!({"a": 1, "op": "random"})).await;
    assert_eq!((again.ok(), again.usage.attempts), (first.ok(), 0));
    let mut stranger = request("long");
    stranger.caller.name = "crm".into();
    for other in [
        stranger,
        request("long").with_context("user_id", "kim"),
        Request::new("long", json!({"op": "random"})),
    ] {
        assert_ne!(host.request(other).await.ok(), first.ok());
    }
    let brief = host.request(request("short")).await;
    tokio::time::sleep(Duration::from_millis(5)).await;
    assert_ne!(host.request(request("short")).await.ok(), brief.ok());
}

#[tokio::test]
async fn a_native_skill_gets_the_same_checks() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Input {
        n: u8,
    }
    let skill = NativeSkill::new("native", "Misbehaves on request.", |Input { n }, _| async move {
        match n {
            0 => panic!("native boom"),
            1 => std::future::pending().await,
            2 => Err(Error::new(code::INTERNAL, "forged")),
            n => Ok(u32::from(n) * 2),
        }
    });
    let host =
        Host::builder().native(skill.manifest("constraints: {timeout_ms: 100}")).build().await.unwrap();
    assert_eq!(host.call("native", json!({"n": "21"})).await, Ok(json!(42)));
    for (n, code) in [(0, code::CRASHED), (1, code::TIMEOUT), (2, code::FAILED), (256, code::INVALID_INPUT)] {
        call(&host, "native", json!({"n": n})).await.fails(code);
    }
}

#[tokio::test]
async fn a_deep_fault_under_a_recursive_schema_is_refused_without_blowing_up() {
    let site = Site::new();
    let branch = |kind| json!({"properties": {"args": {"type": "array", "items": {"$ref": "#"}}, "kind": {"const": kind}}, "type": "object"});
    let host = site
        .probe(
            "tree",
            format!("input_schema: {}", json!({"oneOf": [branch("and"), branch("or"), {"type": "string"}]})),
        )
        .host()
        .await;
    let deep = (0..12).fold(json!(1.5), |inner, _| json!({"args": [inner], "kind": "and"}));
    has(&call(&host, "tree", deep).await.fails(code::INVALID_INPUT).message, "nested too deeply");
}
