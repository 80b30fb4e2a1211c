//! Sampling by a timer: waiting threads for the wall clock, and running threads where there are no
//! perf events.
//!
//! A tick may come late, so each thread keeps the time that it is owed, and what a tick finds
//! counts once for each period of that time.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, ErrorKind};

use gable_model::timeline::NodeId;
use gable_wire::now_ns;

use super::proc::{self, Schedule, Status};
use super::processes::{Process, Shared, Thread};
use super::settings::Root;
use super::stop::{self, Stopped};
use super::streams::StackStep;

/// After a longer gap, as when the launcher was suspended, one stack is no evidence for the rest.
const MAX_OWED_NS: i64 = 1_000_000_000;
/// The least and the most time between two searches for new processes and threads.
const SEARCH_GAPS_NS: (u64, u64) = (4_000_000, 100_000_000);
/// The name of the runtime's threads, whose waiting is not the program's.
const OWN_THREADS: &str = "gable";

pub struct Poller {
    pub samples_running: bool,
    pub samples_waiting: bool,
    pub samples_python_waits: bool,
    /// The process that the launcher started.
    pub root_pid: Option<u32>,
}

impl Poller {
    /// Samples each thread of a process. Gives the reason if the kernel refuses.
    pub fn poll(&mut self, process: &mut Process, shared: &mut Shared) -> Option<io::Error> {
        let mut refusal = None;
        for tid in Vec::from_iter(process.threads.keys().copied()) {
            if (self.samples_running || self.samples_waits_of(process, tid))
                && process.is_chosen(tid, shared)
                && let Err(error) = self.poll_thread(process, tid, shared)
                && matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::Unsupported)
            {
                refusal = Some(error);
            }
        }
        // The kernel also refuses for a process that is just ending.
        refusal.filter(|_| Status::of(process.pid()).is_some_and(|status| status.virtual_bytes > 0))
    }

    fn samples_waits_of(&self, process: &Process, tid: u32) -> bool {
        let is_own = |thread: &Thread| tid != process.pid() && thread.name() == OWN_THREADS;
        self.samples_waiting && !process.threads.get(&tid).is_some_and(is_own)
            || self.samples_python_waits && tid == process.pid() && process.python.is_running()
    }

    fn poll_thread(
        &mut self,
        process: &mut Process,
        tid: u32,
        shared: &mut Shared,
    ) -> io::Result<()> {
        let pid = process.pid();
        let time_ns = now_ns();
        let sleeping = proc::sleeping_at(pid, tid)?;
        let mut running_at = None;
        if sleeping.is_none() && self.samples_running {
            // The scheduler's totals are exact only while the thread is off its processor.
            let look = |at| (process.unwind_in_place(tid, at, shared), Schedule::of(pid, tid));
            match stop::briefly(tid, self.root_pid, look)? {
                Stopped::Seen(seen) => running_at = Some(seen),
                Stopped::Missed => {}
                Stopped::ProgramEnded => self.samples_running = false,
            }
        }
        let schedule = running_at.map_or_else(|| Schedule::of(pid, tid), |(_, schedule)| schedule);
        let samples_waits = self.samples_waits_of(process, tid);
        let thread = process.threads.entry(tid).or_default();
        thread.charge(time_ns, schedule, sleeping.is_some());
        let mut debts = Vec::new();
        if let Some((Some(stack), _)) = running_at {
            thread.ran_at = Some(stack);
            debts.push((stack, false, periods(&mut thread.owed_running_ns, shared)));
        }
        if samples_waits {
            let ran_at = thread.ran_at;
            let queued = periods(&mut thread.owed_queued_ns, shared);
            if queued > 0 {
                debts.push((process.extend(ran_at, StackStep::Queued, shared), true, queued));
            }
            if sleeping.is_some()
                && let Some(stack) = sleeping_stack(process, tid, schedule, shared)
            {
                let owed_ns = &mut process.threads.entry(tid).or_default().owed_sleeping_ns;
                debts.push((stack, true, periods(owed_ns, shared)));
            }
        }
        let mut end_ns = time_ns;
        for (stack, waiting, count) in debts {
            for _ in 0..count {
                process.sample(tid, end_ns, stack, waiting, shared);
                end_ns = end_ns.saturating_sub(shared.period_ns.into());
            }
        }
        Ok(())
    }
}

impl Thread {
    /// Adds the time since the last poll to what the thread is owed.
    fn charge(&mut self, time_ns: u64, schedule: Option<Schedule>, is_sleeping: bool) {
        let Some((then_ns, before)) = self.polled.replace((time_ns, schedule)) else { return };
        let elapsed_ns = (time_ns - then_ns) as i64;
        let (running_ns, queued_ns) = match schedule.zip(before) {
            Some((now, before)) => (
                now.running_ns.saturating_sub(before.running_ns) as i64,
                now.queued_ns.saturating_sub(before.queued_ns) as i64,
            ),
            None => (if is_sleeping { 0 } else { elapsed_ns }, 0),
        };
        self.owed_running_ns += running_ns;
        self.owed_queued_ns += queued_ns;
        // The totals lag while it runs, so this may be negative, and evens out once it sleeps.
        self.owed_sleeping_ns += elapsed_ns - running_ns - queued_ns;
    }
}

/// Takes whole periods, to the nearest, out of the time owed.
fn periods(owed_ns: &mut i64, shared: &Shared) -> i64 {
    let period_ns = i64::from(shared.period_ns);
    *owed_ns = (*owed_ns).min(MAX_OWED_NS.max(2 * period_ns));
    let count = ((*owed_ns + period_ns / 2) / period_ns).max(0);
    *owed_ns -= count * period_ns;
    count
}

/// The stack of a sleeping thread, unless it woke while that was read.
fn sleeping_stack(
    process: &mut Process,
    tid: u32,
    schedule: Option<Schedule>,
    shared: &mut Shared,
) -> Option<NodeId> {
    let pid = process.pid();
    let turns = schedule.map(|schedule| schedule.turns);
    if let Some((then, stack)) = process.threads.get(&tid)?.sleeps_at
        && Some(then) == turns
    {
        return Some(stack);
    }
    let stack = process.unwind_in_place(tid, proc::sleeping_at(pid, tid).ok()??, shared)?;
    (Schedule::of(pid, tid).map(|schedule| schedule.turns) == turns).then_some(())?;
    process.threads.get_mut(&tid)?.sleeps_at = turns.zip(Some(stack));
    Some(stack)
}

/// Finds the root and its descendants, where no perf events tell of them.
pub struct Search {
    root: Root,
    strangers: HashSet<u32>,
    newest_id: Option<u32>,
    searched_ns: u64,
    own_command: Option<Vec<Vec<u8>>>,
}

impl Search {
    pub fn new(root: Root) -> Self {
        let own_command = proc::command(std::process::id());
        Self { root, strangers: HashSet::new(), newest_id: None, searched_ns: 0, own_command }
    }

    /// Brings `processes` up to date, and gives those that have ended or run another program.
    pub fn update(
        &mut self,
        processes: &mut BTreeMap<u32, Process>,
        shared: &mut Shared,
    ) -> Vec<Process> {
        let time_ns = now_ns();
        let mut gone = Vec::new();
        for (&pid, process) in processes.iter_mut() {
            let vector = proc::auxiliary_vector(pid);
            if vector.is_some()
                && vector != process.auxiliary_vector
                && let Some(successor) = Process::found(pid, time_ns, &mut shared.modules)
            {
                gone.push(std::mem::replace(process, successor));
            }
        }
        let gap_ns = time_ns - self.searched_ns;
        let newest_id = proc::newest_id();
        let is_overdue = gap_ns > SEARCH_GAPS_NS.1;
        let expects_more = newest_id != self.newest_id || processes.is_empty();
        if is_overdue || (expects_more && gap_ns > SEARCH_GAPS_NS.0) {
            self.searched_ns = time_ns;
            self.newest_id = newest_id;
            for process in processes.values_mut() {
                process.list_threads();
                // A library may have been loaded where another one was.
                if time_ns > process.mapped_ns + SEARCH_GAPS_NS.1 {
                    process.read_maps(time_ns, &mut shared.modules);
                }
            }
            gone.extend(processes.extract_if(.., |_, at| at.threads.is_empty()).map(|(_, at)| at));
            self.adopt_children(processes, shared);
        }
        gone
    }

    fn adopt_children(&mut self, processes: &mut BTreeMap<u32, Process>, shared: &mut Shared) {
        let strangers = std::mem::take(&mut self.strangers);
        let mut new = Vec::new();
        for pid in proc::processes().into_iter().filter(|pid| !processes.contains_key(pid)) {
            if strangers.contains(&pid) {
                self.strangers.insert(pid);
            } else {
                new.extend(Status::of(pid).map(|status| (status.birth, pid, status.parent_pid)));
            }
        }
        // Parents first.
        new.sort_unstable();
        for (_, pid, parent_pid) in new {
            if !self.root.is(pid, parent_pid) && !processes.contains_key(&parent_pid) {
                self.strangers.insert(pid);
            } else if let Some(process) = Process::found(pid, now_ns(), &mut shared.modules)
                // Until its `exec`, the program is a copy of the launcher.
                && Some(&process.description.command) != self.own_command.as_ref()
            {
                processes.insert(pid, process);
            } else {
                self.newest_id = None;
            }
        }
    }
}
