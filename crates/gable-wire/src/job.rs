//! This process's place in an MPI or Slurm job.
//!
//! MPI's own variables come first: under `mpirun` in a batch script, every rank may inherit the
//! script's `SLURM_PROCID`.

use std::env;
use std::process::ExitStatus;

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
        "SLURM_STEP_NUM_TASKS",
        "SLURM_NTASKS",
        "MPI_NRANKS",
        "MPI_LOCALNRANKS",
        "MPI_SIZE",
    ])
}

/// Its rank, if the job has others or does not say.
pub fn rank_among_peers() -> Option<u32> {
    rank().filter(|_| size() != Some(1))
}

/// What went wrong with a program that ended so, to follow its name.
pub fn failure(status: ExitStatus) -> Option<String> {
    match status.code() {
        Some(0) => None,
        Some(code) => Some(format!("exited with status {code}")),
        None => Some(format!("was ended by {status}")),
    }
}

fn first_number(variables: &[&str]) -> Option<u32> {
    // A batch script has the variables of task 0, though only `srun` starts tasks.
    let is_script = env::var_os("ENVIRONMENT").is_some_and(|value| value == "BATCH")
        && env::var_os("SLURM_STEP_ID").is_none();
    let mut variables = variables.iter().filter(|name| !(is_script && name.starts_with("SLURM_")));
    variables.find_map(|name| env::var(name).ok()?.trim().parse().ok())
}
