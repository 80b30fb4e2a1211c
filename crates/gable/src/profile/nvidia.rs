//! `profile` on NVIDIA GPUs.

use anyhow::Context;
use gable_collect::nvidia::{Machine, NvidiaError, Profile, Profiler, Step};
use gable_collect::output_directory;
use gable_collect::profile::{Counters, Plan};

use super::{Collected, Job};

/// The passes that `counters` take on an architecture such as `sm_90`, with no GPU.
pub fn plan(arch: &str, counters: &Counters) -> anyhow::Result<Plan> {
    Ok(gable_collect::nvidia::plan_for_architecture(arch, counters)?)
}

/// Runs the program, and writes the workload.
pub fn collect(machine: &Machine, job: &Job<'_>) -> anyhow::Result<Collected> {
    let Job { program, directory, request, .. } = job;
    request.allow_only(&[], "NVIDIA GPUs")?;
    let profiler = Profiler::new(program, machine, &show)?;
    eprintln!("pass 1: kernel times");
    let mut profile = match profiler.time() {
        Ok(profile) => profile,
        Err(error @ NvidiaError::ProgramFailed(outcome)) => {
            return Ok(Collected::ProgramFailed(outcome, error.into()));
        }
        Err(error @ NvidiaError::NoCuda) => return Ok(Collected::NoGpuWork(error.into())),
        Err(error) => return Err(error.into()),
    };
    let counters = job.counters.on(&profile.gpu().device.arch)?;
    profiler.count(&mut profile, &counters);

    output_directory::prepare(directory, true, Profile::owns)?;
    (profile.write(directory, &request.blocks))
        .with_context(|| format!("cannot write to {}", directory.display()))?;
    Ok(Collected::Workload { outcome: profile.outcome(), gpu: profile.gpu().ordinal })
}

fn show(step: Step<'_>) {
    match step {
        Step::Pass { number, of, counters } => super::show_pass(number, of, counters.len()),
        Step::TensorCores => {
            eprintln!("kernels use tensor cores, whose operations take more passes")
        }
        Step::TakingTurns => eprintln!("processes share a GPU, so they take turns at its counters"),
        Step::FailedOutput(output) => eprint!("{output}"),
    }
}
