//! Another MCP host beside `skillcell mcp`, on the same components.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::support::daemon::Mcp;
use crate::support::*;

const IN_FLIGHT: usize = 16;
const SPAN: Duration = Duration::from_secs(1);
const ROUNDS: u32 = 3;

/// A server and the name of its one tool, once that answers.
fn start(command: &mut Command) -> (Mcp, Value) {
    let mut mcp = Mcp::start(command, "2025-06-18", json!({}));
    loop {
        let tool = mcp.request("tools/list", json!({}))["result"]["tools"][0]["name"].take();
        if tool
            .as_str()
            .is_some_and(|tool| mcp.call(tool, json!({"text": "a b c"}))["content"].to_string().contains('3'))
        {
            return (mcp, json!({"name": tool, "arguments": {"text": "a b c"}}));
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// Calls a second. Every reply is checked.
fn rate((mcp, call): &mut (Mcp, Value)) -> f64 {
    let (started, mut open, mut done) = (Instant::now(), 0, 0.0);
    while open > 0 || started.elapsed() < SPAN {
        while open < IN_FLIGHT && started.elapsed() < SPAN {
            mcp.send("tools/call", call.clone());
            open += 1;
        }
        if open > 0 {
            has(mcp.receive()["result"]["content"][0]["text"].as_str().unwrap(), "3");
            (open, done) = (open - 1, done + 1.0);
        }
    }
    done / started.elapsed().as_secs_f64()
}

/// Each folder in `components` holds one component that counts the words of `text`.
pub fn run(components: &Path, peer: &str) {
    let site = Site::new();
    let mut folders: Vec<_> = components.read_dir().unwrap().flatten().map(|entry| entry.path()).collect();
    folders.sort();
    println!("\n| MCP over stdio, calls a second | Peer | Skillcell | Ratio |\n|---|---|---|---|");
    for folder in folders {
        let mut theirs = start(Command::new("sh").args(["-c", &format!("exec {peer}"), "sh"]).arg(&folder));
        let mut ours = start(site.command(&["mcp", "--no-standard-skills", "--skills"]).arg(&folder));
        let (peer, own) =
            (0..ROUNDS).fold((0.0, 0.0), |(peer, own), _| (peer + rate(&mut theirs), own + rate(&mut ours)));
        let rounds = f64::from(ROUNDS);
        println!(
            "| {} | {:.0} | {:.0} | {:.1} |",
            folder.file_name().unwrap().display(),
            peer / rounds,
            own / rounds,
            own / peer
        );
    }
}
