//! The manual's examples.

use crate::support::*;

/// Each fenced block of the README and `docs/` that is marked `yaml KIND`, with its file.
fn examples(kind: &str) -> Vec<(String, String)> {
    let pages = walkdir::WalkDir::new(checkout().join("docs"))
        .into_iter()
        .flatten()
        .map(|entry| entry.into_path())
        .chain([checkout().join("README.md")]);
    let mut found = Vec::new();
    for page in pages.filter(|page| page.extension().is_some_and(|extension| extension == "md")) {
        let text = std::fs::read_to_string(&page).unwrap();
        found.extend(
            text.split(&format!("```yaml {kind}\n"))
                .skip(1)
                .map(|rest| (page.display().to_string(), rest.split("```").next().unwrap().to_owned())),
        );
    }
    assert!(!found.is_empty());
    found
}

#[tokio::test]
async fn its_manifests_load() {
    for (page, manifest) in examples("skill.yaml") {
        let site = Site::new();
        let builder = site.probe("example", "").write("skills/example/skill.yaml", manifest).builder();
        let host = skillcell_agent::with_model_skills(builder.bundled(skillcell_standard::SKILLS), None)
            .build()
            .await
            .unwrap();
        assert_eq!(host.catalog().problems().find(|problem| problem.file.is_some()), None, "{page}");
    }
}

#[test]
fn its_configs_parse() {
    for (page, config) in examples("config.yaml") {
        assert_eq!(skillcell::Config::from_yaml(config).err(), None, "{page}");
    }
}
