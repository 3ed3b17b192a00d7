//! A workflow's steps, drawn for the terminal and as Mermaid.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

use crate::print;

#[derive(Deserialize)]
struct Step {
    id: String,
    skill: String,
    uses: Vec<String>,
    when: Option<String>,
    for_each: Option<String>,
    writes: bool,
    undone_by: Option<String>,
}

impl Step {
    fn notes(&self) -> impl Iterator<Item = String> {
        let labelled =
            [("when", &self.when), ("for each of", &self.for_each), ("undone by", &self.undone_by)];
        let labelled =
            labelled.into_iter().filter_map(|(label, text)| Some(format!("{label} {}", text.as_ref()?)));
        self.writes.then(|| "writes".into()).into_iter().chain(labelled)
    }
}

/// Stage by stage: a step stands under the last of those that it waits for, and beside those that it runs with.
pub fn steps(facts: &Value) {
    let Ok(mut left) = Vec::<Step>::deserialize(&facts["steps"]) else { return };
    let mut rows = vec![vec![String::new(); 4]];
    while !left.is_empty() {
        let waiting: Vec<_> = left.iter().map(|step| step.id.clone()).collect();
        let stage: Vec<_> =
            left.extract_if(.., |step| !step.uses.iter().any(|used| waiting.contains(used))).collect();
        for (index, step) in stage.iter().enumerate() {
            let mark = match (index == 0, index + 1 == stage.len()) {
                (true, true) => '●',
                (true, false) => '┌',
                (false, false) => '├',
                (false, true) => '└',
            };
            let after =
                if step.uses.is_empty() { String::new() } else { format!("← {}", step.uses.join(", ")) };
            rows.push(vec![
                format!("{mark} {}", step.id),
                step.skill.clone(),
                after,
                Vec::from_iter(step.notes()).join("; "),
            ]);
        }
        rows.extend((!left.is_empty()).then(|| ["↓", "", "", ""].map(String::from).into()));
    }
    print::table(&rows);
}

pub fn mermaid(facts: &Value) -> Result<String> {
    let steps = Vec::<Step>::deserialize(&facts["steps"]).ok().context("only a workflow can be drawn")?;
    let is_plain = |letter: &char| letter.is_alphanumeric() || " _-.,".contains(*letter);
    let escaped = |text: String| {
        String::from_iter(
            text.chars()
                .map(|letter| if is_plain(&letter) { letter.into() } else { format!("#{};", letter as u32) }),
        )
    };
    let mut lines = vec!["flowchart TD".to_owned()];
    for (index, step) in steps.iter().enumerate() {
        let label = Vec::from_iter(
            [step.id.clone(), step.skill.clone()].into_iter().chain(step.notes()).map(escaped),
        )
        .join("<br>");
        lines.push(if step.writes {
            format!("  s{index}[[\"{label}\"]]")
        } else {
            format!("  s{index}[\"{label}\"]")
        });
        let used = steps.iter().enumerate().filter(|(_, other)| step.uses.contains(&other.id));
        lines.extend(used.map(|(other, _)| format!("  s{other} --> s{index}")));
    }
    Ok(lines.join("\n"))
}
