//! CUPTI's host side: schedules counters on a chip and turns raw data into values. It needs no GPU.

use std::ffi::{CStr, CString, c_char};
use std::ops::Range;

use crate::layout::{self, Handle};
use crate::library::text;
use crate::{Cupti, Error, Result};

impl Cupti {
    /// Prepares for counters, and names the chip of a device, such as `GH100`.
    pub fn chip_name(&self, device: u32) -> Result<CString> {
        self.load_counter_libraries();
        // SAFETY: neither structure has pointers going in, and the name coming out is static.
        unsafe {
            self.request(layout::ProfilerInitialize {})?;
            let asked = layout::GetChipName { deviceIndex: device as usize, ..Default::default() };
            Ok(text(self.request(asked)?.pChipName).unwrap_or_default().to_owned())
        }
    }
}

/// Counters scheduled on one kind of chip.
pub struct Schedule<'a> {
    pub(crate) cupti: &'a Cupti,
    host: Handle,
    /// Owns what `name_pointers` points to.
    _names: Vec<CString>,
    pub(crate) name_pointers: Vec<*const c_char>,
    /// The places of each group's names.
    pub(crate) groups: Vec<Range<usize>>,
    pub(crate) image: Vec<u8>,
}

// SAFETY: the host object belongs to no thread, and the names move with their pointers.
unsafe impl Send for Schedule<'_> {}

impl<'a> Schedule<'a> {
    /// Schedules `counters`. Gives `None` if the chip lacks one of them.
    pub fn new(cupti: &'a Cupti, chip: &CStr, counters: &[&str]) -> Result<Option<Self>> {
        Self::of_groups(cupti, chip, layout::CUPTI_PROFILER_TYPE_RANGE_PROFILER, &[counters])
    }

    /// Like [`Self::new`], for a [`Sampler`](crate::sampler::Sampler), which has other counters.
    pub fn for_sampler(cupti: &'a Cupti, chip: &CStr, counters: &[&str]) -> Result<Option<Self>> {
        Self::of_groups(cupti, chip, layout::CUPTI_PROFILER_TYPE_PM_SAMPLING, &[counters])
    }

    /// Counters of different groups never share a pass.
    fn of_groups(
        cupti: &'a Cupti,
        chip: &CStr,
        profiler: u32,
        groups: &[&[&str]],
    ) -> Result<Option<Self>> {
        let names = groups.concat().into_iter().map(CString::new);
        let Ok(names) = names.collect::<std::result::Result<Vec<_>, _>>() else { return Ok(None) };
        cupti.load_counter_libraries();
        let host = layout::HostInitialize {
            profilerType: profiler,
            pChipName: chip.as_ptr(),
            ..Default::default()
        };
        // SAFETY: the chip's name outlives the call.
        let host = unsafe { cupti.request(host) }?.pHostObject;
        let name_pointers = names.iter().map(|name| name.as_ptr()).collect();
        let mut end = 0;
        let places = groups.iter().map(|group| {
            end += group.len();
            end - group.len()..end
        });
        let groups = places.collect();
        let mut schedule =
            Self { cupti, host, _names: names, name_pointers, groups, image: Vec::new() };
        // SAFETY: the host object and the names live in `schedule`, and the image has the size
        // that CUPTI asked for.
        unsafe {
            for group in &schedule.groups {
                let add = layout::AddMetrics {
                    pHostObject: host,
                    ppMetricNames: schedule.name_pointers[group.clone()].as_ptr(),
                    numMetrics: group.len(),
                };
                if cupti.request(add).is_err() {
                    return Ok(None);
                }
            }
            let size = layout::GetConfigImageSize { pHostObject: host, configImageSize: 0 };
            schedule.image = vec![0; cupti.request(size)?.configImageSize];
            cupti.request(layout::GetConfigImage {
                pHostObject: host,
                configImageSize: schedule.image.len(),
                pConfigImage: schedule.image.as_mut_ptr(),
            })?;
        }
        Ok(Some(schedule))
    }

    /// Schedules the counters of each pass, all of which the chip must have. CUPTI keeps the passes
    /// in order, except that one which adds code to the kernel comes last.
    pub fn of_passes(cupti: &'a Cupti, chip: &CStr, passes: &[&[&str]]) -> Result<Self> {
        let profiler = layout::CUPTI_PROFILER_TYPE_RANGE_PROFILER;
        let schedule = Self::of_groups(cupti, chip, profiler, passes)?.ok_or_else(|| {
            let counters = passes.concat().join(", ");
            Error::other(format!("{} lacks one of {counters}", chip.to_string_lossy()))
        })?;
        match schedule.passes()? == passes.len() {
            true => Ok(schedule),
            false => Err(Error::other("the counters need more passes on this device")),
        }
    }

    /// How many times a kernel must run to give all the counters.
    pub fn passes(&self) -> Result<usize> {
        let asked = layout::GetNumOfPasses {
            configImageSize: self.image.len(),
            pConfigImage: self.image.as_ptr(),
            numOfPasses: 0,
        };
        // SAFETY: the image is the one that CUPTI made.
        unsafe { self.cupti.request(asked) }.map(|answer| answer.numOfPasses)
    }

    /// The value of each counter of a group, in one range or sample of a counter data image; NaN
    /// where it has none.
    pub(crate) fn evaluate(&self, data: &[u8], range: usize, group: usize) -> Result<Vec<f64>> {
        let names = &self.name_pointers[self.groups[group].clone()];
        let mut values = vec![f64::NAN; names.len()];
        let asked = layout::Evaluate {
            pHostObject: self.host,
            pCounterDataImage: data.as_ptr(),
            counterDataImageSize: data.len(),
            rangeIndex: range,
            ppMetricNames: names.as_ptr(),
            numMetrics: values.len(),
            pMetricValues: values.as_mut_ptr(),
        };
        // SAFETY: each pointer comes with its length, and outlives the call.
        unsafe { self.cupti.request(asked) }.map(|_| values)
    }
}

impl Drop for Schedule<'_> {
    fn drop(&mut self) {
        // SAFETY: the host object is ours, and is not used again.
        let _ = unsafe { self.cupti.request(layout::HostDeinitialize { pHostObject: self.host }) };
    }
}
