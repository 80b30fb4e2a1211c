//! Profiles of a single run: exact in small files, estimated in large ones, and harmless in both.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use gable_testkit::program;

use super::counts::VECTORS;
use super::{CASES, COUNTS, Report, Scratch, assert_near, callgrind, compile, profile};
use crate::{stderr_of, stdout_of};

const ONCE: &str = "--iteration-multiplexing";
/// The FLOPs of a call of each kernel of `once.cpp`.
const FLOPS: [(&str, u64); 2] = [("branches", 160_001), ("throws", 120_000)];

static SMALL: LazyLock<PathBuf> = LazyLock::new(|| build("small", ""));
static LARGE: LazyLock<PathBuf> = LazyLock::new(|| build("large", "-DLARGE"));

fn build(name: &str, flags: &str) -> PathBuf {
    // Valgrind reads no newer debug information.
    compile("g++", "cpu_programs/once.cpp", name, &format!("-O2 -gdwarf-4 -pthread {flags}"))
}

/// The profile, once the program is known to print under gable what it does alone.
#[track_caller]
fn unharmed(program: &Path, arguments: &str) -> Report {
    let scratch = Scratch::new();
    let output = stdout_of(&mut scratch.command(&format!("{ONCE} --quiet"), program, arguments));
    assert_eq!(output, stdout_of(Command::new(program).args(arguments.split(' '))));
    scratch.report()
}

/// How much is counted depends on the machine's load, but an estimate must own up to its error.
#[track_caller]
fn assert_estimated(report: &Report, kernel: &str, flops: u64) {
    assert_eq!(report.quantity(kernel, "sampled"), 1.0);
    let error = report.quantity(kernel, "sampling_error") / 100.0;
    assert!(error > 0.0 && report.warnings().contains("samples stand in"), "{}", report.warnings());
    assert_near(report.calls_and_flops(kernel).1.unwrap() as f64, flops as f64, 6.0 * error + 0.01);
}

#[test]
fn one_run_has_the_counts_of_several() {
    let program = compile("gcc", "cpu_programs/kernels.c", "one-run", VECTORS);
    // Long enough for many turns, and for loops to outlast their registers.
    let [once, several] =
        [ONCE, COUNTS].map(|flags| profile(flags, &program, "marked 1000003 301 40"));
    for kernel in ["triad", "stencil", "product"] {
        assert_eq!(once.calls_and_flops(kernel), several.calls_and_flops(kernel));
        // The recorder's calls of the C library differ a little.
        assert_near(
            once.quantity(kernel, "instructions"),
            several.quantity(kernel, "instructions"),
            0.005,
        );
    }
    assert_eq!(once.calls_and_flops("triad"), (40, Some(40 * 2 * 1_000_003)));
    // L1 holds next to none of a triad's arrays, and a store fetches its line first. On a processor with
    // a large cache the turns are long, and may all miss this kernel.
    match once.metric("triad", "L2 Read") {
        Some(bytes) => assert_near(bytes, 24e6, 0.05),
        None => assert!(once.warnings().contains("too short to estimate"), "{}", once.warnings()),
    }
    assert!(once.quantity("triad", "time_error") > 0.0);
}

#[test]
fn one_run_follows_threads_jumps_and_functions() {
    let report = profile(ONCE, &CASES, "short-calls");
    assert_eq!(report.calls_and_flops("add"), (3_000_000, Some(60_000_000)));
    assert_eq!(report.calls_and_flops("jump_out"), (4, Some(80_000_000)));
    let is_gables = |name: &&str| *name == "read" || name.contains("libgable");
    assert!(!report.names().iter().any(is_gables), "{:?}", report.names());
    let report = profile(ONCE, &CASES, "threads");
    for (kernel, flops) in [("pool", 400_000), ("fresh", 900_000), ("tasks", 500_000)] {
        assert_eq!(report.calls_and_flops(kernel), (2, Some(2 * flops)), "{kernel}");
    }
}

#[test]
fn blocks_without_counters_have_the_counts_that_callgrind_finds() {
    let report = unharmed(&SMALL, "threads 200 2");
    for (kernel, flops) in FLOPS {
        assert_eq!(report.calls_and_flops(kernel), (400, Some(400 * flops)));
        assert_eq!(report.quantity(kernel, "sampled"), 0.0);
    }
    let Some(valgrind) = program("valgrind") else { return };
    let instructions = callgrind(&valgrind, "branches", &SMALL, "threads 1 1");
    assert_eq!(report.quantity("branches", "instructions"), instructions);
}

#[test]
fn a_large_file_gets_its_probes_while_threads_run_and_throw_in_it() {
    let report = unharmed(&LARGE, "threads 1000 3");
    FLOPS.iter().for_each(|(kernel, flops)| assert_estimated(&report, kernel, 3000 * flops));

    let report = profile(ONCE, &LARGE, "marked 40");
    assert_eq!(report.calls_and_flops("work").0, 50);
    assert_estimated(&report, "work", 2000 * (FLOPS[0].1 + FLOPS[1].1 + 1));
}

#[test]
fn a_killed_program_keeps_its_counts() {
    let scratch = Scratch::new();
    stderr_of(&mut scratch.command(ONCE, &SMALL, "killed 3000"), 137);
    let report = scratch.report();
    let error = report.quantity("branches", "sampling_error") / 100.0;
    let flops = report.calls_and_flops("branches").1.unwrap();
    assert_near(flops as f64, 3000.0 * FLOPS[0].1 as f64, 6.0 * error + 0.01);
}

#[test]
fn the_runtimes_thread_does_not_outlast_the_programs() {
    unharmed(&SMALL, "alone 20");
    let scratch = Scratch::new();
    stderr_of(&mut scratch.command(ONCE, &SMALL, "raw-exit 1"), 5);
    assert_eq!(scratch.report().names(), ["work"]);
}

#[test]
fn many_threads_fit_a_limited_address_space() {
    let scratch = Scratch::new();
    let profile = scratch.command(ONCE, &SMALL, "threads 2 24");
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"ulimit -v 6000000; exec "$@""#, "sh"]).arg(profile.get_program());
    let variables = profile.get_envs().filter_map(|(name, value)| Some((name, value?)));
    stderr_of(shell.args(profile.get_args()).envs(variables).current_dir(scratch.0.path()), 0);
    assert_eq!(scratch.report().calls_and_flops("branches"), (48, Some(48 * FLOPS[0].1)));
}

#[test]
fn data_that_stay_in_the_cache_are_not_taken_to_come_from_memory() {
    let report = profile(ONCE, &SMALL, "cached 8000");
    // On a processor with a large cache the turns are long, and may all miss this kernel.
    match report.metric("cached", "DRAM Read") {
        Some(bytes) => assert!(bytes < 0.6 * 131_072.0, "{bytes}"),
        None => assert!(report.warnings().contains("too short"), "{}", report.warnings()),
    }
}
