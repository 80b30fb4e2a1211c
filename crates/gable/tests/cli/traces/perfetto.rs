//! Our Perfetto files, in Perfetto's own trace processor.

use std::fs;
use std::path::Path;
use std::process::Command;

use gable_testkit::{prerequisite, program, shared};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{ODD_NAME, convert, example};
use crate::stdout_of;

const PROBLEMS: &str = "SELECT name FROM stats WHERE value > 0 AND severity != 'info'";

/// The rows of the queries on the Perfetto file of a trace.
pub fn processed(trace: &Path, queries: &[&str]) -> Option<Vec<Value>> {
    processed_file(&convert(trace, "-f pftrace").path().join("out_results.pftrace"), queries)
}

/// The rows of the queries on a Perfetto file.
pub fn processed_file(file: &Path, queries: &[&str]) -> Option<Vec<Value>> {
    let python = program("python3")?;
    let _node = program("node")?;
    let tool = shared("tools/perfetto_query.py")?;
    let check =
        "import importlib.util as u; assert u.find_spec('perfetto') and u.find_spec('viztracer')";
    let found = Command::new(&python).args(["-c", check]).output().unwrap().status.success();
    prerequisite("Python's perfetto or viztracer", found.then_some(()))?;
    let text = stdout_of(Command::new(python).arg(tool).arg(file).args(queries));
    Some(text.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
}

#[test]
fn each_call_has_an_arrow_to_each_of_its_kernels() {
    let scratch = TempDir::new().unwrap();
    let trace = example(&example(scratch.path(), 500), 600);
    let arrows = "SELECT p.pid, a.name AS call, count(*) AS n FROM flow
                  JOIN thread_slice a ON a.id = slice_out JOIN process_slice b ON b.id = slice_in
                  JOIN process p ON p.upid = a.upid AND p.upid = b.upid
                  WHERE extract_arg(a.arg_set_id, 'debug.corr_id') = extract_arg(b.arg_set_id, 'debug.corr_id')
                  GROUP BY 1, 2";
    let nodes = "SELECT name, sum(dur) AS ns FROM slice WHERE extract_arg(arg_set_id, 'debug.graph_node_id') = 1";
    let queries = ["INCLUDE PERFETTO MODULE slices.with_context", PROBLEMS, arrows, nodes];
    let Some(rows) = processed(&trace, &queries) else { return };
    let expected = json!([
        {"pid": 500, "call": "hipGraphLaunch", "n": 6},
        {"pid": 500, "call": "hipLaunchKernel", "n": 1},
        {"pid": 600, "call": "hipGraphLaunch", "n": 6},
        {"pid": 600, "call": "hipLaunchKernel", "n": 1},
        {"name": ODD_NAME, "ns": 400},
    ]);
    assert_eq!(Value::from(rows), expected);
}

#[test]
fn ranges_that_nest_touch_and_overlap_keep_their_times() {
    let spans = prop::collection::vec((1000..1200u64, 0..25u64, 1..3u32), 600);
    let spans = spans.new_tree(&mut TestRunner::new(gable_testkit::seeded(1))).unwrap().current();
    let mut text = "Domain,Function,Thread_Id,Start_Timestamp,End_Timestamp\n".to_owned();
    let mut expected = Vec::new();
    for (at, (start, ns, thread)) in spans.into_iter().enumerate() {
        text += &format!("MARKER_CORE_API,r{at:03},{thread},{start},{}\n", start + ns);
        expected.push(json!({"name": format!("r{at:03}"), "ts": start, "dur": ns}));
    }
    let scratch = TempDir::new().unwrap();
    fs::write(scratch.path().join("marker_api_trace.csv"), text).unwrap();
    let queries = [PROBLEMS, "SELECT name, ts, dur FROM slice ORDER BY name"];
    let Some(rows) = processed(scratch.path(), &queries) else { return };
    assert_eq!(rows, expected);
}

#[test]
fn a_recorded_graph_keeps_its_kernels_and_their_time() {
    let Some(path) = shared("corpus/traces/v3-graph-gfx1151/prefill_kernel_trace.csv") else {
        return;
    };
    let sql = "SELECT count(*) AS n, count(DISTINCT name) AS names, sum(dur) AS ns FROM slice";
    let Some(rows) = processed(&path, &[PROBLEMS, sql]) else { return };
    assert_eq!(rows, [json!({"n": 1128, "names": 27, "ns": 66066571})]);
}
