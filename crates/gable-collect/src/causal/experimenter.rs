//! Running one experiment after another while the program runs.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use gable_wire::causal::{Board, Point};
use gable_wire::now_ns;

const POLL: Duration = Duration::from_millis(10);
const LEAST_NS: u64 = 100_000_000;
const LEAST_PASSES: u64 = 5;
/// A run that is one experiment shows its candidates for this long, if it has several.
const SURVEY: Duration = Duration::from_millis(50);

/// What happened at a progress point.
#[derive(Clone, Debug, Default)]
#[expect(missing_docs)]
pub struct Passes {
    pub name: String,
    pub hash: u64,
    pub visits: u64,
    pub arrivals: u64,
    pub departures: u64,
    /// The regions that had begun and not ended at the last look.
    pub open: u64,
}

impl Passes {
    /// How often a piece of work was finished there.
    pub fn finished(&self) -> u64 {
        self.visits + self.departures
    }
}

/// A stretch of a run in which one candidate was virtually faster.
#[derive(Clone, Debug)]
pub struct Experiment {
    /// Its place among the run's candidates.
    pub candidate: usize,
    /// How much of its time was taken away.
    pub percent: u8,
    /// When it began.
    pub start_ns: u64,
    /// When it ended.
    pub end_ns: u64,
    /// How long its progress would have taken, had the candidate really been faster.
    pub virtual_ns: u64,
    /// How long threads were to pause.
    pub delay_ns: u64,
    /// How many samples were in the candidate.
    pub samples: u64,
    /// Its progress.
    pub points: Vec<Passes>,
    /// The one of those at which it began and ended, and whose rate is therefore exact.
    pub leader: usize,
}

/// The board at one time.
struct Snapshot {
    ns: u64,
    delay_ns: u64,
    samples: u64,
    points: Vec<Passes>,
    /// For each point, when it was passed last, in virtual time.
    passed_ns: Vec<u64>,
}

impl Snapshot {
    fn of(board: &Board) -> Self {
        let read = |point: Point<'_>| {
            let counts = || [point.visits(), point.departures()].map(|count| count.load(SeqCst));
            let mut before = counts();
            let mut passed_ns = point.passed_ns().load(SeqCst);
            // The time belongs to the counts unless they changed meanwhile. At a point that is
            // passed all the time, a few passes do not matter.
            if counts() != before {
                before = counts();
                passed_ns = point.passed_ns().load(SeqCst);
            }
            let [visits, departures] = before;
            let arrivals = point.arrivals().load(SeqCst);
            let open = arrivals.saturating_sub(departures);
            let name = point.name();
            (Passes { name, hash: point.hash(), visits, arrivals, departures, open }, passed_ns)
        };
        let (points, passed_ns) = board.points().map(read).unzip();
        let delay_ns = board.delay_ns().load(Relaxed);
        let samples = board.selected_samples().load(Relaxed);
        Self { ns: now_ns(), delay_ns, samples, points, passed_ns }
    }

    fn since(&self, earlier: &Self) -> Vec<Passes> {
        let none = Passes::default();
        let before = earlier.points.iter().chain(std::iter::repeat(&none));
        let difference = |(now, before): (&Passes, &Passes)| Passes {
            visits: now.visits - before.visits,
            arrivals: now.arrivals - before.arrivals,
            departures: now.departures - before.departures,
            ..now.clone()
        };
        self.points.iter().zip(before).map(difference).collect()
    }
}

enum State {
    Idle,
    /// The work that was under way when the candidate was selected is left to finish.
    Settling(Snapshot),
    Measuring(Snapshot),
}

/// When to experiment, and with what.
#[derive(Clone, Debug, Default)]
pub struct Schedule {
    /// The percentages, of which each experiment draws one.
    pub speedups: Vec<u8>,
    /// Whether the whole run is one experiment, which needs no progress points.
    pub end_to_end: bool,
    /// How long to wait before the first.
    pub delay: Duration,
    /// For how long to begin new ones.
    pub duration: Option<Duration>,
    /// For the same draws each time.
    pub seed: Option<u64>,
}

pub(super) struct Experimenter<'a> {
    board: &'a Board,
    schedule: &'a Schedule,
    has_one_candidate: bool,
    random: fastrand::Rng,
    state: State,
    done: Vec<Experiment>,
}

impl<'a> Experimenter<'a> {
    pub fn new(board: &'a Board, schedule: &'a Schedule, candidates: usize) -> Self {
        let random = schedule.seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed);
        let has_one_candidate = candidates == 1;
        Self { board, schedule, has_one_candidate, random, state: State::Idle, done: Vec::new() }
    }

    /// Takes the next step, and says when the one after it is due.
    pub fn step(&mut self, elapsed: Duration) -> Duration {
        let Schedule { end_to_end, delay, duration, .. } = *self.schedule;
        let now = Snapshot::of(self.board);
        match &self.state {
            State::Idle if elapsed < delay => return delay - elapsed,
            State::Idle if duration.is_some_and(|length| elapsed - delay > length) => {
                return Duration::MAX;
            }
            State::Idle if end_to_end && !self.has_one_candidate && elapsed < SURVEY => {}
            State::Idle => self.select(now),
            _ if end_to_end => return Duration::MAX,
            State::Settling(start) => {
                if now.since(start).iter().any(|passes| passes.finished() > 1) {
                    self.state = State::Measuring(now);
                }
            }
            State::Measuring(start) => {
                if let Some(experiment) = self.conclude(start, &now) {
                    self.done.push(experiment);
                    self.board.select(0, 0);
                    self.state = State::Idle;
                }
            }
        }
        POLL
    }

    /// Taking the one that was sampled last draws each by its share of the time.
    fn select(&mut self, now: Snapshot) {
        let latest = self.board.latest().swap(0, Relaxed).checked_sub(1);
        if let Some(candidate) = latest.or(self.has_one_candidate.then_some(0)) {
            let percent = self.random.choice(&self.schedule.speedups).copied();
            self.board.select(candidate, percent.unwrap_or(0));
            self.state = State::Settling(now);
        }
    }

    fn experiment(&self, start: &Snapshot, end: &Snapshot) -> Experiment {
        let (candidate, percent) = self.board.selected();
        Experiment {
            candidate: candidate as usize,
            percent: percent as u8,
            start_ns: start.ns,
            end_ns: end.ns,
            virtual_ns: 0,
            delay_ns: end.delay_ns - start.delay_ns,
            samples: end.samples - start.samples,
            points: end.since(start),
            leader: 0,
        }
    }

    /// From one pass of a point to another, so that no piece of work is counted in part.
    fn conclude(&self, start: &Snapshot, end: &Snapshot) -> Option<Experiment> {
        let experiment = self.experiment(start, end);
        let leader = (0..start.points.len()).find(|&index| {
            start.passed_ns[index] > 0 && experiment.points[index].finished() >= LEAST_PASSES
        })?;
        let virtual_ns = end.passed_ns[leader].saturating_sub(start.passed_ns[leader]);
        (end.ns - start.ns >= LEAST_NS).then_some(Experiment { virtual_ns, leader, ..experiment })
    }

    /// All experiments, once the program has ended after running for so long.
    pub fn finish(mut self, program: String, elapsed: Duration) -> Vec<Experiment> {
        if let (State::Settling(start), true) = (&self.state, self.schedule.end_to_end) {
            let experiment = self.experiment(start, &Snapshot::of(self.board));
            let virtual_ns = (elapsed.as_nanos() as u64).saturating_sub(experiment.delay_ns);
            let points = vec![Passes { name: program, visits: 1, ..Passes::default() }];
            self.done.push(Experiment { virtual_ns, points, ..experiment });
        }
        self.done
    }
}
