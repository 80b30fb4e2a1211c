//! A launch's counters beside its time and its region, in SQL, Parquet and Perfetto.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use gable_formats::workload::OpenOptions;
use gable_formats::{Counters, Recording};

use gable_testkit::{prerequisite, program, shared};
use gable_wire::records::Process;
use gable_wire::{ProcessImage, StreamWriter};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::traces::perfetto::processed_file;
use crate::{gable, stderr_of, stdout_of};

const BY_REGION: &str = "SELECT region, region_path, sum(calls), sum(duration), sum(dram_bytes)
                         FROM launches GROUP BY 1, 2 ORDER BY 2";
const CALLS_HEADER: &str =
    "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp";
const KERNELS_HEADER: &str =
    "Agent_Id,Thread_Id,Dispatch_Id,Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp";

/// A profile of process 500, in whose timeline the range `step` holds the range `solve`.
fn profile(directory: &Path, device: Value, table: &str) -> PathBuf {
    let timeline = directory.join("gable-timeline");
    gable_wire::Recording::create(&timeline, &[]).unwrap();
    fs::create_dir(timeline.join("rocprofv3")).unwrap();
    let ranges = "MARKER_CORE_RANGE_API,step,500,500,8,1000,9000
                  MARKER_CORE_RANGE_API,solve,500,500,9,1500,4000";
    add_trace(directory, "marker_api", CALLS_HEADER, ranges);
    let manifest = json!({"format_version": 1, "gable_version": "0", "device": device,
        "command": ["./app"], "passes": [], "has_timeline": true});
    fs::write(directory.join("gable.json"), manifest.to_string()).unwrap();
    fs::write(directory.join("pmc_perf.csv"), lines(table)).unwrap();
    directory.to_owned()
}

fn add_trace(profile: &Path, name: &str, header: &str, rows: &str) {
    let path = profile.join(format!("gable-timeline/rocprofv3/500_{name}_trace.csv"));
    fs::write(path, lines(&format!("{header}\n{rows}"))).unwrap();
}

fn lines(text: &str) -> String {
    text.lines().map(|line| format!("{}\n", line.trim())).collect()
}

/// Launch 2 was counted in place of being timed, launch 3 lacks a counter, and launch 4 was not chosen.
fn gpu_profile(directory: &Path) -> PathBuf {
    let device = json!({"vendor": "nvidia", "arch": "sm_90", "model": "H100", "specs": {}});
    let table = "Dispatch_ID,Kernel_Name,GPU_ID,PID,TID,Launch_ID,Start_Timestamp,End_Timestamp,\
                     dram__bytes_read.sum,dram__bytes_write.sum
                 0,axpy,0,500,500,1,10000,10100,64,32
                 1,axpy,0,500,500,2,10100,10220,128,0
                 2,dot,0,500,500,3,11000,11300,256,";
    profile(directory, device, table);
    let calls = [2000, 3000, 5000, 9500].into_iter().zip(1..).map(|(start, id)| {
        format!("HIP_RUNTIME_API,hipLaunchKernel,500,500,{id},{start},{}\n", start + 100)
    });
    add_trace(directory, "hip_api", CALLS_HEADER, &calls.collect::<String>());
    let kernels =
        "1,500,1,axpy,1,10000,10100\n1,500,3,dot,3,11000,11300\n1,500,4,fill,4,12000,12050";
    add_trace(directory, "kernel", KERNELS_HEADER, kernels);
    directory.to_owned()
}

/// Two ranks, whose processes have the same id.
fn job(directory: &Path) -> PathBuf {
    for rank in 0..2 {
        let manifest = gpu_profile(&directory.join(rank.to_string())).join("gable.json");
        let mut fields: Value = fs::read_to_string(&manifest).unwrap().parse().unwrap();
        fields["job"] = json!({"rank": rank, "size": 2});
        fs::write(manifest, fields.to_string()).unwrap();
    }
    directory.to_owned()
}

/// One row stands for three calls, and one has lost its time.
fn cpu_profile(directory: &Path) -> PathBuf {
    let device = json!({"vendor": "cpu", "arch": "x86_64", "model": "Toy", "specs": {}});
    let table = "Dispatch_ID,Kernel_Name,GPU_ID,PID,TID,Launch_ID,Start_Timestamp,End_Timestamp,\
                     Calls,cpu__instructions,model__dram_read_bytes,model__dram_write_bytes
                 0,triad,0,500,500,1,2000,3000,3,9,1000,1
                 1,triad,0,500,500,2,5000,5500,1,9,64,64
                 2,norm,0,500,500,3,,,2,9,,";
    profile(directory, device, table)
}

fn recording(path: &Path) -> Recording {
    Recording::open(&[path], &OpenOptions::default()).unwrap()
}

/// The rows of a query, each an array, and the warnings.
fn queried(path: &Path, sql: &str) -> (Value, String) {
    let output = gable().args(["query", "-f", "csv"]).arg(path).arg(sql).output().unwrap();
    let warnings = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{warnings}");
    let value = |field: &str| match field {
        "" => Value::Null,
        _ => field.parse().unwrap_or_else(|_| field.into()),
    };
    let rows = csv::Reader::from_reader(&output.stdout[..]).into_records();
    (rows.map(|row| Value::from_iter(row.unwrap().iter().map(value))).collect(), warnings)
}

fn converting(path: &Path, format: &str, directory: &Path) -> Command {
    let mut command = gable();
    command.arg("convert").arg(path).arg("-d").arg(directory).args(["-f", format]);
    command
}

/// Converts, and gives the first file.
fn export(path: &Path, format: &str, directory: &Path) -> PathBuf {
    stdout_of(&mut converting(path, format, directory)).lines().next().unwrap().into()
}

fn gpu_regions() -> Value {
    json!([
        [null, null, 1, 50, null],
        ["step", "step", 1, 300, null],
        ["solve", "step/solve", 2, 220, 224]
    ])
}

#[test]
fn processes_that_had_one_id_in_turn_get_their_own_launches() {
    let scratch = TempDir::new().unwrap();
    let device = json!({"vendor": "nvidia", "arch": "sm_90", "model": "H100", "specs": {}});
    let table = "Dispatch_ID,Kernel_Name,GPU_ID,PID,TID,Launch_ID,Start_Timestamp,End_Timestamp,\
                     dram__bytes_read.sum
                 0,axpy,0,600,600,1,2500000000,2500000100,64
                 1,dot,0,600,600,1,3500000000,3500000100,128";
    let profile = profile(scratch.path(), device, table);
    let recording = gable_wire::Recording::open(&profile.join("gable-timeline")).unwrap();
    for (second, name) in (1..).zip(["shell", "first", "second"]) {
        let image = ProcessImage { start_ns: second * 1_000_000_000, pid: 600 };
        let mut stream = StreamWriter::create(&recording, image, 0).unwrap();
        let command = vec![stream.intern(name.as_bytes())];
        stream.write(&Process { parent_pid: 1, birth: second * 100, command });
    }
    let sql = "SELECT p.command, k.name, k.dispatch_id FROM kernels k JOIN processes p USING (guid)
               ORDER BY k.start";
    assert_eq!(queried(&profile, sql).0, json!([["first", "axpy", 1], ["second", "dot", 1]]));
}

#[test]
fn sql_gives_the_bytes_of_each_region_and_the_counters_of_each_launch() {
    let scratch = TempDir::new().unwrap();
    let profile = gpu_profile(&scratch.path().join("profile"));
    assert_eq!(queried(&profile, BY_REGION), (gpu_regions(), String::new()));
    let counters = "SELECT l.pid, l.tid, l.name, counter_name, counter_value
                    FROM launches l JOIN pmc_events USING (guid, dispatch_id) WHERE dispatch_id = 3";
    let expected = json!([[500, 500, "dot", "dram__bytes_read.sum", 256.0]]);
    assert_eq!(queried(&profile, counters).0, expected);

    let file = &export(&profile, "rocpd", scratch.path());
    assert_eq!(queried(file, BY_REGION).0, gpu_regions());
    assert_eq!(queried(file, counters).0, expected);
    assert!(matches!(recording(file).counters().unwrap(), Counters::Absent(_)));
}

#[test]
fn a_launch_without_a_kernel_finds_its_call_by_number_and_not_by_its_estimated_time() {
    let scratch = TempDir::new().unwrap();
    let profile = gpu_profile(scratch.path());
    let region = "SELECT region FROM launches WHERE dispatch_id = 2";
    assert_eq!(queried(&profile, region).0, json!([["solve"]]));
    // With two calls for one number, either could be its own.
    let calls = [(1, 2000), (2, 3000), (3, 4500), (4, 5000)].map(|(id, start)| {
        format!("HIP_RUNTIME_API,hipLaunchKernel,500,500,{id},{start},{}\n", start + 100)
    });
    add_trace(&profile, "hip_api", CALLS_HEADER, &calls.concat());
    add_trace(
        &profile,
        "kernel",
        KERNELS_HEADER,
        "1,500,1,axpy,1,10000,10100\n1,500,3,dot,4,11000,11300",
    );
    assert_eq!(queried(&profile, &region.replace("region", "count(region)")).0, json!([[0]]));
}

#[test]
fn a_plain_trace_has_regions_whoever_wrote_its_database() {
    let scratch = TempDir::new().unwrap();
    let trace = gpu_profile(scratch.path()).join("gable-timeline/rocprofv3");
    let expected = json!([
        [null, null, 1, 50, null],
        ["step", "step", 1, 300, null],
        ["solve", "step/solve", 1, 100, null]
    ]);
    assert_eq!(queried(&trace, BY_REGION).0, expected);
    let Counters::Absent(why) = recording(&trace).counters().unwrap() else { panic!() };
    assert!(why.message.contains("no counters"), "{why}");

    // Without what gable adds, it is as rocprofv3 writes it.
    let file = &export(&trace, "rocpd", &scratch.path().join("out"));
    let database = rusqlite::Connection::open(file).unwrap();
    let suffix = "SELECT value FROM rocpd_metadata WHERE tag = 'uuid'";
    let suffix: String = database.query_row(suffix, [], |row| row.get(0)).unwrap();
    let strip = format!(
        "DROP VIEW launches; DELETE FROM rocpd_metadata{suffix} WHERE tag GLOB 'gable*';
         UPDATE rocpd_event{suffix} SET extdata = '{{}}' WHERE extdata GLOB '*region*'"
    );
    database.execute_batch(&strip).unwrap();
    assert_eq!(queried(file, BY_REGION).0, expected);
}

#[test]
fn a_row_of_several_calls_counts_as_those_calls_everywhere() {
    let scratch = TempDir::new().unwrap();
    let profile = cpu_profile(&scratch.path().join("profile"));
    let timed =
        "SELECT region, calls, start, duration, dram_bytes FROM launches ORDER BY dispatch_id";
    let (rows, _) = queried(&profile, timed);
    assert_eq!(rows[0], json!(["solve", 3, 2000, 1000, 1001]));
    assert_eq!(rows[1], json!(["step", 1, 5000, 500, 128]));
    assert_eq!(rows[2], json!([null, 2, null, null, null]));

    let top = "SELECT name, total_calls, total_duration, average FROM top_kernels";
    let expected = json!([["triad", 4, 1.5, 0.375], ["norm", 2, null, null]]);
    let once = export(&profile, "rocpd", &scratch.path().join("once"));
    let twice = export(&once, "rocpd", &scratch.path().join("twice"));
    for path in [&profile, &once, &twice] {
        assert_eq!(queried(path, top).0, expected);
        let trace = recording(path).timeline().unwrap();
        assert_eq!(
            trace.timings().unwrap().kernels["triad"][0],
            gable_model::timeline::TimedCalls { total_ns: 1000, calls: 3 }
        );
    }
    let agents = "SELECT type, product_name FROM rocpd_info_agent";
    assert_eq!(queried(&profile, agents).0, json!([["CPU", "Toy"]]));

    let warnings = stderr_of(&mut converting(&profile, "csv", scratch.path()), 0);
    assert!(warnings.contains("a profile's counters") && warnings.contains("several calls"));
}

#[test]
fn parquet_joins_kernels_to_their_counters_in_a_job() {
    let scratch = TempDir::new().unwrap();
    let job = job(&scratch.path().join("job"));
    let by_rank = "SELECT rank, sum(dram_bytes) FROM launches GROUP BY 1";
    assert_eq!(queried(&job, by_rank).0, json!([[0, 224], [1, 224]]));

    export(&job, "parquet", scratch.path());
    let Some(python) = program("python3") else { return };
    let has_duckdb = Command::new(&python).args(["-c", "import duckdb"]).output().unwrap();
    let Some(()) = prerequisite("duckdb", has_duckdb.status.success().then_some(())) else {
        return;
    };
    let script = "import duckdb, json, sys; print(json.dumps(duckdb.sql(sys.argv[1]).fetchall()))";
    let sql = "SELECT rank, region, region_path, sum(value)
               FROM 'kernels/*.parquet' JOIN 'counters/*.parquet' USING (rank, pid, dispatch_id)
               WHERE counter = 'dram_bytes' GROUP BY ALL ORDER BY rank";
    let found = stdout_of(Command::new(python).current_dir(&scratch).args(["-c", script, sql]));
    let expected = json!([[0, "solve", "step/solve", 224.0], [1, "solve", "step/solve", 224.0]]);
    assert_eq!(found.parse::<Value>().unwrap(), expected);
}

#[test]
fn perfetto_shows_regions_and_counters_beside_each_kernel() {
    let scratch = TempDir::new().unwrap();
    let profile = gpu_profile(&scratch.path().join("profile"));
    let file = &export(&profile, "pftrace", scratch.path());
    let problems = "SELECT name FROM stats WHERE value > 0 AND severity != 'info'";
    let kernels = "SELECT extract_arg(arg_set_id, 'debug.region') AS region,
                       extract_arg(arg_set_id, 'debug.region_path') AS path,
                       cast(extract_arg(arg_set_id, 'debug.dram_bytes') AS int) AS bytes,
                       cast(extract_arg(arg_set_id, 'debug.dram__bytes_read_sum') AS int) AS reads
                   FROM slice WHERE name = 'axpy' ORDER BY bytes";
    let Some(rows) = processed_file(file, &[problems, kernels]) else { return };
    let row = |bytes, reads| json!({"region": "solve", "path": "step/solve", "bytes": bytes, "reads": reads});
    assert_eq!(rows, [row(96, 64), row(128, 128)]);
}

#[test]
fn workloads_without_a_timeline_have_the_calls_and_times_of_the_analysis() {
    let theirs = shared("corpus/formats/1.x-rocblas_gemm4096-mi200");
    for workload in theirs.into_iter().chain([crate::nvidia::example()]) {
        let analysis = stdout_of(gable().args(["analyze", "--format", "json"]).arg(&workload));
        let analysis: Value = analysis.parse().unwrap();
        let totals = "SELECT name, sum(calls), sum(duration), count(dram_bytes) FROM launches
                      GROUP BY 1 ORDER BY 3 DESC, 1";
        let (rows, _) = queried(&workload, totals);
        let kernels = analysis["kernels"].as_array().unwrap();
        assert_eq!(rows.as_array().unwrap().len(), kernels.len());
        for (row, kernel) in rows.as_array().unwrap().iter().zip(kernels) {
            let total_ns = kernel["total_ns"].as_f64().unwrap().round() as u64;
            assert_eq!(*row, json!([kernel["name"], kernel["calls"], total_ns, kernel["calls"]]));
        }
    }
}

#[test]
fn a_damaged_part_is_named_and_the_others_are_shown() {
    let totals = "SELECT count(*), count(region), count(dram_bytes) FROM launches";
    let cases = [
        ("gable-timeline", None, [3, 0, 2], "the timeline is missing", true),
        (
            "gable-timeline/recording.gable",
            Some("GABLE"),
            [3, 0, 2],
            "the timeline is missing",
            true,
        ),
        ("pmc_perf.csv", None, [3, 2, 0], "pmc_perf.csv", false),
        ("pmc_perf.csv", Some("\0\0garbage"), [3, 2, 0], "pmc_perf.csv", false),
        ("gable.json", Some("{\"format_version\": 1, \"dev"), [4, 3, 0], "gable.json", false),
    ];
    for (part, contents, expected, named, has_counters) in cases {
        let scratch = TempDir::new().unwrap();
        let path = gpu_profile(scratch.path()).join(part);
        match contents {
            Some(contents) => fs::write(path, contents),
            None if path.is_dir() => fs::remove_dir_all(path),
            None => fs::remove_file(path),
        }
        .unwrap();
        let (rows, warnings) = queried(scratch.path(), totals);
        assert_eq!(rows, json!([expected]), "{part}");
        assert_eq!(warnings.matches(named).count(), 1, "{part}: {warnings}");
        let (is_present, warnings) = match recording(scratch.path()).counters().unwrap() {
            Counters::Present(workload) => (true, workload.warnings),
            Counters::Absent(why) => (false, vec![why]),
        };
        assert_eq!(is_present, has_counters, "{part}");
        assert!(warnings.iter().any(|warning| warning.message.contains(named)), "{warnings:?}");
    }
}

#[test]
fn a_killed_profile_shows_its_timeline() {
    let scratch = TempDir::new().unwrap();
    let killed = scratch.path().join("killed");
    fs::create_dir(&killed).unwrap();
    let timeline = gpu_profile(&scratch.path().join("whole")).join("gable-timeline");
    fs::rename(timeline, killed.join("gable-raw-host-a1")).unwrap();
    assert_eq!(queried(&killed, "SELECT count(*), count(region) FROM launches").0, json!([[3, 2]]));
    assert!(matches!(recording(&killed).counters().unwrap(), Counters::Absent(_)));
}

#[test]
fn a_later_version_of_either_part_is_refused() {
    let parts: [(&str, &[u8]); 2] = [
        ("gable.json", br#"{"format_version": 7}"#),
        ("gable-timeline/recording.gable", b"GABLEREC\x07\0\0\0"),
    ];
    for (part, contents) in parts {
        let scratch = TempDir::new().unwrap();
        let job = job(scratch.path());
        fs::write(job.join("1").join(part), contents).unwrap();
        for path in [&job, &job.join("1")] {
            let recording = recording(path);
            for refusal in [recording.counters().err(), recording.timeline().err()] {
                let refusal = refusal.unwrap().to_string();
                assert!(refusal.contains("version 7") && refusal.contains("upgrade"), "{refusal}");
            }
        }
    }
}
