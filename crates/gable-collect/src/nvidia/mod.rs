//! Counters from NVIDIA GPUs, sampled by the launcher, and counted by the runtime inside the program.

mod backend;
mod code;
mod error;
mod libraries;
mod machine;

mod packing;
mod plan;
mod questions;
mod run;
mod sampling;
mod waiting;
pub(crate) mod watching;

pub use backend::collect;
pub use code::disassemble;
pub use error::NvidiaError;
pub use libraries::find_cupti;
pub use machine::{Gpu, Machine};
pub use plan::plan_for_architecture;
