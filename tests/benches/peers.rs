//! Another MCP host beside `skillcell mcp`, on the same components.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::support::daemon::Mcp;
use crate::support::*;

const IN_FLIGHT: usize = 16;
const SPAN: Duration = Duration::from_secs(1);
const ROUNDS: u32 = 3;

/// A server and a call to its word count, once that answers.
pub fn start(command: &mut Command) -> (Mcp, Value) {
    let mut mcp = Mcp::start(command, "2025-06-18", json!({}));
    let started = Instant::now();
    loop {
        let listed = mcp.request("tools/list", json!({}));
        let mut names = listed["result"]["tools"].as_array().unwrap().iter().map(|tool| &tool["name"]);
        if let Some(name) = names.find(|name| name.to_string().contains("count")) {
            let call = json!({"name": name, "arguments": {"text": "a b c"}});
            has(mcp.request("tools/call", call.clone())["result"]["content"].to_string(), "3");
            return (mcp, call);
        }
        assert!(started.elapsed() < Duration::from_secs(120), "no tool counts words: {listed}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// Calls a second. Every reply is checked.
pub fn rate((mcp, call): &mut (Mcp, Value)) -> f64 {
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
