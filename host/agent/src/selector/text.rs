//! From text to the terms that are matched.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::LazyLock;

use regex::Regex;
use rust_stemmers::{Algorithm, Stemmer};

const MAX_CLAUSES: usize = 6;
const MIN_CLAUSE_BYTES: usize = 12;

/// English words that say nothing about a skill, and the politeness of requests.
static STOP_WORDS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("stop_words.txt").split_whitespace().collect());
static CLAUSE_END: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[.?!;][ \t\r\n]+|[。？！；\n]|, (?:and|then) | and (?:then|also) ")
        .expect("the pattern is valid")
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Kind {
    /// A stem, or one or two ideographs.
    Word,
    /// Two stems in a row.
    Pair,
    /// A word's first four letters, which find what the stemmer keeps apart.
    Prefix,
    /// Any four of its letters, which find it inside a name such as `airqualityforecast`.
    Gram,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Term(pub(super) Kind, u64);

fn term(kind: Kind, parts: impl Hash) -> Term {
    Term(kind, BuildHasherDefault::<DefaultHasher>::default().hash_one(parts))
}

pub(super) fn word_term(word: &str) -> Term {
    term(Kind::Word, word)
}

pub(super) fn is_ideograph(letter: char) -> bool {
    matches!(letter, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}')
}

/// Runs of letters, of digits or of ideographs, in lower case. `snake_case`, `camelCase` and `PDFTool` are split.
pub(super) fn runs(text: &str) -> Vec<String> {
    let letters: Vec<char> = text.chars().collect();
    let class = |letter: char| (letter.is_alphanumeric(), letter.is_numeric(), is_ideograph(letter));
    let mut runs = Vec::<String>::new();
    for (index, &letter) in letters.iter().enumerate().filter(|(_, letter)| letter.is_alphanumeric()) {
        let before = index.checked_sub(1).map_or(' ', |index| letters[index]);
        let starts_word = || {
            letters.get(index + 1..index + 3).is_some_and(|next| next.iter().all(|next| next.is_lowercase()))
        };
        let is_hump = letter.is_uppercase() && (before.is_lowercase() || starts_word());
        match runs.last_mut() {
            Some(run) if class(before) == class(letter) && !is_hump => run.extend(letter.to_lowercase()),
            _ => runs.push(letter.to_lowercase().collect()),
        }
    }
    runs
}

/// Each word's stem, with the word. Chinese has no spaces, so it gives each character and each two, with none.
pub(super) fn words(text: &str) -> Vec<(String, Vec<char>)> {
    let (stemmer, mut words) = (Stemmer::create(Algorithm::English), Vec::new());
    for run in runs(text) {
        let letters: Vec<char> = run.chars().collect();
        if is_ideograph(letters[0]) {
            words.extend(
                letters
                    .windows(1)
                    .chain(letters.windows(2))
                    .map(|word| (String::from_iter(word), Vec::new())),
            );
        } else if !letters[0].is_numeric() && !STOP_WORDS.contains(&*run) {
            words.push((stemmer.stem(&run).into_owned(), letters));
        }
    }
    words
}

pub(super) fn terms(text: &str, with_grams: bool) -> Vec<Term> {
    let (mut terms, mut previous) = (Vec::new(), None);
    for (stem, mut letters) in words(text) {
        let word = word_term(&stem);
        terms.push(word);
        if letters.is_empty() {
            continue;
        }
        terms.push(term(Kind::Prefix, &letters[..letters.len().min(4)]));
        terms.extend(previous.replace(word).map(|previous| term(Kind::Pair, (previous, word))));
        if with_grams {
            letters.insert(0, '^');
            letters.push('$');
            terms.extend(letters.windows(4).map(|gram| term(Kind::Gram, gram)));
        }
    }
    terms
}

/// The parts of a request that may each be a task of their own; none if it has only one.
pub(super) fn clauses(request: &str) -> Vec<String> {
    let parts = CLAUSE_END.split(request).map(str::trim).filter(|part| part.len() >= MIN_CLAUSE_BYTES);
    let mut parts: Vec<String> = parts.map(Into::into).collect();
    while parts.len() > MAX_CLAUSES
        && let Some(shortest) = (1..parts.len()).min_by_key(|&next| parts[next - 1].len() + parts[next].len())
    {
        let next = parts.remove(shortest);
        parts[shortest - 1].extend([" ", &next]);
    }
    if parts.len() > 1 { parts } else { Vec::new() }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{MAX_CLAUSES, clauses, runs, terms};

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_name_has_the_same_terms_in_any_style(words in prop::collection::vec("[a-z]{3,8}", 1..5)) {
            let camel: String = words.iter().map(|word| word[..1].to_uppercase() + &word[1..]).collect();
            prop_assert_eq!(terms(&camel, true), terms(&words.join("_"), true));
        }

        #[test]
        fn no_letter_is_lost_and_clauses_are_few(text in "([a-cA-C1中文İ]{1,9}|[ _。]|\\. |, and ){0,80}") {
            let letters = text.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase);
            prop_assert_eq!(runs(&text).concat(), String::from_iter(letters));
            prop_assert!(clauses(&text).len() <= MAX_CLAUSES);
        }
    }
}
