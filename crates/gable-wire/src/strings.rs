//! The writer's table of strings it has already defined.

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

#[derive(Default)]
pub(crate) struct StringTable {
    ids: HashMap<Box<[u8]>, StringId, BuildHasherDefault<WordHasher>>,
    cost: usize,
}

impl StringTable {
    #[inline]
    pub fn get(&self, text: &[u8]) -> Option<StringId> {
        self.ids.get(text).copied()
    }

    pub fn insert(&mut self, text: &[u8]) -> StringId {
        let id = StringId(self.ids.len() as u32);
        self.ids.insert(text.into(), id);
        self.cost += text.len() + ENTRY_COST;
        id
    }

    #[inline]
    pub fn forget_if_large(&mut self) {
        if self.cost > BUDGET {
            self.ids.clear();
            self.cost = 0;
        }
    }
}

/// One multiplication per eight bytes. The standard hasher would be the largest cost of a marker.
#[derive(Default)]
struct WordHasher(u64);

impl Hasher for WordHasher {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        words.iter().for_each(|word| self.write_u64(u64::from_le_bytes(*word)));
        self.write_u64(match bytes.last_chunk() {
            Some(last) => u64::from_le_bytes(*last),
            None => rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        });
    }

    #[inline]
    fn write_u64(&mut self, word: u64) {
        let product = u128::from(self.0 ^ word) * 0x9e37_79b9_7f4a_7c15;
        self.0 = product as u64 ^ (product >> 64) as u64;
    }

    #[inline]
    fn write_usize(&mut self, length: usize) {
        self.0 ^= length as u64;
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}
