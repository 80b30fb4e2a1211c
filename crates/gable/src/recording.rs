//! Opening any recording, and asking it for its parts.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use gable_formats::RecordingError;
use gable_formats::trace::{KernelNames, Window};
use gable_formats::workload::{self, JoinType};
use gable_metrics::CatalogueError;
use gable_metrics::analysis::{Filter, Kernel, Timing, Verdict};
use gable_model::{Ranges, Warning, WarningKind};

use crate::analysis::{Analyzer, Code, Settings, Times, load_catalogue, of_raw_counters};
use crate::error::{Error, Result, invalid};
use crate::progress::Progress;
use crate::timeline::Timeline;

/// How to read a recording.
#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    /// The ranks of a job of profiles to take; all, if it is empty.
    pub ranks: Ranges,
    /// Whether a launch's time is taken as rocprof-compute does, not as the median over its passes.
    pub upstream_times: bool,
    /// Whether the values that rocprof-compute is known to get wrong are given as it gives them.
    /// They are with [`Self::upstream_times`] too.
    pub upstream_values: bool,
    /// What must match, besides their order, for launches in two passes to be the same.
    pub join: JoinType,
    /// Specifications of the device to replace, as names and values.
    pub spec_corrections: Vec<(String, String)>,
    /// A directory of the user's own panels and rules.
    pub config_dir: Option<PathBuf>,
    /// The stretch of the timeline to keep.
    pub window: Window,
    /// What the timeline calls kernels, if not by their names in the source.
    pub kernel_names: Option<KernelNames>,
    /// Whether kernels that were named after a range get their own names back.
    pub drops_labels: bool,
}

/// A profile, a trace, a job of either, or the files of a ROCm tool.
///
/// Each part is read when it is asked for. If one is damaged, the others come with a warning that
/// names it. Nothing is written into a recording.
pub struct Recording {
    pub(crate) parts: Arc<gable_formats::Recording>,
    options: OpenOptions,
    pub(crate) progress: Progress,
}

/// The counters of a recording, or why it has none.
pub enum Counters {
    /// They are there.
    Present(Box<Analyzer>),
    /// It has only a timeline.
    Absent {
        /// That it is a plain trace or, if this is of damaged input, a profile that has lost them.
        why: Warning,
        /// What there is to show instead.
        timeline: Timeline,
    },
}

/// Every kernel of a recording.
#[derive(Debug)]
pub struct KernelTable {
    /// The kernels, longest total first. Each has `results` if the recording has counters.
    pub kernels: Vec<Kernel>,
    /// Reasons to trust them less, and why they have no results if they have none.
    pub warnings: Vec<Warning>,
}

/// What limits one kernel.
#[derive(Clone, Debug)]
pub struct KernelVerdict {
    /// The kernel's full name.
    pub name: Arc<str>,
    /// How long it ran.
    pub timing: Timing,
    /// The limit, the evidence for it, and what removing it would gain.
    pub verdict: Verdict,
}

impl KernelVerdict {
    /// Such as `memory-bound: DRAM bandwidth`.
    pub fn title(&self) -> String {
        gable_report::analysis::verdict_title(&self.verdict)
    }
}

impl Recording {
    /// Opens a file or a directory.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(&[path], &OpenOptions::default(), &Progress::default())
    }

    /// Opens several as one. Their timelines are joined; counters are read from one path only.
    pub fn open_with(
        paths: &[impl AsRef<Path>],
        options: &OpenOptions,
        progress: &Progress,
    ) -> Result<Self> {
        let of_counters = workload::OpenOptions {
            upstream_times: options.upstream_times,
            upstream_values: options.upstream_values,
            join: options.join,
            spec_corrections: options.spec_corrections.clone(),
            ranks: options.ranks.0.clone(),
        };
        let parts = gable_formats::Recording::open(paths, &of_counters).map_err(refusal)?;
        Ok(Self { parts: Arc::new(parts), options: options.clone(), progress: progress.clone() })
    }

    /// Its kernels, with their calls and times.
    ///
    /// ```
    /// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
    /// let table = gable::Recording::open("examples/cpu")?.kernels()?;
    /// let costliest = &table.kernels[0];
    /// assert!(costliest.timing.calls > 0);
    /// // A time that was not recorded is an `Err` with the reason, and never 0.
    /// assert!(costliest.timing.total_ns.as_ref().is_ok_and(|ns| *ns > 0.0));
    /// # Ok::<(), gable::Error>(())
    /// ```
    pub fn kernels(&self) -> Result<KernelTable> {
        match self.counters()? {
            Counters::Present(analyzer) => {
                let analysis = analyzer.analyze(&Settings::default())?;
                Ok(KernelTable { kernels: analysis.kernels, warnings: analysis.warnings })
            }
            Counters::Absent { why, timeline } => {
                let mut times = timeline.times(&Filter::default())?;
                self.add_lines(&mut times);
                times.warnings.insert(0, why);
                Ok(KernelTable { kernels: times.kernels, warnings: times.warnings })
            }
        }
    }

    /// What limits each kernel, the costliest first. It is an error if there are no counters.
    /// [`Recording::kernels`] has the same verdicts with the warnings about them.
    ///
    /// ```
    /// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
    /// let verdicts = gable::Recording::open("examples/h100")?.verdicts()?;
    /// assert!(verdicts.iter().any(|kernel| kernel.title().starts_with("memory-bound")));
    /// # Ok::<(), gable::Error>(())
    /// ```
    pub fn verdicts(&self) -> Result<Vec<KernelVerdict>> {
        let analysis = self.analyzer()?.analyze(&Settings::default())?;
        let verdict = |Kernel { name, timing, results, .. }| {
            Some(KernelVerdict { name, timing, verdict: results?.verdict })
        };
        Ok(analysis.kernels.into_iter().filter_map(verdict).collect())
    }

    /// Its processes and their events. In a profile, each launch is joined to its counters.
    pub fn timeline(&self) -> Result<Timeline> {
        let OpenOptions { window, kernel_names, drops_labels, .. } = &self.options;
        let open = || {
            let trace = self.parts.timeline().map_err(refusal)?;
            trace.within(window).map_err(Error::from_boxed)
        };
        let mut trace = self.progress.during("Opening", open)?;
        for names in kernel_names.iter().chain(drops_labels.then_some(&KernelNames::Unlabelled)) {
            trace = trace.with_kernel_names(*names);
        }
        let trace = trace.with_quantities(gable_metrics::launch_quantities());
        Ok(Timeline::new(trace, &self.progress))
    }

    /// Gives the selected kernels of its timeline their lines, if it has PC samples. Those of an
    /// [`Analyzer`] have them already.
    pub fn add_lines(&self, times: &mut Times) {
        let Times { kernels, selected_ranks, warnings, .. } = times;
        let selected =
            kernels.iter_mut().filter(|it| selected_ranks.binary_search(&it.rank).is_ok());
        warnings.extend(Code::new(&self.parts).add_lines(selected, 0));
    }

    /// Whether its timeline has every event, and calls kernels what its counters do.
    pub(crate) fn is_whole(&self) -> bool {
        let OpenOptions { window, kernel_names, drops_labels, .. } = &self.options;
        *window == Window::default() && kernel_names.is_none() && !drops_labels
    }

    /// Whether it is a profile of a Python program, whose [summary](Timeline::summary) may have steps.
    /// Telling takes no reading.
    pub fn is_profile_of_python(&self) -> bool {
        self.parts.is_profile_of_python()
    }

    /// Its counters, or why it has none.
    pub fn counters(&self) -> Result<Counters> {
        let opened = self.progress.during("Opening the recording", || self.parts.counters());
        let mut workload = match opened.map_err(refusal)? {
            gable_formats::Counters::Present(workload) => *workload,
            gable_formats::Counters::Absent(why) => return self.without_counters(why),
        };
        let path = self.parts.paths().first().cloned().unwrap_or_default();
        let arch = &workload.device.arch;
        let catalogue = match load_catalogue(arch, self.options.config_dir.as_deref()) {
            Err(error)
                if arch.starts_with("gfx")
                    && matches!(
                        error.downcast_ref(),
                        Some(CatalogueError::UnknownArchitecture { .. })
                    ) =>
            {
                let message = format!(
                    "{error}. There are no verdicts, and -b sol shows the counters as they were recorded"
                );
                workload.warnings.push(Warning::new(WarningKind::MissingData, message));
                of_raw_counters(arch, workload.source.columns())
            }
            catalogue => catalogue,
        };
        let mut catalogue =
            catalogue.with_context(|| format!("cannot analyze {}", path.display()))?;
        catalogue.as_upstream = self.options.upstream_values || self.options.upstream_times;
        let parts = Arc::clone(&self.parts);
        let progress = self.progress.clone();
        let code = Code::new(&parts);
        Ok(Counters::Present(Box::new(Analyzer {
            path,
            workload,
            catalogue,
            parts,
            code,
            progress,
        })))
    }

    fn without_counters(&self, why: Warning) -> Result<Counters> {
        let timeline = self.timeline()?;
        // A directory with profiles somewhere below it reads as one timeline, but is no trace. Opening
        // it as a workload says which of them to name.
        if let [path] = self.parts.paths()
            && why.kind == WarningKind::MissingData
            && timeline.has_counters()
        {
            workload::open(path, &workload::OpenOptions::default())?;
        }
        Ok(Counters::Absent { why, timeline })
    }

    /// Its counters. It is an error if it has none.
    pub fn analyzer(&self) -> Result<Analyzer> {
        match self.counters()? {
            Counters::Present(analyzer) => Ok(*analyzer),
            Counters::Absent { why, .. } => bail!("{why}"),
        }
    }
}

fn refusal(error: RecordingError) -> Error {
    match error {
        RecordingError::Usage(message) => invalid(message),
        RecordingError::Unreadable(cause) => Error::from_boxed(cause),
    }
}
