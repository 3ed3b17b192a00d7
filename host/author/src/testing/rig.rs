//! A host for one test case: copies of its fixture folders, its recorded replies, and made-up secrets.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use serde_json::{Value, json};
use skillcell::manifest::{RecordedReply, TestCase};
use skillcell::{Builder, CallResult, Catalog, Config, Request, Skill, StandIn};
use url::Url;

use crate::{AuthorError, Result, at};

/// Runs test cases.
pub struct Rig {
    /// Has the skills, and no grants, config or home.
    builder: Builder,
    catalog: Arc<Catalog>,
}

impl Rig {
    /// `builder` must serve the skills of `catalog`, whose config gives the limits and `wasi:config` values.
    pub fn new(builder: Builder, catalog: Arc<Catalog>) -> Self {
        Self { builder: builder.for_few_calls(), catalog }
    }

    /// Also returns whether the skill made a request that the case has no reply for.
    pub(super) async fn call(&self, skill: &Skill, case: &TestCase) -> Result<(CallResult, bool)> {
        let scratch = tempfile::tempdir().map_err(at(&std::env::temp_dir()))?;
        let mut builder = self.builder.clone().config(self.config(scratch.path())?);
        // A skill that it calls may need a folder too.
        let asked: BTreeSet<_> =
            self.catalog.all_versions().flat_map(|skill| skill.manifest().permissions.dirs.keys()).collect();
        if let Some(name) = case.dirs.keys().find(|name| !asked.contains(name)) {
            return Err(AuthorError::Usage(format!(
                "the case has a fixture for `{name}`, but no skill asks for that folder"
            )));
        }
        for name in asked {
            let copy = scratch.path().join("dirs").join(name);
            fs::create_dir_all(&copy).map_err(at(&copy))?;
            if let Some(fixture) = case.dirs.get(name) {
                copy_fixture(skill.file().parent().unwrap_or(Path::new(".")), fixture, &copy)?;
            }
            builder = builder.grant_dir(name, copy);
        }
        let replies = case
            .http
            .iter()
            .map(|reply| Ok((reply.url.parse::<Url>().map_err(at(reply.url.as_ref()))?, reply.clone())));
        let replies = replies.collect::<Result<Vec<_>>>()?;
        let (recorded, unanswered) = (replay(replies), Arc::new(AtomicBool::new(false)));
        let missed = unanswered.clone();
        let stand_in: StandIn =
            Arc::new(move |method, url| recorded(method, url).inspect_err(|_| missed.store(true, Relaxed)));
        let host = builder.recorded_network(stand_in).build().await?;

        let input = if case.input.is_null() { json!({}) } else { case.input.clone() };
        let mut request = Request::new(format!("{}@{}", skill.name(), skill.version()), input).approved();
        request.context = Some(case.context.clone().into());
        Ok((host.request(request).await, unanswered.load(Relaxed)))
    }

    fn config(&self, scratch: &Path) -> Result<Config> {
        let file = scratch.join("secret");
        fs::write(&file, "made-up-secret-for-tests").map_err(at(&file))?;
        let skills = || self.catalog.all_versions().map(|skill| skill.manifest());
        let names: Vec<_> = skills().map(|skill| &skill.name).collect();
        let wanted = skills().flat_map(|skill| {
            skill.permissions.network.iter().flat_map(|rule| &rule.secret).chain(&skill.implementation.auth)
        });
        let secrets: BTreeMap<_, _> =
            wanted.map(|name| (name, json!({"file": file, "hosts": ["*"], "skills": names}))).collect();
        let real = self.catalog.config();
        Ok(Config::from_yaml(
            json!({"secrets": secrets, "limits": real.limits, "config": real.config}).to_string(),
        )?)
    }
}

/// A manifest can't reach a path outside its own folder, and links are not copied.
fn copy_fixture(skill_dir: &Path, fixture: &str, copy: &Path) -> Result<()> {
    let given = skill_dir.join(fixture);
    let from = given.canonicalize().map_err(at(&given))?;
    if !from.is_dir() || !skill_dir.canonicalize().is_ok_and(|dir| from.starts_with(dir)) {
        return Err(at(&given)("a fixture is a folder inside the skill's own"));
    }
    for entry in walkdir::WalkDir::new(&from).min_depth(1) {
        let entry = entry.map_err(at(&from))?;
        let to = copy.join(entry.path().strip_prefix(&from).map_err(at(&from))?);
        if entry.file_type().is_dir() {
            fs::create_dir(&to).map_err(at(&to))?;
        } else if entry.file_type().is_file() {
            fs::read(entry.path()).and_then(|bytes| fs::write(to, bytes)).map_err(at(entry.path()))?;
        }
    }
    Ok(())
}

/// A reply with no query answers any query. Several for one request are used in turn, and the last one repeats.
fn replay(replies: Vec<(Url, RecordedReply)>) -> StandIn {
    let replies = Mutex::new(replies);
    Arc::new(move |method, url| {
        let fits = |(recorded, reply): &(Url, RecordedReply)| {
            let query = |url: &Url| url.query_pairs().into_owned().collect::<BTreeSet<_>>();
            reply.method.as_deref().is_none_or(|recorded| recorded.eq_ignore_ascii_case(method.as_str()))
                && recorded[..url::Position::AfterPath] == url[..url::Position::AfterPath]
                && (recorded.query().is_none() || query(recorded) == query(url))
        };
        let mut replies = replies.lock();
        let index = replies
            .iter()
            .position(fits)
            .ok_or_else(|| format!("the test case has no `http` reply for {method} {url}"))?;
        let reply = if replies[index + 1..].iter().any(fits) {
            replies.remove(index).1
        } else {
            replies[index].1.clone()
        };
        let (body, kind) = match reply.body {
            Value::Null => (String::new(), "text/plain"),
            Value::String(text) => (text, "text/plain; charset=utf-8"),
            json => (json.to_string(), "application/json"),
        };
        let head = reply
            .headers
            .iter()
            .fold(http::Response::builder(), |head, (name, value)| head.header(name, value));
        let head = if reply.headers.keys().any(|name| name.eq_ignore_ascii_case("content-type")) {
            head
        } else {
            head.header("content-type", kind)
        };
        head.status(reply.status.unwrap_or(200))
            .body(body.into_bytes())
            .map_err(|error| format!("the recorded reply is not valid: {error}"))
    })
}
