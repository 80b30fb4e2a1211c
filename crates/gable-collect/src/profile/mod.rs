//! Profiling: the timeline and the counters of a program's kernels.
//!
//! One driver runs the passes on every GPU, through a vendor's `CounterBackend`. It records the run
//! for times as a trace, chooses the launches from it, and then gives them counters.

pub(crate) mod backend;
pub(crate) mod driver;
mod error;
mod estimate;
mod files;
mod first_run;
mod gaps;
mod identity;
mod job;
mod ledger;
mod mpi;
mod multiplex;
pub(crate) mod pairing;
mod passes;
mod request;
pub mod resume;
pub(crate) mod run;
mod selection;
mod store;
mod tables;
mod timeline_only;

pub use error::{Cause, ProfileError, TimelineOnly};
pub(crate) use files::PC_SAMPLES;
pub use files::{UNFINISHED, is_workload_file};
pub use gable_formats::workload::JoinType;
pub(crate) use identity::modified;
pub use job::{Collected, CounterSource, Job, Step};
pub use mpi::mpi_time;
pub use request::{
    AmdSampling, Counters, Feature, Multiplexing, PcSampling, Plan, Request, SamplingMethod,
    Unsupported,
};
pub use selection::{Choice, NoMatch, Selection, TimedLaunch, Top};
