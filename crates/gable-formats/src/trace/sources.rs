//! An opened trace: a source of events for each process.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
use gable_model::timeline::{Activity, Source};
use gable_model::{DispatchSource, ScanError, Warning, Workload};

use super::profile::{CounterRows, LaunchCounters, Quantify};

/// The processes of one or more traces.
pub struct Trace {
    /// One for each process.
    pub sources: Vec<Box<dyn Source>>,
    /// What was found wrong while opening. Each source has more to say once it is scanned.
    pub warnings: Vec<Warning>,
    /// For each source, the rocpd file that holds exactly its events, if one does.
    pub(super) databases: Vec<Option<PathBuf>>,
    /// For each source, where its counters are if it is of a profile.
    pub(super) counters: Vec<Option<CounterRows>>,
    pub(super) quantify: Option<Arc<Quantify>>,
}

impl Trace {
    /// Whether any process is of a profile, and has counters beside its events.
    pub fn has_counters(&self) -> bool {
        self.counters.iter().any(Option::is_some)
    }

    /// Lets [`Trace::write`] and [`Database`](super::Database) give each launch the quantities that
    /// mean the same on every device, beside its counters. Pass `gable_metrics::launch_quantities()`.
    ///
    /// `quantify` is called for each rank while it is written, and never for a plain trace.
    pub fn with_quantities(
        self,
        quantify: impl Fn(Workload) -> Box<dyn DispatchSource> + Send + Sync + 'static,
    ) -> Self {
        Self { quantify: Some(Arc::new(quantify)), ..self }
    }

    /// Reads the counters of the source at `place`.
    pub(super) fn counters_of(&self, place: usize) -> Result<Option<LaunchCounters>, ScanError> {
        let rows = self.counters.get(place).and_then(Option::as_ref);
        rows.map(|rows| rows.read(self.quantify.as_deref())).transpose()
    }

    /// The duration of every dispatch and of every region, and all warnings. Calls that were timed
    /// together share their total evenly, and a time that was lost is 0.
    pub fn durations(&self) -> Result<([Durations; 2], Vec<Warning>), ScanError> {
        let mut all = <[Durations; 2]>::default();
        let mut warnings = self.warnings.clone();
        // So that the calls of two jobs are in the same order.
        let mut sources: Vec<_> = self.sources.iter().collect();
        sources.sort_by_key(|source| source.identity().rank);
        for source in sources {
            let mut by_name = HashMap::<_, Vec<u64>>::default();
            let process = source.scan(&mut |process, event| {
                let total_ns = event.duration_ns();
                let (key, calls) = match &event.activity {
                    Activity::Kernel(kernel) => ((0, process.kernel_name(kernel)), kernel.calls),
                    Activity::Region(region) if total_ns > 0 => ((1, region.name), 1),
                    _ => return Ok(()),
                };
                by_name.entry(key).or_default().extend(shares(total_ns, calls));
                Ok(())
            })?;
            for ((list, name), durations) in by_name {
                all[list].entry(process.strings[name].to_owned()).or_default().extend(durations);
            }
            warnings.extend(process.warnings);
        }
        Ok((all, warnings))
    }
}

/// A total as `calls` whole durations that are as nearly equal as can be.
fn shares(total_ns: u64, calls: u32) -> impl Iterator<Item = u64> {
    let calls = u64::from(calls.max(1));
    (0..calls).map(move |call| total_ns / calls + u64::from(call < total_ns % calls))
}

/// Durations in nanoseconds, by name.
pub type Durations = BTreeMap<String, Vec<u64>>;
