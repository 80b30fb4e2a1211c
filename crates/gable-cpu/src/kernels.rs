//! What a profile takes for kernels, and what the runtime must follow to find them.

use gable_collect::session::Hooks;
use gable_wire::records::regions::Subject;

/// What a profile takes for kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kernels {
    /// Kokkos kernels, ranges and OpenMP regions or, in a program that has none, its hot functions.
    #[default]
    Regions,
    /// OpenMP regions, whatever encloses them.
    OpenMp,
    /// Hot functions.
    Functions,
}

impl Kernels {
    pub(crate) fn hooks(self) -> Hooks {
        use Subject::{KokkosFor, KokkosReduce, KokkosScan, Mpi};
        let subjects = match self {
            Self::Regions => [&[Mpi, KokkosFor, KokkosReduce, KokkosScan], Subject::TEAMS].concat(),
            Self::OpenMp => [&[Mpi], Subject::TEAMS].concat(),
            Self::Functions => vec![Mpi],
        };
        Hooks { subjects, load_in_kokkos: self == Self::Regions, ..Hooks::default() }
    }
}
