//! Every reading verb opens every recording, and shows what it holds.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::nvidia::StandIn;
use crate::traces::example;
use crate::usage::Desk;
use crate::{gable, stdout_of};

fn json(desk: &Desk, line: &str) -> Value {
    serde_json::from_str(&desk.stdout(&format!("{line} -f json"))).unwrap()
}

/// The calls and the nanoseconds of each name.
fn times(rows: &Value) -> BTreeMap<String, (u64, Option<u64>)> {
    let row = |row: &Value| {
        let total_ns = row["total_ns"].as_f64().map(|ns| ns.round() as u64);
        (row["name"].as_str().unwrap().to_owned(), (row["calls"].as_u64().unwrap(), total_ns))
    };
    rows.as_array().unwrap().iter().map(row).collect()
}

fn said(verb: &str, arguments: &[&OsStr]) -> Value {
    serde_json::from_str(&stdout_of(gable().args([verb, "-f", "json"]).args(arguments))).unwrap()
}

/// Checks that the five reading verbs give each kernel the same calls and time.
#[track_caller]
pub fn assert_verbs_agree(recording: &Path) {
    let path = recording.as_os_str();
    let analyzed = times(&said("analyze", &[path])["kernels"]);
    assert!(!analyzed.is_empty());
    assert_eq!(times(&said("report", &[path])["kernels"]), analyzed, "report");
    let sql =
        "SELECT name, sum(calls) AS calls, sum(duration) AS total_ns FROM launches GROUP BY 1";
    assert_eq!(times(&said("query", &[path, sql.as_ref()])), analyzed, "query");
    let compared = said("compare", &[path, path]);
    let changes = compared["comparisons"][0]["kernels"].as_array().unwrap();
    let bases = Value::from_iter(changes.iter().map(|change| change["base"].clone()));
    assert_eq!(times(&bases), analyzed, "compare");
    let out = tempfile::tempdir().unwrap();
    let formats = ["-f", "rocpd", "pftrace", "csv", "parquet"];
    stdout_of(gable().arg("convert").arg(path).arg("-d").arg(out.path()).args(formats));
    let converted = said("analyze", &[out.path().join("out_results.db").as_ref()]);
    assert_eq!(times(&converted["kernels"]), analyzed, "convert");
}

#[test]
fn the_verbs_agree_on_the_calls_and_times_of_a_trace_and_of_a_profile() {
    let desk = Desk::new();
    for name in ["run", "h100"] {
        assert_verbs_agree(&desk.0.path().join(name));
    }
}

#[test]
fn the_verbs_agree_on_a_new_profile_of_several_runs_and_of_one() {
    for flags in [&["--rerun"][..], &[]] {
        let machine = StandIn::new();
        let mut profile = machine.gable();
        profile.args(["profile", "-p", "out", "--no-roof"]).args(flags);
        stdout_of(profile.args(["--", "sh", "-c", "./app all all; ./app all all"]));
        assert_verbs_agree(&machine.path("out"));
    }
}

#[test]
fn two_profiles_do_not_share_parquet_tables() {
    let desk = Desk::new();
    desk.copy_profile("other");
    let refusal = desk.stderr("convert h100 other -f parquet -d tables", 2);
    assert!(refusal.contains("other would replace those of h100"), "{refusal}");
    assert!(!desk.0.path().join("tables").exists());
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
    assert_eq!(times(kernels), [("plain".to_owned(), (1, Some(100)))].into());
    assert!(kernels[0]["verdict"]["limiter"].is_null());
    assert!(desk.stdout("analyze run -f csv").contains("0.1.0,first"));
    assert!(desk.stdout("analyze -p run -p h100 --list-stats").contains("plain"));
    assert!(desk.stderr("analyze run -b sol", 0).contains("no metric tables"));
    for flags in ["--explain 2.1.0", "--save-dfs tables"] {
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
    let later = desk.copy_profile("later");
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

/// A profile whose timeline is that of [`example`], with counters for the kernel `plain`.
fn profile(desk: &Desk, name: &str) -> PathBuf {
    let directory = desk.0.path().join(name);
    let timeline = directory.join("gable-timeline");
    gable_wire::Recording::create(&timeline, &[]).unwrap();
    example(&timeline.join("rocprofv3"), 7);
    let device = json!({"vendor": "nvidia", "arch": "sm_90", "model": "H100", "specs": {}});
    let manifest = json!({"format_version": 1, "gable_version": "0", "device": device,
        "command": ["./app"], "passes": [], "has_timeline": true});
    fs::write(directory.join("gable.json"), manifest.to_string()).unwrap();
    let table = "Dispatch_ID,Kernel_Name,GPU_ID,PID,TID,Launch_ID,Start_Timestamp,End_Timestamp,\
                 dram__bytes_read.sum,dram__bytes_write.sum\n0,plain,0,7,7,10,5400,5500,64,32\n";
    fs::write(directory.join("pmc_perf.csv"), table).unwrap();
    directory
}

#[test]
fn a_profile_shows_its_regions_and_the_bytes_of_its_launches() {
    let desk = Desk::new();
    profile(&desk, "both");
    assert_eq!(json(&desk, "report both")["regions"][0]["name"], "loop");
    let sql = "'SELECT name, dram_bytes FROM launches WHERE dram_bytes IS NOT NULL'";
    let rows = json(&desk, &format!("query both {sql}"));
    assert_eq!(rows[0]["name"], "plain");
    assert_eq!(rows[0]["dram_bytes"].as_f64(), Some(96.0));
    for other in ["both", "run"] {
        assert!(desk.stdout(&format!("compare both {other}")).contains("loop"), "{other}");
    }
    assert!(!desk.stdout("compare both both -k plain").contains("loop"));
}

#[test]
fn a_missing_part_is_named_and_the_other_is_shown() {
    let desk = Desk::new();
    fs::remove_file(profile(&desk, "timed").join("pmc_perf.csv")).unwrap();
    fs::remove_dir_all(profile(&desk, "counted").join("gable-timeline")).unwrap();
    for (path, named) in [("timed", "pmc_perf.csv"), ("counted", "timeline")] {
        for line in [
            format!("analyze {path}"),
            format!("report {path}"),
            format!("compare {path} {path}"),
            format!("query {path} 'SELECT name FROM kernels'"),
        ] {
            assert!(desk.stdout(&line).contains("plain"), "{line}");
            let told = desk.stderr(&line, 0);
            assert!(told.contains(named), "{line}\n{told}");
        }
        assert!(desk.stderr(&format!("convert {path} -f rocpd -d {path}.out"), 0).contains(named));
    }
}
