//! The verbs that read traces, and the `rocpd` name.

pub mod convert;
mod input;
pub mod query;
pub mod report;
pub mod rocpd;
mod rocpd_summary;
mod workloads;
