//! The command line.

use std::process::Command;

use crate::support::*;

#[test]
fn results_go_to_stdout_and_the_exit_code_says_how_it_went() {
    let site = Site::new();
    site.probe("probe", "").write("input.json", "\u{feff}{\"op\": \"echo\",\r\n \"value\": 1}\r\n");
    let logged = site.run(&["call", "probe", r#"{"op": "log"}"#]).exits(0);
    assert_eq!(logged.json(), json!({}));
    has(logged.err, "[info] noted\n[stdout] printed");
    assert_eq!(site.run(&["call", "probe", "@input.json"]).exits(0).json(), json!({"value": 1}));
    let piped = Ran::of(
        site.command(&["call", "probe", "-", "--json"])
            .stdin(std::fs::File::open(site.path("input.json")).unwrap()),
    )
    .exits(0)
    .json();
    assert_eq!(
        json!([
            piped["status"],
            piped["output"],
            piped["skill"],
            piped["version"],
            piped["logs"],
            piped["denied"]
        ]),
        json!(["success", {"value": 1}, "probe", "1.0.0", [], []])
    );
    assert!(piped["usage"]["fuel"].as_u64() > Some(0) && piped["trace_id"].as_str().unwrap().len() == 32);

    let crashed = site.run(&["call", "probe", r#"{"op": "raise"}"#]).exits(1);
    assert_eq!((&*crashed.out, crashed.err.matches("boom").count()), ("", 1));
    has(site.run(&["call", "probe", "{\n oops"]).exits(2).err, "not JSON: key must be a string at line 2");
    has(site.run(&["call", "probe", "--dir", "workspace=nowhere"]).exits(2).err, "nowhere can't be granted");
    has(site.run(&["list", "--skills", "nowhere"]).exits(2).err, "no such skills folder");
    has(site.run(&["run", "hello"]).exits(2).err, "no model is configured");
}

#[test]
fn a_misspelt_name_gets_the_nearest_one_in_every_command() {
    let site = Site::new();
    site.write("skills/greet/skill.py", "").manifest("greet", "");
    for command in ["call", "show", "build", "check", "test"] {
        let ran = site.run(&[command, "gret"]);
        assert_ne!(ran.code, 0);
        has(ran.err, "did you mean `greet`?");
    }
}

#[test]
fn list_and_show_describe_working_and_broken_skills() {
    let site = Site::new();
    site.bare("word_count", "word_count").manifest("broken", "tagz: []");
    let listed = site.run(&["list"]).exits(0).out;
    has(&listed, "skills/broken/skill.yaml:3: unknown key `tagz`");
    assert!(listed.lines().any(|line| line.starts_with("write_file") && line.contains("writes")));
    let listed = site.run(&["list", "--json", "--no-standard-skills"]).exits(0).json();
    assert_eq!(
        json!([listed["skills"][0]["input_schema"]["required"], listed["errors"][0]["line"]]),
        json!([["text"], 3])
    );
    has(site.run(&["show", "write_file"]).exits(0).out, "can write to /workspace");
    assert_eq!(
        site.run(&["search", "这个文件的行数", "--json"]).exits(0).json()["skills"][0]["name"],
        "read_file_stats"
    );
}

#[test]
fn compiling_shows_progress_once_and_a_damaged_cache_heals() {
    let site = Site::new();
    std::fs::remove_file(site.bare("word_count", "word_count").path("home/cache")).unwrap();
    let count = || site.run(&["call", "word_count", r#"{"text": "a b"}"#]).exits(0).err;
    has(count(), "compiling word_count");
    assert_eq!(count(), "");
    for artifact in site.path("home/cache/compiled").read_dir().unwrap().flatten() {
        std::fs::write(artifact.path(), "damaged").unwrap();
    }
    has(count(), "compiling word_count");
}

#[test]
fn odd_paths_work() {
    let site = Site::new();
    let dir = "my files%20文件";
    site.write(&format!("{dir}/data/a b%20é.txt"), "one\ntwo\n")
        .write(&format!("{dir}/tools/count.wasm"), std::fs::read(guest("word_count")).unwrap());
    // Shared memory is a mount of its own, so no file can be renamed from there into the home.
    let temp = tempfile::tempdir_in(if cfg!(target_os = "linux") { "/dev/shm" } else { "/tmp" }).unwrap();
    let run = |skill, input| {
        let mut command = site.command(&[
            "call",
            skill,
            input,
            "--dir",
            &format!("workspace=~/{dir}/data"),
            "--skills",
            &format!("~/{dir}/tools"),
        ]);
        Ran::of(
            command
                .env("HOME", site.path(""))
                .env("SKILLCELL_HOME", format!("~/{dir}/home"))
                .env("TMPDIR", temp.path()),
        )
        .exits(0)
        .json()
    };
    assert_eq!(run("read_file_stats", r#"{"path": "a b%20é.txt"}"#)["lines"], 2);
    assert_eq!(run("count", r#"{"text": "a b c"}"#)["words"], 3);
    assert!(site.path(&format!("{dir}/home/cache")).is_dir());
}

#[test]
fn a_skills_text_cannot_steer_the_terminal() {
    let (site, text) = (Site::new(), "\u{1b}]0;title\u{7}\u{9b}2J\r\u{202e}x");
    let input = json!({"op": "steps", "steps": [{"op": "print", "count": 1, "text": text}, {"op": "read", "path": format!("/{text}")}]});
    let failed = site.probe("probe", "").run(&["call", "probe", &input.to_string()]).exits(1);
    let echoed = site.run(&["call", "probe", &json!({"op": "return", "value": text}).to_string()]).exits(0);
    assert_eq!(echoed.json(), text);
    has(&failed.err, "title");
    assert!(!(failed.err + &echoed.out).contains(['\u{1b}', '\u{7}', '\u{9b}', '\r', '\u{202e}']));
}

#[tokio::test]
async fn ctrl_c_cancels_the_call_and_cleans_up() {
    let site = Site::new();
    let steps =
        json!({"op": "steps", "steps": [{"op": "write", "path": "/tmp/a"}, {"op": "sleep"}]}).to_string();
    let child = site
        .probe("probe", "")
        .command(&["call", "probe", &steps, "--json"])
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    until(async || !site.tmp_entries().is_empty()).await;
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::INT)
        .unwrap();
    has(String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap(), r#""status": "cancelled""#);
    assert!(site.tmp_entries().is_empty());
}

#[test]
fn the_embedding_example_is_short_and_runs() {
    assert!(std::fs::read_to_string(checkout().join("examples/embed.rs")).unwrap().lines().count() < 30);
    let embed = std::path::Path::new(env!("CARGO_BIN_EXE_skillcell")).with_file_name("examples/embed");
    has(Ran::of(Command::new(embed).current_dir(checkout())).exits(0).out, "minutes");
}
