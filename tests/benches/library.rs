//! `Host::call` with default settings, beside the bare call and Extism.

use std::process::Command;
use std::time::Duration;

use crate::bare::Bare;
use crate::support::*;
use crate::timing::Times;

const ROUNDS: u32 = 10;
const ROUND: Duration = Duration::from_millis(100);

pub fn text_of(bytes: usize) -> String {
    "the quick brown 狐 jumps over "
        .chars()
        .cycle()
        .scan(0, |size, letter| (*size < bytes).then(|| *size += letter.len_utf8()).map(|()| letter))
        .collect()
}

pub async fn run(extism: Option<&str>) {
    let site = Site::new();
    let host = site.bare("word_count", "word_count").host().await;
    let bare = Bare::new(&std::fs::read(guest("word_count")).unwrap()).unwrap();

    println!("\n| Word count, median | Bare Wasmtime | `Host::call` | Ratio |\n|---|---|---|---|");
    let mut smallest = None;
    for (label, bytes) in [("100 B", 100), ("100 KB", 100_000), ("10 MB", 10_000_000)] {
        let input = json!({"text": text_of(bytes)});
        let (text, expected) = (input.to_string(), host.call("word_count", input.clone()).await.unwrap());
        assert_eq!(bare.call(&text).unwrap(), expected.to_string());
        let (mut floor, mut ours) = (Times::default(), Times::default());
        // In turns, so that both meet the same noise.
        for _ in 0..ROUNDS {
            floor.add(ROUND, async || drop(bare.call(&text).unwrap())).await;
            ours.add(ROUND, async || drop(host.call("word_count", input.clone()).await.unwrap())).await;
        }
        println!(
            "| {label} | {:.1} µs | {:.1} µs | {:.2} |",
            floor.median(),
            ours.median(),
            ours.median() / floor.median()
        );
        smallest.get_or_insert(ours.median());
    }
    if let Some((command, ours)) = extism.zip(smallest) {
        let theirs: f64 =
            Ran::of(Command::new("sh").args(["-c", command, "sh", &text_of(100)]).current_dir(checkout()))
                .exits(0)
                .out
                .trim()
                .parse()
                .unwrap();
        println!(
            "\nExtism with a fresh plugin, 100 B: {theirs:.1} µs. `Host::call` has {:.1} times its rate.",
            theirs / ours
        );
    }
}
