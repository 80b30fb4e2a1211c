//! rocprofv3's CSV files: one for each section, and their statistics.

mod columns;
mod files;
mod gather;
mod read;
mod scientific;
mod statistics;
mod write;

pub(super) use files::CsvFile;
pub(super) use gather::sources;
pub(super) use statistics::{statistics_names, write_statistics};
pub(super) use write::{CsvWriter, trace_names};
