//! Parallel regions on GCC's runtime, which has no tool interface, and on LLVM's.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use gable_formats::trace::Trace;
use gable_metrics::timeline::event_name;
use gable_model::timeline::{Event, Process};
use gable_testkit::prerequisite;

use super::{HOST, PREFIX, Row, Scratch, compile, python_with, rows, said, sorted};
use crate::stdout_of;

const THREADS: u64 = 3;
const REGIONS: [(&str, u64); 5] =
    [("plain", 4), ("chunked", 1), ("scheduled", 1), ("sections", 1), ("reduced", 1)];

static ON_GOMP: LazyLock<PathBuf> =
    LazyLock::new(|| compile("gcc", "openmp.c", "gomp", "-g -O1 -fopenmp"));

/// Only the parallel regions, each by the name of its function.
fn parallel(rows: Vec<Row>) -> Vec<Row> {
    let short = |(depth, name, count): Row| {
        Some((depth, name.split_once(" [omp parallel, openmp.c line ")?.0.to_owned(), count))
    };
    rows.into_iter().filter_map(short).collect()
}

#[track_caller]
fn assert_traced(program: &Path, regions: &[(&str, u64)]) {
    let scratch = Scratch::new();
    let run = said(&mut scratch.trace(program), Some(0));
    assert_eq!(run.out, stdout_of(&mut Command::new(program)));
    assert!(!run.err.contains("warning"), "{}", run.err);
    let expected: Vec<_> =
        regions.iter().map(|&(name, count)| (0, name, count * THREADS)).collect();
    assert_eq!(parallel(scratch.region_tree()), sorted(rows(&expected)));

    // The program sleeps after the last `plain`, and no thread's part may reach past that.
    let traces = Trace::open(&[scratch.path("out")]).unwrap();
    let mut plain_end_ns = 0;
    let mut chunked_start_ns = u64::MAX;
    let visit = &mut |process: &Process, event: &Event| {
        match event_name(process, event).split(' ').next() {
            Some("plain") => plain_end_ns = plain_end_ns.max(event.end_ns),
            Some("chunked") => chunked_start_ns = chunked_start_ns.min(event.start_ns),
            _ => {}
        }
        Ok(())
    };
    traces.sources[0].scan(visit).unwrap();
    assert!(plain_end_ns + 250_000_000 < chunked_start_ns);
}

#[test]
fn each_thread_has_each_region_on_libgomp() {
    assert_traced(&ON_GOMP, &REGIONS);
}

#[test]
fn each_thread_has_each_region_through_ompt() {
    let Some(clang) = gable_testkit::program("clang") else { return };
    // With optimisation, a region at the end of its function is a tail call.
    let flags = "-g -O2 -fopenmp -DWITHOUT_TASK_REDUCTIONS";
    assert_traced(&compile(clang.to_str().unwrap(), "openmp.c", "ompt", flags), &REGIONS[..4]);
}

#[test]
fn gccs_code_on_llvms_runtime_counts_once() {
    let found = stdout_of(Command::new("gcc").arg("-print-file-name=libomp.so.5"));
    let Some(library) = prerequisite("libomp", found.starts_with('/').then_some(found)) else {
        return;
    };
    let flags = format!("-g -O1 -fopenmp -DWITHOUT_TASK_REDUCTIONS {library}");
    assert_traced(&compile("gcc", "openmp.c", "gcc-on-llvm", &flags), &REGIONS[..4]);
}

/// As Python's packages have: the wrong runtime would make every thread thread 0.
#[test]
fn a_plugin_keeps_its_private_libgomp() {
    let found = stdout_of(Command::new("gcc").arg("-print-file-name=libgomp.so.1"));
    let mut library = std::fs::read(found.trim()).unwrap();
    let soname = library.windows(13).position(|name| name == b"libgomp.so.1\0").unwrap();
    library[soname..][..7].copy_from_slice(b"libownp");
    std::fs::write(PREFIX.join("lib/libownp.so.1"), library).unwrap();
    let flags = "-g -O1 -fopenmp -shared -fPIC -Llib -l:libownp.so.1 -Wl,--as-needed";
    let plugin = compile("gcc", "openmp.c", "plugin.so", flags);

    let scratch = Scratch::new();
    let run = said(scratch.trace(&HOST).arg("plugins").arg(plugin).arg("libgomp.so.1"), Some(0));
    assert_eq!(run.out, stdout_of(&mut Command::new(&*ON_GOMP)));
    assert!(parallel(scratch.region_tree()).contains(&(0, "plain".into(), 4 * THREADS)));
}

#[test]
fn profiles_have_a_tree_for_each_thread() {
    let mut expected: Vec<_> = REGIONS.iter().map(|&(name, count)| (1, name, count)).collect();
    expected.extend([REGIONS; 2].concat().into_iter().map(|(name, count)| (0, name, count)));
    for launcher in ["rocprof-sys-run -P -T -I ompt", "rocprof-sys-sample -P -T -I ompt"] {
        let scratch = Scratch::new();
        said(&mut scratch.launch(launcher, "", &ON_GOMP), Some(0));
        assert_eq!(parallel(scratch.profile("wall_clock")), rows(&expected));
        let summed = REGIONS.map(|(name, count)| [(0, name, 2 * count), (1, name, count)]);
        if let Some(found) = scratch.perfetto_rows() {
            assert_eq!(parallel(found), sorted(rows(summed.as_flattened())));
        }
    }
    let scratch = Scratch::new();
    said(
        &mut scratch.launch("rocprof-sys-run -F -I ompt", "COLLAPSE_THREADS=ON", &ON_GOMP),
        Some(0),
    );
    let flat = REGIONS.map(|(name, count)| (0, name, count * THREADS));
    assert_eq!(parallel(scratch.profile("wall_clock")), rows(&flat));
}

#[test]
fn hatchet_opens_profiles_of_one_thread_and_of_several() {
    let script = r#"
import sys, hatchet
for path in sys.argv[1:]:
    frame = hatchet.GraphFrame.from_timemory(path)
    table = frame.dataframe
    root = next(root for root in frame.graph.roots if root.frame["name"] == "gomp")
    calls = table[table["name"].str.startswith("plain")]["count"].sum()
    print(len(root.children), int(calls), table["sum.wall_clock (inc)"].max() > 0.3)
"#;
    let Some(mut python) = python_with("hatchet") else { return };
    let scratches = ["COLLAPSE_THREADS=OFF", "COLLAPSE_THREADS=ON"].map(|variables| {
        let scratch = Scratch::new();
        said(&mut scratch.launch("rocprof-sys-run -P -I ompt", variables, &ON_GOMP), Some(0));
        scratch
    });
    let files = scratches.iter().map(|scratch| scratch.path("out/wall_clock.json"));
    assert_eq!(stdout_of(python.args(["-c", script]).args(files)), "5 12 True\n".repeat(2));
}
