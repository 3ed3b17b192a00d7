//! The programs that each language needs on this machine.

use std::path::Path;
use std::process::Command;

use crate::Language;

pub(crate) const RUST_TARGET: &str = "wasm32-wasip2";

/// One thing that a language needs.
#[derive(Debug, serde::Serialize)]
pub struct Tool {
    /// What it is.
    pub name: String,
    /// The version that is installed, if one is.
    pub version: Option<String>,
    /// How to get it, if it is missing or too old.
    pub fix: Option<&'static str>,
}

/// What a language needs, and what of it is here.
#[derive(Debug, serde::Serialize)]
pub struct Toolchain {
    /// The language's name.
    pub language: &'static str,
    /// Its tools.
    pub tools: Vec<Tool>,
}

fn printed(program: &str, args: &[&str]) -> Option<String> {
    let output = Command::new(program).args(args).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().into())
}

/// The first version number that `program` prints must be at least `least`.
fn program(program: &str, flag: &str, least: [u32; 2], fix: &'static str) -> Tool {
    let version = printed(program, &[flag]).and_then(|text| {
        let from_digit = &text[text.find(|first: char| first.is_ascii_digit())?..];
        from_digit.split(|letter: char| !letter.is_ascii_digit() && letter != '.').next().map(str::to_owned)
    });
    let is_recent =
        |version: &String| version.split('.').map_while(|part| part.parse::<u32>().ok()).ge(least);
    Tool {
        name: format!("{program} {}.{} or later", least[0], least[1]),
        fix: (!version.as_ref().is_some_and(is_recent)).then_some(fix),
        version,
    }
}

fn part(name: &str, is_there: bool, fix: &'static str) -> Tool {
    Tool { name: name.into(), version: is_there.then(|| "installed".into()), fix: (!is_there).then_some(fix) }
}

impl Toolchain {
    /// Looks for the tools of `language`. `build` installs everything else by itself.
    pub fn of(language: Language) -> Self {
        const NODE: &str = "install Node.js from https://nodejs.org";
        let tools = match language {
            Language::Rust => {
                let libraries = printed("rustc", &["--print", "target-libdir", "--target", RUST_TARGET]);
                vec![
                    program("cargo", "--version", [1, 88], "install Rust from https://rustup.rs"),
                    part(
                        "the wasm32-wasip2 target",
                        libraries.is_some_and(|dir| Path::new(&dir).exists()),
                        "run `rustup target add wasm32-wasip2`",
                    ),
                ]
            }
            Language::Python => vec![
                program("python3", "--version", [3, 10], "install Python from https://python.org"),
                part(
                    "venv and pip",
                    printed("python3", &["-c", "import venv, ensurepip"]).is_some(),
                    "on Debian or Ubuntu, install python3-venv",
                ),
            ],
            Language::Js | Language::Ts => {
                vec![program("node", "--version", [20, 0], NODE), program("npm", "--version", [9, 0], NODE)]
            }
            Language::Go => vec![program("go", "version", [1, 24], "install Go from https://go.dev/dl")],
            Language::C => vec![program(
                "zig",
                "version",
                [0, 14],
                "install Zig, whose `zig cc` compiles C for WASI, from https://ziglang.org/download",
            )],
        };
        Self { language: language.name(), tools }
    }

    /// What is missing and how to get it, if anything is.
    pub fn complaint(&self) -> Option<String> {
        self.tools
            .iter()
            .find_map(|tool| Some(format!("{} skills need {}; {}", self.language, tool.name, tool.fix?)))
    }
}
