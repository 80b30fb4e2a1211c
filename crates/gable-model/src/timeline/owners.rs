//! Whose code each frame of a stack is: the program's, MPI's or gable's.

use std::path::Path;

use crate::libraries;

/// The name of a call, or of a function in a stack, that stands for gable's own time.
pub const OWN_NAME: &str = "[gable]";
/// The name that stands for all that goes on inside MPI.
const MPI_NAME: &str = "[MPI]";

/// Whose work a sample at some frame is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Owner {
    Program,
    Mpi,
    Gable,
    /// In the runtime's wrapper of a function of the C library, which does the program's work.
    Forwarding,
}

impl Owner {
    /// That of a frame which is called from one of `self`, and whether it is shown as a function.
    pub fn then(self, function: &str, module: Option<&Path>) -> (Self, bool) {
        let is = |test: fn(&Path) -> bool| module.is_some_and(test);
        let is_mpi_call =
            ["MPI_", "PMPI_", "mpi_", "pmpi_"].iter().any(|it| function.starts_with(it));
        let is_thread_call = ["pthread_", "thrd_"].iter().any(|it| function.starts_with(it));
        let is_system = module.is_none_or(|it| it.is_relative()) || is(libraries::is_libc);
        match self {
            Self::Mpi => (Self::Mpi, false),
            _ if is(libraries::is_mpi) => (Self::Mpi, self == Self::Program && is_mpi_call),
            Self::Program if is(libraries::is_runtime) && is_thread_call => {
                (Self::Forwarding, true)
            }
            Self::Program if is(libraries::is_runtime) => (Self::Gable, is_mpi_call),
            _ if is(libraries::is_runtime) => (self, false),
            Self::Gable if is_system => (Self::Gable, false),
            _ => (Self::Program, true),
        }
    }

    /// The function that gets the samples which end at such a frame, unless it gets them itself.
    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::Program => None,
            Self::Mpi => Some(MPI_NAME),
            Self::Gable | Self::Forwarding => Some(OWN_NAME),
        }
    }
}
