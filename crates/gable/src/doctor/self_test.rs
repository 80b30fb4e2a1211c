//! The self-test, which profiles a kernel whose work is known, and checks the counts.

use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Context, bail};
use gable_collect::ceilings::KNOWN_KERNEL;
use gable_collect::launch::Program;
use gable_collect::profile::{Collected, Job, Request};
use gable_formats::counter_table;
use gable_metrics::Value;
use gable_model::{Device, KernelPattern};

use super::check::{Check, Listener, State};
use crate::profile::{Backend, CounterChoice, forward};
use crate::progress::Progress;
use crate::recording::Recording;
use crate::{analysis, worker};

/// Page tables, code and whatever else uses the device add a little traffic.
const EXCESS_TRAFFIC: f64 = 1.05;

/// Profiles a kernel whose work is known, on the GPU that is `named` or that a program would take.
/// It fails unless every count is right, and needs [`run_if_worker`](crate::run_if_worker).
pub fn self_test(
    named: Option<u32>,
    tell: Listener<'_>,
    progress: &Progress,
) -> anyhow::Result<()> {
    worker::require("the self-test")?;
    let backend = Backend::find()?;
    named.map_or(Ok(()), |number| backend.check_number(number))?;
    let (gpu, device) = backend.likely(named).context("the driver lists no GPU to test")?;
    let command = KNOWN_KERNEL.command(&device.arch, backend.runtime_number(gpu)?)?;
    // The kernel is launched once, so each pass takes a run.
    let mut request = Request { multiplexing: None, ..Request::default() };
    request.selection.filter.kernels = vec![KernelPattern::text(KNOWN_KERNEL.name)];
    let program = Program::find(&command)?;
    let directory = tempfile::tempdir()?;
    let counters = &|arch: &str| Ok(CounterChoice::default().on(arch)?);
    let job = Job {
        program: &program,
        attachment: None,
        directory: directory.path(),
        request: &request,
        counters,
        progress: &|step| forward(step, progress),
    };
    if let Collected::ProgramFailed(_, error) | Collected::NoGpuWork(error) =
        backend.collect(&job)?
    {
        return Err(anyhow::Error::from_boxed(error).context("the test's kernel did not run"));
    }
    if check(directory.path(), device, tell)? {
        return Ok(());
    }
    bail!("the self-test failed; its workload is kept in {}", directory.keep().display())
}

/// Whether all checks passed.
fn check(directory: &Path, device: &Device, tell: Listener<'_>) -> anyhow::Result<bool> {
    let recording = Recording::open(directory)?;
    let analyzer = recording.analyzer()?;
    let analysis = analyzer.analyze(&analysis::Settings::default())?;
    let mut passed = true;
    let mut note = |check: Check| {
        passed &= check.state != State::Failed;
        tell(check);
    };
    for warning in &analyzer.workload().warnings {
        note(Check::new(State::Failed, "collection", warning));
    }
    let spec = |name| device.specs.get(name).copied();
    let l2_bytes = spec("gpu_l2").unwrap_or(0.0) * 1024.0 * spec("num_xcd").unwrap_or(1.0);
    let items = KNOWN_KERNEL.work_items as f64;
    let flops = KNOWN_KERNEL.flops as f64;
    let bytes = KNOWN_KERNEL.bytes as f64;
    note(compare("launches", Ok(analysis.dispatches.len() as f64), 1.0..=1.0));
    note(compare("work-items", analysis.quantities.get("work_items"), items..=items));
    for (subject, quantity, expected) in [
        ("FP64 FLOPs", "vector_flops_fp64", flops..=flops),
        // The last writes are still in L2 when the kernel ends.
        ("DRAM bytes", "dram_bytes", bytes - l2_bytes..=bytes * EXCESS_TRAFFIC),
        ("occupancy, %", "occupancy", 1.0..=100.0),
    ] {
        if analyzer.catalogue().counters_of(quantity).is_empty() {
            note(Check::new(
                State::Skipped,
                subject,
                format!("{} has no counters for it", device.arch),
            ));
        } else {
            note(compare(subject, analysis.quantities.get(quantity), expected));
        }
    }
    if let Some((channels, total)) = l2_requests(directory)? {
        note(compare("L2 channels", Ok(channels), total..=total));
    }
    Ok(passed)
}

fn compare(subject: &str, found: Value, expected: RangeInclusive<f64>) -> Check {
    let is_right = found.as_ref().is_ok_and(|value| expected.contains(value));
    let found = found.map_or_else(|reason| format!("unknown ({reason})"), |it| format!("{it:.0}"));
    let expected = match expected.into_inner() {
        (low, high) if low == high => format!("{low:.0}"),
        (low, high) => format!("{low:.0} to {high:.0}"),
    };
    let state = if is_right { State::Ok } else { State::Failed };
    Check::new(state, subject, format!("{found}, expected {expected}"))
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
