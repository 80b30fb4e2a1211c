//! This process's place in an MPI or Slurm job.
//!
//! MPI's own variables come first: under `mpirun` in a batch script, every rank may inherit the
//! script's `SLURM_PROCID`.

/// Its rank, if it has one.
pub fn rank() -> Option<u32> {
    first_number(&[
        "OMPI_COMM_WORLD_RANK",
        "MV2_COMM_WORLD_RANK",
        "PMI_RANK",
        "PMIX_RANK",
        "SLURM_PROCID",
        "MPI_RANKID",
        "MPI_LOCALRANKID",
        "MPI_RANK",
    ])
}

/// How many ranks the job has.
pub fn size() -> Option<u32> {
    first_number(&[
        "OMPI_COMM_WORLD_SIZE",
        "MV2_COMM_WORLD_SIZE",
        "PMI_SIZE",
        "SLURM_NTASKS",
        "MPI_NRANKS",
        "MPI_LOCALNRANKS",
        "MPI_SIZE",
    ])
}

fn first_number(variables: &[&str]) -> Option<u32> {
    variables.iter().find_map(|name| std::env::var(name).ok()?.trim().parse().ok())
}
