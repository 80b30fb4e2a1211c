//! Samples the program counters of one context at a time, in the [turns](super::pc_turns) it gets.
//!
//! The sampler starts and stops only while its context is idle and no other thread can launch, so
//! it never waits for a kernel that waits for the program.

use std::time::{Duration, Instant};

use gable_cupti::Cupti;
use gable_cupti::code::{Values, has_lines, unloaded_modules};
use gable_cupti::driver::Driver;
use gable_cupti::pc_sampler::PcSampler;
use gable_wire::records::{CodeTask, PcPeriod, ProfileOrder, Unsampled, UntimedLaunch};
use gable_wire::{hash, now_ns};

use super::counters::Place;
use super::isolation::Isolation;
use super::launcher::{self, Loan};
use super::pc_turns::{FineTurn, SETTLED_LAUNCHES, Turns, Urgency};
use super::timing::Timing;
use super::untimed::{self, Untimed};
use super::windows::Work;
use super::{code, durations};
use crate::recorder::with_stream;

const BUFFER_BYTES: u64 = 32 << 20;
/// With a shorter period, the buffer holds all samples of the run.
const OWN_RUN_BUFFER_BYTES: u64 = 256 << 20;
/// How long turns may hold the program up. Beyond that they get one part in so many of the run.
const BUDGET: Duration = Duration::from_millis(700);
const SHARE_OF_RUN: u32 = 400;
/// How long to leave it after the GPU or another thread was busy, or the counters were.
const PATIENCE: Duration = Duration::from_millis(250);
/// In a run of their own, samples are saved this often, and go on only for new work.
const OWN_RUN_TURN: Duration = Duration::from_secs(2);
/// A GPU that refuses this often has no such sampler, or another user.
const MOST_REFUSALS: u32 = 3;

pub(super) struct PcSampling {
    cupti: &'static Cupti,
    driver: &'static Driver,
    order: &'static ProfileOrder,
    pub turns: Turns,
    pub untimed: Untimed,
    turn: Option<Turn>,
    /// Enabled over the first launch of a graph, whose kernels CUPTI would otherwise never know.
    witness: Option<PcSampler<'static>>,
    /// That of a turn for which no shorter one is chosen.
    period: PcPeriod,
    start: Instant,
    spent: Duration,
    /// A loop of so many launches has a turn even beyond the budget, which tuning may have used up.
    /// It doubles with each such turn, so they stay few.
    owed_after: u64,
    has_overflowed: bool,
    last_failed: Option<Instant>,
    refusals: u32,
    /// Called when NVIDIA's profiler may have registered its exit handlers.
    on_libraries_started: Option<fn()>,
}

struct Turn {
    sampler: PcSampler<'static>,
    place: Place,
    period: PcPeriod,
    is_timed: bool,
    start: Instant,
    launches: u64,
    unloaded_modules: u32,
    _loan: Option<Loan>,
}

impl PcSampling {
    pub(super) fn new(
        cupti: &'static Cupti,
        driver: &'static Driver,
        order: &'static ProfileOrder,
        on_libraries_started: fn(),
    ) -> Self {
        if let Err(error) = cupti.lend_checksum() {
            report(&error.message);
        }
        Self {
            cupti,
            driver,
            order,
            turns: Turns::default(),
            untimed: Untimed::default(),
            turn: None,
            witness: None,
            period: order.pc_period.unwrap_or(PcPeriod::USUAL),
            start: Instant::now(),
            spent: Duration::ZERO,
            owed_after: SETTLED_LAUNCHES,
            has_overflowed: false,
            last_failed: None,
            refusals: 0,
            on_libraries_started: Some(on_libraries_started),
        }
    }

    pub(super) fn is_on(&self) -> bool {
        self.turn.is_some()
    }

    /// Whether a turn is under way whose launches are not timed.
    pub(super) fn is_untimed(&self) -> bool {
        self.turn.as_ref().is_some_and(|turn| !turn.is_timed)
    }

    /// Whether the run is for these samples alone.
    pub(super) fn has_whole_run(&self) -> bool {
        self.order.code == CodeTask::SampleAll
    }

    fn has_waited(&self) -> bool {
        self.last_failed.is_none_or(|it| it.elapsed() >= PATIENCE)
    }

    fn may_try(&self) -> bool {
        self.refusals < MOST_REFUSALS && self.has_waited()
    }

    /// Whether there is time for a turn.
    pub(super) fn allows(&self, urgency: Urgency) -> bool {
        let is_owed = matches!(urgency, Urgency::Settled(launches) if launches >= self.owed_after);
        self.may_try() && (is_owed || self.is_within_budget())
    }

    fn is_within_budget(&self) -> bool {
        self.order.code != CodeTask::SampleBriefly
            || self.spent < BUDGET + self.start.elapsed() / SHARE_OF_RUN
    }

    fn enable(
        &mut self,
        place: Place,
        period: PcPeriod,
        timing: &mut Timing,
    ) -> Option<PcSampler<'static>> {
        timing.switch(true);
        let enabled = PcSampler::new(self.cupti, place.context);
        self.on_libraries_started.take().inspect(|tell| tell());
        let bytes = if self.period < PcPeriod::USUAL { OWN_RUN_BUFFER_BYTES } else { BUFFER_BYTES };
        let configured = enabled.and_then(|mut it| it.configure(period.power, bytes).map(|()| it));
        configured.inspect_err(|error| self.refuse(&error.message)).ok()
    }

    fn refuse(&mut self, why: &str) {
        self.refusals += 1;
        self.last_failed = Some(Instant::now());
        report(why);
    }

    /// Finds out how long the launches so far took. The GPU must be idle.
    fn take_durations(&mut self) -> Option<()> {
        self.cupti.flush_finished_activity().ok()?;
        for (work, durations, symbols) in durations::take() {
            self.turns.time(work, durations);
            self.untimed.time(work, durations, symbols);
        }
        Some(())
    }

    /// Chooses a shorter period, if the launches so far call for one. The GPU must be idle.
    fn plan(&mut self, first: Work, is_timed: bool) -> Option<FineTurn> {
        // A buffer that has been full once is not risked again.
        (!self.has_whole_run() && !self.has_overflowed).then_some(())?;
        self.take_durations()?;
        match is_timed {
            true => self.turns.plan(Some(first)),
            false if !self.untimed.can_spare(first) => None,
            false => self.turns.plan_untimed(first, self.untimed.shortest_ns()?),
        }
    }

    /// Begins a turn with this work if it can. Nothing else in the process may have the counters.
    pub(super) fn begin(
        &mut self,
        (place, work): (Place, Work),
        isolation: &mut Isolation,
        timing: &mut Timing,
    ) {
        let began = Instant::now();
        let is_timed = !self.untimed.wants(work);
        let fine = isolation.comes_to_rest(place.context).then(|| self.plan(work, is_timed));
        if !is_timed && fine.is_some_and(|it| it.is_none()) {
            return self.untimed.settle(work);
        }
        if let Some(fine) = fine
            && let period = fine.map_or(self.period, |it| it.period)
            && let Some(_shut) = self.cupti.shut_gate()
            && isolation.comes_to_rest(place.context)
            && let Some(mut sampler) = self.enable(place, period, timing)
        {
            let loan = launcher::borrow_counters(self.order, place.uuid);
            if sampler.start().inspect_err(|error| self.refuse(&error.message)).is_ok() {
                match fine.filter(|_| !is_timed) {
                    Some(fine) => self.turns.begin_untimed(fine),
                    None => self.turns.begin(fine),
                }
                if !self.is_within_budget() {
                    self.owed_after *= 2;
                }
                self.turn = Some(Turn {
                    sampler,
                    place,
                    period,
                    is_timed,
                    start: Instant::now(),
                    launches: 0,
                    unloaded_modules: unloaded_modules(),
                    _loan: loan,
                });
            }
        }
        self.last_failed = self.turn.is_none().then(Instant::now);
        self.spent += began.elapsed();
    }

    /// Notes a launch that is about to be made. Gives whether its work is new.
    pub(super) fn note(&mut self, place: Place, work: Work, kernels: u64) -> bool {
        let turn = self.turn.as_mut().filter(|turn| turn.place.context == place.context);
        let is_in_turn = turn.map(|turn| turn.launches += 1).is_some();
        self.turns.note(work, kernels, is_in_turn)
    }

    /// Whether the turn under way is in another context.
    pub(super) fn is_elsewhere(&self, place: Place) -> bool {
        self.turn.as_ref().is_some_and(|turn| turn.place.context != place.context)
    }

    /// Whether the turn should end before this work. The program may be far ahead of the GPU, so it
    /// is made to wait now and then.
    pub(super) fn is_over(&mut self, next: Work, isolation: &mut Isolation) -> bool {
        let Some(turn) = &self.turn else { return false };
        if turn.launches.is_power_of_two() {
            isolation.comes_to_rest(turn.place.context);
        }
        self.ends_before(next)
    }

    pub(super) fn ends_before(&self, next: Work) -> bool {
        self.has_had_its_time()
            || self.has_waited() && !self.turns.has_room_for(next)
            || self.is_untimed() && !self.untimed.can_spare(next)
    }

    pub(super) fn has_had_its_time(&self) -> bool {
        let Some(Turn { is_timed, start, .. }) = self.turn else { return false };
        match self.has_whole_run() {
            true => self.has_waited() && start.elapsed() >= OWN_RUN_TURN,
            false if is_timed => self.has_waited() && self.turns.is_over(start.elapsed()),
            false => !self.untimed.is_pending() || self.turns.is_over(start.elapsed()),
        }
    }

    /// Ends the turn, if there is one and it can, and saves its samples. Gives whether none is left.
    pub(super) fn end(&mut self, isolation: &mut Isolation) -> bool {
        let Some(Turn { place: Place { context, .. }, period, is_timed, start, .. }) = self.turn
        else {
            return true;
        };
        let shut = isolation.comes_to_rest(context).then(|| self.cupti.shut_gate()).flatten();
        let Some(mut turn) =
            self.turn.take_if(|_| shut.is_some() && isolation.comes_to_rest(context))
        else {
            self.last_failed = Some(Instant::now());
            return false;
        };
        let began = Instant::now();
        let is_sound = turn.unloaded_modules == unloaded_modules();
        let stopped = self.driver.within(context, move || {
            let samples = turn.sampler.stop();
            drop(turn);
            samples
        });
        drop(shut);
        let mut length = None;
        match stopped {
            Ok(Some(samples)) if is_sound => {
                code::save(&samples, Some(period));
                self.want_untimed(&samples);
                length = is_timed.then(|| began - start);
            }
            Ok(Some(_)) => report("a module was unloaded while they were taken"),
            Ok(None) => {
                self.has_overflowed = true;
                if period == self.period {
                    self.period = period.slower();
                }
                report("CUPTI's buffer was full, as on a machine with no idle processor");
            }
            Err(error) => self.refuse(&error.message),
        }
        self.turns.end(length, period);
        self.spent += began.elapsed();
        true
    }

    /// Asks for an untimed launch of the kernels with lines whose start these samples lack.
    fn want_untimed(&mut self, samples: &Values) {
        for ((_, symbol), own) in &samples.functions {
            if untimed::lacks_start(samples, own)
                && has_lines(Some(symbol))
                && self.take_durations().is_some()
            {
                self.untimed.want(hash(symbol));
            }
        }
    }

    /// Notes an untimed launch that has just been made, and waits for it, so that its place in the
    /// timeline is known.
    pub(super) fn after_untimed(
        &mut self,
        work: Work,
        correlation: u32,
        isolation: &mut Isolation,
    ) {
        let Some((turn, example)) = self.turn.as_ref().zip(self.untimed.example(work)) else {
            return;
        };
        let [start_ns, end_ns] = example.span_ns;
        let later_ns = now_ns().saturating_sub(start_ns);
        with_stream(|stream| {
            stream.write(&UntimedLaunch { correlation, example: example.correlation, later_ns })
        });
        self.untimed.settle(work);
        if isolation.comes_to_rest(turn.place.context) {
            // The next launch must not seem to overlap it.
            std::thread::sleep(Duration::from_nanos((end_ns + later_ns).saturating_sub(now_ns())));
        }
    }

    /// To be called before the first launch of a graph. Nothing else may have the counters.
    pub(super) fn witness_graph(&mut self, place: Place, timing: &mut Timing) {
        let is_enabled = self.turn.as_ref().is_some_and(|it| it.place.context == place.context);
        if !is_enabled && !self.is_untimed() && self.refusals < MOST_REFUSALS {
            self.witness = self.enable(place, self.period, timing);
        }
    }

    pub(super) fn after_launch(&mut self) {
        self.witness = None;
    }

    /// The process is ending, and NVIDIA's libraries with it.
    pub(super) fn sample_no_more(&mut self) {
        self.refusals = MOST_REFUSALS;
    }
}

fn report(why: &str) {
    with_stream(|stream| {
        let why = stream.intern(why.as_bytes());
        stream.write(&Unsampled { why });
    });
}
