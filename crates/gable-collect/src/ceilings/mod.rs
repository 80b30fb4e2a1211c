//! Ceilings: the bandwidths and arithmetic rates that a device reaches in our own benchmarks.

mod cache;
mod gpu;

use std::io;
use std::path::Path;

pub use cache::{Cache, Key};
pub use gable_formats::ceiling_table::{Ceiling, FILE_NAME};
use gable_model::{Warning, WarningKind};
pub use gpu::{GpuError, KNOWN_KERNEL, KnownKernel, of_gpu, run_job};

/// A benchmark whose middle sample is below this share of its best did not have the device alone.
const STEADY_SHARE: f64 = 0.75;

/// News for the user.
#[derive(Clone, Copy, Debug)]
pub enum Step<'a> {
    /// Another process is measuring this device, and its result is awaited.
    Waiting,
    /// A benchmark is about to run.
    Measuring {
        /// The ceiling's column name.
        name: &'a str,
        /// Which, from 1.
        number: usize,
        /// How many there are.
        of: usize,
    },
}

/// The ceilings of one device.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Measured {
    /// One that the device cannot have, or that failed, is absent.
    pub ceilings: Vec<Ceiling>,
    /// The ceilings that should have been measured and were not, each with the cause.
    pub failures: Vec<(String, String)>,
    /// Whether an earlier run measured them.
    pub is_cached: bool,
    /// Whether others used the device meanwhile, where that is known. Else their spread has to tell.
    pub was_shared: Option<bool>,
}

impl Measured {
    /// Writes [`FILE_NAME`] into a workload directory, as the row of `device`.
    pub fn write(&self, directory: &Path, device: u32) -> io::Result<()> {
        let mut text = Vec::new();
        gable_formats::ceiling_table::write(&mut text, device, &self.ceilings)?;
        gable_formats::whole_file::write(&directory.join(FILE_NAME), &text)
    }

    /// Why these ceilings are incomplete or in doubt. A result with warnings serves only its own job.
    pub fn warnings(&self) -> Vec<Warning> {
        let by_cause = self.failures.chunk_by(|a, b| a.1 == b.1).map(|failures| {
            let names = Vec::from_iter(failures.iter().map(|(name, _)| name.as_str())).join(", ");
            let message = format!("could not measure {names}: {}", failures[0].1);
            Warning::new(WarningKind::MissingData, message)
        });
        let unsteady = self.ceilings.iter().filter(|it| it.median < STEADY_SHARE * it.best);
        let unsteady = unsteady.filter(|_| self.was_shared.is_none());
        let unsteady = Vec::from_iter(unsteady.map(|it| it.name.as_str())).join(", ");
        let doubt = (!unsteady.is_empty()).then(|| {
            let message = format!(
                "the benchmarks of {unsteady} were unsteady, so those roofs may be too low; is \
                 another program using the device?"
            );
            Warning::new(WarningKind::ImplausibleValue, message)
        });
        let shared = self.was_shared.filter(|was_shared| *was_shared).map(|_| {
            let message = "other programs were using the device, so the roofs may be too low";
            Warning::new(WarningKind::ImplausibleValue, message)
        });
        by_cause.chain(doubt).chain(shared).collect()
    }
}
