//! `profile` on AMD GPUs.

use std::time::Duration;

use anyhow::Context;
use gable_collect::amd::{AmdError, Hardware, Machine, Profiler};
use gable_collect::launch::Outcome;
use gable_collect::profile::{Collected, Counters, Job, Plan, Step};
use gable_formats::manifest::Manifest;

/// The passes that `counters` take on an architecture such as `gfx942`.
pub fn plan(arch: &str, counters: &Counters) -> anyhow::Result<Plan> {
    Ok(Hardware::of(arch)?.plan(counters))
}

/// Runs the program, and writes the workload.
pub fn collect(machine: &Machine, job: &Job<'_>) -> anyhow::Result<Collected> {
    profile(machine, job).or_else(|error| match error.downcast_ref() {
        Some(&AmdError::ProgramFailed(outcome)) => {
            Ok(Collected::ProgramFailed(outcome, error.into()))
        }
        Some(AmdError::NoKernel) => Ok(Collected::NoGpuWork(error.into())),
        _ => Err(error),
    })
}

fn profile(machine: &Machine, job: &Job<'_>) -> anyhow::Result<Collected> {
    let profiler = Profiler::new(job.program, machine, job.request, job.directory, job.progress)?;
    if let Some(manifest) = profiler.finished()? {
        return already_complete(machine, job, &manifest);
    }
    let profile = if let Some(how) = job.request.multiplexing {
        let gpu = machine.likely_gpu(job.request.selection.gpu()).context(
            "a profile of one run needs the GPU's kind before the run, and the driver lists none",
        )?;
        profiler.multiplex(how, &gpu.device, &counters(job, &gpu.device.arch)?)?
    } else {
        let timed = profiler.time()?;
        let counters = counters(job, &timed.gpu().device.arch)?;
        profiler.count(timed, &counters)?
    };
    Ok(Collected::Workload {
        outcome: profile.outcome(),
        gpu: profile.gpu().ordinal,
        mpi: profile.mpi,
    })
}

/// Lets a job that is started again after its end succeed.
fn already_complete(
    machine: &Machine,
    job: &Job<'_>,
    manifest: &Manifest,
) -> anyhow::Result<Collected> {
    let Manifest { device, passes, .. } = manifest;
    let planned = plan(&device.arch, &counters(job, &device.arch)?)?.passes;
    if !passes.iter().skip(1).map(|pass| &pass.counters).eq(&planned) {
        let cause = "it has other counters, or its first run failed".into();
        return Err(AmdError::CannotResume(job.directory.into(), cause).into());
    }
    (job.progress)(Step::AlreadyComplete);
    let gpu = machine.gpus.iter().find(|gpu| gpu.device == *device).map_or(0, |gpu| gpu.ordinal);
    Ok(Collected::Workload { outcome: Outcome::success(0, Duration::ZERO), gpu, mpi: None })
}

fn counters(job: &Job<'_>, arch: &str) -> anyhow::Result<Counters> {
    (job.counters)(arch).map_err(anyhow::Error::from_boxed)
}
