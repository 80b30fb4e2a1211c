//! Decides when the sampler of program counters has the GPU's counters.
//!
//! A turn holds the program up for 0.15 s however short it is, and verdicts come first. So a turn
//! begins when no new work has come for a while, and takes in all work since the last.
//!
//! Short kernels need a period at which the sampler's buffer lasts only milliseconds. Such a *fine*
//! turn is bounded by the times that its launches have taken before.

use std::collections::HashMap;
use std::time::Duration;

use gable_wire::records::PcPeriod;

use super::durations::Durations;
use super::windows::Work;

/// A turn lasts this long, or up to the longest while some of its work has not come again.
const TURN: Duration = Duration::from_millis(40);
const LONGEST_TURN: Duration = Duration::from_millis(300);
/// After this many launches with nothing new, a program is in its main loop.
pub(super) const SETTLED_LAUNCHES: u64 = 500;
/// After this many rounds of that loop, whatever else has had no turn is taken to be over.
const SETTLED_ROUNDS: u64 = 4;
/// Work whose turn gave way to counting has another after this many.
const LAUNCHES_AFTER_COUNTING: u64 = 32;
/// The launcher's window for new work is over after this, or has enough after these launches.
const SAMPLER_WINDOW: Duration = Duration::from_millis(12);
const SAMPLER_LAUNCHES: u32 = 4;
/// So many launches of any work tell how long it takes.
const MOST_TIMED: u32 = 32;
/// A fine turn has about as many samples as any other, unless one round of its work needs more.
const FINE_SAMPLES: u64 = 1_000_000;
/// The buffer holds a third more.
const MOST_FINE_SAMPLES: u64 = 3_000_000;

/// How soon work is worth a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Urgency {
    /// As soon as it can have one, since the program may be about to end.
    Soon,
    /// When the program is in a loop, as it has been for so many launches.
    Settled(u64),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Coverage {
    #[default]
    None,
    /// It has had one launch or so in a turn, or a turn whose period was too long for it.
    Glimpsed,
    Enough,
}

#[derive(Default)]
struct Known {
    launches: u32,
    /// The place of the latest of them among all launches.
    place: u64,
    coverage: Coverage,
    is_in_turn: bool,
    has_lines: Option<bool>,
    timed: u32,
    /// Those of the longest launch that was timed.
    durations: Option<Durations>,
    /// How many kernels a launch has.
    kernels: u64,
}

/// A turn at a shorter period than usual. Its times are those of kernels.
#[derive(Clone, Copy)]
pub(super) struct FineTurn {
    pub period: PcPeriod,
    enough_ns: u64,
    launched_ns: u64,
}

#[derive(Default)]
pub(super) struct Turns {
    known: HashMap<Work, Known>,
    /// A graph counts once for each of its nodes.
    launches: u64,
    /// That number when the first and the latest work came that has had no turn.
    arrivals: Option<[u64; 2]>,
    /// That number when work last came for the first time since the latest of those.
    returned: u64,
    /// That number when the counters were last wanted for something else.
    interrupted: u64,
    /// How many launches the turn under way is still to see.
    owed: u64,
    /// How many the latest turn for new work was to see.
    round: u64,
    fine: Option<FineTurn>,
}

impl Turns {
    /// Notes a launch, which stands for so many kernels. Gives whether its work is new.
    pub(super) fn note(&mut self, work: Work, kernels: u64, is_in_turn: bool) -> bool {
        let known = self.known.entry(work).or_default();
        let is_new = known.launches == 0;
        known.launches = known.launches.saturating_add(1);
        known.is_in_turn |= is_in_turn;
        known.kernels = kernels;
        if is_new && !is_in_turn {
            self.arrivals.get_or_insert([self.launches; 2])[1] = self.launches;
        }
        if self.arrivals.is_some_and(|[_, latest]| known.place <= latest) {
            self.returned = self.launches;
        }
        known.place = self.launches;
        self.launches += kernels;
        self.owed = self.owed.saturating_sub(kernels);
        self.take_room(work);
        is_new
    }

    /// Whether to find out how long this launch takes.
    pub(super) fn wants_time(&mut self, work: Work) -> bool {
        let known = self.known.entry(work).or_default();
        let is_wanted = known.timed < MOST_TIMED;
        known.timed += u32::from(is_wanted);
        is_wanted
    }

    /// Notes how long a launch took.
    pub(super) fn time(&mut self, work: Work, durations: Durations) {
        if let Some(known) = self.known.get_mut(&work) {
            known.durations.take_if(|it| it.total_ns < durations.total_ns);
            known.durations.get_or_insert(durations);
        }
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

    /// How many launches it takes to see the new work again. That is as many as it came over, unless
    /// the program is in a shorter loop: a compiler's tuning runs thousands that never come again.
    fn new_round(&self) -> Option<u64> {
        let [first, latest] = self.arrivals?;
        let span = latest - first + 1;
        let lap = self.returned.saturating_sub(latest);
        let is_looping = self.launches - latest >= SETTLED_LAUNCHES.max(SETTLED_ROUNDS * lap);
        Some(if lap > 0 && is_looping { span.min(lap) } else { span })
    }

    /// Whether a turn should begin with this launch. `since_sampler` is the time since the launcher
    /// began its latest window for new work, or `None` if that is about to be cut short anyway.
    pub(super) fn wanted(
        &mut self,
        work: Work,
        since_sampler: Option<Duration>,
        is_urgent: impl FnOnce() -> bool,
    ) -> Option<Urgency> {
        let round = self.new_round().unwrap_or(1);
        let known = self.known.get_mut(&work).filter(|known| known.coverage != Coverage::Enough)?;
        let has_lines = *known.has_lines.get_or_insert_with(is_urgent);
        let latest = self.arrivals.map_or(0, |[_, latest]| latest);
        let quiet = self.launches - latest.max(self.interrupted);
        if known.coverage == Coverage::Glimpsed {
            return (quiet >= LAUNCHES_AFTER_COUNTING).then_some(Urgency::Soon);
        }
        let is_sampled = |since| since >= SAMPLER_WINDOW || known.launches >= SAMPLER_LAUNCHES;
        let is_due = since_sampler.is_none_or(|since| quiet + 1 >= round && is_sampled(since));
        if is_due && quiet >= SETTLED_LAUNCHES {
            return Some(Urgency::Settled(quiet));
        }
        (is_due && has_lines).then_some(Urgency::Soon)
    }

    /// Whether this work has had no turn at all.
    pub(super) fn is_uncovered(&self, work: Work) -> bool {
        self.known.get(&work).is_none_or(|known| known.coverage == Coverage::None)
    }

    /// The next turn, if kernels with lines need a fine one and a round of the work fits into it.
    pub(super) fn plan(&self, first: Option<Work>) -> Option<FineTurn> {
        let is_due = |&(&work, known): &(&Work, &Known)| {
            known.coverage != Coverage::Enough && (known.launches > 1 || Some(work) == first)
        };
        let due = self.known.iter().filter(is_due).map(|(_, known)| known);
        let due = due.filter_map(|known| Some((known, known.durations?)));
        due.clone().any(|(known, _)| known.has_lines == Some(true)).then_some(())?;
        let with_lines = due.clone().filter(|(known, _)| known.has_lines != Some(false));
        let shortest_ns = with_lines.map(|(_, it)| it.shortest_ns).min()?;

        let sum = |of: fn(&Known, Durations) -> u64| -> u64 {
            due.clone().map(|(known, it)| of(known, it)).fold(0, u64::saturating_add)
        };
        let all_ns = sum(|known, it| it.total_ns.saturating_mul(known.launches.into()));
        let mean_ns = all_ns / sum(|known, _| known.kernels * u64::from(known.launches)).max(1);
        let round = self.new_round().unwrap_or(self.round);
        let first_ns = first.map_or(Some(0), |work| self.launch_ns(work))?;
        let round_ns = mean_ns.saturating_mul(round).max(sum(|_, it| it.total_ns)).max(first_ns);

        let period = PcPeriod::fitting(round_ns, MOST_FINE_SAMPLES);
        let period = period.max(PcPeriod::ample_for(shortest_ns));
        let enough_ns = round_ns.max(period.ns_for(FINE_SAMPLES));
        (period < PcPeriod::USUAL).then_some(FineTurn { period, enough_ns, launched_ns: 0 })
    }

    fn launch_ns(&self, work: Work) -> Option<u64> {
        Some(self.known.get(&work)?.durations?.total_ns)
    }

    /// A turn that has room for one untimed launch of `first`, and suits kernels of `shortest_ns`.
    pub(super) fn plan_untimed(&self, first: Work, shortest_ns: u64) -> Option<FineTurn> {
        let period = PcPeriod::fitting(self.launch_ns(first)?, MOST_FINE_SAMPLES);
        let period = period.max(PcPeriod::ample_for(shortest_ns)).min(PcPeriod::USUAL);
        Some(FineTurn { period, enough_ns: u64::MAX, launched_ns: 0 })
    }

    /// Begins such a turn, which is not that of any new work.
    pub(super) fn begin_untimed(&mut self, fine: FineTurn) {
        self.owed = 0;
        self.fine = Some(fine);
    }

    pub(super) fn begin(&mut self, fine: Option<FineTurn>) {
        self.owed = self.new_round().unwrap_or(0);
        self.arrivals = None;
        self.round = if self.owed > 0 { self.owed } else { self.round };
        self.fine = fine;
    }

    /// Notes the samples that a launch will add to the buffer.
    pub(super) fn take_room(&mut self, work: Work) {
        if let Some(fine) = &mut self.fine {
            let durations = self.known.get(&work).and_then(|known| known.durations);
            fine.launched_ns += durations.map_or(0, |it| it.total_ns);
        }
    }

    /// Whether the buffer will hold the samples of this work too.
    pub(super) fn has_room_for(&self, work: Work) -> bool {
        self.fine.is_none_or(|FineTurn { period, launched_ns, .. }| {
            self.launch_ns(work)
                .is_some_and(|ns| launched_ns + ns <= period.ns_for(MOST_FINE_SAMPLES))
        })
    }

    fn has_enough(&self, length: Duration) -> bool {
        length >= TURN || self.fine.is_some_and(|fine| fine.launched_ns >= fine.enough_ns)
    }

    pub(super) fn is_over(&self, length: Duration) -> bool {
        self.owed == 0 && self.has_enough(length) || length >= LONGEST_TURN
    }

    /// Ends a turn that lasted for `length`, or one that counts for nothing.
    pub(super) fn end(&mut self, length: Option<Duration>, period: PcPeriod) {
        let is_brief = length.map(|length| !self.has_enough(length));
        let mut too_short = Vec::new();
        for (&work, known) in &mut self.known {
            if std::mem::take(&mut known.is_in_turn)
                && let Some(is_brief) = is_brief
            {
                let is_first = known.coverage == Coverage::None;
                let is_too_short = known.has_lines == Some(true)
                    && known.durations.is_some_and(|it| !period.suits(it.shortest_ns));
                too_short.extend((is_first && !is_brief && is_too_short).then_some(work));
                let needs_more = is_first && (is_brief || is_too_short);
                known.coverage = if needs_more { Coverage::Glimpsed } else { Coverage::Enough };
            }
        }
        // Those that shared it with long kernels may do better without them.
        if !too_short.is_empty() && self.plan(None).is_none_or(|it| it.period.slower() > period) {
            for work in too_short {
                self.known.entry(work).or_default().coverage = Coverage::Enough;
            }
        }
        self.fine = None;
        self.note_interruption();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A turn of a simulated run.
    #[derive(Debug, PartialEq)]
    struct Taken {
        /// The place of its first launch.
        start: u32,
        power: u32,
        /// Of its kernels.
        ns: u64,
    }

    /// Each launch is a kind and a duration. The GPU sets the pace.
    fn run(launches: impl Iterator<Item = (u64, u64)>, has_lines: bool) -> Vec<Taken> {
        let mut turns = Turns::default();
        let mut taken: Vec<Taken> = Vec::new();
        let mut period = None;
        let mut since_new = Duration::ZERO;
        for (place, (kind, ns)) in (0..).zip(launches) {
            let work = Work::Kernel(kind);
            let length = Duration::from_nanos(taken.last().map_or(0, |it| it.ns));
            if let Some(period) =
                period.take_if(|_| turns.is_over(length) || !turns.has_room_for(work))
            {
                turns.end(Some(length), period);
            }
            if period.is_none() && turns.wanted(work, Some(since_new), || has_lines).is_some() {
                let fine = turns.plan(Some(work));
                turns.begin(fine);
                let PcPeriod { power } =
                    *period.insert(fine.map_or(PcPeriod::USUAL, |it| it.period));
                taken.push(Taken { start: place, power, ns: 0 });
            }
            if turns.note(work, 1, period.is_some()) {
                since_new = Duration::ZERO;
            }
            turns.time(work, Durations::of_kernel(place, [0, ns]));
            since_new += Duration::from_nanos(ns);
            taken.last_mut().filter(|_| period.is_some()).into_iter().for_each(|it| it.ns += ns);
        }
        taken
    }

    /// The places of the launches with which turns begin. Each launch takes 100 µs.
    fn beginnings(kinds: impl Iterator<Item = u64>, has_lines: bool) -> Vec<u32> {
        run(kinds.map(|kind| (kind, 100_000)), has_lines).iter().map(|it| it.start).collect()
    }

    /// The turns of a loop over kernels of these durations. None fills the buffer.
    fn powers(durations_us: &[u64], has_lines: bool) -> Vec<u32> {
        let round = (0..).zip(durations_us.iter().map(|us| us * 1000));
        let taken = run(round.cycle().take(20_000), has_lines);
        for &Taken { power, ns, .. } in &taken {
            let period = PcPeriod { power };
            assert!(
                period == PcPeriod::USUAL || ns <= period.ns_for(MOST_FINE_SAMPLES),
                "{taken:?}"
            );
        }
        taken.iter().map(|it| it.power).collect()
    }

    #[test]
    fn the_period_is_short_only_for_short_kernels_with_lines() {
        assert_eq!(powers(&[58, 141], true), [9]);
        assert_eq!(powers(&[3, 5, 8], true), [8]);
        assert_eq!(powers(&[2000, 5000], true), [14]);
        assert_eq!(powers(&[58, 141], false), [14]);
    }

    #[test]
    fn a_short_kernel_among_long_ones_has_a_second_turn_without_them() {
        assert_eq!(powers(&[20_000, 58], true), [13, 9]);
    }

    #[test]
    fn many_short_kernels_have_one_turn_at_the_period_that_holds_them_all() {
        assert_eq!(powers(&[20; 500], true), [11]);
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
    fn a_loop_does_not_wait_for_the_kernels_that_were_tuned_before_it() {
        let tuning = (0..15_000).map(|launch| 1000 + launch / 300);
        let steps = (0..3000).map(|launch| launch % 100);
        assert_eq!(beginnings(tuning.chain(steps), false), [15_099 + 500]);
    }

    #[test]
    fn a_long_step_is_seen_whole_before_its_turn() {
        assert_eq!(beginnings((0..10_000).map(|launch| launch % 2000), false), [1999 + 1999]);
    }

    #[test]
    fn later_work_has_a_turn_of_its_own() {
        let phases = (0..20_000).map(|launch| launch / 10_000);
        assert_eq!(beginnings(phases, true), [4, 10_004]);
    }
}
