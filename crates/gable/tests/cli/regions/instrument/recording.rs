//! What probes record where that is hard: signals, kills, libraries, pauses and sampling.

use std::fs;

use gable_formats::trace::Trace;
use gable_metrics::timeline::Summary;
use gable_wire::probes::MAPPED_SIZE;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use serde_json::Value;

use super::{MODES, Mode, STRESS, Scratch, calls, paths, said};

/// Runs one of the programs in `stress.c`, and gives its output and the report.
fn record(mode: Mode, recording: &str, which: &str, code: i32) -> (String, Value) {
    let scratch = Scratch::new();
    let run = said(scratch.instrumented(mode, "-i 0", recording, &STRESS).arg(which), Some(code));
    assert!(run.err.contains("Probes timed about"), "{}", run.err);
    let report = scratch.report();
    assert_eq!(report["lost_records"], 0);
    (run.out, report)
}

fn total_ns(report: &Value, name: &str) -> u64 {
    let mut regions = report["regions"].as_array().unwrap().iter();
    regions.find(|region| region["name"] == name).unwrap()["total_ns"].as_u64().unwrap()
}

#[test]
fn signals_that_interrupt_probes_lose_no_call() {
    let (output, report) = record(Mode::Launch, "--totals", "interrupt", 0);
    let calls = calls(&report);
    assert_eq!(format!("{} {}\n", calls["step"], calls["on_tick"]), output);
}

#[test]
fn a_killed_program_keeps_every_call_as_events_and_as_totals() {
    for (mode, recording) in [(Mode::Launch, "--raw"), (Mode::Rewrite, "--totals")] {
        let (_, report) = record(mode, recording, "kill", 137);
        assert_eq!(["main", "descend", "step"].map(|name| calls(&report)[name]), [1, 20001, 30000]);
    }
}

#[test]
fn calls_that_exit_last_until_then() {
    for recording in ["-f rocpd", "--totals"] {
        let (_, report) = record(Mode::Launch, recording, "exit", 3);
        let [main, nap] = ["main", "nap_and_exit"].map(|name| total_ns(&report, name));
        assert!(main >= nap && nap >= 50_000_000, "{main} {nap}");
    }
}

#[test]
fn threads_that_come_and_go_share_their_files() {
    let scratch = Scratch::new();
    said(scratch.instrumented(Mode::Launch, "-i 0", "--raw", &STRESS).arg("threads"), Some(0));
    assert_eq!(paths(&scratch.report())["briefly/step"], 300);
    assert!(scratch.names_in(&format!("out/{}/probes", scratch.names_in("out")[0])).len() <= 4);
}

#[test]
fn libraries_are_patched_each_time_before_their_constructors() {
    let (output, report) = record(Mode::Launch, "--raw", "plugins", 0);
    assert_eq!(output, "40\n41\n-42\n");
    let paths = paths(&report);
    assert_eq!(
        (paths["main/open_plugins/linked/guarded/in_plugin"], calls(&report)["set_up"]),
        (3, 3)
    );
}

#[test]
fn a_rewritten_library_records_in_an_ordinary_program() {
    let scratch = Scratch::new();
    let plugin = STRESS.with_file_name("plugins/libplugin.so");
    said(scratch.gable("instrument -i 0 -o lib/libplugin.so --").arg(plugin), Some(0));
    let run = said(scratch.trace(&STRESS).arg("plugins").env("LD_LIBRARY_PATH", "lib"), Some(0));
    assert_eq!((&*run.out, calls(&scratch.report())["in_plugin"]), ("40\n41\n-42\n", 3));
}

#[test]
fn a_pause_leaves_calls_out() {
    let (_, report) = record(Mode::Launch, "--raw", "pause", 0);
    assert_eq!((paths(&report)["main/step"], calls(&report).get("descend")), (2, None));
}

#[test]
fn samples_name_and_unwind_the_copies() {
    for mode in MODES {
        let (_, report) = record(mode, "--sample", "spin", 0);
        let samples = |name: &str, key: &str| {
            let mut functions = report["hot_functions"].as_array().unwrap().iter();
            functions.find(|at| at["name"] == name).expect(name)[key].as_u64().unwrap()
        };
        let spin = samples("spin", "self_samples");
        assert!(spin > 20 && samples("main", "total_samples") >= spin, "{mode:?}");
    }
}

#[test]
fn a_file_that_cannot_grow_counts_its_losses() {
    let scratch = Scratch::new();
    let copy = scratch.rewrite("-i 0", &STRESS);
    let mut command = scratch.gable("trace --raw -d out -- sh -c");
    command.arg("ulimit -f 300; exec $0 kill").arg(copy);
    said(command.env("LD_LIBRARY_PATH", STRESS.parent().unwrap()), Some(137));
    assert!(scratch.report()["lost_records"].as_u64().unwrap() > 50_000);
}

#[test]
fn a_damaged_file_of_calls_is_read_as_far_as_it_goes() {
    let scratch = Scratch::new();
    let mut command = scratch.instrumented(Mode::Launch, "-R ^descend$", "--raw", &STRESS);
    said(command.arg("kill"), Some(137));
    let probes = format!("out/{}/probes", scratch.names_in("out")[0]);
    let path = scratch.path(&probes).join(&scratch.names_in(&probes)[0]);
    let whole = fs::read(&path).unwrap();
    let places = prop_oneof![0..400usize, MAPPED_SIZE..whole.len()];
    let damage = (prop::collection::vec((places, any::<u8>()), 1..4), 0..4 * whole.len());
    let check = |(changes, length): (Vec<(usize, u8)>, usize)| {
        let mut bytes = whole.clone();
        changes.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        bytes.truncate(length);
        fs::write(&path, bytes).unwrap();
        let trace = Trace::open(&[scratch.path("out")]).unwrap();
        let summary = Summary::of(&trace.sources, &|| ()).unwrap();
        // A changed byte may turn the exits after it into entries.
        prop_assert!(
            summary
                .regions
                .iter()
                .all(|at| at.name == "descend" && at.statistics.calls <= 2 * 20001)
        );
        Ok(())
    };
    TestRunner::new(gable_testkit::seeded(12)).run(&damage, check).unwrap();
}
