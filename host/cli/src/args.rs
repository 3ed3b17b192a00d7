//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use skillcell_author::Language;

/// Runs an agent's skills in WebAssembly cells.
#[derive(Parser)]
#[command(name = "skillcell", version, disable_help_subcommand = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub flags: Flags,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .filter(|(key, _)| !key.is_empty())
        .map(|(key, value)| (key.into(), value.into()))
        .ok_or("it needs a name, `=` and a value")
}

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Flags {
    /// A skills folder; repeatable [default: ./skills, which then gets nothing from the config]
    #[arg(long, global = true, value_name = "DIR")]
    pub skills: Vec<PathBuf>,
    /// Stands in for ./skills, where the working directory is not the user's choice
    #[arg(long, global = true, value_name = "DIR", hide = true)]
    pub unnamed_skills: Option<PathBuf>,
    /// The config [default: your own config.yaml]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Grant a folder, which skills that ask for NAME see as /NAME
    #[arg(long, global = true, value_name = "NAME=PATH", value_parser = pair)]
    pub dir: Vec<(String, String)>,
    /// Allow a host, for skills whose manifest rules match it
    #[arg(long, global = true, value_name = "HOST[:PORT]")]
    pub allow_net: Vec<String>,
    /// A value for skills' injected properties, such as user_id=7
    #[arg(long, global = true, value_name = "KEY=VALUE", value_parser = pair)]
    pub context: Vec<(String, String)>,
    /// Leave out the standard skills
    #[arg(long, global = true)]
    pub no_standard_skills: bool,
    /// Approve writes
    #[arg(long, short, global = true)]
    pub yes: bool,
    /// Print the whole result as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Call a skill
    Call {
        /// NAME, NAME@1 or NAME@1.9.0
        name: String,
        /// JSON, @FILE, or - for stdin [default: {}]
        #[arg(allow_negative_numbers = true)]
        input: Option<String>,
        /// Repeating a call with the same key returns the first result
        #[arg(long, value_name = "KEY")]
        idempotency_key: Option<String>,
    },
    /// Have the configured model answer a request with the skills
    Run {
        /// What to ask [default: open a chat]
        request: Option<String>,
        /// Have the model write one plan, which then runs without it
        #[arg(long)]
        plan: bool,
    },
    /// Check a plan and run it
    Plan {
        /// A JSON or YAML list of steps
        file: PathBuf,
        /// The values of its {name}s: JSON, @FILE, or - for stdin
        input: Option<String>,
        /// Repeating a plan with the same key returns the first result
        #[arg(long, value_name = "KEY")]
        idempotency_key: Option<String>,
    },
    /// Measure how well skills are found and used, on labelled requests
    Eval(EvalArgs),
    /// List the skills, and those that could not be loaded
    List,
    /// Describe a skill: its schemas, permissions, effects and limits
    Show {
        name: String,
        /// Draw a workflow as Mermaid
        #[arg(long)]
        mermaid: bool,
    },
    /// Find the skills that suit a task
    Search {
        text: String,
        /// How many [default: the config's selector.top_k]
        #[arg(short)]
        k: Option<u16>,
        /// Only skills of this category
        #[arg(long)]
        category: Option<String>,
    },
    /// Serve the skills to one MCP client over stdio
    Mcp {
        /// Print the entry for an MCP client's config instead
        #[arg(long)]
        print_config: bool,
    },
    /// Serve the skills over REST and MCP, to callers with a token
    Serve {
        #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:7700")]
        listen: String,
    },
    /// List jobs, or show one
    Jobs { id: Option<String> },
    /// Approve a pending call, and print its result
    Approve { id: String },
    /// Refuse a pending call
    Deny { id: String },
    /// Go on with a job that failed or was interrupted, or with an agent run
    Resume {
        id: String,
        /// A write whose outcome is unknown did not take effect: make it again
        #[arg(long)]
        rerun: bool,
        /// It did take effect: go on as if it had returned this JSON
        #[arg(long, value_name = "OUTPUT", conflicts_with = "rerun", value_parser = str::parse::<serde_json::Value>)]
        assume: Option<serde_json::Value>,
    },
    /// Cancel a job
    Cancel { id: String },
    /// See what happened, and run it again
    #[command(subcommand)]
    Trace(TraceCommand),
    /// Install a skill from a registry, a folder or a file
    Add {
        /// Such as registry.example.com/team/skill:1.0.0 [default: what the lock file lists and is missing]
        source: Option<String>,
        /// Keep the present version serving, so that this one can be rolled out
        #[arg(long)]
        hold: bool,
    },
    /// Put a skill in an OCI registry
    Push {
        name: String,
        /// Such as registry.example.com/team/skill; the tag is the skill's version unless it is given
        reference: String,
    },
    /// Remove an installed skill: NAME or NAME@VERSION
    Remove { name: String },
    /// Try a new version on some of the calls, and promote it or go back
    #[command(subcommand)]
    Rollout(RolloutCommand),
    /// Make a working skill, with tests and its SDK
    New {
        name: String,
        /// rust, python, js, ts, go or c
        #[arg(long)]
        lang: Language,
    },
    /// Build skills from their source; `run_python` builds the Python interpreter
    Build {
        name: Option<String>,
        /// Build even what has not changed
        #[arg(long)]
        force: bool,
    },
    /// Look for mistakes in skills' manifests, permissions and descriptions, and for secrets in them
    Check {
        name: Option<String>,
        /// Fail on warnings too
        #[arg(long)]
        strict: bool,
    },
    /// Run skills' test_cases in the sandbox, with no real effects
    Test {
        name: Option<String>,
        /// Try inputs derived from the schema instead, and write them down as cases
        #[arg(long)]
        generate: bool,
        /// Also write a JUnit report
        #[arg(long, value_name = "FILE", conflicts_with = "generate")]
        junit: Option<PathBuf>,
    },
    /// Say which toolchains are missing, and how to get them
    Doctor,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct EvalArgs {
    /// A YAML list of requests, or JSON Lines
    pub file: PathBuf,
    /// How many candidates count for recall [default: the config's selector.top_k]
    #[arg(short)]
    pub k: Option<u16>,
    /// Measure only recall, although a model is configured
    #[arg(long)]
    pub no_model: bool,
    /// Fail if a figure is worse than in this saved report
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// How many percentage points worse a figure may be
    #[arg(long, value_name = "POINTS", default_value_t = 0.0, requires = "baseline")]
    pub tolerance: f64,
    /// Save the report, unless it has a regression
    #[arg(long, value_name = "FILE")]
    pub save_baseline: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum TraceCommand {
    /// List the newest calls and runs
    List {
        #[command(flatten)]
        filter: TraceFilter,
        /// How many
        #[arg(long, short = 'n', default_value_t = 30)]
        limit: u32,
    },
    /// Draw one trace as a waterfall
    Show { id: String },
    /// Run a trace again with no real effects, and show what differs
    Replay {
        id: String,
        /// Call the versions that a new call would get, and not those in the trace
        #[arg(long)]
        latest: bool,
    },
    /// Print spans as JSON Lines, newest first, with hashes in place of payloads
    Export {
        /// Only this trace
        id: Option<String>,
        #[command(flatten)]
        filter: TraceFilter,
    },
}

#[derive(Args)]
pub struct TraceFilter {
    /// Only calls of this skill, at any depth
    #[arg(long, value_name = "NAME")]
    pub skill: Option<String>,
    /// success, error, timeout, cancelled, pending, running, or failed for any with an error
    #[arg(long)]
    pub status: Option<String>,
    /// Only this error code, at any depth
    #[arg(long)]
    pub code: Option<String>,
    /// Only the calls of this token
    #[arg(long, value_name = "NAME")]
    pub caller: Option<String>,
    /// None older than this, such as 90m, 2d or 2027-01-02T09:00Z
    #[arg(long, value_name = "AGE")]
    pub since: Option<String>,
}

#[derive(Subcommand)]
pub enum RolloutCommand {
    /// Start a canary or a shadow
    Start {
        /// NAME@VERSION
        name: String,
        /// The share of calls that it takes
        #[arg(long, value_name = "PERCENT", required_unless_present = "shadow", value_parser = |text: &str| text.trim_end_matches('%').parse::<f64>())]
        canary: Option<f64>,
        /// Only record which searches would have picked it
        #[arg(long, conflicts_with = "canary")]
        shadow: bool,
        /// An output field whose changes do not count; repeatable
        #[arg(long, value_name = "FIELD", conflicts_with = "shadow")]
        ignore: Vec<String>,
    },
    /// Show each version's figures and the differences
    Status { name: Option<String> },
    /// Make the canary or shadow of NAME, or NAME@VERSION, the version that serves
    Promote { name: String },
    /// Go back to the version that served before
    Rollback { name: String },
}
