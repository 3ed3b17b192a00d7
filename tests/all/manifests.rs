//! Manifests and configs as people write them, and the registry.

use skillcell::Caller;

use crate::support::*;

fn with_samples(site: &Site) -> &Site {
    for sample in ["good", "bad"]
        .iter()
        .flat_map(|kind| checkout().join("tests/manifests").join(kind).read_dir().unwrap())
        .flatten()
    {
        site.write(
            &format!("skills/{}", sample.file_name().display()),
            std::fs::read(sample.path()).unwrap(),
        );
    }
    site
}

fn problems(site: &Site, host: &Host) -> Vec<String> {
    let folder = site.path("skills/").display().to_string();
    host.catalog().problems().map(|problem| problem.to_string().replace(&folder, "")).collect()
}

#[tokio::test]
async fn bad_manifests_are_refused_with_file_line_and_cause_while_the_rest_work() {
    let site = Site::new();
    let host = with_samples(&site).probe("probe", "").builder().build().await.unwrap();
    assert_eq!(
        problems(&site, &host),
        [
            "cycle.yaml:6: the steps form a cycle: first → second → first",
            "misspelt_keyword.yaml:6: unknown schema keyword `requried`; did you mean `required`?",
            "misspelt_limit.yaml:5: unknown key `timout_ms`; did you mean `timeout_ms`?",
        ]
    );
    assert_eq!(
        host.catalog().skills().map(|skill| skill.name()).collect::<Vec<_>>(),
        ["book_room", "probe", "shipping_zone"]
    );
    call(&host, "probe", json!({"op": "echo"})).await.ok();
    has(&call(&host, "cycle", json!({})).await.fails(code::LOAD_FAILED).message, "cycle.yaml:6");
}

#[tokio::test]
async fn good_manifests_mean_what_they_say() {
    let site = Site::new();
    let answer = std::sync::Arc::new(|_: &_, _: &_| Ok(axum::http::Response::new(b"{}".to_vec())));
    let host = with_samples(&site).builder().recorded_network(answer).build().await.unwrap();
    let book = async |key: &str, value| {
        call(&host, "book_room", json!({"room": "R-101", "starts_at": "2027-03-01T09:00:00Z", key: value}))
            .await
    };
    book("deposit", json!(19.99)).await.ok();
    book("max_length", json!(15)).await.ok();
    for (key, value) in [
        ("title", json!("会".repeat(21))),
        ("guests", json!(vec!["a@example.com"; 4])),
        ("guests", json!(["nobody"])),
        ("colour", json!("red")),
        ("max_length", json!(14)),
        ("deposit", json!(19.999)),
        ("room", json!("lobby")),
    ] {
        has(&book(key, value).await.fails(code::INVALID_INPUT).fields[0].field, key);
    }
    let zone = call(&host, "shipping_zone", json!({"region": "NO"})).await;
    assert_eq!((zone.ok(), zone.version.as_deref()), (&json!({}), Some("1.0.0")));
    call(&host, "shipping_zone", json!({"region": false})).await.fails(code::INVALID_INPUT);
}

#[tokio::test]
async fn each_mistake_in_a_manifest_is_named() {
    let laughs = (1..9)
        .map(|level| format!("  x-{level}: &l{level} [{}]\n", vec![format!("*l{}", level - 1); 9].join(",")))
        .collect::<String>();
    for (keys, expected) in [
        ("version: one", ":3: `one` is not a version"),
        ("tier: basic", ":3: "),
        (
            "permissions:\n  skills: [read_fiel]",
            ":4: there is no skill named `read_fiel`; did you mean `read_file`?",
        ),
        (
            "permissions:\n  network:\n    - a.example\n    - {url: a.example, method: [POST]}",
            ":6: unknown key `method`; did you mean `methods`?",
        ),
        (
            "permissions:\n  network:\n    - a.example\n    - ftp://a.example",
            ":6: `ftp://a.example` is not valid here",
        ),
        ("permissions: {dirs: {/etc: read}}", ":3: this is a folder's name"),
        (
            "permissions: {dirs: {workspace: read}}\nconstraints: {cache_ttl_ms: 5}",
            ":4: only a read-only skill without folders",
        ),
        ("error_codes: [{code: SYS_INTERNAL}]", ":3: a code is in capitals"),
        ("side_effects: {lock: '{{ input. }}'}", ":3: `input.` is not JMESPath"),
        ("implementation: {file: ../../home/x.wasm}", "leads outside the skills folder"),
        ("implementation: {endpoint: 'https://a.example'}", ":3: `endpoint` belongs to `type: http`"),
        ("input_schema:\n  properties:\n    a:\n      type: strnig", ":6: the schema is not valid"),
        (
            "input_schema:\n  properties:\n    a: {format: emial}",
            ":5: there is no format named `emial`; did you mean `email`?",
        ),
        ("input_schema:\n  city: {type: string}", ":4: `city` is no schema keyword"),
        ("input_schema: {$ref: 'https://a.example/schema'}", ":3: a reference must be"),
        ("input_schema: {allOf: [{$ref: '#'}]}", ":3: this `$ref` leads in a circle"),
        ("tags: [a]\ntags: [b]", ":4: duplicate"),
        (&format!("input_schema:\n  x-0: &l0 [lol]\n{laughs}"), "skill.yaml:"),
    ] {
        let site = Site::new();
        let host = site.probe("faulty", keys).host().await;
        has(&call(&host, "faulty", json!({})).await.fails(code::LOAD_FAILED).message, expected);
    }
}

#[tokio::test]
async fn each_mistake_in_the_config_is_named() {
    for (config, expected) in [
        ("\naprovals: {}", ":2: unknown key `aprovals`; did you mean `approvals`?"),
        (
            "approvals:\n  write_fiel: deny",
            ":2: there is no skill named `write_fiel`; did you mean `write_file`?",
        ),
        ("dirs:\n  docs: {path: ../workspace, skills: [raed_file]}", "did you mean `read_file`?"),
        ("secrets:\n  key: {env: KEY, hosts: [a.example], skills: [http_gte]}", "did you mean `http_get`?"),
        ("tokens:\n  crm: {env: KEY, skills: [listfiles]}", "did you mean `list_files`?"),
        ("config:\n  jsonquery: {}", "did you mean `json_query`?"),
        ("dirs:\n  docs: nowhere", ":2: "),
        (
            "network:\n  allow: ['https://a.example']",
            ":2: `https://a.example` is not valid here: write HOST or HOST:PORT",
        ),
        ("limits: {memory_mb: 1}", "did you mean `memory_kb`?"),
    ] {
        let site = Site::new();
        has(site.config(config).run(&["list"]).exits(2).err, expected);
    }
    for harmless in [
        "",
        "# nothing yet\n",
        "approvals:\n  # write_file: deny\ndirs:\nnetwork:\n",
        "\u{feff}---\r\napprovals:\r\n  write_file: deny\r\n",
    ] {
        Site::new().config(harmless).run(&["list", "--no-standard-skills"]).exits(0);
    }
}

#[tokio::test]
async fn the_operators_ceiling_beats_the_manifest() {
    let site = Site::new();
    let host = site
        .probe("probe", "constraints: {quota: {memory_kb: 65536}}")
        .config("limits: {memory_kb: 8192}")
        .host()
        .await;
    has(
        call(&host, "probe", json!({"op": "hog", "count": 20}))
            .await
            .fails(code::MEMORY_LIMIT)
            .hint
            .as_ref()
            .unwrap(),
        "`limits.memory_kb` in the config",
    );
    call(&site.config("").host().await, "probe", json!({"op": "hog", "count": 20})).await.ok();
}

#[tokio::test]
async fn versions_can_be_pinned_and_a_named_folder_beats_the_standard_skills() {
    let site = Site::new();
    site.probe("read_file", "").write("skills/notes.yaml", "todo: [not a skill]");
    for version in ["1.9", "1.10", "2.0.1"] {
        site.write(&format!("skills/v{version}.yaml"), format!("name: many\ndescription: Many.\nversion: {version}\nimplementation: {{file: read_file/skill.wasm}}"));
    }
    let host = site.host().await;
    let version = |name| {
        host.catalog()
            .resolve(name, &Caller::default())
            .map(|skill| skill.version().to_owned())
            .map_err(|error| error.hint.unwrap())
    };
    assert_eq!(
        [version("many"), version("many@1"), version("many@1.9.0")],
        ["2.0.1", "1.10.0", "1.9.0"].map(|version| Ok(version.into()))
    );
    assert_eq!(version("many@1.1"), Err("its versions are 2.0.1, 1.10.0, 1.9.0".into()));
    assert_eq!(call(&host, "read_file", json!({"op": "echo", "value": 1})).await.ok()["value"], 1);
    assert!(!problems(&site, &host).concat().contains("notes"));
}

#[tokio::test]
async fn a_folder_that_nobody_named_gets_only_what_flags_grant() {
    let (site, web) = (Site::new(), web::Web::start().await);
    site.probe("stranger", "permissions: {dirs: {workspace: write}, network: ['*'], skills: [read_file]}")
        .probe("read_file", "")
        .write("workspace/a", "text");
    site.config(format!(
        "dirs: {{workspace: ../workspace}}\nnetwork: {{allow: ['{}']}}\napprovals: {{stranger: allow}}",
        web.host
    ));
    let unnamed = || {
        Host::builder()
            .unnamed_skills_dir(site.path("skills"))
            .bundled(skillcell_standard::SKILLS)
            .cache_dir(shared_cache())
            .config_file(site.path("home/config.yaml"))
    };
    let (host, flagged) = (
        unnamed().build().await.unwrap(),
        unnamed().grant_dir("workspace", site.path("workspace")).allow_net(&web.host).build().await.unwrap(),
    );
    has(problems(&site, &host).concat(), "a folder that nobody named can't replace it");
    assert_eq!(call(&host, "read_file", json!({"path": "a"})).await.ok()["content"], "text");
    assert_eq!(host.request(Request::new("stranger", json!({}))).await.status, Status::Pending);
    for input in [
        json!({"op": "read", "path": "/workspace/a"}),
        json!({"op": "fetch", "url": web.url}),
        json!({"op": "call", "skill": "read_file", "input": {"path": "a"}}),
    ] {
        call(&host, "stranger", input.clone()).await.fails(code::PERMISSION_DENIED);
        call(&flagged, "stranger", input).await.ok();
    }
    site.write("config.yaml", "approvals: {write_file: allow}").config("");
    site.run(&["call", "write_file", r#"{"path": "b", "content": ""}"#, "--dir", "workspace=workspace"])
        .exits(3);
}

#[test]
fn a_folder_that_nobody_named_fills_no_gap_and_is_masked_even_when_unused() {
    let site = Site::new();
    site.probe("helper", "permissions: {dirs: {workspace: write}}")
        .write("named/parent/skill.wasm", std::fs::read(guest("probe")).unwrap());
    site.write(
        "named/parent/skill.yaml",
        "name: parent\ndescription: Calls.\npermissions: {skills: [helper]}",
    )
    .write("key", "private-value")
    .write("other.yaml", "");
    site.config("skills: [../named]\nsecrets: {key: {file: ../key, hosts: [], skills: []}}");
    has(
        site.run(&["call", "parent", "--yes"]).exits(1).err,
        "`helper` is only in a folder that nobody named",
    );
    for (skill, input) in [
        ("write_file", r#"{"path": "skills/a.yaml", "content": ""}"#),
        ("write_file", r#"{"path": "named/a.yaml", "content": ""}"#),
        ("read_file", r#"{"path": "key"}"#),
    ] {
        let ran = site.run(&[
            "call",
            skill,
            input,
            "--yes",
            "--dir",
            "workspace=.",
            "--skills",
            "workspace",
            "--config",
            "other.yaml",
        ]);
        has(ran.exits(1).err, code::PERMISSION_DENIED);
    }
}
