//! Recording a trace of a program, and turning it into the files that were asked for.

mod attach;
mod destination;
mod detour;
mod error;
mod injection;
mod keys;
mod lease;
mod periods;
mod run;
mod selection;
mod settings;
mod standby;
mod survivors;
mod tool;

use std::path::{Path, PathBuf};
use std::{fs, io};

use gable_formats::trace::raw::TOOL_DIRECTORY;
use gable_formats::trace::{self, Trace, TraceError, Written};
use gable_model::timeline::Source;
use gable_model::{ScanError, Warning, WarningKind};

use crate::launch::{Outcome, Program};
pub use crate::rocprofv3::Rocprofv3;
pub use crate::session::{Hooks, hostname, machine_settings};
pub use attach::Attachment;
use destination::Destination;
pub use error::RecordError;
pub use keys::Keys;
pub use periods::Period;
pub use run::run_untraced;
pub use selection::{Domain, Selection};
pub use settings::{Backend, Regions, Settings};
pub use standby::Standby;

/// The header of the runtime's ROCTx functions, to install as `rocprofiler-sdk-roctx/roctx.h`.
pub const ROCTX_HEADER: &str = include_str!("../../include/rocprofiler-sdk-roctx/roctx.h");

/// The headers of rocprofiler-systems's interface, by their names.
pub const USER_HEADERS: [(&str, &str); 4] = [
    ("categories.h", include_str!("../../include/rocprofiler-systems/categories.h")),
    ("causal.h", include_str!("../../include/rocprofiler-systems/causal.h")),
    ("types.h", include_str!("../../include/rocprofiler-systems/types.h")),
    ("user.h", include_str!("../../include/rocprofiler-systems/user.h")),
];

/// The files of the Python package `rocprofsys`, by their names.
pub const PYTHON_PACKAGE: [(&str, &str); 5] = [
    ("__init__.py", include_str!("../../python/rocprofsys/__init__.py")),
    ("__main__.py", include_str!("../../python/rocprofsys/__main__.py")),
    ("_runtime.py", include_str!("../../python/rocprofsys/_runtime.py")),
    ("profiler.py", include_str!("../../python/rocprofsys/profiler.py")),
    ("user.py", include_str!("../../python/rocprofsys/user.py")),
];

/// The processes of a trace.
pub type Sources<'a> = Vec<Box<dyn Source + 'a>>;

/// A run that has ended, and what it left.
pub struct Recorded<'a> {
    /// How the program ended.
    pub outcome: Outcome,
    settings: &'a Settings,
    destination: Destination,
    /// For a process that was running before: what is known to be missing.
    attached: Option<Vec<Warning>>,
}

/// Runs `program`, and keeps what it records in a directory inside the output directory.
pub fn record<'a>(program: &Program, settings: &'a Settings) -> Result<Recorded<'a>, RecordError> {
    let destination = Destination::prepare(program, settings)?;
    let raw = destination.raw();
    let outcome = run::record(program, settings, raw);
    // If the program never ran, nothing there is of use.
    let outcome = outcome.inspect_err(|_| drop(fs::remove_dir_all(raw)))?;
    Ok(Recorded { outcome, settings, destination, attached: None })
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

    /// Whether it recorded only while another gable was attached.
    pub fn was_paused(&self) -> bool {
        self.settings.paused
    }

    /// Waits while processes that outlived the program go on recording. Gives what is already
    /// known to be missing.
    pub fn settle(&self) -> Result<Vec<Warning>, TraceError> {
        if let Some(missing) = &self.attached {
            return Ok(missing.clone());
        }
        if !self.settings.uses_runtime() {
            return Ok(Vec::new());
        }
        let raw = self.raw_directory();
        let mut warnings = survivors::settle(raw, !self.outcome.interrupted)?;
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
