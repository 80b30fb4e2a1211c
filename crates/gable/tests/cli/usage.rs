//! What every verb shares: help, spellings of flags, and the answers to common mistakes.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use gable_testkit::project_root;
use tempfile::TempDir;

use crate::traces::example;
use crate::{gable, stderr_of, stdout_of};

#[test]
fn version_is_the_package_version() {
    assert_eq!(
        stdout_of(gable().arg("--version")),
        format!("gable {}\n", env!("CARGO_PKG_VERSION"))
    );
}

#[test]
fn unknown_verb_is_a_usage_error() {
    assert!(stderr_of(gable().arg("frobnicate"), 2).contains("frobnicate"));
}

const VERBS: [&str; 11] = [
    "profile",
    "analyze",
    "compare",
    "trace",
    "sample",
    "instrument",
    "report",
    "convert",
    "query",
    "doctor",
    "shims",
];

/// A directory that holds the trace `run` and the workload `h100`.
pub struct Desk(pub TempDir);

impl Desk {
    pub fn new() -> Self {
        let directory = TempDir::new().unwrap();
        example(&directory.path().join("run"), 7);
        symlink(project_root().join("examples/h100"), directory.path().join("h100")).unwrap();
        Self(directory)
    }

    /// A copy of `h100` that may be changed.
    pub fn copy_profile(&self, name: &str) -> PathBuf {
        let copy = self.0.path().join(name);
        fs::create_dir(&copy).unwrap();
        for file in fs::read_dir(self.0.path().join("h100")).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), copy.join(file.file_name())).unwrap();
        }
        copy
    }

    /// gable with the words that a shell makes of `line`.
    pub fn gable(&self, line: &str) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("exec \"$0\" {line}")]).arg(gable().get_program());
        shell.current_dir(self.0.path());
        shell
    }

    pub fn stdout(&self, line: &str) -> String {
        stdout_of(&mut self.gable(line))
    }

    pub fn stderr(&self, line: &str, code: i32) -> String {
        stderr_of(&mut self.gable(line), code)
    }
}

#[test]
fn each_verb_has_a_short_help_whose_examples_parse() {
    let desk = Desk::new();
    for verb in VERBS {
        let short = desk.stdout(&format!("{verb} -h"));
        let long = desk.stdout(&format!("help {verb}"));
        assert!(short.lines().count() <= 50, "{short}");
        let examples = short.split_once("Examples:\n").unwrap().1.split("\n\n").next().unwrap();
        assert!(long.contains(examples), "{long}");
        for line in examples.lines() {
            let command = line.strip_prefix("  gable ").unwrap().split("  ").next().unwrap();
            // The parser checks each flag before it comes to the request for help.
            desk.stdout(&format!("{} --help", command.split(" -- ").next().unwrap()));
        }
    }
}

#[test]
fn a_mistake_is_answered_with_its_remedy() {
    let desk = Desk::new();
    for (line, code, remedy) in [
        ("profile ./app", 2, "gable profile -- ./app"),
        ("sample -d out python3 -c pass", 2, "gable sample -- python3"),
        ("instrument", 2, "gable instrument -- ./app"),
        ("trace --overwrite ./solver", 2, "gable trace -- ./solver"),
        ("profile -d out -- true", 2, "a directory goes after -p"),
        ("profile -o out -- true", 2, "-p DIR"),
        ("trace -p out -- true", 2, "-d DIR"),
        ("sample -f folded -- true", 2, "gable convert"),
        ("analyze h100 -f html", 2, "--html FILE"),
        ("convert -f run h100", 2, "possible values"),
        ("analyze h100 -d out", 2, "here -d is --dispatch"),
        ("compare h100 h100 -d ./out", 2, "here -d is --dispatch"),
        ("trace --dispatch 3 -- true", 2, "here -d is --output-directory"),
        ("trace -d 2:5 -- true", 0, "so 2:5 is a directory"),
        ("report -d run", 2, "with no flag"),
        ("report h100", 0, "gable analyze h100"),
        ("report run --end 100", 0, "1.5s counts from the first event"),
        ("trace -d empty -- true", 0, "gable sample"),
        ("compare empty empty", 1, "gable profile"),
        ("trace -d drawn -f pftrace -- true", 0, "Perfetto"),
    ] {
        let message = desk.stderr(line, code);
        assert!(message.contains(remedy), "{line}\n{message}");
    }
    assert!(!desk.stderr("trace -x -- true", 2).contains("-- -x"));
}

#[test]
fn a_flag_that_would_do_nothing_belongs_to_the_old_names_alone() {
    let desk = Desk::new();
    desk.stdout("shims .");
    for (tool, verb, flags, tip) in [
        ("rocprof-compute", "analyze", "-p h100 -b 0 --experimental", "leave it out"),
        ("rocprof-compute", "analyze", "-p h100 -b 0 -V", "leave it out"),
        ("rocprof-compute", "analyze", "-p h100 -b 0 --membw-analysis", "-b 30"),
        ("rocprof-compute", "profile", "--plan gfx942 --experimental", "leave it out"),
        ("rocprof-compute", "profile", "--plan gfx942 --no-native-tool", "ROCM_PATH"),
        ("rocprof-compute", "profile", "--plan gfx942 --format-rocprof-output csv", "are CSV"),
        ("omniperf", "profile", "--plan gfx942 --kernel-summaries vcopy -- true", "takes no word"),
        ("rocprof-sys-instrument", "instrument", "--loop-traps --help", "never need a trap"),
    ] {
        let refusal = desk.stderr(&format!("{verb} {flags}"), 2);
        assert!(refusal.contains(tip), "{flags}\n{refusal}");
        let mut old = Command::new(desk.0.path().join("bin").join(tool));
        old.args((verb != "instrument").then_some(verb)).args(flags.split(' '));
        assert!(!stdout_of(old.current_dir(desk.0.path())).is_empty(), "{tool} {flags}");
    }
}

#[test]
fn a_flag_is_spelt_the_same_for_every_verb() {
    let desk = Desk::new();
    for (one, other) in [
        ("analyze h100 -f JSON", "analyze h100 --format json"),
        ("analyze h100 -b 0 --top 1 -t usec", "analyze h100 -b 0 --max-stat-num 1 -t us"),
        ("compare h100 h100 -f md", "compare h100 h100 --format markdown"),
        ("report run -f md -M", "report run --format markdown --mangled-kernels"),
        ("query run 'SELECT 1' -f markdown", "query run 'SELECT 1' -f md"),
        ("profile --plan gfx942 -f json", "profile --plan gfx942 --format json"),
        ("convert -f csv json run -d out", "convert run -d out -f csv json --overwrite"),
    ] {
        assert_eq!(desk.stdout(one), desk.stdout(other), "{one}");
    }
    assert!(desk.stdout("report run -f markdown").contains("| first "));
    desk.stdout("trace -d both --format json db -u ms -- true");
    assert_eq!(fs::read_dir(desk.0.path().join("both")).unwrap().count(), 2);
}

#[test]
fn quiet_verbs_print_only_results() {
    let desk = Desk::new();
    // Graph ids are made up for this trace, with a warning.
    for line in ["report run", "convert run -f csv --overwrite", "query run 'SELECT 1'"] {
        assert!(desk.stderr(line, 0).contains("warning"), "{line}");
        assert_eq!(desk.stderr(&format!("{line} -q"), 0), "");
    }
    assert!(!desk.stderr("trace -q -- true", 0).contains("Wrote"));
}

#[test]
fn a_window_may_count_from_the_first_event() {
    let desk = Desk::new();
    let kernels = |window| {
        desk.stdout(&format!("query run 'SELECT count(*) AS n FROM kernels' -f csv {window}"))
    };
    // The first event is at 1,000 ns, and four kernels start after 3,000.
    assert_eq!(kernels("--start 2us"), kernels("--start 3000"));
    assert_eq!(kernels("--start '0.002 ms'").lines().last(), Some("4"));
    assert_eq!(kernels("--end 2000ns").lines().last(), Some("3"));
    for wrong in ["-1s", "nans", "s", "1h"] {
        desk.stderr(&format!("report run --start={wrong}"), 2);
    }
}

#[test]
fn a_page_gets_its_directory() {
    let desk = Desk::new();
    desk.stdout("report run --html new/pages/run.html");
    assert!(desk.0.path().join("new/pages/run.html").is_file());
}

#[test]
fn samples_are_not_dropped_in_silence() {
    let desk = Desk::new();
    let told = desk.stderr("sample -d slept --clock wall -- sleep 0.3", 0);
    assert!(desk.stderr("convert slept -f csv", 0).contains("no place for the sampled"));
    assert!(!desk.stderr("convert slept -f json folded", 0).contains("no place"));
    let has_events = desk.stdout("doctor").contains("ok       perf events");
    assert_eq!(has_events, !told.contains("perf events are not available"));
}

#[test]
fn a_closed_stderr_changes_no_exit_status() {
    let desk = Desk::new();
    for (line, code) in [("trace -- sh -c 'exit 7'", 7), ("report h100", 0), ("report none", 1)] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let status = desk.gable(line).stderr(writer).output().unwrap().status;
        assert_eq!(status.code(), Some(code), "{line}");
    }
}

#[test]
fn traces_below_a_directory_are_analyzed_and_a_profile_there_is_offered() {
    let desk = Desk::new();
    for directory in ["all/one", "all/two"] {
        desk.stdout(&format!("convert run -f rocpd -d {directory}"));
    }
    assert!(desk.stdout("analyze all").contains("no verdicts"));

    desk.stdout("convert run -f rocpd -d all");
    desk.copy_profile("all/counted");
    assert!(desk.stderr("analyze all", 1).contains("did you mean all/counted?"));
}

#[test]
fn the_general_options_of_rocprof_compute_stand_before_the_mode_or_alone() {
    let desk = Desk::new();
    desk.stdout("shims .");
    fs::create_dir(desk.0.path().join("profile")).unwrap();
    let panel = r#"panel 41 mine "Mine" table 1 "T" "Answer" = 42"#;
    fs::write(desk.0.path().join("profile/mine.gable"), panel).unwrap();
    let old = |line: &str| {
        let mut tool = Command::new(desk.0.path().join("bin/rocprof-compute"));
        tool.args(line.split_whitespace()).current_dir(desk.0.path());
        tool
    };
    for (line, shown) in [
        ("--list-metrics gfx942", "17.2.3 -> "),
        ("-q --list-blocks gfx90a", "L2 Cache"),
        ("--list-blocks gfx90a analyze", "L2 Cache"),
        ("--config-dir profile --list-metrics gfx942", "41.1.0 -> Answer"),
        ("--config-dir profile --experimental -V profile --list-blocks gfx942", "Mine"),
        ("-q --config-dir=profile analyze -q -p h100 -b mine", "42.00"),
        ("analyze -v", env!("CARGO_PKG_VERSION")),
        ("help analyze", "--per-kernel"),
    ] {
        assert!(stdout_of(&mut old(line)).contains(shown), "{line}");
    }
    for (line, told) in [
        ("-s", "no --specs"),
        ("--specs analyze -p h100", "no --specs"),
        ("analyze -s", "no --specs"),
        ("profile -s", "no --specs"),
        ("-q", "name a mode"),
        ("-p h100 analyze", "'-p'"),
    ] {
        let message = stderr_of(&mut old(line), 2);
        assert!(message.contains(told), "{line}\n{message}");
    }
}

#[test]
fn no_message_lets_a_name_command_the_terminal() {
    let desk = Desk::new();
    fs::create_dir_all(desk.0.path().join("all/\x1b[2J")).unwrap();
    fs::write(desk.0.path().join("all/\x1b[2J/pmc_perf.csv"), "").unwrap();
    for (line, code) in [("analyze all", 1), ("analyze h100 --specs-correction '\x1b[2J:1'", 2)] {
        let message = stderr_of(desk.gable(line).env("CLICOLOR_FORCE", "1"), code);
        assert!(message.contains(r"\u{1b}[2J") && !message.contains("\x1b[2J"), "{message:?}");
    }
}

#[test]
fn a_child_that_outlives_the_program_and_has_recorded_nothing_is_told_of() {
    let told = Desk::new().stderr("trace -- sh -c 'sleep 10 >/dev/null 2>&1 & sleep 0.5'", 0);
    assert!(told.contains("is still running"), "{told}");
}
