//! Measuring ceilings through the stand-in driver, whose kernels take a known time.

use std::process::Command;

use crate::nvidia::{Row, StandIn};
use crate::{stderr_of, stdout_of};

/// gable with a cache of its own.
fn profile(machine: &StandIn, words: &str) -> Command {
    let mut command = machine.gable();
    command.args(["profile", "-p", "out", "--overwrite"]).args(words.split(' '));
    command.env("XDG_CACHE_HOME", machine.path("cache"));
    command
}

fn ceilings(machine: &StandIn) -> Row {
    let table = csv::Reader::from_path(machine.path("out/roofline.csv")).unwrap();
    table.into_deserialize().next().unwrap().unwrap()
}

#[track_caller]
fn assert_ceiling(row: &Row, name: &str, expected: f64) {
    let found: f64 = row[name].parse().unwrap();
    assert!((found / expected - 1.0).abs() < 1e-5, "{name} is {found}, not {expected}");
}

#[test]
fn a_ceiling_is_the_work_of_its_fastest_kernel_over_its_time() {
    let machine = StandIn::new();
    stdout_of(&mut profile(&machine, "--bench-only"));
    let row = ceilings(&machine);
    assert_ceiling(&row, "HBMBw", 2.0 * 16.0 / 0.01);
    assert_ceiling(&row, "L2Bw", 4.0 * 16.0 / 0.01);
    assert_ceiling(&row, "FP32Flops", 256.0 * 2.0 / 0.002);
    assert_ceiling(&row, "MFMATF32Flops", 16.0 * 2.0 * 64.0 * 256.0 * 8.0 / 128.0 / 0.002);
    assert!(!row.contains_key("MFMAF32Flops"), "Hopper has no such instruction");
}

#[test]
fn a_device_is_measured_once_with_or_without_a_home() {
    for cache in ["cache", "/dev/null/cache"] {
        let machine = StandIn::new();
        let measures = |words| {
            let mut command = profile(&machine, words);
            command.env("XDG_CACHE_HOME", machine.path(cache)).env("TMPDIR", machine.path(""));
            stderr_of(&mut command, 0).contains("measuring 16 ceilings")
        };
        let runs = ["-b 4.2.0 -- ./app 0", "-b 4.2.0 -- ./app 0", "--bench-only"];
        assert_eq!(runs.map(measures), [true, false, true]);
    }
}

#[test]
fn what_cannot_be_measured_is_left_out_and_what_was_disturbed_is_not_kept() {
    for (fault, said, absent) in [
        ("old-driver", "could not measure MFMAF8Flops, MFMAF16Flops", "MFMABF16Flops"),
        ("full-memory", "could not measure HBMBw: it needs 1600 MiB", "HBMBw"),
        ("shared-gpu", "is another program using the device?", "none"),
    ] {
        let machine = StandIn::new();
        let stderr = stderr_of(profile(&machine, "--bench-only").env("STAND_IN_FAULT", fault), 0);
        assert!(stderr.contains(said), "{stderr}");
        let row = ceilings(&machine);
        assert!(!row.contains_key(absent), "{row:?}");
        assert_ceiling(&row, "FP32Flops", 256.0 * 2.0 / 0.002);
        let next = stderr_of(&mut profile(&machine, "-b 4.2.0 -- ./app 0"), 0);
        assert!(next.contains("measuring 16 ceilings"), "{next}");
    }
}
