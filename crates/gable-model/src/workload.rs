//! A counter recording, opened but not yet read.

use std::collections::{BTreeMap, HashMap};

use crate::job::Ranks;
use crate::{Batch, Ceilings, Device, Warning};

/// Why a scan stopped. The message names the file, the cause and the fix.
pub type ScanError = Box<dyn std::error::Error + Send + Sync>;

/// Receives each batch of a scan, on any thread.
pub type BatchVisitor<'a> = &'a (dyn Fn(&Batch) + Sync);

/// The dispatches of a recording, with its passes joined. They may not fit in memory.
pub trait DispatchSource: Send + Sync {
    /// The columns that the recording has: those of [`crate::column`], and its counters.
    fn columns(&self) -> &[String];

    /// Reads every dispatch once. Column `i` of each batch is `self.columns()[wanted[i]]`.
    ///
    /// Batches are visited in parallel, roughly in order. Where they are cut depends on the
    /// recording alone, so that sums come out the same on every run. Returns what was found
    /// wrong on the way. A source can be scanned any number of times.
    fn scan(&self, wanted: &[usize], visit: BatchVisitor<'_>) -> Result<Vec<Warning>, ScanError>;

    /// How much of the current scan is done, from 0 to 1, for a progress bar on another thread.
    fn progress(&self) -> f64;

    /// When dispatches started in the leading pass, by their id and GPU, as far as that is known.
    fn starts_ns(&self) -> HashMap<(u64, u64), u64> {
        HashMap::new()
    }
}

/// Where in the source each kernel does things: by kernel, and then by topic, a text such as
/// `solver.c:42`. The topic [`MOST_TIME`] is where its time goes; rules name the others.
pub type Places = BTreeMap<String, BTreeMap<String, String>>;

/// The topic of a kernel's hottest line.
pub const MOST_TIME: &str = "time";
/// What follows the name of a function that stands for a place.
pub const WITHOUT_LINES: &str = " (built without -g, so it has no lines)";

/// One profiled run of a program.
pub struct Workload {
    /// What it ran on.
    pub device: Device,
    /// Peaks measured on that device; empty if none were.
    pub ceilings: Ceilings,
    /// Facts about the run and its machine, as names and text in the order to show them.
    pub details: Vec<(String, String)>,
    /// The panels that counters were collected for, as ids or aliases; empty for all.
    pub recorded_blocks: Vec<String>,
    /// Its kernels' lines of source, as far as they are known.
    pub places: Places,
    /// What was found wrong or repaired while opening it.
    pub warnings: Vec<Warning>,
    /// The ranks that it pools, if it is a whole job.
    pub ranks: Option<Ranks>,
    /// The dispatches.
    pub source: Box<dyn DispatchSource>,
}
