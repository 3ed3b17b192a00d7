//! Skillcell's benchmarks. docs/benchmarks.md has their method and figures.
//!
//! `cargo bench -- [SECTION]... [--extism COMMAND] [--components DIR [--mcp-peer COMMAND]]`

mod bare;
mod daemon;
mod library;
mod matrix;
mod peers;
mod process;
mod selection;
mod soak;
mod timing;
mod traces;
mod workflows;

#[path = "../all/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
mod support;

use clap::Parser;

/// The one that the binary has.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Options {
    /// library, process, daemon, peers, selection, workflows, traces, matrix, soak; all if left out
    sections: Vec<String>,
    /// A command that prints Extism's median time for a call with a fresh plugin, in µs
    #[arg(long)]
    extism: Option<String>,
    /// A folder of folders, one of them `rust`, each with a plain component `word_count.wasm`
    #[arg(long)]
    components: Option<std::path::PathBuf>,
    /// A command that serves the component in the folder "$1" over MCP's stdio
    #[arg(long, requires = "components")]
    mcp_peer: Option<String>,
    /// A folder of selection sets: folders with `skills.jsonl`, `dev.jsonl` and perhaps `examples.jsonl`
    #[arg(long)]
    sets: Option<std::path::PathBuf>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[tokio::main]
async fn main() {
    let options = Options::parse();
    let wanted =
        |section: &str| options.sections.is_empty() || options.sections.iter().any(|name| name == section);
    if wanted("library") {
        library::run(options.extism.as_deref()).await;
    }
    if let Some(sets) = options.sets.as_ref().filter(|_| wanted("selection")) {
        selection::run(sets).await;
    }
    if wanted("workflows") {
        workflows::run().await;
    }
    if wanted("traces") {
        traces::run().await;
    }
    if wanted("matrix") {
        matrix::run().await;
    }
    if wanted("soak") {
        soak::run();
    }
    if options.sections == ["one-soak"] {
        soak::one().await;
    }
    if wanted("process") {
        process::run().await;
    }
    if wanted("daemon") {
        daemon::run(options.components.as_deref()).await;
    }
    if let Some((components, peer)) =
        options.components.as_ref().zip(options.mcp_peer.as_ref()).filter(|_| wanted("peers"))
    {
        peers::run(components, peer);
    }
}
