//! The range profiler, with one range for each kernel and no replay of its own.
//!
//! In user-replay mode CUPTI saves and restores no device memory, which is what makes it fast.
//! It follows that a schedule must fit one pass.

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
        let mut profiler = Self { schedule, object, capacity: capacity as usize, data: Vec::new() };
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

    /// Counts each kernel from now on. They run one at a time.
    pub fn start(&mut self) -> Result<()> {
        let cupti = self.schedule.cupti;
        let object = self.object;
        // SAFETY: CUPTI keeps pointers to both images, whose buffers stay in place until the
        // profiler is disabled.
        unsafe {
            cupti.request(layout::InitializeCounterData {
                pRangeProfilerObject: object,
                counterDataSize: self.data.len(),
                pCounterData: self.data.as_mut_ptr(),
            })?;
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
                passIndex: 0,
                targetNestingLevel: 1,
            })?;
            cupti.request(layout::Start { pRangeProfilerObject: object }).map(drop)
        }
    }

    /// Stops counting, and gives the counters of each kernel since the start, in order.
    ///
    /// Ranges carry no identity but their order. So unless there are exactly `launched` of them,
    /// none can be trusted to belong to its launch, and this fails.
    pub fn stop(&mut self, launched: usize) -> Result<Vec<Vec<f64>>> {
        let cupti = self.schedule.cupti;
        let object = self.object;
        // SAFETY: the object is enabled, and the image is the one given to it at the start.
        let (complete, dropped, ranges) = unsafe {
            let stop = layout::Stop { pRangeProfilerObject: object, ..Default::default() };
            let complete = cupti.request(stop)?.isAllPassSubmitted != 0;
            let decode = layout::DecodeData { pRangeProfilerObject: object, numOfRangeDropped: 0 };
            let dropped = cupti.request(decode)?.numOfRangeDropped;
            let info = layout::GetCounterDataInfo {
                pCounterDataImage: self.data.as_ptr(),
                counterDataImageSize: self.data.len(),
                numTotalRanges: 0,
            };
            (complete, dropped, cupti.request(info)?.numTotalRanges)
        };
        if launched > 0 && !complete {
            return Err(Error::other("the counters need more than one pass on this device"));
        }
        if (ranges, dropped) != (launched, 0) {
            return Err(Error::other(format!(
                "CUPTI measured {ranges} kernels and dropped {dropped} where {launched} were launched"
            )));
        }
        (0..ranges).map(|range| self.schedule.evaluate(&self.data, range)).collect()
    }
}

impl Drop for RangeProfiler<'_> {
    fn drop(&mut self) {
        let disable = layout::Disable { pRangeProfilerObject: self.object };
        // SAFETY: the object is ours, and is not used again.
        let _ = unsafe { self.schedule.cupti.request(disable) };
    }
}
