//! `profile` on the CPU.

use anyhow::Context;
use gable_collect::profile::{self, Collected, Counters, Feature, Job, Plan};
use gable_cpu::{CpuError, Kernels, Machine, Settings, Step};

pub fn plan(counters: &Counters) -> Plan {
    Plan { passes: gable_cpu::passes(&counters.all()), ..Plan::default() }
}

/// Runs the program, and writes the workload.
pub fn collect(machine: &Machine, kernels: Kernels, job: &Job<'_>) -> anyhow::Result<Collected> {
    let Job { program, directory, request, .. } = job;
    request.allow_only(
        &[
            Feature::Kernels,
            Feature::Dispatches,
            Feature::Iterations,
            Feature::Top,
            Feature::Multiplexing,
        ],
        "the CPU",
    )?;
    let counters = &(job.counters)(gable_cpu::ARCH).map_err(anyhow::Error::from_boxed)?.all();
    let runs_once = request.multiplexing.is_some();
    if !runs_once {
        // Besides the passes with counters, one for times and perhaps one for the times of calls.
        let most = gable_cpu::passes(counters).len() + 2;
        (job.progress)(profile::Step::Note(&format!("the program will run up to {most} times")));
    }
    let settings = Settings {
        directory,
        kernels,
        selection: &request.selection,
        counters,
        runs_once,
        keeps_source: !request.omits_source,
        progress: &|step| show(job, step),
    };
    let mut profile = match gable_cpu::profile(program, machine, &settings) {
        Err(error @ CpuError::ProgramFailed(outcome)) => {
            return Ok(Collected::ProgramFailed(outcome, error.into()));
        }
        profile => profile?,
    };
    let outcome = profile.outcome;
    let mpi = profile.mpi;
    let code = std::mem::take(&mut profile.code);
    profile.write(directory, &request.blocks)?;
    job.save_code(&code).with_context(|| format!("cannot write into {}", directory.display()))?;
    Ok(Collected::Workload { outcome, gpu: 0, mpi })
}

fn show(job: &Job<'_>, step: Step<'_>) {
    let tell = |news: &str| (job.progress)(profile::Step::Note(news));
    match step {
        Step::Pass { number, purpose } => tell(&format!("pass {number}, on the CPU: {purpose}")),
        Step::OnlyRun => tell("one run, on the CPU: times, counts and estimates of traffic"),
        Step::FailedOutput(output) => (job.progress)(profile::Step::FailedOutput(output)),
    }
}
