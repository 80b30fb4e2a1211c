//! Trace files: rocprofv3's CSV, JSON and rocpd, Perfetto's protobuf, and those of other profilers.
//!
//! [`Trace::open`] gives a [`Source`](gable_model::timeline::Source) for each process that it
//! finds, and [`write`] takes them.

mod callers;
mod clocks;
mod complete;
mod csv;
mod error;
mod export;
mod foreign;
mod json;
mod launch_regions;
mod legacy;
mod names;
mod open;
mod otf2;
mod parquet;
mod perfetto;
mod profile;
pub mod raw;
mod rework;
mod rocpd;
mod select;
mod sources;
mod stacks;
pub mod timemory;
mod totals;
mod untrue_times;
mod vocabulary;
mod write;

#[cfg(test)]
mod tests;

pub use callers::{Caller, CallerKind};
pub use error::TraceError;
pub use export::{check_free, is_trace_file, write};
use names::base_name;
pub(crate) use profile::{lost_counters, timeline_of};
pub use rocpd::{Database, Query, QueryError};
pub use select::{KernelNames, Moment, Window};
pub use sources::{Timings, Trace};
pub use totals::Totals;
pub use vocabulary::Section;
pub use write::{AgentNumbering, CsvLayout, Format, WriteOptions, Written};
