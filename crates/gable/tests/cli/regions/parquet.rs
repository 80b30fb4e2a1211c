//! The Parquet tables, as DuckDB reads them.

use std::fs;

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

    let manual = fs::read_to_string(project_root().join("docs/parquet.md")).unwrap();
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
