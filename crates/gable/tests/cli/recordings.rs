//! Every reading verb opens every recording, and shows what it holds.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;

use crate::usage::Desk;

fn json(desk: &Desk, line: &str) -> Value {
    serde_json::from_str(&desk.stdout(&format!("{line} -f json"))).unwrap()
}

/// The calls and the nanoseconds of each name.
fn times(rows: &Value) -> BTreeMap<String, (u64, u64)> {
    let row = |row: &Value| {
        let total_ns = row["total_ns"].as_f64().unwrap().round() as u64;
        (row["name"].as_str().unwrap().to_owned(), (row["calls"].as_u64().unwrap(), total_ns))
    };
    rows.as_array().unwrap().iter().map(row).collect()
}

#[test]
fn the_verbs_agree_on_the_calls_and_times_of_a_trace_and_of_a_profile() {
    let desk = Desk::new();
    let sql =
        "'SELECT name, count(*) AS calls, sum(duration) AS total_ns FROM kernels GROUP BY name'";
    for path in ["run", "h100"] {
        let analyzed = times(&json(&desk, &format!("analyze {path}"))["kernels"]);
        assert!(analyzed.len() >= 3);
        assert_eq!(times(&json(&desk, &format!("report {path}"))["kernels"]), analyzed);
        assert_eq!(times(&json(&desk, &format!("query {path} {sql}"))), analyzed);
        desk.stdout(&format!("convert {path} -f rocpd pftrace csv parquet -d {path}.out"));
        let converted = json(&desk, &format!("analyze {path}.out/out_results.db"));
        assert_eq!(times(&converted["kernels"]), analyzed);
    }
}

#[test]
fn a_trace_is_analyzed_for_its_times_and_says_how_to_get_verdicts() {
    let desk = Desk::new();
    for format in ["text", "markdown"] {
        let shown = desk.stdout(&format!("analyze run -f {format}"));
        assert!(shown.contains("first") && shown.contains("no verdicts"), "{shown}");
        assert!(shown.contains("gable profile"), "{shown}");
    }
    let kernels = &json(&desk, "analyze run -k plain")["kernels"];
    assert_eq!(times(kernels), [("plain".to_owned(), (1, 100))].into());
    assert!(kernels[0]["verdict"]["limiter"].is_null());
    assert!(desk.stdout("analyze run -f csv").contains("0.1.0,first"));
    assert!(desk.stdout("analyze -p run -p h100 --list-stats").contains("plain"));
    assert!(desk.stderr("analyze run -b sol", 0).contains("no metric tables"));
    for flags in ["--html page.html", "--explain 2.1.0", "--save-dfs tables"] {
        assert!(desk.stderr(&format!("analyze run {flags}"), 1).contains("gable profile"));
    }
    assert!(desk.stderr("analyze run -k none", 1).contains("no kernel"));
}

#[test]
fn a_profile_is_compared_with_its_own_trace() {
    let desk = Desk::new();
    desk.stdout("convert h100 -f rocpd -d traced");
    let told = desk.stderr("compare h100 traced --fail-above 1", 0);
    assert!(told.contains("a trace is compared with a profile"), "{told}");
}

#[test]
fn a_later_format_is_refused_by_its_version() {
    let desk = Desk::new();
    let later = desk.0.path().join("later");
    fs::create_dir(&later).unwrap();
    for file in fs::read_dir(desk.0.path().join("h100")).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), later.join(file.file_name())).unwrap();
    }
    let mut manifest: Value =
        serde_json::from_slice(&fs::read(later.join("gable.json")).unwrap()).unwrap();
    manifest["format_version"] = 99.into();
    fs::write(later.join("gable.json"), manifest.to_string()).unwrap();
    for line in [
        "analyze later",
        "report later",
        "compare h100 later",
        "convert later -f csv",
        "query later 'SELECT 1'",
    ] {
        let refusal = desk.stderr(line, 1);
        assert!(refusal.contains("99"), "{line}\n{refusal}");
    }
}
