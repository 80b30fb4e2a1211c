//! The periodic sampler, which reads the counters of a whole GPU at fixed intervals.
//!
//! It needs no context, so it works from outside the program, and serialises nothing.

use std::time::Duration;

use crate::Result;
use crate::layout::{self, Handle};
use crate::metrics::Schedule;

/// Room for over 2,000 samples of an H100.
const BUFFER_BYTES: usize = 64 << 20;

/// What times the samples.
#[derive(Clone, Copy, Debug)]
pub enum Trigger {
    /// A timer, which chips have from GA10x on.
    Time,
    /// The chip's own clock, of which a cycle is taken for a nanosecond.
    Cycles,
}

/// What the counters gained between two times, on the clock of the activity records.
#[derive(Debug)]
pub struct Sample {
    /// Its start and its end.
    pub span_ns: [u64; 2],
    /// In the order of the schedule.
    pub values: Vec<f64>,
}

/// The counters of one device, which nobody else can have until it is dropped.
pub struct Sampler<'a> {
    schedule: &'a Schedule<'a>,
    object: Handle,
    trigger: Trigger,
    interval: Duration,
    data: Vec<u8>,
}

impl<'a> Sampler<'a> {
    /// `schedule` must be [one for a sampler](Schedule::for_sampler), and fit one pass. The
    /// `interval` is for good: CUPTI takes another without an error, and goes on with the first.
    pub fn new(
        schedule: &'a Schedule<'a>,
        device: u32,
        trigger: Trigger,
        interval: Duration,
    ) -> Result<Self> {
        let enable = layout::SamplerEnable { deviceIndex: device as usize, ..Default::default() };
        // SAFETY: no pointer goes in.
        let object = unsafe { schedule.cupti.request(enable) }?.pPmSamplingObject;
        Ok(Self { schedule, object, trigger, interval, data: Vec::new() })
    }

    /// The time between its samples.
    pub fn interval(&self) -> Duration {
        self.interval
    }

    fn configure(&mut self) -> Result<()> {
        let config = layout::SamplerSetConfig {
            pPmSamplingObject: self.object,
            configSize: self.schedule.image.len(),
            pConfig: self.schedule.image.as_ptr(),
            hardwareBufferSize: BUFFER_BYTES,
            samplingInterval: self.interval.as_nanos() as u64,
            triggerMode: match self.trigger {
                Trigger::Time => layout::CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL,
                Trigger::Cycles => layout::CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL,
            },
        };
        // SAFETY: the object is enabled, and the schedule outlives it.
        unsafe { self.schedule.cupti.request(config) }.map(drop)
    }

    /// Begins a window of samples. The first takes the counters, in about 0.1 s.
    pub fn start(&mut self) -> Result<()> {
        self.configure()?;
        let start = layout::SamplerStart { pPmSamplingObject: self.object };
        // SAFETY: the object is enabled.
        unsafe { self.schedule.cupti.request(start) }.map(drop)
    }

    /// Ends the window, and gives up to `most` of its samples; CUPTI drops the later ones. Each
    /// takes about 0.25 ms to decode. The very first covers all the time since the last window.
    ///
    /// Gives `None` if the buffer was full, after which the sampler does not start again.
    pub fn stop(&mut self, most: u32) -> Result<Option<Vec<Sample>>> {
        let Schedule { cupti, name_pointers, .. } = self.schedule;
        let object = self.object;
        // SAFETY: the object is enabled, the names live in the schedule, and the image has the size
        // that CUPTI asked for.
        let decoded = unsafe {
            cupti.request(layout::SamplerStop { pPmSamplingObject: object })?;
            let size = cupti.request(layout::SamplerGetDataSize {
                pPmSamplingObject: object,
                pMetricNames: name_pointers.as_ptr(),
                numMetrics: name_pointers.len(),
                maxSamples: most,
                counterDataSize: 0,
            })?;
            self.data.resize(size.counterDataSize, 0);
            cupti.request(layout::SamplerInitializeData {
                pPmSamplingObject: object,
                counterDataSize: self.data.len(),
                pCounterData: self.data.as_mut_ptr(),
            })?;
            cupti.request(layout::SamplerDecodeData {
                pPmSamplingObject: object,
                pCounterDataImage: self.data.as_mut_ptr(),
                counterDataImageSize: self.data.len(),
                ..Default::default()
            })
        };
        match decoded {
            Ok(decoded) if decoded.overflow == 0 => self.samples().map(Some),
            Err(error) if error.code != layout::CUPTI_ERROR_OUT_OF_MEMORY => Err(error),
            _ => Ok(None),
        }
    }

    fn samples(&self) -> Result<Vec<Sample>> {
        let cupti = self.schedule.cupti;
        let sample = |index| {
            let asked = layout::SamplerGetSampleInfo {
                pPmSamplingObject: self.object,
                pCounterDataImage: self.data.as_ptr(),
                counterDataImageSize: self.data.len(),
                sampleIndex: index,
                ..Default::default()
            };
            // SAFETY: the object is enabled, and the image is the one that it filled.
            let info = unsafe { cupti.request(asked) }?;
            let values = self.schedule.evaluate(&self.data, index, 0)?;
            Ok(Sample { span_ns: [info.startTimestamp, info.endTimestamp], values })
        };
        let asked = layout::SamplerGetDataInfo {
            pCounterDataImage: self.data.as_ptr(),
            counterDataImageSize: self.data.len(),
            ..Default::default()
        };
        // SAFETY: the image is the one that CUPTI filled.
        (0..unsafe { cupti.request(asked) }?.numCompletedSamples).map(sample).collect()
    }
}

impl Drop for Sampler<'_> {
    fn drop(&mut self) {
        let disable = layout::SamplerDisable { pPmSamplingObject: self.object };
        // SAFETY: the object is ours, and is not used again.
        let _ = unsafe { self.schedule.cupti.request(disable) };
    }
}
