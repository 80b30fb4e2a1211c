//! Names stored once and referred to by number.

use std::ops::Index;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

/// A name in [`Strings`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StringId(u32);

impl StringId {
    /// Ids count from 0 with no gaps, so this can index a table kept beside the strings.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The distinct names of a process.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Strings(IndexSet<Box<str>, foldhash::fast::RandomState>);

impl Strings {
    /// The id of `text`, which is added if it is new.
    pub fn intern(&mut self, text: &str) -> StringId {
        let index = self.0.get_index_of(text).unwrap_or_else(|| self.0.insert_full(text.into()).0);
        StringId(index as u32)
    }

    /// Every name, in the order of their ids.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (StringId, &str)> {
        self.0.iter().enumerate().map(|(index, text)| (StringId(index as u32), &**text))
    }
}

impl Index<StringId> for Strings {
    type Output = str;

    fn index(&self, id: StringId) -> &str {
        &self.0[id.index()]
    }
}
