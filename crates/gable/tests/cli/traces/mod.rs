//! `report`, `convert`, `query` and the `rocpd` name.

mod corpus;
mod facts;
mod files;
mod foreign;
mod otf2;
pub mod perfetto;
mod rocpd;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

use crate::{gable, stdout_of};

pub const ODD_NAME: &str = "=k<\"a\", b>\n</script>\u{1b}[2J";

fn report<P: AsRef<OsStr>>(paths: impl IntoIterator<Item = P>) -> Value {
    let text = stdout_of(gable().args(["report", "--format", "json"]).args(paths));
    serde_json::from_str(&text).unwrap()
}

/// The rows of a query, each an object.
fn query(path: &Path, sql: &str) -> Value {
    let text = stdout_of(gable().args(["query", "--format", "json"]).arg(path).arg(sql));
    serde_json::from_str(&text).unwrap()
}

/// Converts into a new directory, with the flags in `flags`.
fn convert(path: &Path, flags: &str) -> TempDir {
    let output = TempDir::new().unwrap();
    stdout_of(gable().arg("convert").arg(path).arg("-d").arg(output.path()).args(flags.split(' ')));
    output
}

/// The sum of a field over a list of a report.
fn sum(list: &Value, field: &str) -> u64 {
    list.as_array().unwrap().iter().map(|row| row[field].as_u64().unwrap()).sum()
}

/// Writes the CSV files of a small run, and returns their directory.
///
/// Inside the range `loop`, calls 1 to 4 launch graphs: the odd ones run `first` and [`ODD_NAME`],
/// the even ones `first` alone. Call 5 launches `plain`. Each kernel lasts 100 ns.
pub fn example(directory: &Path, pid: u32) -> PathBuf {
    let odd = ODD_NAME.replace('"', "\"\"");
    let mut kernels = "Kind,Agent_Id,Stream_Id,Thread_Id,Dispatch_Id,Kernel_Name,Correlation_Id,\
                       Start_Timestamp,End_Timestamp\n"
        .to_owned();
    let mut calls =
        "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp\n"
            .to_owned();
    let markers = format!("{calls}MARKER_CORE_RANGE_API,loop,{pid},{pid},9,1000,4900\n");
    for call in 1..=5 {
        let start = call * 1000;
        let function = if call == 5 { "hipLaunchKernel" } else { "hipGraphLaunch" };
        calls +=
            &format!("HIP_RUNTIME_API_EXT,{function},{pid},{pid},{call},{start},{}\n", start + 200);
        let names = match call {
            5 => vec!["plain"],
            1 | 3 => vec!["first", &odd],
            _ => vec!["first"],
        };
        for (node, name) in (0..).zip(names) {
            // The second node starts before the first, and overlaps it.
            let dispatch = call * 2 + node;
            let start = start + 400 - node * 50;
            kernels += &format!(
                "KERNEL_DISPATCH,Agent 1,3,{pid},{dispatch},\"{name}\",{call},{start},{}\n",
                start + 100
            );
        }
    }
    fs::create_dir_all(directory).unwrap();
    for (name, text) in [("kernel", kernels), ("hip_api", calls), ("marker_api", markers)] {
        fs::write(directory.join(format!("{pid}_{name}_trace.csv")), text).unwrap();
    }
    directory.to_owned()
}
