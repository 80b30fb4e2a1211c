//! Counters from NVIDIA GPUs, through the CUPTI that gable's runtime loads inside the program.

mod backend;
mod error;
mod libraries;
mod machine;
mod names;
mod packing;
mod plan;
mod run;

pub use backend::collect;
pub use error::NvidiaError;
pub use libraries::find_cupti;
pub use machine::{Gpu, Machine};
pub use plan::plan_for_architecture;
