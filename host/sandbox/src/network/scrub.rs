//! Blanking secrets out of a response as it streams by. Lengths don't change, so framing holds.

use std::sync::Arc;

use memchr::memmem::Finder;

const BLANK: u8 = b'*';
/// A response that ends in this much of a secret's start was probably cut in the middle of it.
const TELLING_PREFIX: usize = 8;

/// The texts to blank.
#[derive(Default)]
pub(super) struct Needles(Vec<Finder<'static>>);

impl Needles {
    pub(super) fn new(texts: impl IntoIterator<Item = String>) -> Self {
        Self(texts.into_iter().map(|text| Finder::new(&text).into_owned()).collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn occur_in_any_case(&self, lowercase: &[u8]) -> bool {
        self.0
            .iter()
            .any(|needle| memchr::memmem::find(lowercase, &needle.needle().to_ascii_lowercase()).is_some())
    }

    /// Blanks in `clean` whatever is a secret in `raw`, overlaps included.
    pub(super) fn blank(&self, raw: &[u8], clean: &mut [u8]) {
        for needle in &self.0 {
            let mut from = 0;
            while let Some(found) = needle.find(&raw[from..]) {
                clean[from + found..][..needle.needle().len()].fill(BLANK);
                from += found + 1;
            }
        }
    }

    /// The length of the longest end of `raw` that could be the start of a secret.
    fn open_end(&self, raw: &[u8]) -> usize {
        let longest =
            |needle: &[u8]| (1..needle.len()).rev().find(|&length| raw.ends_with(&needle[..length]));
        self.0.iter().filter_map(|needle| longest(needle.needle())).max().unwrap_or(0)
    }
}

/// Scrubs one stream, holding back only what might yet turn out to be a secret.
pub(super) struct Scrubber {
    needles: Arc<Needles>,
    raw: Vec<u8>,
    clean: Vec<u8>,
}

impl Scrubber {
    pub(super) fn new(needles: Arc<Needles>) -> Self {
        Self { needles, raw: Vec::new(), clean: Vec::new() }
    }

    pub(super) fn push(&mut self, chunk: &[u8]) -> Vec<u8> {
        self.raw.extend_from_slice(chunk);
        self.clean.extend_from_slice(chunk);
        self.needles.blank(&self.raw, &mut self.clean);
        let settled = self.raw.len() - self.needles.open_end(&self.raw);
        self.raw.drain(..settled);
        let held = self.clean.split_off(settled);
        std::mem::replace(&mut self.clean, held)
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        if self.clean.len() >= TELLING_PREFIX {
            self.clean.fill(BLANK);
        }
        self.clean
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn scrub(secrets: &[String], chunks: &[String]) -> String {
        let mut scrubber = Scrubber::new(Arc::new(Needles::new(secrets.to_vec())));
        let mut clean: Vec<u8> = chunks.iter().flat_map(|chunk| scrubber.push(chunk.as_bytes())).collect();
        clean.extend(scrubber.finish());
        String::from_utf8(clean).unwrap()
    }

    #[test]
    fn a_secret_cut_short_is_blanked() {
        assert_eq!(
            scrub(&["token-0123456789".into()], &["got token-01".into(), "234".into()]),
            "got ***********"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn exactly_the_secrets_go_however_the_text_is_chunked(
            secrets in vec("[ab]{2,6}", 1..3),
            chunks in vec("[abc]{0,5}", 0..12),
        ) {
            let text = chunks.concat();
            let covered = |at: usize| secrets.iter().any(|secret| {
                (at.saturating_sub(secret.len() - 1)..=at).any(|start| text[start..].starts_with(secret))
            });
            let expected: String = text.char_indices().map(|(at, letter)| if covered(at) { '*' } else { letter }).collect();
            prop_assert_eq!(scrub(&secrets, &chunks), expected);
        }
    }
}
