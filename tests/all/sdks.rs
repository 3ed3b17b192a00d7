//! Each language's SDK: the author's commands from an empty folder, and one suite that all must pass.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use skillcell::{NativeSkill, Progress};

use crate::support::web::{Log, Web};
use crate::support::*;

macro_rules! for_each_language {
    ($($language:ident),*) => {$(
        mod $language {
            #[test]
            fn a_new_skill_builds_checks_tests_and_runs() {
                super::from_an_empty_folder(stringify!($language));
            }

            #[test]
            fn its_example_passes_its_cases() {
                super::example(stringify!($language));
            }

            #[tokio::test]
            async fn passes_the_shared_suite() {
                super::suite(stringify!($language)).await;
            }
        }
    )*};
}

for_each_language!(rust, python, js, ts, go, c);

fn from_an_empty_folder(language: &str) {
    let site = Site::new();
    let run = |args: &[&str]| Ran::of(site.command(args).current_dir(site.path("workspace"))).exits(0);
    run(&["new", "hello", "--lang", language]);
    has(run(&["build"]).out, "hello: built");
    has(run(&["build", "hello"]).out, "hello: up to date");
    assert_eq!(run(&["check", "--json"]).json()["findings"], json!([]));
    has(run(&["test"]).out, "2 passed, 0 failed");
    let called = run(&["call", "hello", r#"{"name": "Zoë 🦀"}"#]);
    assert_eq!(
        (called.json(), &*called.err),
        (json!({"greeting": "Hello, Zoë 🦀!"}), ""),
        "the build has compiled it"
    );
    if let Some((_, source)) = [("rust", "src/lib.rs"), ("python", "skill.py"), ("js", "skill.js")]
        .iter()
        .find(|(short, _)| *short == language)
    {
        assert!(site.read(&format!("workspace/skills/hello/{source}")).lines().count() <= 10);
    }
}

/// A copy of `source` in a place that is the same in every run, so that an unchanged guest is not built again.
fn staged(source: &Path, name: &str) -> PathBuf {
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("staged").join(name);
    let built = fs::read(dir.join("skill.wasm"));
    let _ = fs::remove_dir_all(&dir);
    for file in walkdir::WalkDir::new(source)
        .into_iter()
        .filter_entry(|entry| entry.file_name() != ".skillcell")
        .flatten()
        .filter(|entry| entry.file_type().is_file())
    {
        let copy = dir.join(file.path().strip_prefix(source).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file.path(), copy).unwrap();
    }
    built.into_iter().for_each(|wasm| fs::write(dir.join("skill.wasm"), wasm).unwrap());
    dir
}

fn example(language: &str) {
    let examples = checkout().join("examples/skills").read_dir().unwrap().flatten();
    let name = examples
        .map(|entry| entry.file_name().into_string().unwrap())
        .find(|name| name.ends_with(&format!("_{language}")))
        .unwrap();
    let (site, dir) = (Site::new(), staged(&checkout().join("examples/skills").join(&name), &name));
    for command in [&["build"][..], &["check", "--strict"], &["test"]] {
        Ran::of(site.command(command).current_dir(&dir)).exits(0);
    }
}

fn suite_guest(site: &Site, language: &str) -> Vec<u8> {
    if language == "rust" {
        return fs::read(guest("probe")).unwrap();
    }
    let dir = staged(&checkout().join("tests/guests/sdk").join(language), language);
    fs::write(dir.join("skill.yaml"), "name: suite\ndescription: The shared suite's guest.\n").unwrap();
    Ran::of(site.command(&["build"]).current_dir(&dir)).exits(0);
    fs::read(dir.join("skill.wasm")).unwrap()
}

async fn suite(language: &str) {
    let (site, web) = (Site::new(), Web::start().await);
    site.write("skills/guest.wasm", suite_guest(&site, language));
    for (name, constraints) in [
        ("suite", "{}"),
        ("little_fuel", "{quota: {fuel: 200000000}}"),
        ("little_cpu", "{quota: {cpu_ms: 300}}"),
        ("little_time", "{timeout_ms: 500}"),
    ] {
        let manifest = json!({
            "name": name, "description": "A test skill.", "implementation": {"file": "guest.wasm"},
            "input_schema": {"type": "object"}, "output_schema": {"type": "object"}, "error_codes": [{"code": "BUSI_REFUSED"}],
            "permissions": {"dirs": {"workspace": "write"}, "skills": ["double"], "network": [{"url": web.url, "methods": ["GET", "POST"]}]},
        });
        site.write(
            &format!("skills/{name}.yaml"),
            manifest.to_string().replacen('{', &format!("{{constraints: {constraints}, "), 1),
        );
    }
    let double = NativeSkill::new(
        "double",
        "Doubles.",
        |input: std::collections::HashMap<String, i64>, _| async move { Ok(input["n"] * 2) },
    );
    let host = site
        .builder()
        .native(double)
        .grant_dir("workspace", site.path("workspace"))
        .allow_net(&web.host)
        .build()
        .await
        .unwrap();
    values(&host, language).await;
    errors_and_logs(&host, language).await;
    files_and_http(&host, &site, &web).await;
    limits(&host).await;
    if language == "python" {
        assert_eq!(call(&host, "suite", json!({"op": "lazy"})).await.ok()["value"], "1.5");
        let posted = call(
            &host,
            "suite",
            json!({"op": "requests", "method": "POST", "url": format!("{}/body", web.url), "body": "字"}),
        )
        .await;
        assert_eq!(posted.ok(), &json!({"status": 200, "body": "字"}));
    }
}

async fn values(host: &Host, language: &str) {
    let rows: Value = (0..60_000).map(|id| json!({"id": id, "name": "名前 and a longer text to fill the row", "tags": ["a", "b"], "ratio": 0.5})).collect();
    let largest = if matches!(language, "js" | "ts") { (1 << 53) - 1 } else { i64::MAX };
    assert!(rows.to_string().len() > 5_000_000);
    for value in [
        json!([null, true, -1.25, 1e300, largest, -largest, {}, [[]]]),
        json!("é字🦀 \" \\ \n \0 \u{2028}"),
        rows,
    ] {
        let echoed = call(host, "suite", json!({"op": "echo", "value": value})).await;
        assert!(
            echoed.ok()["value"] == value && echoed.denied.is_empty(),
            "{:.200}",
            echoed.ok().to_string()
        );
    }
    let random = async || call(host, "suite", json!({"op": "random"})).await.ok().clone();
    assert_ne!(random().await, random().await);
}

async fn errors_and_logs(host: &Host, language: &str) {
    let raised = call(host, "suite", json!({"op": "raise"})).await;
    // Neither can unwind without WebAssembly's exceptions, so their message comes with a file and line instead.
    if matches!(language, "rust" | "c") {
        has(&raised.fails(code::CRASHED).message, if language == "c" { "skill.c" } else { "probe.rs" });
    } else {
        assert!(
            raised.fails(code::FAILED).details.as_ref().unwrap()["traceback"]
                .as_str()
                .unwrap()
                .lines()
                .count()
                > 1
        );
    }
    has(&raised.error.unwrap().message, "boom");
    let refused = call(host, "suite", json!({"op": "refuse"})).await.fails("BUSI_REFUSED").clone();
    assert_eq!((&*refused.message, refused.details.as_deref()), ("no", Some(&json!({"why": "test"}))));

    let (reports, mut request) = (Log::default(), Request::new("suite", json!({"op": "log"})).approved());
    let heard = reports.clone();
    request.on_progress = Some(Arc::new(move |progress| heard.lock().push(progress)));
    let logs = json!(host.request(request).await.logs).to_string();
    has(&logs, r#"{"level":"info","message":"noted"}"#);
    has(&logs, "printed");
    assert_eq!(*reports.lock(), [Progress { done: 1.0, total: Some(2.0), message: "half".into() }]);

    let nested = async |skill, n: Value| {
        call(host, "suite", json!({"op": "call", "skill": skill, "input": {"n": n}})).await
    };
    assert_eq!(nested("double", json!(21)).await.ok()["output"], 42);
    nested("double", json!("many")).await.fails(code::INVALID_INPUT);
    nested("little_fuel", json!(1)).await.fails(code::PERMISSION_DENIED);
}

async fn files_and_http(host: &Host, site: &Site, web: &Web) {
    let run = async |input| call(host, "suite", input).await;
    let text = "字🦀\n".repeat(20_000);
    for path in ["/tmp/a", "/workspace/文 件.txt"] {
        run(json!({"op": "write", "path": path, "text": text})).await.ok();
    }
    assert!(
        site.read("workspace/文 件.txt") == text
            && run(json!({"op": "read", "path": "/workspace/文 件.txt"})).await.ok()["text"] == text
    );
    run(json!({"op": "read", "path": "/tmp/a"})).await.fails(code::FAILED);
    run(json!({"op": "read", "path": "/workspace/../home/config.yaml"})).await.fails(code::PERMISSION_DENIED);

    let fetch = async |method, url: String, body: Option<&str>| {
        let mut input = json!({"op": "fetch", "method": method, "url": url});
        body.inspect(|body| input["body"] = json!(body));
        run(input).await
    };
    assert_eq!(
        fetch("GET", format!("{}/missing", web.url), None).await.ok(),
        &json!({"status": 404, "body": r#"{"error":"no such thing"}"#})
    );
    assert!(fetch("POST", format!("{}/body", web.url), Some(&text)).await.ok()["body"] == text);
    fetch("POST", format!("{}/empty?q=1", web.url), None).await.ok();
    let last = web.seen.lock().pop().unwrap();
    assert_eq!(json!([last["uri"], last["headers"]["content-length"]]), json!(["/empty?q=1", "0"]));
    fetch("DELETE", web.url.clone(), None).await.fails(code::PERMISSION_DENIED);
}

async fn limits(host: &Host) {
    for (skill, op, code) in [
        ("little_fuel", "spin", code::FUEL_EXHAUSTED),
        ("little_cpu", "spin", code::CPU_LIMIT),
        ("little_time", "sleep", code::TIMEOUT),
        ("suite", "hog", code::MEMORY_LIMIT),
        ("suite", "fill", code::DISK_LIMIT),
        ("suite", "flood", code::OUTPUT_LIMIT),
    ] {
        call(host, skill, json!({"op": op})).await.fails(code);
    }
}

#[test]
fn plain_go_and_c_commands_run_unchanged() {
    let site = Site::new();
    site.write("go/go.mod", "module plain\ngo 1.24\n").write(
        "go/main.go",
        "package main\nimport (\"io\"; \"os\")\nfunc main() { io.Copy(os.Stdout, os.Stdin) }\n",
    );
    site.write(
        "c/main.c",
        "#include <stdio.h>\nint main(void) { for (int c; (c = getchar()) != EOF;) putchar(c); }\n",
    );
    let build = |program, dir: &str, args: &[&str]| {
        let mut command = std::process::Command::new(program);
        Ran::of(command.args(args).current_dir(site.path(dir)).envs([("GOOS", "wasip1"), ("GOARCH", "wasm")]))
            .exits(0)
    };
    build("go", "go", &["build", "-o", "../skills/from_go.wasm", "."]);
    build("zig", "c", &["cc", "-target", "wasm32-wasi", "-O2", "-o", "../skills/from_c.wasm", "main.c"]);
    for skill in ["from_go", "from_c"] {
        assert_eq!(site.run(&["call", skill, r#"{"a": ["字"]}"#]).exits(0).json(), json!({"a": ["字"]}));
    }
}
