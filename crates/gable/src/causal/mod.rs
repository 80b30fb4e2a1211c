//! Causal profiling: finding out by experiment what making a function or a line faster would gain.

mod files;
mod predictions;

pub use gable_collect::causal::{Choice, Run, Schedule, Scope, Unit, run};
pub use gable_wire::causal::MAX_POINTS;

pub use files::Files;
pub use predictions::Predictions;
