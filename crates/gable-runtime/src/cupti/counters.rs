//! Counts launches in batches, because starting and stopping the counters costs more than a launch.

use std::ffi::CString;
use std::sync::Once;
use std::time::{Duration, Instant};

use gable_cupti::driver::{Context, Driver};
use gable_cupti::metrics::Schedule;
use gable_cupti::range::RangeProfiler;
use gable_cupti::{Cupti, Result, layout};
use gable_wire::Recording;
use gable_wire::records::{CHIP_SETTING, KernelCounters, PACE_SETTING, PROFILE_SETTING, Pace};

use super::{profile, report};
use crate::recorder::with_stream;

/// Larger batches are no faster on an H100, since their data takes longer to clear and decode.
const BATCH_SIZE: u32 = 32;

/// How long a process that takes turns waits for the counters, and how often it asks for them.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
const RETRY_INTERVAL: Duration = Duration::from_millis(2);

/// The counters of one pass, on each device that the process uses.
pub(super) struct Counters {
    cupti: &'static Cupti,
    names: Vec<&'static str>,
    chip: CString,
    pace: Pace,
    /// At most one for each device.
    sessions: Vec<Session>,
    /// Devices of another kind, and those whose counters could not be had.
    left_out: Vec<u32>,
    over: bool,
}

struct Session {
    context: Context,
    device: u32,
    profiler: RangeProfiler<'static>,
    /// While counting, the correlation ids of the launches so far.
    batch: Option<Vec<u32>>,
}

impl Counters {
    /// `None` in the pass that takes times.
    pub(super) fn from_settings(cupti: &'static Cupti, from: &'static Recording) -> Option<Self> {
        Some(Self {
            cupti,
            names: from.setting(PROFILE_SETTING)?.split(' ').collect(),
            chip: CString::new(from.setting(CHIP_SETTING)?).ok()?,
            pace: Pace::named(from.setting(PACE_SETTING)?)?,
            sessions: Vec::new(),
            left_out: Vec::new(),
            over: false,
        })
    }

    /// Makes sure that the next launch in `context`, which is current, is counted.
    pub(super) fn prepare(&mut self, driver: &Driver, context: Context, device: u32) {
        if self.over || self.left_out.contains(&device) {
            return;
        }
        let deadline = Instant::now() + LONGEST_WAIT;
        let mut started = self.start(driver, context, device);
        while self.pace == Pace::TakingTurns
            && started.as_ref().is_err_and(|error| error.code == layout::CUPTI_ERROR_HARDWARE_BUSY)
            && Instant::now() < deadline
        {
            std::thread::sleep(RETRY_INTERVAL);
            started = self.start(driver, context, device);
        }
        if report(started) != Some(true) {
            self.left_out.push(device);
            self.release_where(driver, |session| session.device == device);
        }
    }

    /// Gives false for a device of another kind.
    fn start(&mut self, driver: &Driver, context: Context, device: u32) -> Result<bool> {
        if let Some(session) = self.session(context) {
            return session.start(driver).map(|()| true);
        }
        // A device's counters serve one context at a time.
        self.release_where(driver, |session| session.device == device);
        if self.cupti.chip_name(device)? != self.chip {
            return Ok(false);
        }
        let schedule = Schedule::of_all(self.cupti, &self.chip, &self.names)?;
        let profiler = RangeProfiler::new(schedule, context, self.batch_size())?;
        self.sessions.push(Session { context, device, profiler, batch: None });
        let started = self.session(context).map_or(Ok(()), |session| session.start(driver));
        static LIBRARIES_STARTED: Once = Once::new();
        LIBRARIES_STARTED.call_once(profile::finish_at_exit);
        started.map(|()| true)
    }

    fn batch_size(&self) -> u32 {
        if self.pace == Pace::Batches { BATCH_SIZE } else { 1 }
    }

    fn session(&mut self, context: Context) -> Option<&mut Session> {
        self.sessions.iter_mut().find(|session| session.context == context)
    }

    /// Notes a launch that succeeded.
    pub(super) fn launched(&mut self, driver: &Driver, context: Context, correlation: u32) {
        let batch_size = self.batch_size() as usize;
        if let Some(session) = self.session(context)
            && let Some(batch) = &mut session.batch
        {
            batch.push(correlation);
            if batch.len() >= batch_size {
                session.save(driver);
            }
        }
        if self.pace == Pace::TakingTurns {
            self.release(driver);
        }
    }

    /// Saves what has been counted. Counting goes on at the next [`Self::prepare`].
    pub(super) fn pause(&mut self, driver: &Driver) {
        self.sessions.iter_mut().for_each(|session| session.save(driver));
    }

    /// Like [`Self::pause`], and lets go of every context.
    pub(super) fn release(&mut self, driver: &Driver) {
        self.release_where(driver, |_| true);
    }

    /// The process is ending, and NVIDIA's libraries with it.
    pub(super) fn count_no_more(&mut self) {
        self.over = true;
    }

    fn release_where(&mut self, driver: &Driver, chosen: impl Fn(&Session) -> bool) {
        for mut session in self.sessions.extract_if(.., |session| chosen(session)) {
            session.save(driver);
            let _ = driver.within(session.context, || {
                drop(session);
                Ok(())
            });
        }
    }
}

impl Session {
    fn start(&mut self, driver: &Driver) -> Result<()> {
        if self.batch.is_none() {
            // Work still running, such as a graph's, would be counted with the first kernel.
            driver.synchronize()?;
            self.profiler.start()?;
            self.batch = Some(Vec::new());
        }
        Ok(())
    }

    fn save(&mut self, driver: &Driver) {
        let Some(batch) = self.batch.take() else { return };
        let counted = driver.within(self.context, || {
            let finished = driver.synchronize();
            finished.and(self.profiler.stop(batch.len()))
        });
        for (correlation, values) in batch.into_iter().zip(report(counted).unwrap_or_default()) {
            with_stream(|stream| stream.write(&KernelCounters { correlation, values }));
        }
    }
}
