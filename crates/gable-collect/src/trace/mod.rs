//! Recording a trace of a program, and turning it into the files that were asked for.

mod builtin;
mod destination;
mod hooks;
mod keys;
mod periods;
mod rocprofv3;
mod selection;

use std::path::{Path, PathBuf};
use std::{fs, io};

use gable_formats::trace::raw::TOOL_DIRECTORY;
use gable_formats::trace::{self, Trace, TraceError, WriteOptions, Written};
use gable_model::timeline::Source;
use gable_model::{ScanError, Warning, WarningKind};

use crate::launch::{LaunchError, Outcome, Program};
use crate::output_directory::OutputError;
use crate::runtime::UnpackError;
pub use builtin::machine_settings;
use destination::Destination;
pub use hooks::Hooks;
pub use keys::{Keys, hostname};
pub use periods::Period;
pub use rocprofv3::Rocprofv3;
pub use selection::{Domain, Selection};

/// The header of the runtime's ROCTx functions, to install as `rocprofiler-sdk-roctx/roctx.h`.
pub const ROCTX_HEADER: &str = include_str!("../../include/rocprofiler-sdk-roctx/roctx.h");

/// What to trace, and where to put it.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Who records.
    pub backend: Backend,
    /// The output directory. It may hold name keys such as `%rank%`.
    pub directory: PathBuf,
    /// What the name of each process's files begins with. It may hold keys and directories.
    pub prefix: PathBuf,
    /// Whether the directory is for this trace alone, and so must be empty.
    pub exclusive: bool,
    /// The files to write.
    pub files: WriteOptions,
    /// Which events go into them.
    pub selection: Selection,
    /// Whether processes begin paused.
    pub regions: Regions,
    /// When to record; always, if there are none.
    pub periods: Vec<Period>,
    /// Whether kernels are named after the range that encloses their launch.
    pub rename_kernels: bool,
    /// Which libraries of the CPU side are followed.
    pub hooks: Hooks,
    /// More libraries to preload.
    pub preload: Vec<PathBuf>,
    /// How to sample call stacks, if at all.
    pub sampling: Option<crate::sampling::Settings>,
}

impl Settings {
    /// Whether gable records anything itself. Beside ROCm's tool it records the CPU's side.
    fn uses_runtime(&self) -> bool {
        matches!(self.backend, Backend::Builtin)
            || self.sampling.is_some()
            || !self.hooks.subjects.is_empty()
    }
}

/// Who records.
#[derive(Clone, Debug)]
pub enum Backend {
    /// gable's runtime: markers anywhere, and NVIDIA GPUs.
    Builtin,
    /// ROCm's tool, for AMD GPUs.
    Rocprofv3(Rocprofv3),
}

/// How a program's calls to resume and pause decide what is recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Regions {
    /// It begins recording.
    All,
    /// It begins paused.
    Selected,
    /// It begins paused, and only the outermost resume and pause take effect.
    SelectedAndCounted,
}

/// Why no trace was recorded.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs)]
pub enum RecordError {
    #[error(transparent)]
    Launch(#[from] LaunchError),
    #[error(transparent)]
    Unpack(#[from] UnpackError),
    #[error(transparent)]
    Output(#[from] OutputError),
    #[error(transparent)]
    File(#[from] TraceError),
    #[error("{} has no {flag}; leave it out, or use a newer ROCm", tool.display())]
    Unsupported { tool: PathBuf, flag: String },
    #[error("{} does not work: {reason}; to trace without it, pass --backend builtin", tool.display())]
    BrokenTool { tool: PathBuf, reason: String },
    #[error(
        "rocprofv3 wrote no trace; the program may have crashed, or used neither a GPU nor ROCTx"
    )]
    NoOutput,
}

/// The processes of a trace.
pub type Sources<'a> = Vec<Box<dyn Source + 'a>>;

/// A run that has ended, and what it left.
pub struct Recorded<'a> {
    /// How the program ended.
    pub outcome: Outcome,
    settings: &'a Settings,
    destination: Destination,
}

/// Runs `program`, and keeps what it records in a directory inside the output directory.
pub fn record<'a>(program: &Program, settings: &'a Settings) -> Result<Recorded<'a>, RecordError> {
    let destination = Destination::prepare(program, settings)?;
    let raw = destination.raw();
    let outcome = match &settings.backend {
        Backend::Rocprofv3(tool) if !settings.uses_runtime() => {
            let command = tool.tracing(program, settings, raw, None);
            command.and_then(|mut command| Ok(crate::launch::run(&mut command)?))
        }
        _ => builtin::run(program, settings, raw),
    };
    // If the program never ran, nothing there is of use.
    let outcome = outcome.inspect_err(|_| drop(fs::remove_dir_all(raw)))?;
    Ok(Recorded { outcome, settings, destination })
}

/// Runs `program` without recording it, as a rank that was left out.
pub fn run_untraced(program: &Program, settings: &Settings) -> Result<Outcome, RecordError> {
    match settings.backend {
        Backend::Builtin => builtin::run_idle(program, settings),
        Backend::Rocprofv3(_) => Ok(crate::launch::run(&mut program.command())?),
    }
}

impl Recorded<'_> {
    /// The directory that holds every file of the trace.
    pub fn directory(&self) -> &Path {
        self.destination.home()
    }

    /// The directory of what was recorded, which `gable report` and `gable convert` can read.
    pub fn raw_directory(&self) -> &Path {
        self.destination.raw()
    }

    /// Waits while processes that outlived the program go on recording. Gives what is already
    /// known to be missing.
    pub fn settle(&self) -> Result<Vec<Warning>, TraceError> {
        if !self.settings.uses_runtime() {
            return Ok(Vec::new());
        }
        let raw = self.raw_directory();
        let mut warnings = builtin::settle(raw, !self.outcome.interrupted)?;
        let of_tool = raw.join(TOOL_DIRECTORY).read_dir().into_iter().flatten().next();
        if matches!(self.settings.backend, Backend::Rocprofv3(_)) && of_tool.is_none() {
            warnings
                .push(Warning::new(WarningKind::MissingData, RecordError::NoOutput.to_string()));
        }
        Ok(warnings)
    }

    /// The processes, with the events that were selected, and a warning for each file left out.
    pub fn sources(&self) -> Result<(Sources<'_>, Vec<Warning>), ScanError> {
        let raw = self.raw_directory();
        if fs::remove_dir(raw).is_ok() {
            return Err(RecordError::NoOutput.into());
        }
        let select = |source| self.settings.selection.narrow(source, self.outcome.pid);
        let Trace { sources, warnings, .. } = Trace::open(&[raw])?;
        Ok((sources.into_iter().map(select).collect(), warnings))
    }

    /// What the names of each process's files begin with.
    pub fn prefixes(&self, sources: &[Box<dyn Source + '_>]) -> Vec<PathBuf> {
        let identities: Vec<_> = sources.iter().map(|source| source.identity()).collect();
        self.destination.prefixes(&identities, self.outcome.pid, &self.settings.files)
    }

    /// Writes each process to files of its own.
    pub fn write(
        &self,
        sources: &[Box<dyn Source + '_>],
        prefixes: &[PathBuf],
    ) -> Result<Written, ScanError> {
        let mut all = Written::default();
        for (source, prefix) in sources.iter().zip(prefixes) {
            let written = trace::write(&[source.as_ref()], prefix, &self.settings.files)?;
            all.files.extend(written.files);
            all.events += written.events;
            all.lost_records += written.lost_records;
            all.warnings.extend(written.warnings);
        }
        Ok(all)
    }

    /// Removes what was recorded, once it has been written.
    pub fn remove_raw(&self) -> io::Result<()> {
        gable_wire::Recording::remove(self.raw_directory())
    }
}
