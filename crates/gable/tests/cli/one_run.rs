//! Without `--rerun` the program runs once, on every device, and that run always leaves a recording.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::nvidia::{StandIn, manifest};
use crate::{amd, gable, stderr_of, stdout_of};

/// A machine to profile on, in a directory of its own.
enum Machine {
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    Cpu(tempfile::TempDir),
    Nvidia(StandIn),
    Amd(amd::Machine),
}

impl Machine {
    fn gpus() -> Vec<Self> {
        vec![Self::Nvidia(StandIn::new()), Self::Amd(amd::Machine::with(&[amd::MI210]))]
    }

    fn all() -> Vec<Self> {
        #[cfg(target_arch = "x86_64")]
        let cpu = [Self::Cpu(tempfile::tempdir().unwrap())];
        #[cfg(not(target_arch = "x86_64"))]
        let cpu = [];
        Self::gpus().into_iter().chain(cpu).collect()
    }

    fn path(&self, name: &str) -> PathBuf {
        match self {
            Self::Cpu(directory) => directory.path().join(name),
            Self::Nvidia(machine) => machine.path(name),
            Self::Amd(machine) => machine.path(name),
        }
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// `gable profile` into `out`, up to the program.
    fn profile(&self, flags: &str) -> Command {
        let mut command = match self {
            Self::Cpu(_) => gable(),
            Self::Nvidia(machine) => machine.gable(),
            Self::Amd(machine) => machine.tool("gable", ""),
        };
        command.current_dir(self.path("")).args(["profile", "-p", "out"]);
        if let Self::Cpu(_) = self {
            // Its ceilings take seconds, and the manual's tests measure them anyway.
            let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("manual-cache");
            command.arg("--device=cpu").env("XDG_CACHE_HOME", cache);
        }
        command.args((!flags.contains("--roof-only")).then_some("--no-roof"));
        command.args(flags.split_whitespace()).arg("--");
        command
    }

    /// Profiles a script that notes its run in `lines`, and in which `work` launches kernels.
    fn script(&self, flags: &str, script: &str) -> Command {
        let work = match self {
            Self::Cpu(_) => "i=0; while [ $i -lt 500 ]; do i=$((i+1)); done".to_owned(),
            Self::Nvidia(_) => format!("./app {}", "0 ".repeat(8)),
            Self::Amd(_) => format!("sh app '{}'", "k 1 a; ".repeat(8)),
        };
        let mut command = self.profile(flags);
        command.args(["sh", "-c", &format!("work() {{ {work}; }}; echo >> lines; {script}")]);
        command
    }

    fn runs(&self) -> usize {
        self.text("lines").len()
    }
}

/// What a verb that reads says of a recording.
#[track_caller]
fn read(verb: &str, recording: &Path) -> Value {
    stdout_of(gable().args([verb, "--format", "json"]).arg(recording)).parse().unwrap()
}

/// The same command, started by a line of bash in which it is `"$@"`.
fn in_bash(line: &str, command: &Command) -> Command {
    let mut bash = Command::new("bash");
    bash.args(["-c", line, "bash"]).arg(command.get_program()).args(command.get_args());
    bash.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    bash.current_dir(command.get_current_dir().unwrap());
    bash
}

#[test]
fn sort_and_sed_leave_what_they_leave_without_gable() {
    let sorted = String::from_iter((1..=1_000_000).map(|number| format!("{number}\n")));
    for machine in Machine::all() {
        let sort = r#""$@" sort -n -o sorted.txt <(seq 1000000)"#;
        stdout_of(&mut in_bash(sort, &machine.profile("-b 11")));
        assert!(machine.text("sorted.txt") == sorted);

        fs::write(machine.path("text"), "a\n").unwrap();
        stdout_of(machine.profile("-b 11 --overwrite").args(["sed", "-i", "s/a/aa/", "text"]));
        assert_eq!(machine.text("text"), "aa\n");
    }
}

#[test]
fn a_program_that_appends_a_line_appends_one_and_has_gables_own_input_and_output() {
    let files = "readlink /proc/$$/fd/0 /proc/$$/fd/1";
    for machine in Machine::all() {
        let resumed = "--resume --top 1 -b 2";
        for (flags, runs) in [
            (resumed, 1),
            (resumed, 1),
            ("--overwrite --set compute_thruput_flops", 2),
            ("--overwrite --roof-only", 3),
        ] {
            let is_new = runs > machine.runs();
            let command = machine.script(&format!("-q {flags}"), &format!("{files}; work"));
            let mut bash = in_bash(&format!(r#"{files}; "$@""#), &command);
            let shown = stdout_of(bash.stdin(Stdio::piped()));
            let lines = Vec::from_iter(shown.lines());
            assert_eq!(machine.runs(), runs, "{flags}");
            assert_eq!(lines[2..], lines[..if is_new { 2 } else { 0 }], "{flags}");
            let passes = manifest(&machine.path("out")).passes;
            assert!(passes.len() == 1 && !passes[0].counters.is_empty(), "{flags}");
        }
    }
}

#[test]
fn resuming_repeats_a_run_that_failed_and_refuses_another_command() {
    let machine = Machine::Nvidia(StandIn::new());
    let script = "work; [ $(wc -l < lines) != 1 ]";
    for (code, runs) in [(1, 1), (0, 2), (0, 2)] {
        stderr_of(&mut machine.script("--resume -b 17.2", script), code);
        assert_eq!(machine.runs(), runs);
    }
    let refusal = stderr_of(&mut machine.script("--resume -b 17.2", "work"), 1);
    assert!(refusal.contains("another command") && machine.runs() == 2, "{refusal}");
}

#[test]
fn what_only_passes_can_do_is_refused_with_the_fix() {
    let machine = Machine::Nvidia(StandIn::new());
    let script = "work; [ $(wc -l < lines) != 2 ]";
    stderr_of(&mut machine.script("--rerun", script), 1);
    for (flags, code) in [("--resume", 1), ("--join-type kernel --overwrite", 2)] {
        let refusal = stderr_of(&mut machine.script(flags, script), code);
        assert!(refusal.contains("add --rerun") && machine.runs() == 2, "{refusal}");
    }
}

#[test]
fn the_old_names_say_how_many_runs_there_will_be_before_the_first() {
    for machine in Machine::gpus() {
        let mut command = machine.script("-b 17.2", "echo started >&2; work");
        let said = stderr_of(command.arg0("rocprof-compute"), 0);
        let (before, _) = said.split_once("started").unwrap();
        let runs = machine.runs();
        assert!(runs > 1 && before.contains(&format!("will run {runs} times")), "{said}");
    }
}

#[test]
fn a_run_without_kernels_keeps_its_timeline_and_its_status() {
    for machine in Machine::gpus() {
        for (script, code, cause) in
            [(":", 0, "--device cpu"), ("exit 5", 5, "exited with status 5 before")]
        {
            let script = format!("i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done; {script}");
            let said = stderr_of(&mut machine.script("--overwrite", &script), code);
            assert!(said.contains(cause) && said.contains("saved out"), "{said}");
            let report = read("report", &machine.path("out"));
            assert!(report["sampling"]["samples"].as_u64() > Some(0), "{report}");
            assert!(read("analyze", &machine.path("out"))["warnings"].to_string().contains(cause));
        }
        assert_eq!(machine.runs(), 2);

        // A failure does not cost the counters that are there.
        stdout_of(&mut machine.script("--overwrite -b 17.2", "work"));
        let said = stderr_of(&mut machine.script("--overwrite", "exit 5"), 5);
        let saved = said.split("saved ").nth(1).unwrap().split(' ').next().unwrap();
        assert_eq!(read("analyze", &machine.path(saved))["kernels"][0], Value::Null);
        assert_eq!(read("analyze", &machine.path("out"))["kernels"][0]["calls"], 8);
    }
}

#[test]
fn a_run_whose_kernels_another_profiler_took_is_kept_unless_a_gpu_was_named() {
    for (flags, code) in [("", 0), ("--device 0", 1)] {
        let machine = Machine::Nvidia(StandIn::new());
        let mut command = machine.script(&format!("-b 17.2 {flags}"), "work");
        let said = stderr_of(command.env("STAND_IN_FAULT", "another-profiler"), code);
        assert!(said.contains("another profiler") && !said.contains("--device cpu"), "{said}");
        assert_eq!(machine.path("out").exists(), code == 0);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_program_that_cannot_reach_a_gpu_is_profiled_on_the_cpu_at_once() {
    let machine = Machine::Nvidia(StandIn::new());
    let build = |source, flags| crate::compile_in(&machine.path(""), source, flags);
    let starts_others = "int system(const char *); int start(void) { return system(\":\"); }";
    build(starts_others, "-shared -fPIC -o libstart.so");
    let parallel = "int main(void) {\n#pragma omp parallel\nfor (volatile int i = 9; i; i--);\n}";
    for (source, flags, arch) in [
        (parallel, "-fopenmp", "x86_64"),
        ("int start(void); int main(void) { return start(); }", "./libstart.so", "sm_90"),
    ] {
        build(source, flags);
        stdout_of(machine.profile("--overwrite -b 11").arg("./a.out"));
        assert_eq!(manifest(&machine.path("out")).device.arch, arch);
    }
}

#[test]
fn a_signal_to_the_program_or_to_gable_leaves_a_recording_where_gable_said() {
    for machine in Machine::gpus() {
        // The stand-in for rocprofv3 stays between gable and the program.
        let launcher = "${STAND_IN_PARENT:-$PPID}";
        for (end, code) in [
            ("kill -KILL $$".to_owned(), Some(137)),
            (format!("(kill -TERM {launcher}); exec sleep 9"), Some(143)),
            (format!("kill -KILL {launcher}"), None),
        ] {
            let output = machine.script("-b 17.2", &format!("work; {end}")).output().unwrap();
            let said = String::from_utf8_lossy(&output.stderr);
            assert_eq!(output.status.code(), code, "{end}\n{said}");
            assert!(said.starts_with("recording into out\n"), "{said}");
            for verb in ["report", "analyze"] {
                let shown = read(verb, &machine.path("out"));
                assert!(shown["kernels"][0]["calls"].as_u64() > Some(0), "{end}\n{shown}");
                let cause = if code.is_some() { "what it ran is kept" } else { "was killed" };
                assert!(
                    verb == "report" || shown["warnings"].to_string().contains(cause),
                    "{shown}"
                );
            }
            fs::remove_dir_all(machine.path("out")).unwrap();
        }
    }
}

#[test]
fn without_permission_for_counters_the_timeline_and_the_fix_are_given() {
    let faults = [("no-permission", "NVreg_RestrictProfiling"), ("no-counters", "gable doctor")];
    for (machine, (fault, fix)) in Machine::gpus().into_iter().zip(faults) {
        let output = machine.script("", "work").env("STAND_IN_FAULT", fault).output().unwrap();
        let [shown, said] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert!(output.status.success() && said.matches(fix).count() == 1, "{said}");
        assert!(shown.contains("Trace of") && machine.runs() == 1, "{shown}");
        let kernel = &read("analyze", &machine.path("out"))["kernels"][0];
        assert!(kernel["calls"] == 8 && kernel["total_ns"].as_f64() > Some(0.0), "{kernel}");
        assert!(kernel["flops"].is_null(), "{kernel}");
    }
}
