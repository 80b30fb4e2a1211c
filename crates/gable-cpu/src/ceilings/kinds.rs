//! The kinds of work that have a ceiling.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arithmetic {
    Fp64,
    Fp32,
    ScalarFp64,
    ScalarFp32,
    Unfused,
    Divide,
    Load,
    Store,
    Issue,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pattern {
    Read,
    ReadThree,
    Update,
    Triad,
    /// Its stores go around the caches.
    StreamingTriad,
}

impl Pattern {
    pub fn of(level: &str) -> impl Iterator<Item = Self> + use<> {
        [Self::Read, Self::ReadThree, Self::Update, Self::Triad]
            .into_iter()
            .chain((level == "HBM").then_some(Self::StreamingTriad))
    }

    /// How many arrays' worth of bytes it reads from a level, and how many it writes there.
    pub fn traffic(self, is_l1: bool) -> [usize; 2] {
        match self {
            Self::Read => [1, 0],
            Self::ReadThree => [3, 0],
            Self::Update => [1, 1],
            Self::Triad if !is_l1 => [3, 1],
            Self::Triad | Self::StreamingTriad => [2, 1],
        }
    }
}
