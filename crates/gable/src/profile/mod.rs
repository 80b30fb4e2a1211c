//! Counting what each kernel of a program does, on its GPU or on the CPU.

mod attach;
mod backend;
mod ceilings;
mod counters;
mod cpu;
mod device;
mod directory;
mod pictures;
mod rank;
mod record;
mod sets;
mod settings;
mod timeline_only;

pub use gable_collect::ceilings::Ceiling;
pub use gable_collect::profile::{
    AmdSampling, JoinType, Multiplexing, PcSampling, Plan, SamplingMethod, Selection, Top,
};
pub use gable_cpu::Kernels as CpuKernels;

pub use attach::{Attached, attach};
pub(crate) use backend::Backend;
pub use ceilings::{DeviceCeilings, measure_ceilings};
pub use counters::{CounterChoice, HARDWARE_BLOCKS, check_amd_counters};
pub use device::{DeviceChoice, likely_architecture};
pub use directory::{Destination, DeviceNaming};
pub(crate) use record::forward;
pub use record::{Profiled, plan, record};
pub use sets::{list as set_list, names as set_names};
pub use settings::{CeilingChoice, Drawing, Settings};
