//! Workflows: their order, their checks at load, their limits and their failures.

use std::sync::Arc;
use std::time::Duration;

use skillcell::{Error, NativeSkill};

use crate::support::web::Log;
use crate::support::*;

/// A skill that logs its input, and fails the first `failures` times.
fn noting(name: &'static str, keys: &str, failures: usize, log: &Log<Value>) -> NativeSkill {
    let log = log.clone();
    let note = move |input: Value, _| {
        log.lock().push(json!([name, input]));
        let fails = log.lock().iter().filter(|entry| entry[0] == name).count() <= failures;
        async move { if fails { Err(Error::new(code::UNAVAILABLE, "away")) } else { Ok(json!({"id": name})) } }
    };
    NativeSkill::new(name, "Notes its input.", note).manifest(keys)
}

fn names(log: &Log<Value>) -> String {
    Vec::from_iter(log.lock().drain(..).map(|entry| entry[0].as_str().unwrap().to_owned())).join(" ")
}

#[tokio::test]
async fn steps_get_typed_values_and_a_skipped_one_skips_its_users() {
    let site = Site::new();
    let steps = [
        "{id: text, skill: probe, input: {op: return, value: 'n={{ output.list[1] }} for {{ context.who }}'}}",
        "{id: list, skill: probe, input: {op: return, value: '{{ input.values }}'}}",
        "{id: each, skill: inner, for_each: '{{ output.list }}', when: 'item != `2`', input: {value: ['{{ index }}', '{{ item }}']}}",
        "{id: never, skill: probe, when: input.scan is true, input: {op: raise}}",
        "{id: after, skill: probe, uses: never, input: {op: raise}}",
    ];
    site.probe("probe", "").workflow(
        "inner",
        &["{id: a, skill: probe, input: {op: return, value: '{{ input.value }}'}}"],
        "",
    );
    let host = site
        .workflow(
            "flow",
            &steps,
            "  output: ['{{ output.text }}', '{{ output.each }}', '{{ output.after }}']",
        )
        .host()
        .await;
    let request = Request::new("flow", json!({"values": [1, 2, "{{ input }}"], "scan": false}))
        .with_context("who", "Kim");
    assert_eq!(host.request(request).await.ok(), &json!(["n=2 for Kim", [[0, 1], [2, "{{ input }}"]], null]));
    has(
        &call(&host, "flow", json!({"values": Value::from_iter(0..10_001)}))
            .await
            .fails(code::FAILED)
            .message,
        "step `",
    );
}

#[tokio::test]
async fn independent_steps_run_at_once_and_a_fan_out_is_bounded() {
    let (site, barrier) = (Site::new(), Arc::new(tokio::sync::Barrier::new(3)));
    let meet = NativeSkill::new("meet", "Waits for two others.", move |_: Value, _| {
        let barrier = barrier.clone();
        async move { Ok(barrier.wait().await.is_leader()) }
    });
    site.workflow(
        "flow",
        &["{id: a, skill: meet}", "{id: b, skill: meet, for_each: '{{ input }}', max_items: 2}"],
        "constraints: {timeout_ms: 1000}",
    );
    let host = site.builder().native(meet).build().await.unwrap();
    call(&host, "flow", json!([1, 2])).await.ok();
    has(&call(&host, "flow", json!([1, 2, 3])).await.fails(code::FAILED).message, "`max_items` is 2");
}

#[tokio::test]
async fn one_deadline_and_one_budget_hold_for_the_whole() {
    let site = Site::new();
    let each = "{id: a, skill: probe, for_each: '{{ input }}', input: '{{ item }}'}";
    let limits = "  max_parallel: 1\nconstraints: {timeout_ms: 1000, quota: {fuel: 3000000}}";
    let host = site.probe("probe", "").workflow("flow", &[each], limits).host().await;
    for (step, code, key) in [
        (json!({"op": "spin", "count": 100_000}), code::FUEL_EXHAUSTED, "3000000"),
        (json!({"op": "sleep", "ms": 100}), code::TIMEOUT, "1000 "),
    ] {
        call(&host, "flow", json!([step])).await.ok();
        has(call(&host, "flow", vec![step; 30].into()).await.fails(code).hint.as_ref().unwrap(), key);
    }
}

#[tokio::test]
async fn faults_are_found_at_load_with_their_line_and_the_nearest_name() {
    let find = "{id: find, skill: list_files}";
    let cases = [
        ("{id: b, skill: read_fil}", "no skill named `read_fil`; did you mean `read_file`?"),
        ("{id: b, skill: probe, uses: fnid}", "no step named `fnid`; did you mean `find`?"),
        ("{id: b, skill: probe, input: '{{ output.b }}'}", "cycle: b → b"),
        ("{id: b, skill: flow}", "leads back to this workflow"),
        ("{id: b, skill: probe, input: '{{ ouput.find }}'}", "did you mean `output`?"),
        (
            "{id: b, skill: probe, input: '{{ length(output.find.fils) }}'}",
            "no field named `fils`; did you mean `files`?",
        ),
        (
            "{id: b, skill: probe, for_each: '{{ output.find.files[0:3] }}', input: '{{ item.pth }}'}",
            "did you mean `path`?",
        ),
        ("{id: b, skill: probe, when: lenght(input)}", "did you mean `length`?"),
        ("{id: b, skill: probe, when: input.scna}", "did you mean `scan`?"),
        (
            "{id: b, skill: probe, for_each: '{{ output.find.truncated }}'}",
            "of type boolean, where array is needed",
        ),
        (
            "{id: b, skill: read_file, input: {path: '{{ output.find.files[*].path }}'}}",
            "of type array, where string is needed",
        ),
        ("{id: b, skill: list_files, input: {limit: many}}", "\"many\" can't be \"integer\""),
        ("{id: b, skill: read_file}", "the required field `path` is missing"),
        ("{id: b, skill: list_files, input: {pth: a}}", "did you mean `path`?"),
        ("{id: b, skill: probe, input: {a: {{ input.scan }} }}", ""),
        ("{id: b, skill: probe, wen: input.scan}", "did you mean `when`?"),
        ("{id: b, skill: write_file, for_each: [a], input: {path: a, content: b}}", "can't be undone"),
        (
            "{id: b, skill: read_file, uses: open, input: {path: '{{ output.open.anything[0].at.all }}'}}",
            "loads",
        ),
    ];
    for (step, cause) in cases {
        let site = Site::new();
        let keys = "side_effects: {transactional: true}\ninput_schema: {properties: {scan: {type: boolean}}}";
        let host = site
            .probe("probe", "")
            .workflow("flow", &[find, step, "{id: open, skill: probe}"], keys)
            .host()
            .await;
        let problem =
            host.catalog().problems().find(|problem| problem.file.is_some()).map(ToString::to_string);
        has(problem.as_deref().unwrap_or("skill.yaml:7: loads"), "skill.yaml:7: ");
        has(problem.as_deref().unwrap_or("loads"), cause);
    }
}

#[tokio::test]
async fn a_failure_undoes_finished_writes_last_first_and_says_what_became_of_each() {
    let (site, log) = (Site::new(), Log::default());
    let write = |name, undo: &str| noting(name, &format!("side_effects: {{writes: true{undo}}}"), 0, &log);
    let skills = [
        write("reserve", ", compensate_on_failure: release"),
        write("mail", ""),
        write("pay", ", compensate_on_failure: refund"),
        write("release", ""),
        noting("refund", "side_effects: {writes: true, idempotent: true}", 2, &log),
        write("hold", ", compensate_on_failure: unhold"),
        noting("unhold", "side_effects: [write]", 1, &log),
        noting("ship", "side_effects: [write]", 9, &log),
    ];
    site.workflow("inner", &["{id: r, skill: reserve}", "{id: m, skill: mail, uses: r}"], "");
    site.workflow(
        "order",
        &[
            "{id: a, skill: inner}",
            "{id: p, skill: pay, uses: a, input: {sum: 5}}",
            "{id: s, skill: ship, uses: p}",
            "{id: z, skill: mail, uses: s}",
        ],
        "",
    );
    site.workflow(
        "stuck",
        &["{id: h, skill: hold}", "{id: s, skill: ship, uses: h}"],
        "error_codes: [{code: INFRA_UNAVAILABLE, fallback: later}]",
    );
    let host = skills.into_iter().fold(site.builder(), Builder::native).build().await.unwrap();

    let pending = host.request(Request::new("order", json!({}))).await;
    let job = host.job(pending.job_id.as_ref().unwrap()).await.unwrap();
    has(job.writes.join("\n"), "step `p` (pay) writes, undone by refund");
    let result = host.approve(&job.id).await.unwrap();
    let error = result.fails(code::UNAVAILABLE);
    assert_eq!(error.message, "step `s` (ship) failed: away; undone: p, a/r; kept: a/m");
    assert_eq!(log.lock()[4], json!(["refund", {"input": {"sum": 5}, "output": {"id": "pay"}}]));
    assert_eq!(names(&log), "reserve mail pay ship refund refund refund release");
    host.resume(&job.id, Default::default(), Duration::MAX).await.unwrap().fails(code::UNAVAILABLE);
    assert_eq!(names(&log), "");

    // A compensation that is not idempotent is not sent again by itself, and no fallback hides its failure.
    let result = call(&host, "stuck", json!({})).await;
    has(&result.fails(code::COMPENSATION_FAILED).message, "NOT undone: h, as `unhold` failed");
    assert_eq!(log.lock().len(), 3);
    assert_eq!(
        host.resume(result.job_id.as_ref().unwrap(), Default::default(), Duration::MAX).await.unwrap().ok(),
        "later"
    );
    assert_eq!(names(&log), "hold ship unhold unhold");
}

#[tokio::test]
async fn a_handler_stands_in_for_a_step_and_its_own_write_is_the_one_undone() {
    let (site, log) = (Site::new(), Log::default());
    let card = "side_effects: {writes: true, compensate_on_failure: refund}\nerror_codes: [{code: INFRA_UNAVAILABLE, on_error: invoice}]";
    let invoice = "side_effects: {writes: true, compensate_on_failure: void}";
    let skills = [
        noting("card", card, 9, &log),
        noting("invoice", invoice, 0, &log),
        noting("refund", "", 0, &log),
        noting("void", "", 0, &log),
    ];
    let steps = ["{id: pay, skill: card}", "{id: wait, skill: probe, uses: pay, input: {op: sleep}}"];
    site.probe("probe", "").workflow("flow", &steps, "constraints: {timeout_ms: 500}");
    let host = skills.into_iter().fold(site.builder(), Builder::native).build().await.unwrap();
    call(&host, "flow", json!({})).await.fails(code::TIMEOUT);
    assert_eq!(names(&log), "card invoice void");
}

#[tokio::test]
async fn a_write_that_is_cut_off_is_named_and_one_that_was_skipped_is_not_undone() {
    let (site, log) = (Site::new(), Log::default());
    site.probe("slow", "side_effects: {writes: true, idempotent: true}\nconstraints: {timeout_ms: 200}");
    site.workflow(
        "maybe",
        &["{id: a, skill: pay, when: false}"],
        "side_effects: {compensate_on_failure: pay}",
    );
    site.workflow(
        "flow",
        &["{id: m, skill: maybe}", "{id: s, skill: slow, uses: m, input: {op: sleep}}"],
        "",
    );
    let host = site.builder().native(noting("pay", "side_effects: [write]", 0, &log)).build().await.unwrap();
    has(&call(&host, "flow", json!({})).await.fails(code::TIMEOUT).message, "; may have taken effect: s");
    assert_eq!(names(&log), "");
}

#[tokio::test]
async fn a_step_gets_the_same_denials_as_a_direct_call_before_anything_runs() {
    let site = Site::new();
    let steps =
        ["{id: a, skill: write_file, input: {path: a, content: x}}", "{id: b, skill: list_files, uses: a}"];
    let host = site.workflow("flow", &steps, "").host().await;
    let mut request = Request::new("flow", json!({})).approved();
    request.caller.skills = Some(["flow".into(), "write_file".into()].into());
    host.request(request).await.fails(code::PERMISSION_DENIED);
    call(&site.config("approvals: {list_files: deny}").host().await, "flow", json!({}))
        .await
        .fails(code::APPROVAL_DENIED);
    assert!(!site.path("workspace/a").exists());
}

#[test]
fn folder_report_adds_a_folder_up_and_is_drawn() {
    let site = Site::new();
    site.write("workspace/a.txt", "one two\n")
        .write("workspace/b.csv", "1\n2\n3\n4\n5\n")
        .write("workspace/sub/c", "x");
    let report =
        |input| site.run(&["call", "folder_report", input, "--dir", "workspace=workspace"]).exits(0).json();
    let all = report("{}");
    assert_eq!(
        json!([all["count"], all["lines"], all["bytes"], all["largest"]]),
        json!([2, 6, 18, "/workspace/b.csv"])
    );
    assert_eq!(report(r#"{"pattern": "*.md"}"#)["count"], 0);
    has(site.run(&["show", "folder_report"]).exits(0).out, "● count  read_file_stats  ← find");
    has(
        site.run(&["show", "folder_report", "--mermaid"]).exits(0).out,
        "files#91;#42;#93;.path\"]\n  s0 --> s1",
    );
}

#[test]
fn the_order_example_pays_fails_to_ship_and_refunds() {
    let (site, skills) = (Site::new(), checkout().join("examples/order"));
    let order = |input| {
        site.run(&[
            "call",
            "place_order",
            input,
            "--skills",
            skills.to_str().unwrap(),
            "--dir",
            "workspace=workspace",
            "--yes",
        ])
    };
    has(order(r#"{"order": "A1", "amount": 30}"#).exits(1).err, "undone: pay");
    assert!(site.path("workspace/A1.refunded").exists());
    site.write("workspace/couriers.txt", "Ada\n");
    order(r#"{"order": "A2", "amount": 30}"#).exits(0);
    assert!(site.path("workspace/A2.paid").exists() && !site.path("workspace/A2.refunded").exists());
}
