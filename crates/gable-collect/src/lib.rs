//! Launches programs under gable's runtime and gathers what they record.

pub mod amd;
pub mod causal;
pub mod ceilings;
mod installations;
pub mod instrument;
pub mod launch;
pub mod linkage;
pub mod nvidia;
pub mod output_directory;
pub mod patching;
pub mod profile;

mod rocprofv3;
pub mod runtime;
pub mod sampling;
pub mod session;

mod signals;
pub mod trace;
