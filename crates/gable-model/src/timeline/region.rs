//! The named parts of a program.

use serde::{Deserialize, Serialize};

use super::strings::StringId;

/// A named part of the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    /// Who named it.
    pub kind: RegionKind,
    /// Its name.
    pub name: StringId,
}

/// What sort of [`Region`] one is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum RegionKind {
    /// An instant, from ROCTx or NVTX.
    Mark,
    /// A range that was pushed and popped on one thread.
    NestedRange,
    /// A range that was started and stopped: it may overlap others, and end on another thread.
    FreeRange,
    /// A Kokkos kernel, region or fence.
    Kokkos,
    /// An OpenMP construct.
    OpenMp,
    /// An instrumented function.
    Function,
    /// An instrumented loop.
    Loop,
}

impl RegionKind {
    /// Whether the program named it through ROCTx or NVTX.
    pub fn is_marker(self) -> bool {
        matches!(self, Self::Mark | Self::NestedRange | Self::FreeRange)
    }
}
