//! `gable profile`: collects the counters of a program's kernels, and analyzes them.

mod counters;
mod flags;
mod nvidia;
mod plan;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use gable_collect::launch::{Outcome, Program};
use gable_collect::output_directory;
use gable_collect::profile::Request;
use gable_model::Device;

use counters::CounterFlags;
pub use flags::Flags;

use crate::shims::Dialect;
use crate::usage_error;

/// What a backend is given.
pub struct Job<'a> {
    pub program: &'a Program,
    /// It exists. If it holds a workload, that is to be replaced once there is a new one, or, if
    /// the request says so, resumed.
    pub directory: &'a Path,
    pub request: &'a Request,
    /// Gives the counters, once the architecture is known.
    pub counters: &'a CounterFlags,
}

/// What came of a job. An error says why there is no workload.
pub enum Collected {
    /// The directory holds a workload, perhaps with passes missing.
    Workload {
        /// How the last run of the program ended.
        outcome: Outcome,
        /// A GPU that the kernels ran on.
        gpu: u32,
    },
    /// The program failed before its first kernel.
    ProgramFailed(Outcome, anyhow::Error),
    /// The program succeeded without using a GPU.
    NoGpuWork(anyhow::Error),
}

/// The kind of device that is profiled.
enum Backend {
    Nvidia(gable_collect::nvidia::Machine),
}

impl Backend {
    fn find() -> anyhow::Result<Self> {
        Ok(Self::Nvidia(gable_collect::nvidia::Machine::find()?))
    }

    /// By number. There is at least one.
    fn devices(&self) -> Vec<&Device> {
        match self {
            Self::Nvidia(machine) => machine.gpus.iter().map(|gpu| &gpu.device).collect(),
        }
    }

    fn collect(&self, job: &Job<'_>) -> anyhow::Result<Collected> {
        match self {
            Self::Nvidia(machine) => nvidia::collect(machine, job),
        }
    }
}

/// Profiles the program, and returns its exit status.
pub fn run(flags: Flags, dialect: Dialect) -> anyhow::Result<ExitCode> {
    let started = Instant::now();
    let request = flags.request(dialect)?;
    if let Some(arch) = &flags.plan {
        plan::print(arch, &nvidia::plan(arch, &flags.counters.on(arch)?)?, flags.format)?;
        return Ok(ExitCode::SUCCESS);
    }
    if flags.command.is_empty() {
        return Err(usage_error("name a program after `--`: gable profile -- ./app"));
    }
    let program = Program::find(&flags.command)?;
    let backend = Backend::find()?;
    // A mistyped block is better found before the first run than after it.
    flags.counters.on(&backend.devices()[0].arch)?;
    let directory = &directory(&flags, &program);
    let is_new = !directory.exists();
    // An earlier workload stays until there is one to replace it.
    output_directory::prepare(directory, flags.overwrite || request.resume, |_| false)?;

    let job = Job { program: &program, directory, request: &request, counters: &flags.counters };
    let collected = backend.collect(&job);
    if is_new && !matches!(collected, Ok(Collected::Workload { .. })) {
        let _ = std::fs::remove_dir(directory);
    }
    match collected? {
        Collected::Workload { outcome, gpu } => {
            let (model, seconds) = (&backend.devices()[gpu as usize].model, started.elapsed());
            let (directory_name, seconds) = (directory.display(), seconds.as_secs_f64());
            eprintln!("saved {directory_name} in {seconds:.1} s, from {model}\n");
            crate::analyze::print_verdicts(directory)?;
            Ok(outcome.exit_code())
        }
        Collected::ProgramFailed(outcome, error) => {
            eprintln!("error: {error}");
            Ok(outcome.exit_code())
        }
        Collected::NoGpuWork(error) => Err(error),
    }
}

fn directory(flags: &Flags, program: &Program) -> PathBuf {
    let program_name = program.path().file_name().unwrap_or_default();
    let name = flags.name.as_ref().map_or(program_name, |name| name.as_ref());
    flags.path.clone().unwrap_or_else(|| Path::new("workloads").join(name))
}

/// The run for times is pass 1.
fn show_pass(number: usize, of: usize, counters: usize) {
    let ending = if counters == 1 { "" } else { "s" };
    eprintln!("pass {number} of {of}: {counters} counter{ending}");
}
