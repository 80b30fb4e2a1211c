//! What encloses each launch, and the kernel table of a trace without counters.

use std::fs;

use gable_formats::trace::Trace;
use gable_metrics::analysis::{Filter, KernelChoice, Times, of_times};
use gable_model::Ranges;
use gable_report::analysis::{Display, times_summary, write_times_json};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{gable, stdout_of};

const CALLS_HEADER: &str =
    "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp\n";

/// rocprofv3's files of a step whose kernels all run after it has ended.
fn trace(has_calls: bool) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    let write = |name: &str, header: &str, rows: &str| {
        fs::write(directory.path().join(format!("7_{name}.csv")), [header, rows].concat()).unwrap();
    };
    let ranges = "MARKER_CORE_RANGE_API,step,7,7,1,1000,2000\n\
                  MARKER_CORE_RANGE_API,forward,7,7,2,1100,1500\n\
                  MARKER_CORE_RANGE_API,later,7,7,3,2500,9000\n";
    write("marker_api_trace", CALLS_HEADER, ranges);
    let calls = "HIP_RUNTIME_API,hipLaunchKernel,7,7,4,1200,1210\n\
                 HIP_RUNTIME_API,hipLaunchKernel,7,7,5,1300,1310\n\
                 HIP_RUNTIME_API,hipLaunchKernel,7,7,6,1600,1610\n";
    if has_calls {
        write("hip_api_trace", CALLS_HEADER, calls);
    }
    let header = "Kind,Agent_Id,Queue_Id,Thread_Id,Dispatch_Id,Kernel_Id,Kernel_Name,\
                  Correlation_Id,Start_Timestamp,End_Timestamp\n";
    let kernels = "KERNEL_DISPATCH,Agent 1,1,7,1,1,gemm,4,3000,4000\n\
                   KERNEL_DISPATCH,Agent 1,1,7,2,1,gemm,5,4000,6000\n\
                   KERNEL_DISPATCH,Agent 1,1,7,3,2,relu,6,6000,7000\n";
    write("kernel_trace", header, kernels);
    directory
}

fn report(trace: &TempDir, format: &str) -> String {
    stdout_of(gable().arg("report").arg(trace.path()).args(["--format", format]))
}

/// The name, kernels and GPU time of each region, and how many kernels have no known context.
fn launched(trace: &TempDir) -> Value {
    let report: Value = serde_json::from_str(&report(trace, "json")).unwrap();
    let rows = report["region_tree"].as_array().unwrap().iter();
    let rows: Value = rows.map(|row| json!([row["name"], row["kernels"], row["gpu_ns"]])).collect();
    json!([rows, report["kernels_without_context"]])
}

#[test]
fn a_range_has_the_kernels_that_it_launched_and_not_those_that_ran_during_it() {
    let trace = trace(true);
    let rows = json!([["later", 0, 0], ["step", 3, 4000], ["forward", 2, 3000]]);
    assert_eq!(launched(&trace), json!([rows, 0]));
    let text = report(&trace, "text");
    let row = text.lines().find(|line| line.ends_with("│ forward")).expect(&text);
    assert!(text.contains("Kernels  GPU time  Region") && row.contains(" 2   3.00 µs"), "{text}");
}

#[test]
fn without_the_calls_a_ranges_kernels_are_unknown() {
    let trace = trace(false);
    let rows = json!([["later", null, null], ["step", null, null], ["forward", null, null]]);
    assert_eq!(launched(&trace), json!([rows, 3]));
    assert!(report(&trace, "text").contains("3 kernels count in no region"));
}

fn times(filter: Filter) -> Result<Times, String> {
    let directory = trace(true);
    let sources = Trace::open(&[directory.path()]).unwrap().sources;
    of_times(&sources, &filter).map_err(|error| error.to_string())
}

#[test]
fn a_trace_gives_the_kernel_table_and_says_why_it_has_no_verdicts() {
    let times = times(Filter::default()).unwrap();
    let text = gable_report::text::render(&times_summary(&times, &Display::default()), 200);
    assert!(text.contains("2 kernels, 3 dispatches") && text.contains("gable profile"), "{text}");
    let mut written = Vec::new();
    write_times_json(&mut written, &times).unwrap();
    let report: Value = serde_json::from_slice(&written).unwrap();
    let fields = ["name", "calls", "total_ns", "median_ns", "percent", "verdict"];
    let first = fields.map(|field| report["kernels"][0].get(field).unwrap());
    assert_eq!(json!(first), json!(["gemm", 2, 3000, 1500, 75, null]));
}

#[test]
fn filters_choose_among_a_traces_kernels_or_are_refused() {
    let selected = |filter| {
        let times = times(filter)?;
        let row = |kernel: &gable_metrics::analysis::Kernel| {
            format!("{} {} {};", kernel.rank, kernel.name, kernel.timing.calls)
        };
        Ok::<String, String>(times.selected().map(row).collect())
    };
    let kernel = |text| Filter { kernels: vec![KernelChoice::parse(text)], ..Filter::default() };
    let dispatches = |ids: &[u64]| Filter {
        dispatches: Ranges::from_iter(ids.iter().copied()),
        ..Filter::default()
    };
    assert_eq!(selected(kernel("1")).unwrap(), "1 relu 1;");
    assert_eq!(selected(kernel("^ge")).unwrap(), "0 gemm 2;");
    assert_eq!(selected(dispatches(&[1, 2])).unwrap(), "0 gemm 1;1 relu 1;");
    assert!(selected(kernel("conv")).unwrap_err().contains("no kernel's name"));
    assert!(selected(dispatches(&[0, 3])).unwrap_err().contains("has the id 3"));
    let other_gpu = Filter { gpus: vec![5], ..Filter::default() };
    assert!(selected(other_gpu).unwrap_err().contains("ran on GPU 5"));
}
