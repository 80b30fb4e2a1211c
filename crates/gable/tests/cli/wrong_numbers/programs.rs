//! Small programs on the CPU. Where a right value is a time, the program's own clock is the peer.

use std::process::Command;

use gable_testkit::{prerequisite, program};
use serde_json::Value;
use tempfile::TempDir;

use crate::{compile_in, compiler, gable, stdout_of};

struct Run(TempDir);

impl Run {
    /// Builds `faulty.c`.
    fn of(flags: &str) -> Self {
        let run = Self(TempDir::new().unwrap());
        let mut build = compiler("gcc", "cpu_programs/faulty.c");
        build.args(["-g", "-fopenmp", "-o", "app"]).args(flags.split(' ')).arg("-ldl");
        stdout_of(build.current_dir(run.0.path()));
        run
    }

    fn gable(&self, line: &str) -> Command {
        let mut command = gable();
        command.current_dir(self.0.path()).args(line.split(' '));
        command
    }

    fn read(&self, verb: &str) -> Value {
        let text = stdout_of(&mut self.gable(&format!("{verb} out --format json")));
        serde_json::from_str(&text).unwrap()
    }

    /// The kernel of a case's range, or its only one.
    fn profile(&self, flags: &str, case: &str) -> Value {
        let line = format!("profile --device cpu --overwrite -p out {flags} -- ./app {case}");
        stdout_of(&mut self.gable(&line));
        named(&self.read("analyze")["kernels"], case).clone()
    }
}

#[track_caller]
fn named<'a>(list: &'a Value, start: &str) -> &'a Value {
    let mut entries = list.as_array().unwrap().iter();
    let found = entries.find(|it| it["name"].as_str().unwrap().starts_with(start));
    found.unwrap_or_else(|| panic!("no {start} in {list}"))
}

fn rules(kernel: &Value) -> Vec<&str> {
    let findings = kernel["verdict"]["findings"].as_array().unwrap().iter();
    findings.map(|finding| finding["rule"].as_str().unwrap()).collect()
}

#[test]
fn the_ranges_of_a_library_that_is_opened_late_are_recorded() {
    let run = Run::of("-O1");
    for _ in ["absent", "present"] {
        let mut trace = run.gable("trace --overwrite --marker-trace -d out -- ./app late");
        stdout_of(trace.env("LD_LIBRARY_PATH", "."));
        assert_eq!(named(&run.read("report")["regions"], "late")["calls"], 3);
        let stub = "int roctxRangePushA(void) { return 0; } int roctxRangePop(void) { return 0; }";
        compile_in(run.0.path(), stub, "-shared -fPIC -o libroctx64.so");
    }
}

#[test]
fn threads_that_take_turns_to_be_late_wait_at_barriers() {
    let run = Run::of("-O1");
    // Each works for half of the region, so instructions are even.
    assert!(run.profile("--no-roof", "turns")["quantities"]["imbalance"].as_f64() > Some(30.0));
    let report = run.read("report");
    named(&report["api_calls"], "turns [omp barrier, faulty.c line");
    let threads = report["processes"][0]["threads"].as_array().unwrap();
    assert_eq!(threads.len(), 2);
    let share = |it: &Value| Some(it["barrier_waiting_ns"].as_f64()? / it["duration_ns"].as_f64()?);
    assert!(threads.iter().all(|it| share(it) > Some(0.25)), "{threads:?}");
}

/// It rests on times, so it is checked on a recording of `faulty touch`.
#[test]
fn a_first_call_that_touches_fresh_memory_is_judged_apart() {
    let recording = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cpu_recordings/touch");
    let text = stdout_of(gable().args(["analyze", recording, "--format", "json"]));
    let analysis: Value = serde_json::from_str(&text).unwrap();
    let variants = analysis["kernels"][0]["variants"].as_array().unwrap();
    assert_eq!(Vec::from_iter(variants.iter().map(|it| &it["calls"])), [11, 1]);
    assert_eq!(variants[1]["verdict"]["cause"]["rule"], "not_running");
    assert_eq!(analysis["kernels"][0]["verdict"]["cause"], variants[0]["verdict"]["cause"]);
}

#[test]
fn gathers_move_as_much_as_plain_loads() {
    let Some(()) = prerequisite("AVX2", is_x86_feature_detected!("avx2").then_some(())) else {
        return;
    };
    let [plain, gathered] = ["-O2", "-O2 -mavx2 -DGATHER"].map(|flags| {
        let kernel = Run::of(flags).profile("--no-roof --rerun", "pick");
        kernel["quantities"]["l2_bytes"].as_f64().unwrap()
    });
    assert!((gathered / plain - 1.0).abs() < 0.1, "{gathered} and {plain}");
}

#[test]
fn advice_fits_the_loop_and_the_flags() {
    let run = Run::of("-O3 -march=native");
    let kernel = run.profile("--no-roof --rerun", "smooth");
    assert_eq!(rules(&kernel), ["recurrence"]);
    let verdict = kernel["verdict"].to_string();
    assert!(!verdict.contains("omp simd") && !verdict.contains("-O3"), "{verdict}");
    assert!(rules(&run.profile("--no-roof --rerun", "columns")).contains(&"strided_access"));
}

#[test]
fn fortran_has_its_own_names_and_whole_stacks_under_large_arrays() {
    let Some(fortran) = program("gfortran") else { return };
    let run = Run(TempDir::new().unwrap());
    let source = "module heat\ncontains\nrecursive subroutine relax(t)\nreal(8) :: a(100000), t\n\
        a = 1\ndo while (t < 0.4)\na = a * 0.5 + t\ncall cpu_time(t)\nend do\nt = a(9)\n\
        end subroutine\nend module\nuse heat\nreal(8) :: t = 0\ncall relax(t)\nend\n";
    std::fs::write(run.0.path().join("heat.f90"), source).unwrap();
    stdout_of(
        Command::new(fortran).args(["-g", "heat.f90", "-o", "app"]).current_dir(run.0.path()),
    );
    stdout_of(&mut run.gable("sample -d out -- ./app"));
    let functions = &run.read("report")["hot_functions"];
    let samples = |name| named(functions, name)["total_samples"].as_u64().unwrap();
    assert!(10 * samples("main") >= 9 * samples("heat::relax"), "{functions}");
}
