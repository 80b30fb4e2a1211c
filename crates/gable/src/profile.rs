//! `gable profile`: collects the counters of a program's kernels, and analyzes them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Context;
use gable_collect::launch::Program;
use gable_collect::nvidia::{Machine, NvidiaError, Profile, Profiler, Step};
use gable_collect::output_directory;
use gable_metrics::Catalogue;
use gable_model::Device;

/// The flags of `gable profile`.
#[derive(clap::Args)]
pub struct Flags {
    /// Save the workload as workloads/NAME [default: the program's name]
    #[arg(short, long, value_parser = plain_name)]
    name: Option<String>,
    /// Save the workload in this directory instead
    #[arg(short, long, value_name = "DIR")]
    path: Option<PathBuf>,
    /// Count only what these panels, tables or metrics need, which takes fewer runs
    #[arg(short, long = "block", value_name = "ID", num_args = 1.., value_delimiter = ',')]
    blocks: Vec<String>,
    /// Replace the workload that the directory holds
    #[arg(long)]
    overwrite: bool,
    /// The program and its arguments. It runs several times
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

fn plain_name(name: &str) -> Result<String, &'static str> {
    let is_plain = Path::new(name).file_name().is_some_and(|last| last == name);
    if is_plain {
        Ok(name.into())
    } else {
        Err("it must be a plain name; give a directory with -p")
    }
}

/// Profiles the program, and returns its exit status.
pub fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    let started = Instant::now();
    let program = Program::find(&flags.command)?;
    let machine = Machine::find()?;
    // A mistyped block is better found before the first run than after it.
    counters(&machine.gpus[0].device, &flags.blocks)?;
    let profiler = Profiler::new(&program, &machine, &show)?;
    let directory = directory(&flags, &program);
    let is_new = !directory.exists();
    // An earlier workload stays until there is one to replace it.
    output_directory::prepare(&directory, flags.overwrite, |_| false)?;

    eprintln!("pass 1: kernel times");
    let mut profile = match profiler.time() {
        Ok(profile) => profile,
        Err(error) => {
            if is_new {
                let _ = std::fs::remove_dir(&directory);
            }
            let NvidiaError::ProgramFailed(outcome) = error else { return Err(error.into()) };
            eprintln!("error: {error}");
            return Ok(outcome.exit_code());
        }
    };
    let counters = counters(&profile.gpu().device, &flags.blocks)?;
    profiler.count(&mut profile, &counters);

    output_directory::prepare(&directory, true, Profile::owns)?;
    (profile.write(&directory, &flags.blocks))
        .with_context(|| format!("cannot write to {}", directory.display()))?;
    eprintln!("saved {} in {:.1} s\n", directory.display(), started.elapsed().as_secs_f64());
    crate::analyze::print_verdicts(&directory)?;
    Ok(profile.outcome().exit_code())
}

fn counters(device: &Device, blocks: &[String]) -> anyhow::Result<Vec<String>> {
    Ok(Catalogue::built_in(&device.arch)?.counters(blocks)?.into_iter().collect())
}

fn directory(flags: &Flags, program: &Program) -> PathBuf {
    let program_name = program.path().file_name().unwrap_or_default();
    let name = flags.name.as_ref().map_or(program_name, |name| name.as_ref());
    flags.path.clone().unwrap_or_else(|| Path::new("workloads").join(name))
}

fn show(step: Step<'_>) {
    match step {
        Step::Pass { number, of, counters: [_] } => eprintln!("pass {number} of {of}: 1 counter"),
        Step::Pass { number, of, counters } => {
            eprintln!("pass {number} of {of}: {} counters", counters.len());
        }
        Step::TensorCores => {
            eprintln!("kernels use tensor cores, whose operations take more passes")
        }
        Step::TakingTurns => eprintln!("processes share a GPU, so they take turns at its counters"),
        Step::FailedOutput(output) => eprint!("{output}"),
    }
}
