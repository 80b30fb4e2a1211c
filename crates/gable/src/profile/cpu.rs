//! `profile` on the CPU.

use anyhow::Context;
use clap::ValueEnum;
use gable_collect::output_directory;
use gable_collect::profile::{Counters, Feature, Plan, is_workload_file};
use gable_cpu::{CpuError, Machine, Settings, Step};

use super::{Collected, Job, tell};

/// What `--cpu-kernels` chooses.
#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Kernels {
    /// Kokkos kernels, ROCTx and NVTX ranges and OpenMP regions or, without any, hot functions
    #[default]
    Regions,
    /// OpenMP regions, also those inside ranges
    Openmp,
    /// Hot functions
    Functions,
}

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
    let kernels = match kernels {
        Kernels::Regions => gable_cpu::Kernels::Regions,
        Kernels::Openmp => gable_cpu::Kernels::OpenMp,
        Kernels::Functions => gable_cpu::Kernels::Functions,
    };
    let counters = &job.counters.on(gable_cpu::ARCH)?.all();
    let runs_once = request.multiplexing.is_some();
    let settings =
        Settings { kernels, selection: &request.selection, counters, runs_once, progress: &show };
    let profile = match gable_cpu::profile(program, machine, &settings) {
        Err(error @ CpuError::ProgramFailed(outcome)) => {
            return Ok(Collected::ProgramFailed(outcome, error.into()));
        }
        profile => profile?,
    };
    let outcome = profile.outcome;
    let mpi = profile.mpi;
    output_directory::prepare(directory, true, is_workload_file)?;
    profile
        .write(directory, &request.blocks)
        .with_context(|| format!("cannot write to {}", directory.display()))?;
    Ok(Collected::Workload { outcome, gpu: 0, mpi })
}

fn show(step: Step<'_>) {
    match step {
        Step::Pass { number, purpose } => tell(format!("pass {number}, on the CPU: {purpose}")),
        Step::OnlyRun => tell("one run, on the CPU: times, counts and estimates of traffic"),
        Step::FailedOutput(output) => eprint!("{output}"),
    }
}
