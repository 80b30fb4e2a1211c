//! CUDA tracing: the runtime against a stand-in CUPTI, and the reader against an H100's recording.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use gable_model::timeline::{Activity, AgentId, Event, GraphNode, HostMemory, Loaded};

use super::{PREFIX, Scratch, census, compile, load, name};
use crate::{gable, stderr_of};

const FILL: &str = "fill(float*)";
const SCALE: &str = "void math::scale<float>(float*)";
const ALL: [(&str, usize); 3] = [(FILL, 3), ("step", 1), (SCALE, 3)];

static KERNELS: LazyLock<PathBuf> = LazyLock::new(|| {
    let flags = ["-std=c++17", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1"];
    compile("cupti_activity.cpp", "lib/libcuda.so.1", &flags);
    compile("kernels.c", "kernels", &["-l:libcuda.so.1"])
});

fn on_stand_in(scratch: &Scratch, flags: &str) -> Command {
    let mut command = scratch.trace(flags, &KERNELS);
    command
        .env("LD_LIBRARY_PATH", PREFIX.join("lib"))
        .env("GABLE_CUPTI", PREFIX.join("lib/libcuda.so.1"));
    command
}

/// Traces `kernels.c`, and gives its trace and what gable said.
fn trace_kernels(flags: &str, ending: &str, status: i32) -> (Loaded, String) {
    let scratch = Scratch::new();
    let said = stderr_of(on_stand_in(&scratch, flags).arg(ending), status);
    (scratch.only_process(), said)
}

fn dispatches(trace: &Loaded) -> Vec<u64> {
    let dispatch = |event: &Event| match event.activity {
        Activity::Kernel(kernel) => Some(kernel.dispatch),
        _ => None,
    };
    trace.events.iter().filter_map(dispatch).collect()
}

#[test]
fn kernels_are_delivered_however_the_process_exits() {
    for ending in ["return", "_exit", "fork"] {
        let (trace, said) = trace_kernels("", ending, 0);
        assert_eq!(census(&trace), ALL, "{ending}");
        assert!(!said.contains("warning"), "{said}");
        assert!(trace.events.iter().all(|event| event.thread == trace.process.identity.pid));
        assert_eq!(dispatches(&trace), [1, 2, 3, 4, 5, 6]);
    }
}

#[test]
fn kernels_are_flushed_within_a_second_and_a_kill_is_reported() {
    let (trace, said) = trace_kernels("", "kill", 137);
    assert_eq!(census(&trace), ALL);
    assert!(said.contains("last moments may be missing"), "{said}");
}

#[test]
fn kernels_take_the_label_of_the_kokkos_kernel_that_launched_them() {
    let (trace, _) = trace_kernels("", "kokkos", 0);
    // The region itself, and its two kernels.
    assert_eq!(census(&trace), [("axpy", 3), (FILL, 4), ("step", 1), (SCALE, 3)]);
}

#[test]
fn ids_stay_distinct_over_exec() {
    let (trace, _) = trace_kernels("--kernel-trace", "exec", 0);
    assert_eq!(dispatches(&trace), Vec::from_iter(1..=12));
    assert_eq!(BTreeSet::from_iter(trace.events.iter().map(|event| event.correlation)).len(), 12);
}

#[test]
fn a_kernel_without_times_is_counted_as_lost() {
    let (trace, said) = trace_kernels("", "unfinished", 0);
    assert_eq!((census(&trace), trace.process.lost_records), (ALL.to_vec(), 1));
    assert!(said.contains("had not finished"), "{said}");
}

#[test]
fn another_cupti_client_is_noticed_whichever_of_the_two_loses() {
    for (ending, status, consequence, kept) in [
        ("subscribed-first", 0, "GPU work is not traced", &[("step", 1)][..]),
        ("second-client", 0, "GPU work is missing", &[]),
        ("subscribe", 39, "gable kept it", &ALL),
    ] {
        let (trace, said) = trace_kernels("", ending, status);
        assert!(said.contains("torch.profiler") && said.contains(consequence), "{said}");
        assert!(kept.iter().all(|entry| census(&trace).contains(entry)), "{ending}");
    }
}

#[test]
fn flags_choose_kernels_and_their_names() {
    for (flags, wanted) in [
        ("--selected-regions", &[(FILL, 1), (SCALE, 3)][..]),
        ("--kernel-rename -f csv", &[(FILL, 3), ("step", 3)]),
        ("-T", &[("fill", 3), ("scale", 3)]),
        ("-M -f csv", &[("_Z4fillPf", 3), ("_ZN4math5scaleIfEEvPT_", 3)]),
        ("--kernel-include-regex math::", &[(SCALE, 3)]),
        ("--kernel-include-regex float --kernel-exclude-regex ^void", &[(FILL, 3)]),
    ] {
        assert_eq!(
            census(&trace_kernels(&format!("--kernel-trace {flags}"), "", 0).0),
            wanted,
            "{flags}"
        );
    }
    assert_eq!(dispatches(&trace_kernels("--kernel-iteration-range [2-3]", "", 0).0), [2, 4, 5, 6]);
}

/// `gable trace --raw` of `bench/trace/graphs.cu`, with the unused end of each buffer cut off.
pub fn h100_recording() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/trace_recordings/graphs-h100")
}

#[track_caller]
fn assert_graphs_are_attributed(trace: &Loaded) {
    let mut work = BTreeMap::<u64, Vec<_>>::new();
    for event in &trace.events {
        if let Some(GraphNode { executable, ordinal }) = event.placement().and_then(|at| at.graph) {
            let node = (ordinal, executable.get(), name(trace, event).unwrap_or("copy"));
            work.entry(event.correlation).or_default().push(node);
        }
    }
    let mut executables = Vec::new();
    for event in &trace.events {
        let Activity::GraphLaunch(launch) = event.activity else { continue };
        let executable = launch.executable.unwrap().get();
        let mut nodes = work.remove(&event.correlation).unwrap();
        nodes.sort();
        let add = "add_one(float*)";
        let twice = "twice(float*)";
        let wanted = (0..).zip([add, twice, add, add, "copy", twice]);
        assert_eq!(nodes, Vec::from_iter(wanted.map(|(at, name)| (at, executable, name))));
        assert_eq!((launch.kernels, launch.agent), (5, Some(AgentId(1))));
        executables.push(executable);
    }
    assert_eq!(executables, [[1, 2].repeat(50), vec![2]].concat());
    assert!(work.is_empty());
    assert_eq!(trace.events.iter().filter_map(Event::placement).count(), 1 + 101 * 6);
}

#[test]
fn the_h100_recording_has_every_launch_and_node_in_every_format() {
    assert_graphs_are_attributed(&load(&h100_recording())[0]);
    for format in ["json", "rocpd", "csv"] {
        let scratch = Scratch::new();
        let mut convert = scratch.prepare(gable(), "convert");
        stderr_of(convert.arg(h100_recording()).args(["-d", "out", "-f", format]), 0);
        assert_graphs_are_attributed(&scratch.only_process());
    }
}

#[test]
fn the_h100_recording_has_its_calls_memory_and_device() {
    let [trace] = load(&h100_recording()).try_into().unwrap();
    let process = &trace.process;
    assert_eq!((process.lost_records, &process.warnings[..]), (0, &[][..]));
    let gpu = &process.agents[&AgentId(1)];
    assert_eq!((&*gpu.name, gpu.properties["cu_count"]), ("sm_90", 132));

    let mut launch_calls = BTreeMap::new();
    let mut allocations = Vec::new();
    for event in &trace.events {
        match event.activity {
            Activity::Call(call) if process.strings[call.name] == *"cudaGraphLaunch" => {
                launch_calls.insert(event.correlation, event.start_ns);
            }
            Activity::Kernel(kernel) => {
                assert!(launch_calls[&event.correlation] < event.start_ns);
                assert_eq!(kernel.shape.unwrap().grid, [1024, 1, 1]);
            }
            Activity::Transfer(copy) => {
                assert_eq!((copy.bytes, copy.host_memory), (Some(4096), Some(HostMemory::Pinned)));
                assert_eq!(copy.placement.stream == 0, copy.placement.graph.is_none());
            }
            Activity::Allocation(memory) => {
                allocations.push((memory.agent.unwrap().0, memory.bytes.unwrap()))
            }
            _ => {}
        }
    }
    assert_eq!(launch_calls.len(), 102);
    assert_eq!(allocations, [(1, 4096), (0, 4096), (1, 4096), (0, 4096)]);
}
