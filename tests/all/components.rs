//! Components and commands that were not written for Skillcell.

use crate::support::*;

/// A component that exports one function under each of `names`, and in each of `interfaces`.
fn exporting(names: &[&str], interfaces: &[&str]) -> String {
    let exports = names.iter().map(|name| format!(r#"(export "{name}" (func $f))"#));
    let instances = interfaces.iter().enumerate().map(|(index, name)| {
        format!(r#"(instance $x{index} (export "d" (func $f))) (export "{name}" (instance $x{index}))"#)
    });
    format!(
        r#"(component (core module $m (func (export "f") (result i32) i32.const 7)) (core instance $i (instantiate $m))
           (func $f (result u32) (canon lift (core func $i "f"))) {})"#,
        exports.chain(instances).collect::<String>()
    )
}

fn names(host: &Host) -> Vec<String> {
    host.catalog().skills().map(|skill| skill.name().to_owned()).collect()
}

#[tokio::test]
async fn typed_exports_become_skills_and_one_that_cannot_is_explained() {
    let site = Site::new();
    let host = site
        .bare("typed", "typed")
        .config("config: {typed_setting: {region: north, retries: 3}}")
        .builder()
        .build()
        .await
        .unwrap();
    assert_eq!(names(&host), ["typed_divide", "typed_echo", "typed_setting"]);
    has(&host.catalog().problems().next().unwrap().message, "it belongs to a resource");
    let value = json!({
        "big": u64::MAX, "low": i64::MIN, "ratio": "-Infinity", "letter": "🦀", "truth": true, "bytes": [0, 255], "pair": ["字", -128],
        "colour": "light-blue", "rights": ["write"], "figures": ["dot", {"circle": 0.1}], "maybe": {"some": null}, "outcome": {"err": "no"},
    });
    assert_eq!(call(&host, "typed_echo", json!({"value": value})).await.ok(), &value);
    assert_eq!(call(&host, "typed_divide", json!({"a": "84", "b": 2})).await.ok(), 42);
    assert_eq!(
        call(&host, "typed_divide", json!({"a": 1, "b": 0})).await.fails(code::FAILED).message,
        "division by zero"
    );
    assert_eq!(
        call(&host, "typed_divide", json!({"a": 1_i64 << 31, "b": 1}))
            .await
            .fails(code::INVALID_INPUT)
            .fields[0]
            .field,
        "/a"
    );
    for (key, value) in [("region", json!("north")), ("retries", json!("3")), ("PATH", json!(null))] {
        assert_eq!(call(&host, "typed_setting", json!({"key": key})).await.ok(), &value);
    }
}

#[tokio::test]
async fn a_command_reads_stdin_and_writes_stdout() {
    let site = Site::new();
    let host = site.bare("tool", "command").config("limits: {output_kb: 100}").host().await;
    let result = call(&host, "tool", json!({"a": 1})).await;
    assert_eq!(
        (result.ok(), &*result.logs[0].message),
        (&json!({"got": {"a": 1}, "args": ["tool"]}), "started")
    );
    assert_eq!(call(&host, "tool", json!({"op": "text"})).await.ok(), "plain words");
    has(&call(&host, "tool", json!({"op": "fail"})).await.fails(code::FAILED).message, "it went wrong");
    call(&host, "tool", json!({"op": "flood"})).await.fails(code::OUTPUT_LIMIT);
}

#[tokio::test]
async fn a_preview_1_module_is_adapted() {
    let site = Site::new();
    site.wat(
        "old",
        r#"(module (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
           (memory (export "memory") 1) (data (i32.const 0) "\10\00\00\00\03\00\00\00") (data (i32.const 16) "[1]")
           (func (export "_start") (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))))"#,
    );
    assert_eq!(call(&site.host().await, "old", json!({})).await.ok(), &json!([1]));
}

#[tokio::test]
async fn any_export_gets_a_valid_name_and_a_collision_is_reported() {
    let (site, long) = (Site::new(), "a".repeat(70));
    site.wat("lib", &exporting(&["d", &long, &format!("{long}b")], &["a:b/c", "a:b/e"]))
        .wat("get.x", &exporting(&["f"], &[]))
        .wat("get_x", &exporting(&["g"], &[]));
    let host = site.builder().build().await.unwrap();
    assert_eq!(names(&host).len(), 6);
    for name in names(&host) {
        assert!(skillcell::is_valid_name(&name));
        assert_eq!(call(&host, &name, json!({})).await.ok(), 7);
    }
    assert!(names(&host).contains(&"lib_c_d".into()));
    has(
        host.catalog().problems().next().unwrap().to_string(),
        "get_x.wasm: the name `get_x` collides with the skill in",
    );
}

#[tokio::test]
async fn a_manifest_picks_among_many_exports() {
    let (site, all) = (Site::new(), (0..30).map(|index| format!("f{index}")).collect::<Vec<_>>());
    site.wat("many", &exporting(&all.iter().map(String::as_str).collect::<Vec<_>>(), &["a:b/c"]));
    for (name, export) in [("one", "f12"), ("two", "a:b/c.d"), ("slip", "f122")] {
        site.write(
            &format!("skills/{name}.yaml"),
            format!(
                "name: {name}\ndescription: One.\nimplementation: {{file: many.wasm, export: '{export}'}}"
            ),
        );
    }
    let host = site.builder().build().await.unwrap();
    assert_eq!(names(&host), ["one", "two"]);
    assert_eq!(call(&host, "two", json!({})).await.ok(), 7);
    has(&call(&host, "slip", json!({})).await.fails(code::LOAD_FAILED).message, "did you mean `f12`?");
}

#[tokio::test]
async fn a_file_that_cannot_run_is_listed_with_its_cause() {
    let (site, whole) = (Site::new(), std::fs::read(guest("probe")).unwrap());
    site.wat("needy", r#"(component (import "acme:gpu/compute@1.0.0" (instance (export "go" (func)))))"#)
        .wat("core", r#"(module (import "env" "now" (func)))"#);
    site.write("skills/text.wasm", "hello")
        .write("skills/half.wasm", &whole[..whole.len() / 2])
        .manifest("unbuilt", "");
    let host = site.host().await;
    for (name, cause) in [
        ("needy", "`acme:gpu/compute@1.0.0`"),
        ("core", "`env::now`"),
        ("text", "not a WebAssembly file"),
        ("half", "half.wasm"),
        ("unbuilt", "skillcell build unbuilt"),
    ] {
        has(&call(&host, name, json!({})).await.fails(code::LOAD_FAILED).message, cause);
    }
}

#[tokio::test]
async fn wit_doc_comments_become_descriptions() {
    let (site, docs) = (
        Site::new(),
        r#"(@custom "package-docs" "\01{\"worlds\":{\"w\":{\"func_exports\":{\"f\":{\"docs\":\"Gives seven.\"}}}}}"))"#,
    );
    let host = site
        .wat("seven", &(exporting(&["f"], &[]).strip_suffix(')').unwrap().to_owned() + docs))
        .builder()
        .build()
        .await
        .unwrap();
    assert_eq!(host.catalog().skills().next().unwrap().manifest().description, "Gives seven.");
}
