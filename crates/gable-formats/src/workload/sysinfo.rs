//! `sysinfo.csv`: the machine and its GPU, in every generation's spelling.

use std::path::Path;

use gable_model::spreadsheet::unguarded;

use super::Error;
use crate::delimited::{Table, number, same_name, text};

/// The numeric fields, which become specifications: each under its current name, then older ones.
pub(super) const SPECS: &[&[&str]] = &[
    &["se_per_gpu", "numSE"],
    &["sa_per_se"],
    &["cu_per_gpu", "numCU"],
    &["simd_per_cu", "numSIMD"],
    &["wave_size"],
    &["max_waves_per_cu"],
    &["workgroup_max_size", "maxWorkgroupSize"],
    &["gpu_l1", "L1"],
    &["gpu_l2", "L2"],
    &["gpu_memory"],
    &["max_sclk", "sclk"],
    &["max_mclk", "mclk"],
    &["cur_sclk"],
    &["cur_mclk"],
    &["l2_banks"],
    &["total_l2_chan"],
    &["lds_banks_per_cu", "LDSBanks"],
    &["sqc_per_gpu", "numSQC"],
    &["pipes_per_gpu"],
    &["num_xcd"],
    &["num_gl1c"],
    &["num_memory_channels", "num_hbm_channels"],
    &["hbm_bw"],
];

/// The other fields, likewise.
const TEXTS: &[&[&str]] = &[
    &["workload_name"],
    &["hostname"],
    &["cpu_model", "host_cpu"],
    &["linux_distro", "host_distro"],
    &["linux_kernel_version", "host_kernel"],
    &["rocm_version", "host_rocmver"],
    &["timestamp", "date"],
    &["gpu_arch", "gpu_soc"],
    &["gpu_series"],
    &["gpu_model", "name"],
    &["gpu_chip_id", "chip_id"],
    &["compute_partition"],
    &["memory_partition"],
];

/// The current name of a field, if it is one that gable knows.
pub(super) fn current_name(written: &str) -> Option<&'static str> {
    let mut fields = SPECS.iter().chain(TEXTS);
    fields.find(|names| names.iter().any(|name| same_name(name, written))).map(|names| names[0])
}

pub(super) fn is_spec(name: &str) -> bool {
    SPECS.iter().any(|names| names[0] == name)
}

/// The fields under their current names, in the file's order. Unknown values are empty.
pub(super) fn read(path: &Path) -> Result<Vec<(String, String)>, Error> {
    let table = Table::open(path, &["gpu_arch", "gpu_soc"])?;
    let header = table.header().clone();
    let mut first = None;
    table.for_each_row(|row| {
        first.get_or_insert_with(|| match row.split(&header) {
            Ok(fields) => Ok(fields.into_iter().map(<[u8]>::to_vec).collect::<Vec<_>>()),
            Err(damage) => Err(format!("line {} {damage}", row.line)),
        });
    })?;
    let values = first.unwrap_or_else(|| Err("line 2 is missing: it has only a header".into()));
    let values = values.map_err(|why| Error::invalid(path, format!("{why}; restore the file")))?;

    let is_first_generation = header.find(&["gpu_soc"]).is_some();
    let field = |(written, value): (&String, Vec<u8>)| {
        let name = match current_name(written) {
            Some("l2_banks") if is_first_generation => "total_l2_chan".to_owned(),
            Some(name) => name.to_owned(),
            None => written.to_ascii_lowercase(),
        };
        let is_numeric = is_spec(&name) || name == "gpu_chip_id";
        let value = match (number(&value, header.delimiter), number(&value, b',')) {
            (Some(number), _) if is_numeric => number.to_string(),
            (None, Some(_)) if is_numeric => format!("{} (ambiguous)", text(&value)),
            _ => unguarded(&text(&value)).trim().to_owned(),
        };
        let is_unknown =
            ["NA", "N/A", "None", "nan"].iter().any(|no| no.eq_ignore_ascii_case(&value));
        (name, if is_unknown { String::new() } else { value })
    };
    Ok(header.names.iter().zip(values).map(field).collect())
}
