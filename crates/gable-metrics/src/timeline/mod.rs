//! What a trace comes to: time by name, by device and by graph, and what stands out.

mod devices;
mod findings;
mod graphs;
mod process;
mod ranks;
mod region_tree;
pub(crate) mod warnings;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gable_model::timeline::{
    Activity, AllocationKind, Call, Direction, Event, Identity, MpiTime, Process, Region, Sampled,
    Source, Statistics,
};
use gable_model::{ScanError, Warning};
use rayon::prelude::*;

use crate::job::Job;
pub use devices::{DeviceSummary, Gap, LaunchBound};
pub use findings::{Finding, Problem};
pub use graphs::{GraphSummary, NodeSummary};
pub use region_tree::RegionPath;

/// The durations of everything that has one name.
#[derive(Clone, Debug, PartialEq)]
pub struct Named {
    /// The name, in full.
    pub name: String,
    /// The durations.
    pub statistics: Statistics,
}

/// The transfers in one direction.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Transfers {
    /// Their durations.
    pub statistics: Statistics,
    /// Their sizes added up, if the trace has them all.
    pub bytes: Option<u64>,
}

impl Transfers {
    fn merge(&mut self, other: &Self) {
        let so_far = if self.statistics.calls == 0 { Some(0) } else { self.bytes };
        self.bytes = so_far.zip(other.bytes).map(|(a, b)| a.saturating_add(b));
        self.statistics.merge(&other.statistics);
    }
}

/// One process of a trace.
#[derive(Clone, Debug, PartialEq)]
pub struct ProcessSummary {
    /// Which it is.
    pub identity: Identity,
    /// The start of its first event.
    pub start_ns: u64,
    /// From then to the end of its last.
    pub duration_ns: u64,
    /// How many events it has.
    pub events: u64,
    /// The time of all its kernels, if it has any.
    pub kernel_ns: Option<u64>,
    /// Its time as a rank, if it made MPI calls.
    pub mpi: Option<MpiTime>,
    /// What went wrong with it.
    pub failure: Option<String>,
    /// The devices that it gave work to.
    pub devices: Vec<DeviceSummary>,
    /// Its executable graphs.
    pub graphs: Vec<GraphSummary>,
}

/// A trace in brief. Lists of names are summed over threads and processes, longest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    /// The processes.
    pub processes: Vec<ProcessSummary>,
    /// How they differ, if they are the ranks of a job.
    pub job: Option<Job>,
    /// The kernels.
    pub kernels: Vec<Named>,
    /// The copies and fills.
    pub transfers: BTreeMap<Direction, Transfers>,
    /// The calls into libraries.
    pub calls: Vec<Named>,
    /// The marks and regions.
    pub regions: Vec<Named>,
    /// The same by call path, with the calls of MPI and of the threads library, depth first.
    pub region_tree: Vec<RegionPath>,
    /// The size of the data of the calls that have one, by their name.
    pub call_bytes: BTreeMap<String, u64>,
    /// The sampled call stacks.
    pub sampled: Sampled,
    /// How many allocations and frees there were.
    pub allocations: u64,
    /// How many graphs were launched.
    pub graph_launches: u64,
    /// How many records the recorder dropped.
    pub lost_records: u64,
    /// The worst case of each problem found, costliest first.
    pub findings: Vec<Finding>,
    /// What the sources warned of, each thing once.
    pub warnings: Vec<Warning>,
}

impl Summary {
    /// Reads the sources, several at a time, and calls `on_read` after each.
    pub fn of(sources: &[Box<dyn Source>], on_read: &(dyn Fn() + Sync)) -> Result<Self, ScanError> {
        let mut total = Self::default();
        let mut names: [BTreeMap<String, Statistics>; 3] = Default::default();
        let mut regions = region_tree::RegionSum::default();
        let mut job = crate::job::SpreadSum::default();
        let mut warnings = warnings::WarningSum::default();
        let mut sources: Vec<_> = sources.iter().collect();
        sources.sort_by_key(|source| source.identity().rank);
        for some in sources.chunks(4 * rayon::current_num_threads()) {
            let read =
                |source: &dyn Source| process::summarise(&source.ordered()?).inspect(|_| on_read());
            let parts: Vec<_> = some.par_iter().map(|source| read(source.as_ref())).collect();
            for part in parts {
                let mut part = part?;
                regions.add(std::mem::take(&mut part.region_tree));
                ranks::add(&mut job, &part);
                warnings.add(&part.processes[0].identity, std::mem::take(&mut part.warnings));
                total.add(part, &mut names);
            }
        }
        [total.kernels, total.calls, total.regions] = names.map(|names| {
            let named = |(name, statistics)| Named { name, statistics };
            let mut rows: Vec<_> = names.into_iter().map(named).collect();
            rows.sort_by_key(|row| Reverse(row.statistics.total_ns));
            rows
        });
        total.region_tree = regions.finish();
        total.job = ranks::job(job, &total.processes);
        if let Some(straggler) = total.job.as_ref().and_then(Job::straggler) {
            let process = straggler.rank.process.unwrap_or(0);
            let cost_ns = straggler.excess_ns;
            let problem = Problem::Straggler(Box::new(straggler));
            total.findings.push(Finding { problem, process, cost_ns, others: 0 });
        }
        total.findings = findings::worst_of_each_kind(total.findings);
        total.warnings = warnings.finish();
        Ok(total)
    }

    fn add(&mut self, mut part: Self, names: &mut [BTreeMap<String, Statistics>; 3]) {
        for (all, rows) in names.iter_mut().zip([part.kernels, part.calls, part.regions]) {
            rows.into_iter()
                .for_each(|row| all.entry(row.name).or_default().merge(&row.statistics));
        }
        for (direction, transfers) in part.transfers {
            self.transfers.entry(direction).or_default().merge(&transfers);
        }
        for (name, bytes) in part.call_bytes {
            let total = self.call_bytes.entry(name).or_default();
            *total = total.saturating_add(bytes);
        }
        part.findings.iter_mut().for_each(|finding| finding.process = self.processes.len());
        self.findings.extend(part.findings);
        self.processes.extend(part.processes);
        self.sampled.merge(&part.sampled);
        self.allocations += part.allocations;
        self.graph_launches += part.graph_launches;
        self.lost_records = self.lost_records.saturating_add(part.lost_records);
    }
}

/// What to call an event.
pub fn event_name<'a>(process: &'a Process, event: &Event) -> &'a str {
    match &event.activity {
        Activity::Kernel(kernel) => &process.strings[process.kernel_name(kernel)],
        Activity::Transfer(transfer) => transfer.direction.name(),
        Activity::Allocation(allocation) if allocation.kind == AllocationKind::Allocate => {
            "allocate"
        }
        Activity::Allocation(_) => "free",
        Activity::Call(Call { name, .. }) | Activity::Region(Region { name, .. }) => {
            &process.strings[*name]
        }
        Activity::GraphLaunch(_) => "graph launch",
        Activity::Counter(counter) => &process.strings[counter.name],
        Activity::Sample(_) => "sample",
        Activity::Gauge(_) => "gauge",
    }
}

#[cfg(test)]
mod tests;
