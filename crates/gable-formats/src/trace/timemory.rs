//! Call-tree profiles in timemory's text and JSON, as rocprofiler-systems writes them.

mod component;
mod json;
mod profile;
mod text;

pub use component::{Component, MEMORY_UNITS, TIME_UNITS, Unit};
pub use profile::{Layout, MAX_SEPARATE_CALLS, Profile, Table};
