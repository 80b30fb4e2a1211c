//! Running the user's program as if they had run it themselves.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use rustix::fs::{Access, access};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

use crate::signals::{self, Relay};

/// Why a program did not start.
#[derive(Debug, thiserror::Error)]
#[error("cannot run {program:?}: {reason}")]
pub struct LaunchError {
    program: OsString,
    reason: String,
}

impl LaunchError {
    pub(crate) fn new(program: &Program, error: &io::Error) -> Self {
        Self { program: program.path.clone().into(), reason: error.to_string() }
    }
}

/// A program that exists, and its arguments.
#[derive(Clone, Debug)]
pub struct Program {
    path: PathBuf,
    words: Vec<OsString>,
    environment: Vec<(String, String)>,
}

impl Program {
    /// Finds the first of `words` as a shell would. Do it before creating any output.
    pub fn find(words: &[OsString]) -> Result<Self, LaunchError> {
        // Compilers and the vendors' tools are run for it, before it is.
        signals::keep_children();
        let name = words.first().map_or(OsStr::new(""), OsString::as_os_str);
        let path = locate(name).map_err(|reason| LaunchError { program: name.into(), reason })?;
        let environment = crate::instrument::stored_environment(&path);
        Ok(Self { path, words: words.to_vec(), environment })
    }

    /// That of a running process.
    pub(crate) fn running_as(pid: u32) -> Option<Self> {
        let path = std::fs::read_link(format!("/proc/{pid}/exe")).ok()?;
        Some(Self { words: vec![path.clone().into()], path, environment: Vec::new() })
    }

    /// Sets variables for it.
    pub fn with_environment(mut self, variables: Vec<(String, String)>) -> Self {
        self.environment.extend(variables);
        self
    }

    /// The variables that are set for it, with those stored in it by `gable instrument`.
    pub fn environment(&self) -> &[(String, String)] {
        &self.environment
    }

    /// The program's file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The program as the user named it, and its arguments.
    pub fn words(&self) -> &[OsString] {
        &self.words
    }

    /// A command that passes the arguments untouched. Add to its environment, then [`run`] it.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.arg0(&self.words[0]).args(&self.words[1..]).envs(self.environment.clone());
        command
    }
}

/// Whether `path` is a file that this user may run.
pub fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

/// Every file called `name` on the `PATH` that this user may run, in order.
pub fn on_path(name: &OsStr) -> Vec<PathBuf> {
    let search_path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    let candidates = std::env::split_paths(&search_path).map(|directory| directory.join(name));
    candidates.filter(|path| is_executable(path)).collect()
}

fn locate(name: &OsStr) -> Result<PathBuf, String> {
    let path = Path::new(name);
    if name.is_empty() {
        Err("no program is named; put it after `--`".into())
    } else if !name.as_bytes().contains(&b'/') {
        on_path(name).into_iter().next().ok_or_else(|| not_found(path, "it is not on the PATH"))
    } else if is_executable(path) {
        Ok(path.into())
    } else if path.is_dir() {
        Err("it is a directory".into())
    } else if path.exists() {
        Err("it is not executable; use `chmod +x`, or name its interpreter first".into())
    } else {
        Err(not_found(path, "there is no such file"))
    }
}

fn not_found(name: &Path, reason: &str) -> String {
    let bytes = name.as_os_str().as_bytes();
    if name.is_file() {
        format!("{reason}; write {:?} for the file in this directory", Path::new(".").join(name))
    } else if bytes.contains(&b' ') {
        format!("{reason}; give the program and each argument as separate words, without quotes")
    } else if bytes.contains(&b'=') {
        format!("{reason}; to set a variable, begin the command with `env`")
    } else {
        reason.into()
    }
}

/// How a run ended.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    /// The program's process id.
    pub pid: u32,
    /// Its exit status.
    pub status: ExitStatus,
    /// Whether the launcher was asked to stop, as by Ctrl-C. Start no further run if so.
    pub interrupted: bool,
    /// How long it ran.
    pub elapsed: Duration,
}

impl Outcome {
    /// That of an earlier run, which is known to have ended well.
    pub fn success(pid: u32, elapsed: Duration) -> Self {
        Self { pid, status: ExitStatus::default(), interrupted: false, elapsed }
    }

    /// Why the run does not count as a whole one, to follow "the program".
    pub fn early_end(&self) -> Option<String> {
        if self.interrupted { Some("was interrupted".into()) } else { self.failure() }
    }

    /// The status as a shell reports it: the exit code, or 128 plus the signal.
    pub fn exit_code(&self) -> ExitCode {
        let code = self.status.code().or(self.status.signal().map(|signal| 128 + signal));
        ExitCode::from(code.unwrap_or(1) as u8)
    }

    /// What went wrong, to follow "the program".
    pub fn failure(&self) -> Option<String> {
        gable_wire::job::failure(self.status)
    }
}

static LATEST: Mutex<Option<Outcome>> = Mutex::new(None);

/// How the latest run ended, for a caller whose error does not say whether there was one.
pub fn latest() -> Option<Outcome> {
    *LATEST.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs a command to its end. Signals sent to the launcher go to the program, and the launcher
/// outlives them, so that it can save what was recorded.
pub fn run(command: &mut Command) -> Result<Outcome, LaunchError> {
    run_watched(command, |_| Duration::MAX)
}

/// Like [`run`], and calls `watch` with the time since the start: at once, and then again after
/// each delay that it returns.
pub fn run_watched(
    command: &mut Command,
    mut watch: impl FnMut(Duration) -> Duration + Send,
) -> Result<Outcome, LaunchError> {
    run_supervised(command, |_, elapsed| watch(elapsed))
}

/// Like [`run_watched`], for a `watch` that also takes the program's process id.
pub(crate) fn run_supervised(
    command: &mut Command,
    mut watch: impl FnMut(u32, Duration) -> Duration + Send,
) -> Result<Outcome, LaunchError> {
    let relay = Relay::install();
    signals::pass_on_ignored(command);
    let start = Instant::now();
    let mut child = command.spawn().map_err(|error| spawn_error(command, &error))?;
    let pid = child.id();
    relay.deliver_to(pid);
    let status = std::thread::scope(|scope| {
        let (_running, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            while ended.recv_timeout(watch(pid, start.elapsed())) == Err(RecvTimeoutError::Timeout)
            {
            }
        });
        wait_for_exit(&mut child)
    });
    let status = status.map_err(|error| spawn_error(command, &error))?;
    let interrupted = relay.interrupted();
    let elapsed = start.elapsed();
    let outcome = Outcome { pid, status, interrupted, elapsed };
    *LATEST.lock().unwrap_or_else(PoisonError::into_inner) = Some(outcome);
    Ok(outcome)
}

/// Like [`run_watched`] for a process that gable did not start, until it ends, `duration` is over
/// or the user interrupts. It gets no signal, and how it ends is not known.
pub(crate) fn follow(
    pid: u32,
    duration: Duration,
    mut watch: impl FnMut(Duration) -> Duration,
) -> Outcome {
    const POLL_INTERVAL: Duration = Duration::from_millis(20);
    let relay = Relay::install();
    let start = Instant::now();
    let birth = gable_wire::process_birth(pid);
    while start.elapsed() < duration
        && !relay.interrupted()
        && gable_wire::process_birth(pid) == birth
    {
        std::thread::sleep(watch(start.elapsed()).min(POLL_INTERVAL));
    }
    Outcome { interrupted: relay.interrupted(), ..Outcome::success(pid, start.elapsed()) }
}

/// A plain wait would also return when the sampler's timer stops the child.
fn wait_for_exit(child: &mut Child) -> io::Result<ExitStatus> {
    let pid = Pid::from_child(child);
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    while retry_on_intr(|| waitid(WaitId::Pid(pid), peek))?.is_some_and(|change| change.trapped()) {
        std::thread::sleep(Duration::from_millis(1));
    }
    child.wait()
}

fn spawn_error(command: &Command, error: &io::Error) -> LaunchError {
    let reason = if error.kind() == ErrorKind::NotFound && Path::new(command.get_program()).exists()
    {
        "the interpreter or loader that it names is missing; check its `#!` line".into()
    } else if error.raw_os_error() == Some(libc::ENOEXEC) {
        "it is not a program for this machine; a script needs a `#!` line".into()
    } else {
        error.to_string()
    };
    LaunchError { program: command.get_program().into(), reason }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(words: &[&str]) -> Result<Program, LaunchError> {
        Program::find(&words.iter().map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn arguments_arrive_untouched() {
        let program = find(&["printf", "[%s]", "a b", "$HOME", "*", "", "'\""]).unwrap();
        assert_eq!(program.command().output().unwrap().stdout, b"[a b][$HOME][*][]['\"]");
    }

    #[test]
    fn each_reason_for_not_starting_is_named() {
        for (name, reason) in [
            ("no-such-program", "not on the PATH"),
            ("./no-such-program", "no such file"),
            ("./app --size 3", "separate words"),
            ("SIZE=3", "`env`"),
            ("Cargo.toml", "\"./Cargo.toml\""),
            ("./Cargo.toml", "not executable"),
            ("./src", "directory"),
        ] {
            let message = find(&[name]).unwrap_err().to_string();
            assert!(message.contains(name) && message.contains(reason), "{message}");
        }
    }

    #[test]
    fn status_is_reported_as_a_shell_does() {
        for (script, code) in [("exit 0", 0), ("exit 7", 7), ("kill -KILL $$", 137)] {
            let outcome = run(&mut find(&["sh", "-c", script]).unwrap().command()).unwrap();
            assert_eq!(outcome.exit_code(), ExitCode::from(code));
            assert_eq!(outcome.failure().is_some(), code != 0);
        }
    }
}
