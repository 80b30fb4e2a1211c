//! Choosing the device to profile on.

use gable_collect::launch::Program;
use gable_collect::nvidia::{self, NvidiaError};
use gable_collect::{amd, linkage};
use gable_cpu::Kernels;

use super::backend::Backend;
use crate::error::Result;
use crate::progress::Progress;

/// What to profile on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeviceChoice {
    /// The GPUs or, if there is none or the program's files show that it uses none, the CPU. If only
    /// its run shows that, the recording has just the timeline, unless the program may run again.
    #[default]
    Automatic,
    /// The GPUs. It is an error if the program uses none.
    AllGpus,
    /// The GPU with this number.
    Gpu(u32),
    /// The CPU, with these for its kernels.
    Cpu(Kernels),
}

impl DeviceChoice {
    /// The GPU that it names.
    pub fn gpu(self) -> Option<u32> {
        match self {
            Self::Gpu(number) => Some(number),
            Self::Automatic | Self::AllGpus | Self::Cpu(_) => None,
        }
    }

    /// `program` is the one to be profiled, if any.
    pub(super) fn backend(self, program: Option<&Program>, progress: &Progress) -> Result<Backend> {
        match self {
            Self::Cpu(kernels) => Backend::cpu(kernels),
            Self::AllGpus => Backend::find(),
            Self::Gpu(number) => {
                let backend = Backend::find()?;
                backend.check_number(number)?;
                Ok(backend)
            }
            Self::Automatic => {
                let found = Backend::find().and_then(|gpus| match program {
                    Some(program) => for_program(gpus, program, progress),
                    None => Ok(gpus),
                });
                found.or_else(|error| {
                    // A machine with a driver was most likely meant to have a GPU.
                    let has_driver = amd::Machine::find().is_some()
                        || !matches!(nvidia::Machine::find(), Err(NvidiaError::NoDriver(_)));
                    if has_driver {
                        progress.status(format!(
                            "note: no GPU can be profiled, so the CPU is: {error}"
                        ));
                    }
                    Backend::cpu(Kernels::Regions)
                })
            }
        }
    }
}

/// The GPUs, unless the program cannot use them. That must be known now, since it runs only once.
fn for_program(gpus: Backend, program: &Program, progress: &Progress) -> Result<Backend> {
    // A processor that cannot be profiled still gets its timeline from the GPUs' backend.
    if linkage::stays_on_cpu(program)
        && let Ok(cpu) = Backend::cpu(Kernels::Regions)
    {
        progress.status("note: the program has no code for a GPU, so the CPU is profiled");
        return Ok(cpu);
    }
    gpus.with_tools(program)
}

/// The architecture of the device that a program would be profiled on here, such as `sm_90`.
pub fn likely_architecture(device: DeviceChoice, progress: &Progress) -> Option<String> {
    let backend = device.backend(None, progress).ok()?;
    let (_, device) = backend.likely(device.gpu())?;
    Some(device.arch.clone())
}
