//! A model knows a skill only by its description: when to use it, what to pass, and when not to.

use std::sync::LazyLock;

use regex::Regex;
use skillcell::{Problem, Shape, Skill};

static WHEN_NOT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i)\b(do not|don['’]t|never|not) (use|call|for|when|if|meant|suitable)\b[^.]*|\binstead\b|(不要|请勿|不应|不适用|不用于|不能用|禁止|无需)[^。]*";
    Regex::new(pattern).expect("it is valid")
});
static WHEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i)\b(use|used|useful|call)( this| it)?( skill| tool)? (when|whenever|to|for|if|after|before)\b|\bwhen (the|a) user\b|当.*时|时(使用|调用)|用于|用来|适用";
    Regex::new(pattern).expect("it is valid")
});

pub(super) fn advise(skill: &Skill) -> Vec<Problem> {
    let (description, schema) = (&skill.manifest().description, skill.input_schema());
    let is_chinese = description.chars().any(|letter| ('\u{4e00}'..='\u{9fff}').contains(&letter));
    let example = |english, chinese| if is_chinese { chinese } else { english };
    let mut advice = Vec::new();
    if !WHEN.is_match(&WHEN_NOT.replace_all(description, "")) {
        advice.push(format!(
            "say when to use the skill: \"{}\"",
            example("Use when the user …", "当用户……时使用")
        ));
    }
    let shape = Shape::of(&schema);
    let is_explained =
        |name: &str| description.contains(name) || shape.property(name).all("description").next().is_some();
    let unexplained: Vec<_> = shape
        .property_names()
        .filter(|name| shape.requires(name) && !is_explained(name))
        .map(|name| format!("`{name}`"))
        .collect();
    if !unexplained.is_empty() {
        advice.push(format!("explain the parameters, here or in their schemas: {}", unexplained.join(", ")));
    }
    if !WHEN_NOT.is_match(description) {
        advice.push(format!(
            "say when not to use the skill: \"{}\"",
            example("Do not use when …", "如果……，不要调用")
        ));
    }
    advice.into_iter().map(|message| skill.problem_at("/description", message)).collect()
}
