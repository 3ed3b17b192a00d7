//! `skillcell call` as a whole process, with a warm cache.

use crate::library::text_of;
use crate::support::*;
use crate::timing::median;

pub async fn run() {
    let site = Site::new();
    site.bare("word_count", "word_count").write("big.json", json!({"text": text_of(10_000_000)}).to_string());
    site.write("workspace/small.txt", "a b c\n").write(
        "workspace/big.csv",
        format!("name,amount,day\n{}", "Ada Lovelace,1200.50,2027-03-01\n".repeat(3_125_000)),
    );
    println!("\n| `skillcell call`, whole process | Median |\n|---|---|");
    for (label, skill, input) in [
        ("word count, 5 B", "word_count", r#"{"text": "a b c"}"#),
        ("word count, 10 MB", "word_count", "@big.json"),
        ("`read_file_stats`, 6 B", "read_file_stats", r#"{"path": "small.txt"}"#),
        ("`write_file`, journalled", "write_file", r#"{"path": "out.txt", "content": "a"}"#),
        ("`read_file_stats`, 100 MB", "read_file_stats", r#"{"path": "big.csv"}"#),
        ("`search_files`, 100 MB", "search_files", r#"{"query": "needle"}"#),
        ("`csv_summary`, 100 MB", "csv_summary", r#"{"path": "big.csv"}"#),
    ] {
        let time = median(async || {
            drop(site.run(&["call", skill, input, "--dir", "workspace=workspace", "--yes"]).exits(0))
        })
        .await;
        println!("| {label} | {:.1} ms |", time / 1000.0);
    }
}
