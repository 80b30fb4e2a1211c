//! `gable sample`, on a program whose profile is known, by perf events and by the timer.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use gable_testkit::{Browser, program};
use serde_json::Value;
use tempfile::TempDir;

use crate::traces::perfetto::processed;
use crate::{gable, stderr_of, stdout_of, undisturbed};

const METHODS: [&str; 2] = ["--sample-method=auto", "--sample-method=timer"];
const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sampled/program.cpp");
const NOBODY: u32 = 65534;

static PLAIN: LazyLock<PathBuf> = LazyLock::new(|| build("plain", "-O2 -g -fomit-frame-pointer"));

fn build(name: &str, flags: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("sampled-{name}"));
    let mut compiler = crate::compiler("c++", "sampled/program.cpp");
    compiler.args(["-pthread", "-fno-optimize-sibling-calls"]);
    crate::build_once(compiler.args(flags.split(' ')).arg("-ldl").arg("-o").arg(&path), path)
}

/// A finished run of `gable sample`.
struct Run {
    directory: TempDir,
    stderr: String,
}

impl Run {
    fn of(flags: &[&str], program: &Path, words: &[&str]) -> Self {
        Self::by(gable(), flags, program, words)
    }

    fn by(mut gable: Command, flags: &[&str], program: &Path, words: &[&str]) -> Self {
        gable.args(["sample", "-d", "run"]).args(flags).arg("--").arg(program).args(words);
        let run = || {
            let directory = TempDir::new().unwrap();
            fs::set_permissions(&directory, fs::Permissions::from_mode(0o777)).unwrap();
            let stderr = stderr_of(gable.current_dir(&directory), 0);
            Self { directory, stderr }
        };
        undisturbed(run, |run| {
            // The timer cannot tell what happened while it was kept waiting.
            let is_timer = flags.contains(&METHODS[1]) || run.stderr.contains("a timer sampled");
            run.stderr.contains("faster than they could be unwound")
                || is_timer && words == ["split"] && !is_true_split(&run.counter())
        })
    }

    fn read(&self, words: &[&str]) -> String {
        stdout_of(gable().current_dir(&self.directory).args(words))
    }

    fn report(&self) -> Value {
        serde_json::from_str(&self.read(&["report", "run", "--format", "json"])).unwrap()
    }

    fn converted(&self, format: &str) -> PathBuf {
        let written = self.read(&["convert", "run", "--overwrite", "-f", format]);
        self.directory.path().join(written.trim())
    }

    /// Counts the samples whose folded stack holds all these texts, in this order.
    fn counter(&self) -> impl Fn(&[&str]) -> u64 + use<> {
        let folded = fs::read_to_string(self.converted("folded")).unwrap();
        move |texts| {
            let holds = |stack| {
                texts.iter().try_fold(stack, |rest: &str, text| Some(&rest[rest.find(text)?..]))
            };
            let lines = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
            lines
                .filter(|(stack, _)| holds(stack).is_some())
                .map(|(_, count)| count.parse::<u64>().unwrap())
                .sum()
        }
    }
}

fn hot<'a>(report: &'a Value, name: &str) -> &'a Value {
    let mut functions = report["hot_functions"].as_array().unwrap().iter();
    functions
        .find(|function| function["name"] == name)
        .unwrap_or_else(|| panic!("no {name}: {report:#}"))
}

/// A sample stands for a millisecond. The margin is for a machine that takes the processor away.
#[track_caller]
fn assert_near(samples: u64, expected_ms: u64) {
    assert!(
        samples * 2 > expected_ms && samples < expected_ms * 2,
        "{samples} for {expected_ms} ms"
    );
}

fn is_true_split(count: &impl Fn(&[&str]) -> u64) -> bool {
    let heavy = count(&["heavy"]);
    let all = heavy + count(&["light"]);
    (heavy * 100).abs_diff(75 * all) <= 3 * all
}

#[track_caller]
fn assert_split(run: &Run) {
    let count = run.counter();
    let heavy = count(&["heavy"]);
    let light = count(&["light"]);
    assert_near(heavy + light, 560);
    assert!(is_true_split(&count), "{heavy}, {light}");
    assert_eq!(count(&["_start;", ";main;", "mesh::"]), count(&["mesh::"]));
}

#[test]
fn known_split_is_found_with_inlined_frames_and_lines() {
    let source = fs::read_to_string(SOURCE).unwrap();
    let line = source.lines().position(|line| line.contains("void merged")).unwrap() + 1;
    for method in METHODS {
        let run = Run::of(&[method], &PLAIN, &["split"]);
        assert_split(&run);
        let report = run.report();
        let merged = hot(&report, "mesh::merged(int)");
        assert_eq!(merged["line"], line);
        assert!(merged["file"].as_str().unwrap().ends_with("program.cpp"));
        let total = &hot(&report, "mesh::heavy(int)")["total_samples"];
        assert_eq!(*total, run.counter()(&["mesh::heavy"]));
        let text = run.read(&["report", "run"]);
        assert!(
            text.contains(&format!("program.cpp:{line}")) && text.contains("├ mesh::heavy"),
            "{text}"
        );
    }
}

#[test]
fn threads_children_and_loaded_libraries_are_sampled() {
    let plugin = build("plugin.so", "-O2 -shared -fPIC -DPLUGIN");
    for method in METHODS {
        let run = Run::of(&[method], &PLAIN, &["family", plugin.to_str().unwrap()]);
        let count = run.counter();
        for function in ["in_fork", "in_exec", "in_plugin"] {
            assert_near(count(&[";main;", function]), 100);
        }
        assert_near(count(&["in_thread"]), 100);
        // The goal is 99%: on a busy machine, a rare stack cannot be unwound.
        let lost = count(&["[unknown callers]", ";in_"]);
        let all = count(&[";in_"]);
        assert!(100 * lost <= all, "{method}: {lost} of {all}");
        assert_eq!(run.report()["processes"].as_array().unwrap().len(), 3);
    }
}

#[test]
fn stacks_pass_through_signal_handlers_and_realigned_frames() {
    for method in METHODS {
        let count = Run::of(&[method], &PLAIN, &["awkward"]).counter();
        for function in ["in_handler", "in_realigned"] {
            assert_near(count(&[";main;", function]), 60);
        }
    }
}

#[test]
fn deep_stacks_are_cut_and_marked() {
    let whole = Run::of(&[], &PLAIN, &["deep"]);
    assert_near(whole.counter()(&[&format!("main;{}mesh::light", "recurse;".repeat(101))]), 60);
    assert_eq!(hot(&whole.report(), "recurse")["total_samples"], whole.counter()(&["recurse"]));
    let cut = Run::of(&["--max-depth", "10"], &PLAIN, &["deep"]);
    assert_near(cut.counter()(&[&format!("[stack cut];{}mesh::light", "recurse;".repeat(9))]), 60);
    assert!(cut.read(&["report", "run"]).contains("were too deep"));
}

#[test]
fn only_the_wall_clock_sees_waiting() {
    assert!(Run::of(&[], &PLAIN, &["nap"]).counter()(&[";nap"]) < 10);
    // The kernel does not tell a sleeping thread's frame pointer, which -O0 needs.
    for (method, program) in METHODS.into_iter().zip([&build("unoptimised", "-O0"), &PLAIN]) {
        let run = Run::of(&[method, "--clock", "wall"], program, &["nap"]);
        let count = run.counter();
        assert_near(count(&[";main;nap;usleep"]), 300);
        assert_near(
            count(&[";main;mesh::light"]) - count(&["light", "[waiting for a processor]"]),
            100,
        );
        assert_near(hot(&run.report(), "nap")["waiting_ns"].as_u64().unwrap() / 1_000_000, 300);
    }
}

#[test]
fn program_is_undisturbed() {
    for flags in [[METHODS[0], "--clock=wall"], [METHODS[1], "--clock=wall"]] {
        let directory = TempDir::new().unwrap();
        let mut command = gable();
        command.current_dir(&directory).args(["sample", "--freq", "5000"]).args(flags);
        let output = command.arg("--").arg(&*PLAIN).arg("sensitive").output().unwrap();
        let expected = "handlers 0 interruptions 0 errno 0 signals lost 0 ticks 1\n";
        assert_eq!((output.status.code(), str::from_utf8(&output.stdout)), (Some(7), Ok(expected)));
    }
}

#[test]
fn timer_takes_over_where_perf_events_are_forbidden() {
    let mut confined = Command::new(&*PLAIN);
    confined.arg("without-perf").arg(gable().get_program());
    let run = Run::by(confined, &[], &PLAIN, &["split"]);
    assert!(run.stderr.contains("perf events are not available"), "{}", run.stderr);
    assert_split(&run);
}

#[test]
fn static_and_stripped_programs_give_what_they_can() {
    let run = Run::of(&[], &build("static", "-O2 -static -DSTATIC"), &["split"]);
    assert!(run.stderr.contains("statically linked"), "{}", run.stderr);
    assert_split(&run);

    let run = Run::of(&[], &build("stripped", "-O2 -s"), &["split"]);
    assert!(run.stderr.contains("is stripped"), "{}", run.stderr);
    let hottest = &run.report()["hot_functions"][0];
    assert!(hottest["name"].as_str().unwrap().starts_with("sampled-stripped+0x"), "{hottest}");
    assert_near(hottest["self_samples"].as_u64().unwrap(), 420);
}

#[test]
fn ordinary_user_can_sample_and_is_told_of_setuid() {
    let directory = TempDir::new().unwrap();
    // Only root can become another user. For anyone else, every other test is without privileges.
    if chown(&directory, Some(0), None).is_err() {
        return;
    }
    fs::set_permissions(&directory, fs::Permissions::from_mode(0o755)).unwrap();
    let [copy, plain] = ["gable", "plain"].map(|name| directory.path().join(name));
    stdout_of(Command::new("cp").arg(gable().get_program()).arg(&copy));
    stdout_of(Command::new("cp").arg(&*PLAIN).arg(&plain));
    let as_nobody = || {
        let mut command = Command::new(&copy);
        command.uid(NOBODY).gid(NOBODY);
        command
    };
    assert_split(&Run::by(as_nobody(), &[], &plain, &["split"]));
    fs::set_permissions(&plain, fs::Permissions::from_mode(0o4755)).unwrap();
    for method in METHODS {
        let run = Run::by(as_nobody(), &[method], &plain, &["exec"]);
        assert!(run.stderr.contains("setuid"), "{}", run.stderr);
    }
}

#[test]
fn samples_outlive_the_launcher() {
    let directory = TempDir::new().unwrap();
    let mut command = gable();
    command.current_dir(&directory).args(["sample", "-d", "run", "--"]).arg(&*PLAIN).arg("killed");
    let mut launcher = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(launcher.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let run = Run { directory, stderr: String::new() };
    let start = Instant::now();
    while run.report()["sampling"]["samples"].as_u64() < Some(150) {
        assert!(start.elapsed() < Duration::from_secs(120), "the samples were never saved");
        std::thread::sleep(Duration::from_millis(100));
    }
    launcher.kill().unwrap();
    launcher.wait().unwrap();
    assert_near(run.counter()(&[";main;mesh::light"]), 200);
}

#[test]
fn memory_and_load_are_read_and_the_frequency_is_kept() {
    let run = Run::of(&["--freq", "200"], &PLAIN, &["memory"]);
    let sampling = &run.report()["sampling"];
    assert!(
        (64 << 20..96 << 20).contains(&sampling["peak_resident_bytes"].as_u64().unwrap()),
        "{sampling}"
    );
    assert!((0.01..1.3).contains(&sampling["peak_cpu_load"].as_f64().unwrap()), "{sampling}");
    assert_near(run.counter()(&["mesh::light"]) * 5, 250);
}

#[test]
fn bad_flags_and_traces_without_samples_are_explained() {
    for (flag, reason) in
        [("--freq=0", "from 0.25"), ("--freq=nan", "from 0.25"), ("--sample-delay=-1", "seconds")]
    {
        assert!(stderr_of(gable().args(["sample", flag, "--", "true"]), 2).contains(reason));
    }
    let run = Run::of(&["--sample-delay", "60"], &PLAIN, &["exec"]);
    for format in ["folded", "pprof", "firefox"] {
        let words = ["convert", "run", "-f", format];
        assert!(
            stderr_of(gable().current_dir(&run.directory).args(words), 1)
                .contains("no call stacks")
        );
    }
}

/// A run, and its samples in all and under `mesh::heavy`.
fn split_and_counts() -> (Run, u64, u64) {
    let run = Run::of(&[], &PLAIN, &["split"]);
    let count = run.counter();
    (run, count(&[]), count(&["mesh::heavy"]))
}

#[test]
fn pprof_reads_the_same_counts() {
    let Some(go) = program("go") else { return };
    let (run, all, heavy) = split_and_counts();
    let mut pprof = Command::new(go);
    let top = stdout_of(
        pprof.args(["tool", "pprof", "-top", "-sample_index=samples"]).arg(run.converted("pprof")),
    );
    let row = top.lines().find(|line| line.ends_with("mesh::heavy(int)")).unwrap();
    assert_eq!(row.split_whitespace().nth(3), Some(heavy.to_string().as_str()), "{top}");
    assert!(
        top.contains(&format!("of {all} total")) && top.contains("mesh::merged(int) (inline)"),
        "{top}"
    );
}

#[test]
fn perfetto_reads_the_same_counts() {
    let (run, all, heavy) = split_and_counts();
    let sql = format!(
        "WITH RECURSIVE under(id) AS (
             SELECT c.id FROM stack_profile_callsite c JOIN stack_profile_frame f ON f.id = c.frame_id
             WHERE f.name = 'mesh::heavy(int)'
             UNION SELECT c.id FROM stack_profile_callsite c JOIN under u ON c.parent_id = u.id)
         SELECT printf('%d %d %d %d %d', (SELECT count(*) FROM perf_sample),
             (SELECT count(*) FROM perf_sample WHERE callsite_id IN (SELECT id FROM under)),
             (SELECT sum(dur) / 1000000 >= {heavy} / 2 FROM slice WHERE name = 'mesh::heavy(int)'),
             (SELECT count(*) FROM counter_track WHERE name IN ('CPU load', 'Resident memory')),
             (SELECT count(*) FROM stats WHERE severity = 'error' AND value > 0)) AS found"
    );
    let Some(rows) = processed(&run.directory.path().join("run"), &[&sql]) else { return };
    assert_eq!(rows[0]["found"], format!("{all} {heavy} 1 2 0"));
}

#[test]
fn firefox_profile_has_every_sample_under_its_callers() {
    let (run, all, heavy) = split_and_counts();
    let mut gzip = Command::new("gzip");
    gzip.arg("-dc").arg(run.converted("firefox"));
    let profile: Value = serde_json::from_str(&stdout_of(&mut gzip)).unwrap();
    let thread = &profile["threads"][0];
    let at = |table: &str, column: &str, row: u64| thread[table][column][row as usize].as_u64();
    let name = |stack| {
        let function = at("frameTable", "func", at("stackTable", "frame", stack)?)?;
        thread["stringArray"][at("funcTable", "name", function)? as usize].as_str()
    };
    let is_heavy = |sample: &u64| {
        let callers = |&stack: &u64| at("stackTable", "prefix", stack);
        let mut stacks = std::iter::successors(at("samples", "stack", *sample), callers);
        stacks.any(|stack| name(stack) == Some("mesh::heavy(int)"))
    };
    assert_eq!(thread["samples"]["length"], all);
    assert_eq!((0..all).filter(is_heavy).count() as u64, heavy);
}

#[test]
fn flame_graph_zooms_and_searches() {
    let (run, all, heavy) = split_and_counts();
    run.read(&["report", "run", "--html", "run.html"]);
    let Some(mut browser) = Browser::open(&run.directory.path().join("run.html")) else { return };
    browser.click_text(".bar nav a", "Flame graph");
    let widths = "[...document.querySelectorAll('.flame-frames .found')].map(at => parseFloat(at.style.width))";
    let share = 100.0 * heavy as f64 / all as f64;
    browser.type_into("#flame input", "HEAVY");
    assert!((browser.eval(widths)[0].as_f64().unwrap() - share).abs() < 0.01);
    assert!(browser.text("#flame output").ends_with(&format!("({heavy} ms)")));
    browser.screenshot("flame-graph");
    browser.click(".flame-frames .found");
    assert_eq!(browser.eval(widths)[0], 100);
    assert!(!browser.text(".flame-frames").contains("light"));
    assert_eq!(browser.problems(), [""; 0]);
}
