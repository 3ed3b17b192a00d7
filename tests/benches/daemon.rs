//! The daemon: its rate, its fairness, and a large catalogue.

use std::process::Command;
use std::time::{Duration, Instant};

use futures_util::future::join_all;

use crate::support::daemon::{CALLER, Daemon, Mcp};
use crate::support::*;
use crate::timing::Times;

const REVISION: &str = "2025-06-18";

/// Requests a second under wrk, with one thread and 32 connections.
fn wrk(site: &Site, url: &str, script: &str) -> f64 {
    site.write("wrk.lua", script);
    let report = Ran::of(
        Command::new("wrk").args(["-t1", "-c32", "-d2s", "-s", "wrk.lua", url]).current_dir(site.path("")),
    )
    .exits(0)
    .out;
    assert!(!report.contains("Non-2xx"), "{report}");
    report.lines().find_map(|line| line.strip_prefix("Requests/sec:")?.trim().parse().ok()).unwrap()
}

pub fn resident_mb(process: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:")?.trim().trim_end_matches(" kB").parse::<f64>().ok())
        .unwrap()
        / 1000.0
}

/// Waits until it has nothing left to compile.
async fn warmed(daemon: Daemon) -> Daemon {
    for skill in daemon.get("/v1/skills", CALLER).await.is(200)["skills"].as_array().unwrap().iter() {
        daemon.call(skill["name"].as_str().unwrap(), json!({"text": 0.5})).await;
    }
    daemon
}

pub async fn run(components: Option<&std::path::Path>) {
    let site = Site::new();
    components.inspect(|dir| {
        _ = site.write("skills/plain.wasm", std::fs::read(dir.join("rust/word_count.wasm")).unwrap())
    });
    site.bare("word_count", "word_count")
        .probe("probe", "constraints: {timeout_ms: 600000, quota: {fuel: 1000000000000000, cpu_ms: 600000}}");
    let daemon = warmed(Daemon::start(&site)).await;
    let post = format!(
        r#"wrk.method = "POST"; wrk.body = '{{"input": {{"text": "a b c"}}}}'; wrk.headers.Authorization = "Bearer {CALLER}""#
    );
    println!();
    for (label, skill) in
        [("an SDK skill", "word_count")].into_iter().chain(components.map(|_| ("a plain component", "plain")))
    {
        let (mut health, mut calls) = (0.0, 0.0);
        for _ in 0..4 {
            health += wrk(&site, &format!("{}/healthz", daemon.url), "") / 4.0;
            calls += wrk(&site, &format!("{}/v1/skills/{skill}/call", daemon.url), &post) / 4.0;
        }
        println!(
            "Under wrk: /healthz {health:.0} a second, {label} {calls:.0}; ratio {:.2}.",
            calls / health
        );
    }
    under_load(&daemon).await;
    drop(daemon);
    large_catalogue().await;
}

async fn under_load(daemon: &Daemon) {
    let spinners: Vec<_> = (0..40)
        .map(|_| tokio::spawn(daemon.calling("probe", CALLER, json!({"op": "spin"})).send()))
        .collect();
    until(async || daemon.metric("skillcell_running_calls").await == Some(40.0)).await;
    let (mut health, mut short) = (Times::default(), Times::default());
    health.add(Duration::from_secs(3), async || drop(daemon.get("/healthz", "").await.is(200))).await;
    short
        .add(Duration::from_secs(3), async || {
            drop(daemon.call("word_count", json!({"text": "a b c"})).await.is(200))
        })
        .await;
    println!(
        "With 40 guests spinning, p99: /healthz {:.2} ms, a short call {:.2} ms.",
        health.percentile(0.99) / 1000.0,
        short.percentile(0.99) / 1000.0
    );
    spinners.iter().for_each(tokio::task::JoinHandle::abort);
    until(async || daemon.metric("skillcell_running_calls").await == Some(0.0)).await;

    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).maximum;
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: limit, maximum: limit },
    )
    .unwrap();
    let sleepers = join_all((0..1000).map(|_| daemon.call("probe", json!({"op": "sleep", "ms": 3000}))));
    let held = async {
        until(async || daemon.metric("skillcell_running_calls").await == Some(1000.0)).await;
        resident_mb(daemon.process.0.id())
    };
    let (answers, megabytes) = tokio::join!(sleepers, held);
    println!(
        "1,000 sleeping calls were held at once in {megabytes:.0} MB; {} succeeded.",
        answers.iter().filter(|answer| answer.status == 200).count()
    );
}

async fn large_catalogue() {
    let (site, component) = (Site::new(), std::fs::read(guest("word_count")).unwrap());
    for index in 0..1000 {
        let schema = format!(
            "input_schema: {{type: object, required: [text], properties: {{text: {{type: string, maxLength: {}}}}}}}",
            100 + index
        );
        site.write(&format!("skills/skill_{index}/skill.wasm"), &component)
            .manifest(&format!("skill_{index}"), schema);
    }
    tokio::time::sleep(Duration::from_millis(200)).await;
    site.run(&["call", "skill_0", r#"{"text": "a"}"#]).exits(0);
    for (label, config) in [("by search", ""), ("in full", "server: {max_listed_tools: 2000}")] {
        let mut times = Times::default();
        for _ in 0..5 {
            let started = Instant::now();
            let listed = Mcp::start(&mut site.config(config).command(&["mcp"]), REVISION, json!({}))
                .request("tools/list", json!({}));
            times.push(started.elapsed());
            assert!(listed["result"]["tools"].is_array());
        }
        println!(
            "With 1,000 skills, from start to the first tools/list, {label}: {:.0} ms.",
            times.median() / 1000.0
        );
    }
    let daemon = Daemon::start(&site);
    tokio::time::sleep(Duration::from_secs(3)).await;
    println!("The idle daemon then holds {:.0} MB.", resident_mb(daemon.process.0.id()));
    site.bare("added", "word_count");
    let written = Instant::now();
    until(async || daemon.call("added", json!({"text": "a"})).await.status == 200).await;
    println!("A skill added to them answers after {:.0} ms.", written.elapsed().as_secs_f64() * 1000.0);
}
