//! The files that gable reads and writes, one module per format.

pub mod analysis_database;
pub mod ceiling_table;
pub mod code;
pub mod counter_table;
mod delimited;
mod export_tool;
mod json_walk;
pub mod manifest;
mod recording;
mod sqlite;
pub mod trace;
pub mod whole_file;
pub mod workload;

pub use recording::{Counters, Recording, RecordingError};
