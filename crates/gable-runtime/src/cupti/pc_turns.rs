//! Decides when the sampler of program counters has the GPU's counters.
//!
//! A turn holds the program up for 0.15 s however short it is, and verdicts come first. So a turn
//! begins when no new work has come for a while, and takes in all work since the last.

use std::collections::HashMap;
use std::time::Duration;

use super::windows::Work;

/// A turn lasts this long, or up to the longest while some of its work has not come again.
const TURN: Duration = Duration::from_millis(40);
const LONGEST_TURN: Duration = Duration::from_millis(300);
/// After this many launches with nothing new, a program is in its main loop.
const SETTLED_LAUNCHES: u64 = 500;
/// Work whose turn gave way to counting has another after this many.
const LAUNCHES_AFTER_COUNTING: u64 = 32;
/// The launcher's window for new work is over after this, or has enough after these launches.
const SAMPLER_WINDOW: Duration = Duration::from_millis(12);
const SAMPLER_LAUNCHES: u32 = 4;

/// How soon work is worth a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Urgency {
    /// As soon as it can have one, since the program may be about to end.
    Soon,
    /// When the program is in its main loop.
    Settled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Coverage {
    #[default]
    None,
    /// It has had one launch or so in a turn.
    Glimpsed,
    Enough,
}

#[derive(Default)]
struct Known {
    launches: u32,
    coverage: Coverage,
    is_in_turn: bool,
    has_lines: Option<bool>,
}

#[derive(Default)]
pub(super) struct Turns {
    known: HashMap<Work, Known>,
    /// A graph counts once for each of its nodes.
    launches: u64,
    /// That number when the first and the latest work came that has had no turn.
    arrivals: Option<[u64; 2]>,
    /// That number when the counters were last wanted for something else.
    interrupted: u64,
    /// How many launches the turn under way is still to see.
    owed: u64,
}

impl Turns {
    /// Notes a launch, which stands for so many kernels. Gives whether its work is new.
    pub(super) fn note(&mut self, work: Work, kernels: u64, is_in_turn: bool) -> bool {
        let known = self.known.entry(work).or_default();
        let is_new = known.launches == 0;
        known.launches = known.launches.saturating_add(1);
        known.is_in_turn |= is_in_turn;
        if is_new && !is_in_turn {
            self.arrivals.get_or_insert([self.launches; 2])[1] = self.launches;
        }
        self.launches += kernels;
        self.owed = self.owed.saturating_sub(kernels);
        is_new
    }

    /// The address of a graph may be that of one that is gone.
    pub(super) fn forget(&mut self, work: Work) {
        self.known.remove(&work);
    }

    pub(super) fn note_interruption(&mut self) {
        self.interrupted = self.launches;
    }

    pub(super) fn has_had_turn(&self, work: Work) -> bool {
        self.known.get(&work).is_some_and(|known| known.is_in_turn)
    }

    /// Whether a turn should begin with this launch. `since_sampler` is the time since the launcher
    /// began its latest window for new work, or `None` if that is about to be cut short anyway.
    pub(super) fn wanted(
        &mut self,
        work: Work,
        since_sampler: Option<Duration>,
        is_urgent: impl FnOnce() -> bool,
    ) -> Option<Urgency> {
        let known = self.known.get_mut(&work).filter(|known| known.coverage != Coverage::Enough)?;
        let [first, latest] = self.arrivals.unwrap_or([self.interrupted; 2]);
        let quiet = self.launches - latest.max(self.interrupted);
        if known.coverage == Coverage::Glimpsed {
            return (quiet >= LAUNCHES_AFTER_COUNTING).then_some(Urgency::Soon);
        }
        let is_sampled = |since| since >= SAMPLER_WINDOW || known.launches >= SAMPLER_LAUNCHES;
        let is_due = since_sampler.is_none_or(|since| quiet >= latest - first && is_sampled(since));
        if is_due && quiet >= SETTLED_LAUNCHES {
            return Some(Urgency::Settled);
        }
        (is_due && *known.has_lines.get_or_insert_with(is_urgent)).then_some(Urgency::Soon)
    }

    /// Whether this work has had no turn at all.
    pub(super) fn is_uncovered(&self, work: Work) -> bool {
        self.known.get(&work).is_none_or(|known| known.coverage == Coverage::None)
    }

    pub(super) fn begin(&mut self) {
        self.owed = self.arrivals.take().map_or(0, |[first, latest]| latest - first + 1);
    }

    pub(super) fn is_over(&self, length: Duration) -> bool {
        length >= if self.owed == 0 { TURN } else { LONGEST_TURN }
    }

    /// Ends a turn that lasted for `length`, or whose samples were lost.
    pub(super) fn end(&mut self, length: Option<Duration>) {
        for known in self.known.values_mut() {
            if std::mem::take(&mut known.is_in_turn)
                && let Some(length) = length
            {
                let is_brief = length < TURN && known.coverage == Coverage::None;
                known.coverage = if is_brief { Coverage::Glimpsed } else { Coverage::Enough };
            }
        }
        self.note_interruption();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The places of the launches with which turns begin. Each launch takes 100 µs.
    fn beginnings(launches: impl Iterator<Item = u64>, is_urgent: bool) -> Vec<u32> {
        let time = |launches: u32| Duration::from_micros(100) * launches;
        let mut turns = Turns::default();
        let mut found = Vec::new();
        let mut begun = None;
        let mut latest_new = 0;
        for (place, work) in (0..).zip(launches.map(Work::Kernel)) {
            if let Some(start) = begun.take_if(|start| turns.is_over(time(place - *start))) {
                turns.end(Some(time(place - start)));
            }
            let since = Some(time(place - latest_new));
            if begun.is_none() && turns.wanted(work, since, || is_urgent).is_some() {
                turns.begin();
                found.push(*begun.insert(place));
            }
            if turns.note(work, 1, begun.is_some()) {
                latest_new = place;
            }
        }
        found
    }

    #[test]
    fn a_loop_has_one_turn_once_the_sampler_has_had_its_launches() {
        assert_eq!(beginnings((0..100_000).map(|launch| launch % 3), true), [12]);
    }

    #[test]
    fn kernels_of_libraries_wait_for_the_main_loop() {
        let start_up = [7; 60].into_iter();
        let steps = (0..100_000).map(|launch| 100 + launch % 300);
        assert_eq!(beginnings(start_up.chain(steps), false), [359 + 500]);
    }

    #[test]
    fn later_work_has_a_turn_of_its_own() {
        let phases = (0..20_000).map(|launch| launch / 10_000);
        assert_eq!(beginnings(phases, true), [4, 10_004]);
    }
}
