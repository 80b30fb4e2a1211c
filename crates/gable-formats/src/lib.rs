//! The files that gable reads and writes, one module per format.

pub mod analysis_database;
pub mod ceiling_table;
pub mod counter_table;
pub mod delimited;
pub mod manifest;
pub mod trace;
pub mod workload;
