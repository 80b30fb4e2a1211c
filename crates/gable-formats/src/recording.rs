//! Any recording, whoever made it, and its parts.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use gable_model::code::SampledCode;
use gable_model::{PcSamples, ScanError, Warning, WarningKind, Workload};
use gable_wire::records::sampling::PYTHON_MARK;

use crate::trace::{Trace, TraceError, lost_counters, timeline_of};
use crate::workload::{self, OpenOptions, rank_directories};

/// Why a recording, or a part of it, is refused. Each message names the file, the cause and the fix.
#[derive(Debug, thiserror::Error)]
pub enum RecordingError {
    /// The options ask for what the recording does not have, such as other ranks.
    #[error("{0}")]
    Usage(String),
    /// Nothing of it can be read, or a later gable wrote some of it.
    #[error("{0}")]
    Unreadable(ScanError),
}

impl From<workload::Error> for RecordingError {
    fn from(error: workload::Error) -> Self {
        if error.is_usage() {
            Self::Usage(error.to_string())
        } else {
            Self::Unreadable(error.into())
        }
    }
}

impl From<ScanError> for RecordingError {
    fn from(error: ScanError) -> Self {
        error.downcast::<workload::Error>().map_or_else(Self::Unreadable, |error| (*error).into())
    }
}

/// The counters of a recording, or why it has none.
pub enum Counters {
    /// It has them. If its timeline is lost, one of the workload's warnings says so.
    Present(Box<Workload>),
    /// It has only a timeline. The warning is of the kind [`WarningKind::MissingData`] for a plain
    /// trace, and [`WarningKind::DamagedInput`] for a profile that has lost its counters.
    Absent(Warning),
}

/// A profile, a job of profiles, a workload of Omniperf or rocprof-compute, or traces in any format.
///
/// Each part is read when it is asked for, so a caller pays only for what it uses, and each carries
/// its own warnings. A part that is damaged does not spoil the others: they come with a warning that
/// names it. A part of a later format version is an error, whichever part is asked for.
///
/// ```no_run
/// use gable_formats::{Counters, Recording, workload::OpenOptions};
///
/// let recording = Recording::open(&["run"], &OpenOptions::default())?;
/// match recording.counters()? {
///     Counters::Present(workload) => println!("counted on {}", workload.device.model),
///     Counters::Absent(why) => println!("{why}"),
/// }
/// println!("{} processes", recording.timeline()?.sources.len());
/// # Ok::<(), gable_formats::RecordingError>(())
/// ```
pub struct Recording {
    paths: Vec<PathBuf>,
    options: OpenOptions,
    /// A timeline that was opened to learn that there is one, kept for whoever asks next.
    opened: Mutex<Option<Trace>>,
}

impl Recording {
    /// Names the files and directories of a recording, which must exist. Nothing is written into them.
    pub fn open(paths: &[impl AsRef<Path>], options: &OpenOptions) -> Result<Self, RecordingError> {
        let paths: Vec<_> = paths.iter().map(|path| path.as_ref().to_owned()).collect();
        if paths.is_empty() {
            return Err(RecordingError::Usage("no recording was named".into()));
        }
        for path in &paths {
            let unreadable = |cause| ScanError::from(TraceError::read(path, cause));
            path.metadata().map_err(unreadable)?;
        }
        Ok(Self { paths, options: options.clone(), opened: Mutex::default() })
    }

    /// The files and directories that were named.
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// Whether it is a profile of a Python program, or of a job whose first rank is one.
    pub fn is_profile_of_python(&self) -> bool {
        let mark = Path::new(crate::manifest::TIMELINE_DIRECTORY).join(PYTHON_MARK);
        self.paths()
            .iter()
            .any(|path| path.join(&mark).exists() || path.join("0").join(&mark).exists())
    }

    /// Opens the counters, for `gable_metrics::analysis::analyze`. Those of a job's ranks are pooled.
    ///
    /// It is an error if they cannot be read and there is no timeline to show instead.
    pub fn counters(&self) -> Result<Counters, RecordingError> {
        let [path] = &self.paths[..] else {
            let message = "counters are analyzed for one profile or one job at a time; name only \
                           its directory";
            return Ok(Counters::Absent(Warning::new(WarningKind::MissingData, message)));
        };
        let refusal = match workload::open(path, &self.options) {
            Ok(workload) => return Ok(Counters::Present(Box::new(workload))),
            Err(error) if error.is_fatal() => return Err(error.into()),
            Err(error) => error,
        };
        let is_profile = has_timeline(path);
        // Parts of a damaged workload could pass for a trace.
        let is_trace = matches!(refusal, workload::Error::NoCounters { .. });
        if !is_profile && !is_trace && workload::holds_counters(path) {
            return Err(refusal.into());
        }
        match self.timeline() {
            // Links lead to workloads that are no job.
            Ok(trace) if trace.has_counters() && !is_profile => return Err(refusal.into()),
            Ok(trace) => *self.opened.lock().unwrap_or_else(PoisonError::into_inner) = Some(trace),
            Err(error) if is_profile => return Err(error),
            Err(error) => {
                let message = format!("{refusal}\nnor is it a trace: {error}");
                return Err(RecordingError::Unreadable(message.into()));
            }
        }
        Ok(Counters::Absent(if is_profile { lost_counters(path, &refusal) } else { plain(path) }))
    }

    /// Opens the timeline: a source of events for each process.
    ///
    /// Every row of a counter table is a kernel in it, with the calls and the time that the analysis
    /// gives that row. A kernel whose time was lost ends where it starts. [`Trace::write`] and
    /// [`Database`](crate::trace::Database) join the counters to those kernels.
    ///
    /// [`OpenOptions::ranks`] chooses among the ranks of profiles. Plain traces are taken whole.
    pub fn timeline(&self) -> Result<Trace, RecordingError> {
        match self.opened.lock().unwrap_or_else(PoisonError::into_inner).take() {
            Some(trace) => Ok(trace),
            None => Ok(Trace::open_with(&self.paths, &self.options)?),
        }
    }

    /// Reads what it knows of its kernels' instructions and lines, which may be nothing. An error here
    /// leaves the other parts readable.
    pub fn code(&self) -> Result<SampledCode, ScanError> {
        let mut code = SampledCode::default();
        for path in &self.paths {
            code.extend(crate::code::read(path, &self.options)?);
        }
        Ok(code)
    }

    /// Reads the PC samples; `None` if there are none. An error here leaves the other parts readable.
    ///
    /// If they are all that was recorded, their launches are those of the timeline. Beside counters,
    /// rocprof-compute takes them in a run of their own, whose launches have another process id.
    pub fn pc_samples(&self) -> Result<Option<PcSamples>, RecordingError> {
        let file = self.paths.iter().find_map(|path| workload::pc_sample_file(path));
        Ok(file.map(|file| workload::read_samples(&file)).transpose()?)
    }
}

/// Whether a directory is a profile, or a job of profiles, with a run for times.
fn has_timeline(path: &Path) -> bool {
    let is_profile = |directory: &Path| {
        timeline_of(directory).is_some_and(|timeline| {
            workload::is_workload(directory) || workload::is_profile(&[timeline])
        })
    };
    is_profile(path) || rank_directories(path).iter().any(|rank| is_profile(&rank.path))
}

fn plain(path: &Path) -> Warning {
    let message = format!(
        "{} is a trace, which has times but no counters, and so no verdicts; `gable profile` \
         records both",
        path.display()
    );
    Warning::new(WarningKind::MissingData, message)
}
