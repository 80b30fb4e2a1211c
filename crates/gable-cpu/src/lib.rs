//! Profiles a program on the CPU, with or without hardware counters.
//!
//! The program runs as it is for its times, and then with probes woven into every function, for
//! exact counts and for an estimate of its traffic. One that can run only once has light probes, and
//! heavy ones in bursts. [`profile`] does all that, and [`ceilings`]
//! measures the roofs.

mod attribution;
mod bursts;
mod calls;
mod ceilings;
mod counter;
mod duplication;
mod enclosure;
mod error;
mod events;
mod findings;
mod intervals;
mod kernels;
mod libraries;
mod machine;
mod meanings;
mod origin;
mod pass;
mod places;
mod plan;
mod probes;
mod profiler;
mod pruning;
mod rows;
mod runner;
mod samples;
mod slots;
mod switch;
mod table;
mod tally;
mod work;
mod workload;

pub use ceilings::ceilings;
pub use error::CpuError;
pub use kernels::Kernels;
pub use machine::{ARCH, Machine};
pub use profiler::{Settings, Step, passes, profile};
pub use workload::Profile;
