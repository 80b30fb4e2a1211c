//! Counters from AMD GPUs, through the `rocprofv3` that ROCm installed.

mod backend;
mod communication;
mod error;
mod filter;
mod hardware;
mod machine;
mod patience;
mod pc_sampling;
mod plan;
mod rotation;
mod run;
mod sysinfo;
mod table;
mod telling;
mod tool;

pub use backend::collect;
pub use error::AmdError;
pub use hardware::Hardware;
pub use machine::{Gpu, Machine, check_access, hip_ordinal};
pub use table::CounterTable;
