//! Profiles a program on the CPU, with or without hardware counters.
//!
//! The program runs once, with light probes that count and heavy ones that estimate its traffic in
//! bursts. Or it runs as it is for its times, and then again with probes in every function.
//! [`profile`] does all that, and [`ceilings`] measures the roofs.

mod attribution;
mod borrowing;
mod bursts;
mod calls;
mod ceilings;
mod code;
mod counter;
mod coverage;
mod derivation;
mod duplication;
mod enclosure;
mod error;
mod estimates;
mod events;
mod findings;
mod flow;
mod intervals;
mod kernels;
mod late;
mod load;
mod loops;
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
