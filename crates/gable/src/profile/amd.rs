//! `profile` on AMD GPUs.

use anyhow::Context;
use gable_collect::amd::{AmdError, Hardware, Machine, Profile, Profiler, Step};
use gable_collect::profile::{Counters, Plan};

use super::{Collected, Job};

/// The passes that `counters` take on an architecture such as `gfx942`.
pub fn plan(arch: &str, counters: &Counters) -> anyhow::Result<Plan> {
    Ok(Hardware::of(arch)?.plan(counters))
}

/// Runs the program, and writes the workload.
pub fn collect(machine: &Machine, job: &Job<'_>) -> anyhow::Result<Collected> {
    let error = match profile(machine, job) {
        Ok(profile) => {
            let (outcome, gpu) = (profile.outcome(), profile.gpu().ordinal);
            return Ok(Collected::Workload { outcome, gpu });
        }
        Err(error) => error,
    };
    match error.downcast_ref() {
        Some(&AmdError::ProgramFailed(outcome)) => Ok(Collected::ProgramFailed(outcome, error)),
        Some(AmdError::NoKernel) => Ok(Collected::NoGpuWork(error)),
        _ => Err(error),
    }
}

fn profile(machine: &Machine, job: &Job<'_>) -> anyhow::Result<Profile> {
    let profiler = Profiler::new(job.program, machine, job.request, job.directory, &show)?;
    let Some(how) = job.request.multiplexing else {
        let timed = profiler.time()?;
        let counters = job.counters.on(&timed.gpu().device.arch)?;
        return Ok(profiler.count(timed, &counters)?);
    };
    let gpu = machine.likely_gpu(job.request.selection.gpu).context(
        "--iteration-multiplexing needs the GPU's kind before the run, and the driver lists none",
    )?;
    Ok(profiler.multiplex(how, &gpu.device, &job.counters.on(&gpu.device.arch)?)?)
}

fn show(step: Step<'_>) {
    match step {
        Step::Times => eprintln!("pass 1: kernel times"),
        Step::Pass { number, of, counters } => super::show_pass(number, of, counters),
        Step::Multiplexed(passes) => eprintln!("one run, with {passes} passes in turn"),
        Step::FailedOutput(output) => eprint!("{output}"),
    }
}
