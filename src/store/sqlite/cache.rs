//! A cache of the documents that were last read or written, absent ones included. A bot's answer
//! takes some forty reads, mostly of the same few documents.
//!
//! This is sound only because one gateway has the file to itself.

use std::collections::{HashMap, HashSet};
use std::mem;

use super::StoredDocument;
use crate::base::time::Timestamp;

const MAX_GENERATION_BYTES: usize = 128 << 10;
const MAX_ENTRY_BYTES: usize = 8 << 10;
const ENTRY_OVERHEAD_BYTES: usize = 160;

/// Approximates an LRU cache with two generations. When `young` is full it replaces `old`, and an
/// entry of `old` that is used moves back to `young`. An entry of `None` is an absent document.
#[derive(Default)]
pub struct DocumentCache {
    young: HashMap<String, Option<StoredDocument>>,
    old: HashMap<String, Option<StoredDocument>>,
    young_bytes: usize,
    /// The keys of the transaction that is being committed. Only the file knows their values.
    changing: HashSet<String>,
}

impl DocumentCache {
    pub fn get_or_read<E>(
        &mut self,
        key: &str,
        read: impl FnOnce() -> Result<Option<StoredDocument>, E>,
    ) -> Result<Option<StoredDocument>, E> {
        if let Some(stored) = self.young.get(key) {
            return Ok(stored.clone());
        }
        let stored = match self.old.remove(key) {
            Some(stored) => stored,
            None => read()?,
        };
        if !self.changing.contains(key) {
            self.insert(key.into(), stored.clone());
        }
        Ok(stored)
    }

    /// Stops caching `keys` until [`Self::end_change`].
    pub fn begin_change<'a>(&mut self, keys: impl Iterator<Item = &'a String>) {
        for key in keys {
            self.young.remove(key);
            self.old.remove(key);
            self.changing.insert(key.clone());
        }
    }

    /// Caches what a commit wrote. `written` is empty if the commit failed.
    pub fn end_change(&mut self, written: HashMap<String, Option<StoredDocument>>) {
        self.changing = HashSet::new();
        for (key, stored) in written {
            self.insert(key, stored);
        }
    }

    /// Drops expired documents, after a sweep has removed them from the file.
    pub fn forget_expired(&mut self, now: Timestamp) {
        for generation in [&mut self.young, &mut self.old] {
            generation
                .retain(|_, stored| !stored.as_ref().is_some_and(|stored| stored.is_expired(now)));
        }
    }

    fn insert(&mut self, key: String, stored: Option<StoredDocument>) {
        let value_bytes = stored
            .as_ref()
            .map_or(0, |stored| stored.document.value.len());
        let bytes = ENTRY_OVERHEAD_BYTES + key.len() + value_bytes;
        if bytes > MAX_ENTRY_BYTES {
            return;
        }
        if self.young_bytes + bytes > MAX_GENERATION_BYTES {
            self.old = mem::take(&mut self.young);
            self.young_bytes = 0;
        }
        self.young_bytes += bytes;
        self.young.insert(key, stored);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::store::backend::Document;

    type File = HashMap<String, Option<StoredDocument>>;

    /// A commit that writes or deletes one document, followed by a read of another.
    #[derive(Debug)]
    struct Step {
        written_key: String,
        read_key: String,
        /// `None` deletes the document.
        length: Option<usize>,
        succeeds: bool,
    }

    fn any_step() -> impl Strategy<Value = Step> {
        let length = prop::option::of(0..10_000usize);
        (0..60u8, 0..60u8, length, any::<bool>()).prop_map(|(written, read, length, succeeds)| {
            Step {
                written_key: written.to_string(),
                read_key: read.to_string(),
                length,
                succeeds,
            }
        })
    }

    fn assert_agrees(cache: &mut DocumentCache, file: &File, key: &str) {
        let stored = file.get(key).cloned().flatten();
        let cached = cache.get_or_read(key, || Ok::<_, ()>(stored.clone()));
        assert_eq!(cached, Ok(stored));
    }

    fn check_steps(steps: Vec<Step>) {
        let mut cache = DocumentCache::default();
        let mut file = File::new();
        for (version, step) in steps.into_iter().enumerate() {
            let stored = step.length.map(|length| StoredDocument {
                document: Document {
                    version: version.to_string(),
                    value: "x".repeat(length),
                },
                expires: None,
            });
            let mut written = HashMap::new();
            if step.succeeds {
                written.insert(step.written_key.clone(), stored);
            }

            cache.begin_change([&step.written_key].into_iter());
            assert_agrees(&mut cache, &file, &step.written_key);
            file.extend(written.clone());
            assert_agrees(&mut cache, &file, &step.written_key);
            cache.end_change(written);
            assert_agrees(&mut cache, &file, &step.read_key);

            let cached = cache.young.values().chain(cache.old.values()).flatten();
            let bytes: usize = cached.map(|stored| stored.document.value.len()).sum();
            assert!(bytes <= 2 * MAX_GENERATION_BYTES);
        }
    }

    proptest! {
        #![proptest_config(Config {
            cases: 32,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn agrees_with_the_file_and_stays_small(steps in prop::collection::vec(any_step(), 400)) {
            check_steps(steps);
        }
    }
}
