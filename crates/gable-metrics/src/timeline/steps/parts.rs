//! The parts into which a step's time is divided.

use std::ops::{Index, IndexMut};

/// What some of a step's time went to. Where there is a GPU, the parts of the host have only the
/// time in which the GPU was idle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Part {
    /// Waiting for a batch.
    DataLoader,
    /// Compiling a model or a kernel.
    Compilation,
    /// Collecting Python's garbage.
    GarbageCollection,
    /// Calls that allocate or free a GPU's memory.
    Allocation,
    /// Other work of the host: a millisecond or more at a time or, with no GPU, all outside operators.
    Host,
    /// The short gaps between launches.
    Launching,
    /// Waiting for the GPU, and then catching up with launches that could have been made meanwhile.
    Synchronization,
    /// Copies from pageable memory, and catching up after them.
    PageableCopies,
    /// Other copies and fills that no kernel hides.
    Copies,
    /// With no GPU, the framework's operators.
    Operators,
    /// Kernels that compute.
    Kernels,
    /// Kernels that communicate, while none computes.
    Communication,
    /// gable's own.
    Gable,
}

impl Part {
    /// In the order in which they are shown.
    pub const ALL: [Self; 13] = [
        Self::DataLoader,
        Self::Compilation,
        Self::GarbageCollection,
        Self::Allocation,
        Self::Host,
        Self::Launching,
        Self::Synchronization,
        Self::PageableCopies,
        Self::Copies,
        Self::Operators,
        Self::Kernels,
        Self::Communication,
        Self::Gable,
    ];

    /// What scripts know it by.
    pub fn key(self) -> &'static str {
        match self {
            Self::DataLoader => "data_loader",
            Self::Compilation => "compilation",
            Self::GarbageCollection => "garbage_collection",
            Self::Allocation => "allocation",
            Self::Host => "host",
            Self::Launching => "launching",
            Self::Synchronization => "synchronization",
            Self::PageableCopies => "pageable_copies",
            Self::Copies => "copies",
            Self::Operators => "operators",
            Self::Kernels => "kernels",
            Self::Communication => "communication",
            Self::Gable => "gable",
        }
    }
}

/// The nanoseconds of each [`Part`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Parts([u64; Part::ALL.len()]);

impl Index<Part> for Parts {
    type Output = u64;

    fn index(&self, part: Part) -> &u64 {
        &self.0[part as usize]
    }
}

impl IndexMut<Part> for Parts {
    fn index_mut(&mut self, part: Part) -> &mut u64 {
        &mut self.0[part as usize]
    }
}

impl Parts {
    /// Their sum.
    pub fn total_ns(&self) -> u64 {
        self.0.iter().fold(0, |total, &ns| total.saturating_add(ns))
    }

    /// Nothing, of none.
    pub(super) fn mean(all: impl Iterator<Item = Self> + Clone) -> Self {
        let count = all.clone().count().max(1) as u128;
        let sum = |part: Part| all.clone().map(|parts| u128::from(parts[part])).sum::<u128>();
        Self(Part::ALL.map(|part| (sum(part) / count) as u64))
    }

    /// Takes as much of the host's time for recording as has left the GPU idle.
    pub(super) fn charge_to_gable(&mut self, mut ns: u64) {
        for part in [Part::Launching, Part::Host] {
            let given_ns = ns.min(self[part]);
            self[part] -= given_ns;
            self[Part::Gable] += given_ns;
            ns -= given_ns;
        }
    }

    /// The same, made to add up to a step that ran without the cost of recording. That cost is the
    /// host's, so its parts give way first.
    pub(super) fn fitted_to(mut self, duration_ns: u64) -> Self {
        use Part::{Gable, Host, Launching, Synchronization};
        self[Gable] = 0;
        let mut excess_ns = self.total_ns().saturating_sub(duration_ns);
        for part in [Launching, Host, Synchronization].into_iter().chain(Part::ALL) {
            let given_ns = excess_ns.min(self[part]);
            self[part] -= given_ns;
            excess_ns -= given_ns;
        }
        self[Host] += duration_ns - self.total_ns();
        self
    }
}
