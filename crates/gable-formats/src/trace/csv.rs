//! rocprofv3's CSV files: one for each section, and their statistics.

mod line;
mod statistics;
mod write;

pub(super) use statistics::{statistics_names, write_statistics};
pub(super) use write::{CsvWriter, trace_names};
