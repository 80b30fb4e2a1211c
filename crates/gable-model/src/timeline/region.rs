//! The named parts of a program.

use serde::{Deserialize, Serialize};

use super::origins::OriginId;
use super::strings::StringId;

/// A named part of the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    /// An operator of a framework, such as `aten::mm`. It is in no tree or path of regions.
    Operator(OriginId),
    /// A range that was named to a framework, as by PyTorch's `record_function`.
    Annotation(OriginId),
}

impl RegionKind {
    /// Whether it is an operator.
    pub fn is_operator(self) -> bool {
        matches!(self, Self::Operator(_))
    }

    /// Where it comes from, if it is a framework's.
    pub fn origin(self) -> Option<OriginId> {
        match self {
            Self::Operator(origin) | Self::Annotation(origin) => Some(origin),
            _ => None,
        }
    }

    /// The same kind from another origin, if it is one that has origins.
    pub fn with_origin(self, origin: OriginId) -> Self {
        match self {
            Self::Operator(_) => Self::Operator(origin),
            Self::Annotation(_) => Self::Annotation(origin),
            other => other,
        }
    }

    /// Whether the program named it through ROCTx or NVTX.
    pub fn is_marker(self) -> bool {
        matches!(self, Self::Mark | Self::NestedRange | Self::FreeRange)
    }
}
