//! Launches programs under gable's runtime and gathers what they record.

pub mod amd;
pub mod ceilings;
pub mod instrument;
pub mod launch;
pub mod nvidia;
pub mod output_directory;
pub mod patching;
pub mod profile;
pub mod rerun;
pub mod runtime;
pub mod sampling;
mod signals;
pub mod trace;
