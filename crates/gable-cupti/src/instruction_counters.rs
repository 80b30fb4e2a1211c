//! Counts what each instruction does, with code that CUPTI adds to a kernel at its first launch.
//!
//! It counts nothing while kernels are timed.

use std::ffi::CStr;

use crate::code::Values;
use crate::driver::Context;
use crate::layout::{self, SassData, SassValue};
use crate::library::text;
use crate::{Cupti, Result};

/// The counters of one context, which must be current for every call. They stay on until the
/// context ends, because a graph that outlives them runs code that is gone.
pub struct InstructionCounters<'a> {
    cupti: &'a Cupti,
    context: Context,
    /// CUPTI's id and the name of each.
    counters: Vec<(u64, &'a CStr)>,
}

impl<'a> InstructionCounters<'a> {
    /// Turns on those of the named counters that the chip has. A device takes them once, and
    /// `is_first` says whether this is its first context.
    pub fn new(
        cupti: &'a Cupti,
        (context, device): (Context, u32),
        names: &[&'a CStr],
        is_first: bool,
    ) -> Result<Self> {
        let chip = cupti.chip_name(device)?;
        let identified = names.iter().filter_map(|&name| {
            let asked = layout::SassDescribe {
                pChipName: chip.as_ptr(),
                pMetricName: name.as_ptr(),
                ..Default::default()
            };
            // SAFETY: both are C strings.
            Some((unsafe { cupti.request(asked) }.ok()?.metric.metricId, name))
        });
        let counters = Vec::from_iter(identified);
        let for_whole_gpu = |&(id, _)| layout::SassConfig { metricId: id, outputGranularity: 0 };
        let mut configs = Vec::from_iter(counters.iter().map(for_whole_gpu));
        let configure = layout::SassConfigure {
            numOfMetricConfig: configs.len(),
            pConfigs: configs.as_mut_ptr(),
            deviceIndex: device,
        };
        // SAFETY: the list has that length, and the context is alive.
        unsafe {
            if is_first {
                cupti.request(configure)?;
            }
            cupti.request(layout::SassEnable { ctx: context.handle(), enableLazyPatching: 1 })?;
        }
        Ok(Self { cupti, context, counters })
    }

    /// What has been counted since the last call. The context must be idle.
    pub fn take(&mut self) -> Result<Values> {
        let ctx = self.context.handle();
        // SAFETY: the context is alive.
        let sizes =
            unsafe { self.cupti.request(layout::SassGetSizes { ctx, ..Default::default() }) }?;
        let instances = sizes.numOfInstances.max(1);
        let mut cells =
            vec![SassValue::default(); sizes.numOfPatchedInstructionRecords * instances];
        let record = |own: &mut [SassValue]| SassData {
            structSize: size_of::<SassData>(),
            pInstanceValues: own.as_mut_ptr(),
            ..SassData::default()
        };
        let mut records = Vec::from_iter(cells.chunks_mut(instances).map(record));
        let flush = layout::SassFlush {
            ctx,
            numOfPatchedInstructionRecords: records.len(),
            numOfInstances: instances,
            pMetricsData: records.as_mut_ptr(),
        };
        let mut values = Values::default();
        if records.is_empty() {
            return Ok(values);
        }
        // SAFETY: there is room for as many records and values as it states.
        unsafe { self.cupti.request(flush) }?;
        for (record, cells) in records.iter().zip(cells.chunks(instances)) {
            // SAFETY: the name is null or CUPTI's, which lives as long as the module.
            let function = unsafe { text(record.functionName) };
            for cell in cells {
                if let Some((_, name)) = self.counters.iter().find(|(id, _)| *id == cell.metricId) {
                    let place = (record.cubinCrc, function, record.pcOffset.into());
                    values.add(place, &name.to_string_lossy(), cell.value);
                }
            }
        }
        self.cupti.identify_modules(&mut values);
        Ok(values)
    }
}
