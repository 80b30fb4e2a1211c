//! `profile` on NVIDIA GPUs.

use gable_collect::nvidia::{Machine, NvidiaError, Profiled, Profiler};
use gable_collect::profile::{Collected, Counters, Job, Plan};

/// The passes that `counters` take on an architecture such as `sm_90`, with no GPU.
pub fn plan(arch: &str, counters: &Counters) -> anyhow::Result<Plan> {
    Ok(gable_collect::nvidia::plan_for_architecture(arch, counters)?)
}

/// Runs the program, and writes the workload.
pub fn collect(machine: &Machine, job: &Job<'_>) -> anyhow::Result<Collected> {
    let Job { program, directory, request, counters, progress } = *job;
    match (Profiler { program, machine, request, counters, directory, progress }).run() {
        Ok(Profiled { outcome, gpu, mpi }) => Ok(Collected::Workload { outcome, gpu, mpi }),
        Err(error @ (NvidiaError::ProgramFailed(outcome) | NvidiaError::FailedEarly(outcome))) => {
            Ok(Collected::ProgramFailed(outcome, error.into()))
        }
        Err(error @ (NvidiaError::NoCuda | NvidiaError::NoKernel)) => {
            Ok(Collected::NoGpuWork(error.into()))
        }
        Err(error) => Err(error.into()),
    }
}
