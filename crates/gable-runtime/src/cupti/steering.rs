//! Decides what becomes of each launch: it is counted, tried alone, sampled, or left to run.

use std::time::{Duration, Instant};

use gable_cupti::driver::Driver;
use gable_cupti::{Cupti, code};
use gable_wire::records::{CodeTask, ProfileOrder, Wish};

use super::budget::Budget;
use super::choice::{Candidate, Chooser};
use super::counters::{Counted, Counters, Place};
use super::fine_window::FineWindow;
use super::instruction_counts::InstructionCounts;
use super::isolation::{Clearance, Isolation, PYTORCH};
use super::pc_sampling::PcSampling;
use super::pc_turns::Urgency;
use super::rotation::Turn;
use super::timing::Timing;
use super::windows::Work;
use super::{durations, launcher, stall};

/// After this many, only the launcher's own windows of samples find new kernels. A program whose
/// shapes keep changing would otherwise have it decode without a pause.
const MOST_WINDOWS: u32 = 256;
/// The end of the budget is kept for graphs, which mostly come after many new kernels.
const FOR_GRAPHS: Duration = Duration::from_millis(500);
/// A program that has had no more windows than this is counted however long they took.
const FEW_WINDOWS: u32 = 4;

/// Less than this is the ordinary cost of noting a launch.
const NOTABLE: Duration = Duration::from_micros(100);

/// What else wants the counters for a launch.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Claim {
    None,
    /// The launcher's sampler, since the work is new.
    Sampler,
    Counting,
}

pub(super) struct Steering {
    cupti: &'static Cupti,
    driver: &'static Driver,
    order: &'static ProfileOrder,
    chooser: Chooser,
    pub counters: Counters,
    pub isolation: Isolation,
    pub budget: Budget,
    pub timing: Timing,
    pc_sampling: Option<PcSampling>,
    instruction_counts: Option<InstructionCounts>,
    on_libraries_started: fn(),
    /// When the launcher was last asked to sample new work.
    last_window: Instant,
    /// The latest.
    fine_window: Option<FineWindow>,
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
        let sampling = || PcSampling::new(cupti, driver, order, on_libraries_started);
        let counting = || InstructionCounts::new(cupti, driver);
        Self {
            pc_sampling: (order.code.samples() && cupti.has_pc_sampler()).then(sampling),
            instruction_counts: (order.code == CodeTask::Count).then(counting),
            on_libraries_started,
            last_window: Instant::now(),
            fine_window: None,
            cupti,
            driver,
            order,
            chooser: Chooser::new(order),
            counters: Counters::new(cupti, driver, order, on_libraries_started),
            isolation: Isolation::new(driver, order),
            budget: Budget::new(order),
            timing: Timing::new(cupti, order),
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

    /// Whether it goes untimed, since timing adds instructions to every kernel.
    pub(super) fn is_untimed(&self) -> bool {
        self.is_counting() || self.pc_sampling.as_ref().is_some_and(PcSampling::is_untimed)
    }

    pub(super) fn before_kernel(&mut self, place: Place, candidate: &Candidate<'_>) {
        if self.count_instructions(place) || self.sample_kernel_code(place, candidate) {
            return;
        }
        self.held = self.hold(place, candidate);
        if let Some(sampling) = self.pc_sampling.as_mut().filter(|_| self.held.is_some()) {
            sampling.turns.note_interruption();
        }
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

    /// Gives whether that is what the run is for.
    fn count_instructions(&mut self, place: Place) -> bool {
        if self.instruction_counts.as_mut().is_some_and(|counts| counts.turn_on(place)) {
            (self.on_libraries_started)();
        }
        self.instruction_counts.is_some()
    }

    fn sample_kernel_code(&mut self, place: Place, candidate: &Candidate<'_>) -> bool {
        let Self { chooser, counters, isolation, .. } = self;
        let kind = candidate.kind;
        let Some(sampling) = &mut self.pc_sampling else { return false };
        if !sampling.has_whole_run() && !chooser.selects(candidate) {
            // The samples of other kernels do no harm, while there is room for them.
            let is_over = sampling.ends_before(Work::Kernel(kind));
            sampling.turns.take_room(Work::Kernel(kind));
            return sampling.is_on() && !(is_over && self.end_turn());
        }
        let turn = chooser.turn(candidate, counters.uses_matrix(kind), None);
        let clearance =
            turn.map(|turn| isolation.clearance(kind, candidate.launch.stream, turn.round));
        let claim = match clearance {
            _ if chooser.is_new(candidate) && self.may_sample() => Claim::Sampler,
            Some(Clearance::Count | Clearance::Try) if self.may_count(place) => Claim::Counting,
            _ => Claim::None,
        };
        self.sample_code(
            place,
            (Work::Kernel(kind), 1),
            Some(candidate.launch.name.to_bytes()),
            claim,
        )
    }

    /// Begins or ends a turn of the sampler of program counters, if it is time for that. Gives whether
    /// it has the counters for this launch.
    fn sample_code(
        &mut self,
        place: Place,
        (work, kernels): (Work, u64),
        symbol: Option<&[u8]>,
        claim: Claim,
    ) -> bool {
        let Self { pc_sampling: Some(sampling), isolation, counters, budget, timing, .. } = self
        else {
            return false;
        };
        let start = Instant::now();
        let is_lacking = sampling.turns.is_uncovered(work);
        let gives_way = match claim {
            _ if sampling.has_whole_run() => is_lacking && sampling.is_elsewhere(place),
            Claim::Sampler => true,
            Claim::Counting => !is_lacking || sampling.turns.has_had_turn(work),
            Claim::None => sampling.is_untimed() && sampling.is_elsewhere(place),
        };
        if sampling.is_on() && (gives_way || sampling.is_over(work, isolation)) {
            sampling.end(isolation);
        }
        let since_sampler = (claim != Claim::Counting).then(|| self.last_window.elapsed());
        // PyTorch's own kernels have no lines, and many come only while it starts.
        let is_urgent = || !gable_cupti::is_loaded(PYTORCH) || code::has_lines(symbol);
        let urgency = match claim {
            _ if sampling.is_on() => None,
            _ if sampling.has_whole_run() => {
                sampling.turns.is_uncovered(work).then_some(Urgency::Soon)
            }
            Claim::Sampler => None,
            // Counting that has begun would have to begin again.
            Claim::Counting if counters.is_reserved() || !sampling.turns.is_uncovered(work) => None,
            _ if sampling.untimed.wants(work) => Some(Urgency::Soon),
            _ => sampling.turns.wanted(work, since_sampler, is_urgent),
        };
        if urgency.is_some_and(|urgency| sampling.allows(urgency)) {
            counters.release();
            sampling.begin((place, work), isolation, timing);
        }
        if sampling.note(place, work, kernels) && matches!(work, Work::Graph(_)) {
            counters.release();
            sampling.witness_graph(place, timing);
        }
        if start.elapsed() >= NOTABLE {
            budget.excuse(start.elapsed());
        }
        sampling.is_on()
    }

    /// Has the time of a launch noted, if the period of a turn or of a window may depend on it.
    pub(super) fn watch(&mut self, work: Work, correlation: u32, earlier_launches: u64) {
        let is_for_window =
            matches!(work, Work::Graph(_)) && earlier_launches == 1 && self.may_sample();
        let sampling = self.pc_sampling.as_mut().filter(|it| !it.has_whole_run());
        if sampling.is_some_and(|it| it.turns.wants_time(work)) || is_for_window {
            durations::watch(correlation, work);
        }
    }

    /// Ends that turn, if there is one and it can. Gives whether none is left.
    pub(super) fn end_turn(&mut self) -> bool {
        let start = Instant::now();
        let is_over = self.pc_sampling.as_mut().is_none_or(|it| it.end(&mut self.isolation));
        if start.elapsed() >= NOTABLE {
            self.budget.excuse(start.elapsed());
        }
        is_over
    }

    /// Saves what is known of instructions, since modules are about to go. The GPU may be busy.
    pub(super) fn save_code(&mut self) {
        self.end_turn();
        self.instruction_counts.iter_mut().for_each(InstructionCounts::save);
    }

    pub(super) fn forget_contexts(&mut self) {
        self.instruction_counts.iter_mut().for_each(InstructionCounts::forget_contexts);
    }

    /// The process is ending, and NVIDIA's libraries with it.
    pub(super) fn finish(&mut self) {
        self.counters.count_no_more();
        self.pc_sampling.iter_mut().for_each(PcSampling::sample_no_more);
        self.instruction_counts = None;
    }

    /// Notes an executable that has just been made.
    pub(super) fn add_graph(&mut self, graph: Work) {
        if let Some(sampling) = &mut self.pc_sampling {
            sampling.turns.forget(graph);
            sampling.untimed.forget(graph);
        }
    }

    /// Ends any launch, whether or not it succeeded.
    pub(super) fn after_launch(&mut self) {
        self.pc_sampling.iter_mut().for_each(PcSampling::after_launch);
    }

    fn may_count(&self, place: Place) -> bool {
        let is_small = !self.has_counted && self.windows <= FEW_WINDOWS;
        self.counters.may_have(place.device)
            && (is_small || self.budget.allows(self.counters.delay(place.context)))
    }

    fn hold(&mut self, place: Place, candidate: &Candidate<'_>) -> Option<(Turn, Clearance)> {
        let may_count = self.may_count(place);
        let Self { chooser, counters, isolation, budget, .. } = self;
        let context = place.context;
        let kind = candidate.kind;
        let turn =
            chooser.turn(candidate, counters.uses_matrix(kind), counters.due_pass(context))?;
        let clearance = isolation.clearance(kind, candidate.launch.stream, turn.round);
        let is_cleared = clearance != Clearance::Leave
            && may_count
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
    pub(super) fn before_graph(&mut self, place: Place, graph: (Work, u64), earlier_launches: u64) {
        self.counters.stand_aside(place.device);
        let (work, _) = graph;
        let is_in_window = self.fine_window.is_some_and(|it| it.wants(work, earlier_launches));
        let claim = match (earlier_launches <= 2 || is_in_window) && self.may_sample() {
            true => Claim::Sampler,
            false => Claim::None,
        };
        if self.count_instructions(place) || self.sample_code(place, graph, None, claim) {
            return;
        }
        // A program may soon be done with its graphs, and the first launch is not like the rest.
        if earlier_launches == 0 {
            self.sample(Wish::SampleGraph, place);
        } else if earlier_launches == 2 {
            let is_fine = self.plan_fine_window(place, work, earlier_launches).is_some();
            self.sample(if is_fine { Wish::SampleFinely } else { Wish::SampleGraph }, place);
        }
    }

    fn plan_fine_window(&mut self, place: Place, graph: Work, launches: u64) -> Option<()> {
        let is_first = self.fine_window.is_none();
        let has_time = self.may_sample() && (is_first || !self.budget.left().is_zero());
        (has_time && self.isolation.comes_to_rest(place.context)).then_some(())?;
        self.cupti.flush_finished_activity().ok()?;
        self.fine_window = Some(FineWindow::plan(graph, launches, durations::latest(graph)?)?);
        if is_first {
            // All the recorded launches of such a graph may be over before a late window begins.
            self.budget.top_up(FOR_GRAPHS);
        }
        Some(())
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
            let reserve = if wish == Wish::SampleKernel { FOR_GRAPHS } else { Duration::ZERO };
            let wait = self.budget.left().saturating_sub(reserve);
            launcher::sample(self.order, wish, place.uuid, wait);
            self.last_window = Instant::now();
        } else {
            self.counters.stand_aside(place.device);
        }
    }

    /// Notes any recorded launch that succeeded.
    pub(super) fn after_work(&mut self, work: Work, correlation: u32) {
        if let Some(sampling) = self.pc_sampling.as_mut().filter(|it| it.is_untimed()) {
            let start_ns = gable_wire::now_ns();
            sampling.after_untimed(work, correlation, &mut self.isolation);
            self.budget.charge(start_ns);
        }
    }

    /// Notes a launch of a kernel that succeeded.
    pub(super) fn after_kernel(
        &mut self,
        place: Place,
        correlation: u32,
        candidate: &Candidate<'_>,
    ) {
        let kind = candidate.kind;
        let counted = self.held.filter(|_| self.is_counting()).map(|(turn, _)| turn);
        self.chooser.launched(candidate, counted);
        self.after_work(Work::Kernel(kind), correlation);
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
    pub(super) fn rest(&mut self, is_capturing: bool) {
        let start_ns = gable_wire::now_ns();
        self.counters.pause();
        if !is_capturing && self.pc_sampling.as_ref().is_some_and(PcSampling::has_had_its_time) {
            self.end_turn();
        }
        self.budget.charge(start_ns);
    }
}
