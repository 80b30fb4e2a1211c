//! Recording a process that is already running.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use gable_testkit::program;
use serde_json::Value;
use tempfile::TempDir;

use crate::nvidia::StandIn;
use crate::python::{script, with_pytorch};
use crate::{gable, stderr_of, stdout_of};

const NOBODY: u32 = 65534;

struct Server {
    process: Child,
    answers: BufReader<ChildStdout>,
    requests: u64,
    directory: TempDir,
}

impl Server {
    /// `command` ends with a Python.
    fn start(command: &mut Command) -> Self {
        Self::start_with(command, &[])
    }

    fn start_with(command: &mut Command, arguments: &[&str]) -> Self {
        let directory = TempDir::new().unwrap();
        command.arg(script("server.py")).args(arguments).current_dir(&directory);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(process.stdout.take().unwrap());
        let mut server = Self { process, answers, requests: 0, directory };
        server.ask();
        server
    }

    fn ask(&mut self) {
        self.requests += 1;
        writeln!(self.process.stdin.as_mut().unwrap(), "{}", self.requests).unwrap();
        let mut answer = String::new();
        self.answers.read_line(&mut answer).unwrap();
        assert_eq!(answer, format!("{}\n", 20_000 * self.requests));
    }

    /// Gives a gable that has begun to record.
    fn attach(&self, line: &str) -> Child {
        let mut command = gable();
        command.current_dir(&self.directory).env("TMPDIR", self.directory.path());
        command.args(line.split(' ')).stderr(Stdio::piped());
        let mut gable = command.arg(format!("--pid={}", self.process.id())).spawn().unwrap();
        let mut said = BufReader::new(gable.stderr.as_mut().unwrap()).lines();
        assert!(said.any(|line| line.unwrap().starts_with("Recording process")));
        gable
    }

    /// Makes requests until `gable` ends.
    fn ask_during(&mut self, mut gable: Child) {
        while gable.try_wait().unwrap().is_none() {
            self.ask();
        }
        assert!(gable.wait().unwrap().success());
    }

    fn report(&self, name: &str) -> Value {
        let mut command = gable();
        command.current_dir(&self.directory).args(["report", name, "-f", "json"]);
        serde_json::from_str(&stdout_of(&mut command)).unwrap()
    }

    fn end(&mut self) {
        drop(self.process.stdin.take());
        assert!(self.process.wait().unwrap().success());
    }
}

fn interrupt(mut gable: Child) {
    stdout_of(Command::new("sh").args(["-c", &format!("kill {}", gable.id())]));
    assert!(gable.wait().unwrap().success());
}

#[test]
fn a_server_fails_no_request_over_twenty_attachments_and_a_kill() {
    let Some(python) = program("python3") else { return };
    let mut server = Server::start(&mut Command::new(python));
    for round in 0..20 {
        let mut gable = server.attach("sample -d run --overwrite --duration 150ms");
        if round == 10 {
            (0..20).for_each(|_| server.ask());
            gable.kill().unwrap();
            gable.wait().unwrap();
        } else {
            server.ask_during(gable);
        }
    }
    server.ask_during(server.attach("trace -d run --overwrite --duration 1"));
    server.end();
    let report = server.report("run");
    assert!(report["hot_functions"].as_array().unwrap().iter().any(|it| it["name"] == "answer"));
}

#[test]
fn a_paused_program_records_only_while_a_gable_is_attached() {
    let Some(python) = program("python3") else { return };
    let mut server =
        Server::start(gable().args(["trace", "--paused", "-d", "all", "--"]).arg(python));
    let raw = server.directory.path().join("all").read_dir().unwrap().next().unwrap().unwrap();
    assert_eq!(raw.metadata().unwrap().mode() & 0o777, 0o700);
    for (verb, count) in [("trace", 3), ("sample", 5)] {
        let gable = server.attach(&format!("{verb} -d {verb}"));
        (0..count).for_each(|_| server.ask());
        interrupt(gable);
        server.ask();
        let report = server.report(verb);
        assert_eq!(report["regions"][0]["calls"], count, "{report}");
    }

    let mut killed = server.attach("trace -d killed");
    killed.kill().unwrap();
    killed.wait().unwrap();
    await_suspension(&raw.path());
    server.ask();
    server.end();
    assert_eq!(server.report("all")["regions"][0]["calls"], 8);
}

fn standby_recording(directory: &Path) -> Option<PathBuf> {
    let mut paths = directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.find(|path| path.join(gable_wire::standby::READY_FILE).exists())
}

fn await_suspension(recording: &Path) {
    let start = Instant::now();
    while !gable_wire::Recording::open(recording).unwrap().is_suspended() {
        assert!(start.elapsed() < Duration::from_secs(60), "it records on");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_pytorch_that_is_running_gets_the_runtime_and_is_left_as_it_was() {
    let Some(python) = with_pytorch() else { return };
    let mut server = Server::start_with(&mut Command::new(python), &["torch"]);
    for (verb, count) in [("trace", 3), ("profile", 5)] {
        let gable = server.attach(&format!("{verb} --output-directory {verb}"));
        (0..count).for_each(|_| server.ask());
        interrupt(gable);
        server.ask();
        let report = server.report(verb);
        let fill =
            report["operators"].as_array().unwrap().iter().find(|it| it["name"] == "aten::full");
        assert_eq!(fill.unwrap()["calls"], count);
        assert_eq!(fill.unwrap()["callers"][0]["source"]["function"], "answer");
    }
    let mut killed = server.attach("trace -d killed");
    killed.kill().unwrap();
    killed.wait().unwrap();
    let recording = standby_recording(server.directory.path()).unwrap();
    assert_eq!(recording.metadata().unwrap().mode() & 0o777, 0o700);
    await_suspension(&recording);
    server.ask();
    server.end();
    assert!(!recording.exists());
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_thread_that_loads_the_runtime_keeps_its_state_and_a_busy_one_is_left_alone() {
    let directory = TempDir::new().unwrap();
    crate::compile_in(directory.path(), "int answer;", "-shared -fPIC -o libcuda.so.0");
    let mut compiler = crate::compiler("cc", "trace_programs/waiter.c");
    stdout_of(compiler.args(["-o", "app", "-ldl", "-lm"]).current_dir(&directory));
    for arguments in [&["spin"][..], &[]] {
        let mut program = Command::new(directory.path().join("app"));
        program.args(arguments).current_dir(&directory);
        let mut program = program.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut echoes = BufReader::new(program.stdout.take().unwrap()).lines();
        echoes.next();
        let mut trace = gable();
        trace.current_dir(&directory).env("TMPDIR", directory.path());
        trace.args(["trace", "--overwrite", "--duration=50ms", &format!("--pid={}", program.id())]);
        let said = stderr_of(&mut trace, 0);
        let is_busy = !arguments.is_empty();
        assert_eq!(said.contains("none of its threads was waiting"), is_busy, "{said}");
        assert_eq!(standby_recording(directory.path()).is_none(), is_busy);
        if is_busy {
            program.kill().unwrap();
        } else {
            writeln!(program.stdin.take().unwrap(), "again").unwrap();
            assert_eq!(echoes.next().unwrap().unwrap(), "again");
        }
        assert_eq!(program.wait().unwrap().success(), !is_busy);
    }
}

#[test]
fn what_cannot_be_attached_to_is_refused() {
    let directory = TempDir::new().unwrap();
    let refusal =
        |line: &str, code| stderr_of(gable().current_dir(&directory).args(line.split(' ')), code);
    assert!(refusal("sample --pid 4294967295", 1).contains("no process has the id"));
    assert!(refusal("sample --pid 1 --duration soon", 2).contains("such as 10s"));
    assert!(refusal("sample --duration 1s -- true", 2).contains("--duration"));
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);

    // Only root can start a program as another user.
    if Path::new("/proc/self").metadata().unwrap().uid() == 0 {
        fs::set_permissions(&directory, fs::Permissions::from_mode(0o777)).unwrap();
        stdout_of(Command::new("cp").arg(env!("CARGO_BIN_EXE_gable")).arg(directory.path()));
        let mut command = Command::new(directory.path().join("gable"));
        command.current_dir(&directory).uid(NOBODY).gid(NOBODY);
        command.args(["sample", "--duration=1s", &format!("--pid={}", std::process::id())]);
        assert!(stderr_of(&mut command, 1).contains("belongs to user 0"));
    }
}

#[test]
fn a_gpus_counters_are_tracks_with_nothing_inside_the_process_and_verdicts_with_the_runtime() {
    let machine = StandIn::new();
    let profile = || {
        let mut command = machine.gable();
        command.env("STAND_IN_SAMPLER", machine.path("ran")).env("TMPDIR", machine.path(""));
        command
    };
    let example = profile();
    let variables = example.get_envs().filter_map(|(name, value)| Some((name, value?)));
    let mut program = Command::new(machine.path("app"));
    // Row 3 is a launch of `stream_triad`, which reads 1 GiB in 514 µs.
    let mut program =
        program.envs(variables).arg("events").args(["3", "wait"].repeat(50_000)).spawn().unwrap();
    while !machine.path("ran").exists() {
        assert!(program.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(5));
    }
    let pid = format!("--pid={}", program.id());
    let attach = |flags: &[&str]| {
        stdout_of(profile().args(["profile", "--duration=1.5s", &pid]).args(flags))
    };
    let shown = attach(&["-p", "out", "--no-inject"]);
    assert_eq!(standby_recording(&machine.path("")), None);
    if cfg!(target_arch = "x86_64") {
        let calls = ["first", "second"].map(|name| {
            let verdicts = attach(&["-p", name]);
            assert!(verdicts.contains("memory-bound: DRAM"), "{verdicts}");
            let json = stdout_of(machine.gable().args(["analyze", name, "-f", "json"]));
            serde_json::from_str::<Value>(&json).unwrap()["kernels"][0]["calls"].as_u64().unwrap()
        });
        // Each has its own 1.5 s alone.
        assert!(calls.iter().all(|calls| (1..3500).contains(calls)), "{calls:?}");
    }
    program.kill().unwrap();
    program.wait().unwrap();
    assert!(shown.contains("GPU 0 DRAM reads"), "{shown}");
    let sql = "SELECT max(value) AS rate FROM rocpd_gauge WHERE name = 'GPU 0 DRAM reads'";
    let rows = stdout_of(machine.gable().args(["query", "out", "-f", "json", sql]));
    let rate = serde_json::from_str::<Value>(&rows).unwrap()[0]["rate"].as_f64().unwrap();
    assert!((500.0..2150.0).contains(&rate), "{rate}");
}
