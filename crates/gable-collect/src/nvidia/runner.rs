//! One run of the program, with the runtime inside it.

use std::fs;
use std::io::{self, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use gable_cupti::LIBRARY_VARIABLE;
use gable_model::timeline::MpiTime;
use gable_wire::RECORDING_VARIABLE;
use gable_wire::records::regions::Subject;
use gable_wire::records::{NAMES_SOCKET, ProfileOrder};
use tempfile::TempDir;

use super::NvidiaError;
use super::run::{Run, shown_name};
use crate::launch::{self, Outcome, Program};
use crate::profile::mpi_time;
use crate::rerun::{self, Output};
use crate::runtime::Runtime;
use crate::trace::Hooks;

/// A process that is stopped while it asks about a kernel holds up the others no longer.
const QUESTION_TIMEOUT: Duration = Duration::from_secs(10);

/// Whether the kernel of this name is selected.
pub(super) type NameTest<'a> = &'a (dyn Fn(&str) -> bool + Sync);

pub(super) struct Runner<'a> {
    program: &'a Program,
    runtime: Runtime,
    is_rank: bool,
    has_run: bool,
}

pub(super) struct Finished {
    pub run: Run,
    pub outcome: Outcome,
    pub mpi: Option<MpiTime>,
    /// Holds the recording.
    pub raw: TempDir,
    /// The end of what a failed rerun printed.
    pub failed_output: Option<String>,
}

impl<'a> Runner<'a> {
    pub(super) fn new(program: &'a Program, is_rank: bool) -> Result<Self, NvidiaError> {
        Ok(Self { program, runtime: Runtime::unpack()?, is_rank, has_run: false })
    }

    /// The user sees the output of the first run alone. `cupti` is for a program that brings none.
    pub(super) fn run(
        &mut self,
        order: &ProfileOrder,
        cupti: &Path,
        names: Option<NameTest<'_>>,
    ) -> Result<Finished, NvidiaError> {
        let raw = tempfile::tempdir().map_err(NvidiaError::Scratch)?;
        let subjects = Vec::from_iter(self.is_rank.then_some(Subject::Mpi));
        let hooks = Hooks { subjects, load_in_kokkos: true, ..Hooks::default() };
        let recording = hooks.record_in(raw.path()).map_err(NvidiaError::Scratch)?;
        order.write(&recording).map_err(NvidiaError::Scratch)?;

        let mut command = self.program.command();
        self.runtime.preload_into(&mut command, &[]);
        hooks.offer_to_kokkos(&mut command, self.runtime.path());
        command.env("CUDA_INJECTION64_PATH", self.runtime.path());
        command.env(RECORDING_VARIABLE, recording.directory()).env(LIBRARY_VARIABLE, cupti);
        let output = match std::mem::replace(&mut self.has_run, true) {
            true => rerun::redirect(&mut command).map(Some),
            false => rerun::connect(&mut command).map(|()| None),
        };
        let output = output.map_err(NvidiaError::Scratch)?;

        let mut launch = || launch::run(&mut command);
        let outcome = match names {
            Some(names) => answering(raw.path(), names, launch).map_err(NvidiaError::Scratch)?,
            None => launch(),
        }?;
        let run = Run::read(&recording, outcome.pid).map_err(NvidiaError::Scratch)?;
        let failed = outcome.failure().is_some() && !outcome.interrupted;
        let failed_output = output.filter(|_| failed).map(Output::tail);
        let mpi = self.is_rank.then(|| mpi_time(&recording)).flatten();
        Ok(Finished { run, outcome, mpi, raw, failed_output })
    }
}

/// Answers the runtime's questions about kernels while `work` runs.
fn answering<T>(raw: &Path, names: NameTest<'_>, work: impl FnOnce() -> T) -> io::Result<T> {
    let path = raw.join(NAMES_SOCKET);
    let listener = UnixListener::bind(&path)?;
    let done = AtomicBool::new(false);
    let result = std::thread::scope(|scope| {
        scope.spawn(|| {
            for socket in listener.incoming().take_while(|_| !done.load(SeqCst)) {
                // A process that died while asking needs no answer.
                let _ = socket.and_then(|socket| answer(socket, names));
            }
        });
        let result = work();
        done.store(true, SeqCst);
        // On Linux this ends the wait for a connection.
        let _ = rustix::net::shutdown(&listener, rustix::net::Shutdown::Both);
        result
    });
    let _ = fs::remove_file(path);
    Ok(result)
}

fn answer(mut socket: UnixStream, names: NameTest<'_>) -> io::Result<()> {
    let mut question = Vec::new();
    socket.set_read_timeout(Some(QUESTION_TIMEOUT))?;
    socket.read_to_end(&mut question)?;
    let question = String::from_utf8_lossy(&question);
    let (label, symbol) = question.split_once('\0').unwrap_or_default();
    socket.write_all(&[names(&shown_name(label, symbol)).into()])
}
