//! The writer's table of strings it has already defined.
//!
//! Looking a name up is the largest cost of a marker that gable can choose, so hashing and
//! comparing are inlined and go eight bytes at a time.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

/// What the table may cost in memory before it starts again.
const BUDGET: usize = 1 << 20;
/// What an entry costs beside its text.
const ENTRY_COST: usize = 64;

/// Stands for a string within one stream. An id may be given a new text later, so resolve it
/// when its record is read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct StringId(pub u32);

type Entry = (StringId, Box<[u8]>);

#[derive(Default)]
pub(crate) struct StringTable {
    /// By the hash of the text. Two texts with one hash evict each other, which costs only space.
    entries: ByHash<Entry>,
    defined: u32,
    cost: usize,
}

impl StringTable {
    #[inline(always)]
    pub fn get(&self, text: &[u8]) -> Option<StringId> {
        let (id, known) = self.entries.get(&hash(text))?;
        let same = known.len() == text.len()
            && last_word(known) == last_word(text)
            && words(known).zip(words(text)).all(|(a, b)| a == b);
        same.then_some(*id)
    }

    pub fn insert(&mut self, text: &[u8]) -> StringId {
        let id = StringId(self.defined);
        self.entries.insert(hash(text), (id, text.into()));
        self.defined += 1;
        self.cost += text.len() + ENTRY_COST;
        id
    }

    #[inline]
    pub fn forget_if_large(&mut self) {
        if self.cost > BUDGET {
            self.forget();
        }
    }

    #[cold]
    fn forget(&mut self) {
        *self = Self::default();
    }
}

#[inline(always)]
fn words(text: &[u8]) -> impl Iterator<Item = u64> {
    text.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))
}

/// Covers the bytes that [`words`] leaves over.
#[inline(always)]
fn last_word(text: &[u8]) -> u64 {
    match (text.last_chunk(), text.first_chunk().zip(text.last_chunk())) {
        (Some(last), _) => u64::from_le_bytes(*last),
        (None, Some((first, last))) => {
            u64::from(u32::from_le_bytes(*first)) << 32 | u64::from(u32::from_le_bytes(*last))
        }
        (None, None) => text.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// A quick hash, which is the same in every process.
#[inline(always)]
pub fn hash(text: &[u8]) -> u64 {
    let mix = |state: u64, word: u64| {
        let product = u128::from(state ^ word) * 0x9e37_79b9_7f4a_7c15;
        product as u64 ^ (product >> 64) as u64
    };
    mix(words(text).fold(mix(0, text.len() as u64), mix), last_word(text))
}

/// A map whose keys come from [`hash`].
pub type ByHash<T> = HashMap<u64, T, BuildHasherDefault<AlreadyHashed>>;

#[derive(Default)]
pub struct AlreadyHashed(u64);

impl Hasher for AlreadyHashed {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0 = last_word(bytes);
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_of_a_text_counts_even_when_hashes_collide() {
        for (length, at) in (1..20).flat_map(|length| (0..length).map(move |at| (length, at))) {
            let text = vec![b'a'; length];
            let mut other = vec![b'a'; length];
            other[at] = b'b';
            let mut table = StringTable::default();
            let id = table.insert(&text);
            table.entries.insert(hash(&other), (id, text.clone().into()));
            assert_eq!((table.get(&text), table.get(&other)), (Some(id), None));
        }
    }
}
