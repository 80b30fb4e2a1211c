//! The sampler of program counters, which finds where the warps of one context are, and why they wait.
//!
//! What an H100 has shown, and NVIDIA does not document:
//!
//! - Enabling it takes nothing of the GPU. The first start takes the counters, until it is dropped.
//! - Starting it makes later kernels wait for earlier ones, and dropping it waits for all.
//! - Starting or stopping it while another thread launches or fills deadlocks: see
//!   [`Cupti::shut_gate`].
//! - A kernel whose first graph is first launched while none is enabled never gets samples.
//! - The timing of kernels can be turned off while it is enabled, but not on.
//! - The first samples of a launch favour its oldest warps, so a short launch needs a short period.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};

use crate::code::Values;
use crate::driver::Context;
use crate::layout::{self, PcData, PcSamples, StallCount};
use crate::library::text;
use crate::{Cupti, Result};

/// How often CUPTI's thread empties the hardware's buffer.
const DRAIN_INTERVAL_MS: u64 = 10;
const INSTRUCTIONS_AT_ONCE: usize = 1024;
const NAME_BYTES: usize = layout::CUPTI_STALL_REASON_STRING_SIZE as usize;

const REASON_PREFIX: &str = "smsp__pcsamp_warps_issue_stalled_";
/// Each reason comes again with this ending, for a part of the same samples.
const SUBSET_SUFFIX: &str = "_not_issued";

/// The sampler of one context, which must be current for every call.
pub struct PcSampler<'a> {
    cupti: &'a Cupti,
    context: Context,
    /// CUPTI writes into this until it is disabled.
    lent: Option<Box<Buffer>>,
}

// SAFETY: the buffer belongs to the sampler, and the sampler to a context and not to a thread.
unsafe impl Send for PcSampler<'_> {}

/// Room for the samples of some instructions.
struct Buffer {
    header: PcSamples,
    instructions: Vec<PcData>,
    _counts: Vec<StallCount>,
}

impl Buffer {
    fn new(reasons: usize) -> Box<Self> {
        let mut counts = vec![StallCount::default(); INSTRUCTIONS_AT_ONCE * reasons.max(1)];
        let instruction = |own: &mut [StallCount]| PcData {
            size: size_of::<PcData>(),
            stallReason: own.as_mut_ptr(),
            ..PcData::default()
        };
        let mut instructions = Vec::from_iter(counts.chunks_mut(reasons.max(1)).map(instruction));
        let header = PcSamples {
            size: size_of::<PcSamples>(),
            collectNumPcs: instructions.len(),
            pPcData: instructions.as_mut_ptr(),
            ..PcSamples::default()
        };
        Box::new(Self { header, instructions, _counts: counts })
    }
}

impl Cupti {
    /// Whether this library can sample program counters.
    pub fn has_pc_sampler(&self) -> bool {
        self.library.symbol(<layout::PcEnable as layout::Call>::FUNCTION).is_ok()
    }
}

impl<'a> PcSampler<'a> {
    /// Enables it. The first in a process takes 0.1 s.
    pub fn new(cupti: &'a Cupti, context: Context) -> Result<Self> {
        cupti.load_counter_libraries();
        // SAFETY: the context is alive.
        unsafe { cupti.request(layout::PcEnable { ctx: context.handle() }) }?;
        Ok(Self { cupti, context, lent: None })
    }

    /// Without this, the next launch would start it. Each multiprocessor is to be sampled every
    /// 2^`period` cycles. A sample takes 8 bytes of the buffer, and each megabyte of that makes the
    /// start half a millisecond longer.
    pub fn configure(&mut self, period: u32, buffer_bytes: u64) -> Result<()> {
        let lent = Buffer::new(self.reasons()?.len());
        let address = (&raw mut self.lent.insert(lent).header).expose_provenance() as u64;
        let mut attributes = [
            (layout::CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD, period.into()),
            (layout::CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_HARDWARE_BUFFER_SIZE, buffer_bytes),
            (layout::CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_ENABLE_START_STOP_CONTROL, 1),
            (layout::CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER, address),
            (
                layout::CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_WORKER_THREAD_PERIODIC_SLEEP_SPAN,
                DRAIN_INTERVAL_MS,
            ),
        ]
        .map(|(kind, value)| layout::PcAttribute {
            attributeType: kind,
            attributeStatus: 0,
            attributeData: [value, 0, 0],
        });
        let configure = layout::PcConfigure {
            ctx: self.context.handle(),
            numAttributes: attributes.len(),
            pPCSamplingConfigurationInfo: attributes.as_mut_ptr(),
        };
        // SAFETY: the buffer outlives the enabling, and the attributes are read during the call.
        unsafe { self.cupti.request(configure) }.map(drop)
    }

    /// Takes the counters, in about 80 ms, and samples from now on. The context must be idle.
    pub fn start(&mut self) -> Result<()> {
        // SAFETY: the context is alive.
        unsafe { self.cupti.request(layout::PcStart { ctx: self.context.handle() }) }.map(drop)
    }

    /// Gives the samples by reason, or `None` if the buffer was full, which loses them all. The
    /// context must be idle.
    pub fn stop(&mut self) -> Result<Option<Values>> {
        let ctx = self.context.handle();
        // SAFETY: the context is alive.
        unsafe { self.cupti.request(layout::PcStop { ctx }) }?;
        let reasons = self.reasons()?;
        let mut buffer = Buffer::new(reasons.len());
        let mut values = Values::default();
        loop {
            let asked = layout::PcGetData { ctx, pcSamplingData: (&raw mut buffer.header).cast() };
            // SAFETY: the buffer has the room that its header states, with every reason for each.
            match unsafe { self.cupti.request(asked) } {
                Err(error) if error.code == layout::CUPTI_ERROR_OUT_OF_MEMORY => return Ok(None),
                result => result?,
            };
            let PcSamples { totalNumPcs: filled, remainingNumPcs: remaining, .. } = buffer.header;
            values.unplaced += buffer.header.nonUsrKernelsTotalSamples;
            if filled == 0 && remaining == 0 {
                return Ok(Some(values));
            }
            for data in buffer.instructions.iter().take(filled) {
                let length = data.stallReasonCount.min(reasons.len());
                // SAFETY: CUPTI has filled that many counts, and its names are never freed.
                let (counts, function) = unsafe {
                    (std::slice::from_raw_parts(data.stallReason, length), text(data.functionName))
                };
                for count in counts {
                    let name = reasons.get(&count.pcSamplingStallReasonIndex);
                    let reason = name.and_then(|name| name.strip_prefix(REASON_PREFIX));
                    if let Some(reason) = reason.filter(|it| !it.ends_with(SUBSET_SUFFIX)) {
                        let place = (data.cubinCrc as u32, function, data.pcOffset);
                        values.add(place, reason, count.samples.into());
                    }
                }
            }
        }
    }

    /// By CUPTI's index.
    fn reasons(&self) -> Result<BTreeMap<u32, String>> {
        let ctx = self.context.handle();
        let mut count = 0;
        // SAFETY: the pointer is to a local.
        unsafe { self.cupti.request(layout::PcCountReasons { ctx, numStallReasons: &mut count }) }?;
        let mut indices = vec![0; count];
        let mut names = vec![[0_u8; NAME_BYTES]; count];
        let mut pointers =
            Vec::from_iter(names.iter_mut().map(|it| it.as_mut_ptr().cast::<c_char>()));
        let asked = layout::PcListReasons {
            ctx,
            numStallReasons: count,
            stallReasonIndex: indices.as_mut_ptr(),
            stallReasons: pointers.as_mut_ptr(),
        };
        // SAFETY: there is room for `count` indices, and for as many names of the size CUPTI states.
        unsafe { self.cupti.request(asked) }?;
        let name = |bytes: &[u8; NAME_BYTES]| {
            CStr::from_bytes_until_nul(bytes).unwrap_or_default().to_string_lossy().into_owned()
        };
        Ok(indices.into_iter().zip(names.iter().map(name)).collect())
    }
}

impl Drop for PcSampler<'_> {
    fn drop(&mut self) {
        // SAFETY: it is enabled, and the buffer is dropped only after this.
        let _ = unsafe { self.cupti.request(layout::PcDisable { ctx: self.context.handle() }) };
    }
}
