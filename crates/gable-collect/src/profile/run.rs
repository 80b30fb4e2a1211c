//! What one run of the program tells of its launches, on any GPU.

use std::collections::BTreeSet;
use std::sync::Arc;

use gable_model::timeline::{Kernel, Symbol};
use gable_model::{LaunchId, Warning};

/// The values of one pass's counters. NaN is unknown.
pub(crate) type Values = Arc<[f64]>;

/// What was counted for one launch.
#[derive(Clone, Debug)]
pub(crate) struct Counts {
    /// Which pass of a multiplexed run they are of; 0 in a rerun.
    pub pass: usize,
    /// A multiplexed run goes through the passes again in each round.
    pub round: u32,
    pub values: Values,
}

/// How many work-items a launch has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Sizes {
    pub grid: u64,
    pub workgroup: u64,
}

/// What a launch was given.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Resources {
    pub shared_bytes: Option<u32>,
    pub scratch_bytes: Option<u32>,
    pub vector_registers: Option<u32>,
    pub accumulation_registers: Option<u32>,
    pub scalar_registers: Option<u32>,
}

impl Resources {
    pub fn of(kernel: &Kernel, symbol: &Symbol) -> Self {
        Self {
            shared_bytes: kernel.shared_bytes,
            scratch_bytes: kernel.scratch_bytes,
            vector_registers: symbol.vector_registers,
            accumulation_registers: symbol.accumulation_registers,
            scalar_registers: symbol.scalar_registers,
        }
    }

    /// Takes from `other` what is not known yet.
    pub fn learn(&mut self, other: Self) {
        *self = Self {
            shared_bytes: self.shared_bytes.or(other.shared_bytes),
            scratch_bytes: self.scratch_bytes.or(other.scratch_bytes),
            vector_registers: self.vector_registers.or(other.vector_registers),
            accumulation_registers: self.accumulation_registers.or(other.accumulation_registers),
            scalar_registers: self.scalar_registers.or(other.scalar_registers),
        };
    }
}

/// One launch of a kernel.
#[derive(Clone, Debug, Default)]
pub(crate) struct Launch {
    /// What the run's timeline calls it.
    pub id: Option<LaunchId>,
    /// The system's id of the thread that made it.
    pub tid: Option<u32>,
    /// Processes are numbered in order of rank, and then of creation.
    pub process: usize,
    /// Threads are numbered in order of creation. A launch that the backend cannot count, such as
    /// a kernel of a CUDA graph, has none, and no `kind`.
    pub thread: Option<usize>,
    /// A hash of its GPU, its kernel and, if the request says so, its shape. It is the same in
    /// every run.
    pub kind: u64,
    /// The number of its GPU, unless gable cannot see that.
    pub gpu: Option<u32>,
    /// What tells its code from other code.
    pub symbol: Arc<str>,
    /// As users see it.
    pub name: Arc<str>,
    /// A hash of all that is known of its size.
    pub shape: u64,
    pub sizes: Option<Sizes>,
    pub resources: Resources,
    /// Whether the range that the request names was open.
    pub in_range: bool,
    /// Whether one call launched it together with others.
    pub in_graph: bool,
    /// Whether it waits for other work, or runs beside some that does, and so cannot run alone.
    pub waits: bool,
    /// How many launches like it came between windows, and have no record of their own.
    pub unrecorded: u64,
    pub stream: u64,
    pub span_ns: Option<(u64, u64)>,
    pub counts: Option<Counts>,
    /// The values of [`Run::sampled_columns`], if samples have settled launches like it.
    pub sampled: Option<Values>,
}

impl Launch {
    pub fn duration_ns(&self) -> Option<u64> {
        self.span_ns.map(|(start, end)| end.saturating_sub(start))
    }

    /// The time of all the launches that it stands for.
    pub fn total_ns(&self) -> Option<u64> {
        self.duration_ns().map(|ns| ns.saturating_mul(self.unrecorded.saturating_add(1)))
    }
}

/// One run of the program.
#[derive(Debug, Default)]
pub(crate) struct Run {
    /// One process after another, each in the order of its calls.
    pub launches: Vec<Launch>,
    /// For each process that ran kernels, how many of its threads launched some.
    pub threads: Vec<usize>,
    /// Why the vendor's tool refused to time or to count, each with its fix where one is known.
    pub refusals: BTreeSet<String>,
    /// Whether they hold only for its own counters, so that other passes may still count.
    pub has_own_refusal: bool,
    /// The one of `refusals` which says that a process found the counters in use.
    pub busy: Option<String>,
    /// The kinds of launch that were found to wait.
    pub waiting: BTreeSet<u64>,
    /// Whether one of them was being counted, and did not end.
    pub has_stalled: bool,
    pub sampled_columns: Vec<String>,
    /// Why the GPU could not always be sampled.
    pub unsampled: Option<String>,
    /// What was lost or damaged.
    pub warnings: Vec<Warning>,
}

impl Run {
    pub fn counted_any(&self) -> bool {
        self.launches.iter().any(|launch| launch.counts.is_some())
    }

    /// Why nothing was counted, if nothing was and there is a reason.
    pub fn refusal(&self) -> Option<&String> {
        self.refusals.first().filter(|_| !self.counted_any())
    }
}

/// A hash that is the same in every run.
pub(crate) fn fingerprint(of: impl std::hash::Hash) -> u64 {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    BuildHasherDefault::<DefaultHasher>::new().hash_one(of)
}
