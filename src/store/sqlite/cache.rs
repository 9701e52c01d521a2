//! The documents that were last read or written, absent ones included. An answer reads some forty,
//! mostly the same few.
//!
//! This is sound only because one gateway has the file to itself.

use std::collections::{HashMap, HashSet};
use std::mem;

use super::Row;
use crate::base::time::Timestamp;

/// Bytes in each of the two generations, roughly.
const GENERATION: usize = 128 << 10;
const LARGEST: usize = 8 << 10;
const OVERHEAD: usize = 160;

#[derive(Default)]
pub struct Recent {
    young: HashMap<String, Option<Row>>,
    /// What is not used again before `young` is full goes.
    old: HashMap<String, Option<Row>>,
    bytes: usize,
    /// While a transaction is being committed, only the file knows which value of its keys holds.
    changing: HashSet<String>,
}

impl Recent {
    pub fn get_or_read<E>(
        &mut self,
        key: &str,
        read: impl FnOnce() -> Result<Option<Row>, E>,
    ) -> Result<Option<Row>, E> {
        if let Some(row) = self.young.get(key) {
            return Ok(row.clone());
        }
        let row = self.old.remove(key).map_or_else(read, Ok)?;
        if !self.changing.contains(key) {
            self.keep(key.into(), row.clone());
        }
        Ok(row)
    }

    pub fn begin_change<'a>(&mut self, keys: impl Iterator<Item = &'a String>) {
        for key in keys {
            self.young.remove(key);
            self.old.remove(key);
            self.changing.insert(key.clone());
        }
    }

    /// `written` is empty if the commit failed.
    pub fn end_change(&mut self, written: HashMap<String, Option<Row>>) {
        self.changing = HashSet::new();
        written
            .into_iter()
            .for_each(|(key, row)| self.keep(key, row));
    }

    /// After a sweep has removed these from the file.
    pub fn forget_expired(&mut self, now: Timestamp) {
        for generation in [&mut self.young, &mut self.old] {
            generation.retain(|_, row| {
                row.as_ref()
                    .and_then(|row| row.expires)
                    .is_none_or(|expires| expires > now)
            });
        }
    }

    fn keep(&mut self, key: String, row: Option<Row>) {
        let bytes = OVERHEAD + key.len() + row.as_ref().map_or(0, |row| row.document.value.len());
        if bytes > LARGEST {
            return;
        }
        if self.bytes + bytes > GENERATION {
            (self.old, self.bytes) = (mem::take(&mut self.young), 0);
        }
        self.bytes += bytes;
        self.young.insert(key, row);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::store::backend::Document;

    proptest! {
        #![proptest_config(Config { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn it_always_agrees_with_the_file_and_stays_small(
            steps in prop::collection::vec((0..60u8, 0..60u8, prop::option::of(0..10_000usize), any::<bool>()), 400),
        ) {
            let (mut recent, mut file) = (Recent::default(), HashMap::<String, Option<Row>>::new());
            let check = |recent: &mut Recent, file: &HashMap<String, Option<Row>>, key: &String| {
                let stored = || file.get(key).cloned().flatten();
                assert_eq!(recent.get_or_read(key, || Ok::<_, ()>(stored())), Ok(stored()));
            };
            for (version, (key, other, length, succeeds)) in steps.into_iter().enumerate() {
                let (key, other) = (key.to_string(), other.to_string());
                let document = |length| Document { version: version.to_string(), value: "x".repeat(length) };
                let row = length.map(|length| Row { document: document(length), expires: None });
                let written = HashMap::from_iter(succeeds.then(|| (key.clone(), row)));
                recent.begin_change([&key].into_iter());
                check(&mut recent, &file, &key);
                file.extend(written.clone());
                check(&mut recent, &file, &key);
                recent.end_change(written);
                check(&mut recent, &file, &other);
                let kept = recent.young.values().chain(recent.old.values()).flatten();
                assert!(kept.map(|row| row.document.value.len()).sum::<usize>() <= 2 * GENERATION);
            }
        }
    }
}
