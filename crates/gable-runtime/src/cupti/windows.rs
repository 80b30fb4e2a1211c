//! Records the later launches of a long run only in windows, and keeps a tally of the rest.
//!
//! Records slow a program of short kernels by up to a third, and an hour of them would fill a disk.

use std::collections::HashMap;

use gable_wire::records::Unrecorded;
use gable_wire::{ByHash, now_ns};

use crate::recorder::with_stream;

/// A window has this part of the launches that are all recorded at first.
const WINDOW_DIVISOR: u64 = 10;
/// A pause has as many launches as this many windows, or this part of the run so far.
const PAUSE_WINDOWS: u64 = 39;
const PAUSE_DIVISOR: u64 = 8;
/// A program may slow down, and a pause then ends before it has had its launches.
const LONGEST_PAUSE_NS: u64 = 60_000_000_000;
/// Work is recorded until it has come this often, so that no cold first launch stands for others.
const FAMILIAR: u64 = 8;
const SAVE_INTERVAL_NS: u64 = 1_000_000_000;

/// What one call launches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Work {
    /// By its kind.
    Kernel(u64),
    /// By the address of its executable.
    Graph(usize),
    /// The calls that will be a graph's nodes. It is never familiar.
    Capture,
}

#[derive(Clone, Copy, Default)]
struct Known {
    recorded: u64,
    /// A graph's, besides its first.
    more_nodes: u64,
}

struct Pause {
    /// It ends when this many launches have been made in all, or at this time.
    until: (u64, u64),
    saved_ns: u64,
    latest_ns: u64,
    is_unwaited: bool,
    /// Since the last save: by kind, and by CUPTI's id of the executable.
    kinds: ByHash<u64>,
    graphs: ByHash<u64>,
}

pub(super) struct Windows {
    /// How many launches are all recorded at first.
    full_launches: u64,
    known: HashMap<Work, Known>,
    /// A graph counts once for each of its nodes.
    launched: u64,
    /// That number when the latest window began, and the first and last correlation ids in it.
    window: Option<(u64, [u32; 2])>,
    pause: Option<Pause>,
}

impl Windows {
    pub(super) fn new(full_launches: Option<u64>) -> Self {
        let full_launches = full_launches.unwrap_or(u64::MAX);
        Self { full_launches, known: HashMap::new(), launched: 0, window: None, pause: None }
    }

    pub(super) fn is_paused(&self) -> bool {
        self.pause.is_some()
    }

    /// Operators are recorded a while before a window, for the backward passes that begin it.
    pub(super) fn wants_operators(&self) -> bool {
        let lead = self.full_launches / WINDOW_DIVISOR / 2;
        self.pause.as_ref().is_none_or(|pause| self.launched + lead >= pause.until.0)
    }

    /// Whether a launch of this kind changes nothing but its tally.
    #[inline]
    pub(super) fn only_tallies(&self, kind: u64, now_ns: u64) -> bool {
        self.pause.as_ref().is_some_and(|pause| {
            now_ns < pause.until.1.min(pause.saved_ns + SAVE_INTERVAL_NS)
                && pause.kinds.contains_key(&kind)
        }) && !self.wants_operators()
    }

    /// Stands for [`Self::advance`] and [`Self::launched`], for a launch that only tallies.
    #[inline]
    pub(super) fn tally(&mut self, kind: u64, now_ns: u64) {
        if let Some(pause) = &mut self.pause
            && let Some(tally) = pause.kinds.get_mut(&kind)
        {
            *tally += 1;
            self.launched += 1;
            pause.latest_ns = now_ns;
            pause.is_unwaited = true;
        }
    }

    /// How many launches of this work have been recorded.
    pub(super) fn recorded(&self, work: Work) -> u64 {
        self.known.get(&work).map_or(0, |known| known.recorded)
    }

    /// How many kernels a launch of this work stands for.
    pub(super) fn kernels(&self, work: Work) -> u64 {
        1 + self.known.get(&work).map_or(0, |known| known.more_nodes)
    }

    /// An address may be that of an executable that is gone.
    pub(super) fn add_graph(&mut self, address: usize, nodes: u64) {
        let known = Known { recorded: 0, more_nodes: nodes.saturating_sub(1) };
        self.known.insert(Work::Graph(address), known);
    }

    /// Begins or ends a pause, if it is time for that before a launch of this work, and gives
    /// whether it did.
    pub(super) fn advance(&mut self, work: Work, now_ns: u64) -> bool {
        let was_paused = self.is_paused();
        let length = self.full_launches / WINDOW_DIVISOR;
        let is_window_over = self.window.is_some_and(|(start, _)| self.launched - start >= length);
        let is_pause_over = |Pause { until: (launches, time_ns), .. }: &Pause| {
            self.launched >= *launches || now_ns >= *time_ns
        };
        if self.recorded(work) < FAMILIAR || self.pause.as_ref().is_some_and(is_pause_over) {
            self.save();
            self.pause = None;
            self.window = None;
        } else if is_window_over && self.launched < self.full_launches {
            self.window = None;
        } else if is_window_over && self.pause.is_none() {
            let launches = (PAUSE_WINDOWS * length).max(self.launched / PAUSE_DIVISOR);
            self.pause = Some(Pause {
                until: (self.launched + launches, now_ns + LONGEST_PAUSE_NS),
                // The first launch is saved at once, so that even a killed run shows the pause.
                saved_ns: 0,
                latest_ns: now_ns,
                is_unwaited: false,
                kinds: ByHash::default(),
                graphs: ByHash::default(),
            });
        }
        was_paused != self.is_paused()
    }

    /// Notes a launch that succeeded. `id` is what its records call the work.
    pub(super) fn launched(&mut self, work: Work, id: u64, correlation: u32) {
        let known = self.known.entry(work).or_default();
        let before = self.launched;
        self.launched += 1 + known.more_nodes;
        let Some(pause) = &mut self.pause else {
            known.recorded += 1;
            let (_, [first, last]) = self.window.get_or_insert((before, [correlation; 2]));
            // Threads get their ids before they take their turns.
            *first = correlation.min(*first);
            *last = correlation.max(*last);
            return;
        };
        let tallies =
            if matches!(work, Work::Graph(_)) { &mut pause.graphs } else { &mut pause.kinds };
        *tallies.entry(id).or_default() += 1;
        pause.latest_ns = now_ns();
        pause.is_unwaited = true;
        if pause.latest_ns - pause.saved_ns >= SAVE_INTERVAL_NS {
            self.save();
        }
    }

    /// Notes that the program has waited for the GPU, so its work may have lasted until now.
    pub(super) fn waited(&mut self) {
        if let Some(pause) = self.pause.as_mut().filter(|pause| pause.is_unwaited) {
            pause.is_unwaited = false;
            pause.latest_ns = now_ns();
        }
    }

    pub(super) fn save(&mut self) {
        let (Some(pause), Some((_, window))) = (&mut self.pause, self.window) else { return };
        pause.saved_ns = pause.latest_ns;
        let [kinds, graphs] = [&mut pause.kinds, &mut pause.graphs]
            .map(|tallies| tallies.drain().map(<[u64; 2]>::from).collect());
        let record = Unrecorded { window, until_ns: pause.latest_ns, kinds, graphs };
        with_stream(|stream| stream.write(&record));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Which of the launches are recorded.
    fn recorded(windows: &mut Windows, launches: impl Iterator<Item = Work>) -> Vec<bool> {
        let launch = |(work, correlation)| {
            windows.advance(work, now_ns());
            windows.launched(work, 0, correlation);
            !windows.is_paused()
        };
        launches.zip(1..).map(launch).collect()
    }

    #[test]
    fn a_long_run_is_recorded_whole_at_first_and_then_ever_more_seldom() {
        let steps = (0..1_000_000).map(|launch| Work::Kernel(launch % 7));
        let kept = recorded(&mut Windows::new(Some(1000)), steps);
        let count = |launches: &[bool]| launches.iter().filter(|&&is_kept| is_kept).count();
        assert_eq!(count(&kept[..1000]), 1000);
        assert!((4000..6500).contains(&count(&kept)), "{}", count(&kept));
    }

    #[test]
    fn new_work_ends_a_pause_and_a_graph_counts_by_its_nodes() {
        let mut windows = Windows::new(Some(1000));
        windows.add_graph(1, 10);
        let kept = recorded(&mut windows, [Work::Graph(1); 120].into_iter());
        assert_eq!(kept.iter().position(|is_kept| !is_kept), Some(107));
        let kept = recorded(&mut windows, [Work::Kernel(1); 120].into_iter());
        assert_eq!(kept.iter().position(|is_kept| !is_kept), Some(107));
    }
}
