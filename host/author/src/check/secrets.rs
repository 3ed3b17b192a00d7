//! Finding credentials that were written into a skill. A finding never quotes one.

use std::sync::LazyLock;

use regex::bytes::Regex;
use skillcell::{Config, Problem, Skill, Source};

/// Compiled strings run into each other, so none of these can rely on a word's edges.
const FORMATS: [(&str, &str); 7] = [
    ("an AWS access key", r"(AKIA|ASIA)[A-Z2-7]{16}"),
    ("a GitHub token", r"gh[pousr]_[A-Za-z0-9]{36}|github_pat_[A-Za-z0-9_]{50}"),
    ("a model provider's API key", r"sk-(proj|ant|svcacct)-[A-Za-z0-9_-]{20}|sk-[A-Za-z0-9]{32}"),
    ("a Stripe key", r"[sr]k_live_[A-Za-z0-9]{20}"),
    ("a Slack token", r"xox[abprs]-[0-9]{8,}-[A-Za-z0-9-]{10}"),
    ("a Google API key", r"AIza[A-Za-z0-9_-]{35}"),
    ("a private key", r"-----BEGIN [A-Z ]*PRIVATE KEY-----(\s|\\n)*[A-Za-z0-9+/]{40}"),
];
/// Too loose for a binary, but telling in source: a long literal with a digit, under a name that says what it is.
const IN_SOURCE: (&str, &str) = (
    "a credential",
    r#"(?i)((api_?key|secret|token|password)\w*["']?\s*(:\s*[&\w]+\s*=|:=|[:=])\s*["']|["']Bearer )[\w/+=.-]{8,}[0-9][\w/+=.-]{7,}["']"#,
);

static PATTERNS: LazyLock<Vec<(&str, Regex)>> = LazyLock::new(|| {
    FORMATS
        .into_iter()
        .chain([IN_SOURCE])
        .map(|(what, pattern)| (what, Regex::new(&format!("(?-u){pattern}")).expect("it is valid")))
        .collect()
});

pub(super) fn find(skill: &Skill, sources: &[Source], config: &Config) -> Vec<Problem> {
    let configured = config.secrets.iter().filter_map(|(name, secret)| {
        let value = skillcell::read_secret(secret.env.as_deref(), secret.file.as_deref())
            .ok()
            .filter(|value| value.len() >= 8)?;
        Some((format!("the value of the secret `{name}`"), Regex::new(&regex::escape(&value)).ok()?))
    });
    let patterns: Vec<_> = configured
        .chain(PATTERNS.iter().map(|(what, pattern)| (what.to_string(), pattern.clone())))
        .collect();
    let problem = |path: &std::path::Path, what: &str, place: &str| Problem {
        skill: Some(skill.name().into()),
        ..Problem::in_file(
            path,
            format_args!(
                "{what} is written into {place}; let the host hold it, under `secrets` in the config"
            ),
        )
    };
    let mut problems = Vec::new();
    for source in sources {
        for (line, text) in (1..).zip(source.text.lines()) {
            let found = patterns.iter().find(|(_, pattern)| pattern.is_match(text.as_bytes()));
            problems.extend(
                found.map(|(what, _)| Problem {
                    line: Some(line),
                    ..problem(&source.path, what, "this file")
                }),
            );
        }
    }
    if let Some(Ok(component)) = skill.component() {
        let found =
            patterns.iter().filter(|(what, pattern)| what != IN_SOURCE.0 && pattern.is_match(&component));
        problems.extend(found.map(|(what, _)| problem(skill.file(), what, "the component")));
    }
    problems
}
