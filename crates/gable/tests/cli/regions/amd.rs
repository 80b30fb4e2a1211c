//! Samples and regions beside ROCm's rocprofv3. A stand-in plays its part, so this proves only
//! gable's side.

use std::path::Path;
use std::process::Command;

use super::{HOST, Scratch, rows, said};

const HELP: &str = "--kernel-trace --marker-trace --kokkos-trace --output-format {csv,json}";

fn beside_stand_in(scratch: &Scratch, mut command: Command, kernel: &str) -> String {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/trace_programs/rocprofv3.sh");
    let _ = std::os::unix::fs::symlink(script, scratch.path("rocprofv3"));
    let path = std::env::join_paths([scratch.path("."), "/usr/bin".into(), "/bin".into()]);
    command.env("PATH", path.unwrap()).env("STAND_IN_HELP", HELP).env("STAND_IN_KERNEL", kernel);
    said(command.arg("workers"), Some(0)).err
}

#[track_caller]
fn assert_one_process_has_both_sides(scratch: &Scratch) {
    let report = scratch.report();
    assert_eq!(
        (&report["kernels"][0]["name"], &report["kernels"][0]["total_ns"]),
        (&"axpy".into(), &700.into())
    );
    let mut processes = report["processes"].as_array().unwrap().iter();
    let with_gpu = processes.find(|process| process["gpus"][0].is_object()).unwrap();
    assert_eq!(with_gpu["command"][1], "workers");
    assert!(report["hot_functions"].to_string().contains("first_worker"));
    assert!(scratch.region_tree().iter().any(|row| row.1 == "pthread_join" && row.2 == 2));
}

#[test]
fn gable_sample_has_the_gpus_work_too() {
    let scratch = Scratch::new();
    let mut command = scratch.gable("sample --backend rocprofv3 -d out --");
    command.arg(&*HOST);
    beside_stand_in(&scratch, command, "axpy");
    assert_one_process_has_both_sides(&scratch);
    let arguments = std::fs::read_to_string(scratch.path("arguments")).unwrap();
    assert!(
        arguments.starts_with("--kernel-trace\n--marker-trace\n--output-format"),
        "{arguments}"
    );
}

#[test]
fn the_old_names_have_it_unless_told_not_to() {
    if Path::new("/dev/nvidiactl").exists() {
        return;
    }
    let line = "rocprof-sys-sample -w 0 --output-format rocpd text json";
    let scratch = Scratch::new();
    beside_stand_in(&scratch, scratch.launch(line, "", &HOST), "axpy");
    assert_one_process_has_both_sides(&scratch);
    let profile = [(0, "host", 1), (1, "pthread_create", 2), (1, "pthread_join", 2)];
    assert_eq!(scratch.profile("wall_clock"), rows(&profile));

    for (variables, is_driven) in [("", true), ("USE_ROCM=OFF", false)] {
        let scratch = Scratch::new();
        let err = beside_stand_in(&scratch, scratch.launch(line, variables, &HOST), "");
        assert_eq!(err.contains("rocprofv3 wrote no trace"), is_driven, "{err}");
        assert_eq!(scratch.profile("wall_clock"), rows(&profile));
    }
}
