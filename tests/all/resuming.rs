//! Jobs that go on after a failure or a crash.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use skillcell::{Error, Home, InDoubt, NativeSkill};

use crate::support::daemon::{ADMIN, Daemon};
use crate::support::*;

/// Saves the five seconds that it takes to be sure that a process is dead.
fn bury(site: &Site) {
    site.sql("DELETE FROM runners");
    assert_eq!(site.sql("SELECT count(*) FROM runners"), Some(0));
}

/// The world outside the host, which a crash does not touch.
#[derive(Default)]
struct World {
    /// What has taken effect, in order: a call's key, or `-` and the key of the write that it undid.
    effects: Vec<String>,
    faults: Vec<String>,
    /// How many more points pass before the next crash.
    fuse: Option<u32>,
    /// A compensation that was cut off waits for an operator, while the others go on.
    has_had_verdict: bool,
}

/// A point where the process may die: from here on nothing in it moves.
async fn point(world: &Mutex<World>, crash: &tokio::sync::Notify) {
    let has_crashed =
        world.lock().fuse.as_mut().is_some_and(|fuse| std::mem::replace(fuse, fuse.saturating_sub(1)) == 0);
    if has_crashed {
        crash.notify_one();
        std::future::pending().await
    }
    tokio::task::yield_now().await;
}

const KINDS: [(&str, &str); 5] = [
    ("read", "{}"),
    ("kept", "{writes: true}"),
    ("undoable", "{writes: true, compensate_on_failure: undo}"),
    ("idempotent", "{writes: true, idempotent: true, compensate_on_failure: undo}"),
    ("undo", "{writes: true}"),
];

/// Runs `work` in a process of its own, as far as the host can tell. None if that crashes.
fn process(
    site: &Site,
    world: &Arc<Mutex<World>>,
    work: impl AsyncFnOnce(Host) -> CallResult,
) -> Option<CallResult> {
    let crash = Arc::new(tokio::sync::Notify::new());
    let skills = KINDS.map(|(kind, effects)| {
        let (world, crash) = (world.clone(), crash.clone());
        let skill = NativeSkill::new(kind, "Has an effect.", move |input: Value, _| {
            let (world, crash) = (world.clone(), crash.clone());
            async move {
                point(&world, &crash).await;
                if input["fails"] == true {
                    return Err(Error::failed("as planned"));
                }
                let key = input["key"]
                    .as_str()
                    .map_or_else(|| format!("-{}", input["output"].as_str().unwrap()), Into::into);
                {
                    let World { effects, faults, .. } = &mut *world.lock();
                    let lists = input["needs"].as_array().into_iter().flatten();
                    for needed in
                        lists.flat_map(|needed| needed.as_array().cloned().unwrap_or(vec![needed.clone()]))
                    {
                        faults.extend(
                            (!effects.iter().any(|effect| needed == **effect))
                                .then(|| format!("{key} ran before {needed}")),
                        );
                    }
                    match effects.contains(&key) {
                        true if ["read", "idempotent"].contains(&kind) => {}
                        true => faults.push(format!("{key} ran twice")),
                        false => effects.push(key.clone()),
                    }
                }
                point(&world, &crash).await;
                Ok(key)
            }
        });
        skill.manifest(&format!("side_effects: {effects}"))
    });
    let builder = skills
        .into_iter()
        .fold(site.builder(), Builder::native)
        .home(Home::at(site.path("home")))
        .for_few_calls();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let result = runtime.block_on(async {
        tokio::select! { result = work(builder.build().await.unwrap()) => Some(result), () = crash.notified() => None }
    });
    drop(runtime);
    bury(site);
    result
}

/// Writes a random workflow, perhaps with others inside it. Returns each call's key, with its kind and the keys before it.
fn random_workflow(
    site: &Site,
    random: &mut fastrand::Rng,
    name: &str,
    calls: &mut HashMap<String, (&str, Vec<String>)>,
) {
    let (mut steps, mut keys) = (Vec::new(), Vec::<Vec<String>>::new());
    for step in 0..random.usize(2..6) {
        let (key, used) = (format!("{name}/s{step}"), Vec::from_iter((0..step).filter(|_| random.bool())));
        let needs = Vec::from_iter(used.iter().map(|used| format!("{{{{ output.s{used} }}}}")));
        let (kind, fans_out) = (KINDS[random.usize(..4)].0, random.u8(..5) == 0);
        let mut written = json!({"id": format!("s{step}"), "skill": kind, "input": {"key": key, "needs": needs, "fails": random.u8(..9) == 0}});
        let mut own = vec![key.clone()];
        if name == "flow" && random.u8(..5) == 0 {
            written["skill"] = format!("inner{step}").into();
            random_workflow(site, random, &format!("inner{step}"), calls);
            own.clear();
        } else if fans_out {
            (written["for_each"], written["input"]["key"]) =
                (json!([0, 1]), format!("{key}[{{{{ item }}}}]").into());
            own = vec![format!("{key}[0]"), format!("{key}[1]")];
        }
        let before: Vec<_> = used.iter().flat_map(|used| keys[*used].clone()).collect();
        calls.extend(own.iter().map(|key| (key.clone(), (kind, before.clone()))));
        keys.push(own);
        steps.push(written.to_string());
    }
    random.shuffle(&mut steps);
    site.workflow(
        name,
        &Vec::from_iter(steps.iter().map(String::as_str)),
        "  output: []\nside_effects: [write]",
    );
}

/// What an operator finds out about the writes in doubt, if one verdict can say it.
fn verdict(result: &CallResult, effects: &[String]) -> Option<InDoubt> {
    let doubtful = result
        .error
        .as_ref()?
        .message
        .strip_prefix("outcome unknown: check whether ")?
        .split('`')
        .skip(1)
        .step_by(2);
    let key = |doubt: &str| {
        let (path, undo) = doubt.split_once("'s compensation").map_or((doubt, ""), |(path, _)| (path, "-"));
        path.split_once('/').map_or(format!("{undo}flow/{path}"), |(outer, inner)| {
            format!("{undo}inner{}/{inner}", &outer[1..])
        })
    };
    match &Vec::from_iter(doubtful.map(key))[..] {
        keys if keys.iter().all(|key| !effects.contains(key)) => Some(InDoubt::Rerun),
        [key] => Some(InDoubt::Assume(json!(key))),
        _ => None,
    }
}

#[test]
fn over_random_graphs_failures_and_crashes_each_write_happens_once_in_order_and_is_kept_or_undone() {
    let mut endings = HashMap::<_, u32>::new();
    for seed in 0..150 {
        let (site, mut random, mut calls) = (Site::new(), fastrand::Rng::with_seed(seed), HashMap::new());
        random_workflow(&site, &mut random, "flow", &mut calls);
        let world = Arc::new(Mutex::new(World { fuse: Some(random.u32(..12)), ..World::default() }));
        let mut result = process(&site, &world, async |host| call(&host, "flow", json!({})).await);
        let has_crashed = result.is_none();
        while result.is_none() {
            world.lock().fuse = random.bool().then(|| random.u32(..8));
            result = process(&site, &world, async |host| {
                let id = host.jobs(None, 1).await.unwrap().remove(0).id;
                loop {
                    let result = host.resume(&id, InDoubt::Stop, Duration::MAX).await.unwrap();
                    let Some(verdict) = verdict(&result, &world.lock().effects) else { return result };
                    world.lock().has_had_verdict = true;
                    let result = host.resume(&id, verdict, Duration::MAX).await.unwrap();
                    if !json!(result.error).to_string().contains("outcome unknown") {
                        return result;
                    }
                }
            });
        }

        let (result, World { effects, faults, has_had_verdict, .. }) = (result.unwrap(), &*world.lock());
        let story = format!("seed {seed}: {effects:?} {}", json!(result.error));
        assert_eq!(faults, &[""; 0], "{story}");
        let undone_at =
            |key: &String| effects.iter().position(|effect| effect.strip_prefix('-') == Some(key));
        let code = result.error.as_ref().map_or("success".into(), |error| error.code.to_string());
        *endings.entry((code.clone(), has_crashed)).or_default() += 1;
        for (key, (kind, before)) in calls.iter().filter(|(_, (kind, _))| *kind != "read") {
            let (has_run, undone) = (effects.contains(key), undone_at(key));
            assert!(
                *has_had_verdict
                    || before.iter().all(|earlier| undone_at(earlier)
                        .zip(undone)
                        .is_none_or(|(earlier, later)| later < earlier)),
                "{story}"
            );
            let is_named = || json!(result.error).to_string().contains(key.rsplit('/').next().unwrap());
            match &*code {
                "success" => assert!(has_run && undone.is_none(), "{key} in {story}"),
                code::FAILED if *kind != "kept" => assert_eq!(has_run, undone.is_some(), "{key} in {story}"),
                code::FAILED => assert!(!has_run || is_named(), "{key} in {story}"),
                // Several writes were cut off at once. That is said, and left to the operator.
                _ => assert!(has_crashed && story.contains("outcome unknown"), "{story}"),
            }
        }
    }
    assert!(
        ["success", code::FAILED].iter().all(|code| endings[&(code.to_string(), true)] >= 10),
        "{endings:?}"
    );
}

const STEPS: [&str; 3] = [
    "{id: first, skill: write_file, input: {path: log, content: a, append: true}}",
    "{id: middle, skill: middle, uses: first, input: '{{ input }}'}",
    "{id: last, skill: write_file, uses: middle, input: {path: log, content: 'z{{ output.middle }}', append: true}}",
];
const FLAGS: [&str; 4] = ["--skills", "skills", "--dir", "workspace=workspace"];

#[test]
fn after_a_failure_resume_goes_on_from_a_checkpoint_on_the_same_versions() {
    let site = Site::new();
    site.probe("middle", "").workflow("flow", &STEPS, "");
    let failed = site
        .run(&[&["call", "flow", r#"{"op": "flaky", "count": 3}"#, "--yes", "--json"], &FLAGS[..]].concat())
        .exits(1)
        .json();
    let resume = || site.run(&["resume", failed["job_id"].as_str().unwrap()]);
    site.write("skills/newer.yaml", "{name: middle, description: Newer., version: 2, implementation: {file: middle/skill.wasm}, constraints: {quota: {fuel: 1}}}");
    has(resume().exits(1).err, "not yet");
    site.manifest("middle", "tags: [changed]");
    has(resume().exits(1).err, "has changed");
    site.manifest("middle", "");
    resume().exits(0);
    resume().exits(0);
    assert_eq!(site.read("workspace/log"), "az3");
}

#[tokio::test(flavor = "multi_thread")]
async fn after_kill_9_a_write_in_doubt_waits_for_the_operator_and_a_daemon_goes_on_by_itself() {
    for keys in ["side_effects: [write]\npermissions: {dirs: {workspace: read}}", ""] {
        let site = Site::new();
        site.probe("middle", keys).workflow("flow", &STEPS, "").config("dirs: {workspace: ../workspace}");
        let input = r#"{"op": "steps", "steps": [{"op": "sleep", "ms": 1500}]}"#;
        let process =
            Running(site.command(&["call", "flow", input, "--yes", "--skills", "skills"]).spawn().unwrap());
        let steps = || site.sql("SELECT count(*) FROM steps WHERE state = 'done' OR path = '/middle'");
        until(async || {
            site.path("workspace/log").exists() && steps() == Some(1 + i64::from(!keys.is_empty()))
        })
        .await;
        drop(process);
        bury(&site);
        let id = site.run(&["jobs", "--json"]).json()["jobs"][0]["id"].as_str().unwrap().to_owned();
        if keys.is_empty() {
            let daemon = Daemon::start(&site);
            until(async || daemon.get(&format!("/v1/jobs/{id}"), ADMIN).await.status == 200).await;
        } else {
            has(site.run(&["resume", &id]).exits(1).err, "check whether `middle` took effect");
            site.run(&["resume", &id, "--assume", "7"]).exits(0);
        }
        has(site.read("workspace/log"), if keys.is_empty() { "az{" } else { "az7" });
        assert_eq!(site.read("workspace/log").matches("az").count(), 1);
    }
}

#[test]
fn cancelling_a_job_that_a_crash_interrupted_undoes_its_writes() {
    let (site, world) = (Site::new(), Arc::new(Mutex::new(World { fuse: Some(2), ..World::default() })));
    site.workflow(
        "flow",
        &["{id: a, skill: undoable, input: {key: a}}", "{id: b, skill: read, uses: a, input: {key: b}}"],
        "",
    );
    assert!(process(&site, &world, async |host| call(&host, "flow", json!({})).await).is_none());
    world.lock().fuse = None;
    let cancelled = process(&site, &world, async |host| {
        host.cancel(&host.jobs(None, 1).await.unwrap()[0].id).await.unwrap()
    });
    cancelled.unwrap().fails(code::CANCELLED);
    assert_eq!(world.lock().effects, ["a", "-a"]);
}

#[test]
fn a_database_of_format_1_opens_with_its_waiting_job() {
    let site = Site::new();
    let pending = site
        .run(&[&["call", "write_file", r#"{"path": "a", "content": "x"}"#, "--json"], &FLAGS[..]].concat())
        .exits(3)
        .json();
    std::fs::rename(site.path("home/skillcell.db"), site.path("new.db")).unwrap();
    let old = rusqlite::Connection::open(site.path("home/skillcell.db")).unwrap();
    old.execute_batch(include_str!("../../host/runtime/src/store/migrations/1.sql")).unwrap();
    old.execute("ATTACH $1 AS new", [site.path("new.db").to_str()]).unwrap();
    let copy = "INSERT INTO jobs SELECT * FROM new.jobs; UPDATE jobs SET call = json_remove(call, '$.plan', '$.pins', '$.is_one_write'); PRAGMA user_version = 1";
    old.execute_batch(copy).unwrap();
    site.run(&["approve", pending["job_id"].as_str().unwrap()]).exits(0);
    assert_eq!(site.read("workspace/a"), "x");
}
