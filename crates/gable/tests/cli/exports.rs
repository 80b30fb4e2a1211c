//! `--output-format`, `--output-name` and `--output`.

use std::fs;
use std::path::Path;
use std::process::Command;

use gable_testkit::shared;
use rusqlite::Connection;
use rusqlite::types::FromSql;
use tempfile::TempDir;

use crate::compare::workload;
use crate::{gable, stderr_of, stdout_of};

/// Runs in `out`.
pub fn analyze(path: impl AsRef<Path>, out: &TempDir, flags: &str) -> Command {
    let mut command = gable();
    command
        .current_dir(out)
        .args(["analyze", "-p"])
        .arg(path.as_ref())
        .args(flags.split_whitespace());
    command
}

pub fn column<T: FromSql>(out: &TempDir, query: &str) -> Vec<T> {
    let database = Connection::open(out.path().join("run.db")).unwrap();
    let mut statement = database.prepare(query).unwrap();
    statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

fn sample() -> (TempDir, TempDir) {
    let kernels: [(&str, &[u64]); 3] =
        [("=gemm", &[4000, 1000, 0, 2000, 9000]), ("copy", &[30, 10, 50]), ("lost", &[0])];
    (workload(&kernels), TempDir::new().unwrap())
}

#[test]
fn the_database_has_the_times_and_metrics_of_every_kernel() {
    let (workload, out) = sample();
    assert_eq!(
        stdout_of(&mut analyze(&workload, &out, "--output-format db --output-name run")),
        ""
    );
    let times = "SELECT json_array(kernel_name, dispatch_count, duration_ns_sum, duration_ns_min, \
                 duration_ns_max, duration_ns_median, duration_ns_mean) FROM compute_kernel_view";
    let expected = [
        r#"["=gemm",5,16000,1000,9000,3000.0,4000.0]"#,
        r#"["copy",3,90,10,50,30.0,30.0]"#,
        r#"["lost",1,null,null,null,null,null]"#,
    ];
    assert_eq!(column::<String>(&out, times), expected);
    let metric = "WHERE metric_id = '7.2.0' AND value_name = 'Max' AND table_name = 'Wavefront'";
    let longest = |view| column::<Option<f64>>(&out, &format!("SELECT value FROM {view} {metric}"));
    assert_eq!(longest("compute_kernel_metric_view"), [Some(9000.0), Some(50.0), None]);
    assert_eq!(longest("compute_workload_metric_view"), [Some(9000.0)]);
    let start = "SELECT start_timestamp FROM compute_dispatch WHERE dispatch_id = 1";
    assert_eq!(column::<i64>(&out, start), [2_000_000]);
    let units = "SELECT sys_info_extdata ->> 'cu_per_gpu' FROM compute_workload";
    assert_eq!(column::<i64>(&out, units), [104]);
}

#[test]
fn several_workloads_share_one_database() {
    let (workload, out) = sample();
    let mut command = analyze(&workload, &out, "-b 7 --output-format db --output-name run -k copy");
    stdout_of(command.arg("-p").arg(workload.path()));
    let kernels =
        "SELECT DISTINCT workload_id || kernel_name FROM compute_kernel_metric_view ORDER BY 1";
    assert_eq!(column::<String>(&out, kernels), ["1copy", "2copy"]);
}

#[test]
fn csv_files_are_the_views_with_names_as_text() {
    let (workload, out) = sample();
    stdout_of(&mut analyze(&workload, &out, "-b 7.2.0 --output-format csv --output-name run"));
    let read = |name: &str| fs::read_to_string(out.path().join("run").join(name)).unwrap();
    let header = |name: &str| read(name).lines().next().unwrap().to_owned();
    let metric = "metric_uuid,metric_name,metric_id,description,table_name,sub_table_name,unit,\
                  value_uuid,value_name,value";
    assert_eq!(header("workload_metric.csv"), format!("workload_id,workload_name,{metric}"));
    assert_eq!(
        header("kernel_metric.csv"),
        format!("workload_id,workload_name,kernel_uuid,kernel_name,{metric}")
    );
    assert!(read("kernel.csv").contains(",'=gemm,5,16000,1000,9000,3000.0,4000.0\n"));
}

#[test]
fn text_files_hold_what_would_be_printed() {
    let (workload, out) = sample();
    let printed = stdout_of(&mut analyze(&workload, &out, "-b 7"));
    for flags in ["-o old.txt", "--output-format txt --output-name new", "--output-format txt"] {
        assert_eq!(stdout_of(&mut analyze(&workload, &out, &format!("-b 7 {flags}"))), "");
    }
    let mut names: Vec<_> =
        out.path().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    names.sort();
    assert_eq!(names.len(), 3);
    assert!(
        names[0].ends_with("new.txt") && names[2].to_string_lossy().contains("rocprof_compute_")
    );
    assert!(names.iter().all(|path| fs::read_to_string(path).unwrap() == printed));
}

#[test]
fn nothing_is_replaced_without_leave() {
    let (workload, out) = sample();
    fs::create_dir(out.path().join("run")).unwrap();
    for (format, file) in [("txt", "run.txt"), ("db", "run.db"), ("csv", "run/kernel_metric.csv")] {
        let path = out.path().join(file);
        let flags = format!("--output-format {format} --output-name run");
        fs::write(&path, "mine").unwrap();
        assert!(stderr_of(&mut analyze(&workload, &out, &flags), 1).contains("--overwrite"));
        assert_eq!(fs::read(&path).unwrap(), b"mine");
        stdout_of(analyze(&workload, &out, &flags).arg("--overwrite"));
        assert_ne!(fs::read(&path).unwrap(), b"mine");
    }
    assert!(
        stderr_of(&mut analyze(&workload, &out, "--output-name x"), 2).contains("--output-format")
    );
}

#[test]
fn a_recording_of_omniperf_1_exports_its_roofline_point() {
    let Some(gemm) = shared("corpus/formats/1.x-rocblas_gemm4096-mi200") else { return };
    let out = TempDir::new().unwrap();
    stdout_of(&mut analyze(gemm, &out, "-k _SB_ --output-format db --output-name run"));
    let point =
        "SELECT format('%.0f %.2f', total_flops, hbm_cache_data) FROM compute_kernel_roofline_data";
    assert_eq!(column::<String>(&out, point), ["40294 111.89"]);
}
