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
use super::rotation::Turn;
use crate::recorder::with_stream;

/// On an H100, larger batches gain less than their data takes to allocate, clear and decode.
const BATCH_SIZE: usize = 64;
/// A rotation allocates again for each pass, and counts few launches in it.
const ROTATION_BATCH_SIZE: usize = 16;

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
    pass: usize,
    profiler: RangeProfiler<'static>,
    /// While counting, the launches so far.
    batch: Option<Vec<Counted>>,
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

    /// Whether the next launch in `context`, which is current, will be counted.
    pub(super) fn prepare(
        &mut self,
        context: Context,
        device: u32,
        Turn { pass, .. }: Turn,
    ) -> bool {
        if self.over
            || self.left_out.contains(&device)
            || self.last_refused.is_some_and(|time| time.elapsed() < ROTATION_PATIENCE)
        {
            return false;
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
        false
    }

    /// Gives false for a device of another kind.
    fn start(&mut self, context: Context, device: u32, pass: usize) -> Result<bool> {
        // A device's counters serve one context at a time. A profiler keeps its first schedule:
        // it accepts another, and then gives no values.
        self.release_where(|it| it.device == device && (it.context, it.pass) != (context, pass));
        if self.counters(context).is_none() {
            let chip = CString::new(&*self.order.chip).unwrap_or_default();
            if self.cupti.chip_name(device)? != chip {
                return Ok(false);
            }
            let names = Vec::from_iter(self.order.passes[pass].iter().map(String::as_str));
            let schedule = Schedule::of_all(self.cupti, &chip, &names)?;
            let profiler = RangeProfiler::new(schedule, context, self.batch_size() as u32)?;
            self.devices.push(DeviceCounters { context, device, pass, profiler, batch: None });
        }
        let driver = self.driver;
        let started = self.counters(context).map_or(Ok(()), |counters| counters.start(driver));
        static LIBRARIES_STARTED: Once = Once::new();
        LIBRARIES_STARTED.call_once(self.on_libraries_started);
        started.map(|()| true)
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
    fn start(&mut self, driver: &Driver) -> Result<()> {
        if self.batch.is_none() {
            // Work still running, such as a graph's, would be counted with the first kernel.
            driver.synchronize()?;
            self.profiler.start()?;
            self.batch = Some(Vec::new());
        }
        Ok(())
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
