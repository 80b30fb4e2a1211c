//! `gable profile`: collects the counters of a program's kernels, and analyzes them.

mod amd;
mod backend;
mod counters;
mod cpu;
mod directory;
mod flags;
mod nvidia;
mod old_flags;
mod plan;
mod roof;
mod sets;

use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use gable_collect::launch::{Outcome, Program};
use gable_collect::nvidia::NvidiaError;
use gable_collect::output_directory;
use gable_collect::profile::Request;
use gable_report::analysis as views;

pub use backend::Backend;
pub use counters::CounterFlags;
pub use flags::Flags;

use crate::shims::Dialect;
use crate::{output, usage_error};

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

/// Does what the flags say. After running a program, it returns that program's exit status.
pub fn run(mut flags: Flags, dialect: Dialect) -> anyhow::Result<ExitCode> {
    flags.check(dialect)?;
    flags.counters.as_omniperf = dialect == Dialect::Omniperf;
    let request = flags.request(dialect)?;
    if let Some(arch) = &flags.plan {
        plan::print(arch, &backend::plan(arch, &flags.counters.on(arch)?)?, flags.format)?;
    } else if flags.bench_only {
        roof::bench_only(&flags, dialect, &find_backend(&flags, dialect, None)?)?;
    } else if !list(&flags)? {
        if flags.command.is_empty() {
            return Err(usage_error("name a program after `--`, as in: gable profile -- ./app"));
        }
        let program = Program::find(&flags.command)?;
        return profile(
            &flags,
            dialect,
            &program,
            &find_backend(&flags, dialect, Some(&program))?,
            request,
        );
    }
    Ok(ExitCode::SUCCESS)
}

/// `program` is the one to be profiled, if any.
fn find_backend(
    flags: &Flags,
    dialect: Dialect,
    program: Option<&Program>,
) -> anyhow::Result<Backend> {
    let mut found = flags.cpu().map_or_else(Backend::find, Backend::cpu);
    if program.is_some() && flags.falls_back_to_cpu(dialect) {
        found = found.and_then(|backend| backend.with_tools(program));
    }
    let backend = match found {
        Err(error) if flags.falls_back_to_cpu(dialect) && flags.cpu().is_none() => {
            // A machine with a driver was most likely meant to have a GPU.
            if !matches!(error.downcast_ref(), Some(NvidiaError::NoDriver(_))) {
                eprintln!("note: no GPU can be profiled, so the CPU is: {error}");
            }
            Backend::cpu(cpu::Kernels::default())?
        }
        backend => backend?,
    };
    flags.gpu().map_or(Ok(()), |number| backend.check_number(number))?;
    Ok(backend)
}

/// Prints the listing that the flags ask for, if any.
fn list(flags: &Flags) -> anyhow::Result<bool> {
    let catalogue = |arch: &Option<String>| {
        let here = || {
            Some(
                find_backend(flags, Dialect::Gable, None).ok()?.likely(flags.gpu())?.1.arch.clone(),
            )
        };
        arch.clone().or_else(here).map(|arch| flags.counters.catalogue(&arch)).transpose()
    };
    let required = |arch| {
        catalogue(arch)?.ok_or_else(|| usage_error("name an architecture, such as gfx942 or sm_90"))
    };
    output::print(&match (&flags.list_sets, &flags.list_blocks, &flags.list_metrics) {
        (Some(arch), ..) => sets::list(catalogue(arch)?.as_ref()),
        (_, Some(arch), _) => views::block_list(&required(arch)?),
        (.., Some(arch)) => views::metric_list(&required(arch)?),
        _ => return Ok(false),
    })?;
    Ok(true)
}

fn profile(
    flags: &Flags,
    dialect: Dialect,
    program: &Program,
    backend: &Backend,
    mut request: Request,
) -> anyhow::Result<ExitCode> {
    let started = Instant::now();
    let device = backend.likely(request.selection.gpu).map(|(_, device)| device);
    // A mistyped block is better found before the first run than after it.
    device.map(|device| flags.counters.on(&device.arch)).transpose()?;
    let catalogue = device.map(|device| flags.counters.catalogue(&device.arch)).transpose()?;
    request.blocks = flags.counters.blocks(catalogue.as_ref());

    let directory = &directory::choose(flags, dialect, device).unwrap_or_default();
    let new_directories = Vec::from_iter(directory.ancestors().take_while(|it| !it.exists()));
    // A job script may always say --resume.
    request.resume &= directory.read_dir().is_ok_and(|mut entries| entries.next().is_some());
    // An earlier workload stays until there is one to replace it.
    output_directory::prepare(directory, flags.overwrite || request.resume, |_| false)?;
    let job = Job { program, directory, request: &request, counters: &flags.counters };
    let collected = backend.collect(&job);
    if !matches!(collected, Ok(Collected::Workload { .. })) {
        new_directories.into_iter().for_each(|empty| drop(std::fs::remove_dir(empty)));
    }
    match collected? {
        Collected::Workload { outcome, gpu } => {
            if outcome.status.success() && !outcome.interrupted {
                roof::complete(flags, dialect, backend, (directory, gpu))?;
            }
            if let Some(page) = &flags.html {
                crate::analyze::write_page(directory, page, &flags.roofline)?;
                eprintln!("saved {}", page.display());
            }
            let seconds = started.elapsed().as_secs_f64();
            eprintln!("saved {} in {seconds:.1} s\n", directory.display());
            crate::analyze::print_recorded(directory, flags.closing())?;
            Ok(outcome.exit_code())
        }
        Collected::ProgramFailed(outcome, error) => {
            eprintln!("error: {error}");
            Ok(outcome.exit_code())
        }
        Collected::NoGpuWork(error) if flags.falls_back_to_cpu(dialect) => {
            eprintln!("note: {error}; `--device cpu` saves this run");
            profile(flags, dialect, program, &Backend::cpu(cpu::Kernels::default())?, request)
        }
        Collected::NoGpuWork(error) => Err(error),
    }
}

/// The run for times is pass 1.
fn show_pass(number: usize, of: usize, counters: usize) {
    let ending = if counters == 1 { "" } else { "s" };
    eprintln!("pass {number} of {of}: {counters} counter{ending}");
}
