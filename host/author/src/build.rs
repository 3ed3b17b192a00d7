//! From source to a component. A build runs the language's toolchain with the user's own privileges.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use skillcell::{Home, Host};
use skillcell_sandbox::Digest;
use wit_component::StringEncoding;

use crate::project::SDK_DIR;
use crate::toolchain::RUST_TARGET;
use crate::{AuthorError, Language, Project, Result, Toolchain, at, carried, publish};

/// What a build did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Built {
    /// It wrote a component of this many bytes.
    New(usize),
    /// Nothing had changed.
    UpToDate,
}

/// Builds skills, with tools and scratch files in the home's cache.
pub struct Workshop<'a> {
    /// Compiles what is built.
    pub host: &'a Host,
    /// Where the tools go.
    pub home: &'a Home,
    /// Builds even what has not changed.
    pub force: bool,
    /// Hears each step as it starts.
    pub on_step: &'a (dyn Fn(&str) + Sync),
}

/// Runs a tool, whose messages go straight to the user. Returns its stdout.
fn run(command: &mut Command) -> Result<String> {
    let program =
        Path::new(command.get_program()).file_name().unwrap_or_default().to_string_lossy().into_owned();
    let output = command.stdin(Stdio::null()).stderr(Stdio::inherit()).output();
    let output =
        output.map_err(|error| AuthorError::Toolchain(format!("{program} could not be run: {error}")))?;
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    if output.status.success() {
        return Ok(printed);
    }
    let messages = printed.lines().filter(|line| !line.starts_with("{\"reason\""));
    Err(AuthorError::Toolchain(messages.fold(format!("{program} failed"), |all, line| all + "\n" + line)))
}

/// Waits for any other build that uses `dir`.
fn lock(dir: &Path) -> Result<File> {
    let file =
        fs::create_dir_all(dir).and_then(|()| File::create(dir.with_extension("lock"))).map_err(at(dir))?;
    file.lock().map_err(at(dir))?;
    Ok(file)
}

fn short_hash(bytes: &[u8]) -> String {
    Digest::of(bytes).to_string()[..16].into()
}

fn work_dir(home: &Home, project: &Path) -> PathBuf {
    home.cache.join("build").join(short_hash(project.as_os_str().as_encoded_bytes()))
}

impl Project {
    /// Whether its source has changed since it was last built on this machine.
    pub fn is_stale(&self, home: &Home) -> bool {
        let receipt =
            self.dir.canonicalize().and_then(|dir| fs::read_to_string(work_dir(home, &dir).join("receipt")));
        receipt.is_ok_and(|receipt| {
            self.fingerprint().is_ok_and(|sources| !receipt.starts_with(&sources.to_string()))
        })
    }
}

impl Workshop<'_> {
    /// Builds a skill unless it is up to date, and compiles it for this machine.
    pub async fn build(&self, project: &Project) -> Result<Built> {
        let dir = project.dir.canonicalize().map_err(at(&project.dir))?;
        let work = work_dir(self.home, &dir);
        let _lock = lock(&work)?;
        if !dir.join(SDK_DIR).exists() {
            project.write_sdk()?;
        }
        let sources = project.fingerprint()?;
        // Cargo writes its lock file during the build, so that is hashed apart from the sources.
        let pins = || Digest::of(&fs::read(dir.join("Cargo.lock")).unwrap_or_default());
        let (receipt, state) =
            (work.join("receipt"), |wasm: &[u8]| format!("{sources} {} {}", pins(), Digest::of(wasm)));
        let current = fs::read(&project.output)
            .ok()
            .filter(|wasm| fs::read_to_string(&receipt).is_ok_and(|last| last == state(wasm)));
        if let Some(wasm) = current.filter(|_| !self.force && !project.may_read_outside()) {
            self.host.finish_component(&project.name, wasm).await?;
            return Ok(Built::UpToDate);
        }
        if let Some(complaint) = Toolchain::of(project.language).complaint() {
            return Err(AuthorError::Toolchain(complaint));
        }
        let wasm = self.host.finish_component(&project.name, self.compile(project, &dir, &work)?).await?;
        publish(&project.output, &wasm)?;
        fs::write(&receipt, state(&wasm)).map_err(at(&receipt))?;
        Ok(Built::New(wasm.len()))
    }

    /// Builds the interpreter for `run_python`, `sql_query` and Agent Skills scripts into the home folder.
    pub async fn build_python(&self) -> Result<Built> {
        let dir = self.home.cache.join("python-source");
        carried::files("skills/python").try_for_each(|(file, text)| carried::write(&dir, file, text))?;
        let project = Project {
            name: "run_python".into(),
            dir,
            language: Language::Python,
            output: self.home.python(),
        };
        project.write_sdk()?;
        self.build(&project).await
    }

    fn compile(&self, project: &Project, dir: &Path, work: &Path) -> Result<Vec<u8>> {
        let (sdk, scratch, out) =
            (dir.join(SDK_DIR).join("sdk"), work.join("scratch"), work.join("out.wasm"));
        fs::create_dir_all(&scratch).map_err(at(&scratch))?;
        let start = |program: &dyn AsRef<std::ffi::OsStr>| {
            (self.on_step)(&format!("building {} ({})", project.name, project.language.name()));
            let mut command = Command::new(program);
            command.current_dir(dir);
            command
        };
        match project.language {
            Language::Rust => return self.cargo(start(&"cargo"), dir),
            Language::Python => {
                let bin = self.python_tools(&sdk)?.join("bin");
                let path = std::env::var_os("PATH").unwrap_or_default();
                let path =
                    std::env::join_paths([bin.clone()].into_iter().chain(std::env::split_paths(&path)))
                        .map_err(at(&bin))?;
                run(start(&bin.join("python"))
                    .arg(sdk.join("build.py"))
                    .args([&out, &scratch])
                    .env("PATH", path)
                    .env("PYTHONDONTWRITEBYTECODE", "1"))?;
            }
            Language::Js | Language::Ts => {
                let tools = self.node_tools(&sdk)?;
                run(start(&"node").arg(sdk.join("build.mjs")).args([&out, &scratch, &tools]))?;
            }
            Language::Go => {
                let flags =
                    ["build", "-buildmode=c-shared", "-buildvcs=false", "-trimpath", "-ldflags=-s", "-o"];
                run(start(&"go").args(flags).arg(&out).arg(".").envs([
                    ("GOOS", "wasip1"),
                    ("GOARCH", "wasm"),
                    ("CGO_ENABLED", "0"),
                ]))?;
            }
            Language::C => {
                let files = [dir, &sdk]
                    .into_iter()
                    .flat_map(|dir| dir.read_dir().into_iter().flatten().flatten())
                    .map(|entry| entry.path());
                let mut sources: Vec<_> =
                    files.filter(|file| file.extension().is_some_and(|extension| extension == "c")).collect();
                sources.sort();
                // So that `__FILE__` and the compiler's messages hold no path of this machine.
                let sources =
                    sources.iter().map(|file| Path::new(".").join(file.strip_prefix(dir).unwrap_or(file)));
                let flags = [
                    "cc",
                    "-target",
                    "wasm32-wasi",
                    "-mexec-model=reactor",
                    "-O2",
                    "-s",
                    "-Wl,-z,stack-size=1048576",
                    "-I",
                    ".skillcell/sdk",
                    "-o",
                ];
                run(start(&"zig").args(flags).arg(&out).args(sources))?;
            }
        }
        let wasm = fs::read(&out).map_err(at(&out))?;
        if matches!(project.language, Language::Go | Language::C) {
            to_component(wasm, &dir.join(SDK_DIR).join("wit"))
        } else {
            Ok(wasm)
        }
    }

    /// Skills share one target folder, so that their dependencies are built once.
    fn cargo(&self, mut cargo: Command, dir: &Path) -> Result<Vec<u8>> {
        const PROFILE: [&str; 3] = ["--release", "--target", RUST_TARGET];
        let target = self.home.cache.join("cargo");
        let (_lock, last) = (lock(&target)?, target.join("last-skill"));
        let here = dir.as_os_str().as_encoded_bytes();
        // Cargo takes packages of one name in two workspaces for the same, and would reuse the other's code.
        if !fs::read(&last).is_ok_and(|last| last == here) {
            let other = |arguments: &[&str]| {
                let mut command = Command::new("cargo");
                command.args(arguments).current_dir(dir).env("CARGO_TARGET_DIR", &target);
                command
            };
            let workspace: Value = run(&mut other(&["metadata", "--no-deps", "--format-version=1"]))?
                .parse()
                .map_err(at(dir))?;
            let names = workspace["packages"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|package| package["name"].as_str());
            run(other(&["clean", "--quiet"]).args(PROFILE).args(names.flat_map(|name| ["--package", name])))?;
            fs::write(&last, here).map_err(at(&last))?;
        }
        let messages = run(cargo
            .arg("build")
            .args(PROFILE)
            .arg("--message-format=json-render-diagnostics")
            .env("CARGO_TARGET_DIR", &target))?;
        let out = rust_artifact(&messages).ok_or_else(|| {
            AuthorError::Toolchain("cargo made no .wasm; set `crate-type = [\"cdylib\"]`".into())
        })?;
        fs::read(&out).map_err(at(&out))
    }

    /// Installs pinned tools once for each set of pins.
    fn tools(
        &self,
        name: &str,
        pins: &Path,
        install: impl FnOnce(&Path) -> Result<String>,
    ) -> Result<PathBuf> {
        let dir = self
            .home
            .cache
            .join("tools")
            .join(format!("{name}-{}", short_hash(&fs::read(pins).map_err(at(pins))?)));
        let (_lock, done) = (lock(&dir)?, dir.join("installed"));
        if !done.exists() {
            (self.on_step)(&format!("installing the {name} build tools, once"));
            install(&dir)?;
            File::create(&done).map_err(at(&done))?;
        }
        Ok(dir)
    }

    fn python_tools(&self, sdk: &Path) -> Result<PathBuf> {
        let pins = sdk.join("tools.txt");
        self.tools("python", &pins, |venv| {
            run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(venv))?;
            run(Command::new(venv.join("bin/python"))
                .args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-r"])
                .arg(&pins))
        })
    }

    fn node_tools(&self, sdk: &Path) -> Result<PathBuf> {
        self.tools("js", &sdk.join("tools/package-lock.json"), |dir| {
            for file in ["package.json", "package-lock.json"] {
                fs::copy(sdk.join("tools").join(file), dir.join(file)).map_err(at(dir))?;
            }
            run(Command::new("npm")
                .args(["ci", "--no-audit", "--no-fund", "--loglevel=error"])
                .current_dir(dir))
        })
    }
}

/// The last component among cargo's JSON messages, which is the skill's own.
fn rust_artifact(messages: &str) -> Option<PathBuf> {
    let messages = messages.lines().rev().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let mut files = messages.flat_map(|mut message| {
        serde_json::from_value::<Vec<PathBuf>>(message["filenames"].take()).unwrap_or_default()
    });
    files.find(|file| file.extension().is_some_and(|extension| extension == "wasm"))
}

/// Tells a core module's imports and exports their WIT types, and adapts it from WASI preview 1.
fn to_component(mut module: Vec<u8>, wit: &Path) -> Result<Vec<u8>> {
    let mut resolve = wit_parser::Resolve::new();
    let world = resolve
        .push_dir(wit)
        .and_then(|(package, _)| resolve.select_world(&[package], Some("http-skill")))
        .map_err(at(wit))?;
    wit_component::embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)
        .map_err(at(wit))?;
    skillcell_sandbox::componentize(&module)
        .map(Into::into)
        .map_err(|error| AuthorError::Toolchain(format!("no component could be made: {error}")))
}
