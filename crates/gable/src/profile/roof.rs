//! The roofline's part in a profile: measuring ceilings, and drawing them.

use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use gable_collect::ceilings::{self, Cache, Measured, Step};
use gable_formats::manifest::Manifest;
use gable_model::{Device, Vendor, Warning, WarningKind};
use gable_report::ColumnKind::{Number, Text};
use gable_report::{Cell, Document};
use gable_wire::job;

use super::counters::counts_flops;
use super::rank::{self, tell};
use super::{Backend, Flags, directory};
use crate::analyze::roofline::write_pdfs;
use crate::output;
use crate::shims::Dialect;

fn show(step: Step<'_>) {
    match step {
        Step::Waiting => tell("waiting for another gable to measure this device's ceilings"),
        Step::Measuring { number: 1, of, .. } => tell(format!("measuring {of} ceilings")),
        Step::Measuring { .. } => {}
    }
}

fn measure(
    backend: &Backend,
    device: &Device,
    gpu: u32,
    cache: &Cache,
) -> anyhow::Result<Measured> {
    let measured = backend.ceilings(device, gpu, cache, &show)?;
    let cause = measured.failures.first().map_or("", |(_, cause)| cause);
    ensure!(!measured.ceilings.is_empty(), "no benchmark ran on the {}: {cause}", device.model);
    Ok(measured)
}

fn save(measured: &Measured, directory: &Path, gpu: u32) -> anyhow::Result<()> {
    let saved = std::fs::create_dir_all(directory).and_then(|()| measured.write(directory, gpu));
    saved.with_context(|| format!("cannot write to {}", directory.display()))
}

/// A device, and what came of measuring it.
pub struct Early(Device, anyhow::Result<Measured>);

fn wants_ceilings(flags: &Flags, dialect: Dialect, device: &Device) -> anyhow::Result<bool> {
    let catalogue = flags.counters.catalogue(&device.arch)?;
    // The old tools measure only where they can draw; gable's verdicts use bandwidths alone too.
    let is_useful = dialect == Dialect::Gable || counts_flops(&catalogue);
    // A CPU has no data sheet to fall back on.
    let is_wanted =
        device.vendor == Vendor::Cpu || flags.draws() || flags.counters.wants_roofline(&catalogue);
    Ok(!flags.no_roof && is_useful && is_wanted)
}

/// Measures the device that the program is likely to use, before it runs.
pub fn measure_early(flags: &Flags, dialect: Dialect, backend: &Backend) -> Option<Early> {
    let (gpu, device) = backend.likely(flags.gpu())?;
    let is_wanted = wants_ceilings(flags, dialect, device).ok()?;
    is_wanted.then(|| Early(device.clone(), measure(backend, device, gpu, &Cache::new(true))))
}

/// Adds ceilings to a workload whose kernels ran on `gpu`, if the flags want them. Gives the reasons
/// to doubt them.
pub fn complete(
    flags: &Flags,
    dialect: Dialect,
    backend: &Backend,
    (directory, gpu): (&Path, u32),
    early: Option<Early>,
) -> anyhow::Result<Vec<Warning>> {
    let Some(Manifest { device, .. }) = Manifest::read(directory)? else { return Ok(Vec::new()) };
    if !wants_ceilings(flags, dialect, &device)? {
        return Ok(Vec::new());
    }
    // Another kind of GPU would give the kernels the wrong roofs.
    let is_alike = |named: &u32| backend.devices().get(*named as usize) == Some(&&device);
    let gpu = flags.gpu().filter(is_alike).unwrap_or(gpu);
    let measured = match early {
        Some(Early(measured_device, measured)) if measured_device == device => measured,
        Some(_) => Err(anyhow!(
            "the program chose another kind of GPU than the first; name it with --device"
        )),
        None => measure(backend, &device, gpu, &Cache::new(true)),
    };
    let is_cpu = device.vendor == Vendor::Cpu;
    let doubt = |message| Warning::new(WarningKind::MissingData, message);
    Ok(match measured {
        Ok(measured) => {
            save(&measured, directory, gpu)?;
            let is_uncounted =
                is_cpu && job::rank_among_peers().is_some() && job::ranks_here().is_none();
            let alone = "the launcher does not say how many ranks share this machine, so the roofs are \
                         those of a rank that has it alone";
            measured
                .warnings()
                .into_iter()
                .chain(is_uncounted.then(|| doubt(alone.to_owned())))
                .collect()
        }
        Err(error) => {
            let roofs = if is_cpu { "unknown" } else { "the data sheet's" };
            vec![doubt(format!("no ceilings were measured, so roofs are {roofs}: {error:#}"))]
        }
    })
}

/// Adds the PDFs that the flags want.
pub fn draw(flags: &Flags, dialect: Dialect, (directory, gpu): (&Path, u32)) -> anyhow::Result<()> {
    if flags.draws() {
        let named = flags.gpu().or(Some(gpu).filter(|_| dialect == Dialect::RocprofCompute));
        write_pdfs(directory, &flags.roofline, named, flags.kernel_verbose)?;
    }
    Ok(())
}

/// `--bench-only`: measures afresh, prints the ceilings, and saves them if a directory is named.
pub fn bench_only(flags: &Flags, dialect: Dialect, backend: &Backend) -> anyhow::Result<()> {
    let (gpu, device) =
        backend.likely(flags.gpu()).context("the driver lists no GPU to measure")?;
    let directory = directory::choose(flags, dialect, Some(device));
    let file = directory.as_ref().map(|directory| directory.join(ceilings::FILE_NAME));
    if let Some(file) = file.as_ref().filter(|file| file.exists() && !flags.overwrite) {
        return Err(output::already_exists(file));
    }
    let measured = measure(backend, device, gpu, &Cache::new(false))?;
    output::warn(&measured.warnings());
    if let Some((directory, file)) = directory.zip(file) {
        save(&measured, &directory, gpu)?;
        tell(format!("saved {}", file.display()));
    }
    if !rank::is_first() {
        return Ok(());
    }
    let rows = measured.ceilings.iter().map(|ceiling| {
        let unit = match &ceiling.name {
            name if name.ends_with("Bw") => "GB/s",
            name if name.ends_with("Flops") => "GFLOP/s",
            _ => "GOP/s",
        };
        let rates = [ceiling.best, ceiling.median].map(gable_report::numbers::significant);
        [ceiling.name.clone()]
            .into_iter()
            .chain(rates)
            .chain([unit.into()])
            .map(Cell::text)
            .collect()
    });
    let mut document = Document::default();
    document.heading(1, format!("Ceilings of {}", device.model));
    let columns = [
        Text.titled("Ceiling"),
        Number.titled("Best"),
        Number.titled("Median"),
        Text.titled("Unit"),
    ];
    document.table(columns, rows);
    Ok(output::print(&document)?)
}
