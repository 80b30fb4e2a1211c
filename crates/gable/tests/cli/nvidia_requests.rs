//! Filters, joins, multiplexing, resuming and plans on NVIDIA GPUs, against the stand-in.
//!
//! Row `n` of its table is a launch of `stream_triad`, `iterate_map` or `chase_pointers`, as `n % 3`.

use std::collections::BTreeSet;
use std::fs;
use std::process::{Command, Stdio};

use gable_metrics::Catalogue;
use serde_json::Value;

use crate::nvidia::{Row, StandIn, example, manifest, nvtx_headers, rows};
use crate::profile::{assert_rows, changing};
use crate::{gable, stderr_of, stdout_of, with_rerun};

const INSTRUCTIONS: &str = "sm__sass_inst_executed.sum";
const BF16: &str = "sm__ops_path_tensor_src_bf16_dst_fp32.sum";
const MULTIPLEX: &str = "--iteration-multiplexing=kernel_launch_params";

/// Profiles a shell script into `out`, and notes each run of it.
fn profile(machine: &StandIn, flags: &str, script: &str) -> Command {
    let mut command = machine.gable();
    command.args(["profile", "-p", "out", "--no-roof"]).args(with_rerun(flags));
    command.args(["--", "sh", "-c", &format!("echo >> runs; {script}")]);
    command.env("STAND_IN_LOG", machine.path("counted")).env("STAND_IN_GPUS", "2");
    command
}

fn runs(machine: &StandIn) -> usize {
    fs::read(machine.path("runs")).unwrap().len()
}

/// The table's row for each time that a launch ran with the counters on.
fn counted(machine: &StandIn) -> Vec<i32> {
    let log = fs::read_to_string(machine.path("counted")).unwrap_or_default();
    log.lines().map(|line| line.parse().unwrap()).collect()
}

fn column(machine: &StandIn, name: &str) -> Vec<String> {
    rows(&machine.path("out")).iter().map(|row| row[name].clone()).collect()
}

fn counters(row: &Row) -> Row {
    row.clone().into_iter().filter(|(name, _)| name.contains("__")).collect()
}

/// How many passes of counters a whole profile takes, without tensor cores.
fn passes() -> usize {
    manifest(&example()).passes.len() - 1
}

#[test]
fn only_selected_launches_are_kept_and_only_they_are_counted() {
    let ranges = "0 push=step 1 push=inner 2 pop 3 pop push=other 4 pop 5";
    for (flags, steps, expected) in [
        ("-k iterate", "0 1 2 3 4 5", &[1, 4][..]),
        ("-k ^chase|triad\\(", "0 1 2 3 4 5", &[0, 2, 3, 5]),
        ("-d 1:3 5", "0 invalid 1 2 3 4 5", &[1, 2, 5]),
        ("--kernel-iteration-range 2", "0 1 2 3 4 5 6", &[3, 4, 5]),
        ("-k triad --kernel-iteration-range 2-3", "0 1 2 3 4 5 6 7 8 9", &[3, 6]),
        ("-k triad -d 2:9 --join-type kernel", "0 1 2 3 4 5 6", &[3, 6]),
        ("--device 1", "0 gpu=1 1 2 gpu=0 3 4", &[1, 2]),
        ("--range step", ranges, &[1, 2, 3]),
        ("--range step", "0 start=step 1 2 stop 3", &[1, 2]),
        ("--range solve", "0 region=solve 1 region=inner end-region 2 end-region 3", &[1, 2]),
    ] {
        let machine = StandIn::new();
        stdout_of(&mut profile(&machine, &format!("-b 17.2 {flags}"), &format!("./app {steps}")));
        assert_rows(&machine, expected);
        assert_eq!(counted(&machine), expected.repeat(runs(&machine) - 1), "{flags}");
        let ids = Vec::from_iter(expected.iter().map(i32::to_string));
        assert_eq!(column(&machine, "Dispatch_ID"), ids, "{flags}");
        assert_eq!(manifest(&machine.path("out")).warnings, [], "{flags}");
    }
}

#[test]
fn an_nvtx_range_selects_through_nvidias_header() {
    let Some(_) = nvtx_headers() else { return };
    let machine = StandIn::new();
    stdout_of(&mut profile(&machine, "-b 17.2 --range step", "./app 0 nvtx=step 1 end-nvtx 2"));
    assert_rows(&machine, &[1]);
}

#[test]
fn dispatches_are_numbered_in_each_process_with_the_kernels_of_graphs() {
    let machine = StandIn::new();
    let script = "./app capture 1 2 end-capture 0 graph 3; ./app 4 5 6 7";
    let stderr = stderr_of(&mut profile(&machine, "-b 17.2 -d 2 3", script), 0);
    assert_rows(&machine, &[-2, 3, 6, 7]);
    assert!(stderr.contains("1 of 4 launches (first: \"chase_pointers\") have times"), "{stderr}");
}

#[test]
fn a_filter_that_matches_nothing_says_so_after_one_run() {
    for (flags, script, code, cause) in [
        ("-k gemm", "./app 0 1", 1, "stream_triad"),
        ("--range step", "./app push=steps 0 pop", 1, "\"step\""),
        ("--device 1", "./app 0", 1, "--device"),
        (&format!("-d 9 {MULTIPLEX}"), "./app 0 1", 1, "from 0 to 1"),
        ("-k iterate", "./app 0; exit 4", 4, "exited with status 4 before a launch was selected"),
    ] {
        let machine = StandIn::new();
        let stderr = stderr_of(&mut profile(&machine, flags, script), code);
        assert!(stderr.contains(cause), "{stderr}");
        assert!(runs(&machine) == 1 && !machine.path("out").exists());
    }
}

#[test]
fn top_counts_a_few_launches_of_the_costliest_kernel_and_times_all() {
    let machine = StandIn::new();
    let mut command = profile(&machine, "--top 1 --top-launches 2", "./app 3 2 1 4 7 10");
    let analysis = stdout_of(&mut command);
    assert_rows(&machine, &[-3, -2, 1, 4, -7, -10]);
    assert_eq!(counted(&machine), [1, 4].repeat(passes()));
    assert!(analysis.contains("compute-bound"), "{analysis}");
    let warnings = manifest(&machine.path("out")).warnings;
    assert!(warnings[0].message.starts_with("4 of 6") && warnings[0].message.contains("--top"));
}

#[test]
fn kokkos_labels_name_kernels_and_select_them() {
    let script = "./app for=fill 0 end-for 1 for=axpy 3 for=inner 2 end-for 6 end-for";
    let machine = StandIn::new();
    stdout_of(&mut profile(&machine, "-b 17.2", script));
    let names = column(&machine, "Kernel_Name");
    assert_eq!(names, ["fill", &rows(&example())[1]["Kernel_Name"], "axpy", "inner", "axpy"]);

    for flags in ["-b 17.2 -k axpy", &format!("-b 17.2 -k axpy {MULTIPLEX}")] {
        let machine = StandIn::new();
        stdout_of(&mut profile(&machine, flags, script));
        assert_eq!(column(&machine, "Kernel_Name"), ["axpy"; 2]);
        assert!(
            counted(&machine).contains(&6) && counted(&machine).iter().all(|&n| n == 3 || n == 6)
        );
    }
}

#[test]
fn launches_that_differ_in_a_rerun_are_reported_and_never_paired() {
    let shape = "(first: \"stream_triad\") lack counters, because a rerun launched their kernel in another shape";
    for (join, later, expected, report) in [
        ("grid", "./app 1 3 larger=6 9", [1, -3, -6, -9], format!("3 of 4 launches {shape}")),
        ("kernel", "./app 1 3 larger=6 9", [1, 3, -6, 9], format!("1 of 4 launches {shape}")),
        ("kernel", "./app 1 3 9", [1, -3, -6, -9], "another number of times".into()),
        ("grid", "./app 2 1 3 6 9 5", [1, 3, 6, 9], "leaves out: 2".into()),
    ] {
        let machine = StandIn::new();
        let script = changing("./app 1 3 6 9", later);
        let stderr =
            stderr_of(&mut profile(&machine, &format!("-b 17.2 --join-type {join}"), &script), 0);
        assert!(stderr.contains(&report), "{stderr}");
        assert_rows(&machine, &expected);
    }
}

#[test]
fn values_that_cupti_leaves_out_without_an_error_are_reported() {
    let machine = StandIn::new();
    let mut command = profile(&machine, "-b 17.2", "./app 1 2");
    let stderr = stderr_of(command.env("STAND_IN_FAULT", "no-values"), 0);
    assert!(stderr.contains("2 of 2 launches") && stderr.contains("not be counted"), "{stderr}");
}

#[test]
fn multiplexing_gives_every_launch_every_counter_in_one_run() {
    let machine = StandIn::new();
    let script = format!("./app {} capture 0 end-capture graph", "3 4 5 ".repeat(200));
    let stderr = stderr_of(&mut profile(&machine, MULTIPLEX, &script), 0);
    assert!(stderr.contains("counters are estimates"), "{stderr}");
    assert_eq!((runs(&machine), counted(&machine).len()), (1, 3 * passes() * (1 + 4)));
    let found = rows(&machine.path("out"));
    let recorded = rows(&example());
    let duration = |row: &Row| {
        row["End_Timestamp"].parse::<u64>().unwrap()
            - row["Start_Timestamp"].parse::<u64>().unwrap()
    };
    let facts = |row: &Row| (counters(row), duration(row), row["Arch_VGPR"].clone());
    assert_eq!(found.len(), 601);
    for (found, recorded) in found[..600].iter().zip(recorded[3..6].iter().cycle()) {
        assert_eq!(facts(found), facts(recorded));
    }
    assert_eq!(found[600][INSTRUCTIONS], "");
    assert!(!machine.path("out/unfinished").exists());
}

#[test]
fn multiplexing_says_which_kernels_have_too_few_launches() {
    let enough = "1 ".repeat(passes() + 1);
    let half = "3 larger=3 ".repeat(passes() / 2 + 1);
    let script = format!("./app {enough} {half} wait _exit");
    let machine = StandIn::new();
    let stderr = stderr_of(&mut profile(&machine, MULTIPLEX, &script), 0);
    let needs = format!("too few launches: multiplexing needs {}", passes() + 1);
    assert!(
        stderr.contains("(first: \"stream_triad\") lack") && stderr.contains(&needs),
        "{stderr}"
    );
    assert_eq!(counters(&rows(&machine.path("out"))[0]), counters(&rows(&example())[1]));

    let machine = StandIn::new();
    let stderr = stderr_of(&mut profile(&machine, "--iteration-multiplexing=kernel", &script), 0);
    assert!(!stderr.contains("too few"), "{stderr}");
}

#[test]
fn a_multiplexed_program_that_is_killed_keeps_times_though_it_never_waited() {
    let machine = StandIn::new();
    let script = format!("./app {} '!kill $PPID'", "1 ".repeat(passes() + 2));
    let stderr = stderr_of(&mut profile(&machine, MULTIPLEX, &format!("exec {script}")), 143);
    assert!(stderr.contains("what it ran is kept"), "{stderr}");
    let first = &rows(&machine.path("out"))[0];
    let recorded = &rows(&example())[1];
    assert_eq!(
        (counters(first), &first["End_Timestamp"]),
        (counters(recorded), &recorded["End_Timestamp"])
    );
}

#[test]
fn double_precision_alone_is_not_called_a_mistake() {
    let mut recorded = rows(&example());
    for (column, value) in &mut recorded[1] {
        if column.contains("_op_f") && column.contains("thread_inst") {
            *value = "0".into();
        } else if column.contains("op_dfma") || column.contains("pipe_fp64") {
            *value = "50".into();
        }
    }
    let machine = StandIn::replaying(&recorded);
    let analysis = stdout_of(&mut profile(&machine, "", "./app 1"));
    assert!(analysis.contains("Verdict") && !analysis.contains("FP64 in an"), "{analysis}");
}

#[test]
fn multiplexing_counts_only_what_is_selected() {
    let many = |row: i32| format!("{row} ").repeat(20);
    let [a, b, c] = [0, 3, 1].map(many);
    let script = format!("./app {a} push=late {b} pop gpu=1 {c} 1");
    for (flags, row, launches) in [
        ("-k ^iter", 1, 21),
        ("-d 20:40", 3, 20),
        ("-k triad --kernel-iteration-range 21-40", 3, 20),
        ("--range late", 3, 20),
        ("--device 1", 1, 21),
    ] {
        let machine = StandIn::new();
        stdout_of(&mut profile(&machine, &format!("{flags} {MULTIPLEX}"), &script));
        assert_eq!(counted(&machine), vec![row; passes()], "{flags}");
        let found = rows(&machine.path("out"));
        assert_eq!((found.len(), runs(&machine)), (launches, 1), "{flags}");
        assert_eq!(counters(&found[launches - 1]), counters(&rows(&example())[row as usize]));
    }
}

#[test]
fn top_in_one_run_keeps_the_counters_of_the_costliest_kernel() {
    let script = format!("./app {}", "3 1 ".repeat(20));
    for (flags, launches) in [("--top 1", 20), ("--top 1 --top-launches 2", 2)] {
        let machine = StandIn::new();
        stdout_of(&mut profile(&machine, &format!("{flags} {MULTIPLEX}"), &script));
        let mut found = rows(&machine.path("out"));
        assert_eq!((found.len(), runs(&machine)), (40, 1));
        found.retain(|row| !row[INSTRUCTIONS].is_empty());
        let costliest = counters(&rows(&example())[1]);
        assert_eq!(Vec::from_iter(found.iter().map(counters)), vec![costliest; launches]);
    }
}

#[test]
fn passes_for_tensor_operations_count_only_the_kernels_that_have_some() {
    let mut recorded = rows(&example());
    for (column, value) in &mut recorded[1] {
        if column == BF16 || column.starts_with("sm__pipe_tensor_type") {
            *value = "64".into();
        }
    }
    for (flags, counted_launches) in [("", 20), (MULTIPLEX, 1)] {
        let machine = StandIn::replaying(&recorded);
        stdout_of(&mut profile(&machine, flags, &format!("./app {}", "0 1 ".repeat(20))));
        assert_eq!(column(&machine, BF16), ["0", "64"].repeat(20));
        let times = |row| counted(&machine).iter().filter(|&&it| it == row).count();
        assert_eq!(times(0), counted_launches * passes());
        assert!(times(1) > times(0));
    }
}

/// Runs `fault` in its third run, which is pass 3, and otherwise all the table's launches.
fn failing_once(fault: &str) -> String {
    format!("if [ $(wc -l < runs) = 3 ]; then {fault}; fi; ./app all")
}

#[test]
fn a_profile_that_is_stopped_keeps_its_passes_and_is_resumed_from_them() {
    for fault in ["exit 9", "(kill -TERM $PPID); exec sleep 9", "kill -KILL $PPID; exit"] {
        let machine = StandIn::new();
        let script = failing_once(fault);
        let mut command = profile(&machine, "", &script);
        assert!(!command.stderr(Stdio::null()).output().unwrap().status.success());
        let stopped = manifest(&machine.path("out"));
        assert_eq!(stopped.passes.len(), 2, "{fault}");
        assert!(stopped.warnings[0].message.contains("--resume"), "{:?}", stopped.warnings);
        let counter = &stopped.passes[1].counters[0];
        let recorded = rows(&example());
        assert!(column(&machine, counter).iter().eq(recorded.iter().map(|row| &row[counter])));
        stdout_of(gable().arg("analyze").arg(machine.path("out")));

        for _ in 0..2 {
            stdout_of(&mut profile(&machine, "--resume", &script));
            assert_eq!(runs(&machine), 1 + passes() + 1, "{fault}");
            assert_eq!(rows(&machine.path("out")), recorded);
            assert_eq!(manifest(&machine.path("out")).warnings, []);
            assert!(!machine.path("out/unfinished").exists());
        }
    }
}

#[test]
fn only_the_same_profile_is_resumed() {
    let machine = StandIn::new();
    let script = failing_once("exit 9");
    stderr_of(&mut profile(&machine, "-k triad", &script), 9);
    let refused = |flags: &str, script: &str, cause: &str| {
        let before = (runs(&machine), rows(&machine.path("out")));
        let stderr = stderr_of(&mut profile(&machine, &format!("--resume {flags}"), script), 1);
        assert!(stderr.contains("cannot resume") && stderr.contains(cause), "{stderr}");
        assert_eq!((runs(&machine), rows(&machine.path("out"))), before);
    };
    let others = || {
        refused("-k triad", "./app all", "another command");
        refused("", &script, "other launches, --kernel \"triad\"");
        refused("-k triad -b 17.2", &script, "another plan");
    };
    others();
    let path = machine.path("out/unfinished/state.json");
    let first = &manifest(&machine.path("out")).passes[1];
    let state = fs::read_to_string(&path).unwrap();
    fs::write(&path, state.replace(&first.counters[0], "other__counter")).unwrap();
    refused("-k triad", &script, "another plan");
    fs::write(&path, &state[..40]).unwrap();
    refused("-k triad", &script, "state.json cannot be read");
    fs::write(&path, state).unwrap();
    stdout_of(&mut profile(&machine, "--resume -k triad", &script));
    others();
}

#[test]
fn resuming_gets_the_counters_that_were_refused_and_repeats_a_failed_first_run() {
    let machine = StandIn::new();
    stdout_of(profile(&machine, "-b 17.2", "./app 1 2").env("STAND_IN_FAULT", "no-permission"));
    stdout_of(&mut profile(&machine, "-b 17.2 --resume", "./app 1 2"));
    assert_rows(&machine, &[1, 2]);

    let machine = StandIn::new();
    let script = changing("./app 1; exit 3", "./app 1 2");
    stderr_of(&mut profile(&machine, "-b 17.2", &script), 3);
    stdout_of(&mut profile(&machine, "-b 17.2 --resume", &script));
    assert_rows(&machine, &[1, 2]);
}

#[test]
fn each_pass_can_be_kept_in_a_file_that_a_later_profile_replaces() {
    let machine = StandIn::new();
    stdout_of(&mut profile(&machine, "-V", "./app 0 1"));
    for (number, pass) in manifest(&machine.path("out")).passes[1..].iter().enumerate() {
        let text = fs::read_to_string(machine.path(&format!("out/pmc_perf_{number}.csv"))).unwrap();
        assert!(text.lines().next().unwrap().ends_with(&pass.counters.join(",")));
        assert_eq!(text.lines().count(), 3);
    }
    stdout_of(&mut profile(&machine, "--overwrite", "./app 0"));
    assert!(!machine.path("out/pmc_perf_0.csv").exists());
}

#[test]
fn the_timeline_of_the_first_run_is_kept_without_a_warning() {
    for flags in ["-b 17.2", &format!("-b 17.2 {MULTIPLEX}")] {
        let machine = StandIn::new();
        stdout_of(&mut profile(&machine, flags, "./app 0 push=step 1 1 pop wait"));
        let report = ["report", "--format", "json", "out/gable-timeline"];
        let report: Value = serde_json::from_str(&stdout_of(machine.gable().args(report))).unwrap();
        let calls = |list: &str, name: &str| {
            let mut entries = report[list].as_array().unwrap().iter();
            entries.find(|entry| entry["name"] == name).map(|entry| entry["calls"].clone())
        };
        assert_eq!(calls("api_calls", "cuLaunchKernel"), Some(3.into()), "{flags}");
        assert_eq!(calls("regions", "step"), Some(1.into()), "{flags}");
        assert!(!report["warnings"].to_string().contains("CUPTI"), "{report}");
    }
}

#[test]
fn a_plan_needs_cupti_but_no_gpu() {
    let plan = |cupti: &std::path::Path| {
        let mut command = gable();
        command.args(["profile", "--plan", "sm_90", "--format", "json"]).env("GABLE_CUPTI", cupti);
        command
    };
    let stderr = stderr_of(&mut plan("/no/libcupti.so".as_ref()), 1);
    assert!(stderr.contains("cannot plan for sm_90") && stderr.contains("pip install"), "{stderr}");

    let Some(installations) = gable_testkit::nvidia_packages() else { return };
    let mut files = installations.iter().map(|it| it.join("nvidia/cu13/lib/libcupti.so.13"));
    let json = stdout_of(&mut plan(&files.find(|file| file.exists()).unwrap()));
    let plan: Value = serde_json::from_str(&json).unwrap();
    let all = ["passes", "matrix_passes"].iter().flat_map(|key| plan[key].as_array().unwrap());
    let names = all.flat_map(|pass| pass["counters"].as_array().unwrap());
    let names = BTreeSet::from_iter(names.map(|name| name.as_str().unwrap().to_owned()));
    assert_eq!(names, Catalogue::built_in("sm_90").unwrap().counters(&[]).unwrap());
    assert!(plan["passes"].as_array().unwrap().len() <= passes());
}
