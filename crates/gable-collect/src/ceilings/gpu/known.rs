//! The kernel with which `gable doctor` checks the counts.

/// A kernel whose work follows from its source, to check a profiler's counts against.
#[derive(Clone, Copy, Debug)]
pub struct KnownKernel {
    /// Its name.
    pub name: &'static str,
    /// Work-items in its one launch.
    pub work_items: u64,
    /// Its floating-point operations, exactly. They are FP64, which no compiler packs.
    pub flops: u64,
    /// Bytes that it reads and writes. DRAM sees up to an L2 less, as the last writes stay there.
    pub bytes: u64,
}

/// Each work-item reads a double, applies eight multiply-adds, and writes it to another array.
pub const KNOWN_KERNEL: KnownKernel =
    KnownKernel { name: "gable_known", work_items: 1 << 26, flops: 16 << 26, bytes: 16 << 26 };
