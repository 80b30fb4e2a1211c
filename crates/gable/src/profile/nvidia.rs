//! `profile` on NVIDIA GPUs.

use gable_collect::nvidia::{CounterSource, Machine, NvidiaError, Profiled, Profiler, Step};
use gable_collect::profile::{Counters, Plan};

use super::{Collected, Job, tell};

/// The passes that `counters` take on an architecture such as `sm_90`, with no GPU.
pub fn plan(arch: &str, counters: &Counters) -> anyhow::Result<Plan> {
    Ok(gable_collect::nvidia::plan_for_architecture(arch, counters)?)
}

/// Runs the program, and writes the workload.
pub fn collect(machine: &Machine, job: &Job<'_>) -> anyhow::Result<Collected> {
    let Job { program, directory, request, .. } = *job;
    let counters: CounterSource = &|arch| Ok(job.counters.on(arch)?);
    match (Profiler { program, machine, request, counters, directory, progress: &show }).run() {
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

fn show(step: Step<'_>) {
    match step {
        Step::Times => tell("pass 1: kernel times"),
        Step::Multiplexing(1) => tell("one run: kernel times and 1 pass, in turn"),
        Step::Multiplexing(passes) => {
            tell(format!("one run: kernel times and {passes} passes, in turn"))
        }
        Step::Resuming(passes) => tell(format!("resuming, with {passes} of the passes done")),
        Step::AlreadyComplete => tell("the profile is complete, so nothing is run"),
        Step::Pass { number, of, counters } => super::show_pass(number, of, counters.len()),
        Step::TensorCores => tell("kernels use tensor cores, whose operations take more passes"),
        Step::TakingTurns => tell("processes share a GPU, so they take turns at its counters"),
        Step::FailedOutput(output) => eprint!("{output}"),
    }
}
