//! `list`, `show` and `search`.

use anyhow::Result;
use serde_json::{Value, json};
use skillcell::{Caller, Skill};
use skillcell_agent::Search;

use crate::args::Flags;
use crate::setup::{self, Setup};
use crate::{Exit, print};

const SUMMARY_CHARACTERS: usize = 72;

fn summary(skill: &Skill) -> String {
    let words = skill.manifest().description.split_whitespace().collect::<Vec<_>>().join(" ");
    let sentence = words.split(". ").next().unwrap_or_default().trim_end_matches('.');
    sentence
        .char_indices()
        .nth(SUMMARY_CHARACTERS)
        .map_or_else(|| sentence.into(), |(end, _)| format!("{}…", &sentence[..end]))
}

pub async fn list(flags: &Flags) -> Result<Exit> {
    let host = Setup::of(flags).host().await?;
    let catalog = host.catalog();
    if flags.json {
        for skill in catalog.all_versions() {
            // A failure is listed among the errors.
            let _ = host.load_schemas(skill).await;
        }
        let skills: Vec<_> = catalog.all_versions().map(|skill| catalog.describe(skill)).collect();
        print::json(&json!({"skills": skills, "errors": catalog.problems().collect::<Vec<_>>()}));
        return Ok(Exit::Success);
    }
    let effects = |skill: &Skill| if skill.writes().is_empty() { "reads" } else { "writes" };
    let rows = catalog.all_versions().map(|skill| {
        vec![skill.name().into(), skill.version().into(), effects(skill).into(), summary(skill)]
    });
    let broken = catalog.problems().filter_map(|problem| {
        let state = if problem.file.is_some() { "broken" } else { "absent" };
        Some(vec![problem.skill.clone()?, "-".into(), state.into(), problem.to_string()])
    });
    let header = ["NAME", "VERSION", "EFFECTS", "DESCRIPTION"].map(String::from).to_vec();
    print::table(&[header].into_iter().chain(rows).chain(broken).collect::<Vec<_>>());
    catalog
        .problems()
        .filter(|problem| problem.skill.is_none())
        .for_each(|problem| print::problem("warning", problem));
    Ok(Exit::Success)
}

pub async fn show(flags: &Flags, name: &str, mermaid: bool) -> Result<Exit> {
    let host = Setup::of(flags).host().await?;
    match host.describe(name, &Caller::default()).await {
        Ok((_, facts)) if flags.json => print::json(&facts),
        Ok((_, facts)) if mermaid => print::out(crate::draw::mermaid(&facts)?),
        Ok((skill, facts)) => describe(&skill, &facts),
        Err(error) => {
            if flags.json {
                print::json(&json!({"status": "error", "error": error}))
            } else {
                print::error(&error)
            }
            return Ok(Exit::Failed);
        }
    }
    Ok(Exit::Success)
}

fn describe(skill: &Skill, facts: &Value) {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let list = |value: &Value| match value {
        Value::Array(items) => items.iter().map(|item| text(item.get("code").unwrap_or(item))).collect(),
        _ => value
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, value)| format!("{key}={}", text(value)))
            .collect::<Vec<_>>(),
    };
    print::out(format_args!("{} {}\n{}\n", skill.name(), skill.version(), text(&facts["description"])));
    let rows = [
        ("type", vec![text(&facts["type"])]),
        ("from", vec![skill.file().display().to_string()]),
        (
            "effects",
            if skill.writes().is_empty() { vec!["read-only".into()] } else { skill.writes().to_vec() },
        ),
        ("approval", vec![text(&facts["approval"])]),
        ("folders", list(&facts["permissions"]["dirs"])),
        ("network", list(&facts["permissions"]["network"])),
        ("calls", list(&facts["permissions"]["skills"])),
        ("errors", list(&facts["error_codes"])),
        ("limits", list(&facts["limits"]).chunks(4).map(|limits| limits.join(" ")).collect()),
    ];
    let lines = rows.into_iter().flat_map(|(label, values)| {
        let labels = [label].into_iter().chain(std::iter::repeat(""));
        labels
            .zip(if values.is_empty() { vec!["none".into()] } else { values })
            .map(|(label, value)| vec![label.into(), value])
    });
    print::table(&lines.collect::<Vec<_>>());
    crate::draw::steps(facts);
    print::out(format_args!("\ninput {:#}", facts["input_schema"]));
    skill.output_schema().inspect(|schema| print::out(format_args!("\noutput {schema:#}")));
}

pub async fn search(flags: &Flags, search: Search) -> Result<Exit> {
    let host = Setup::of(flags).host().await?;
    let found = setup::selector(&host).search(&search, &Caller::default()).await?;
    host.shutdown(Default::default()).await;
    if flags.json {
        print::json(&json!({"skills": found}));
    } else if found.is_empty() {
        print::note("no skill matches");
    } else {
        print::table(
            &found
                .iter()
                .map(|found| {
                    vec![
                        found.name.clone(),
                        format!("{:.2}", found.score),
                        found.source.into(),
                        summary(&found.skill),
                    ]
                })
                .collect::<Vec<_>>(),
        );
    }
    Ok(Exit::Success)
}
