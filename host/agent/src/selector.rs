//! Finding the skills that suit a request: BM25 over what each says about itself.

use std::collections::HashMap;
use std::sync::Arc;

use rust_stemmers::{Algorithm, Stemmer};
use serde::Serialize;
use skillcell::{Caller, Catalog, Shape, Skill};

/// BM25's usual constants: how soon repeats of a word stop counting, and how much length matters.
const K1: f32 = 1.2;
const B: f32 = 0.75;
/// Words that say nothing about a skill, some of which every description has.
const STOP_WORDS: &str = "a an and are as at be by can do does for from has have how i in is it its me my not of on or \
    please that the this to use was what when which with you";

/// A skill that suits a request.
#[derive(Clone, Serialize)]
pub struct Candidate {
    /// The skill.
    #[serde(skip)]
    pub skill: Arc<Skill>,
    /// Its name.
    pub name: String,
    /// Higher is better. Scores can be compared only within one search.
    pub score: f32,
    /// Why it was picked: `trigger` or `lexical`.
    pub source: &'static str,
}

/// An index of one catalogue.
pub struct Selector {
    catalog: Arc<Catalog>,
    skills: Vec<Arc<Skill>>,
    /// For each word, the skills that have it and what it adds to their scores.
    postings: HashMap<String, Vec<(usize, f32)>>,
}

fn is_ideograph(letter: char) -> bool {
    matches!(letter, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}')
}

/// Stems, split also at `snake_case` and `camelCase`. Chinese has no spaces, so it gives each pair of characters.
fn words(text: &str) -> Vec<String> {
    let stemmer = Stemmer::create(Algorithm::English);
    let letters: Vec<char> = text.chars().collect();
    let same_word = |a: &char, b: &char| {
        a.is_alphanumeric()
            && b.is_alphanumeric()
            && is_ideograph(*a) == is_ideograph(*b)
            && !(a.is_lowercase() && b.is_uppercase())
    };
    let mut words = Vec::new();
    for run in letters.chunk_by(same_word).filter(|run| run[0].is_alphanumeric()) {
        if is_ideograph(run[0]) {
            words.extend(run.windows(2.min(run.len())).map(String::from_iter));
        } else {
            let word = String::from_iter(run).to_lowercase();
            words.extend(
                (!STOP_WORDS.split(' ').any(|stop| stop == word)).then(|| stemmer.stem(&word).into_owned()),
            );
        }
    }
    words
}

fn document(skill: &Skill) -> Vec<String> {
    let (manifest, schema) = (skill.manifest(), skill.input_schema());
    let shape = Shape::of(&schema);
    // The name counts twice.
    let texts = [&manifest.name, &manifest.name, &manifest.description]
        .into_iter()
        .chain(&manifest.category)
        .chain(&manifest.tags);
    texts.chain(&manifest.examples).chain(shape.property_names()).flat_map(|text| words(text)).collect()
}

/// A trigger counts as a whole word, so that `pay` is not found in `display`.
fn mentions(request: &str, trigger: &str) -> bool {
    let trigger = trigger.to_lowercase();
    let stands_alone = |(start, _): (usize, &str)| {
        let neighbours =
            [request[..start].chars().next_back(), request[start + trigger.len()..].chars().next()];
        !trigger.is_ascii() || !neighbours.into_iter().flatten().any(|letter| letter.is_ascii_alphanumeric())
    };
    !trigger.is_empty() && request.match_indices(&trigger).any(stands_alone)
}

impl Selector {
    /// Indexes every skill that can be called.
    pub fn new(catalog: Arc<Catalog>) -> Self {
        let skills: Vec<_> = catalog.skills_for(&Caller::default()).cloned().collect();
        let documents: Vec<_> = skills.iter().map(|skill| document(skill)).collect();
        let mean_length =
            documents.iter().map(Vec::len).sum::<usize>() as f32 / documents.len().max(1) as f32;
        let mut postings = HashMap::<String, Vec<(usize, f32)>>::new();
        for (index, mut document) in documents.into_iter().enumerate() {
            let damping = K1 * (1.0 - B + B * document.len() as f32 / mean_length);
            document.sort();
            for repeats in document.chunk_by(|a, b| a == b) {
                let count = repeats.len() as f32;
                postings
                    .entry(repeats[0].clone())
                    .or_default()
                    .push((index, count * (K1 + 1.0) / (count + damping)));
            }
        }
        for list in postings.values_mut() {
            let rarity = (1.0 + ((skills.len() - list.len()) as f32 + 0.5) / (list.len() as f32 + 0.5)).ln();
            list.iter_mut().for_each(|(_, weight)| *weight *= rarity);
        }
        Self { catalog, skills, postings }
    }

    /// Whether this is the index of `catalog`.
    pub fn is_of(&self, catalog: &Arc<Catalog>) -> bool {
        Arc::ptr_eq(&self.catalog, catalog)
    }

    /// The best `k` skills that `caller` may call. Triggered skills come first.
    pub fn search(&self, request: &str, k: usize, caller: &Caller) -> Vec<Candidate> {
        let mut scores = vec![0.0; self.skills.len()];
        let mut asked = words(request);
        asked.sort();
        asked.dedup();
        asked
            .iter()
            .filter_map(|word| self.postings.get(word))
            .flatten()
            .for_each(|(index, weight)| scores[*index] += weight);
        let request = request.to_lowercase();
        let is_triggered =
            |skill: &Skill| skill.manifest().triggers.iter().any(|trigger| mentions(&request, trigger));
        let scored = self.skills.iter().zip(scores).map(|(skill, score)| (is_triggered(skill), score, skill));
        let mut found: Vec<_> = scored
            .filter(|(triggered, score, skill)| (*triggered || *score > 0.0) && caller.may_call(skill.name()))
            .collect();
        found.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
        let candidate = |(triggered, score, skill): (bool, f32, &Arc<Skill>)| Candidate {
            skill: skill.clone(),
            name: skill.name().into(),
            score,
            source: if triggered { "trigger" } else { "lexical" },
        };
        found.into_iter().take(k).map(candidate).collect()
    }
}
