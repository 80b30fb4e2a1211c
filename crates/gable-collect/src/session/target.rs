//! What a session records: a program that it starts, or a process that is running.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use gable_cupti::LIBRARY_VARIABLE;
use gable_formats::trace::raw::WRAPPER_WORD;
use gable_wire::RECORDING_VARIABLE;

use super::console::{Console, Output};
use super::deadline;
use crate::launch::{self, LaunchError, Outcome, Program};
use crate::output_directory::OutputError;
use crate::runtime::{Runtime, UnpackError};

/// Adds the runtime after a tool's libraries, so that ROCTx's calls still reach the tool, and the
/// tool's own script is not recorded.
const PRELOAD_SCRIPT: &str =
    r#"export LD_PRELOAD="${LD_PRELOAD:+$LD_PRELOAD:}$1"; shift; exec "$@""#;

/// Why a target was not recorded.
#[derive(Debug, thiserror::Error)]
pub enum SessionError {
    /// The program did not start.
    #[error(transparent)]
    Launch(#[from] LaunchError),
    /// The runtime has no place to go.
    #[error(transparent)]
    Unpack(#[from] UnpackError),
    /// The recording has no place to go.
    #[error(transparent)]
    Output(#[from] OutputError),
    /// What is only needed for a while has no place to go.
    #[error("cannot keep a run's records in {}: {}; set TMPDIR", std::env::temp_dir().display(), .0)]
    Scratch(io::Error),
    /// There is nothing to attach to.
    #[error("no process has the id {0}")]
    NoProcess(u32),
}

/// What a session records.
pub enum Target<'a> {
    /// A program that it starts, with the runtime inside.
    Launched(Box<Startup<'a>>),
    /// A running process and its descendants. Nothing is put into them, so they can only be
    /// sampled.
    Attached {
        /// The process.
        pid: u32,
        /// When to leave it, unless it ends or the user interrupts first.
        duration: Duration,
    },
}

impl<'a> From<Startup<'a>> for Target<'a> {
    fn from(startup: Startup<'a>) -> Self {
        Self::Launched(Box::new(startup))
    }
}

/// Whether the CUDA driver is made to load the runtime.
#[derive(Clone, Debug, Default)]
pub enum Cuda {
    /// It is not.
    #[default]
    Ignored,
    /// It is, with this CUPTI for a program that brings none.
    Followed(Option<PathBuf>),
}

/// How a program is started.
pub struct Startup<'a> {
    /// The program.
    pub program: &'a Program,
    /// A vendor's tool that starts it, with all the words that come before the program.
    pub tool: Option<Command>,
    /// Libraries to load before the runtime. A tool must be told of them itself.
    pub preload: &'a [PathBuf],
    /// Whether its use of CUDA is followed.
    pub cuda: Cuda,
    /// What it reads and where it prints.
    pub console: Console,
}

/// A target that has ended, or been left.
pub struct Ended {
    /// How.
    pub outcome: Outcome,
    /// What it printed, unless the user saw that.
    pub output: Option<Output>,
}

impl Ended {
    /// The end of what it printed unseen, if it failed by itself.
    pub fn failed_output(self) -> Option<String> {
        let has_failed = self.outcome.failure().is_some() && !self.outcome.interrupted;
        self.output.filter(|_| has_failed).map(Output::tail)
    }
}

impl<'a> Startup<'a> {
    /// The program as the user would start it.
    pub fn new(program: &'a Program) -> Self {
        Self { program, tool: None, preload: &[], cuda: Cuda::Ignored, console: Console::Inherited }
    }

    /// Runs it with no recording of gable's. With an `idle` runtime, it still finds ROCTx.
    pub fn run_unrecorded(self, idle: Option<&Runtime>) -> Result<Ended, SessionError> {
        let (mut command, output) = self.command(idle)?;
        if idle.is_some() {
            command.env_remove(RECORDING_VARIABLE);
        }
        Ok(Ended { outcome: launch::run(&mut command)?, output })
    }

    /// Reruns it with no recording of gable's. `None` if it was killed for taking over `limit`.
    pub(crate) fn rerun_within(self, limit: Duration) -> Result<Option<Ended>, SessionError> {
        let (mut command, output) = self.command(None)?;
        Ok(deadline::run_within(&mut command, limit)?.map(|outcome| Ended { outcome, output }))
    }

    pub(super) fn command(
        self,
        runtime: Option<&Runtime>,
    ) -> Result<(Command, Option<Output>), SessionError> {
        let mut command = match self.tool {
            Some(mut tool) => {
                tool.args(runtime.into_iter().flat_map(|runtime| preloading(runtime.path())));
                tool.args(self.program.words()).envs(self.program.environment().to_vec());
                tool
            }
            None => {
                let mut command = self.program.command();
                runtime.inspect(|runtime| runtime.preload_into(&mut command, self.preload));
                command
            }
        };
        if let (Cuda::Followed(cupti), Some(runtime)) = (self.cuda, runtime) {
            command.env("CUDA_INJECTION64_PATH", runtime.path());
            command.envs(cupti.map(|path| (LIBRARY_VARIABLE, path)));
        }
        let output = self.console.connect(&mut command).map_err(SessionError::Scratch)?;
        Ok((command, output))
    }
}

/// The words to put before a program, so that it has the runtime beside a tool.
fn preloading(runtime: &Path) -> impl Iterator<Item = OsString> {
    let words = ["/bin/sh", "-c", PRELOAD_SCRIPT, WRAPPER_WORD].map(OsString::from);
    words.into_iter().chain([runtime.into()])
}
