//! Every interface, by language and size of input, and by what a call touches.

use std::time::{Duration, Instant};

use reqwest::Method;
use skillcell::{Error, Home};
use skillcell_agent::{Agent, Model, OnText, Prompt, Reply, Selector, ToolCall};

use crate::bare::Bare;
use crate::library::text_of;
use crate::support::daemon::{CALLER, Daemon, Mcp};
use crate::support::*;
use crate::timing::{Times, shown};

const LANGUAGES: [&str; 6] = ["rust", "c", "go", "js", "ts", "python"];
const SPAN: Duration = Duration::from_millis(300);
const REVISION: &str = "2026-07-28";
const ROOMY: &str =
    "constraints: {timeout_ms: 120000, quota: {fuel: 1000000000000, cpu_ms: 120000, memory_kb: 1048576}}";

/// Makes one call, and then answers.
struct OneCall(ToolCall);

#[async_trait::async_trait]
impl Model for OneCall {
    async fn reply(&self, prompt: Prompt<'_>, _: OnText<'_>) -> Result<Reply, Error> {
        let calls = Vec::from_iter((prompt.history.len() == 1).then(|| self.0.clone()));
        Ok(Reply {
            text: "Done.".into(),
            calls,
            tokens: skillcell_agent::Tokens { input_tokens: 1, output_tokens: 1 },
            ..Reply::default()
        })
    }
}

async fn time(mut work: impl AsyncFnMut()) -> f64 {
    work().await;
    let mut times = Times::default();
    times.add(SPAN, work).await;
    times.median()
}

struct Interfaces {
    site: Site,
    host: Host,
    daemon: Daemon,
    mcp: Mcp,
}

impl Interfaces {
    async fn row(&mut self, label: &str, skill: &str, input: Value) {
        let Self { site, host, daemon, mcp } = self;
        site.write("input.json", input.to_string());
        let keys = [
            ("protocolVersion", json!(REVISION)),
            ("clientCapabilities", json!({})),
            ("clientInfo", json!({"name": "bench", "version": "1"})),
        ];
        let meta =
            Value::from_iter(keys.map(|(key, value)| (format!("io.modelcontextprotocol/{key}"), value)));
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": skill, "arguments": input, "_meta": meta}});
        let over_http = || {
            let headers = [
                ("accept", "application/json, text/event-stream"),
                ("mcp-protocol-version", REVISION),
                ("mcp-method", "tools/call"),
                ("mcp-name", skill),
            ];
            headers
                .into_iter()
                .fold(daemon.request(Method::POST, "/mcp", CALLER), |request, (name, value)| {
                    request.header(name, value)
                })
                .json(&message)
        };
        let agent = Agent::new(
            Selector::new(host.clone()),
            OneCall(ToolCall { id: "1".into(), name: skill.into(), arguments: input.clone() }),
        );
        let flow = format!("{skill}_flow");
        let times = [
            time(async || drop(host.call(skill, input.clone()).await.unwrap())).await,
            time(async || drop(site.run(&["call", skill, "@input.json", "--skills", "skills"]).exits(0)))
                .await,
            time(async || drop(daemon.call(skill, input.clone()).await.is(200))).await,
            time(async || assert_eq!(mcp.call(skill, input.clone())["isError"], false)).await,
            time(async || has(over_http().send().await.unwrap().text().await.unwrap(), r#""isError":false"#))
                .await,
            time(async || drop(host.call(&flow, input.clone()).await.unwrap())).await,
            time(async || _ = agent.run(skill, &()).await.calls[0].result.ok()).await,
        ];
        println!("| {label} | {} |", times.map(shown).join(" | "));
    }
}

/// Lets every thread of this process use the first `count` cores.
fn use_cores(count: usize) {
    let mut cores = rustix::thread::CpuSet::new();
    (0..count).for_each(|core| cores.set(core));
    for thread in std::fs::read_dir("/proc/self/task").unwrap().flatten() {
        let _ = rustix::thread::sched_setaffinity(
            rustix::thread::Pid::from_raw(thread.file_name().to_string_lossy().parse().unwrap()),
            &cores,
        );
    }
}

/// Calls a second, by one caller on each core.
async fn rate(host: &Host, skill: &'static str, cores: usize) -> f64 {
    use_cores(cores);
    let end = Instant::now() + Duration::from_secs(1);
    let caller = async move |host: Host| {
        let mut calls = 0.0;
        while Instant::now() < end {
            host.call(skill, json!({"name": "Kim"})).await.unwrap();
            calls += 1.0;
        }
        calls
    };
    let runtime = tokio::runtime::Handle::current();
    std::thread::scope(|scope| {
        let callers =
            Vec::from_iter((0..cores).map(|_| scope.spawn(|| runtime.block_on(caller(host.clone())))));
        callers.into_iter().map(|caller| caller.join().unwrap()).sum()
    })
}

pub async fn run() {
    let (site, web) = (Site::new(), web::Web::start().await);
    site.config(format!("dirs: {{workspace: ../workspace}}\nnetwork: {{allow: ['{}']}}", web.host))
        .write("workspace/a", "text");
    site.probe("probe", format!("permissions: {{dirs: {{workspace: read}}, network: ['{}']}}", web.url));
    for language in LANGUAGES {
        site.run(&["new", language, "--lang", language]).exits(0);
        site.run(&["build", language]).exits(0);
        site.manifest(language, ROOMY);
    }
    for skill in LANGUAGES.into_iter().chain(["probe"]) {
        site.workflow(
            &format!("{skill}_flow"),
            &[&format!("{{id: a, skill: {skill}, input: '{{{{ input }}}}'}}")],
            ROOMY,
        );
    }
    let host = site.builder().home(Home::at(site.path("home"))).build().await.unwrap();
    let (daemon, mcp) = (
        Daemon::start(&site),
        Mcp::start(&mut site.command(&["mcp", "--skills", "skills"]), "2025-06-18", json!({})),
    );
    let mut all = Interfaces { site, host, daemon, mcp };
    // The daemon compiles the standard skills ahead.
    tokio::time::sleep(Duration::from_secs(5)).await;

    println!(
        "\n| One call, median | Library | CLI | REST | MCP stdio | MCP HTTP | Workflow step | Agent turn |\n|---|---|---|---|---|---|---|---|"
    );
    for language in LANGUAGES {
        for (label, bytes) in [("100 B", 100), ("100 KB", 100_000), ("10 MB", 10_000_000)] {
            all.row(&format!("{language}, {label}"), language, json!({"name": text_of(bytes)})).await;
        }
    }
    let url = format!("{}/missing", web.url);
    let touching = [
        ("only computes", json!({"op": "echo"})),
        ("writes a small file in `/tmp`", json!({"op": "write", "path": "/tmp/a", "text": "text"})),
        ("reads a small granted file", json!({"op": "read", "path": "/workspace/a"})),
        ("makes a loopback request", json!({"op": "fetch", "url": url})),
    ];
    for (label, input) in &touching {
        all.row(&format!("rust, {label}"), "probe", input.clone()).await;
    }

    let Interfaces { site, host, .. } = all;
    let probe = async |index: usize| {
        time(async || drop(host.call("probe", touching[index].1.clone()).await.unwrap())).await
    };
    let (folder, client) =
        (site.path("tmp/native"), reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap());
    let write = || {
        std::fs::create_dir(&folder)?;
        std::fs::write(folder.join("a"), "text")?;
        std::fs::remove_dir_all(&folder)
    };
    println!("\n| A call that | Takes | A pure call and that I/O natively | Ratio |\n|---|---|---|---|");
    for index in [1, 3] {
        let native = match index {
            1 => time(async || write().unwrap()).await,
            _ => time(async || drop(client.get(&url).send().await.unwrap().bytes().await.unwrap())).await,
        };
        let (pure, whole) = (probe(0).await, probe(index).await);
        println!(
            "| {} | {} | {} + {} | {:.2} |",
            touching[index].0,
            shown(whole),
            shown(pure),
            shown(native),
            whole / (pure + native)
        );
    }

    let (bare, [mut floor, mut ours]) = (
        Bare::new(&std::fs::read(site.path("skills/python/skill.wasm")).unwrap()).unwrap(),
        [(); 2].map(|()| Times::default()),
    );
    for _ in 0..300 {
        tokio::time::sleep(Duration::from_millis(2)).await;
        let started = Instant::now();
        bare.call(r#"{"name":"Kim"}"#).unwrap();
        floor.push(started.elapsed());
        tokio::time::sleep(Duration::from_millis(2)).await;
        let started = Instant::now();
        host.call("python", json!({"name": "Kim"})).await.unwrap();
        ours.push(started.elapsed());
    }
    println!(
        "\nPython with pauses between calls: {} against {} for the bare call, or {:.2} of it.",
        shown(ours.median()),
        shown(floor.median()),
        ours.median() / floor.median()
    );

    let cores = std::thread::available_parallelism().unwrap().get();
    for skill in ["rust", "python"] {
        let (mut one, mut two) = (0.0, 0.0);
        for _ in 0..3 {
            (one, two) = (one + rate(&host, skill, 1).await / 3.0, two + rate(&host, skill, 2).await / 3.0);
        }
        println!(
            "{skill} in the library: {one:.0} calls a second on one core and {two:.0} on two, or {:.2} times as many.",
            two / one
        );
    }
    use_cores(cores);
}
