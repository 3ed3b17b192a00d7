//! `check` and `test`.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use skillcell::{Caller, Catalog, Origin, Problem, Skill, code};
use skillcell_author::{Finding, Generated, Probe, Rig, Severity, Verdict};

use crate::args::Flags;
use crate::setup::Setup;
use crate::{Exit, author, print};

/// The skills that `name` means, or all of the user's own, and those of them that are broken.
fn chosen(catalog: &Catalog, name: Option<&str>) -> Result<(Vec<Arc<Skill>>, Vec<Problem>)> {
    let problems = catalog
        .problems()
        .filter(|problem| name.map_or(problem.file.is_some(), |name| problem.skill.as_deref() == Some(name)));
    let problems: Vec<_> = problems.cloned().collect();
    let skills = match name.map(|name| catalog.resolve(name, &Caller::default())) {
        None => catalog.all_versions().filter(|skill| skill.origin() != Origin::Standard).cloned().collect(),
        Some(Err(error)) if error.code == code::LOAD_FAILED => Vec::new(),
        Some(found) => vec![found?.clone()],
    };
    ensure!(
        !skills.is_empty() || !problems.is_empty(),
        "there is no skill here; make one with `skillcell new NAME --lang LANGUAGE`"
    );
    Ok((skills, problems))
}

pub async fn check(flags: &Flags, name: Option<&str>, strict: bool) -> Result<Exit> {
    let setup = Setup::of(flags);
    author::warn_of_stale_builds(&setup, name);
    let host = setup.host().await?;
    let (skills, problems) = chosen(&host.catalog(), name)?;
    let count = skills.len() + problems.len();
    let mut findings: Vec<_> =
        problems.into_iter().map(|problem| Finding { severity: Severity::Error, problem }).collect();
    for skill in skills {
        findings.extend(skillcell_author::check(&host, &skill).await);
    }
    let total = |severity| findings.iter().filter(|finding| finding.severity == severity).count();
    if flags.json {
        print::json(&json!({"findings": findings}));
    } else {
        for finding in &findings {
            print::out(format_args!(
                "{}: {} [{}]",
                json!(finding.severity).as_str().unwrap_or_default(),
                finding.problem,
                finding.problem.skill.as_deref().unwrap_or("config")
            ));
        }
        let [errors, warnings, advice] = [Severity::Error, Severity::Warning, Severity::Advice].map(total);
        print::out(format_args!(
            "checked: {count}, errors: {errors}, warnings: {warnings}, advice: {advice}"
        ));
    }
    Ok(Exit::from_success(total(Severity::Error) == 0 && (!strict || total(Severity::Warning) == 0)))
}

pub async fn test(flags: &Flags, name: Option<&str>, generate: bool, junit: Option<&Path>) -> Result<Exit> {
    let setup = Setup::of(flags);
    author::warn_of_stale_builds(&setup, name);
    let host = setup.host().await?;
    let (skills, problems) = chosen(&host.catalog(), name)?;
    let rig = Rig::new(setup.ungranted()?, host.catalog());
    let broken = |problem: &Problem| Verdict {
        skill: problem.skill.clone().unwrap_or_default(),
        case: "loads".into(),
        failure: Some(problem.to_string()),
        result: None,
    };
    let (mut verdicts, mut generated): (Vec<_>, Vec<_>) = (problems.iter().map(broken).collect(), Vec::new());
    for skill in &skills {
        // To load a gRPC skill is to ask its server.
        if skill.manifest().implementation.kind != skillcell::ImplementationType::Grpc
            && let Err(problem) = host.load(skill).await
        {
            verdicts.push(broken(&problem));
        } else if generate {
            generated.push(rig.generate(skill).await?);
        } else {
            for case in &skill.manifest().test_cases {
                verdicts.push(rig.test(skill, case).await);
            }
        }
    }
    if let Some(file) = junit {
        std::fs::write(file, skillcell_author::junit(&verdicts))
            .with_context(|| format!("{} can't be written", file.display()))?;
    }
    let failed = verdicts.iter().filter(|verdict| verdict.failure.is_some()).count();
    if flags.json {
        print::json(
            &json!({"passed": verdicts.len() - failed, "failed": failed, "cases": verdicts, "generated": generated}),
        );
    } else {
        verdicts.iter().for_each(show_verdict);
        generated.iter().for_each(show_generated);
        if verdicts.is_empty() && !generate {
            print::note("there are no `test_cases`; `skillcell test --generate` suggests some");
        } else if !generate {
            print::out(format_args!("{} passed, {failed} failed", verdicts.len() - failed));
        }
    }
    let crashed = generated.iter().flat_map(|generated| &generated.probes).any(|probe| probe.crashed);
    Ok(Exit::from_success(failed == 0 && !crashed && (generate || !verdicts.is_empty())))
}

fn show_verdict(verdict: &Verdict) {
    let Some(failure) = &verdict.failure else {
        return print::out(format_args!("ok    {}: {}", verdict.skill, verdict.case));
    };
    print::out(format_args!("FAIL  {}: {}\n      {failure}", verdict.skill, verdict.case));
    verdict.result.iter().for_each(print::side_notes);
}

fn show_generated(Generated { file, probes }: &Generated) {
    for probe in probes {
        if let Some(error) = probe.result.error.as_ref().filter(|_| probe.crashed) {
            print::out(format_args!(
                "crash   {}: {:.100}\n        {}: {:.200}",
                probe.name,
                probe.input.to_string(),
                error.code,
                error.message.replace('\n', " ")
            ));
        }
        probe
            .result
            .denied
            .iter()
            .for_each(|denial| print::out(format_args!("denied  {}: {:.100}", probe.name, denial.target)));
    }
    let count = |holds: fn(&Probe) -> bool| probes.iter().filter(|probe| holds(probe)).count();
    let (ran, unanswered) = (count(|probe| probe.result.usage.attempts > 0), count(|probe| probe.unanswered));
    let (crashes, denied) = (count(|probe| probe.crashed), count(|probe| !probe.result.denied.is_empty()));
    print::out(format_args!(
        "inputs: {}, reached the skill: {ran}, crashes: {crashes}, denied attempts: {denied}",
        probes.len()
    ));
    if unanswered > 0 {
        print::out(format_args!(
            "{unanswered} made requests that have no recorded reply, and were not judged"
        ));
    }
    if ran == 0 {
        print::note("warning: no input passed the schema; add a passing test case to start from");
    }
    print::out(format_args!("review the cases in {}", file.display()));
}
