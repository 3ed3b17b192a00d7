//! `eval`.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use skillcell_agent::eval::{Case, Figures, Measure, Report, evaluate};
use skillcell_agent::{Agent, Progress, ProviderModel};

use crate::args::{EvalArgs, Flags};
use crate::setup::{self, Setup};
use crate::{Exit, print, terminal};

const COLUMNS: [(Measure, &str); 5] = [
    (Measure::Recall, "RECALL"),
    (Measure::ChoiceAccuracy, "CHOICE"),
    (Measure::FalseTriggers, "FALSE TRIGGERS"),
    (Measure::ArgumentValidity, "VALID ARGUMENTS"),
    (Measure::TaskCompletion, "COMPLETED"),
];

fn show(report: &Report) {
    let columns = || COLUMNS.iter().filter(|(measure, _)| report.overall.contains_key(measure));
    let row = |name: &str, figures: &Figures| {
        let cell = |(measure, _): &(Measure, _)| {
            figures.get(measure).map_or("-".into(), |share| format!("{:.1}% of {}", share.percent, share.of))
        };
        [name.to_owned()].into_iter().chain(columns().map(cell)).collect::<Vec<_>>()
    };
    let title = |(measure, title): &(Measure, &str)| {
        if *measure == Measure::Recall { format!("{title}@{}", report.k) } else { title.to_string() }
    };
    let mut rows =
        vec![[String::new()].into_iter().chain(columns().map(title)).collect(), row("all", &report.overall)];
    rows.extend(
        report.kinds.iter().map(|(kind, figures)| row(json!(kind).as_str().unwrap_or_default(), figures)),
    );
    rows.push(vec![String::new(); rows[0].len()]);
    rows.extend(report.skills.iter().map(|(name, figures)| row(name, figures)));
    print::table(&rows);
    for (index, confusion) in report.confusions.iter().enumerate() {
        let [expected, chosen] =
            [&confusion.expected, &confusion.chosen].map(|name| name.as_deref().unwrap_or("no skill"));
        print::out(format_args!(
            "{}{:>4} × {chosen} in place of {expected}",
            if index == 0 { "\n" } else { "" },
            confusion.count
        ));
    }
}

pub async fn eval(flags: &Flags, args: &EvalArgs) -> Result<Exit> {
    let read = |file: &std::path::PathBuf| {
        let read = || {
            Ok::<Report, anyhow::Error>(serde_json::from_str(
                std::fs::read_to_string(file)?.trim_start_matches('\u{feff}'),
            )?)
        };
        read().with_context(|| format!("the baseline {} can't be read", file.display()))
    };
    let baseline = args.baseline.as_ref().map(read).transpose()?;
    let host = Setup::of(flags).host().await?;
    let (catalog, selector) = (host.catalog(), setup::selector(&host));
    let k = args.k.map_or(catalog.config().selector.top_k, Into::into);
    ensure!(k > 0 && args.tolerance >= 0.0, "`-k` must be above 0, and `--tolerance` not below");
    if let Some(baseline) = &baseline {
        ensure!(baseline.k == k, "the baseline has recall at {}; pass `-k {0}`", baseline.k);
    }
    let cases = Case::read_all(&args.file, &catalog.skills().map(|skill| skill.name()).collect::<Vec<_>>())?;
    let model = (catalog.config().model.is_some() && !args.no_model)
        .then(|| ProviderModel::configured(&catalog))
        .transpose()?;
    let agent =
        model.map(|model| Agent::new(selector.clone(), model).with_template(setup::request_template(flags)));
    let (bar, total) = (terminal::progress_bar(), cases.len() as u64);
    let report = evaluate(&cases, &selector, args.k, agent, |done| {
        bar(Progress { task: "evaluating", done: done as u64, total })
    })
    .await;
    drop(bar);
    host.shutdown(std::time::Duration::ZERO).await;
    let Ok(report) = report.inspect_err(print::error) else { return Ok(Exit::Failed) };
    ensure!(!report.overall.is_empty(), "without a model, negative requests measure nothing");
    let regressions =
        baseline.map(|baseline| report.regressions(&baseline, args.tolerance)).unwrap_or_default();
    if flags.json {
        let mut whole = json!(report);
        whole["regressions"] = json!(regressions);
        print::json(&whole);
    } else {
        show(&report);
        regressions.iter().for_each(|regression| print::note(format_args!("regression: {regression}")));
    }
    // A worse result must not become the baseline by the very run that found it worse.
    if let Some(file) = args.save_baseline.as_ref().filter(|_| regressions.is_empty()) {
        std::fs::write(file, format!("{:#}\n", json!(report)))
            .with_context(|| format!("{} can't be written", file.display()))?;
    }
    Ok(Exit::from_success(regressions.is_empty()))
}
