//! Decides what becomes of each launch: it is counted, tried alone, sampled, or left to run.

use std::time::{Duration, Instant};

use gable_cupti::Cupti;
use gable_cupti::driver::Driver;
use gable_wire::records::{ProfileOrder, Wish};

use super::budget::Budget;
use super::choice::{Candidate, Chooser};
use super::counters::{Counted, Counters, Place};
use super::isolation::{Clearance, Isolation};
use super::rotation::Turn;
use super::{launcher, stall};

/// After this many, only the launcher's own windows of samples find new kernels. A program whose
/// shapes keep changing would otherwise have it decode without a pause.
const MOST_WINDOWS: u32 = 256;
/// The end of the budget is kept for graphs, which mostly come after many new kernels.
const FOR_GRAPHS: Duration = Duration::from_millis(500);
/// A program that has had no more windows than this is counted however long they took.
const FEW_WINDOWS: u32 = 4;

pub(super) struct Steering {
    driver: &'static Driver,
    order: &'static ProfileOrder,
    chooser: Chooser,
    pub counters: Counters,
    pub isolation: Isolation,
    pub budget: Budget,
    /// What the launch under way is wanted for, if it is counted or tried.
    held: Option<(Turn, Clearance)>,
    windows: u32,
    has_counted: bool,
}

impl Steering {
    /// `on_libraries_started` is called when NVIDIA's profiler has registered its exit handlers.
    pub(super) fn new(
        cupti: &'static Cupti,
        driver: &'static Driver,
        order: &'static ProfileOrder,
        on_libraries_started: fn(),
    ) -> Self {
        Self {
            driver,
            order,
            chooser: Chooser::new(order),
            counters: Counters::new(cupti, driver, order, on_libraries_started),
            isolation: Isolation::new(driver, order),
            budget: Budget::new(order),
            held: None,
            windows: 0,
            has_counted: false,
        }
    }

    /// Whether the launch under way is counted or tried.
    pub(super) fn is_holding(&self) -> bool {
        self.held.is_some()
    }

    pub(super) fn is_counting(&self) -> bool {
        matches!(self.held, Some((_, Clearance::Count)))
    }

    pub(super) fn before_kernel(&mut self, place: Place, candidate: &Candidate<'_>) {
        self.held = self.hold(place, candidate);
        if self.is_counting() {
            if self.isolation.is_open() {
                stall::watch(self.order, candidate.kind);
            }
        } else if self.chooser.is_new(candidate) {
            // This may be its only launch, and a window is over long before a queue of work is.
            if self.may_sample() && !self.budget.left().is_zero() {
                self.isolation.catch_up(place.context, candidate.launch.stream);
            }
            self.sample(Wish::SampleKernel, place);
        } else if self.budget.allows(Duration::ZERO) {
            self.counters.stand_aside(place.device);
        } else {
            self.counters.release();
        }
    }

    fn hold(&mut self, place: Place, candidate: &Candidate<'_>) -> Option<(Turn, Clearance)> {
        let Self { chooser, counters, isolation, budget, .. } = self;
        let Place { context, device, .. } = place;
        let kind = candidate.kind;
        let turn =
            chooser.turn(candidate, counters.uses_matrix(kind), counters.due_pass(context))?;
        let clearance = isolation.clearance(kind, candidate.launch.stream, turn.round);
        let is_small = !self.has_counted && self.windows <= FEW_WINDOWS;
        let is_cleared = clearance != Clearance::Leave
            && counters.may_have(device)
            && (is_small || budget.allows(counters.delay(context)))
            // Work still running, such as a graph's, would be counted with the kernel.
            && (counters.is_counting(context) || isolation.makes_room(context, kind));
        if !is_cleared || clearance == Clearance::Try {
            return is_cleared.then_some((turn, clearance));
        }
        let start = Instant::now();
        let is_prepared = counters.prepare(place, turn);
        if is_prepared && !std::mem::replace(&mut self.has_counted, true) {
            // On any host the passes take about as long as this start, which is still to be charged.
            budget.top_up(2 * start.elapsed());
        }
        is_prepared.then_some((turn, clearance))
    }

    /// The range profiler gives a graph's kernels no values, and fails after one.
    pub(super) fn before_graph(&mut self, place: Place, earlier_launches: u64) {
        self.counters.stand_aside(place.device);
        // A program may soon be done with its graphs, and the first launch is not like the rest.
        if [0, 2].contains(&earlier_launches) {
            self.sample(Wish::SampleGraph, place);
        }
    }

    /// Has the launcher sample the kernels of a new window, and spare itself those between.
    pub(super) fn follow_windows(&mut self, is_between: bool, place: Place) {
        self.counters.release();
        if self.order.is_sampled {
            let wish = if is_between { Wish::Rest } else { Wish::SampleKernel };
            launcher::sample(self.order, wish, place.uuid, Duration::ZERO);
        }
    }

    fn may_sample(&self) -> bool {
        self.order.is_sampled && self.windows < MOST_WINDOWS
    }

    fn sample(&mut self, wish: Wish, place: Place) {
        if self.may_sample() {
            self.windows += 1;
            self.counters.release();
            let reserve = if wish == Wish::SampleGraph { Duration::ZERO } else { FOR_GRAPHS };
            let wait = self.budget.left().saturating_sub(reserve);
            launcher::sample(self.order, wish, place.uuid, wait);
        } else {
            self.counters.stand_aside(place.device);
        }
    }

    /// Notes a launch that succeeded.
    pub(super) fn after_kernel(
        &mut self,
        place: Place,
        correlation: u32,
        candidate: &Candidate<'_>,
    ) {
        let kind = candidate.kind;
        let counted = self.held.filter(|_| self.is_counting()).map(|(turn, _)| turn);
        self.chooser.launched(candidate, counted);
        match self.held {
            Some((Turn { round, .. }, Clearance::Count)) => {
                if stall::is_watching() {
                    // A fault in a kernel is the program's to report.
                    let _ = self.driver.synchronize();
                    stall::stop_watching();
                }
                self.counters.launched(place.context, Counted { correlation, kind, round });
            }
            Some((Turn { round, .. }, _)) => {
                self.isolation.judge(place.context, kind, candidate.launch.stream, round);
            }
            None => {}
        }
    }

    /// Ends a launch that was counted or tried, whether or not it succeeded.
    pub(super) fn let_go(&mut self) {
        self.held = None;
        stall::stop_watching();
    }

    /// Saves what has been counted, now that the program has waited for the GPU.
    pub(super) fn rest(&mut self) {
        let start_ns = gable_wire::now_ns();
        self.counters.pause();
        self.budget.charge(start_ns);
    }
}
