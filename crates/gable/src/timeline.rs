//! The events of a recording's processes, and their summary.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use gable_formats::trace::Trace;
pub use gable_formats::trace::{Caller, CallerKind, KernelNames, Moment, Section, Totals, Window};
use gable_metrics::analysis::{Filter, Times, of_times};
pub use gable_metrics::timeline::Summary;
use gable_model::Warning;
pub use gable_model::timeline::{Activity, Event, Identity, Process, Statistics};
pub use gable_report::trace::{
    hottest as hottest_document, overview as overview_document, steps as steps_document,
    summary as summary_document, write_json as write_summary_json,
};

use crate::error::{Error, Result};
use crate::progress::Progress;

/// With fewer processes than this, the share that is done says little.
const MANY_PROCESSES: usize = 5;

/// The processes of a recording. Their events are read anew for each question, and may not fit in
/// memory.
pub struct Timeline {
    pub(crate) trace: Trace,
    pub(crate) progress: Progress,
}

/// The times of one process, by name.
pub struct ProcessTotals {
    /// Which process.
    pub identity: Identity,
    /// Its times.
    pub totals: Totals,
    /// What was found wrong while reading it.
    pub warnings: Vec<Warning>,
}

impl Timeline {
    pub(crate) fn new(trace: Trace, progress: &Progress) -> Self {
        Self { trace, progress: progress.clone() }
    }

    /// What was found wrong while opening it. Reading it may find more.
    pub fn warnings(&self) -> &[Warning] {
        &self.trace.warnings
    }

    /// Whether its launches have counters, as those of a profile do.
    pub fn has_counters(&self) -> bool {
        self.trace.has_counters()
    }

    /// Visits every event, a process at a time and in no order within it. Gives all warnings.
    ///
    /// ```
    /// use gable::timeline::Activity;
    ///
    /// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
    /// let recording = gable::Recording::open("examples/h100")?;
    /// let mut launches = Vec::new();
    /// recording.timeline()?.for_each_event(|process, event| {
    ///     if let Activity::Kernel(kernel) = &event.activity {
    ///         let name = &process.strings[process.kernel_name(kernel)];
    ///         launches.push((name.to_owned(), event.duration_ns()));
    ///     }
    /// })?;
    /// let calls: usize = recording.kernels()?.kernels.iter().map(|it| it.timing.calls).sum();
    /// assert_eq!(launches.len(), calls);
    /// # Ok::<(), gable::Error>(())
    /// ```
    pub fn for_each_event(&self, mut visit: impl FnMut(&Process, &Event)) -> Result<Vec<Warning>> {
        let mut warnings = self.trace.warnings.clone();
        for source in &self.trace.sources {
            let scanned = source.scan(&mut |process, event| {
                visit(process, event);
                Ok(())
            });
            warnings.extend(scanned.map_err(Error::from_boxed)?.warnings);
        }
        Ok(warnings)
    }

    /// Where the time goes: kernels, copies, calls, regions, sampled stacks, and what stands out.
    pub fn summary(&self) -> Result<Summary> {
        let sources = &self.trace.sources;
        let read = AtomicUsize::new(0);
        let count = sources.len();
        let fraction =
            || (count >= MANY_PROCESSES).then(|| read.load(Relaxed) as f64 / count as f64);
        let work = || Summary::of(sources, &|| _ = read.fetch_add(1, Relaxed));
        let mut summary =
            self.progress.measuring("Reading", &fraction, work).map_err(Error::from_boxed)?;
        summary.warnings.splice(..0, self.trace.warnings.iter().cloned());
        let of_job = summary.job.iter().flat_map(|job| gable_report::job::warnings(job, "trace"));
        summary.warnings.extend(of_job);
        Ok(summary)
    }

    /// The calls and times of the kernels that pass `filter`.
    pub fn times(&self, filter: &Filter) -> Result<Times> {
        let mut times =
            self.progress.during("Reading", || of_times(&self.trace.sources, filter))?;
        times.warnings.splice(..0, self.trace.warnings.iter().cloned());
        Ok(times)
    }

    /// The launches by the operators and the ranges that made them.
    pub fn callers(&self) -> Result<Vec<Caller>> {
        self.progress.during("Reading", || self.trace.callers()).map_err(Error::from_boxed)
    }

    /// The times of each process, read as they are asked for.
    pub fn totals(&self) -> impl Iterator<Item = Result<ProcessTotals>> {
        self.trace.sources.iter().map(|source| {
            let read = || {
                let ordered = source.ordered()?;
                let totals = Totals::of(&ordered)?;
                let Process { identity, warnings, .. } = ordered.process;
                Ok(ProcessTotals { identity, totals, warnings })
            };
            self.progress.during("Reading", read).map_err(Error::from_boxed)
        })
    }
}
