//! The range profiler, with one range for each kernel and no replay of its own.
//!
//! In user-replay mode CUPTI saves and restores no device memory, which is what makes it fast.
//! Each stretch of kernels is counted for one pass of the schedule, and then the next pass is due.

use crate::driver::Context;
use crate::layout::{self, Handle};
use crate::metrics::Schedule;
use crate::{Error, Result};

/// The counters of one context. It holds the device's counters until it is dropped, and the
/// context must be current for every call.
pub struct RangeProfiler<'a> {
    schedule: Schedule<'a>,
    object: Handle,
    capacity: usize,
    data: Vec<u8>,
    /// The pass that is being counted, or is due. The first can be any.
    pass: Option<usize>,
}

// SAFETY: the profiler object belongs to a context, not to a thread.
unsafe impl Send for RangeProfiler<'_> {}

impl<'a> RangeProfiler<'a> {
    /// Reserves the counters, with room for `capacity` kernels between a start and a stop.
    pub fn new(schedule: Schedule<'a>, context: Context, capacity: u32) -> Result<Self> {
        let cupti = schedule.cupti;
        let enable = layout::Enable { ctx: context.handle(), ..Default::default() };
        // SAFETY: the context is alive.
        let object = unsafe { cupti.request(enable) }?.pRangeProfilerObject;
        let mut profiler =
            Self { schedule, object, capacity: capacity as usize, data: Vec::new(), pass: None };
        let size = layout::GetCounterDataSize {
            pRangeProfilerObject: object,
            pMetricNames: profiler.schedule.name_pointers.as_ptr(),
            numMetrics: profiler.schedule.name_pointers.len(),
            maxNumOfRanges: profiler.capacity,
            maxNumRangeTreeNodes: capacity,
            counterDataSize: 0,
        };
        // SAFETY: the object is enabled, and the names live in the schedule.
        profiler.data = vec![0; unsafe { cupti.request(size) }?.counterDataSize];
        Ok(profiler)
    }

    /// The pass that [`Self::start`] reaches soonest.
    pub fn due_pass(&self) -> Option<usize> {
        self.pass
    }

    /// Counts this pass for each kernel from now on. They run one at a time. Gives false, and
    /// counts nothing, if only a new profiler can count that pass.
    pub fn start(&mut self, pass: usize) -> Result<bool> {
        // CUPTI heeds only the first pass that it is asked for, so those between are run empty.
        for _ in 1..self.schedule.groups.len() {
            if *self.pass.get_or_insert(pass) != pass {
                self.begin_pass()?;
                self.end_pass()?;
            }
        }
        if *self.pass.get_or_insert(pass) != pass {
            return Ok(false);
        }
        self.clear()?;
        self.begin_pass().map(|()| true)
    }

    fn clear(&mut self) -> Result<()> {
        let initialize = layout::InitializeCounterData {
            pRangeProfilerObject: self.object,
            counterDataSize: self.data.len(),
            pCounterData: self.data.as_mut_ptr(),
        };
        // SAFETY: the object is enabled, and the image has the size that CUPTI asked for.
        unsafe { self.schedule.cupti.request(initialize) }.map(drop)
    }

    fn begin_pass(&mut self) -> Result<()> {
        let cupti = self.schedule.cupti;
        let object = self.object;
        // SAFETY: CUPTI keeps pointers to both images, whose buffers stay in place until the
        // profiler is disabled.
        unsafe {
            cupti.request(layout::SetConfig {
                pRangeProfilerObject: object,
                configSize: self.schedule.image.len(),
                pConfig: self.schedule.image.as_ptr(),
                counterDataImageSize: self.data.len(),
                pCounterDataImage: self.data.as_mut_ptr(),
                range: layout::CUPTI_AutoRange,
                replayMode: layout::CUPTI_UserReplay,
                maxRangesPerPass: self.capacity,
                numNestingLevels: 1,
                minNestingLevel: 1,
                passIndex: self.pass.unwrap_or(0),
                targetNestingLevel: 1,
            })?;
            cupti.request(layout::Start { pRangeProfilerObject: object }).map(drop)
        }
    }

    /// Gives how many kernels had no room.
    fn end_pass(&mut self) -> Result<usize> {
        let cupti = self.schedule.cupti;
        let object = self.object;
        // SAFETY: the object is enabled, and still has the image.
        unsafe {
            let stop = layout::Stop { pRangeProfilerObject: object, ..Default::default() };
            self.pass = Some(cupti.request(stop)?.passIndex % self.schedule.groups.len());
            let decode = layout::DecodeData { pRangeProfilerObject: object, numOfRangeDropped: 0 };
            Ok(cupti.request(decode)?.numOfRangeDropped)
        }
    }

    /// Stops counting, and gives the counters of each kernel since the start, in order.
    ///
    /// Ranges carry no identity but their order. So unless there are exactly `launched` of them,
    /// none can be trusted to belong to its launch, and this fails.
    pub fn stop(&mut self, launched: usize) -> Result<Vec<Vec<f64>>> {
        let pass = self.pass.unwrap_or(0);
        let dropped = self.end_pass()?;
        let info = layout::GetCounterDataInfo {
            pCounterDataImage: self.data.as_ptr(),
            counterDataImageSize: self.data.len(),
            numTotalRanges: 0,
        };
        // SAFETY: the image is the one that CUPTI has just filled.
        let ranges = unsafe { self.schedule.cupti.request(info) }?.numTotalRanges;
        if (ranges, dropped) != (launched, 0) {
            return Err(Error::other(format!(
                "CUPTI measured {ranges} kernels and dropped {dropped} where {launched} were launched"
            )));
        }
        (0..ranges).map(|range| self.schedule.evaluate(&self.data, range, pass)).collect()
    }
}

impl Drop for RangeProfiler<'_> {
    fn drop(&mut self) {
        let disable = layout::Disable { pRangeProfilerObject: self.object };
        // SAFETY: the object is ours, and is not used again.
        let _ = unsafe { self.schedule.cupti.request(disable) };
    }
}
