//! This process's place in a job of `mpirun`, `srun` or `torchrun`.

pub use gable_wire::job::{rank, rank_among_peers};

/// Whether this process speaks for its job, or is in none.
pub fn is_first_rank() -> bool {
    rank_among_peers().is_none_or(|rank| rank == 0)
}
