//! Verdicts as JUnit XML.

use super::Verdict;

/// XML 1.0 has no way at all to write most control characters.
fn escape(text: &str) -> String {
    let escape = |letter: char| match letter {
        '<' | '>' | '&' | '"' | '\n' | '\t' => format!("&#{};", letter as u32),
        '\0'..='\u{1f}' | '\u{fffe}' | '\u{ffff}' => letter.escape_unicode().to_string(),
        _ => letter.to_string(),
    };
    text.chars().map(escape).collect()
}

fn counts(verdicts: &[Verdict]) -> String {
    format!(
        "tests=\"{}\" failures=\"{}\"",
        verdicts.len(),
        verdicts.iter().filter(|verdict| verdict.failure.is_some()).count()
    )
}

/// A report with a suite for each skill.
pub fn junit(verdicts: &[Verdict]) -> String {
    let mut xml = format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {}>\n", counts(verdicts));
    for suite in verdicts.chunk_by(|a, b| a.skill == b.skill) {
        let skill = escape(&suite[0].skill);
        xml += &format!("  <testsuite name=\"{skill}\" {}>\n", counts(suite));
        for verdict in suite {
            let seconds = verdict.result.as_ref().map_or(0.0, |result| result.usage.duration_ms / 1000.0);
            let failure = verdict
                .failure
                .as_deref()
                .map(|reason| format!("<failure message=\"{}\"/>", escape(reason)))
                .unwrap_or_default();
            xml += &format!(
                "    <testcase classname=\"{skill}\" name=\"{}\" time=\"{seconds:.6}\">{failure}</testcase>\n",
                escape(&verdict.case)
            );
        }
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}
