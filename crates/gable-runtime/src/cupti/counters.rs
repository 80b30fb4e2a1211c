//! Counts launches in batches, because starting and stopping the counters costs more than a launch.

use std::collections::HashSet;
use std::ffi::CString;
use std::sync::Once;
use std::time::{Duration, Instant};

use gable_cupti::driver::{Context, Driver};
use gable_cupti::metrics::Schedule;
use gable_cupti::range::RangeProfiler;
use gable_cupti::{Cupti, Error, Result, layout};
use gable_wire::records::{KernelCounters, Pace, ProfileOrder};

use super::failure::report;
use super::launcher::{self, Loan};
use super::rotation::Turn;
use crate::recorder::with_stream;

/// On an H100, larger batches gain less than their data takes to allocate, clear and decode.
const BATCH_SIZE: usize = 64;
/// A rotation allocates again for each pass, and counts few launches in it.
const ROTATION_BATCH_SIZE: usize = 16;

/// How long it takes to get the counters from the sampler and start a profiler.
const STARTING: Duration = Duration::from_millis(500);

/// How long a process that takes turns waits for the counters, and how often it asks for them.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
const RETRY_INTERVAL: Duration = Duration::from_millis(2);
/// A rotation never waits. It leaves the counters to other processes when it has not needed them
/// for this long, and asks no sooner than this after they were refused.
const ROTATION_PATIENCE: Duration = Duration::from_millis(250);

/// The counters of each device that the process uses.
pub(super) struct Counters {
    cupti: &'static Cupti,
    driver: &'static Driver,
    order: &'static ProfileOrder,
    /// Called once, when NVIDIA's profiler has registered its exit handlers.
    on_libraries_started: fn(),
    /// At most one for each device.
    devices: Vec<DeviceCounters>,
    /// Those that the launcher has stopped sampling.
    loans: Vec<(u32, Option<Loan>)>,
    /// Devices of another kind, and those whose counters could not be had.
    left_out: Vec<u32>,
    /// The kinds of launch that a rotation has seen use the matrix units.
    matrix_users: HashSet<u64>,
    last_used: Instant,
    last_refused: Option<Instant>,
    over: bool,
}

struct DeviceCounters {
    context: Context,
    device: u32,
    /// The passes of its schedule, in that order.
    passes: Vec<usize>,
    /// The latest to be counted.
    pass: usize,
    profiler: RangeProfiler<'static>,
    /// While counting, the launches so far.
    batch: Option<Vec<Counted>>,
}

/// Where a launch goes.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub context: Context,
    pub device: u32,
    pub uuid: [u8; 16],
}

/// A launch whose values are still to come.
pub(super) struct Counted {
    pub correlation: u32,
    pub kind: u64,
    pub round: u32,
}

fn is_busy(started: &Result<bool>) -> bool {
    matches!(started, Err(Error { code: layout::CUPTI_ERROR_HARDWARE_BUSY, .. }))
}

impl Counters {
    pub(super) fn new(
        cupti: &'static Cupti,
        driver: &'static Driver,
        order: &'static ProfileOrder,
        on_libraries_started: fn(),
    ) -> Self {
        Self {
            on_libraries_started,
            cupti,
            driver,
            order,
            devices: Vec::new(),
            loans: Vec::new(),
            left_out: Vec::new(),
            matrix_users: HashSet::new(),
            last_used: Instant::now(),
            last_refused: None,
            over: false,
        }
    }

    pub(super) fn uses_matrix(&self, kind: u64) -> bool {
        self.matrix_users.contains(&kind)
    }

    /// Whether the process has the counters of some device.
    pub(super) fn is_reserved(&self) -> bool {
        !self.devices.is_empty()
    }

    /// Whether the latest launch in `context` was counted, and its batch goes on.
    pub(super) fn is_counting(&self, context: Context) -> bool {
        self.devices.iter().any(|it| it.context == context && it.batch.is_some())
    }

    /// The pass that the profiler of `context` has come to, if it has several.
    pub(super) fn due_pass(&self, context: Context) -> Option<usize> {
        let counters =
            self.devices.iter().find(|it| it.context == context && it.passes.len() > 1)?;
        counters.passes.get(counters.profiler.due_pass()?).copied()
    }

    /// Roughly how long it takes to come to another pass in `context`.
    pub(super) fn delay(&self, context: Context) -> Duration {
        if self.due_pass(context).is_some() { Duration::ZERO } else { STARTING }
    }

    /// Whether the counters of `device` may be worth asking for.
    pub(super) fn may_have(&self, device: u32) -> bool {
        !(self.over
            || self.left_out.contains(&device)
            || self.last_refused.is_some_and(|time| time.elapsed() < ROTATION_PATIENCE))
    }

    /// Whether the next launch at `place` will be counted. Its context is current, and idle unless
    /// it [is counting](Self::is_counting).
    pub(super) fn prepare(&mut self, place: Place, Turn { pass, .. }: Turn) -> bool {
        let Place { context, device, uuid } = place;
        if self.order.is_sampled && self.loans.iter().all(|(lent, _)| *lent != device) {
            self.loans.push((device, launcher::borrow_counters(self.order, uuid)));
        }
        let deadline = Instant::now() + LONGEST_WAIT;
        let mut started = self.start(context, device, pass);
        while self.order.pace == Pace::TakingTurns && is_busy(&started) && Instant::now() < deadline
        {
            std::thread::sleep(RETRY_INTERVAL);
            started = self.start(context, device, pass);
        }
        if started == Ok(true) {
            return true;
        }
        if is_busy(&started) && self.order.rotation.is_some() {
            self.last_refused = Some(Instant::now());
        } else {
            self.left_out.push(device);
        }
        report(started);
        self.release_where(|counters| counters.device == device);
        self.loans.retain(|(lent, _)| *lent != device);
        false
    }

    /// Gives false for a device of another kind.
    fn start(&mut self, context: Context, device: u32, pass: usize) -> Result<bool> {
        // A device's counters serve one context at a time. A profiler keeps its first schedule:
        // it accepts another, and then gives no values.
        let serves = |it: &DeviceCounters| it.context == context && it.passes.contains(&pass);
        self.release_where(|it| it.device == device && !serves(it));
        self.pause_where(|it| it.device == device && it.pass != pass);
        if self.counters(context).map(|it| it.start(pass)).transpose()? == Some(true) {
            return Ok(true);
        }
        self.release_where(|it| it.device == device);
        let chip = CString::new(&*self.order.chip).unwrap_or_default();
        if self.cupti.chip_name(device)? != chip {
            return Ok(false);
        }
        let passes = self.scheduled_with(pass);
        let names =
            |&pass: &usize| Vec::from_iter(self.order.passes[pass].iter().map(String::as_str));
        let names = Vec::from_iter(passes.iter().map(names));
        let names = Vec::from_iter(names.iter().map(Vec::as_slice));
        let schedule = Schedule::of_passes(self.cupti, &chip, &names)?;
        let profiler = RangeProfiler::new(schedule, context, self.batch_size() as u32)?;
        let counters = DeviceCounters { context, device, passes, pass, profiler, batch: None };
        let started = self.devices.push_mut(counters).start(pass);
        static LIBRARIES_STARTED: Once = Once::new();
        LIBRARIES_STARTED.call_once(self.on_libraries_started);
        started
    }

    /// A schedule of all passes comes to the next one in 10 ms, where a new schedule takes 250. But
    /// it cannot stay at a pass, so it suits only a rotation that wants each once.
    fn scheduled_with(&self, pass: usize) -> Vec<usize> {
        match &self.order.rotation {
            Some(rotation) if rotation.budget_ms.is_some() => {
                // The last of the common passes adds code to kernels, which CUPTI does last.
                let common = rotation.common_passes as usize;
                (common..self.order.passes.len()).chain(0..common).collect()
            }
            _ => vec![pass],
        }
    }

    fn batch_size(&self) -> usize {
        match self.order.pace {
            Pace::Batches if self.order.rotation.is_some() => ROTATION_BATCH_SIZE,
            Pace::Batches => BATCH_SIZE,
            Pace::EachLaunch | Pace::TakingTurns => 1,
        }
    }

    fn counters(&mut self, context: Context) -> Option<&mut DeviceCounters> {
        self.devices.iter_mut().find(|counters| counters.context == context)
    }

    /// Notes a launch that was prepared for, and succeeded.
    pub(super) fn launched(&mut self, context: Context, launch: Counted) {
        self.last_used = Instant::now();
        let batch_size = self.batch_size();
        let Some(batch) = self.counters(context).and_then(|it| it.batch.as_mut()) else { return };
        batch.push(launch);
        let is_full = batch.len() >= batch_size;
        if self.order.pace == Pace::TakingTurns {
            self.release();
        } else if is_full {
            self.pause_where(|counters| counters.context == context);
        }
    }

    /// Makes sure that the next launch on `device` is not counted, and runs at full speed.
    pub(super) fn stand_aside(&mut self, device: u32) {
        if self.order.rotation.is_none() {
            self.pause_where(|counters| counters.device == device);
        } else if self.devices.is_empty() || self.last_used.elapsed() < ROTATION_PATIENCE {
            // Timing is on for all devices or for none.
            self.pause();
        } else {
            self.release();
        }
    }

    /// Saves what has been counted. Counting goes on at the next [`Self::prepare`].
    pub(super) fn pause(&mut self) {
        self.pause_where(|_| true);
    }

    /// Like [`Self::pause`], and lets go of every context.
    pub(super) fn release(&mut self) {
        self.release_where(|_| true);
        self.loans.clear();
    }

    /// The process is ending, and NVIDIA's libraries with it.
    pub(super) fn count_no_more(&mut self) {
        self.over = true;
    }

    fn pause_where(&mut self, chosen: impl Fn(&DeviceCounters) -> bool) {
        for counters in self.devices.iter_mut().filter(|it| it.batch.is_some() && chosen(it)) {
            let pass = counters.pass as u32;
            let names = &self.order.passes[counters.pass];
            let activity = self.order.rotation.as_ref().and_then(|rotation| {
                names.iter().position(|name| *name == rotation.matrix_activity)
            });
            for (Counted { correlation, kind, round }, values) in counters.stop(self.driver) {
                if activity.is_some_and(|index| values[index] > 0.0) {
                    self.matrix_users.insert(kind);
                }
                with_stream(|it| it.write(&KernelCounters { correlation, pass, round, values }));
            }
        }
    }

    fn release_where(&mut self, chosen: impl Fn(&DeviceCounters) -> bool) {
        self.pause_where(&chosen);
        for counters in self.devices.extract_if(.., |counters| chosen(counters)) {
            let _ = self.driver.within(counters.context, || {
                drop(counters);
                Ok(())
            });
        }
    }
}

impl DeviceCounters {
    /// Gives false if its profiler cannot come to that pass.
    fn start(&mut self, pass: usize) -> Result<bool> {
        let place = self.passes.iter().position(|&it| it == pass).unwrap_or_default();
        if self.batch.is_none() && self.profiler.start(place)? {
            self.pass = pass;
            self.batch = Some(Vec::new());
        }
        Ok(self.batch.is_some())
    }

    fn stop(&mut self, driver: &Driver) -> impl Iterator<Item = (Counted, Vec<f64>)> {
        let batch = self.batch.take().unwrap_or_default();
        let values = driver.within(self.context, || {
            let finished = driver.synchronize();
            finished.and(self.profiler.stop(batch.len()))
        });
        batch.into_iter().zip(report(values).unwrap_or_default())
    }
}
