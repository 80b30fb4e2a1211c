//! The recorder's promises: forks, kills, full disks and long runs.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use gable_formats::trace::Trace;
use gable_model::timeline::Loaded;
use proptest::collection::vec;
use proptest::prelude::*;

use super::{MARKERS, Scratch, census};
use crate::{stderr_of, stdout_of};

#[test]
fn every_closed_range_survives_a_kill_or_a_crash_in_parent_and_child() {
    for signal in [9, 6] {
        let scratch = Scratch::new();
        scratch.trace_markers("", &format!("die {signal}"), 128 + signal);
        let [parent, child] = scratch.processes().try_into().unwrap();
        assert_eq!(census(&parent), [("before", 10), ("open", 1), ("parent", 10_000)]);
        assert_eq!(census(&child), [("child", 10_000)]);
        assert_eq!(child.process.identity.parent_pid, Some(parent.process.identity.pid));
    }
}

#[test]
fn the_runtime_takes_nothing_from_the_programs_heap() {
    let scratch = Scratch::new();
    scratch.trace_markers("", "heap", 0);
    assert_eq!(census(&scratch.only_process()).len(), 1001);
}

#[test]
fn a_process_stays_one_process_over_exec() {
    let scratch = Scratch::new();
    scratch.trace_markers("", "exec", 0);
    assert_eq!(census(&scratch.only_process()), [("before exec", 2), ("range", 3)]);
}

#[test]
fn a_child_that_outlives_the_program_is_waited_for() {
    let scratch = Scratch::new();
    scratch.trace_markers("", "outlive", 0);
    assert_eq!(census(&scratch.only_process()), [("orphan", 30)]);
}

/// Starts a launcher in a process group of its own, and returns once its program has recorded.
fn start_waiting(scratch: &Scratch) -> Child {
    // A shell's background jobs inherit an ignored SIGINT, which gable would rightly respect.
    let trace = scratch.trace("", &MARKERS);
    let mut command = Command::new("env");
    command.arg("--default-signal=INT").arg(trace.get_program()).args(trace.get_args());
    command.envs(trace.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.current_dir(trace.get_current_dir().unwrap());
    command.arg("wait").process_group(0).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut launcher = command.spawn().unwrap();
    BufReader::new(launcher.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    launcher
}

fn send(signal: &str, target: &str) {
    stdout_of(Command::new("sh").args(["-c", &format!("kill -{signal} {target}")]));
}

#[test]
fn an_interrupted_run_is_still_written() {
    // Ctrl-C reaches the whole group; a batch system may tell only the launcher.
    for (signal, group, status) in [("INT", "-", 130), ("TERM", "", 143)] {
        let scratch = Scratch::new();
        let mut launcher = start_waiting(&scratch);
        send(signal, &format!("{group}{}", launcher.id()));
        assert_eq!(launcher.wait().unwrap().code(), Some(status));
        assert!(scratch.names_in("out")[0].ends_with("_results.db"));
        assert_eq!(census(&scratch.only_process()), [("early", 100)]);
    }
}

#[test]
fn what_a_killed_launcher_leaves_can_be_read() {
    let scratch = Scratch::new();
    let mut launcher = start_waiting(&scratch);
    send("KILL", &format!("-{}", launcher.id()));
    launcher.wait().unwrap();
    assert!(scratch.names_in("out")[0].starts_with("gable-raw-"));
    assert_eq!(census(&scratch.only_process()), [("early", 100)]);
}

#[test]
fn when_files_cannot_grow_the_program_runs_on_and_losses_are_counted() {
    // With the smaller limit, not even the stream can be created.
    for (limit, keeps_some) in [(300_000, true), (1_000, false)] {
        let scratch = Scratch::new();
        let output =
            scratch.trace("", &MARKERS).args(["limited", &limit.to_string()]).output().unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(0), &b"ran on\n"[..]));
        let trace = scratch.only_process();
        let kept = trace.events.len() as u64;
        let lost = trace.process.lost_records;
        assert_eq!((kept + lost, kept > 0, lost > 0), (50_000, keeps_some, true));
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(said.contains(&format!("lost {lost} ")) && said.contains("too large"), "{said}");
    }
}

#[test]
fn neither_threads_nor_names_pile_up() {
    let scratch = Scratch::new();
    let growth_kb = stdout_of(scratch.trace("--raw --marker-trace", &MARKERS).arg("churn"));
    // The names come to 20 MB.
    assert!(growth_kb.trim().parse::<u32>().unwrap() < 5_000, "{growth_kb}");
    let raw = format!("out/{}", scratch.names_in("out")[0]);
    assert_eq!(scratch.names_in(&raw).iter().filter(|name| name.ends_with(".stream")).count(), 1);
    let trace = scratch.only_process();
    assert_eq!((census(&trace).len(), trace.events.len()), (20_001, 20_300));
}

#[test]
fn a_cut_stream_is_named_and_its_start_is_kept() {
    let scratch = Scratch::new();
    stderr_of(scratch.trace("--raw", &MARKERS).args(["ranges", "10000"]), 0);
    let raw = format!("out/{}", scratch.names_in("out")[0]);
    let stream = scratch.names_in(&raw).remove(0);
    let file = std::fs::File::options().write(true).open(scratch.path(&raw).join(&stream));
    file.unwrap().set_len(200_000).unwrap();
    let trace = scratch.only_process();
    assert!((2_000..2_200).contains(&trace.events.len()));
    assert!(trace.process.warnings[0].message.contains(&format!("{stream} is cut short")));
}

proptest! {
    #![proptest_config(gable_testkit::seeded(96))]

    #[test]
    fn a_damaged_recording_gives_only_sound_events(damage in vec(any::<(prop::sample::Index, u8)>(), 1..20)) {
        let copy = tempfile::tempdir().unwrap();
        for file in super::gpu::h100_recording().read_dir().unwrap().map(Result::unwrap) {
            let mut bytes = std::fs::read(file.path()).unwrap();
            let length = bytes.len();
            let share = &damage[..damage.len().min(length / 500)];
            share.iter().for_each(|(place, byte)| bytes[place.index(length)] = *byte);
            std::fs::write(copy.path().join(file.file_name()), bytes).unwrap();
        }
        for source in Trace::open(&[copy.path()]).unwrap().sources {
            let events = Loaded::read(&*source).unwrap().events;
            prop_assert!(events.iter().all(|event| event.start_ns <= event.end_ns && event.end_ns < 1 << 63));
        }
    }
}
