//! Comparing what a component can do with what its manifest asks for.

use regex::Regex;
use skillcell::{Problem, Skill, Source};

const HTTP: &str = "wasi:http/outgoing-handler";
const CALL: &str = "skillcell:skill/host#call";
const FILES: &str = "wasi:filesystem/";
/// `call` as Python and JavaScript get it from the SDK.
const CALLS: &str =
    r#"skillcell\.call\b|from skillcell import[^\n]*\bcall\b|\bcall\b[^}]*\} from ["']skillcell"#;
const SOCKETS: &str = "wasi:sockets/tcp";

pub(super) fn compare(skill: &Skill, sources: &[Source]) -> Vec<Problem> {
    let Some(imports) = skill.imports() else { return Vec::new() };
    let has = |prefix: &str| imports.iter().any(|import| import.starts_with(prefix));
    // An interpreter imports everything, so there the source has to tell.
    let engines =
        regex::bytes::Regex::new("componentize[-_]py|StarlingMonkey|SpiderMonkey").expect("it is valid");
    let is_interpreted =
        skill.component().is_some_and(|component| component.is_ok_and(|bytes| engines.is_match(&bytes)));
    let is_code = |source: &&Source| {
        source
            .path
            .extension()
            .is_some_and(|extension| ["py", "js", "mjs", "ts"].iter().any(|known| extension == *known))
    };
    let says = |pattern| {
        Regex::new(pattern)
            .is_ok_and(|pattern| sources.iter().filter(is_code).any(|source| pattern.is_match(&source.text)))
    };
    let uses = |import, pattern| has(import) && (!is_interpreted || says(pattern));

    let asked = &skill.manifest().permissions;
    let has_files = has(FILES) || has("wasi_snapshot_preview1");
    let findings = [
        (
            "network",
            asked.network.is_empty()
                && uses(
                    HTTP,
                    r"\b(urllib\.request|urlopen|import requests|from requests|http\.client)\b|\bfetch\(",
                ),
            "the component makes HTTP requests (wasi:http), but `permissions.network` allows none",
        ),
        (
            "network",
            !asked.network.is_empty() && !has(HTTP),
            "`permissions.network` is of no use: the component does not import wasi:http",
        ),
        (
            "network",
            uses(SOCKETS, r"(?m)^\s*(import|from) socket\b"),
            "the component imports wasi:sockets, which is always denied; use HTTP",
        ),
        (
            "skills",
            asked.skills.is_empty() && uses(CALL, CALLS),
            "the component calls skills, but `permissions.skills` names none",
        ),
        (
            "skills",
            !asked.skills.is_empty() && !has(CALL),
            "`permissions.skills` is of no use: the component does not import `call`",
        ),
        (
            "dirs",
            !asked.dirs.is_empty() && !has_files,
            "`permissions.dirs` is of no use: the component does not import wasi:filesystem",
        ),
    ];
    findings
        .into_iter()
        .filter(|(_, holds, _)| *holds)
        .map(|(key, _, message)| skill.problem_at(&format!("/permissions/{key}"), message))
        .collect()
}
