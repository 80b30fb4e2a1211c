//! Inputs that once gave a wrong number in silence, with their right values.

mod amd;
#[cfg(target_arch = "x86_64")]
mod programs;

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::analyze::SYSINFO;
use crate::{compile_in, gable, stdout_of};

const KERNELS: &str = "Kind,Agent_Id,Stream_Id,Kernel_Name,Start_Timestamp,End_Timestamp\n";
const COUNTERS: &str =
    "Dispatch_ID,Kernel_Name,GPU_ID,Grid_Size,Workgroup_Size,Start_Timestamp,End_Timestamp";

fn files(files: &[(&str, &str)]) -> TempDir {
    let directory = TempDir::new().unwrap();
    files.iter().for_each(|(name, text)| fs::write(directory.path().join(name), text).unwrap());
    directory
}

fn read(verb: &str, directory: &TempDir, flags: &[&str]) -> Value {
    let text =
        stdout_of(gable().arg(verb).arg(directory.path()).args(flags).args(["--format", "json"]));
    serde_json::from_str(&text).unwrap()
}

/// Of kernels that are each a stream, a name and two times.
fn trace(kernels: &[(u32, &str, u64, u64)]) -> TempDir {
    let row = |(stream, name, start, end): &_| {
        format!("KERNEL_DISPATCH,Agent 1,{stream},{name},{start},{end}\n")
    };
    files(&[(
        "run_kernel_trace.csv",
        &(KERNELS.to_owned() + &String::from_iter(kernels.iter().map(row))),
    )])
}

/// The name, the calls and the time of each kernel.
fn totals(result: &Value) -> Value {
    let kernels = result["kernels"].as_array().unwrap().iter();
    kernels.map(|it| json!([it["name"], it["calls"], it["total_ns"]])).collect()
}

#[test]
fn launches_without_times_are_named_and_begin_no_gap() {
    let directory = trace(&[(1, "add", 0, 0), (1, "add", 9_000_000, 9_000_400), (1, "lost", 0, 0)]);
    for verb in ["report", "analyze"] {
        let result = read(verb, &directory, &[]);
        assert_eq!(totals(&result), json!([["add", 1, 400]]));
        assert!(result["warnings"].to_string().contains(r#"those of \"add\", \"lost\""#));
    }
    assert_eq!(read("report", &directory, &[])["findings"], json!([]));
}

/// A call every 100 µs, whose kernel starts `delay_ns(launch)` after it and lasts 1 µs.
fn launches(delay_ns: impl Fn(i64) -> i64) -> Value {
    let mut calls =
        "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp\n"
            .to_owned();
    let mut kernels = format!("Correlation_Id,{KERNELS}");
    for id in 1..=40 {
        let call = 5_000_000_000 + 100_000 * id;
        let start = call + delay_ns(id);
        calls += &format!("HIP_RUNTIME_API,hipLaunchKernel,7,7,{id},{call},{}\n", call + 500);
        kernels += &format!("{id},KERNEL_DISPATCH,Agent 1,1,add,{start},{}\n", start + 1000);
    }
    read(
        "report",
        &files(&[("7_hip_api_trace.csv", &calls), ("7_kernel_trace.csv", &kernels)]),
        &[],
    )
}

#[test]
fn a_launch_before_its_call_is_left_out_unless_the_whole_clock_is_behind() {
    let report = launches(|id| if id == 9 { -2_000_000_000 } else { 3000 });
    assert_eq!(
        (totals(&report), &report["findings"][0]["kind"] == "long_gaps"),
        (json!([["add", 39, 39_000]]), false)
    );
    assert!(report["warnings"].to_string().contains("before the calls that made them"));
    let report = launches(|_| -70_000);
    assert_eq!(totals(&report), json!([["add", 40, 40_000]]));
    assert!(report["warnings"].to_string().contains("clock is behind"));
    assert_eq!(launches(|_| 3000)["warnings"], json!([]));
}

#[test]
fn a_kernel_of_no_length_is_no_minimum() {
    let report = read("report", &trace(&[(1, "add", 100, 400), (1, "add", 500, 500)]), &[]);
    assert_eq!(report["kernels"][0]["min_ns"], 300);
}

#[test]
fn a_range_inside_one_of_its_name_adds_no_time() {
    let ranges = "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp\n\
        MARKER_CORE_RANGE_API,solve,7,7,1,1000,2000\nMARKER_CORE_RANGE_API,solve,7,7,2,1100,1900\n";
    let directory = files(&[("7_marker_api_trace.csv", ranges)]);
    let report = read("report", &directory, &[]);
    assert_eq!([&report["regions"][0]["calls"], &report["regions"][0]["total_ns"]], [2, 1000]);

    let out = TempDir::new().unwrap();
    stdout_of(
        gable()
            .arg("convert")
            .arg(directory.path())
            .args(["--stats", "-f", "csv", "-d"])
            .arg(out.path()),
    );
    let statistics = fs::read_to_string(out.path().join("out_marker_api_stats.csv")).unwrap();
    assert!(statistics.contains("\"solve\",2,1000,900.0"), "{statistics}");
}

#[test]
fn a_database_of_many_processes_is_whole_and_sound() {
    let table = format!("{KERNELS}KERNEL_DISPATCH,Agent 1,1,add,100,200\n");
    let names = Vec::from_iter((100..112).map(|pid| format!("{pid}_kernel_trace.csv")));
    let directory = files(&Vec::from_iter(names.iter().map(|name| (&**name, &*table))));
    let out = TempDir::new().unwrap();
    stdout_of(
        gable().arg("convert").arg(directory.path()).args(["-f", "rocpd", "-d"]).arg(out.path()),
    );
    let database = rusqlite::Connection::open(out.path().join("out_results.db")).unwrap();
    let said = |sql| database.query_row(sql, [], |row| row.get::<_, String>(0)).unwrap();
    assert_eq!(said("PRAGMA integrity_check"), "ok");
    assert_eq!(said("SELECT count(DISTINCT guid) || '' FROM kernels"), "12");
    assert_eq!(totals(&read("report", &out, &[])), json!([["add", 12, 1200]]));
    for input in [&directory, &out] {
        let sql = "SELECT count(DISTINCT guid) AS n, sum(duration) AS ns FROM launches";
        assert_eq!(read("query", input, &[sql]), json!([{"n": 12, "ns": 1200}]));
    }
}

#[test]
fn launches_that_share_an_end_on_one_stream_do_not_count_its_time_twice() {
    let batch = [(1, "step", 100, 400), (1, "step", 200, 400), (1, "step", 300, 400)];
    let report = read("report", &trace(&batch), &[]);
    assert_eq!(totals(&report), json!([["step", 3, 300]]));
    assert!(report["warnings"].to_string().contains("on stream 1"));

    // One that begins early by design, and two on a stream that may be any.
    let sound = [(1, "a", 100, 400), (1, "a", 350, 500), (0, "a", 100, 400), (0, "a", 200, 300)];
    let report = read("report", &trace(&sound), &[]);
    assert_eq!((totals(&report), &report["warnings"]), (json!([["a", 4, 850]]), &json!([])));
}

#[test]
fn streams_can_be_selected() {
    let directory = trace(&[(1, "a", 100, 200), (2, "b", 100, 400), (3, "c", 100, 300)]);
    let report = read("report", &directory, &["--stream", "1,3"]);
    assert_eq!(totals(&report), json!([["c", 1, 200], ["a", 1, 100]]));
    assert!(
        read("report", &directory, &["--stream", "9"])["warnings"]
            .to_string()
            .contains("those streams")
    );
}

#[test]
fn literal_operators_are_spelt_as_in_the_source() {
    let report =
        stdout_of(gable().arg("report").arg(trace(&[(1, "_ZN2sili3_kgEe.kd", 100, 200)]).path()));
    assert!(report.contains("\nsi::operator\"\" _kg(long double) "), "{report}");
}

#[test]
fn rows_of_rocprofv2_lack_two_columns_and_a_cut_row_is_still_cut() {
    let table = "Index,KernelName,gpu-id,sig,obj,DispatchNs,BeginNs,EndNs,CompleteNs\n\
                 0,scale,2,0,1000,1700,0\n1,scale,2,0x0,0x7f,2000,2100\n";
    let report = read("report", &files(&[("results.csv", table)]), &[]);
    assert_eq!(totals(&report), json!([["scale", 1, 700]]));
    assert!(report["warnings"].to_string().contains("cut short"));
}

#[test]
fn the_copies_of_rocprofs_database_are_on_its_one_gpu_and_names_have_no_quotes() {
    let directory = TempDir::new().unwrap();
    let database = rusqlite::Connection::open(directory.path().join("results.db")).unwrap();
    let tables = r#"CREATE TABLE COPY (BeginNs, EndNs, Name, pid);
        INSERT INTO COPY VALUES (2000, 3000, 'async-copy', 7);
        CREATE TABLE KERN (KernelName, "gpu-id", pid, BeginNs, EndNs);
        INSERT INTO KERN VALUES ('"scale(int) [clone .kd]"', 3, 7, 1000, 2000);"#;
    database.execute_batch(tables).unwrap();
    let report = read("report", &directory, &[]);
    assert_eq!(totals(&report), json!([["scale(int) [clone .kd]", 1, 1000]]));
    let gpus = report["processes"][0]["gpus"].as_array().unwrap();
    assert_eq!(Vec::from_iter(gpus.iter().map(|gpu| &gpu["busy_ns"])), [2000]);
}

#[test]
fn the_readings_of_a_database_survive_a_conversion() {
    let directory = TempDir::new().unwrap();
    let convert = |from: &std::path::Path, to| {
        stdout_of(
            gable()
                .arg("convert")
                .arg(from)
                .args(["-f", "rocpd", "-d"])
                .arg(directory.path().join(to)),
        )
    };
    convert(trace(&[(1, "a", 100, 200)]).path(), "first");
    let file =
        fs::read_dir(directory.path().join("first")).unwrap().next().unwrap().unwrap().path();
    let database = rusqlite::Connection::open(&file).unwrap();
    let name = "SELECT substr(name, 13) FROM sqlite_master WHERE name LIKE 'rocpd_sample_%' AND type = 'table'";
    let suffix: String = database.query_row(name, [], |row| row.get(0)).unwrap();
    let readings = format!(
        "PRAGMA foreign_keys = OFF;
         INSERT INTO rocpd_info_pmc{suffix} (id, nid, pid, name, symbol, units)
             SELECT 90, nid, id, 'power', 'power', 'W' FROM rocpd_info_process;
         INSERT INTO rocpd_track{suffix} (id, nid, pid) SELECT 90, nid, id FROM rocpd_info_process;
         INSERT INTO rocpd_sample{suffix} (track_id, timestamp, event_id) VALUES (90, 150, 90), (90, 150, 90);
         INSERT INTO rocpd_pmc_event{suffix} (event_id, pmc_id, value) VALUES (90, 90, 215.5);"
    );
    database.execute_batch(&readings).unwrap();
    convert(&file, "second");
    let sql = "SELECT name, start, value, unit FROM rocpd_gauge";
    let found = stdout_of(
        gable().arg("query").arg(directory.path().join("second")).args([sql, "--format", "csv"]),
    );
    assert_eq!(Vec::from_iter(found.lines().skip(1)), ["power,150,215.5,W"]);
}

#[test]
fn a_pass_of_zeros_is_named_and_its_counters_are_unknown() {
    let pass = |counters: &str, values: &str| {
        format!("{COUNTERS},{counters}\n0,scale,0,65536,256,1000,21000,{values}\n")
    };
    let directory = files(&[
        ("sysinfo.csv", SYSINFO),
        ("pmc_perf_0.csv", &pass("SQ_WAVES,GRBM_GUI_ACTIVE", "1024,34000")),
        ("pmc_perf_1.csv", &pass("SQ_BUSY_CYCLES,SQ_ACTIVE_INST_VALU", "0,0")),
        ("pmc_perf_2.csv", &pass("SQ_VALU_MFMA_BUSY_CYCLES", "0")),
    ]);
    let analysis = read("analyze", &directory, &[]);
    let kernel = &analysis["kernels"][0];
    assert_eq!(
        kernel["unknown"]["vector_busy"].as_str().map(|it| it.contains("SQ_ACTIVE_INST_VALU")),
        Some(true)
    );
    assert_eq!(kernel["quantities"]["matrix_busy"], 0);
    let warnings = analysis["warnings"].as_array().unwrap().iter().map(Value::to_string);
    let warnings = Vec::from_iter(warnings.filter(|it| it.contains("every counter is zero")));
    assert!(matches!(&warnings[..], [one] if one.contains("pmc_perf_1.csv")), "{warnings:?}");
}

#[test]
fn the_gaps_that_counting_leaves_are_no_finding() {
    let rows = (1..9).map(|id| format!("{id},copy,0,1024,256,{id}0000000,{id}0004000,8\n"));
    let table = format!("{COUNTERS},SQ_WAVES\n{}", String::from_iter(rows));
    let report = read("report", &files(&[("sysinfo.csv", SYSINFO), ("pmc_perf.csv", &table)]), &[]);
    assert_eq!((totals(&report), &report["findings"]), (json!([["copy", 8, 32_000]]), &json!([])));
    assert!(report["warnings"].to_string().contains("its idle time is not the program's"));
}

#[test]
fn derived_counters_give_a_verdict_for_each_size_and_are_never_collected() {
    // 1.2 TB/s is 73% of the peak.
    let large = (0..2)
        .map(|id| format!("{id},copy,0,8388608,256,0{id}000001,0{id}100001,78125,39062.5,6\n"));
    let small = (2..70).map(|id| format!("{id},copy,0,1024,256,{id}000000,{id}004000,8,4,0.1\n"));
    let table = format!(
        "{COUNTERS},FETCH_SIZE,WRITE_SIZE,VALUBusy\n{}",
        String::from_iter(large.chain(small))
    );
    let analysis =
        read("analyze", &files(&[("sysinfo.csv", SYSINFO), ("pmc_perf.csv", &table)]), &[]);
    let kernel = &analysis["kernels"][0];
    let variants = kernel["variants"].as_array().unwrap().iter();
    let variants = variants
        .map(|it| json!([it["grid"], it["calls"], it["total_ns"], it["verdict"]["limiter"]]));
    assert_eq!(
        Value::from_iter(variants),
        json!([[1024, 68, 272_000, "launch"], [8_388_608, 2, 200_000, "memory"]])
    );
    assert_eq!(kernel["verdict"]["limiter"], "launch");
    assert_eq!(kernel["variants"][1]["verdict"]["cause"]["values"]["dram_rate"], 1200);
    let job = TempDir::new().unwrap();
    for rank in ["0", "1"].map(|rank| job.path().join(rank)) {
        fs::rename(files(&[("sysinfo.csv", SYSINFO), ("pmc_perf.csv", &table)]).keep(), rank)
            .unwrap();
    }
    let of_job = &read("analyze", &job, &[])["kernels"][0]["variants"];
    let of_job = [0, 1].map(|at| json!([of_job[at]["calls"], of_job[at]["verdict"]["limiter"]]));
    assert_eq!(of_job, [json!([136, "launch"]), json!([4, "memory"])]);
    assert!(!stdout_of(gable().args(["profile", "--plan", "gfx90a"])).contains("FETCH_SIZE"));
}

#[test]
fn the_program_ignores_the_signals_that_it_would_without_gable() {
    for ignored in ["", "--ignore-signal=CHLD,PIPE"] {
        let directory = TempDir::new().unwrap();
        let mask = |launcher: &[&str]| {
            let mut command = Command::new("env");
            command.args(ignored.split_whitespace()).args(launcher).current_dir(directory.path());
            let text = stdout_of(command.args(["grep", "SigIgn", "/proc/self/status"]));
            // The C library keeps the higher ones for itself.
            u64::from_str_radix(text.split_whitespace().nth(1).unwrap(), 16).unwrap() & 0x7fff_ffff
        };
        assert_eq!(mask(&[env!("CARGO_BIN_EXE_gable"), "trace", "-d", "out", "--"]), mask(&[]));
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn generated_code_has_the_name_that_its_compiler_gives_it() {
    let source = r#"#include <stdio.h>
        #include <string.h>
        #include <sys/mman.h>
        #include <time.h>
        #include <unistd.h>
        int main(void) {
            char path[64];
            void *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            memcpy(code, "\x48\x89\xf9\xe2\xfe\xc3", 6); // mov rcx, rdi; loop $; ret
            sprintf(path, "/tmp/perf-%d.map", getpid());
            FILE *map = fopen(path, "w");
            fprintf(map, "%p 6 spin\n", code);
            fclose(map);
            while (clock() < CLOCKS_PER_SEC / 4) ((void (*)(long))code)(1000000);
            return printf("%s", path) < 0;
        }"#;
    let directory = TempDir::new().unwrap();
    compile_in(directory.path(), source, "-o jit");
    let printed = stdout_of(
        gable().current_dir(directory.path()).args(["sample", "-d", "out", "--", "./jit"]),
    );
    fs::remove_file(&printed[..printed.find(".map").unwrap() + 4]).unwrap();
    let report = stdout_of(gable().current_dir(directory.path()).args(["report", "out"]));
    assert!(report.contains("\nspin ") && !report.contains("[generated code]"), "{report}");
}
