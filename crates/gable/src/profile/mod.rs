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
mod rank;
mod roof;
mod sets;

use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use gable_collect::launch::Program;
use gable_collect::nvidia::NvidiaError;
use gable_collect::output_directory;
use gable_collect::profile::{Collected, Job, Request, Step};
use gable_formats::workload::rank_directories;
use gable_model::Device;

use gable_report::analysis as views;
use gable_wire::job;

pub use backend::Backend;
pub use counters::CounterFlags;
pub use flags::Flags;
use rank::{Rank, tell};

use crate::shims::Dialect;
use crate::{output, usage_error};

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
        let guarded = job::rank_among_peers().filter(|_| request.is_rank);
        let attempt = || {
            let backend = find_backend(&flags, dialect, Some(&program))?;
            profile(&flags, dialect, &program, &backend, request)
        };
        return match guarded {
            Some(rank) => rank::see_through(rank, &program, attempt),
            None => attempt(),
        };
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
                tell(format!("note: no GPU can be profiled, so the CPU is: {error}"));
            }
            Backend::cpu(gable_cpu::Kernels::Regions)?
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
    let device = backend.likely(request.selection.gpu()).map(|(_, device)| device);
    // A mistyped block is better found before the first run than after it.
    device.map(|device| flags.counters.on(&device.arch)).transpose()?;
    let catalogue = device.map(|device| flags.counters.catalogue(&device.arch)).transpose()?;
    request.blocks = flags.counters.blocks(catalogue.as_ref());

    let directory = &directory::choose(flags, dialect, device).unwrap_or_default();
    let new_directories = Vec::from_iter(directory.ancestors().take_while(|it| !it.exists()));
    let earlier_ranks = if flags.overwrite { rank_directories(directory) } else { Vec::new() };
    let rank = prepare(flags, dialect, device, &mut request)?;
    if request.is_rank {
        tell(
            "note: an MPI rank cannot run twice, so this is the only run; if the program does not use MPI, --rerun measures better",
        );
    }
    // Until the programs start, the ranks leave their devices alone.
    let early = rank.as_ref().and_then(|_| roof::measure_early(flags, dialect, backend));
    let counters = &|arch: &str| Ok(flags.counters.on(arch)?);
    let job = Job { program, directory, request: &request, counters, progress: &show };
    let collected = backend.collect(&job);
    let falls_back = flags.falls_back_to_cpu(dialect) && !request.is_rank;
    match (&collected, &rank) {
        (Ok(Collected::Workload { .. }), _) => {}
        (Err(error), Some(rank)) if request.is_rank => rank.give_up(&format!("{error:#}")),
        (Ok(Collected::ProgramFailed(_, error) | Collected::NoGpuWork(error)), Some(rank))
            if request.is_rank =>
        {
            rank.give_up(&error.to_string())
        }
        _ => new_directories.into_iter().for_each(|empty| drop(std::fs::remove_dir(empty))),
    }
    match collected? {
        Collected::Workload { outcome, gpu, mpi } => {
            rank::remove_workloads(
                earlier_ranks.iter().filter(|it| it.path.parent() == Some(directory)),
            )?;
            let is_whole = outcome.early_end().is_none();
            let doubts = match is_whole || early.is_some() {
                true => roof::complete(flags, dialect, backend, (directory, gpu), early)?,
                false => Vec::new(),
            };
            match &rank {
                Some(rank) => rank.finish(outcome, mpi, doubts)?,
                None => output::warn(&doubts),
            }
            if is_whole {
                roof::draw(flags, dialect, (directory, gpu))?;
            }
            conclude(flags, directory, rank.as_ref(), started)?;
            Ok(outcome.exit_code())
        }
        Collected::ProgramFailed(outcome, error) => {
            let whose = job::rank_among_peers().map(|rank| format!("rank {rank}: "));
            eprintln!("error: {}{error}", whose.unwrap_or_default());
            Ok(outcome.exit_code())
        }
        Collected::NoGpuWork(error) if falls_back => {
            tell(format!("note: {error}; `--device cpu` saves this run"));
            profile(flags, dialect, program, &Backend::cpu(gable_cpu::Kernels::Regions)?, request)
        }
        Collected::NoGpuWork(error) if request.is_rank => {
            Err(anyhow::anyhow!("{error}; `--device cpu` profiles its work on the CPU"))
        }
        Collected::NoGpuWork(error) => Err(anyhow::Error::from_boxed(error)),
    }
}

/// Makes the directory ready. Gives this process as a rank, if it is one of several.
fn prepare(
    flags: &Flags,
    dialect: Dialect,
    device: Option<&Device>,
    request: &mut Request,
) -> anyhow::Result<Option<Rank>> {
    let directory = directory::choose(flags, dialect, device).unwrap_or_default();
    let of_rank = |rank| directory::of_rank(flags, dialect, device, Some(rank)).unwrap_or_default();
    let rank = job::rank_among_peers().map(|rank| Rank::new(rank, of_rank));
    match &rank {
        Some(rank) if flags.overwrite => rank.remove_strangers(of_rank)?,
        Some(rank) if !request.resume => rank.check_is_alone(of_rank)?,
        _ => {}
    }
    // A job script may always say --resume.
    request.resume &= directory.read_dir().is_ok_and(|mut entries| entries.next().is_some());
    // An earlier workload stays until there is one to replace it.
    output_directory::prepare(&directory, flags.overwrite || request.resume, |_| false)?;
    rank.iter().filter(|_| request.is_rank).try_for_each(Rank::begin)?;
    Ok(rank)
}

/// Says where the workload is, and what it shows.
fn conclude(
    flags: &Flags,
    directory: &Path,
    rank: Option<&Rank>,
    started: Instant,
) -> anyhow::Result<()> {
    if let Some(page) = &flags.html {
        crate::analyze::write_page(directory, page, &flags.roofline)?;
        eprintln!("saved {}", page.display());
    }
    if !rank::is_first() {
        return Ok(());
    }
    let seconds = started.elapsed().as_secs_f64();
    let whole = rank.map(|rank| {
        format!(
            ". This is rank 0 alone; for the whole job, run `gable analyze {}`",
            rank.home.display()
        )
    });
    eprintln!("saved {} in {seconds:.1} s{}\n", directory.display(), whole.unwrap_or_default());
    crate::analyze::print_recorded(directory, flags.closing())
}

/// Prints the news of a backend.
pub fn show(step: Step<'_>) {
    match step {
        Step::FailedOutput(output) => eprint!("{output}"),
        news => tell(news),
    }
}
