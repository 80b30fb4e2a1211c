//! The call of a launch that has no kernel in the timeline.
//!
//! A multiplexed run counts some launches in place of timing them. Their calls are in the timeline,
//! and give them their regions. The table has no correlation ids, and its times are estimates.

use foldhash::{HashMap, HashSet};
use gable_model::timeline::{Activity, Event, Process, StringId};

use super::rows::TableRow;

#[derive(Clone, Copy)]
struct LaunchCall {
    correlation: u64,
    thread: u32,
    start_ns: u64,
    end_ns: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct TimedKernel {
    dispatch: u64,
    correlation: u64,
}

/// Gathers the calls and the kernels of a process.
#[derive(Default)]
pub struct LaunchCalls {
    calls: Vec<LaunchCall>,
    kernels: Vec<TimedKernel>,
    launches_kernel: HashMap<StringId, bool>,
}

/// The calls that have no kernel.
pub struct UntimedCalls {
    by_correlation: Vec<LaunchCall>,
    by_thread_and_time: Vec<LaunchCall>,
    /// In order.
    kernels: Vec<TimedKernel>,
}

impl LaunchCalls {
    pub fn note(&mut self, process: &Process, event: &Event) {
        let Event { thread, start_ns, end_ns, correlation, .. } = *event;
        match event.activity {
            _ if correlation == 0 => {}
            Activity::Kernel(kernel) => {
                self.kernels.push(TimedKernel { dispatch: kernel.dispatch, correlation });
            }
            Activity::Call(call) => {
                let name = &process.strings[call.name];
                let is_launch = || name.contains("Launch") && name.contains("Kernel");
                if *self.launches_kernel.entry(call.name).or_insert_with(is_launch) {
                    self.calls.push(LaunchCall { correlation, thread, start_ns, end_ns });
                }
            }
            _ => {}
        }
    }

    pub fn untimed(self) -> UntimedCalls {
        let Self { mut calls, mut kernels, .. } = self;
        let timed: HashSet<_> = kernels.iter().map(|kernel| kernel.correlation).collect();
        calls.retain(|call| !timed.contains(&call.correlation));
        // A driver's call shares its id with the runtime's call around it.
        calls.sort_unstable_by_key(|call| (call.correlation, call.start_ns));
        calls.dedup_by_key(|call| call.correlation);
        let mut by_thread_and_time = calls.clone();
        by_thread_and_time.sort_unstable_by_key(|call| (call.thread, call.start_ns));
        kernels.sort_unstable();
        UntimedCalls { by_correlation: calls, by_thread_and_time, kernels }
    }
}

impl UntimedCalls {
    /// The correlation id of the row's call; 0 if it cannot be told.
    pub fn correlation_of(&self, row: &TableRow) -> u64 {
        let on_its_thread = |call: &&LaunchCall| row.thread == 0 || call.thread == row.thread;
        let call = self.by_number(row.launch.dispatch).filter(on_its_thread);
        call.or_else(|| self.at_start(row)).map_or(0, |call| call.correlation)
    }

    /// Launches are numbered in the order of their calls, so the numbers that are missing between two
    /// kernels are those of the calls between theirs, if they are as many.
    fn by_number(&self, dispatch: u64) -> Option<&LaunchCall> {
        let calls = &self.by_correlation;
        let (earlier, later) =
            self.kernels.split_at(self.kernels.partition_point(|at| at.dispatch < dispatch));
        let before = earlier.last().unwrap_or(&TimedKernel { dispatch: 0, correlation: 0 });
        let mut between = &calls[calls.partition_point(|at| at.correlation < before.correlation)..];
        if let Some(after) = later.first() {
            between = &between[..between.partition_point(|at| at.correlation < after.correlation)];
            if between.len() as u64 + 1 != after.dispatch - before.dispatch {
                return None;
            }
        }
        between.get(usize::try_from((dispatch - before.dispatch).checked_sub(1)?).ok()?)
    }

    /// The call that the row's thread was in when the row starts.
    fn at_start(&self, row: &TableRow) -> Option<&LaunchCall> {
        let calls = &self.by_thread_and_time;
        let is_earlier = |at: &LaunchCall| (at.thread, at.start_ns) <= (row.thread, row.start_ns);
        let last = calls[..calls.partition_point(is_earlier)].last()?;
        (last.thread == row.thread && row.start_ns <= last.end_ns).then_some(last)
    }
}
