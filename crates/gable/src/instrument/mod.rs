//! Timing every call of functions and loops, with probes that go into a copy of a file or into a
//! program as it starts.

mod launch;
mod planner;
mod rewrite;
mod settings;

pub use gable_collect::instrument::{
    Candidate, Decision, Labels, Patterns, Plan, Rules, Size, Spelling,
};

pub use launch::{record, simulate};
pub use rewrite::{Rewrite, Rewritten, rewrite};
pub use settings::Settings;
