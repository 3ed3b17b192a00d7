//! The selector on labelled sets: its recall, its speed, and the bytes that it saves.

use std::collections::HashMap;
use std::path::Path;
use std::time::Instant;

use skillcell::Caller;
use skillcell_agent::eval::{Case, Measure, evaluate};
use skillcell_agent::tools::{self, Tool};
use skillcell_agent::{Search, Selector};

use crate::support::*;
use crate::timing::Times;

struct Set {
    name: String,
    manifests: Vec<Value>,
    cases: Vec<Case>,
}

fn lines(file: &Path) -> Vec<Value> {
    std::fs::read_to_string(file).unwrap().lines().map(|line| line.parse().unwrap()).collect()
}

fn read_set(folder: &Path, with_examples: bool) -> Set {
    let (mut manifests, mut names) = (lines(&folder.join("skills.jsonl")), HashMap::<Value, Value>::new());
    let examples = if with_examples { lines(&folder.join("examples.jsonl")) } else { Vec::new() };
    for manifest in &mut manifests {
        let given = manifest["name"].take();
        let mut name = given.as_str().unwrap().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        name = format!("{}{name:.58}", if name.starts_with(char::is_alphabetic) { "" } else { "a_" });
        while names.values().any(|taken| *taken == name)
            || skillcell::manifest::RESERVED_NAMES.contains(&&*name)
        {
            name.push('_');
        }
        manifest["name"] = name.into();
        manifest["examples"] = examples
            .iter()
            .find(|entry| entry["name"] == given)
            .map_or(json!([]), |entry| entry["examples"].clone());
        manifest["implementation"] =
            json!({"type": "http", "endpoint": "https://example.com/", "method": "GET"});
        names.insert(given, manifest["name"].clone());
    }
    let case = |mut case: Value| {
        case["expected"] =
            case["expected"].as_array().unwrap().iter().map(|name| names[name].clone()).collect();
        serde_json::from_value(case).unwrap()
    };
    let name = format!(
        "{}{}",
        folder.file_name().unwrap().display(),
        if with_examples { " with examples" } else { "" }
    );
    Set { name, manifests, cases: lines(&folder.join("dev.jsonl")).into_iter().map(case).collect() }
}

async fn selector(manifests: &[Value], embedding: &str) -> Selector {
    let site = Site::new();
    site.config(format!("selector: {{embedding: {embedding}}}"));
    manifests
        .iter()
        .enumerate()
        .for_each(|(index, manifest)| _ = site.write(&format!("skills/{index}.yaml"), manifest.to_string()));
    let host = site.builder().build().await.unwrap();
    Selector::new(host)
}

async fn offered_share(selector: &Selector, cases: &[Case]) -> String {
    let (catalog, caller) = (selector.host().catalog(), Caller::default());
    let all = json!(catalog.skills().map(|skill| Tool::of(skill)).collect::<Vec<_>>()).to_string().len();
    let mut shares = Vec::new();
    for case in cases {
        let mut sent = tools::of_candidates(
            selector.host(),
            &selector.search(&Search::new(&case.request), &caller).await.unwrap(),
        )
        .await;
        sent.extend(Tool::for_searching(&catalog, &caller).into_iter().chain([Tool::for_reading()]));
        shares.push(100.0 * json!(sent).to_string().len() as f64 / all as f64);
    }
    format!(
        "{:.1}%, at most {:.1}%",
        shares.iter().sum::<f64>() / shares.len() as f64,
        shares.iter().copied().fold(0.0, f64::max)
    )
}

pub async fn run(folder: &Path) {
    let mut folders: Vec<_> =
        folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    folders.sort();
    let sets: Vec<_> = folders.iter().map(|folder| read_set(folder, false)).collect();
    let with_examples = folders
        .iter()
        .filter(|folder| folder.join("examples.jsonl").exists())
        .map(|folder| read_set(folder, true));

    let pooled = sets.iter().flat_map(|set| &set.manifests).cycle().take(10_000).enumerate().map(
        |(index, manifest)| {
            let mut manifest = manifest.clone();
            manifest["name"] = format!("{:.56}_{index}", manifest["name"].as_str().unwrap()).into();
            manifest
        },
    );
    let (large, mut times, start) =
        (selector(&Vec::from_iter(pooled), "none").await, Times::default(), Instant::now());
    large.search(&Search::new("warm"), &Caller::default()).await.unwrap();
    let indexing = start.elapsed();
    for case in sets.iter().flat_map(|set| &set.cases) {
        let start = Instant::now();
        large.search(&Search::new(&case.request), &Caller::default()).await.unwrap();
        times.push(start.elapsed());
    }
    println!(
        "\n10,000 skills: indexed in {indexing:.0?}; a search takes {:.0} µs at the median and {:.0} µs at p99.",
        times.median(),
        times.percentile(0.99)
    );

    println!(
        "\n| Set | Skills that load | Requests | Recall@5, lexical | With `embedding: local` | Tool bytes sent |\n|---|---|---|---|---|---|"
    );
    for Set { name, manifests, cases } in sets.into_iter().chain(with_examples) {
        let (lexical, local) = (selector(&manifests, "none").await, selector(&manifests, "local").await);
        let recall = async |selector| {
            evaluate(&cases, selector, Some(5), None, drop).await.unwrap().overall[&Measure::Recall].percent
        };
        let (skills, share) =
            (lexical.host().catalog().skills().count(), offered_share(&lexical, &cases).await);
        println!(
            "| {name} | {skills} of {} | {} | {:.1} | {:.1} | {share} |",
            manifests.len(),
            cases.len(),
            recall(&lexical).await,
            recall(&local).await
        );
    }
}
