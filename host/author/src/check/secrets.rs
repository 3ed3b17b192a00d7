//! Finding credentials that were written into a skill. A finding never quotes one.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::bytes::Regex;
use skillcell::{Config, Problem, Skill, Source};

/// Compiled strings run into each other, so none of these can rely on a word's edges.
const FORMATS: [(&str, &str); 8] = [
    ("an AWS access key", r"(AKIA|ASIA)[A-Z2-7]{16}"),
    ("a GitHub token", r"gh[pousr]_[A-Za-z0-9]{36}|github_pat_[A-Za-z0-9_]{50}"),
    ("a model provider's API key", r"sk-(proj|ant|svcacct)-[A-Za-z0-9_-]{20}|(^|[^a-z])sk-[A-Za-z0-9]{32}"),
    ("a Stripe key", r"[sr]k_live_[A-Za-z0-9]{20}"),
    ("a Slack token", r"xox[abprs]-[0-9]{8,}-[A-Za-z0-9-]{10}"),
    ("a Google API key", r"AIza[A-Za-z0-9_-]{35}"),
    ("a password in a URL", r"\b(postgres|postgresql|mysql|mongodb|redis|amqp)://\w+:[\w.%-]*[0-9][\w.%-]*@"),
    ("a private key", r"-----BEGIN [A-Z ]*PRIVATE KEY-----(\s|\\n)*[A-Za-z0-9+/]{40}"),
];
/// Too loose for a binary, but telling in source: a long literal with a digit, under a name that says what it is.
const IN_SOURCE: (&str, &str) = (
    "a credential",
    r#"(?i)((api_?key|secret|(access|auth|api|bot|\b)_?token|password)["']?\s*(:\s*[&\w]+\s*=|:=|[:=])\s*["']?|["']Bearer )[\w+=-][\w/+=-]{7,}[0-9][\w/+=-]{7,}(["']|(?m:\s*$))"#,
);

static PATTERNS: LazyLock<Vec<(&str, Regex)>> = LazyLock::new(|| {
    FORMATS
        .into_iter()
        .chain([IN_SOURCE])
        .map(|(what, pattern)| (what, Regex::new(&format!("(?-u){pattern}")).expect("it is valid")))
        .collect()
});

/// Without the placeholders that manuals use.
fn matches<'a>(pattern: &'a Regex, text: &'a [u8]) -> impl Iterator<Item = regex::bytes::Match<'a>> {
    pattern
        .find_iter(text)
        .filter(|found| !String::from_utf8_lossy(found.as_bytes()).to_lowercase().contains("example"))
        .take(100)
}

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
        let line_of = |found: regex::bytes::Match| {
            source.text.as_bytes()[..=found.start()].iter().filter(|byte| **byte == b'\n').count() as u32 + 1
        };
        let found = patterns.iter().flat_map(|(what, pattern)| {
            matches(pattern, source.text.as_bytes()).map(move |found| (line_of(found), what))
        });
        // The most particular pattern comes first, and so is the one that stays for its line.
        let by_line: BTreeMap<_, _> = found.collect::<Vec<_>>().into_iter().rev().collect();
        problems.extend(
            by_line
                .into_iter()
                .map(|(line, what)| Problem { line: Some(line), ..problem(&source.path, what, "this file") }),
        );
    }
    if let Some(Ok(component)) = skill.component() {
        let found = patterns
            .iter()
            .filter(|(what, pattern)| what != IN_SOURCE.0 && matches(pattern, &component).next().is_some());
        problems.extend(found.map(|(what, _)| problem(skill.file(), what, "the component")));
    }
    problems
}
