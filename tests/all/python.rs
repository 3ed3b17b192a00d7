//! Python on demand: `run_python`, `sql_query`, and the scripts of Agent Skills folders.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::support::web::Web;
use crate::support::*;

/// Built once for all tests, by the command that users run.
pub static INTERPRETER: LazyLock<PathBuf> = LazyLock::new(|| {
    let home = Path::new(env!("CARGO_TARGET_TMPDIR"));
    Ran::of(Site::new().command(&["build", "run_python"]).env("SKILLCELL_HOME", home)).exits(0);
    home.join("python.wasm")
});

pub const SKILL_MD: &str = "\u{feff}---\r\nname: word-tools\r\ndescription: Use when: words need counting.\r\nlicense: MIT\r\nargument-hint: [file] [mode]\r\n---\r\n\r\nRun scripts/count.py.\r\n";

fn with_python(site: &Site) -> Builder {
    site.builder().bundled(skillcell_standard::SKILLS).python(&*INTERPRETER)
}

#[tokio::test]
async fn model_written_code_runs_with_only_what_is_granted() {
    let (site, web) = (Site::new(), Web::start().await);
    site.write("workspace/a.csv", "n\n1\n2\n");
    let closed = with_python(&site).build().await.unwrap();
    let open = with_python(&site)
        .grant_dir("workspace", site.path("workspace"))
        .allow_net(&web.host)
        .build()
        .await
        .unwrap();
    let run = async |host, code: &str| call(host, "run_python", json!({"code": code})).await;
    let computed = run(
        &closed,
        "import statistics, sys\nprint('字')\nprint('oh', file=sys.stderr)\nstatistics.mean([1, 2])",
    )
    .await;
    assert_eq!(
        (computed.ok(), computed.denied.len()),
        (&json!({"stdout": "字\n", "stderr": "oh\n", "result": 1.5}), 0)
    );

    let fetch = format!("import urllib.request\nurllib.request.urlopen('{}').status", web.url);
    for (code, result) in [
        ("import csv\nsum(int(row['n']) for row in csv.DictReader(open('/workspace/a.csv')))", 3),
        (&*fetch, 200),
    ] {
        run(&closed, code).await.fails(code::PERMISSION_DENIED);
        assert_eq!(run(&open, code).await.ok()["result"], result);
    }
    run(&open, "open('/workspace/new', 'w')").await.fails(code::PERMISSION_DENIED);
    has(&run(&closed, "def f():\n    1 / 0\nf()").await.fails(code::FAILED).message, "line 2, in f");
    has(&run(&closed, "import numpy").await.fails(code::FAILED).message, "standard library");
    let deep = "import functools\n@functools.cache\ndef f(n): return n and f(n - 1) + 1\nf(900)";
    assert_eq!(run(&closed, deep).await.ok()["result"], 900);
}

#[tokio::test]
async fn a_granted_database_can_be_read_and_not_changed() {
    let site = Site::new();
    let database = rusqlite::Connection::open(site.path("workspace/shop.db")).unwrap();
    // It stays open, so these rows are only in the write-ahead log.
    database.execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE orders (id, who); INSERT INTO orders VALUES (1, 'Zoë'), (2, 'Kim')").unwrap();
    let host = with_python(&site).grant_dir("workspace", site.path("workspace")).build().await.unwrap();
    let query = async |sql, params: Value| {
        call(&host, "sql_query", json!({"database": "shop.db", "query": sql, "params": params})).await
    };
    assert_eq!(
        query("SELECT who FROM orders WHERE id = ?", json!([1])).await.ok(),
        &json!({"columns": ["who"], "rows": [["Zoë"]], "truncated": false})
    );
    assert!(query("DELETE FROM orders", json!([])).await.error.is_some());
    assert_eq!(query("SELECT count(*) FROM orders", json!([])).await.ok()["rows"], json!([[2]]));
}

#[tokio::test]
async fn an_agent_skills_folder_is_read_on_demand_and_its_scripts_run_in_a_cell() {
    let site = Site::new();
    for (file, text) in [
        ("SKILL.md", SKILL_MD),
        ("references/guide.md", "A guide."),
        ("scripts/words.py", "def count(text): return len(text.split())"),
        ("scripts/count.py", "import sys, words\nprint(words.count(open(sys.argv[1]).read()))"),
        ("scripts/plant.py", "open('/skill/planted', 'w')"),
        ("scripts/shell.py", "import subprocess\nsubprocess.run(['ls'])"),
        ("scripts/native.py", "import pandas"),
        ("scripts/run.sh", "ls"),
        ("scripts/report.py", "open('/tmp/report.md', 'w').write('Done')"),
    ] {
        site.write(&format!("skills/word-tools/{file}"), text);
    }
    site.write("workspace/a.txt", "one two three").write("skills/neighbour/private.txt", "");
    let host = with_python(&site).grant_dir("workspace", site.path("workspace")).build().await.unwrap();
    let run = async |input| call(&host, "word-tools", input).await;
    assert_eq!(run(json!({})).await.ok()["instructions"], "Run scripts/count.py.");
    assert_eq!(run(json!({"file": "references/guide.md"})).await.ok()["text"], "A guide.");
    run(json!({"file": "../neighbour/private.txt"})).await.fails(code::INVALID_INPUT);
    assert_eq!(
        run(json!({"script": "scripts/count.py", "args": ["/workspace/a.txt"]})).await.ok()["stdout"],
        "3\n"
    );
    run(json!({"script": "scripts/plant.py"})).await.fails(code::PERMISSION_DENIED);
    assert_eq!(run(json!({"script": "scripts/report.py"})).await.ok()["files"][0]["text"], "Done");
    for (script, need) in [("shell.py", "shell"), ("run.sh", "shell"), ("native.py", "native")] {
        has(&run(json!({"script": format!("scripts/{script}")})).await.fails(code::FAILED).message, need);
    }
    let without_python = call(&site.host().await, "word-tools", json!({"script": "scripts/count.py"})).await;
    has(&without_python.fails(code::LOAD_FAILED).message, "skillcell build run_python");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_instance_that_was_made_ahead_is_as_fresh_as_any_and_has_its_calls_grants() {
    let site = Site::new();
    let host = with_python(&site).grant_dir("workspace", site.path("workspace")).build().await.unwrap();
    let code = "import builtins, os\nprint(hasattr(builtins, 'seen'), os.listdir('/tmp'), open('/workspace/a').read())\nbuiltins.seen = open('/tmp/a', 'w')";
    let mut memories = std::collections::BTreeSet::new();
    for turn in 0..12 {
        site.write("workspace/a", turn.to_string());
        let result = call(&host, "run_python", json!({"code": code})).await;
        assert_eq!(result.ok()["stdout"], format!("False [] {turn}\n"));
        assert!(site.tmp_entries().is_empty());
        memories.insert(result.usage.peak_memory_kb);
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    assert_eq!(memories.len(), 1);
}

#[test]
fn the_interpreters_function_table_is_filled_on_demand() {
    assert!(skillcell_sandbox::with_lazy_table(&std::fs::read(&*INTERPRETER).unwrap()).is_some());
}
