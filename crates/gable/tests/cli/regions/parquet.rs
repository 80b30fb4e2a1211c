//! The Parquet tables, as DuckDB reads them.

use std::fs;
use std::path::Path;

use gable_testkit::{project_root, shared};
use serde_json::{Value, json};

use super::{Scratch, python_with, said};
use crate::stdout_of;

const SCRIPT: &str = "import duckdb, json, sys
print(json.dumps([duckdb.sql(query).fetchall() for query in sys.argv[1:]], default=str))";

/// The rows of each query.
fn duckdb(scratch: &Scratch, queries: &[impl AsRef<str>]) -> Option<Value> {
    let mut python = python_with("duckdb")?;
    python.current_dir(scratch.path(".")).args(["-c", SCRIPT]);
    Some(stdout_of(python.args(queries.iter().map(AsRef::as_ref))).parse().unwrap())
}

/// The tables in `tables` must give the totals of the report.
#[track_caller]
fn assert_totals(scratch: &Scratch, report: &Value) {
    let lists = [
        ("kernels", "kernels"),
        ("regions", "regions"),
        ("copies", "copies"),
        ("calls", "api_calls"),
    ];
    let mut queries = Vec::from(lists.map(|(table, _)| {
        format!(
            "SELECT name, count(*), sum(duration_ns) FROM 'tables/{table}/*.parquet' GROUP BY 1"
        )
    }));
    queries.push(
        "SELECT count(*) FROM 'tables/samples/*.parquet' WHERE ends_with(stack, name)".into(),
    );
    let Some(found) = duckdb(scratch, &queries) else { return };
    let texts = |rows: &Value, row: fn(&Value) -> Value| {
        super::sorted(rows.as_array().unwrap().iter().map(|at| row(at).to_string()).collect())
    };
    for (place, (_, list)) in lists.into_iter().enumerate() {
        let expected =
            texts(&report[list], |row| json!([row["name"], row["calls"], row["total_ns"]]));
        assert_eq!(texts(&found[place], Value::clone), expected, "{list}");
    }
    let functions = report["hot_functions"].as_array().unwrap().iter();
    let samples: u64 = functions.map(|function| function["self_samples"].as_u64().unwrap()).sum();
    assert_eq!(found[4][0][0], samples);
}

#[test]
fn ranks_convert_apart_and_the_manuals_queries_find_the_straggler() {
    let Some(job) = super::ranks::straggler() else { return };
    let scratch = &job.scratch;
    said(&mut job.mpirun(4, "./gable sample --backend builtin -F 100 -d out", ""), Some(0));
    for rank in 0..4 {
        let line = format!("convert out/rank{rank}_results.db -f parquet -d tables");
        said(&mut scratch.gable(&line), Some(0));
    }
    let tables = ["calls", "copies", "counters", "kernels", "regions", "samples"];
    assert_eq!(scratch.names_in("tables"), tables);
    assert_eq!(
        scratch.names_in("tables/regions"),
        [0, 1, 2, 3].map(|at| format!("rank{at}.parquet"))
    );
    assert_totals(scratch, &scratch.report());
    let refusal = said(&mut scratch.gable("convert out -f parquet -d tables"), Some(1));
    assert!(refusal.err.contains("--overwrite"));

    let manual = fs::read_to_string(project_root().join("docs/scripting.md")).unwrap();
    let blocks = manual.split("```sql\n").skip(1).map(|block| block.split("```").next().unwrap());
    let mut queries: Vec<_> = blocks.map(String::from).collect();
    let worked = queries.len();
    queries.extend(tables.map(|table| format!("DESCRIBE 'tables/{table}/*.parquet'")));
    let Some(found) = duckdb(scratch, &queries) else { return };
    // The slowest rank in `solve`, and the rank that spends least time in MPI.
    assert_eq!(
        (&found[1][0][0], &found[1][0][4], &found[2][0][0]),
        (&"solve".into(), &2.into(), &2.into())
    );
    for column in found.as_array().unwrap()[worked..].iter().flat_map(|at| at.as_array().unwrap()) {
        assert!(manual.contains(&format!("`{}`", column[0].as_str().unwrap())), "{column}");
    }
}

#[test]
fn real_gpu_traces_give_the_totals_of_the_report() {
    let h100 = project_root().join("crates/gable/tests/trace_recordings/graphs-h100");
    let amd = ["v3-graph-gfx1151", "v3-counters-gfx950"]
        .map(|name| shared(&format!("corpus/traces/{name}")));
    for trace in amd.into_iter().flatten().chain([h100]) {
        let scratch = Scratch::new();
        said(scratch.gable("convert -d tables --format=parquet --").arg(&trace), Some(0));
        let report = said(scratch.gable("report -f json").arg(&trace), Some(0)).out;
        assert_totals(&scratch, &report.parse().unwrap());
    }
}

/// The tables of a counter workload must give the totals of `analyze`.
#[track_caller]
pub(super) fn assert_workload_totals(
    scratch: &Scratch,
    workload: &Path,
    more: &[&str],
) -> Option<Vec<Value>> {
    said(scratch.gable("convert -d tables --format=parquet --").arg(workload), Some(0));
    let analysis = said(scratch.gable("analyze --format json").arg(workload), Some(0)).out;
    let analysis: Value = analysis.parse().unwrap();
    let totals =
        "SELECT name, sum(calls), sum(duration_ns) FROM 'tables/kernels/*.parquet' GROUP BY 1";
    let found = duckdb(scratch, &[&[totals], more].concat())?;
    let kernels = analysis["kernels"].as_array().unwrap();
    let rows = found[0].as_array().unwrap();
    assert_eq!(rows.len(), kernels.len());
    for kernel in kernels {
        let row = rows.iter().find(|row| row[0] == kernel["name"]).unwrap();
        // A median of passes may end in half a nanosecond.
        let [calls, ns, total_ns] =
            [&row[1], &row[2], &kernel["total_ns"]].map(|at| at.as_f64().unwrap());
        assert!(
            row[1] == kernel["calls"] && (ns - total_ns).abs() <= calls / 2.0,
            "{row} {kernel}"
        );
    }
    Some(found.as_array().unwrap()[1..].to_vec())
}

#[test]
fn counter_workloads_give_the_totals_of_analyze() {
    let scratch = Scratch::new();
    let reads =
        "SELECT sum(value) FROM 'tables/counters/*.parquet' WHERE counter = 'dram__bytes_read.sum'";
    let unknown =
        "SELECT count(rank), count(pid), count(start_ns) FROM 'tables/kernels/out.parquet'";
    let rows = crate::nvidia::rows(&crate::nvidia::example());
    let bytes: f64 =
        rows.iter().map(|row| row["dram__bytes_read.sum"].parse::<f64>().unwrap()).sum();
    if let Some(found) =
        assert_workload_totals(&scratch, &crate::nvidia::example(), &[reads, unknown])
    {
        assert_eq!(found, [json!([[bytes]]), json!([[0, 0, rows.len()]])]);
    }
    for (flags, code, cause) in [("parquet", 1, "--overwrite"), ("csv", 0, "a profile's counters")]
    {
        let mut again = scratch.gable(&format!("convert -d tables --format={flags} --"));
        assert!(said(again.arg(crate::nvidia::example()), Some(code)).err.contains(cause));
    }
    if let Some(omniperf) = shared("corpus/formats/1.x-rocblas_gemm4096-mi200") {
        assert_workload_totals(&Scratch::new(), &omniperf, &[]);
    }
}
