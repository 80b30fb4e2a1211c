//! The CSV of Nsight Compute: its page `raw`, with a row for each launch, and its page `details`,
//! with a row for each metric.

mod launches;
mod units;

use std::collections::BTreeMap;
use std::path::Path;

use gable_model::{Ceilings, Device, Vendor, Workload};

use super::error::Error;
use crate::delimited::{self, Table, number};
use crate::export_tool;
use launches::Launches;

const MARKS: [&str; 4] = ["Kernel Name", "ID", "Process ID", "Host Name"];
/// What formulas call each specification, the metric that has it, and the factor between them.
const SPECIFICATIONS: [(&str, &str, f64); 12] = [
    ("cu_per_gpu", "launch__sm_count", 1.0),
    ("cu_per_gpu", "device__attribute_multiprocessor_count", 1.0),
    // Nsight Compute holds the clocks below their top, so the roofs are those at its clocks.
    ("max_sclk", "gpc__cycles_elapsed.avg.per_second", 1e-6),
    ("max_mclk", "dram__cycles_elapsed.avg.per_second", 1e-6),
    ("memory_bus_bits", "device__attribute_global_memory_bus_width", 1.0),
    ("gpu_l2", "device__attribute_l2_cache_size", 1.0 / 1024.0),
    ("wave_size", "device__attribute_warp_size", 1.0),
    ("max_waves_per_cu", "device__attribute_max_warps_per_multiprocessor", 1.0),
    ("max_workgroups_per_cu", "device__attribute_max_blocks_per_multiprocessor", 1.0),
    ("registers_per_cu", "device__attribute_max_registers_per_multiprocessor", 1.0),
    ("lds_per_cu", "device__attribute_max_shared_memory_per_multiprocessor", 1.0),
    ("fp32_to_fp64_ratio", "device__attribute_single_to_double_precision_perf_ratio", 1.0),
];

fn table(path: &Path) -> Result<Table, delimited::Error> {
    /// What a program may print before it first uses the GPU.
    const MOST_LOGGED_ROWS: usize = 1000;
    Table::open_below(path, &MARKS[..1], MOST_LOGGED_ROWS)
}

fn is_report(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("ncu-rep"))
}

/// Whether a file is Nsight Compute's report or CSV.
pub(super) fn is_of_nsight(path: &Path) -> bool {
    let has_marks = |table: Table| MARKS.iter().all(|mark| table.header().find(&[mark]).is_some());
    path.is_file() && (is_report(path) || table(path).is_ok_and(has_marks))
}

pub(super) fn open(path: &Path) -> Result<Workload, Error> {
    let invalid = |problem| Error::Invalid { path: path.to_owned(), problem };
    let export = is_report(path).then(tempfile::NamedTempFile::new).transpose();
    let export = export.map_err(Error::io(path))?;
    if let Some(file) = &export {
        export_tool::nsight_compute(path, file.reopen().map_err(Error::io(path))?)
            .map_err(invalid)?;
    }
    let table = table(export.as_ref().map_or(path, |file| file.path()))?;
    let (launches, warnings) = Launches::read(table, path)?;
    let capability = launches.capability.as_deref().unwrap_or_default();
    let version = number(capability.as_bytes(), b',').ok_or_else(|| {
        invalid(format!(
            "its column CC has {capability:?}, not a version such as 9.0; export it again"
        ))
    })?;
    let known = |&(name, metric, factor): &(&str, &str, f64)| {
        Some((name.to_owned(), factor * launches.greatest(metric).filter(|&it| it > 0.0)?))
    };
    let device = Device {
        vendor: Vendor::Nvidia,
        arch: format!("sm_{:.0}", 10.0 * version),
        model: launches.model.clone().unwrap_or_else(|| "NVIDIA GPU".to_owned()),
        specs: BTreeMap::from_iter(SPECIFICATIONS.iter().filter_map(known)),
    };
    Ok(Workload {
        device,
        ceilings: Ceilings::new(),
        details: vec![("Recorded by".to_owned(), "Nsight Compute".to_owned())],
        recorded_blocks: Vec::new(),
        places: BTreeMap::new(),
        warnings,
        ranks: None,
        source: Box::new(launches),
    })
}
