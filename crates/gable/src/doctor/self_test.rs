//! `gable doctor --self-test`: profiles a kernel whose work is known, and checks the counts.

use std::io;
use std::ops::RangeInclusive;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, bail};
use gable_collect::ceilings::KNOWN_KERNEL;
use gable_collect::launch::Program;
use gable_collect::profile::{Collected, Job, Request};
use gable_formats::counter_table;
use gable_metrics::{Blocks, Value};
use gable_model::{Device, KernelPattern};

use super::line;
use crate::analyze::input::InputFlags;
use crate::profile::{Backend, CounterFlags, show};

/// Page tables, code and whatever else uses the device add a little traffic.
const EXCESS_TRAFFIC: f64 = 1.05;

/// Fails unless every count is right.
pub fn run(named: Option<u32>) -> anyhow::Result<ExitCode> {
    let backend = Backend::find()?;
    named.map_or(Ok(()), |number| backend.check_number(number))?;
    let (gpu, device) = backend.likely(named).context("the driver lists no GPU to test")?;
    let command = KNOWN_KERNEL.command(&device.arch, backend.runtime_number(gpu)?)?;
    let mut request = Request::default();
    request.selection.filter.kernels = vec![KernelPattern::text(KNOWN_KERNEL.name)];
    let program = Program::find(&command)?;
    let directory = tempfile::tempdir()?;
    let counters = &|arch: &str| Ok(CounterFlags::default().on(arch)?);
    let job = Job {
        program: &program,
        directory: directory.path(),
        request: &request,
        counters,
        progress: &show,
    };
    if let Collected::ProgramFailed(_, error) | Collected::NoGpuWork(error) =
        backend.collect(&job)?
    {
        return Err(anyhow::Error::from_boxed(error).context("the test's kernel did not run"));
    }
    if check(directory.path(), device)? {
        return Ok(ExitCode::SUCCESS);
    }
    bail!("the self-test failed; its workload is kept in {}", directory.keep().display())
}

/// Prints a line for each check, and returns whether all passed.
fn check(directory: &Path, device: &Device) -> anyhow::Result<bool> {
    let input = InputFlags::default();
    let opened = input.open(directory)?;
    let analysis = opened.analyze(&input.settings(&opened.catalogue, Blocks::none())?)?;
    let mut passed = opened.workload.warnings.is_empty();
    for warning in &opened.workload.warnings {
        line("FAILED", "collection", warning)?;
    }
    let spec = |name| device.specs.get(name).copied();
    let l2_bytes = spec("gpu_l2").unwrap_or(0.0) * 1024.0 * spec("num_xcd").unwrap_or(1.0);
    let [items, flops, bytes] =
        [KNOWN_KERNEL.work_items, KNOWN_KERNEL.flops, KNOWN_KERNEL.bytes].map(|count| count as f64);
    passed &= compare("launches", Ok(analysis.dispatches.len() as f64), 1.0..=1.0)?;
    passed &= compare("work-items", analysis.quantities.get("work_items"), items..=items)?;
    for (subject, quantity, expected) in [
        ("FP64 FLOPs", "vector_flops_fp64", flops..=flops),
        // The last writes are still in L2 when the kernel ends.
        ("DRAM bytes", "dram_bytes", bytes - l2_bytes..=bytes * EXCESS_TRAFFIC),
        ("occupancy, %", "occupancy", 1.0..=100.0),
    ] {
        if opened.catalogue.counters_of(quantity).is_empty() {
            line("skipped", subject, format_args!("{} has no counters for it", device.arch))?;
        } else {
            passed &= compare(subject, analysis.quantities.get(quantity), expected)?;
        }
    }
    if let Some((channels, total)) = l2_requests(directory)? {
        passed &= compare("L2 channels", Ok(channels), total..=total)?;
    }
    Ok(passed)
}

fn compare(subject: &str, found: Value, expected: RangeInclusive<f64>) -> io::Result<bool> {
    let is_right = found.as_ref().is_ok_and(|value| expected.contains(value));
    let found = found.map_or_else(|reason| format!("unknown ({reason})"), |it| format!("{it:.0}"));
    let expected = match expected.into_inner() {
        (low, high) if low == high => format!("{low:.0}"),
        (low, high) => format!("{low:.0} to {high:.0}"),
    };
    let state = if is_right { "ok" } else { "FAILED" };
    line(state, subject, format_args!("{found}, expected {expected}")).map(|()| is_right)
}

/// On AMD, the requests of all L2 channels, and their total as the same pass gave it.
fn l2_requests(directory: &Path) -> anyhow::Result<Option<(f64, f64)>> {
    let mut table = csv::Reader::from_path(directory.join(counter_table::FILE_NAME))?;
    let names = table.headers()?.clone();
    let row = table.records().next().transpose()?.unwrap_or_default();
    let sum = |start: &str| {
        let fields = names.iter().zip(&row).filter(|(name, _)| name.starts_with(start));
        fields.filter_map(|(_, field)| field.parse::<f64>().ok()).reduce(|a, b| a + b)
    };
    Ok(sum("TCC_REQ[").zip(sum("TCC_REQ_sum")))
}
