//! This process's place in a job of MPI, Slurm or `torchrun`.
//!
//! The innermost launcher counts. Under `mpirun` in a batch script, every rank may inherit the
//! script's `SLURM_PROCID`, and all the workers of a `torchrun` inherit that of its task.

use std::env;
use std::process::ExitStatus;

const RANKS: [&str; 8] = [
    "OMPI_COMM_WORLD_RANK",
    "MV2_COMM_WORLD_RANK",
    "PMI_RANK",
    "PMIX_RANK",
    "SLURM_PROCID",
    "MPI_RANKID",
    "MPI_LOCALRANKID",
    "MPI_RANK",
];

/// Whether the variables of `torch.distributed` hold. Other launchers than `torchrun` set them too,
/// but so do batch scripts, once for all their tasks.
fn is_of_torch() -> bool {
    let has_all =
        ["RANK", "LOCAL_RANK", "WORLD_SIZE"].iter().all(|&it| first_number(&[it]).is_some());
    has_all && (env::var_os("TORCHELASTIC_RUN_ID").is_some() || first_number(&RANKS).is_none())
}

/// Its rank, if it has one.
pub fn rank() -> Option<u32> {
    first_number(if is_of_torch() { &["RANK"] } else { &RANKS })
}

/// How many ranks the job has.
pub fn size() -> Option<u32> {
    if is_of_torch() {
        return first_number(&["WORLD_SIZE"]);
    }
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

/// How many of the job's ranks are on this machine.
pub fn ranks_here() -> Option<u32> {
    let of_slurm = || {
        let tasks = env::var("SLURM_STEP_TASKS_PER_NODE").ok()?;
        tasks_of_node(&tasks, first_number(&["SLURM_NODEID"])?)
    };
    let of_mpi = ["OMPI_COMM_WORLD_LOCAL_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"];
    let ranks = match is_of_torch() {
        true => first_number(&["LOCAL_WORLD_SIZE"]),
        false => first_number(&of_mpi).or_else(of_slurm),
    };
    ranks.filter(|&ranks| ranks > 0)
}

/// `tasks` is a list such as `4(x2),3`, which means 4, 4 and 3.
fn tasks_of_node(tasks: &str, mut node: u32) -> Option<u32> {
    for item in tasks.split(',') {
        let (count, repeats) = item.trim_end_matches(')').split_once("(x").unwrap_or((item, "1"));
        match node.checked_sub(repeats.parse().ok()?) {
            Some(rest) => node = rest,
            None => return count.parse().ok(),
        }
    }
    None
}

/// Whether its program may be an MPI rank. A launcher lets each rank call `MPI_Init` only once,
/// whichever process does so, and even in a job of one.
pub fn may_use_mpi() -> bool {
    let of_mpi = ["OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"];
    rank_among_peers().is_some() || first_number(&of_mpi).is_some()
}

/// What tells this launch from others and is the same for all its ranks, if the launcher says.
pub fn launch() -> Option<String> {
    let is_set = |name| env::var_os(name).is_some();
    let of_slurm = || {
        let [job, step] = ["SLURM_JOB_ID", "SLURM_STEP_ID"].map(|name| first_number(&[name]));
        // MPICH's launcher may take several steps, and each part of a mixed job has its own id.
        let is_common = !is_set("MPI_LOCALRANKID") && !is_set("SLURM_HET_SIZE");
        is_common.then_some(format!("{}.{}", job?, step?))
    };
    env::var("PMIX_NAMESPACE").ok().or_else(of_slurm)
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn slurm_lists_tasks_with_repeats() {
        let tasks = [0, 1, 2, 3, 4].map(|node| tasks_of_node("4(x2),3,1", node));
        assert_eq!(tasks, [Some(4), Some(4), Some(3), Some(1), None]);
    }

    proptest! {
        #![proptest_config(gable_testkit::seeded(128))]

        #[test]
        fn any_text_gives_one_of_its_numbers_or_none(text in "[1-9(x),]{0,12}", node in 0..9_u32) {
            let tasks = tasks_of_node(&text, node);
            prop_assert!(tasks.is_none_or(|tasks| text.contains(&tasks.to_string())));
        }
    }
}
