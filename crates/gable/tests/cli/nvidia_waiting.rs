//! Kernels that wait for other work, against the stand-in, in which counting one hangs for ever.

use std::fs;

use crate::nvidia::{StandIn, rows};
use crate::{stderr_of, undisturbed};

/// Row 0 waits for row 1, which is on another stream.
const HANDSHAKE: &str = "stream=0 waiter=0 stream=1 1 wait ";

/// What gable printed, and the rows that ran with the counters on.
fn profile(machine: &StandIn, flags: &str, script: &str) -> (String, String) {
    let mut command = machine.gable();
    command.args(["profile", "-p", "out", "--no-roof"]).args(flags.split_whitespace());
    command.args(["--", "sh", "-c", &format!("echo >> runs; exec {script}")]);
    let stderr = stderr_of(command.env("STAND_IN_LOG", machine.path("counted")), 0);
    (stderr, fs::read_to_string(machine.path("counted")).unwrap_or_default().replace('\n', ""))
}

#[test]
fn kernels_that_wait_for_each_other_are_never_counted_in_one_run() {
    // The warm-up launches end by themselves.
    let script =
        format!("./app stream=1 1 stream=0 0 0 wait {} {}", HANDSHAKE.repeat(8), "2 ".repeat(8));
    assert_eq!(profile(&StandIn::new(), "", &script).1, "");
    let run = || {
        let (_, counted) = profile(&StandIn::new(), "-b 17.2", &script);
        assert!(!counted.contains('0'), "{counted}");
        counted
    };
    // A busy machine can make any kernel seem to wait.
    assert!(undisturbed(run, |counted| !counted.contains('2')).contains('2'));
}

#[test]
fn reruns_try_kernels_that_overlap_and_count_the_others() {
    let machine = StandIn::new();
    let (stderr, counted) =
        profile(&machine, "--rerun -b 17.2", &format!("./app {} 2", HANDSHAKE.repeat(3)));
    assert!(stderr.contains("6 of 7 launches (first: \"stream_triad\") have times but no counters, because they wait"), "{stderr}");
    assert_eq!(counted, "2");
    assert_ne!(rows(&machine.path("out"))[6]["dram__bytes_read.sum"], "");
}

#[test]
fn a_rerun_that_stalls_all_the_same_is_made_again_without_that_kernel() {
    let machine = StandIn::new();
    let first = "./app stream=1 2 stream=0 0 wait";
    let later = "./app stream=1 2 stream=0 waiter=0 stream=1 larger=1 wait";
    let script = format!("sh -c 'if [ $(wc -l < runs) = 1 ]; then {first}; else exec {later}; fi'");
    let (stderr, counted) = profile(&machine, "--rerun -b 17.2", &script);
    assert!(stderr.contains("this pass runs again, and leaves the kernel alone"), "{stderr}");
    assert_eq!(counted, "202");
    assert!(
        stderr.contains("1 of 2 launches (first: \"stream_triad\") have times but no"),
        "{stderr}"
    );
}
