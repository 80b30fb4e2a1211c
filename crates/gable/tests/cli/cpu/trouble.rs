//! Programs that cannot simply be run again and counted.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use super::{CASES, COUNTS, Scratch, compile, profile};
use crate::{gable, stderr_of, stdout_of};

#[test]
fn generated_code_is_unknown_and_not_zero() {
    let report = profile(COUNTS, &CASES, "generated");
    let kernel = report.kernel("generated");
    assert!(kernel["flops"].is_null() && kernel["total_ns"].is_number());
    assert!(report.quantity("generated", "uncounted_share") > 90.0);
    assert!(
        report.warnings().contains("is in code that could not be counted"),
        "{}",
        report.warnings()
    );
}

#[test]
fn calls_that_were_not_counted_are_said_to_be_so() {
    let program = compile("cc", "cpu_programs/unmovable.c", "unmovable", "-O1");
    let report = profile(COUNTS, &program, "");
    let kernel = report.kernel("unmovable");
    assert!(["calls", "mean_ns", "flops"].iter().all(|key| kernel[key].is_null()), "{kernel}");
    assert!(kernel["total_ns"].is_number());
    let warnings = report.warnings();
    assert!(warnings.contains(r#"calls of \"unmovable\" were not counted"#), "{warnings}");
}

#[test]
fn a_static_program_has_times_and_the_reason_for_no_counts() {
    let flags = "-O1 -no-pie -static";
    let report = profile(
        COUNTS,
        &compile("gcc", "cpu_programs/kernels.c", "static", flags),
        "plain 9 301 8",
    );
    assert!(
        report.kernel("product")["flops"].is_null()
            && report.kernel("product")["total_ns"].is_number()
    );
    assert!(report.warnings().contains("statically linked"), "{}", report.warnings());
}

#[test]
fn a_program_that_ends_at_once_has_counts_and_no_times() {
    let report = profile(
        COUNTS,
        &compile("gcc", "cpu_programs/kernels.c", "brief", "-O1"),
        "plain 1003 3 1",
    );
    assert_eq!(report.calls_and_flops("triad"), (1, Some(2006)));
    assert!(report.kernel("triad")["total_ns"].is_null());
    assert!(report.warnings().contains("give the program more work"), "{}", report.warnings());
}

#[test]
fn kernels_that_differ_between_runs_keep_only_their_times() {
    let report = profile("", &CASES, "changing");
    assert_eq!(
        ["steady", "more work", "more calls"].map(|kernel| report.calls_and_flops(kernel)),
        [(1, Some(1000)), (1, None), (1, None)]
    );
    assert!(report.warnings().contains("the runs differ"), "{}", report.warnings());
}

#[test]
fn a_rerun_that_fails_gives_its_output_and_status_and_the_times_stay() {
    let scratch = Scratch::new();
    let message = stderr_of(&mut scratch.command("", &CASES, "fails-again"), 7);
    assert!(message.contains("not twice") && message.contains("status 7 in pass 2"), "{message}");
    assert_eq!(scratch.report().calls_and_flops("once"), (1, None));

    let scratch = Scratch::new();
    let message = stderr_of(&mut scratch.command("", &CASES, "unknown"), 3);
    assert!(message.contains("status 3") && !scratch.0.path().join("out").exists(), "{message}");
}

#[test]
fn each_run_gets_the_same_input_from_a_file_or_a_pipe() {
    let scratch = Scratch::new();
    let steps = scratch.0.path().join("steps");
    fs::write(&steps, "4321\n").unwrap();
    stderr_of(scratch.command("", &CASES, "input").stdin(fs::File::open(steps).unwrap()), 0);
    assert_eq!(scratch.report().calls_and_flops("input"), (1, Some(4321)));

    // The script reads one line, and the rest of the pipe is left for `cat`.
    let script = scratch.0.path().join("script");
    fs::write(
        &script,
        format!("#!/bin/sh\nread steps\necho $steps | '{}' input\n", CASES.display()),
    )
    .unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    let profile = scratch.command("--overwrite --quiet", &script, "");
    let mut shell = Command::new("sh");
    shell
        .args(["-c", r#"printf '1234\nrest\n' | { "$@" && cat; }"#, "sh"])
        .arg(profile.get_program())
        .args(profile.get_args());
    assert_eq!(stdout_of(shell.current_dir(scratch.0.path())), "rest\n");
    assert_eq!(scratch.report().calls_and_flops("input"), (1, Some(1234)));
}

#[test]
fn what_the_cpu_cannot_do_is_refused_by_name() {
    for (flags, code, cause) in [
        ("--join-type kernel", 1, "--join-type kernel is not available on the CPU"),
        ("--cpu-kernels openmp", 1, "no OpenMP regions"),
        ("-k absent", 1, "--kernel matches none"),
    ] {
        let message = stderr_of(&mut Scratch::new().command(flags, &CASES, "many"), code);
        assert!(message.contains(cause), "{message}");
    }
    let mut both = gable();
    both.args(["profile", "--device", "0", "--cpu-kernels", "functions", "--"])
        .arg(Path::new("true"));
    assert!(stderr_of(&mut both, 2).contains("--device names a GPU"));
}
