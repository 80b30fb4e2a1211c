//! Choosing launches, joining passes, and what is kept when a run goes wrong.

use std::fs;

use super::{MI100, MI210, MI355, Machine, counters};
use crate::jobs::{analysis, as_task};
use crate::nvidia::manifest;
use crate::recordings::assert_verbs_agree;
use crate::{stderr_of, stdout_of};

const MERGED: &str = "pmc_perf.csv";
/// Four passes.
const FEW: &str = "--ipblocks CPF --no-roof";

/// How rocprofv3 describes a machine with an MI300X.
pub const AGENTS: &str = "Node_Id,Logical_Node_Id,Agent_Type,Simd_Count,Simd_Per_Cu,Gfx_Target_Version,Device_Id\n\
                          0,0,CPU,0,0,0,0\n5,1,GPU,1216,4,90402,29857\n";

/// Profiles a script on an MI210, checks its rows, and returns the machine and the messages.
#[track_caller]
fn profiled(flags: &str, script: &str, tags: &[i64]) -> (Machine, String) {
    let machine = Machine::with(&[MI210; 2]);
    let stderr = stderr_of(&mut machine.profile("gable", &format!("{FEW} {flags}"), script), 0);
    machine.assert_rows(MERGED, tags);
    // Filters leave launches out of the table, and not out of the timeline.
    if flags.is_empty() {
        assert_verbs_agree(&machine.path("out"));
    }
    (machine, stderr)
}

/// Launches that rocprofv3 was made to count in the last pass of four.
fn counted_last(machine: &Machine) -> String {
    let counted = machine.lines("counted");
    counted[counted.len() * 3 / 4..].join(" ")
}

#[test]
fn every_channel_of_eight_dies_is_counted() {
    let machine = Machine::with(&[MI355]);
    stdout_of(&mut machine.profile("gable", "--no-roof -b 18", "k 1 a; k 2 b"));
    machine.assert_rows(MERGED, &[1, 2]);
    assert!(machine.rows(MERGED)[0].contains_key("TCC_EA0_WRREQ_DRAM_CREDIT_STALL[127]"));
    assert_eq!(manifest(&machine.path("out")).warnings, []);
    assert!(!machine.files().contains("pmc_perf_0.csv"));
}

#[test]
fn filters_choose_launches_and_spare_the_others_from_counting() {
    let script = "k 1 'a(int*)'; push step; k 2 b; k 3 'a(int*)'; pop; GPU=1 k 4 c; k 9 b";
    for (flags, tags, counted) in [
        ("-k a(int*) c", &[1, 3, 4][..], "1 3 4"),
        ("-k ^[bc]$", &[2, 4, 9], "2 4 9"),
        ("--kernel-iteration-range 2", &[3, 9], "3 9"),
        ("--range step", &[2, 3], "1 2 3 9"),
        ("--device 1", &[4], "4"),
        ("--top 1", &[-1, 2, -3, -4, 9], "2 9"),
        ("--top 1 --top-launches 1", &[-1, 2, -3, -4, -9], "2"),
    ] {
        let (machine, _) = profiled(flags, script, tags);
        assert_eq!(counted_last(&machine), counted, "{flags}");
        let warnings = manifest(&machine.path("out")).warnings;
        let of_top =
            Vec::from_iter(warnings.iter().map(|it| it.message.ends_with("as --top asked")));
        assert_eq!(of_top, Vec::from_iter(flags.starts_with("--top").then_some(true)), "{flags}");
    }
}

#[test]
fn two_kernels_of_one_name_cost_one_more_run_and_no_counters() {
    let (machine, _) = profiled("-d 1", "k 1 add; COPY=1 k 2 add; k 3 add", &[2]);
    assert_eq!(machine.lines("runs").len(), 6);
}

#[test]
fn launches_are_paired_only_beyond_doubt() {
    for (first, later, flags, tags, count) in [
        ("k 1 a; k 2 b; k 3 a", "k 2 b; k 1 a; k 3 a", "", &[1, 2, 3][..], ""),
        ("k 1 a; k 2 b; k 3 a", "k 2 b; k 3 a", "", &[-1, 2, -3], "2 of 3"),
        ("k 1 a; k 2 a; k 3 b", "k 2 a; k 3 b", "-d 0 2", &[-1, 3], "1 of 2"),
        ("k 1 a; k 2 b", "k 1 a 512; k 2 b", "", &[-1, 2], "1 of 2"),
        ("sh app 'k 1 a'; sh app 'k 2 a'", "sh app 'k 1 a'; sh app 'k 2 a'", "", &[1, 2], ""),
        ("sh app 'k 1 a'; sh app 'k 2 a'", "sh app 'k 2 a'", "", &[-1, -2], "2 of 2"),
    ] {
        let script = format!("if [ $run = 1 ]; then {first}; else {later}; fi");
        let (_, stderr) = profiled(flags, &script, tags);
        let warning = stderr.lines().find(|line| line.contains("because a rerun launched"));
        assert_eq!(warning.map_or("", |line| &line["warning: ".len()..][..6]), count, "{stderr}");
    }
}

#[test]
fn launches_that_only_a_rerun_made_are_reported() {
    let (_, stderr) = profiled("", "[ $run = 3 ] && k 9 tuning; k 1 a", &[1]);
    assert!(stderr.contains("a rerun made more launches"), "{stderr}");
}

#[test]
fn kernels_of_a_graph_get_counters_or_a_reason() {
    let script = "k 1 a; GRAPH=1; k 2 b; k 3 c";
    profiled("", script, &[1, 2, 3]);
    let machine = Machine::with(&[MI210]);
    let stderr =
        stderr_of(machine.profile("gable", FEW, script).env("STAND_IN_FAULT", "no-graphs"), 0);
    assert!(stderr.contains("2 of 3 launches") && stderr.contains("HIP graph"), "{stderr}");
    machine.assert_rows(MERGED, &[1, -2, -3]);
}

#[test]
fn a_workload_holds_the_kind_of_gpu_that_did_most() {
    let machine = Machine::with(&[MI100, MI210]);
    let stderr = stderr_of(&mut machine.profile("gable", FEW, "k 1 a; GPU=1 k 2 a"), 0);
    assert!(stderr.contains("1 of 2 launches (first: \"a\") ran on another kind"), "{stderr}");
    machine.assert_rows(MERGED, &[2]);
    assert_eq!(manifest(&machine.path("out")).device.arch, "gfx90a");
}

#[test]
fn a_profile_that_ends_early_keeps_its_passes_and_resumes() {
    for (end, code, cause) in [
        ("echo out of memory; exit 9", Some(9), "exited with status 9 in pass 4"),
        ("kill -TERM $STAND_IN_PARENT; sleep 1", Some(143), "was interrupted in pass 4"),
        ("kill -KILL $STAND_IN_PARENT", None, "the profile is unfinished"),
    ] {
        let machine = Machine::with(&[MI210]);
        let script = format!("k 1 a; k 2 b; k 3 a; if [ $run = 4 ]; then {end}; fi");
        let profile = |flags| machine.profile("gable", &format!("{FEW} --resume {flags}"), &script);
        let output = profile("-k a").output().unwrap();
        assert_eq!(output.status.code(), code);
        assert_eq!(
            String::from_utf8_lossy(&output.stderr).contains("out of memory"),
            code == Some(9)
        );
        let stderr = stderr_of(&mut machine.tool("gable", "analyze out"), 0);
        assert!(stderr.contains(cause) && stderr.contains("2 of 4 passes"), "{stderr}");
        machine.assert_rows("pmc_perf_1.csv", &[1, 3]);

        assert!(stderr_of(&mut profile("-k b"), 1).contains("other launches"));
        assert!(stderr_of(&mut profile("-k a --ipblocks TD"), 1).contains("other counters"));
        stdout_of(&mut profile("-k a"));
        machine.assert_rows(MERGED, &[1, 3]);
        assert_eq!(counters(&machine.rows(MERGED)[0]).len(), 10);
        assert_eq!(machine.lines("runs").len(), 6);
        assert_eq!(manifest(&machine.path("out")).warnings, []);
        assert!(stderr_of(&mut profile("-k a"), 0).contains("complete, so nothing is run"));
        assert!(stderr_of(&mut profile("-k a --ipblocks TD"), 1).contains("other counters"));
        assert_eq!(machine.lines("runs").len(), 6);
    }
}

#[test]
fn what_rocprofv3_cannot_count_is_named_and_the_rest_is_kept() {
    for (variable, value, flags, warning) in [
        ("STAND_IN_FAULT", "no-counters", FEW, "counted nothing"),
        ("STAND_IN_RELEASE", "6.3", "-b 2.1.14", "no values for SQ_LEVEL_WAVES_ACCUM;"),
        ("STAND_IN_UNKNOWN", "CPF_CPF_STAT_BUSY", FEW, "no values for CPF_CPF_STAT_BUSY;"),
        ("STAND_IN_FAULT", "no-counters", "-b 5 --iteration-multiplexing", "only times"),
    ] {
        let machine = Machine::with(&[MI210]);
        let stderr = stderr_of(machine.profile("gable", flags, "k 1 a").env(variable, value), 0);
        assert!(stderr.contains(warning), "{stderr}");
        machine.assert_rows(MERGED, &[1]);
    }
}

#[test]
fn one_run_gives_each_kernel_of_a_loop_every_pass() {
    let machine = Machine::with(&[MI210]);
    let script = "for step in 1 2 3 4 5 6 7; do k 1 a; k 2 b; done; k 5 once";
    let flags = format!("{FEW} --iteration-multiplexing");
    let stderr = stderr_of(&mut machine.profile("gable", &flags, script), 0);
    assert!(stderr.contains("1 of 15 launches (first: \"once\") lack counters"), "{stderr}");
    assert_eq!(machine.lines("runs").len(), 1);
    assert_verbs_agree(&machine.path("out"));
    let rows = machine.rows(MERGED);
    for (row, tag) in rows[..14].iter().zip([1, 2].into_iter().cycle()) {
        assert_eq!(counters(row).len(), 10);
        assert!(counters(row).into_iter().all(|name| row[name] == machine.value(name, tag)));
    }
}

#[test]
fn a_mistake_is_named_and_leaves_the_earlier_workload() {
    let (machine, _) = profiled("", "k 1 a", &[1]);
    for (flags, script, code, cause, runs) in [
        ("-k z", "k 2 a", 1, "matches none of the program's 1 kernels, such as:\n  \"a\"", 1),
        ("-d 5", "k 2 a", 1, "numbered from 0 to 0", 1),
        ("--range z", "k 2 a", 1, "range named \"z\"", 1),
        ("", "exit 5", 5, "exited with status 5", 1),
        ("-k z", "k 2 a; exit 6", 6, "exited with status 6", 1),
        ("-b 99", "k 2 a", 1, "`99` is no panel", 0),
        ("--ipblocks XYZ", "k 2 a", 2, "SQ, SQC", 0),
        ("--device 2", "k 2 a", 1, "no GPU 2; there are 0 (MI210), 1 (MI210)", 0),
        ("-d 2:2", "k 2 a", 2, "--dispatch", 0),
        ("--set sol", "k 2 a", 2, "launch_stats", 0),
        ("--attach-pid 1", "k 2 a", 2, "has no --attach-pid", 0),
    ] {
        let before = machine.lines("runs").len();
        let stderr =
            stderr_of(&mut machine.profile("gable", &format!("--overwrite {flags}"), script), code);
        assert!(stderr.contains(cause), "{stderr}");
        assert_eq!(machine.lines("runs").len() - before, runs, "{flags}");
        machine.assert_rows(MERGED, &[1]);
    }
}

#[test]
fn overwriting_leaves_nothing_of_the_earlier_workload_and_all_else() {
    let machine = Machine::with(&[MI210]);
    stdout_of(&mut machine.profile("gable", "--roof-only -V", "k 1 a"));
    fs::write(machine.path("out/notes.csv"), "mine").unwrap();
    stdout_of(&mut machine.profile("gable", "--overwrite --set launch_stats", "k 2 a"));
    let files =
        ["gable-timeline", "gable.json", "notes.csv", MERGED, "sysinfo.csv", "timestamps.csv"];
    assert_eq!(Vec::from_iter(machine.files()), files);
    machine.assert_rows(MERGED, &[2]);
}

#[test]
fn ranks_get_a_directory_each() {
    let machine = Machine::with(&[MI210]);
    for (flags, directory) in
        [("-n job", "workloads/job/3"), ("-p o", "o/3"), ("-p r%rank%-%gpumodel%", "r3-MI210")]
    {
        let mut command = machine.tool("gable", &format!("profile {flags} -b 7.1 -- sh app"));
        stdout_of(command.arg("k 1 a").envs([("PMI_RANK", "3"), ("PMI_SIZE", "4")]));
        assert!(machine.path(directory).join(MERGED).exists(), "{directory}");
    }
}

#[test]
fn ranks_run_once_and_their_waiting_is_recorded() {
    let machine = Machine::with(&[MI210]);
    for (rank, tag) in [(0, 1000), (1, 5000)] {
        let launches = format!("k {tag} a; ").repeat(8);
        let script = format!("{launches}{}", crate::regions::WAITS_IN_MPI.display());
        let mut command = machine.tool("gable", &format!("profile -p out {FEW} -- sh app"));
        stdout_of(as_task(command.arg(script), [rank, 2, 0]));
        let last = &machine.rows(&format!("{rank}/{MERGED}"))[7];
        assert_eq!(last["SQ_WAVES"], machine.value("SQ_WAVES", tag));
    }
    let job = &analysis(&machine.path("out"), "")["job"];
    assert_eq!((machine.lines("runs").len(), &job["straggler"]), (2, &1.into()));
    assert!(job["ranks"][0]["waiting_ns"].as_u64() >= Some(50_000_000), "{job}");
}

#[test]
fn without_a_topology_rocprofv3_describes_the_gpu() {
    let machine = Machine::with(&[]);
    stdout_of(machine.profile("gable", FEW, "k 1 a").env("STAND_IN_AGENTS", AGENTS));
    machine.assert_rows(MERGED, &[1]);
    let device = manifest(&machine.path("out")).device;
    assert_eq!((&*device.model, device.specs["num_xcd"]), ("MI300X", 8.0));
}

#[test]
fn bench_only_measures_the_gpu_that_is_visible() {
    let machine = Machine::with(&[MI100, MI210]);
    let bench = |flags| {
        let mut command = machine.tool("gable", &format!("profile --bench-only {flags}"));
        command.env("HIP_VISIBLE_DEVICES", "1");
        command
    };
    let table = stdout_of(&mut bench("-p out"));
    let line = table.lines().find(|line| line.starts_with("HBMBw"));
    assert!(table.contains("MI210") && line.unwrap().contains("2147"), "{table}");
    assert_eq!(
        (machine.lines("hip-devices").concat(), &machine.rows("roofline.csv")[0]["device"]),
        ("0".into(), &"1".into())
    );
    assert!(stderr_of(&mut bench("-p out"), 1).contains("--overwrite"));
    assert!(stderr_of(&mut bench("--device 0"), 1).contains("hides GPU 0"));
}

#[test]
fn a_compiler_that_fails_or_dies_costs_only_the_ceilings() {
    for (log, cause) in [
        ("In kernels.hip:\nerror: unknown builtin\n1 failed", "for gfx90a: unknown builtin\n"),
        ("", "this ROCm may be too old for gfx90a"),
    ] {
        let machine = Machine::with(&[MI210]);
        let mut command = machine.profile("gable", "-b 4", "k 1 a");
        let stderr = stderr_of(command.env("STAND_IN_COMPILER_LOG", log), 0);
        assert!(stderr.contains("no ceilings were measured") && stderr.contains(cause), "{stderr}");
        assert!(!machine.files().contains("roofline.csv"));
        machine.assert_rows(MERGED, &[1]);
    }
}

#[test]
fn the_self_test_passes_on_right_counts_alone() {
    let machine = Machine::with(&[MI210]);
    let doctor = stdout_of(&mut machine.tool("gable", "doctor"));
    assert!(doctor.contains("MI210 (gfx90a)") && doctor.contains("ok       rocprofv3"), "{doctor}");
    // 2^20 waves of 8 multiply-adds, and 2^29 bytes each way in requests of 64.
    let right = "SQ_INSTS_VALU_FMA_F64=8388608 TCC_EA_RDREQ_sum=8388608 TCC_EA_WRREQ_sum=8388608 \
                 TCC_EA_WRREQ_64B_sum=8388608 GRBM_GUI_ACTIVE=3400000 SQ_LEVEL_WAVES_ACCUM=8000000000 \
                 TCC_REQ_sum=5 TCC_REQ[31]=5";
    for (wrong, failed) in [
        ("", ""),
        ("SQ_INSTS_VALU_FMA_F64=8388607", "FP64 FLOPs"),
        ("TCC_EA_RDREQ_sum=4194304", "DRAM bytes"),
        ("TCC_REQ[0]=5", "L2 channels"),
    ] {
        let mut command = machine.tool("gable", "doctor --self-test");
        let output = command.env("STAND_IN_VALUES", format!("{wrong} {right}")).output().unwrap();
        let report = String::from_utf8(output.stdout).unwrap();
        let failures =
            report.lines().filter_map(|line| Some(line.strip_prefix("FAILED   ")?[..15].trim()));
        assert_eq!(String::from_iter(failures), failed, "{report}");
        assert_eq!((output.status.success(), report.lines().count()), (wrong.is_empty(), 6));
    }
}
