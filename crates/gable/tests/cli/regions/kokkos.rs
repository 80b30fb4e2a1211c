//! A real Kokkos program, in the modes and environments of rocprofiler-systems's own tests.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use gable_testkit::prerequisite;

use super::{PREFIX, Row, Scratch, compile, rows, said, sorted, text_rows};

pub(super) const OUTPUT: &str = "sum 15000, last 15000\n";
pub(super) const BASE: &str = "CI=ON TRACE=ON PROFILE=ON USE_SAMPLING=ON USE_PROCESS_SAMPLING=ON FILE_OUTPUT=ON \
    CI_TIMEOUT=300 CONFIG_FILE= DEFAULT_MIN_INSTRUCTIONS=64 LOG_LEVEL=info SAMPLING_FREQ=300 \
    SAMPLING_DELAY=0.05 SAMPLING_GPUS=all";
pub(super) const PREFIXED: &str =
    "USE_KOKKOSP=ON COUT_OUTPUT=ON SAMPLING_FREQ=50 KOKKOSP_PREFIX=[kokkos]";
const LAUNCHERS: [&str; 2] = ["rocprof-sys-run", "rocprof-sys-sample"];

pub(super) fn kokkos() -> Option<&'static Path> {
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
        let flags = "-g -std=c++17 -isystem /usr/include/trilinos -ltrilinos_kokkoscore -ldl";
        compile("c++", "kokkos.cpp", "kokkos", flags)
    });
    let is_installed = Path::new("/usr/include/trilinos/Kokkos_Core.hpp").exists();
    prerequisite("libtrilinos-kokkos-dev", is_installed.then(|| PROGRAM.as_path()))
}

/// The program's profile, in the order that things first happen.
fn expected(root: &str, prefix: &str) -> Vec<Row> {
    let all = [
        (0, root, 1),
        (1, "@x [Host][allocate]", 1),
        (1, "@y [Host][allocate]", 1),
        (1, "step", 5),
        (2, "@add [for][dev0]", 15),
        (2, "@sum [reduce][dev0]", 5),
        (1, "@prefix [scan][dev0]", 1),
        (1, "section", 2),
        (1, "event", 2),
        (1, "@y [Host][deallocate]", 1),
        (1, "@x [Host][deallocate]", 1),
    ];
    all.map(|(depth, name, count)| (depth, name.replace('@', prefix), count)).into()
}

/// Without what Kokkos does for itself, which differs between its versions.
fn own(mut rows: Vec<Row>) -> Vec<Row> {
    rows.retain(|row| !row.1.contains("Kokkos::"));
    rows
}

#[track_caller]
fn assert_perfetto(scratch: &Scratch, mut expected: Vec<Row>) {
    // A section may overlap anything, and so has a track of its own.
    expected.retain(|row| row.1 != "section");
    if let Some(found) = scratch.perfetto_rows() {
        assert_eq!(own(found), sorted(expected));
    }
}

#[test]
fn each_library_works_with_no_launcher() {
    let Some(program) = kokkos() else { return };
    for library in ["librocprof-sys.so", "librocprof-sys-dl.so"] {
        let scratch = Scratch::new();
        let mut command = scratch.command(program, &format!("{BASE} {PREFIXED}"));
        let run = said(command.env("KOKKOS_PROFILE_LIBRARY", library), Some(0));
        let expected = expected("kokkos_main", "[kokkos] ");
        assert!(run.out.starts_with(OUTPUT), "{}", run.out);
        assert_eq!(own(text_rows(&run.out)), expected);
        assert_eq!(own(scratch.profile("wall_clock")), expected);
        assert_eq!(run.err.matches("ROCPROFSYS_USE_SAMPLING ").count(), 1, "{}", run.err);
        assert!(scratch.read("metadata.json").contains(r#""size": "small""#));
        let files = ["metadata.json", "perfetto-trace.proto", "wall_clock.json", "wall_clock.txt"];
        assert_eq!(scratch.names_in("out"), files);
        if library == "librocprof-sys.so" {
            assert_perfetto(&scratch, expected);
        }
    }
}

#[test]
fn a_killed_program_with_no_launcher_still_gets_its_profile() {
    let Some(program) = kokkos() else { return };
    let scratch = Scratch::new();
    let mut command = scratch.command(program, "PROFILE=ON");
    let library = PREFIX.join("lib/librocprof-sys.so");
    let run = said(command.env("KOKKOS_PROFILE_LIBRARY", library).arg("crash"), None);
    assert!(run.err.contains("\"doomed\", was never closed"), "{}", run.err);
    assert!(scratch.profile("wall_clock").contains(&(1, "doomed".into(), 1)));
}

#[test]
fn launchers_record_kokkos_and_samples_together() {
    let Some(program) = kokkos() else { return };
    for (variables, prefix) in [(PREFIXED, "[kokkos] "), ("USE_KOKKOSP=ON", "")] {
        for launcher in LAUNCHERS {
            let scratch = Scratch::new();
            let mut command = scratch.launch(launcher, &format!("{BASE} {variables}"), program);
            command.envs(
                (variables == PREFIXED).then_some(("KOKKOS_TOOLS_LIBS", "librocprof-sys-dl.so")),
            );
            let run = said(command.arg("busy"), Some(0));
            let expected = expected("kokkos", prefix);
            assert_eq!(own(scratch.profile("wall_clock")), expected);
            assert!(scratch.sum("sampling_percent", "keep_busy") > 50.0);
            assert!(scratch.sum("sampling_cpu_clock", "keep_busy") > 0.05);
            assert_eq!(run.out == OUTPUT, prefix.is_empty(), "{}", run.out);
            assert_eq!(run.out.contains("|_[kokkos] add"), !prefix.is_empty());
            assert!(!(run.out + &run.err).contains("unknown-hash="));
            // Perfetto's reader is slow to start, so each launcher meets it once.
            if (launcher == LAUNCHERS[0]) == prefix.is_empty() {
                assert_perfetto(&scratch, expected);
            }
        }
    }
}

#[test]
fn without_kokkos_hooks_each_environment_gives_only_its_own_files() {
    let Some(program) = kokkos() else { return };
    let perfetto = "PROFILE=OFF PERFETTO_BACKEND=inprocess PERFETTO_FILL_POLICY=ring_buffer";
    let timemory = "TRACE=OFF TIMEMORY_COMPONENTS=wall_clock,trip_count,peak_rss";
    let variables = |own| format!("{BASE} USE_KOKKOSP=OFF {own}");
    let scratch = Scratch::new();
    assert_eq!(said(&mut scratch.command(program, &variables(timemory)), Some(0)).out, OUTPUT);
    assert!(scratch.names_in(".").is_empty());
    for launcher in LAUNCHERS {
        let scratch = Scratch::new();
        said(&mut scratch.launch(launcher, &variables(perfetto), program), Some(0));
        assert_eq!(scratch.names_in("out"), ["metadata.json", "perfetto-trace.proto"]);
        if launcher == LAUNCHERS[0] {
            assert_perfetto(&scratch, rows(&[(0, "kokkos", 1)]));
        }

        let scratch = Scratch::new();
        said(&mut scratch.launch(launcher, &variables(timemory), program), Some(0));
        assert!(!scratch.path("out/perfetto-trace.proto").exists());
        for component in ["wall_clock", "trip_count", "peak_rss"] {
            assert_eq!(scratch.profile(component), rows(&[(0, "kokkos", 1)]));
        }
    }
}

#[test]
fn copies_memory_and_long_names_follow_their_settings() {
    let Some(program) = kokkos() else { return };
    let scratch = Scratch::new();
    let variables =
        "KOKKOSP_DEEP_COPY=ON TIMEMORY_COMPONENTS=trip_count,kokkos_memory MEMORY_UNITS=KB";
    said(&mut scratch.launch("rocprof-sys-run -P -I kokkosp", variables, program), Some(0));
    assert_eq!(scratch.sum("trip_count", "|_Host=x <- Host=y [deep_copy]"), 1.0);
    assert_eq!(scratch.sum("trip_count", "add [for]"), 15.0);
    assert_eq!(scratch.sum("kokkos_memory", "y [Host][allocate]"), 8.0);

    let scratch = Scratch::new();
    let variables = "KOKKOSP_NAME_LENGTH_MAX=6";
    said(&mut scratch.launch("rocprof-sys-run -P -I kokkosp", variables, program), Some(0));
    let mut expected = expected("kokkos", "");
    expected.retain(|row| !row.1.starts_with("prefix"));
    assert_eq!(own(scratch.profile("wall_clock")), expected);
}

#[test]
fn gable_trace_reports_a_tree_of_plain_labels() {
    let Some(program) = kokkos() else { return };
    let scratch = Scratch::new();
    let run = said(&mut scratch.trace(program), Some(0));
    assert!(run.out == OUTPUT && !run.err.contains("warning"), "{}{}", run.out, run.err);
    let tree = scratch.region_tree();
    for row in rows(&[(0, "step", 5), (1, "add", 15), (1, "sum", 5), (0, "prefix", 1)]) {
        assert!(tree.contains(&row), "{row:?} is not in {tree:?}");
    }
    let text = crate::stdout_of(crate::gable().arg("report").arg(scratch.path("out")));
    assert!(text.lines().any(|line| line.contains(" 15 ") && line.ends_with("│ add")), "{text}");
}

#[test]
fn unbalanced_regions_are_closed_and_counted() {
    let Some(program) = kokkos() else { return };
    let scratch = Scratch::new();
    let mut command = scratch.launch("rocprof-sys-run -P -I kokkosp", "", program);
    let run = said(command.arg("unbalanced"), Some(0));
    for part in ["2 regions, such as \"inner\", were never closed", "3 of the ends of regions"] {
        assert_eq!(run.err.matches(part).count(), 1, "{}", run.err);
    }
    let profile = scratch.profile("wall_clock");
    assert!(profile.windows(2).any(|pair| pair == rows(&[(1, "outer", 1), (2, "inner", 1)])));
}

#[test]
fn dual_views_are_instants_with_their_side() {
    let Some(program) = kokkos() else { return };
    let scratch = Scratch::new();
    said(scratch.trace(program).arg("dual"), Some(0));
    let mut found = scratch.region_tree();
    found.retain(|row| row.1.starts_with("pair"));
    let expected =
        [(0, "pair [dual_view_modify][host]", 1), (0, "pair [dual_view_sync][device]", 2)];
    assert_eq!(found, rows(&expected));
}

#[test]
fn a_timeline_profile_has_a_row_for_each_call() {
    let Some(program) = kokkos() else { return };
    let scratch = Scratch::new();
    let variables = "TIMELINE_PROFILE=ON ENABLE_CATEGORIES=kokkos";
    said(&mut scratch.launch("rocprof-sys-run -P -I kokkosp", variables, program), Some(0));
    let add = (1, "add [for][dev0]", 1);
    let step = [(0, "step", 1), add, add, add, (1, "sum [reduce][dev0]", 1)];
    assert_eq!(own(scratch.profile("wall_clock"))[2..27], rows(&step.repeat(5)));
}
