//! Trace files: rocprofv3's CSV, JSON and rocpd, Perfetto's protobuf, and those of rocprof v1.
//!
//! [`write`] takes [`Source`](gable_model::timeline::Source)s, one for each process.

#![expect(dead_code, reason = "the readers share these modules")]

mod csv;
mod error;
mod json;
mod names;
mod perfetto;
mod rocpd;
mod staged;
mod totals;
mod vocabulary;
mod write;

pub use error::TraceError;
pub use names::base_name;
pub use totals::Totals;
pub use vocabulary::Section;
pub use write::{AgentNumbering, CsvLayout, Format, WriteOptions, Written, check_free, write};
