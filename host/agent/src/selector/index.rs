//! One catalogue, ready to be searched: triggers, words and meanings, in one ranking.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use aho_corasick::AhoCorasick;
use skillcell::{Caller, Catalog, Error, Skill, code};

use super::lexical::Lexical;
use super::text::{is_ideograph, runs, word_term, words};
use super::vectors::{Vector, Vectors, dot, unit};
use super::{Candidate, OnProgress, Search, embedder};

/// What a point of BM25 is worth beside a cosine. Unlike a share of the best score, it lets a weak match stay weak.
const FUSION: f32 = 0.02;
/// A longer request is a task with a document in it, so its two ends are searched.
const MAX_QUERY_BYTES: usize = 8000;
const MAX_MATCHED: usize = 12;
const FEW_SKILLS: usize = 10;

pub(super) struct Index {
    pub(super) catalog: Arc<Catalog>,
    skills: Vec<Arc<Skill>>,
    lexical: Lexical,
    triggers: AhoCorasick,
    /// The skill of each trigger.
    triggered: Vec<usize>,
    meanings: Option<(Vectors, Vec<Vector>)>,
    /// The index as it would be if the shadow skills were served.
    pub(super) with_shadows: Option<Box<Self>>,
}

/// Its name, its description and its examples.
fn texts(skill: &Skill) -> Vec<String> {
    let manifest = skill.manifest();
    let category = manifest.category.as_ref().map(|category| format!("{category}: ")).unwrap_or_default();
    let examples = manifest.examples.iter().filter(|example| !example.trim().is_empty()).cloned();
    [runs(&manifest.name).join(" "), category + manifest.description.trim()]
        .into_iter()
        .chain(examples)
        .collect()
}

fn meaning(texts: &[String], vectors: &Vectors) -> Vector {
    let add = |sum: Vec<f32>, more: &[f32], weight: f32| {
        sum.iter().zip(more).map(|(sum, more)| sum + weight * more).collect::<Vec<_>>()
    };
    let own = unit(&add(vectors.of(&texts[0]).into(), vectors.of(&texts[1]), 2.0));
    unit(&texts[2..].iter().fold(own.to_vec(), |sum, example| add(sum, vectors.of(example), 0.5)))
}

/// Takes out what all the skills have in common, which makes vague ones near to every request. The mean of a
/// few says little, so less of it is taken.
fn centred(meanings: Vec<Vector>) -> Vec<Vector> {
    let (length, count) =
        (meanings.first().map_or(0, |first| first.len()), (meanings.len() + FEW_SKILLS) as f32);
    let common =
        Vec::from_iter((0..length).map(|at| meanings.iter().map(|meaning| meaning[at]).sum::<f32>() / count));
    let own =
        |meaning: &Vector| Vec::from_iter(meaning.iter().zip(&common).map(|(part, common)| part - common));
    meanings.iter().map(|meaning| unit(&own(meaning))).collect()
}

impl Index {
    /// `before` lends its embedding model, unless the config now names another.
    pub(super) async fn new(
        catalog: Arc<Catalog>,
        before: Option<&Self>,
        cache_dir: Option<&Path>,
        on_progress: OnProgress,
    ) -> Result<Self, Error> {
        let mut skills: Vec<_> = catalog.skills_for(&Caller::default()).cloned().collect();
        let mut index =
            Self::of(skills.clone(), catalog.clone(), before, cache_dir, on_progress.clone()).await?;
        if catalog.shadows().next().is_some() {
            skills.retain(|skill| catalog.shadows().all(|shadow| shadow.name() != skill.name()));
            skills.extend(catalog.shadows().cloned());
            index.with_shadows =
                Some(Self::of(skills, catalog, Some(&index), cache_dir, on_progress).await?.into());
        }
        Ok(index)
    }

    async fn of(
        skills: Vec<Arc<Skill>>,
        catalog: Arc<Catalog>,
        before: Option<&Self>,
        cache_dir: Option<&Path>,
        on_progress: OnProgress,
    ) -> Result<Self, Error> {
        let is_same = |before: &&Self| {
            before.catalog.config().selector.embedding == catalog.config().selector.embedding
        };
        let mut vectors = match before.filter(is_same) {
            Some(before) => before.meanings.as_ref().map(|(vectors, _)| vectors.clone()),
            None => embedder::open(&catalog, cache_dir, &on_progress)
                .await?
                .map(|embedder| Vectors::open(embedder, cache_dir)),
        };
        let mut all_texts = Vec::new();
        if let Some(vectors) = &mut vectors {
            all_texts = skills.iter().map(|skill| texts(skill)).collect();
            vectors.learn(&all_texts.concat(), &on_progress).await?;
        }
        let indexing = tokio::task::spawn_blocking(move || {
            let triggers = skills.iter().enumerate().flat_map(|(index, skill)| {
                let triggers = skill.manifest().triggers.iter().map(|trigger| trigger.trim().to_lowercase());
                triggers.filter(|trigger| !trigger.is_empty()).map(move |trigger| (trigger, index))
            });
            let (triggers, triggered): (Vec<_>, _) = triggers.unzip();
            let meanings = vectors.map(|vectors| {
                let meanings = all_texts.iter().map(|texts| meaning(texts, &vectors)).collect();
                (vectors, centred(meanings))
            });
            let triggers = AhoCorasick::new(triggers).map_err(Error::internal)?;
            Ok(Self {
                lexical: Lexical::new(&skills),
                catalog,
                skills,
                triggers,
                triggered,
                meanings,
                with_shadows: None,
            })
        });
        indexing.await.map_err(Error::internal)?
    }

    /// A trigger counts as a whole word, so that `pay` is not found in `display`.
    fn triggered_by(&self, request: &str) -> BTreeMap<usize, String> {
        let request = request.to_lowercase();
        let joins = |a: Option<char>, b: Option<char>| {
            [a, b]
                .iter()
                .all(|letter| letter.is_some_and(|letter| letter.is_alphanumeric() && !is_ideograph(letter)))
        };
        let whole = self.triggers.find_overlapping_iter(&request).filter(|found| {
            [found.start(), found.end()]
                .iter()
                .all(|&edge| !joins(request[..edge].chars().next_back(), request[edge..].chars().next()))
        });
        whole.map(|found| (self.triggered[found.pattern()], request[found.range()].into())).collect()
    }

    pub(super) async fn search(&self, search: &Search, caller: &Caller) -> Result<Vec<Candidate>, Error> {
        let k = search.k.map_or(self.catalog.config().selector.top_k, Into::into);
        let is_open = |skill: &Skill| {
            let is_in = |wanted: &String| {
                skill
                    .manifest()
                    .category
                    .as_ref()
                    .is_some_and(|category| category.eq_ignore_ascii_case(wanted))
            };
            caller.may_call(skill.name()) && search.category.as_ref().is_none_or(is_in)
        };
        if let Some(wanted) =
            search.category.as_ref().filter(|_| !self.skills.iter().any(|skill| is_open(skill)))
        {
            let known =
                self.catalog.skills_for(caller).filter_map(|skill| skill.manifest().category.as_deref());
            return Err(Error::new(code::INVALID_INPUT, skillcell::unknown("category", wanted, known)));
        }
        let (head, rest) = search.query.split_at(search.query.floor_char_boundary(MAX_QUERY_BYTES / 2));
        let query =
            [head, &rest[rest.ceil_char_boundary(rest.len().saturating_sub(MAX_QUERY_BYTES / 2))..]].concat();

        let (lexical, mut fused) = (self.lexical.scores(&query), None);
        if let Some((vectors, meanings)) = self.meanings.as_ref().filter(|_| !query.trim().is_empty()) {
            let asked = vectors.embed(vec![query.clone()]).await?.concat();
            fused = Some(Vec::from_iter(
                meanings.iter().zip(&lexical).map(|(meaning, score)| dot(meaning, &asked) + FUSION * score),
            ));
        }
        let (scores, mut triggered) = (fused.as_ref().unwrap_or(&lexical), self.triggered_by(&search.query));
        triggered.retain(|index, _| is_open(&self.skills[*index]));

        // The best so far, in order. Few skills get past the first test, so few are looked at.
        let floor = if search.category.is_some() { f32::MIN } else { 0.0 };
        let (mut best, mut least) = (Vec::<usize>::new(), floor);
        for (index, &score) in scores.iter().enumerate() {
            if score > least && is_open(&self.skills[index]) && !triggered.contains_key(&index) {
                best.insert(best.partition_point(|&other| scores[other] >= score), index);
                best.truncate(k);
                least = best.last().filter(|_| best.len() == k).map_or(floor, |&last| scores[last]);
            }
        }
        let mut first: Vec<_> = triggered.keys().copied().collect();
        first.sort_by(|a, b| scores[*b].total_cmp(&scores[*a]));

        let mut asked: Vec<_> = words(&query).into_iter().map(|(stem, _)| (word_term(&stem), stem)).collect();
        asked.sort();
        asked.dedup();
        let candidate = |index: usize| {
            let shared =
                asked.iter().filter(|(term, _)| self.lexical.has(index, *term)).map(|(_, stem)| stem.clone());
            let matched: Vec<_> = triggered
                .get(&index)
                .map_or_else(|| shared.take(MAX_MATCHED).collect(), |trigger| vec![trigger.clone()]);
            let source = match (fused.is_some(), matched.is_empty()) {
                _ if triggered.contains_key(&index) => "trigger",
                _ if scores[index] <= 0.0 => "category",
                (true, true) => "embedding",
                (true, false) => "hybrid",
                (false, _) => "lexical",
            };
            let skill = self.skills[index].clone();
            Candidate { name: skill.name().into(), skill, score: scores[index], source, matched }
        };
        Ok(first.into_iter().chain(best).take(k).map(candidate).collect())
    }
}
