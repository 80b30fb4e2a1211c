//! Which passes one run takes, and the programs that must not be counted.

use std::fs;
use std::process::Command;

use serde_json::Value;

use super::{MI210, MI355, Machine, counters};
use crate::jobs::analysis;
use crate::{stderr_of, stdout_of};

/// A kernel on an MI210 that moves 4.5 GB in the 3 ms of `k 1000`, and does nothing else.
const STREAMING: &str = "TCC_EA_RDREQ_sum=70312500 GRBM_GUI_ACTIVE=5100000";

fn profile(machine: &Machine, flags: &str) -> Command {
    machine.tool("gable", &format!("profile -p out --overwrite --no-roof {flags} --"))
}

fn script(machine: &Machine, flags: &str, script: &str) -> Command {
    let mut command = profile(machine, flags);
    command.args(["sh", "app", script]);
    command
}

fn kernels(machine: &Machine) -> Vec<Value> {
    analysis(&machine.path("out"), "")["kernels"].as_array().unwrap().clone()
}

/// How many groups of counters rocprofv3 was given in its last run.
fn groups(machine: &Machine) -> usize {
    machine.lines("runs").last().unwrap().parse().unwrap()
}

#[test]
fn kernels_with_fewer_launches_than_passes_get_their_verdicts() {
    let machine = Machine::with(&[MI210]);
    let steps = "for step in 1 2 3 4 5 6 7 8 9 10; do k 1000 a; k 1000 b; k 1000 c; done";
    for (flags, launches, count) in [
        ("", "k 1000 a", 1),
        ("", steps, 3),
        // Only the kernels that are named take turns.
        ("-k late", "k 1 a; k 1 b; k 1000 late", 1),
    ] {
        let said =
            stderr_of(script(&machine, flags, launches).env("STAND_IN_VALUES", STREAMING), 0);
        assert!(said.contains("add --rerun"), "{said}");
        let rules = kernels(&machine).into_iter().map(|it| it["verdict"]["cause"]["rule"].clone());
        assert_eq!(Vec::from_iter(rules), vec!["dram_bandwidth"; count], "{launches}");
    }
}

#[test]
fn a_long_loop_gets_every_counter_but_those_of_channels() {
    let machine = Machine::with(&[MI355]);
    stdout_of(&mut script(&machine, "", "for step in $(seq 31); do k 1 a; done"));
    let row = &machine.rows("pmc_perf.csv")[30];
    assert!(counters(row).into_iter().all(|name| row[name] == machine.value(name, 1)));
    let plan = super::plans::plan("gfx950", "").concat();
    let mut planned = Vec::from_iter(plan.iter().filter(|name| !name.ends_with("[*]")));
    planned.sort();
    assert_eq!(counters(row), planned);
}

#[test]
fn gaps_that_counting_may_have_made_are_no_finding() {
    let machine = Machine::with(&[MI210]);
    // The stand-in leaves a second between kernels.
    for (flags, has_findings) in [("", false), ("--rerun", true)] {
        stdout_of(&mut script(&machine, &format!("-b 7.1.2 {flags}"), "k 1 a; k 1 b"));
        let report = stdout_of(&mut machine.tool("gable", "report out"));
        assert_eq!(report.contains("Long gaps"), has_findings, "{report}");
    }
}

#[test]
fn a_rocprofv3_without_groups_counts_the_most_telling_pass() {
    let machine = Machine::with(&[MI210]);
    let mut command = script(&machine, "", "k 1000 a; k 1000 b");
    command.env("STAND_IN_RELEASE", "6.3").env("STAND_IN_VALUES", STREAMING);
    let said = stderr_of(&mut command, 0);
    assert!(said.contains("the most telling") && said.contains("add --rerun"), "{said}");
    assert_eq!(machine.lines("runs"), ["1"]);
    for kernel in kernels(&machine) {
        assert_eq!(kernel["verdict"]["cause"]["rule"], "dram_bandwidth");
        assert!(kernel["flops"].is_null(), "{kernel}");
    }
}

#[test]
fn a_program_that_loads_rccl_is_only_timed_unless_it_is_asked_for() {
    let machine = Machine::with(&[MI210]);
    let build = |source, flags| crate::compile_in(&machine.path(""), source, flags);
    let launches = "#include <stdlib.h>\nint work(void) { return system(\"sh app 'k 1 a'\"); }";
    build(launches, "-shared -fPIC -o librccl.so");
    build(
        "int work(void); int step(void) { return work(); }",
        "-shared -fPIC ./librccl.so -o lib.so",
    );
    build(
        "int step(void); int main(void) { return step(); }",
        "./lib.so -Wl,--allow-shlib-undefined -o linked",
    );
    fs::write(machine.path("late"), "sh app 'k 1 a' # init_process_group('nccl')").unwrap();
    for (flags, words, counts) in [
        ("", "./linked", false),
        ("", "env A=1 ./linked", false),
        ("--rerun", "./linked", false),
        ("--serialize", "./linked", true),
        ("", "sh late", false),
        // Its first run has shown that no kernel communicates.
        ("--rerun", "sh late", true),
    ] {
        let mut command = profile(&machine, &format!("-b 7.1.2 {flags}"));
        let said = stderr_of(command.args(words.split(' ')), 0);
        assert_eq!(groups(&machine) > 0, counts, "{flags} {words}\n{said}");
        assert_eq!(said.contains("RCCL") && said.contains("--serialize"), !counts, "{said}");
        assert_eq!(kernels(&machine)[0]["total_ns"].as_f64().map(|ns| ns >= 1e3), Some(true));
    }
}

#[test]
fn python_that_could_import_rccl_is_counted_only_with_one_gpu() {
    let machine = Machine::with(&[MI210; 2]);
    fs::create_dir_all(machine.path("env/bin")).unwrap();
    fs::create_dir_all(machine.path("env/lib/python3.12/site-packages/torch")).unwrap();
    std::os::unix::fs::symlink("/bin/sh", machine.path("env/bin/python")).unwrap();
    for (visible, ranks, counts) in [("0,1", "1", false), ("1", "1", true), ("1", "2", false)] {
        let mut command = profile(&machine, "-b 7.1.2");
        command.args(["env/bin/python", "app", "k 1 a"]);
        stdout_of(command.env("HIP_VISIBLE_DEVICES", visible).env("WORLD_SIZE", ranks));
        assert_eq!(groups(&machine) > 0, counts, "{visible} {ranks}");
    }
}

#[test]
fn passes_do_not_follow_a_run_in_which_kernels_communicated() {
    let machine = Machine::with(&[MI210]);
    let launches = "k 1 a; k 2 ncclDevKernel_Generic";
    let said = stderr_of(&mut machine.profile("rocprof-compute", "-b 7.1.2", launches), 0);
    assert!(said.contains("ncclDevKernel_Generic") && said.contains("--serialize"), "{said}");
    assert_eq!(machine.lines("runs"), ["0"]);
    stdout_of(&mut machine.profile("rocprof-compute", "-b 7.1.2 --resume --serialize", launches));
    machine.assert_rows("pmc_perf.csv", &[1, 2]);
}

#[test]
fn a_pass_that_stalls_is_ended_with_its_children_and_the_times_are_kept() {
    let machine = Machine::with(&[MI210]);
    let stalls = "k 1 a; if [ $run = 2 ]; then sleep 600 & echo $! > child; wait; fi";
    let rerun = |seconds| {
        let mut command = script(&machine, "--rerun -b 7.1.2", stalls);
        command.env("GABLE_PASS_TIMEOUT", seconds);
        command
    };
    assert!(stderr_of(&mut rerun("soon"), 1).contains("GABLE_PASS_TIMEOUT"));
    let said = stderr_of(&mut rerun("1"), 0);
    assert!(said.contains("had not ended after 1 s") && said.contains("--resume"), "{said}");
    machine.assert_rows("pmc_perf.csv", &[-1]);
    // On a very busy machine the limit may come before the child does.
    for child in machine.lines("child") {
        let command = fs::read(format!("/proc/{child}/cmdline")).unwrap_or_default();
        assert!(!command.starts_with(b"sleep"));
    }
}

#[test]
fn a_crash_that_rocprofv3_does_not_survive_keeps_the_timeline() {
    let machine = Machine::with(&[MI210]);
    // The loop gives the timeline some samples.
    let dies = "k 1 a; i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done; kill -KILL $$";
    let said = stderr_of(&mut script(&machine, "", dies), 137);
    assert!(said.contains("before a kernel was recorded"), "{said}");
    assert!(stdout_of(&mut machine.tool("gable", "report out")).contains("Trace of"));

    let said = stderr_of(&mut script(&machine, "", "sh app 'k 1 a'; k 2 b; kill -KILL $$"), 137);
    assert!(said.contains("could not save the kernels") && kernels(&machine).len() == 1, "{said}");
}

#[test]
fn without_a_topology_one_run_gives_times() {
    let machine = Machine::with(&[]);
    let mut command = script(&machine, "", "k 1 a");
    let said = stderr_of(command.env("STAND_IN_AGENTS", super::collection::AGENTS), 0);
    assert!(said.contains("add --rerun") && machine.lines("runs") == ["0"], "{said}");
    machine.assert_rows("pmc_perf.csv", &[-1]);
}
