//! A million mixed calls, and what the process holds before and after.

use std::process::Command;
use std::time::{Duration, Instant};

use crate::support::{Ran, Site, soak};

const WARM_UP: u64 = 100_000;
const CALLS: u64 = 1_000_000;
/// Tokio keeps a thread for blocking work for ten seconds.
const SETTLING: Duration = Duration::from_secs(12);

async fn held(site: &Site) -> [usize; 4] {
    tokio::time::sleep(SETTLING).await;
    let count = |folder| std::fs::read_dir(folder).unwrap().count();
    [
        crate::daemon::resident_mb(std::process::id()) as usize,
        count("/proc/self/fd"),
        count("/proc/self/task"),
        site.tmp_entries().len(),
    ]
}

/// One soak, in this process.
pub async fn one() {
    let site = Site::new();
    let host = soak::host(&site).await;
    soak::calls(&site, &host, 0..WARM_UP).await;
    let (before, started) = (held(&site).await, Instant::now());
    let reloads = soak::calls(&site, &host, WARM_UP..WARM_UP + CALLS).await;
    let (took, after) = (started.elapsed(), held(&site).await);
    let changes = before.iter().zip(after).map(|(before, after)| format!("{before} → {after}"));
    println!("{took:.0?} | {reloads} | {} |", Vec::from_iter(changes).join(" | "));
}

pub fn run() {
    println!(
        "\n| {CALLS} calls | Time | Reloads | Resident MB | Descriptors | Threads | Temporary files |\n|---|---|---|---|---|---|---|"
    );
    for (label, setting) in [
        ("Default settings", ":"),
        ("Without the pagemap scan", "export SKILLCELL_PAGEMAP_SCAN=off"),
        ("In 8 GB of address space", "ulimit -v 8000000"),
    ] {
        let mut command = Command::new("sh");
        command
            .args(["-c", &format!("{setting}; exec \"$0\" one-soak")])
            .arg(std::env::current_exe().unwrap());
        print!("| {label} | {}", Ran::of(&mut command).exits(0).out);
    }
}
