//! What a benchmark is, and how it is sized and sampled on either vendor's GPU.

use super::GpuError;
use super::api::{DeviceContext, LaunchArguments, Module};

/// Threads in a block, unless a kernel needs another number.
pub(super) const THREADS: u32 = 256;
/// Bytes that a thread moves with one instruction.
pub(super) const ACCESS_BYTES: u64 = 16;
/// What a block of a sweep reads in each repeat. It fits every L1.
pub(super) const TILE_BYTES: u64 = 4 * ACCESS_BYTES * THREADS as u64;

/// A multiple of any number of blocks that a compute unit holds at once, so no round is part empty.
const BLOCKS_PER_UNIT: u32 = 24;
/// Long beside a launch, and short enough to fit a time slice on a shared GPU.
const SAMPLE_NS: f64 = 1e6;
const SAMPLES: usize = 24;
/// Ends the search for a size, should a clock stand still.
const MOST_REPEATS: u32 = 1 << 20;

/// What a benchmark touches, which decides its grid and the `extent` that its kernel gets.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) enum Shape {
    /// Registers and shared memory only.
    OnChip,
    /// Tiles of a region that stays in a cache. `extent` is its size less a tile, as a mask.
    Sweep { bytes: u64 },
    /// The whole buffer once, as this many arrays. `extent` is the size of each.
    Stream { arrays: u64 },
}

/// One kernel. Of several for one ceiling, the fastest counts.
#[derive(Clone, Debug, Hash)]
pub(super) struct Benchmark {
    /// The column of `roofline.csv`.
    pub ceiling: &'static str,
    pub kernel: String,
    /// Its PTX module, or its line of the HIP source.
    pub source: String,
    pub shape: Shape,
    pub threads: u32,
    /// Bytes or operations of one thread in one repeat.
    pub work: u64,
}

impl Shape {
    /// A sweep that stays in an L2 of this size, even where each half of it keeps its own copy.
    pub fn within_l2(l2_bytes: u64) -> Self {
        Self::Sweep { bytes: 1 << (l2_bytes / 3).max(TILE_BYTES).ilog2() }
    }
}

impl Benchmark {
    /// The rate of each sample, in G/s.
    pub fn sample(
        &self,
        context: &mut DeviceContext<'_>,
        module: Module,
        compute_units: u32,
        buffer_bytes: u64,
    ) -> Result<Vec<f64>, GpuError> {
        let (blocks, extent) = match self.shape {
            Shape::OnChip => (BLOCKS_PER_UNIT * compute_units, 0),
            Shape::Sweep { bytes } => (BLOCKS_PER_UNIT * compute_units, bytes - TILE_BYTES),
            Shape::Stream { arrays } => {
                let block_bytes = ACCESS_BYTES * u64::from(self.threads);
                let blocks = buffer_bytes / arrays / block_bytes;
                (blocks as u32, blocks * block_bytes)
            }
        };
        let mut launch = LaunchArguments {
            kernel: &self.kernel,
            blocks,
            threads: self.threads,
            extent,
            repeats: 1,
        };
        while !matches!(self.shape, Shape::Stream { .. }) && launch.repeats < MOST_REPEATS {
            let ns = context.time(module, &launch, 3)?.into_iter().fold(f64::INFINITY, f64::min);
            let wanted = f64::from(launch.repeats) * (SAMPLE_NS / ns).min(100.0);
            launch.repeats = (wanted.ceil() as u32).clamp(1, MOST_REPEATS);
            if ns > SAMPLE_NS / 2.0 {
                break;
            }
        }
        let threads = f64::from(blocks) * f64::from(self.threads);
        let work = self.work as f64 * threads * f64::from(launch.repeats);
        Ok(context.time(module, &launch, SAMPLES)?.into_iter().map(|ns| work / ns).collect())
    }
}
