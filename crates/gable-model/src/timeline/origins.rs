//! Where in a program each operator comes from.

use std::ops::Index;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::strings::StringId;

/// A line of a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SourceLine {
    /// Its file.
    pub file: StringId,
    /// Its number.
    pub line: u32,
    /// The function that it is in.
    pub function: StringId,
}

/// What called an operator or began a range of a framework, and with what.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    /// The innermost line that is the user's own.
    pub source: Option<SourceLine>,
    /// The path of the innermost `nn.Module`, such as `blocks.3.norm`.
    pub module: Option<StringId>,
    /// The sizes of each argument, as a JSON array.
    pub dims: Option<StringId>,
    /// The type of each argument's elements, between commas.
    pub types: Option<StringId>,
    /// What else its work depends on, as JSON. Other profilers give strides, padding and the like, as
    /// an array of numbers for each argument. gable gives an object of the sizes that follow from those.
    pub settings: Option<StringId>,
    /// Whether it is of a backward pass. The line and the module are then those of the forward one.
    pub is_backward: bool,
}

/// An origin in [`Origins`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OriginId(u32);

impl OriginId {
    /// That of which nothing is known.
    pub const UNKNOWN: Self = Self(0);
}

/// The distinct origins of a process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origins(IndexSet<Origin, RandomState>);

impl Default for Origins {
    fn default() -> Self {
        Self(IndexSet::from_iter([Origin::default()]))
    }
}

impl Origins {
    /// The id of an origin, which is added if it is new.
    pub fn intern(&mut self, origin: Origin) -> OriginId {
        OriginId(self.0.insert_full(origin).0 as u32)
    }

    /// Whether any has the sizes of its arguments.
    pub fn has_shapes(&self) -> bool {
        self.0.iter().any(|origin| origin.dims.is_some())
    }
}

impl Index<OriginId> for Origins {
    type Output = Origin;

    fn index(&self, id: OriginId) -> &Origin {
        &self.0[id.0 as usize]
    }
}
