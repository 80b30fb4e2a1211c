//! How often NVIDIA's sampler of program counters looks at each multiprocessor.

use crate::Field;

/// Of all the multiprocessors of the largest GPU together.
const CYCLES_IN_NS: u64 = 500;
/// A launch needs this many nanoseconds for each cycle of the period, which is some 32 samples of each
/// multiprocessor. With 17 samples, a line's share was 6 points off.
const LEAST_NS_IN_CYCLE: u64 = 16;

/// The time between two samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PcPeriod {
    /// The period is 2 to this power of cycles.
    pub power: u32,
}

impl PcPeriod {
    /// At twice this rate, CUPTI cannot keep up with a busy H100.
    pub const USUAL: Self = Self { power: 14 };

    fn within_limits(power: u32) -> Self {
        Self { power: power.clamp(8, 20) }
    }

    /// The shortest at which kernels that take `ns` give no more than so many `samples`.
    pub fn fitting(ns: u64, samples: u64) -> Self {
        let cycles = ns.saturating_mul(CYCLES_IN_NS).div_ceil(samples);
        Self::within_limits(cycles.next_power_of_two().ilog2())
    }

    /// The longest that leaves no bias in the samples of a launch of `ns`.
    pub fn ample_for(ns: u64) -> Self {
        Self::within_limits((ns / LEAST_NS_IN_CYCLE / 4).max(1).ilog2())
    }

    /// The one to try after a buffer was full.
    pub fn slower(self) -> Self {
        Self::within_limits(self.power + 2)
    }

    /// The time of kernels that gives no more than so many `samples`.
    pub fn ns_for(self, samples: u64) -> u64 {
        (samples << self.power) / CYCLES_IN_NS
    }

    /// Whether the bias in the samples of a launch of `ns` is small.
    pub fn suits(self, ns: u64) -> bool {
        ns >= LEAST_NS_IN_CYCLE << self.power
    }
}

impl Field for PcPeriod {
    fn size(&self) -> usize {
        self.power.size()
    }

    fn encode(&self, bytes: &mut &mut [u8]) {
        self.power.encode(bytes);
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        u32::decode(bytes).map(Self::within_limits)
    }
}
