//! The names of the ROCm tools that gable replaces.
//!
//! Each reads its tool's flags and variables, and ends in the settings that a verb of gable's own
//! would give. Nothing outside this folder knows which name was used.

#[cfg(test)]
mod gaps;
mod refusals;
mod rocpd;
mod rocprof_compute;
mod rocprof_sys;
mod rocprofv3;
pub mod shims;
mod tools;

pub use refusals::refusal;
pub use tools::tool_named;
