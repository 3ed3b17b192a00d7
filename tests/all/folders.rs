//! Granted folders, and the ways out of them that must not exist.

use std::os::unix::fs::PermissionsExt;

use skillcell::{Access, Home};

use crate::support::*;

const WRITER: &str = "permissions: {dirs: {workspace: write}}";

async fn denied(host: &Host, input: Value) -> String {
    let result = call(host, "probe", input).await;
    assert!(!result.denied.is_empty(), "{result:?}");
    result.fails(code::PERMISSION_DENIED).hint.clone().unwrap()
}

fn read(path: &str) -> Value {
    json!({"op": "read", "path": path})
}

fn write(path: &str) -> Value {
    json!({"op": "write", "path": path, "text": "changed"})
}

fn rename(path: &str, to: &str) -> Value {
    json!({"op": "rename", "path": path, "to": to})
}

#[tokio::test]
async fn a_read_grant_allows_no_change_until_its_hint_is_pasted() {
    let site = Site::new();
    let host = site
        .write("workspace/a", "text")
        .probe("probe", "permissions: {dirs: {workspace: read}}")
        .host()
        .await;
    assert_eq!(call(&host, "probe", read("/workspace/a")).await.ok()["text"], "text");
    for input in [
        write("/workspace/new"),
        rename("/workspace/a", "/workspace/b"),
        json!({"op": "mkdir", "path": "/workspace/d"}),
    ] {
        denied(&host, input).await;
    }
    assert!(call(&host, "probe", json!({"op": "touch", "path": "/workspace/a"})).await.error.is_some());
    let hint = denied(&host, write("/workspace/a")).await;
    assert_eq!(site.read("workspace/a"), "text");

    call(
        &site.probe("probe", format!("permissions: {{dirs: {{{}}}}}", quoted(&hint, 0))).host().await,
        "probe",
        write("/workspace/a"),
    )
    .await
    .ok();
    assert_eq!(site.read("workspace/a"), "changed");
}

#[tokio::test]
async fn a_manifest_only_asks() {
    let site = Site::new();
    site.write("workspace/a", "text").probe("probe", WRITER).probe("modest", "");
    assert_eq!(
        denied(&site.builder().build().await.unwrap(), read("/workspace/a")).await,
        "pass `--dir workspace=PATH`"
    );
    has(
        denied(
            &site
                .config("dirs: {workspace: {path: ../workspace, access: read}}")
                .builder()
                .build()
                .await
                .unwrap(),
            write("/workspace/a"),
        )
        .await,
        "access: write",
    );
    has(
        denied(
            &site
                .config("dirs: {workspace: {path: ../workspace, skills: [modest]}}")
                .builder()
                .build()
                .await
                .unwrap(),
            read("/workspace/a"),
        )
        .await,
        "dirs.workspace.skills",
    );
    call(&site.host().await, "modest", read("/workspace/a")).await.fails(code::PERMISSION_DENIED);
}

#[tokio::test]
async fn no_path_or_link_leads_out() {
    let site = Site::new();
    site.write("outside", "private").write("workspace/sub/in", "text").probe("probe", WRITER);
    site.link("workspace/up", "..")
        .link("workspace/absolute", site.path("outside"))
        .link("workspace/sub/relative", "../../outside")
        .link("workspace/fine", "sub/in");
    // A folder with a mask in it is walked by other code than one without.
    let masked = site
        .builder()
        .unnamed_skills_dir(site.path("workspace/sub/skills"))
        .grant_dir("workspace", site.path("workspace"));
    for host in [site.host().await, masked.build().await.unwrap()] {
        for path in ["/workspace/fine", "/workspace/sub/../sub/./in"] {
            assert_eq!(call(&host, "probe", read(path)).await.ok()["text"], "text");
        }
        let outside = format!("/ungranted/..{}", site.path("outside").display());
        for path in [
            "/workspace/../outside",
            "/workspace/up/outside",
            "/workspace/absolute",
            "/workspace/sub/relative",
            "/tmp/../outside",
            &outside,
        ] {
            denied(&host, read(path)).await;
            denied(&host, write(path)).await;
        }
        for op in ["symlink", "link"] {
            denied(&host, json!({"op": op, "path": "workspace/sub/in", "to": "/workspace/made"})).await;
        }
        let smuggle = json!({"op": "steps", "steps": [write("/tmp/a"), rename("/tmp/a", "/workspace/made")]});
        call(&host, "probe", smuggle).await.fails(code::FAILED);
    }
    assert_eq!(site.read("outside"), "private");
    assert!(site.path("workspace/made").symlink_metadata().is_err());
}

#[tokio::test]
async fn a_denial_is_listed_even_when_the_skill_copes() {
    let site = Site::new();
    let result = call(
        &site.probe("probe", "").host().await,
        "probe",
        json!({"op": "cope", "step": read("/ungranted/notes")}),
    )
    .await;
    assert_eq!((&result.ok()["failed"], &*result.denied[0].target), (&json!(true), "/ungranted/notes"));
}

#[tokio::test]
async fn skills_folders_config_and_home_are_masked_inside_a_grant() {
    let site = Site::new();
    site.probe("probe", WRITER)
        .write("home/skillcell.db", "")
        .write("key.txt", "hunter2")
        .write("more/real/skills/keep", "")
        .write("docs/manual", "");
    site.config("secrets: {key: {file: ../key.txt, hosts: [a.example], skills: [probe]}}");
    site.link("to_skills", "skills")
        .link("to_home", "home")
        .link("workspace/back", "../skills/probe/skill.yaml")
        .link("linked", "more/real");
    let builder = site
        .builder()
        .home(Home::at(site.path("home")))
        .skills_dir(site.path("linked/skills"))
        .unnamed_skills_dir(site.path("later/skills"));
    let builder =
        builder.grant_dir("workspace", site.path("")).grant_dir_with("docs", site.path("docs"), Access::Read);
    let host = builder.build().await.unwrap();
    call(&host, "probe", write("/workspace/workspace/free")).await.ok();
    call(&host, "probe", read("/workspace/skills/probe/skill.yaml")).await.ok();
    for path in ["home/config.yaml", "to_home/skillcell.db", "workspace/../home/config.yaml", "key.txt"] {
        denied(&host, read(&format!("/workspace/{path}"))).await;
    }
    for path in [
        "skills/new.yaml",
        "skills/probe/skill.yaml",
        "to_skills/new.yaml",
        "workspace/back",
        "more/real/skills/new.yaml",
        "docs/manual",
    ] {
        denied(&host, write(&format!("/workspace/{path}"))).await;
    }
    for input in [
        rename("/workspace/skills", "/workspace/moved"),
        rename("/workspace/more", "/workspace/moved"),
        rename("/workspace/linked", "/workspace/moved"),
        rename("/workspace/workspace", "/workspace/later"),
        json!({"op": "mkdir", "path": "/workspace/later/skills"}),
        json!({"op": "remove", "path": "/workspace/skills"}),
    ] {
        denied(&host, input).await;
    }
    assert!(
        call(&host, "probe", json!({"op": "touch", "path": "/workspace/skills/probe/skill.yaml"}))
            .await
            .error
            .is_some()
    );
    has(site.read("skills/probe/skill.yaml"), "name: probe");
    let home_itself = site
        .builder()
        .home(Home::at(site.path("home")))
        .grant_dir("workspace", site.path("home"))
        .build()
        .await;
    has(home_itself.err().unwrap().message, "no skill may touch");
}

#[tokio::test]
async fn a_writable_folder_has_a_budget() {
    let site = Site::new();
    let host = site
        .probe("probe", format!("{WRITER}\nconstraints: {{quota: {{write_kb: 2048, write_files: 5}}}}"))
        .host()
        .await;
    has(
        call(&host, "probe", json!({"op": "fill", "path": "/workspace/a"}))
            .await
            .fails(code::DISK_LIMIT)
            .hint
            .as_ref()
            .unwrap(),
        "write_kb",
    );
    assert_eq!(site.path("workspace/a").metadata().unwrap().len(), 2 << 20);
    call(&host, "probe", json!({"op": "scatter", "path": "/workspace"})).await.fails(code::DISK_LIMIT);
    assert_eq!(site.path("workspace").read_dir().unwrap().count(), 6);
}

#[tokio::test]
async fn a_pipe_in_a_grant_is_refused_and_not_waited_for() {
    let site = Site::new();
    Ran::of(std::process::Command::new("mkfifo").arg(site.path("workspace/pipe"))).exits(0);
    has(
        &call(&site.host().await, "read_file", json!({"path": "pipe"})).await.fails(code::FAILED).message,
        "not a regular file",
    );
}

#[tokio::test]
async fn write_file_replaces_atomically_and_keeps_the_mode_and_links() {
    let site = Site::new();
    site.write("workspace/private", "old").link("workspace/alias", "private");
    std::fs::set_permissions(site.path("workspace/private"), PermissionsExt::from_mode(0o700)).unwrap();
    let reader = std::fs::File::open(site.path("workspace/private")).unwrap();
    call(&site.host().await, "write_file", json!({"path": "alias", "content": "new"})).await.ok();
    assert_eq!(
        (site.read("workspace/private"), std::io::read_to_string(reader).unwrap()),
        ("new".into(), "old".into())
    );
    assert_eq!(site.path("workspace/private").metadata().unwrap().permissions().mode() & 0o777, 0o700);

    for append in [false, true] {
        let too_much = json!({"path": "private", "content": "x".repeat(500_000), "append": append});
        call(&site.config("limits: {write_kb: 100}").host().await, "write_file", too_much)
            .await
            .fails(code::DISK_LIMIT);
    }
    assert_eq!(
        (site.read("workspace/private"), site.path("workspace").read_dir().unwrap().count()),
        ("new".into(), 2)
    );
}
