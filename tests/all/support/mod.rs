//! A scratch place for one test, with its skills, workspace, home and config.

pub mod daemon;
pub mod model;
pub mod soak;
pub mod web;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub use skillcell::{Builder, CallResult, Host, Request, Status, Value, code, json};
pub use skillcell_test_guests::guest;

pub struct Site(tempfile::TempDir);

/// Compiled code is shared by all tests, and kept between runs.
pub fn shared_cache() -> PathBuf {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache");
    fs::create_dir_all(&cache).unwrap();
    cache
}

pub fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

impl Site {
    pub fn new() -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        ["skills", "workspace", "home", "tmp"].iter().for_each(|dir| fs::create_dir(site.path(dir)).unwrap());
        std::os::unix::fs::symlink(shared_cache(), site.path("home/cache")).unwrap();
        if site.postgres().is_some() {
            site.config("").sql(&format!("CREATE SCHEMA {}", site.schema()));
        }
        site
    }

    fn schema(&self) -> String {
        format!("site_{}", self.0.path().file_name().unwrap().display()).replace('.', "").to_lowercase()
    }

    /// The store's tests run a second time with a PostgreSQL server, on which each site has tables of its own.
    fn postgres(&self) -> Option<String> {
        Some(format!(
            "{}?sslmode=disable&options=-csearch_path%3D{}",
            std::env::var("SKILLCELL_TEST_POSTGRES").ok()?,
            self.schema()
        ))
    }

    /// Runs a statement in the store. Returns the number that it gives, if it works and gives one.
    pub fn sql(&self, statement: &str) -> Option<i64> {
        match self.postgres() {
            Some(url) => {
                Ran::of(Command::new("psql").args([&url, "-Atc", statement])).out.trim().parse().ok()
            }
            None => rusqlite::Connection::open(self.path("home/skillcell.db"))
                .ok()?
                .query_row(statement, [], |row| row.get(0))
                .ok(),
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn link(&self, name: &str, target: impl AsRef<Path>) -> &Self {
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
        self
    }

    pub fn config(&self, yaml: impl AsRef<str>) -> &Self {
        let database = self.postgres().map(|url| format!("\ndatabase: {url}")).unwrap_or_default();
        self.write("home/config.yaml", yaml.as_ref().to_owned() + &database)
    }

    pub fn manifest(&self, name: &str, keys: impl AsRef<str>) -> &Self {
        self.write(
            &format!("skills/{name}/skill.yaml"),
            format!("name: {name}\ndescription: A test skill.\n{}\n", keys.as_ref()),
        )
    }

    /// The probe guest as a skill, with more manifest keys.
    pub fn probe(&self, name: &str, keys: impl AsRef<str>) -> &Self {
        self.write(&format!("skills/{name}/skill.wasm"), fs::read(guest("probe")).unwrap())
            .manifest(name, keys)
    }

    /// A workflow with these steps, and more manifest keys. An indented key belongs to its implementation.
    pub fn workflow(&self, name: &str, steps: &[&str], keys: &str) -> &Self {
        let steps = String::from_iter(steps.iter().map(|step| format!("    - {step}\n")));
        self.manifest(name, format!("implementation:\n  type: workflow\n  steps:\n{steps}{keys}"))
    }

    /// A guest with no manifest.
    pub fn bare(&self, file: &str, name: &str) -> &Self {
        self.write(&format!("skills/{file}.wasm"), fs::read(guest(name)).unwrap())
    }

    pub fn wat(&self, file: &str, text: &str) -> &Self {
        self.write(&format!("skills/{file}.wasm"), wat::parse_str(text).unwrap())
    }

    pub fn builder(&self) -> Builder {
        let builder = Host::builder()
            .skills_dir(self.path("skills"))
            .cache_dir(shared_cache())
            .temp_dir(self.path("tmp"));
        builder.optional_config_file(self.path("home/config.yaml"))
    }

    /// With the standard skills, and the workspace granted.
    pub async fn host(&self) -> Host {
        self.builder()
            .bundled(skillcell_standard::SKILLS)
            .grant_dir("workspace", self.path("workspace"))
            .build()
            .await
            .unwrap()
    }

    /// The binary, in this folder and with this home.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_skillcell"));
        command
            .args(args)
            .current_dir(self.path(""))
            .env("SKILLCELL_HOME", self.path("home"))
            .env("TMPDIR", self.path("tmp"));
        command.stdin(Stdio::null());
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(args))
    }

    /// Every file and folder of cells' `/tmp`s.
    pub fn tmp_entries(&self) -> Vec<PathBuf> {
        walkdir::WalkDir::new(self.path("tmp"))
            .min_depth(3)
            .max_depth(4)
            .into_iter()
            .flatten()
            .map(|entry| entry.into_path())
            .collect()
    }
}

/// A process that has ended.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code().unwrap_or(-1), out: text(output.stdout), err: text(output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "stdout:\n{}\nstderr:\n{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

/// A process that is killed when the test ends.
pub struct Running(pub std::process::Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// Calls with writes approved.
pub async fn call(host: &Host, skill: &str, input: Value) -> CallResult {
    host.request(Request::new(skill, input).approved()).await
}

pub trait Expect {
    /// The output of a call that must have succeeded.
    fn ok(&self) -> &Value;
    /// The error of a call that must have failed with `code`.
    fn fails(&self, code: &str) -> &skillcell::Error;
}

impl Expect for CallResult {
    #[track_caller]
    fn ok(&self) -> &Value {
        self.output.as_ref().unwrap_or_else(|| panic!("{:.3000}", json!(self).to_string()))
    }

    #[track_caller]
    fn fails(&self, code: &str) -> &skillcell::Error {
        self.error
            .as_ref()
            .filter(|error| error.code == code)
            .unwrap_or_else(|| panic!("not {code}: {:.3000}", json!(self).to_string()))
    }
}

#[track_caller]
pub fn has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "`{part}` is not in:\n{:.3000}", text.as_ref());
}

/// What a hint has between its `index`th pair of backticks.
pub fn quoted(hint: &str, index: usize) -> &str {
    hint.split('`').nth(2 * index + 1).unwrap()
}

/// Waits for something that has to happen, however busy the machine is.
pub async fn until(mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds().await {
        assert!(Instant::now() < deadline, "it did not happen within a minute");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
