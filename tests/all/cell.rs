//! The limits of a cell, and its isolation.

use std::time::Duration;

use skillcell::{CancellationToken, LogLevel};

use crate::support::*;

const NO_CPU_LIMITS: &str =
    "constraints: {timeout_ms: 600000, quota: {fuel: 1000000000000000, cpu_ms: 600000}}";

/// A component with one function, `go`, and this core module's other fields.
fn component(fields: &str, body: &str) -> String {
    format!(
        r#"(component (core module $m {fields} (func (export "go") {body})) (core instance $i (instantiate $m))
           (func (export "go") (canon lift (core func $i "go"))))"#
    )
}

async fn ends_with(keys: &str, input: Value, code: &str) -> skillcell::Error {
    let site = Site::new();
    let host = site.probe("probe", keys).host().await;
    let error = call(&host, "probe", input).await.fails(code).clone();
    assert_eq!(
        call(&host, "probe", json!({"op": "echo", "value": 1})).await.ok()["value"],
        1,
        "the next call works"
    );
    error
}

#[tokio::test]
async fn an_endless_loop_meets_whichever_limit_is_lowest() {
    let spin = || json!({"op": "spin"});
    let error = ends_with("constraints: {quota: {fuel: 5000000}}", spin(), code::FUEL_EXHAUSTED).await;
    has(error.hint.unwrap(), "constraints.quota.fuel");
    ends_with("constraints: {quota: {cpu_ms: 100}}", spin(), code::CPU_LIMIT).await;
    ends_with("constraints: {timeout_ms: 300}", spin(), code::TIMEOUT).await;
}

#[tokio::test]
async fn a_loop_of_costly_host_calls_is_stopped_though_it_burns_no_fuel() {
    let site = Site::new();
    let host = site.probe("probe", "constraints: {quota: {cpu_ms: 200}}").host().await;
    let result = call(&host, "probe", json!({"op": "spin_in_host"})).await;
    result.fails(code::CPU_LIMIT);
    assert!(result.usage.cpu_ms < 1000.0, "{:?}", result.usage);
}

#[tokio::test]
async fn a_loop_in_the_start_function_is_stopped() {
    let site = Site::new();
    site.config("limits: {fuel: 5000000}")
        .wat("stuck", &component("(func $spin (loop br 0)) (start $spin)", ""))
        .wat("fine", &component("", ""));
    let host = site.host().await;
    call(&host, "stuck", json!({})).await.fails(code::FUEL_EXHAUSTED);
    assert_eq!(call(&host, "fine", json!({})).await.ok(), &Value::Null);
}

#[tokio::test]
async fn a_sleeping_guest_times_out() {
    let site = Site::new();
    let result = call(
        &site.probe("probe", "constraints: {timeout_ms: 200}").host().await,
        "probe",
        json!({"op": "sleep"}),
    )
    .await;
    result.fails(code::TIMEOUT);
    assert_eq!(result.status, Status::Timeout);
    assert!(result.usage.cpu_ms < 100.0, "waiting is not CPU time");
}

#[tokio::test]
async fn fuel_is_repeatable() {
    let site = Site::new();
    let host = site.probe("probe", "").host().await;
    let fuel =
        async |count: u32| call(&host, "probe", json!({"op": "spin", "count": count})).await.usage.fuel;
    assert_eq!(fuel(5_000_000).await, fuel(5_000_000).await);
    assert!(fuel(5_000_000).await > fuel(1000).await + 5_000_000);
}

#[tokio::test]
async fn memory_is_capped_and_summed_over_all_memories() {
    ends_with(
        "constraints: {quota: {memory_kb: 8192}}",
        json!({"op": "hog", "count": 9}),
        code::MEMORY_LIMIT,
    )
    .await;
    let site = Site::new();
    // Each memory has 3 MiB, under a cap of 4.
    site.config("limits: {memory_kb: 4096}")
        .wat("one", &component("(memory 48)", ""))
        .wat("two", &component("(memory 48) (memory 48)", ""));
    site.wat(
        "table",
        &component("(memory 48) (table 0 funcref)", "(drop (table.grow (ref.null func) (i32.const 200000)))"),
    );
    let host = site.host().await;
    assert_eq!(call(&host, "one", json!({})).await.usage.peak_memory_kb, 3072);
    call(&host, "two", json!({})).await.fails(code::MEMORY_LIMIT);
    call(&host, "table", json!({})).await.fails(code::MEMORY_LIMIT);
}

#[tokio::test]
async fn what_a_guest_can_make_the_host_hold_is_capped() {
    ends_with("", json!({"op": "flood"}), code::OUTPUT_LIMIT).await;
    has(
        ends_with("", json!({"op": "hold_files", "count": 1000}), code::MEMORY_LIMIT).await.message,
        "open at once",
    );
    let site = Site::new();
    let host = site.probe("probe", "").host().await;
    assert_eq!(
        call(&host, "probe", json!({"op": "long_request", "count": 100})).await.ok(),
        &json!([true, true])
    );
    assert_eq!(
        call(&host, "probe", json!({"op": "long_request", "count": 40_000})).await.ok(),
        &json!([false, false])
    );
}

#[tokio::test]
async fn a_panic_reaches_the_caller_however_much_was_printed_before() {
    has(ends_with("", json!({"op": "raise"}), code::CRASHED).await.message, "boom");
    let noisy = json!({"op": "print_and_raise", "count": 5000, "text": "噪音 noise"});
    has(ends_with("", noisy, code::CRASHED).await.message, "the last words");
    has(ends_with("", json!({"op": "recurse"}), code::CRASHED).await.message, "stack overflow");
}

#[tokio::test]
async fn logs_reach_the_caller_and_are_cut_between_characters() {
    let site = Site::new();
    let host = site.probe("probe", "").host().await;
    let logs = call(&host, "probe", json!({"op": "log"})).await.logs;
    assert_eq!(
        json!(logs),
        json!([{"level": "info", "message": "noted"}, {"level": "stdout", "message": "printed"}])
    );
    for text in ["字", "a🦀", "字\n"] {
        let result = call(&host, "probe", json!({"op": "print", "count": 100_000, "text": text})).await;
        let (last, kept) = result.logs.split_last().unwrap();
        assert_eq!((result.status, last.level), (Status::Success, LogLevel::Warn));
        assert!(kept.len() <= 1000 && kept.iter().map(|line| line.message.len()).sum::<usize>() <= 64 << 10);
        assert!(kept.iter().all(|line| !line.message.contains(char::REPLACEMENT_CHARACTER)));
    }
}

#[tokio::test]
async fn no_state_survives_a_call_with_or_without_the_pool() {
    let site = Site::new();
    site.probe("probe", "");
    for builder in [site.builder(), site.builder().for_few_calls()] {
        let host = builder.build().await.unwrap();
        for _ in 0..20 {
            assert_eq!(
                call(&host, "probe", json!({"op": "remember"})).await.ok(),
                &json!({"calls": 0, "note": null})
            );
        }
        let random = async || call(&host, "probe", json!({"op": "random"})).await.ok().clone();
        assert_ne!(random().await, random().await);
    }
}

#[tokio::test]
async fn a_guest_sees_no_environment_arguments_or_sockets() {
    let (site, (listener, port)) = (Site::new(), web::listen().await);
    site.probe("probe", "permissions: {network: ['*']}");
    let host = site.builder().allow_net("127.0.0.1").build().await.unwrap();
    assert_eq!(
        call(&host, "probe", json!({"op": "surroundings"})).await.ok(),
        &json!({"env": [], "args": []})
    );
    for address in [format!("127.0.0.1:{port}"), format!("localhost:{port}")] {
        call(&host, "probe", json!({"op": "connect", "address": address})).await.fails(code::FAILED);
    }
    call(&host, "probe", json!({"op": "listen"})).await.fails(code::FAILED);
    assert!(listener.into_std().unwrap().accept().is_err(), "nothing connected");
}

/// On one thread, so a guest that kept it would hang the test.
#[tokio::test]
async fn spinning_guests_leave_room_for_others_and_end_when_cancelled() {
    let site = Site::new();
    let host = site.probe("spinner", NO_CPU_LIMITS).probe("probe", "").host().await;
    for _ in 0..2 {
        let cancel = CancellationToken::new();
        let start = |op: &str| {
            let (host, mut request) = (host.clone(), Request::new("spinner", json!({"op": op})));
            request.cancel = Some(cancel.clone());
            tokio::spawn(async move { host.request(request).await })
        };
        let spinners: Vec<_> = ["spin"; 38].into_iter().chain(["spin_in_host", "sleep"]).map(start).collect();
        until(async || host.running_calls() == 40).await;
        call(&host, "probe", json!({"op": "echo"})).await.ok();
        cancel.cancel();
        for spinner in spinners {
            assert_eq!(spinner.await.unwrap().status, Status::Cancelled);
        }
        assert_eq!(host.running_calls(), 0);
    }
}

#[tokio::test]
async fn dropping_a_call_ends_its_cell() {
    let site = Site::new();
    let host = site.probe("probe", NO_CPU_LIMITS).host().await;
    let steps = json!({"op": "steps", "steps": [{"op": "write", "path": "/tmp/alive"}, {"op": "spin"}]});
    let has_run_long = async {
        until(async || !site.tmp_entries().is_empty()).await;
        tokio::time::sleep(Duration::from_millis(50)).await;
    };
    tokio::select! {
        result = call(&host, "probe", steps) => panic!("{result:?}"),
        () = has_run_long => {}
    }
    until(async || site.tmp_entries().is_empty()).await;
}

#[tokio::test]
async fn tmp_has_quotas_that_holes_do_not_get_round() {
    let keys = "constraints: {quota: {tmp_kb: 2048, tmp_files: 10}}";
    let site = Site::new();
    let host = site.probe("probe", keys).host().await;
    call(&host, "probe", json!({"op": "fill", "count": 2})).await.ok();
    call(&host, "probe", json!({"op": "scatter", "path": "/tmp", "count": 10})).await.ok();
    for (input, key) in [
        (json!({"op": "fill", "count": 3}), "tmp_kb"),
        (json!({"op": "stretch", "path": "/tmp/a", "count": 3 << 20}), "tmp_kb"),
        (json!({"op": "write_far", "path": "/tmp/a", "count": 3 << 20}), "tmp_kb"),
        (json!({"op": "append", "path": "/tmp/a", "text": "x".repeat(3 << 20)}), "tmp_kb"),
        (json!({"op": "scatter", "path": "/tmp", "count": 11}), "tmp_files"),
        (json!({"op": "mkdir", "path": "/tmp/1/2/3/4/5/6/7/8/9/10/11"}), "tmp_files"),
    ] {
        has(call(&host, "probe", input).await.fails(code::DISK_LIMIT).hint.as_ref().unwrap(), key);
    }
}

#[tokio::test]
async fn tmp_is_made_only_when_used_and_is_gone_afterwards() {
    let site = Site::new();
    let host = site.probe("probe", "").host().await;
    call(&host, "probe", json!({"op": "log"})).await.ok();
    assert_eq!(site.path("tmp").read_dir().unwrap().count(), 0, "printing makes no folder");
    let crash = json!({"op": "steps", "steps": [{"op": "write", "path": "/tmp/left"}, {"op": "raise"}]});
    call(&host, "probe", crash).await.fails(code::CRASHED);
    assert_eq!((site.path("tmp").read_dir().unwrap().count(), site.tmp_entries().len()), (1, 0));
    call(&host, "probe", json!({"op": "nest", "count": 3000})).await.ok();
    until(async || site.tmp_entries().is_empty()).await;
}

#[tokio::test]
async fn tmp_of_a_killed_host_is_swept_but_that_of_a_live_one_is_not() {
    let site = Site::new();
    let steps = json!({"op": "steps", "steps": [{"op": "write", "path": "/tmp/left"}, {"op": "sleep"}]});
    let victim =
        Running(site.probe("probe", "").command(&["call", "probe", &steps.to_string()]).spawn().unwrap());
    until(async || site.tmp_entries().len() == 2).await;
    site.run(&["list"]).exits(0);
    assert_eq!(site.tmp_entries().len(), 2);
    drop(victim);
    site.run(&["list"]).exits(0);
    assert_eq!(site.tmp_entries().len(), 0);
}

#[test]
fn cells_work_where_the_pool_cannot_be_reserved() {
    let embed = std::path::Path::new(env!("CARGO_BIN_EXE_skillcell")).with_file_name("examples/embed");
    let mut limited = std::process::Command::new("sh");
    // 32 GiB of address space, where the pool needs terabytes.
    limited.args(["-c", "ulimit -v 33554432 && exec \"$0\""]).arg(embed).current_dir(checkout());
    has(Ran::of(&mut limited).exits(0).out, "minutes");
}
