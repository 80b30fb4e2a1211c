//! The timeline that a profile keeps, and where its rows lie in it.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use gable_formats::manifest::{Manifest, TIMELINE_DIRECTORY};
use gable_formats::trace::raw::RawProcess;
use gable_model::timeline::{Activity, Source};
use gable_wire::records::counting::Harvest;
use gable_wire::{Record, Recording, StreamReader};
use serde_json::Value;

use super::{CASES, COUNTS, Scratch};
use crate::recordings::assert_verbs_agree;
use crate::{gable, stderr_of, stdout_of};

/// Without the model of the caches, in whose bursts a brief kernel has no time.
const ONE_RUN: &str = "--iteration-multiplexing -b flops";

type Row = BTreeMap<String, String>;

struct Range {
    name: String,
    pid: u32,
    thread: u32,
    ns: std::ops::Range<u64>,
}

struct Kept {
    scratch: Scratch,
    rows: Vec<Row>,
    ranges: Vec<Range>,
}

impl Kept {
    #[track_caller]
    fn of(flags: &str, arguments: &str) -> Self {
        let scratch = Scratch::new();
        stderr_of(&mut scratch.command(flags, &CASES, arguments), 0);
        let out = scratch.0.path().join("out");
        assert!(Manifest::read(&out).unwrap().unwrap().has_timeline);
        assert_verbs_agree(&out);
        let mut table = csv::Reader::from_path(out.join("pmc_perf.csv")).unwrap();
        let header = table.headers().unwrap().clone();
        let rows = table.records().map(|row| {
            header.iter().map(String::from).zip(row.unwrap().iter().map(String::from)).collect()
        });
        let rows = rows.collect();
        let mut ranges = Vec::new();
        for source in RawProcess::open_all(&out.join(TIMELINE_DIRECTORY)).unwrap() {
            let identity = source.identity();
            assert!(!identity.hostname.is_empty() && identity.epoch_ns.is_some());
            let scanned = source.scan(&mut |process, event| {
                if let Activity::Region(region) = event.activity {
                    let name = process.strings[region.name].to_owned();
                    let ns = event.start_ns..event.end_ns;
                    ranges.push(Range { name, pid: identity.pid, thread: event.thread, ns });
                }
                Ok(())
            });
            scanned.unwrap();
        }
        ranges.sort_by_key(|range| range.ns.start);
        Self { scratch, rows, ranges }
    }

    fn timeline(&self) -> PathBuf {
        self.scratch.0.path().join("out").join(TIMELINE_DIRECTORY)
    }

    /// A kernel's FLOPs by the ranges around the starts of its rows.
    fn flops_by_range(&self, kernel: &str) -> Vec<(String, u64)> {
        let mut flops = BTreeMap::new();
        for row in self.rows.iter().filter(|row| row["Kernel_Name"] == kernel) {
            let number = |column: &str| row[column].parse::<u64>().unwrap();
            let place = (number("PID") as u32, number("TID") as u32);
            let start_ns = number("Start_Timestamp");
            let around = self.ranges.iter().take_while(|range| range.ns.start <= start_ns);
            let around = around.filter(|at| at.ns.end > start_ns && (at.pid, at.thread) == place);
            let path = Vec::from_iter(around.map(|range| range.name.as_str())).join("/");
            *flops.entry(path).or_default() += number("cpu__fp64_scalar");
        }
        Vec::from_iter(flops)
    }
}

fn phases(small_flops: u64) -> [(String, u64); 2] {
    [("large/kernel".into(), 3 * small_flops), ("small/kernel".into(), small_flops)]
}

#[test]
fn rows_lie_in_their_processes_and_ranges() {
    for flags in [COUNTS, ONE_RUN] {
        let kept = Kept::of(flags, "nested");
        assert_eq!(kept.flops_by_range("inner"), [("outer/inner".into(), 20_000)]);
        assert_eq!(kept.flops_by_range("child"), [("child".into(), 300_000)]);
        let launches = kept.rows.iter().map(|row| (&*row["Kernel_Name"], &*row["Launch_ID"]));
        assert_eq!(
            Vec::from_iter(launches),
            [("outer", "1"), ("inner", "2"), ("child", "1"), ("libm", "3"), ("never closed", "4")]
        );
        assert_eq!(kept.ranges.len(), 5, "gable has added a marker of its own");
    }
}

#[test]
fn a_row_merges_only_dispatches_in_the_same_ranges() {
    let kept = Kept::of("-b flops -k kernel", "phases 5001 100");
    assert_eq!(kept.rows.len(), 5002);
    assert_eq!(kept.flops_by_range("kernel"), phases(5001 * 100));
}

#[test]
fn calls_that_a_later_run_timed_lie_in_the_ranges_that_they_were_made_in() {
    let kept = Kept::of("-b flops --cpu-kernels functions", "phases 20 2000000");
    assert_eq!(kept.flops_by_range("add"), phases(20 * 2_000_000));
}

#[test]
fn a_function_with_one_row_for_several_ranges_has_no_thread() {
    let kept = Kept::of(&format!("{ONE_RUN} --cpu-kernels functions"), "phases 20 4000000");
    let row = kept.rows.iter().find(|row| row["Kernel_Name"] == "add").unwrap();
    assert_eq!([&row["PID"], &row["TID"]], [&kept.ranges[0].pid.to_string(), ""]);

    for path in Recording::open(&kept.timeline()).unwrap().stream_paths().unwrap() {
        let mut stream = StreamReader::open(&path).unwrap();
        while let Some(frame) = stream.next_frame().unwrap() {
            assert_ne!(frame.kind, Harvest::KIND);
        }
    }
    let report = stdout_of(gable().args(["report", "--format", "json"]).arg(kept.timeline()));
    let hottest = &serde_json::from_str::<Value>(&report).unwrap()["hot_functions"][0];
    assert_eq!([&hottest["name"], &hottest["module"]], ["add", CASES.to_str().unwrap()]);
}

#[test]
fn an_earlier_profile_stays_until_there_is_a_new_one() {
    let kept = Kept::of(COUNTS, "nested");
    let out = kept.scratch.0.path().join("out");
    let streams = || Recording::open(&kept.timeline()).unwrap().stream_paths().unwrap();
    let earlier = streams();
    stderr_of(&mut kept.scratch.command("--overwrite", &CASES, "unknown"), 3);
    assert_eq!(streams(), earlier);
    assert_eq!(kept.scratch.report().calls_and_flops("inner"), (1, Some(20_000)));

    stderr_of(&mut kept.scratch.command("--overwrite -b flops", &CASES, "phases 1 1"), 0);
    assert!(streams().iter().all(|stream| !earlier.contains(stream)));
    let mut names = Vec::from_iter(fs::read_dir(out).unwrap().map(|at| at.unwrap().file_name()));
    names.sort();
    assert_eq!(names, [TIMELINE_DIRECTORY, "gable.json", "lines.json", "pmc_perf.csv"]);
}

#[test]
fn kernels_too_brief_for_a_time_do_not_start_with_the_machine() {
    let scratch = Scratch::new();
    stderr_of(&mut scratch.command("--iteration-multiplexing", "true".as_ref(), ""), 0);
    let sql = "SELECT min(start) > 0 FROM kernels";
    let out = scratch.0.path().join("out");
    let found = stdout_of(gable().arg("query").arg(out).args([sql, "-f", "csv"]));
    assert_eq!(found.lines().last(), Some("1"));
}
