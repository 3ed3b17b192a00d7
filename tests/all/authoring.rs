//! `check`, `test`, `doctor`, and what `new` and `build` refuse.

use crate::support::*;

fn findings(site: &Site, code: i32) -> String {
    site.run(&["check"]).exits(code).out
}

#[test]
fn check_compares_imports_with_permissions() {
    let site = Site::new();
    site.probe("probe", "").manifest("count", "permissions:\n  network: [a.example]\n  skills: [probe]");
    let found =
        findings(site.write("skills/count/skill.wasm", std::fs::read(guest("word_count")).unwrap()), 0);
    has(&found, "count/skill.yaml:4: `permissions.network` is of no use");
    has(&found, "count/skill.yaml:5: `permissions.skills` is of no use");
    has(&found, "probe/skill.yaml: the component makes HTTP requests");
    has(&found, "probe/skill.yaml: the component imports wasi:sockets");
    site.run(&["check", "--strict"]).exits(1);
    has(
        findings(site.manifest("probe", "input_schema: {type: 7}"), 1),
        "error: skills/probe/skill.yaml:3: the schema is not valid",
    );
}

#[test]
fn check_finds_secrets_without_printing_them() {
    let (site, key) = (Site::new(), format!("ghp_{}", "a1".repeat(18)));
    site.wat("leaky/skill", &format!(r#"(module (memory (export "memory") 1) (data (i32.const 0) "{key} my-own-password") (func (export "_start")))"#));
    site.manifest("leaky", "")
        .write(
            "skills/leaky/notes.py",
            "\napi_key = 'abcdefgh12345678abcdefgh'\nhash = 'task-e3b0c44298fc1c149afbf4c8996fb924'; next_page_token = 'CAoQAA12345678abcdefgh'",
        )
        .write("key.txt", "my-own-password");
    let found = findings(site.config("secrets: {mail: {file: ../key.txt, hosts: [], skills: []}}"), 1);
    has(&found, "a GitHub token is written into the component");
    has(&found, "the value of the secret `mail` is written into the component");
    has(&found, "notes.py:2: a credential");
    assert!(
        !found.contains("notes.py:3")
            && !found.contains(&key)
            && !found.contains("my-own-password")
            && !found.contains("12345678")
    );
}

#[test]
fn check_finds_untested_codes_differing_enums_and_thin_descriptions() {
    let site = Site::new();
    let http = |name: &str, description: &str, more: &str| {
        site.write(&format!("skills/{name}.yaml"), format!("name: {name}\ndescription: {description}\nimplementation: {{type: http, endpoint: 'https://a.example'}}\n{more}"));
        site.run(&["check", name]).exits(0).out
    };
    let schemas = "input_schema: {required: [state], properties: {state: {enum: [open, closed]}}}
output_schema: {properties: {rows: {type: array, items: {properties: {state: {enum: [open, done]}}}}}}
error_codes: [{code: BUSI_A}, {code: BUSI_B}]
test_cases: [{name: a, expected_error: BUSI_A}]";
    let found = http("thin", "Tickets.", schemas);
    for part in [
        "no test case expects `BUSI_B`",
        r#"only one of them has "closed", "done""#,
        "say when to use",
        "explain the parameters, here or in their schemas: `state`",
        "say when not to use",
    ] {
        has(&found, part);
    }
    assert!(!found.contains("BUSI_A"));
    has(http("zh_thin", "查询工单。", ""), "当用户……时使用");
    has(http("zh", "当用户要查询工单时使用。如果只是闲聊，不要调用。", ""), "advice: 0");
    has(http("only_not", "Do not use for chat.", ""), "say when to use");
}

#[tokio::test(flavor = "multi_thread")]
async fn test_cases_have_no_real_effects_and_report_in_junit() {
    let (site, web) = (Site::new(), web::Web::start().await);
    site.write("skills/probe/fixtures/a.txt", "fixture").write("workspace/a.txt", "real");
    let cases = "permissions: {dirs: {workspace: write}, network: [{url: 'URL', methods: [POST]}, {url: 'https://a.example', secret: key}]}
test_cases:
  - {name: reads, dirs: {workspace: fixtures}, input: {op: read, path: /workspace/a.txt}, expected_output: {text: fixture}}
  - {name: writes, dirs: {workspace: fixtures}, input: {op: write, path: /workspace/a.txt, text: changed}}
  - {name: posts, input: {op: fetch, method: POST, url: 'URL/send?a=1'}, http: [{url: 'URL/send', status: 201, body: {ok: true}}], expected_output: {status: 201}}
  - {name: with_secret, input: {op: fetch, url: 'https://a.example/'}, http: [{url: 'https://a.example/', body: hi}], expected_output: {body: hi}}
  - {name: unrecorded, input: {op: fetch, method: POST, url: 'URL/other'}}
  - {name: 'differs <&>', input: {op: echo, value: {a: [1, 2]}}, expected_output: {value: {a: [1, 3]}}}
  - {name: no_error, input: {op: echo}, expected_error: SKILL_FAILED}
  - {name: escapes, dirs: {workspace: ../../workspace}, input: {op: echo}}";
    site.probe("probe", cases.replace("URL", &web.url));
    let report = site
        .run(&["test", "--junit", "report.xml", "--dir", "workspace=workspace", "--allow-net", &web.host])
        .exits(1)
        .out;
    for part in [
        "4 passed, 4 failed",
        "has no `http` reply for POST",
        "output.value.a[1]: expected 3, but got 2",
        "expected SKILL_FAILED",
        "inside the skill's own",
    ] {
        has(&report, part);
    }
    assert_eq!(
        (site.read("skills/probe/fixtures/a.txt"), site.read("workspace/a.txt"), web.seen.lock().len()),
        ("fixture".into(), "real".into(), 0)
    );
    let parse = "import sys, xml.etree.ElementTree as x; print([c.get('name') for c in x.parse('report.xml').iter('testcase') if len(c)])";
    has(
        Ran::of(std::process::Command::new("python3").args(["-c", parse]).current_dir(site.path("")))
            .exits(0)
            .out,
        "['unrecorded', 'differs <&>', 'no_error', 'escapes']",
    );
}

#[test]
fn generated_inputs_find_crashes_and_denials_and_become_cases() {
    let site = Site::new();
    let schema = "permissions: {dirs: {workspace: read}}
input_schema:
  required: [op, path, room]
  properties:
    op: {enum: [read, raise]}
    path: {type: string, maxLength: 30, examples: [/workspace/a.txt]}
    room: {type: string, pattern: '^R-[0-9]{3}$'}
    count: {type: integer, minimum: 1, maximum: 5}";
    let report = site.probe("probe", schema).run(&["test", "probe", "--generate"]).exits(1).out;
    has(&report, "crash   valid_op_choice_2");
    has(&report, "denied  hostile_path_absolute_path: /ungranted/outside.txt");
    let cases = site.read("skills/probe/generated_tests.yaml");
    for part in
        [r#""room":"R-111""#, "boundary_count_beside_maximum", "vague_count_as_text", "hostile_path_sql"]
    {
        has(&cases, part);
    }
    has(site.manifest("probe", format!("{schema}\n{cases}")).run(&["test"]).exits(0).out, " 0 failed");
}

#[test]
fn a_missing_toolchain_is_named_with_its_remedy() {
    let site = Site::new();
    let bare = |args: &[&str]| Ran::of(site.command(args).env("PATH", site.path("tmp")));
    has(bare(&["doctor"]).exits(0).out, "go skills need go 1.24 or later; install Go from");
    has(bare(&["new", "hello", "--lang", "c"]).exits(0).err, "zig");
    has(bare(&["build"]).exits(1).err, "ziglang.org");
    assert!(
        site.run(&["doctor", "--json"]).json()["toolchains"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|toolchain| toolchain["tools"].as_array().unwrap())
            .all(|tool| tool["fix"].is_null())
    );
}

#[test]
fn new_overwrites_nothing_and_a_failed_build_keeps_the_last_component() {
    let site = Site::new();
    site.run(&["new", "hello", "--lang", "c"]).exits(0);
    has(site.run(&["new", "hello", "--lang", "go"]).exits(2).err, "already exists");
    site.run(&["new", "../up", "--lang", "c"]).exits(2);
    site.run(&["build"]).exits(0);
    site.write("skills/hello/skill.c", "\n\nnot C;");
    has(site.run(&["build"]).exits(1).err, "skill.c:3");
    has(site.run(&["test"]).exits(0).err, "has changed since it was built");
}

#[test]
fn completions_name_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        has(Site::new().run(&["completions", shell]).exits(0).out, "allow-net");
    }
}

#[test]
fn a_build_skips_nothing_that_has_changed() {
    let site = Site::new();
    let edit = |file: &str, old: &str, new: &str| _ = site.write(file, site.read(file).replace(old, new));
    let greeting = |folder: &str| {
        site.run(&["build", "--skills", folder]).exits(0);
        site.run(&["call", "hello", r#"{"name": "Ada"}"#, "--skills", folder]).exits(0).out
    };
    // Both exist before either is built, so the second looks older than the first one's build.
    for folder in ["one", "two"] {
        site.run(&["new", "hello", "--lang", "rust", "--skills", folder]).exits(0);
        edit(&format!("{folder}/hello/src/lib.rs"), "Hello", folder);
    }
    has(greeting("one"), "one, Ada");
    has(greeting("two"), "two, Ada");

    site.run(&["new", "hello", "--lang", "c"]).exits(0);
    site.write(
        "skills/hello/skill.c",
        format!(
            "#include \"../../word.h\"\n{}",
            site.read("skills/hello/skill.c").replace("\"Hello", "WORD \"")
        ),
    );
    for word in ["Hi", "Hey"] {
        site.write("word.h", format!("#define WORD \"{word}\""));
        has(greeting("skills"), word);
    }
}
