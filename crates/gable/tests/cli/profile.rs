//! `gable profile` and `gable doctor` on the stand-in, and the analysis of the H100 recording.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use gable_cupti::Cupti;
use gable_cupti::metrics::Schedule;
use gable_metrics::Catalogue;
use serde_json::Value;

use crate::nvidia::{Row, StandIn, example, manifest, rows};
use crate::{gable, stderr_of, stdout_of};

const DRAM_READS: &str = "dram__bytes_read.sum";

/// Profiles a shell script into `out` in passes, for the DRAM table alone.
fn profile(machine: &StandIn, script: &str) -> Command {
    let mut command = machine.gable();
    command.args(["profile", "--rerun", "-p", "out", "-b", "17.2", "--", "sh", "-c", script]);
    command
}

/// A script that runs `first` once, and `later` in every rerun.
pub fn changing(first: &str, later: &str) -> String {
    format!("if [ -e ran ]; then {later}; else touch ran; {first}; fi")
}

/// Checks that the rows in `out` are these rows of the example; a negative one has no counters.
#[track_caller]
pub fn assert_rows(machine: &StandIn, expected: &[i32]) {
    let facts = |row: &Row, counted: bool| {
        let reads = row.get(DRAM_READS).filter(|_| counted).cloned().unwrap_or_default();
        (row["Kernel_Name"].clone(), row["End_Timestamp"].clone(), reads)
    };
    let recorded = rows(&example());
    let expected = expected.iter().map(|&n| facts(&recorded[n.unsigned_abs() as usize], n >= 0));
    let found = rows(&machine.path("out"));
    assert_eq!(Vec::from_iter(found.iter().map(|row| facts(row, true))), Vec::from_iter(expected));
}

#[test]
fn a_replay_of_the_h100_gives_its_recording_back() {
    let machine = StandIn::new();
    let analysis = stdout_of(machine.gable().args(["profile", "--rerun", "--", "./app", "all"]));
    assert!(analysis.contains("stream_triad"), "{analysis}");
    let workload = machine.path("workloads/app");
    assert_eq!(rows(&workload), rows(&example()));
    let ours = manifest(&workload);
    let theirs = manifest(&example());
    assert_eq!((ours.device, ours.warnings), (theirs.device, Vec::new()));
    assert_eq!(ours.passes.len(), theirs.passes.len());
    assert_eq!(ours.command, ["./app", "all"]);
}

#[test]
fn the_example_has_the_work_that_its_source_says() {
    let json = stdout_of(gable().arg("analyze").arg(example()).args(["--format", "json"]));
    let analysis: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(analysis["warnings"], Value::Array(Vec::new()));
    // The compiler's one HFMA2 in each thread of the second kernel counts as 4.
    let map_flops = (1_u64 << 21) * (8 * 1024 * 2 + 7 + 4);
    for (name, flops) in [("stream_triad", 2 << 27), ("iterate_map", map_flops), ("chase_", 0)] {
        let mut kernels = analysis["kernels"].as_array().unwrap().iter();
        let kernel = kernels.find(|kernel| kernel["name"].as_str().unwrap().starts_with(name));
        assert_eq!(kernel.unwrap()["flops"].as_f64(), Some(10.0 * flops as f64), "{name}");
    }
}

#[test]
fn launches_keep_their_counters_over_several_batches() {
    let machine = StandIn::new();
    stdout_of(&mut profile(&machine, "./app all all all"));
    assert_rows(&machine, &Vec::from_iter((0..90).map(|row| row % 30)));
    assert_eq!(manifest(&machine.path("out")).passes.len(), 2);
}

#[test]
fn programs_of_every_habit_are_counted() {
    for script in [
        "./app 0 invalid 1 2",
        "./app 0 1 reset 2",
        "./app 0 1 2 wait _exit",
        "./app 0; ./app 1 2",
        "./app 0 1 '!./app 2'",
        "./app 0 & ./app 1 2; wait",
    ] {
        let machine = StandIn::new();
        let stderr = stderr_of(&mut profile(&machine, script), 0);
        assert_eq!(manifest(&machine.path("out")).warnings, [], "{script}\n{stderr}");
        assert_rows(&machine, &[0, 1, 2]);
    }
}

#[test]
fn kernels_of_a_graph_have_times_and_disturb_no_others() {
    let machine = StandIn::new();
    let script = "./app 0 capture 4 5 end-capture 3 graph 6";
    let stderr = stderr_of(&mut profile(&machine, script), 0);
    assert!(stderr.contains("2 of 5 launches") && stderr.contains("CUDA graph"), "{stderr}");
    assert_rows(&machine, &[0, 3, -4, -5, 6]);
}

#[test]
fn a_launch_missing_from_a_rerun_shifts_no_counters() {
    let machine = StandIn::new();
    let script = changing("./app 1 3 4 6", "./app 1 4 6");
    let stderr = stderr_of(&mut profile(&machine, &script), 0);
    assert!(stderr.contains("2 of 4 launches (first: \"stream_triad\") lack"), "{stderr}");
    assert_rows(&machine, &[1, -3, 4, -6]);
}

#[test]
fn tensor_operations_and_local_memory_are_recorded_when_kernels_have_them() {
    let bf16 = "sm__ops_path_tensor_src_bf16_dst_fp32.sum";
    let mut recorded = rows(&example());
    for (column, value) in &mut recorded[1] {
        if column == bf16 || column.starts_with("sm__pipe_tensor_type") {
            *value = "64".into();
        }
    }
    recorded[2].insert("Scratch_Per_Workitem".into(), "1024".into());
    let machine = StandIn::replaying(&recorded);
    stdout_of(machine.gable().args(["profile", "--rerun", "-p", "out", "--", "./app", "all"]));
    assert_eq!(rows(&machine.path("out")), recorded);
}

#[test]
fn without_usable_counters_the_times_are_kept() {
    for (fault, advice) in [
        ("no-permission", "NVreg_RestrictProfilingToAdminUsers=0"),
        ("cupti-12", "counts nothing under a driver of CUDA 13"),
        ("stray-range", "measured 3 kernels and dropped 0 where 2 were launched"),
    ] {
        let machine = StandIn::new();
        let stderr = stderr_of(profile(&machine, "./app 1 2").env("STAND_IN_FAULT", fault), 0);
        assert!(stderr.contains("only times were recorded"), "{stderr}");
        assert_eq!(stderr.matches(advice).count(), 1, "{stderr}");
        assert_rows(&machine, &[-1, -2]);
    }
}

#[test]
fn a_program_that_fails_gives_its_status_and_keeps_what_it_ran() {
    let machine = StandIn::new();
    let stderr = stderr_of(&mut profile(&machine, "./app 1; exit 7"), 7);
    assert!(stderr.contains("exited with status 7") && !stderr.contains("pass 2"), "{stderr}");
    assert_rows(&machine, &[-1]);

    let machine = StandIn::new();
    let script = changing("./app 1", "echo out of memory >&2; exit 9");
    let stderr = stderr_of(&mut profile(&machine, &script), 9);
    assert!(stderr.contains("out of memory") && stderr.contains("9 in pass 2"), "{stderr}");
    assert_rows(&machine, &[-1]);
}

#[test]
fn with_nothing_to_record_there_is_one_message_and_no_directory() {
    for (script, fault, code, cause) in [
        ("./app 0", "no-device", 1, "no NVIDIA GPU"),
        ("./app 0", "old-cupti", 1, "older than CUDA 12.6; run `pip install nvidia-cuda-cupti`"),
        ("./app 0", "another-profiler", 1, "another profiler"),
        ("./app", "", 1, "started CUDA but launched no kernel"),
        ("true", "", 1, "never started CUDA"),
        ("exit 5", "", 5, "exited with status 5"),
    ] {
        let machine = StandIn::new();
        let mut command = machine.gable();
        command
            .args(["profile", "--rerun", "-p", "out", "--device", "0", "--", "sh", "-c", script]);
        if fault == "old-cupti" {
            command.env("GABLE_CUPTI", "libcupti.so.13");
        }
        let stderr = stderr_of(command.env("STAND_IN_FAULT", fault), code);
        assert!(stderr.contains(cause) && stderr.matches("error:").count() == 1, "{stderr}");
        assert!(!machine.path("out").exists());
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn without_a_gpu_or_any_work_for_it_the_cpu_is_profiled() {
    for (fault, note) in
        [("no-device", "; and no NVIDIA GPU"), ("", "note: the program launched no")]
    {
        let machine = StandIn::new();
        let flags = "profile --rerun -p out --no-roof -b 11 -- sh -c :";
        let stderr =
            stderr_of(machine.gable().args(flags.split(' ')).env("STAND_IN_FAULT", fault), 0);
        assert!(stderr.contains(note), "{stderr}");
        assert_eq!(crate::nvidia::manifest(&machine.path("out")).device.arch, "x86_64");
    }
}

#[test]
fn mistakes_are_found_before_the_program_runs() {
    let machine = StandIn::new();
    for (words, code, cause) in [
        ("-- ./missing", 1, "no such file"),
        ("-b 99 -- touch ran", 1, "99"),
        ("-n ../up -- touch ran", 2, "plain name"),
        ("-p . -- touch ran", 1, "--overwrite"),
    ] {
        let stderr = stderr_of(machine.gable().arg("profile").args(words.split(' ')), code);
        assert!(stderr.contains(cause), "{stderr}");
    }
    assert!(!machine.path("ran").exists() && !machine.path("workloads").exists());
}

#[test]
fn overwriting_spares_other_files_and_waits_for_a_result() {
    let machine = StandIn::new();
    stdout_of(&mut profile(&machine, "./app 0"));
    fs::write(machine.path("out/notes.txt"), "mine").unwrap();
    let overwrite = |words: &[&str]| {
        let mut command = machine.gable();
        command.args(["profile", "--rerun", "-p", "out", "-b", "17.2", "--overwrite"]);
        command.arg("--").args(words);
        command
    };
    stderr_of(&mut overwrite(&["./app"]), 1);
    assert_rows(&machine, &[0]);
    stdout_of(&mut overwrite(&["./app", "1"]));
    assert_rows(&machine, &[1]);
    assert_eq!(fs::read_to_string(machine.path("out/notes.txt")).unwrap(), "mine");
}

#[test]
fn every_run_gets_the_same_arguments_and_input_and_the_first_is_shown() {
    let machine = StandIn::new();
    fs::write(machine.path("input"), "2\n").unwrap();
    let mut command =
        profile(&machine, r#"read row; printf '[%s]' "$@" | tee -a seen; ./app $row"#);
    command.args(["sh", "a b", "$HOME", "--overwrite"]);
    let stdout = stdout_of(command.stdin(fs::File::open(machine.path("input")).unwrap()));
    let arguments = "[a b][$HOME][--overwrite]";
    assert_eq!(stdout.matches(arguments).count(), 1);
    assert_eq!(fs::read_to_string(machine.path("seen")).unwrap(), arguments.repeat(2));
    assert_rows(&machine, &[2]);
}

#[test]
fn roof_only_draws_the_kernels_under_the_old_name_too() {
    let machine = StandIn::new();
    let words = "profile -n roof --roof-only --kernel-names -m HBM -- ./app 0 1";
    stdout_of(machine.gable().arg0("omniperf").args(words.split(' ')));
    let workload = machine.path("workloads/roof/NVIDIA_H100_80GB_HBM3");
    for (name, text) in
        [("empirRoof_gpu-ALL_fp32.pdf", "DRAM: "), ("kernelName_legend.pdf", "stream_triad")]
    {
        let pdf = fs::read(workload.join(name)).unwrap();
        assert!(String::from_utf8_lossy(&pdf).contains(text), "{name} lacks {text}");
    }
}

#[test]
fn doctor_names_what_is_missing_and_its_fix() {
    let machine = StandIn::new();
    let doctor = |variable, value| stdout_of(machine.gable().arg("doctor").env(variable, value));
    let well = doctor("STAND_IN_FAULT", "");
    assert!(well.contains("H100 80GB HBM3 (sm_90)") && well.contains("can be read"), "{well}");
    for (variable, value, subject, fix) in [
        ("STAND_IN_FAULT", "no-device", "NVIDIA driver", "CUDA_VISIBLE_DEVICES"),
        ("STAND_IN_FAULT", "no-permission", "GPU 0 counters", "NVreg_RestrictProfiling"),
        ("GABLE_CUPTI", "/no/libcupti.so", "CUPTI", "pip install nvidia-cuda-cupti"),
    ] {
        let report = doctor(variable, value);
        let line = report.lines().find(|line| line.starts_with(&format!("missing  {subject}")));
        assert!(line.is_some_and(|line| line.contains(fix)), "{report}");
    }
}

#[test]
fn each_chip_can_count_what_its_catalogue_names() {
    let Some(installations) = gable_testkit::nvidia_packages() else { return };
    // CUPTI 12.6 does not know Blackwell, and 13.5 needs a driver: 13.0 must come before it.
    let mut files = installations.iter().map(|it| it.join("nvidia/cu13/lib/libcupti.so.13"));
    let cupti = Cupti::open(&files.find(|file| file.exists()).unwrap()).unwrap();
    for (arch, chip) in [
        ("sm_75", c"TU104"),
        ("sm_80", c"GA100"),
        ("sm_86", c"GA102"),
        ("sm_89", c"AD102"),
        ("sm_90", c"GH100"),
        ("sm_100", c"GB100"),
        ("sm_103", c"GB110"),
        ("sm_120", c"GB202"),
    ] {
        let catalogue = Catalogue::built_in(arch).unwrap();
        let mut counters = catalogue.counters(&[]).unwrap();
        counters.extend(catalogue.counters(&["stalls".into()]).unwrap());
        counters.retain(|counter| {
            let schedule = Schedule::new(&cupti, chip, &[counter]).unwrap();
            schedule.is_none_or(|schedule| schedule.passes() != Ok(1))
        });
        assert!(counters.is_empty(), "{arch} cannot count {counters:?}");
    }
}
