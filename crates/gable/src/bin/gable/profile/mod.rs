//! `gable profile`: counts what a program's kernels do, and prints their verdicts.

mod attach;
mod counters;
mod flags;
mod lines;
mod plan;
mod results;

use std::process::ExitCode;
use std::time::Instant;

use gable::analysis::views;
use gable::document::ColumnKind::{Number, Text};
use gable::document::{Cell, Document, significant};
use gable::job;
use gable::profile::{self, DeviceChoice, Settings};

pub use flags::{Flags, parse_dispatches};

use crate::errors::usage_error;
use crate::output;

/// Does what the flags say. After running a program, it returns that program's exit status.
pub fn run(flags: &Flags, settings: Settings) -> anyhow::Result<ExitCode> {
    if let Some(pid) = flags.pid {
        return attach::run(pid, flags, &settings);
    } else if let Some(arch) = &flags.plan {
        plan::print(arch, &profile::plan(arch, &settings.counters)?, flags.format)?;
    } else if flags.bench_only {
        print_ceilings(&settings)?;
    } else if let Some(listing) = listing(flags, &settings)? {
        output::print(&listing)?;
    } else if flags.command.is_empty() {
        return Err(usage_error("name a program after `--`, as in: gable profile -- ./app"));
    } else {
        return record(flags, &settings);
    }
    Ok(ExitCode::SUCCESS)
}

fn record(flags: &Flags, settings: &Settings) -> anyhow::Result<ExitCode> {
    let started = Instant::now();
    let profiled = gable::profile(&gable::program(&flags.command)?, settings, &output::progress())?;
    if let Some(directory) = profiled.directory.filter(|_| job::is_first_rank()) {
        if let Some(page) = settings.page.as_ref().filter(|page| page.exists()) {
            eprintln!("saved {}", page.display());
        }
        let seconds = started.elapsed().as_secs_f64();
        let whole = profiled.job_directory.map(|job| {
            format!(
                ". This is rank 0 alone; for the whole job, run `gable analyze {}`",
                job.display()
            )
        });
        eprintln!("saved {} in {seconds:.1} s{}\n", directory.display(), whole.unwrap_or_default());
        match results::print(flags, &directory) {
            // A launcher would end the other ranks if this one failed.
            Err(error) if settings.runs_as_rank() && job::rank_among_peers().is_some() => {
                output::warn_that(&format!("rank 0: {error:#}"));
            }
            printed => printed?,
        }
    }
    Ok(profiled.outcome.exit_code())
}

/// The listing that the flags ask for, if any.
fn listing(flags: &Flags, settings: &Settings) -> anyhow::Result<Option<Document>> {
    // A listing needs no GPU, so the CPU's will do.
    let device = match settings.device {
        DeviceChoice::AllGpus => DeviceChoice::Automatic,
        named => named,
    };
    let catalogue = |arch: &Option<String>| {
        let here = || profile::likely_architecture(device, &output::progress());
        arch.clone().or_else(here).map(|arch| settings.counters.catalogue(&arch)).transpose()
    };
    let required = |arch| {
        catalogue(arch)?.ok_or_else(|| usage_error("name an architecture, such as gfx942 or sm_90"))
    };
    Ok(match (&flags.list_sets, &flags.list_blocks, &flags.list_metrics) {
        (Some(arch), ..) => Some(profile::set_list(catalogue(arch)?.as_ref())),
        (_, Some(arch), _) => Some(views::block_list(&required(arch)?)),
        (.., Some(arch)) => Some(views::metric_list(&required(arch)?)),
        _ => None,
    })
}

/// `--bench-only`
fn print_ceilings(settings: &Settings) -> anyhow::Result<()> {
    let measured = profile::measure_ceilings(settings, &output::progress())?;
    output::warn(&measured.warnings);
    if !job::is_first_rank() {
        return Ok(());
    }
    if let Some(file) = &measured.file {
        eprintln!("saved {}", file.display());
    }
    let rows = measured.ceilings.iter().map(|ceiling| {
        let unit = match &ceiling.name {
            name if name.ends_with("Bw") => "GB/s",
            name if name.ends_with("Flops") => "GFLOP/s",
            _ => "GOP/s",
        };
        vec![
            Cell::text(&ceiling.name),
            Cell::text(significant(ceiling.best)),
            Cell::text(significant(ceiling.median)),
            Cell::text(unit),
        ]
    });
    let mut document = Document::default();
    document.heading(1, format!("Ceilings of {}", measured.device.model));
    let columns = [
        Text.titled("Ceiling"),
        Number.titled("Best"),
        Number.titled("Median"),
        Text.titled("Unit"),
    ];
    document.table(columns, rows);
    Ok(output::print(&document)?)
}
