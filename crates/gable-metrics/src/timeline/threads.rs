//! How long each thread of a process waits, for other ranks and for other threads.

use std::collections::BTreeMap;

use foldhash::HashMap;
use gable_model::timeline::{Activity, Api, Barrier, Event, Process, RegionKind, StringId};

/// A thread that waits in MPI or at barriers.
#[derive(Clone, Debug, PartialEq)]
pub struct ThreadSummary {
    /// Its id.
    pub tid: u32,
    /// From its first call or region to its last. For a worker of OpenMP, the time of the parallel
    /// regions that it took part in.
    pub duration_ns: u64,
    /// The part of that in calls that wait for other ranks.
    pub mpi_ns: u64,
    /// The part at barriers. It is unknown if the process has OpenMP tasks, which are run there.
    pub barrier_ns: Option<u64>,
}

impl ThreadSummary {
    /// The rest of its time.
    pub fn work_ns(&self) -> Option<u64> {
        Some(self.duration_ns.saturating_sub(self.mpi_ns).saturating_sub(self.barrier_ns?))
    }
}

#[derive(Default)]
struct Thread {
    extent_ns: Option<(u64, u64)>,
    as_worker_ns: u64,
    mpi_ns: u64,
    barrier_ns: u64,
    /// It waits until then in a call that has been counted.
    waits_until_ns: u64,
    /// It is in a parallel region until then.
    in_team_until_ns: u64,
}

/// Follows the calls and regions of one process in time order.
#[derive(Default)]
pub(super) struct ThreadWatch {
    threads: HashMap<u32, Thread>,
    barriers: HashMap<StringId, Option<Barrier>>,
    /// By the name of a parallel region: the primary thread of its latest run, and when that ends.
    teams: HashMap<StringId, (u32, u64)>,
    /// By the name of a barrier or a region.
    waits_ns: HashMap<StringId, u64>,
}

impl ThreadWatch {
    pub fn add(&mut self, process: &Process, event: &Event, waits_in_mpi: bool) {
        let name = match event.activity {
            Activity::Region(region) if region.kind == RegionKind::OpenMp => region.name,
            Activity::Call(call) if matches!(call.api, Api::Mpi | Api::Threads) => call.name,
            _ => return,
        };
        let thread = self.threads.entry(event.thread).or_default();
        let (_, last_ns) = thread.extent_ns.get_or_insert((event.start_ns, event.end_ns));
        *last_ns = event.end_ns.max(*last_ns);
        let mut wait = |is_mpi| {
            let from_ns = event.start_ns.max(thread.waits_until_ns);
            thread.waits_until_ns = from_ns.max(event.end_ns);
            let ns = event.end_ns.saturating_sub(from_ns);
            *if is_mpi { &mut thread.mpi_ns } else { &mut thread.barrier_ns } += ns;
            ns
        };
        let at_barrier_ns = match event.activity {
            Activity::Call(call) if call.api == Api::Threads => {
                let barrier = self
                    .barriers
                    .entry(name)
                    .or_insert_with(|| Barrier::of(&process.strings[name]));
                barrier.map_or(0, |_| wait(false))
            }
            Activity::Call(_) => {
                waits_in_mpi.then(|| wait(true));
                0
            }
            _ if event.start_ns < thread.in_team_until_ns => 0,
            _ => {
                thread.in_team_until_ns = event.end_ns;
                let (primary, end_ns) = self.teams.entry(name).or_default();
                // A worker's part lies inside the primary's, and ends before the last barrier.
                if *primary != event.thread && event.end_ns <= *end_ns {
                    thread.as_worker_ns += *end_ns - event.start_ns;
                    thread.barrier_ns += *end_ns - event.end_ns;
                    *end_ns - event.end_ns
                } else {
                    (*primary, *end_ns) = (event.thread, event.end_ns);
                    0
                }
            }
        };
        if at_barrier_ns > 0 {
            *self.waits_ns.entry(name).or_default() += at_barrier_ns;
        }
    }

    /// The threads that waited, and the barriers at which they did, the longest wait first.
    pub fn finish(self, process: &Process) -> (Vec<ThreadSummary>, Vec<String>) {
        let has_tasks = self.barriers.values().any(|it| *it == Some(Barrier::HasTasks));
        // A trace that leaves out barriers shows only the workers' waits, which would mislead.
        let is_known =
            !has_tasks && (self.teams.is_empty() || self.barriers.values().any(Option::is_some));
        let summarise = |(tid, thread): (u32, Thread)| {
            let (first_ns, last_ns) = thread.extent_ns?;
            let duration_ns =
                Some(thread.as_worker_ns).filter(|&ns| ns > 0).unwrap_or(last_ns - first_ns);
            let barrier_ns = is_known.then_some(thread.barrier_ns);
            let summary = ThreadSummary { tid, duration_ns, mpi_ns: thread.mpi_ns, barrier_ns };
            (thread.mpi_ns > 0 || thread.barrier_ns > 0).then_some(summary)
        };
        let threads = BTreeMap::from_iter(self.threads).into_iter().filter_map(summarise);
        let mut places = Vec::from_iter(self.waits_ns);
        places.sort_unstable_by_key(|&(name, ns)| (std::cmp::Reverse(ns), name));
        (threads.collect(), places.into_iter().map(|it| process.strings[it.0].to_owned()).collect())
    }
}
