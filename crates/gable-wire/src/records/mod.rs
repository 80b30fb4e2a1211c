//! The kinds of record. Each subject has a module and its own range of kind numbers:
//!
//! | Kinds | Subject |
//! |---|---|
//! | 1–15 | Streams, threads and processes (here) |
//! | 16–31 | Markers |
//! | 32–63 | Profiles of GPU kernels |
//! | 64–95 | Traces of GPU work |
//! | 96–103 | Sampled call stacks |
//! | 104–111 | Kokkos, OpenMP, MPI and threads |
//! | 112–119 | PyTorch |
//! | 144–151 | Profiles of the CPU |

pub mod counting;
pub mod markers;
pub mod operators;
mod pc_period;
mod profile;
mod question;
pub mod regions;
pub mod sampling;
pub mod timeline;

pub use pc_period::PcPeriod;
pub use profile::*;
pub use question::{Question, Wish};

use crate::{StringId, record};

record! {
    /// Gives `id` its text from here on. The reader consumes these itself.
    StringDefinition = 1 {
        /// At most one more than the highest id defined before.
        id: StringId,
        /// As the program gave it, so not always UTF-8.
        text: Vec<u8>,
    }

    /// The records that follow were written by this thread. A stream passes to a new thread when
    /// its thread ends.
    Thread = 2 {
        /// The kernel's id of the thread.
        tid: u32,
        /// Its name when it first recorded.
        name: StringId,
    }

    /// Written once by each process image, before anything else.
    Process = 3 {
        /// The parent's process id.
        parent_pid: u32,
        /// When the kernel started the process, in [ticks](crate::BIRTH_TICK_NS). It stays the same
        /// over `exec`, and differs when a process id is used again. If the sampler heard of the
        /// process only after its end, this is when it was first seen.
        birth: u64,
        /// The program and its arguments.
        command: Vec<StringId>,
    }

    /// Something the user should know about the recording.
    Notice = 4 {
        /// A whole sentence.
        message: StringId,
    }

    /// Follows [`Process`] if the process is part of a [job](crate::job).
    Rank = 5 {
        /// Its rank.
        rank: u32,
    }

    /// Follows [`Rank`] if the launcher says it.
    JobSize = 6 {
        /// How many ranks the job has.
        ranks: u32,
    }
}
