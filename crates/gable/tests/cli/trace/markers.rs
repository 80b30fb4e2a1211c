//! ROCTx and NVTX, and the ways to record only part of a run.

use std::process::Command;

use super::{MARKERS, PREFIX, Scratch, census, compile, named};
use crate::{stderr_of, stdout_of};

const AWKWARD: &str = "a \"b\",\nc";

#[test]
fn marks_and_ranges_come_back_from_every_format() {
    for format in ["rocpd", "json", "csv"] {
        let scratch = Scratch::new();
        let times = stdout_of(scratch.trace(&format!("-f {format}"), &MARKERS).arg("basics"));
        let trace = scratch.only_process();
        let names = [AWKWARD, "in thread", "mark", "outer", "overlapping"];
        assert_eq!(census(&trace), names.map(|name| (name, 1)), "{format}");

        let [inner, in_thread, mark, outer, overlapping] = names.map(|name| named(&trace, name));
        let own_ns: Vec<u64> = times.lines().map(|line| line.parse().unwrap()).collect();
        let order = [
            own_ns[0] - 1_000,
            outer.start_ns,
            overlapping.start_ns,
            inner.start_ns,
            mark.start_ns,
            mark.end_ns + 20_000_000,
            inner.end_ns,
            outer.end_ns,
            own_ns[1] + 1_000,
            overlapping.end_ns,
        ];
        assert!(order.is_sorted(), "{format}: {order:?}");
        assert_eq!([outer.thread, overlapping.thread], [trace.process.identity.pid; 2]);
        assert_ne!(in_thread.thread, outer.thread);
        if format == "rocpd" {
            assert_eq!(trace.process.thread_names[&in_thread.thread], "stopper");
        }
    }
}

#[test]
fn the_library_alone_answers_and_records_nothing() {
    let scratch = Scratch::new();
    let mut program = scratch.prepare(Command::new(&*MARKERS), "basics");
    stdout_of(program.env("LD_LIBRARY_PATH", PREFIX.join("lib")));
    assert!(scratch.names_in(".").is_empty());
}

#[test]
fn unbalanced_ranges_are_closed_and_reported() {
    let scratch = Scratch::new();
    let said = scratch.trace_markers("", "unbalanced", 0);
    assert!(
        said.contains("\"left open\" was never closed") && said.contains("had none open"),
        "{said}"
    );
    let trace = scratch.only_process();
    assert_eq!(census(&trace), [("", 1), ("left open", 1), ("whole", 1)]);
    assert_eq!(named(&trace, "left open").end_ns, named(&trace, "whole").end_ns);
}

#[test]
fn a_range_is_recorded_if_it_begins_outside_a_pause() {
    for (flags, names) in [
        ("", &["at first", "into a pause", "resumed"][..]),
        ("--selected-regions", &["into a pause", "resumed"]),
        ("--selected-regions-ref-count", &["after one pause", "into a pause", "resumed"]),
    ] {
        let scratch = Scratch::new();
        assert!(!scratch.trace_markers(flags, "pauses", 0).contains("warning"));
        let trace = scratch.only_process();
        assert_eq!(
            census(&trace),
            names.iter().map(|&name| (name, 1)).collect::<Vec<_>>(),
            "{flags}"
        );
        assert!(named(&trace, "into a pause").end_ns > named(&trace, "resumed").end_ns);
    }
}

#[test]
fn a_collection_period_opens_after_its_delay() {
    let scratch = Scratch::new();
    scratch.trace_markers("-P 1000:60000:1 --collection-period-unit msec", "late 1500000", 0);
    assert_eq!(census(&scratch.only_process()), [("late", 1)]);
}

#[test]
fn nvtx_through_nvidias_header_needs_no_gpu() {
    let Some(include) = crate::nvidia::nvtx_headers() else { return };
    let program = compile("nvtx.c", "nvtx", &["-isystem", include.to_str().unwrap()]);

    let scratch = Scratch::new();
    assert!(!stderr_of(&mut scratch.trace("", &program), 0).contains("warning"));
    let trace = scratch.only_process();
    let names = ["library:plain", "library:registered", "narrow", "plain", "widé"];
    assert_eq!(census(&trace), names.map(|name| (name, 1)));
    assert!(named(&trace, "library:registered").end_ns > named(&trace, "widé").end_ns);
    assert_eq!(trace.process.thread_names[&trace.process.identity.pid], "main thread");
}
