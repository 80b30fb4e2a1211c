//! Tests on small recordings that are written here, and on other people's.

mod corpus;
mod damage;
mod machine;
mod passes;
mod rocprofv3;

use std::path::Path;
use std::sync::Mutex;

use gable_model::{Dispatch, Warning, WarningKind, Workload};
use tempfile::TempDir;

use super::{Error, OpenOptions, open};

const SYSINFO: &str = "\
gpu_arch,gpu_model,cu_per_gpu,se_per_gpu,simd_per_cu,wave_size,max_waves_per_cu,gpu_l1,gpu_l2,\
max_sclk,max_mclk,total_l2_chan,lds_banks_per_cu,sqc_per_gpu,pipes_per_gpu,num_memory_channels
gfx90a,MI210,104,8,4,64,32,16,8192,1700,1600,32,32,56,4,32
";
/// The columns that every counter file here starts with.
const LAUNCH: &str = "Dispatch_ID,Kernel_Name,Grid_Size,Start_Timestamp,End_Timestamp";

/// A directory with these files, and a `sysinfo.csv` unless they replace it.
fn directory(files: &[(&str, &str)]) -> TempDir {
    let directory = TempDir::new().unwrap();
    for (name, text) in [("sysinfo.csv", SYSINFO)].iter().chain(files) {
        let path = directory.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    directory
}

fn wide(counters: &str, rows: &[&str]) -> String {
    format!("{LAUNCH},{counters}\n{}\n", rows.join("\n"))
}

fn long(rows: &[&str]) -> String {
    wide("Counter_Name,Counter_Value", rows)
}

fn upstream_times() -> OpenOptions {
    OpenOptions { upstream_times: true, ..OpenOptions::default() }
}

/// A workload with everything read.
struct Scanned {
    workload: Workload,
    dispatches: Vec<Dispatch>,
    columns: Vec<Vec<f64>>,
    warnings: Vec<Warning>,
}

fn scan(files: &[(&str, &str)]) -> Scanned {
    scan_path(directory(files).path(), &OpenOptions::default())
}

fn scan_path(path: &Path, options: &OpenOptions) -> Scanned {
    let workload = open(path, options).unwrap();
    let wanted = Vec::from_iter(0..workload.source.columns().len());
    let batches = Mutex::new(Vec::new());
    let found = workload.source.scan(&wanted, &|batch| batches.lock().unwrap().push(batch.clone()));
    let warnings = [workload.warnings.clone(), found.unwrap()].concat();
    let mut batches = batches.into_inner().unwrap();
    batches.sort_by_key(|batch| batch.index);
    assert!(batches.iter().map(|batch| batch.index).eq(0..batches.len()));
    assert_eq!(workload.source.progress(), 1.0);
    let column = |&at: &usize| batches.iter().flat_map(|batch| batch.column(at)).copied().collect();
    let dispatches = batches.iter().flat_map(|batch| batch.dispatches.clone()).collect();
    Scanned { workload, dispatches, columns: wanted.iter().map(column).collect(), warnings }
}

fn refusal(path: &Path, options: &OpenOptions) -> String {
    open(path, options).err().as_ref().map(Error::to_string).expect("it should be refused")
}

impl Scanned {
    fn values(&self, name: &str) -> &[f64] {
        let position = self.workload.source.columns().iter().position(|known| known == name);
        &self.columns[position.unwrap_or_else(|| panic!("no column {name}"))]
    }

    /// A column's values between spaces, with `?` for unknown.
    fn show(&self, name: &str) -> String {
        let values: Vec<_> = self.values(name).iter().map(f64::to_string).collect();
        values.join(" ").replace("NaN", "?")
    }

    #[track_caller]
    fn assert_warns(&self, kind: WarningKind, text: &str) {
        let matches = |warning: &Warning| warning.kind == kind && warning.message.contains(text);
        assert!(self.warnings.iter().any(matches), "no {kind:?} {text:?} in {:#?}", self.warnings);
    }
}
