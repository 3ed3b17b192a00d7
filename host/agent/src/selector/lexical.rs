//! BM25F over what each skill says about itself. docs/search.md says how its constants were chosen.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;
use skillcell::{Shape, Skill};

use super::text::{Kind, Term, clauses, terms};

/// How soon repeats of a term stop counting.
const K1: f32 = 1.2;
/// How much a field's length matters: less than usual, as a long description is seldom padding.
const B: f32 = 0.3;
/// The name; the description with the category and tags; the examples; the parameters.
const FIELD_WEIGHTS: [f32; 4] = [2.0, 1.0, 0.5, 0.5];
/// What a skill gains if the request has every word of its name.
const COVERAGE: f32 = 0.5;
/// How near a clause's best skill is raised to the whole request's best.
const LIFT: f32 = 0.75;
/// Bounds the walk of a schema that refers to itself.
const MAX_PARAMETERS: usize = 200;

fn weight(kind: Kind) -> f32 {
    match kind {
        Kind::Word => 1.0,
        Kind::Pair | Kind::Prefix => 0.5,
        Kind::Gram => 0.1,
    }
}

/// The skills that have a term, in order.
#[derive(Default)]
struct Postings {
    /// What it adds to each one's score.
    scores: Vec<(u32, f32)>,
    /// What share of each one's name it is.
    names: Vec<(u32, f32)>,
}

pub(super) struct Lexical {
    skills: usize,
    postings: HashMap<Term, Postings>,
}

/// The names, descriptions and choices of a schema's parameters, at any depth.
fn parameter_terms(schema: &Value) -> Vec<Term> {
    let (mut shapes, mut found, mut next) = (vec![Shape::of(schema)], Vec::new(), 0);
    while let Some(shape) = shapes.get(next).cloned().filter(|_| next < MAX_PARAMETERS) {
        let texts = shape.all("description").chain(shape.choices()).filter_map(Value::as_str);
        found.extend(
            texts.chain(shape.property_names().map(String::as_str)).flat_map(|text| terms(text, false)),
        );
        shapes.extend(shape.property_names().map(|name| shape.property(name)));
        shapes.extend(shape.all("items").next().map(|_| shape.any_item()));
        next += 1;
    }
    found
}

fn fields(skill: &Skill) -> [Vec<Term>; 4] {
    let manifest = skill.manifest();
    let described = [&manifest.description].into_iter().chain(&manifest.category).chain(&manifest.tags);
    [
        terms(&manifest.name, true),
        described.flat_map(|text| terms(text, true)).collect(),
        manifest.examples.iter().flat_map(|text| terms(text, false)).collect(),
        parameter_terms(&skill.input_schema()),
    ]
}

fn distinct(mut terms: Vec<Term>) -> Vec<Term> {
    terms.sort_unstable();
    terms.dedup();
    terms
}

/// Scores are never negative, and such floats order as their bits do, which is quicker to scan for.
fn best(scores: &[f32]) -> f32 {
    f32::from_bits(scores.iter().map(|score| score.to_bits() as i32).max().unwrap_or(0) as u32)
}

impl Lexical {
    pub(super) fn new(skills: &[Arc<Skill>]) -> Self {
        let documents: Vec<_> = skills.iter().map(|skill| fields(skill)).collect();
        let mean_lengths: [f32; 4] = std::array::from_fn(|field| {
            let lengths = || documents.iter().map(|fields| fields[field].len()).filter(|length| *length > 0);
            lengths().sum::<usize>() as f32 / lengths().count().max(1) as f32
        });
        let mut postings = HashMap::<Term, Postings>::new();
        for (skill, fields) in (0..).zip(documents) {
            for ((terms, weight), mean) in fields.iter().zip(FIELD_WEIGHTS).zip(mean_lengths) {
                let count = weight / (1.0 - B + B * terms.len() as f32 / mean);
                for term in terms {
                    let list = &mut postings.entry(*term).or_default().scores;
                    match list.last_mut() {
                        Some((last, sum)) if *last == skill => *sum += count,
                        _ => list.push((skill, count)),
                    }
                }
            }
            let name = distinct(fields[0].iter().copied().filter(|term| term.0 == Kind::Word).collect());
            name.iter().for_each(|word| {
                postings.entry(*word).or_default().names.push((skill, 1.0 / name.len() as f32))
            });
        }
        // A piece of a word that many skills have says next to nothing, and would take most of the time.
        let common = (skills.len() / 50).max(200);
        postings
            .retain(|term, list| matches!(term.0, Kind::Word | Kind::Pair) || list.scores.len() <= common);
        for (term, Postings { scores, .. }) in &mut postings {
            let rarity =
                (1.0 + ((skills.len() - scores.len()) as f32 + 0.5) / (scores.len() as f32 + 0.5)).ln();
            scores.iter_mut().for_each(|(_, count)| {
                *count = weight(term.0) * rarity * *count * (K1 + 1.0) / (*count + K1)
            });
        }
        Self { skills: skills.len(), postings }
    }

    fn score(&self, text: &str) -> Vec<f32> {
        let (mut scores, mut covered) = (vec![0.0; self.skills], vec![0.0f32; self.skills]);
        for postings in distinct(terms(text, true)).iter().filter_map(|term| self.postings.get(term)) {
            postings.scores.iter().for_each(|(skill, score)| scores[*skill as usize] += score);
            postings.names.iter().for_each(|(skill, share)| covered[*skill as usize] += share);
        }
        scores
            .iter_mut()
            .zip(covered)
            .for_each(|(score, covered)| *score *= 1.0 + COVERAGE * covered * covered);
        scores
    }

    /// Each skill's score: half for the whole request, and half for the clause that it suits best.
    pub(super) fn scores(&self, request: &str) -> Vec<f32> {
        let (mut whole, clauses) = (self.score(request), clauses(request));
        if clauses.is_empty() {
            return whole;
        }
        let (top, mut by_clause) = (best(&whole), vec![0.0f32; self.skills]);
        for scores in clauses.iter().map(|clause| self.score(clause)) {
            let lift =
                Some(best(&scores)).filter(|best| *best > 0.0).map_or(0.0, |best| (top / best).powf(LIFT));
            by_clause.iter_mut().zip(scores).for_each(|(best, score)| *best = best.max(score * lift));
        }
        whole.iter_mut().zip(by_clause).for_each(|(whole, clause)| *whole = (*whole + clause) / 2.0);
        whole
    }

    pub(super) fn has(&self, skill: usize, term: Term) -> bool {
        self.postings
            .get(&term)
            .is_some_and(|list| list.scores.binary_search_by_key(&(skill as u32), |entry| entry.0).is_ok())
    }
}
