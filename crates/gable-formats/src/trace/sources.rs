//! An opened trace: a source of events for each process.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use gable_model::timeline::{Activity, Source, TimedCalls};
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

    /// The workload that has the counters of the source at `place`.
    pub fn workload_of(&self, place: usize) -> Option<&Path> {
        Some(&self.counters.get(place)?.as_ref()?.table.path)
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

    /// The time of every kernel and of every region.
    pub fn timings(&self) -> Result<Timings, ScanError> {
        let mut all = Timings { warnings: self.warnings.clone(), ..Timings::default() };
        // So that the calls of two jobs are in the same order.
        let mut sources: Vec<_> = self.sources.iter().collect();
        sources.sort_by_key(|source| source.identity().rank);
        for source in sources {
            let mut kernels = HashMap::<_, Vec<_>>::default();
            let mut regions = HashMap::<_, Vec<_>>::default();
            let mut operators = HashMap::<_, Vec<_>>::default();
            let process = source.scan(&mut |process, event| {
                let total_ns = event.total_ns();
                match &event.activity {
                    Activity::Kernel(kernel) => {
                        let timed = TimedCalls { total_ns, calls: kernel.calls };
                        kernels.entry(process.kernel_name(kernel)).or_default().push(timed);
                    }
                    Activity::Region(region) if total_ns > 0 => {
                        let list =
                            if region.kind.is_operator() { &mut operators } else { &mut regions };
                        list.entry(region.name)
                            .or_default()
                            .push(TimedCalls { total_ns, calls: 1 });
                    }
                    _ => {}
                }
                Ok(())
            })?;
            for (list, by_name) in [
                (&mut all.kernels, kernels),
                (&mut all.regions, regions),
                (&mut all.operators, operators),
            ] {
                for (name, times) in by_name {
                    list.entry(process.strings[name].to_owned()).or_default().extend(times);
                }
            }
            all.warnings.extend(process.warnings);
        }
        Ok(all)
    }
}

/// The times of a trace, by name.
#[derive(Clone, Debug, Default)]
pub struct Timings {
    /// Those of the kernels.
    pub kernels: BTreeMap<String, Vec<TimedCalls>>,
    /// Those of the regions, without the marks.
    pub regions: BTreeMap<String, Vec<TimedCalls>>,
    /// Those of a framework's operators, on the host.
    pub operators: BTreeMap<String, Vec<TimedCalls>>,
    /// What was found wrong while opening and reading.
    pub warnings: Vec<Warning>,
}
