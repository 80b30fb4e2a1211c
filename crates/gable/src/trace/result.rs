//! What came of a trace.

use std::path::PathBuf;

use anyhow::Context;
use gable_collect::launch::Outcome;
use gable_formats::trace::Totals;
pub use gable_formats::trace::raw::ProbeCost;

use crate::error::Result;
use crate::recording::Recording;

/// A run that has ended.
pub struct Traced {
    /// How the program ended.
    pub outcome: Outcome,
    /// What was saved; nothing for a rank that the settings leave out.
    pub saved: Option<Saved>,
    /// What its probes cost, if it had any.
    pub probe_cost: Option<ProbeCost>,
}

impl Traced {
    /// Opens the recording.
    pub fn open(&self) -> Result<Recording> {
        Recording::open(&self.saved.as_ref().context("this rank was not traced")?.path)
    }
}

/// Where a trace is, and what is there.
pub struct Saved {
    /// Its one file, or its directory.
    pub path: PathBuf,
    /// What holds the traces of all ranks, if this is one of several.
    pub job_directory: Option<PathBuf>,
    /// What is there.
    pub contents: Contents,
}

/// What was saved, by the [`Output`](super::Output) that was asked for.
pub enum Contents {
    /// The recording as the runtime left it.
    Raw,
    /// Files for each process.
    Files {
        /// How many events they hold.
        events: u64,
        /// Of how many processes.
        processes: usize,
        /// If the settings ask for one.
        summary: Option<Summary>,
    },
    /// Call-tree profiles and timelines, under timemory's names.
    Timemory {
        /// How many files.
        files: usize,
    },
}

/// The times of all processes together, by name.
pub struct Summary {
    /// The times.
    pub totals: Totals,
    /// What the names of the first process's files begin with.
    pub prefix: PathBuf,
}
