//! The kinds of device that can be profiled.

use anyhow::{Context, bail};
use gable_collect::amd;
use gable_collect::ceilings::{self, Cache, Measured, Step};
use gable_collect::launch::Program;
use gable_collect::nvidia::{self, find_cupti};
use gable_collect::profile::{Collected, Counters, Job, Plan};
use gable_model::Device;
use gable_wire::job;

use super::cpu;

pub enum Backend {
    Nvidia(nvidia::Machine),
    Amd(amd::Machine),
    Cpu(gable_cpu::Machine, Device, gable_cpu::Kernels),
}

/// The passes that `counters` take on an architecture, which need not be here.
pub fn plan(arch: &str, counters: &Counters) -> anyhow::Result<Plan> {
    match arch {
        gable_cpu::ARCH | "cpu" => Ok(cpu::plan(counters)),
        _ if arch.starts_with("gfx") => Ok(amd::Hardware::of(arch)?.plan(counters)),
        _ => Ok(nvidia::plan_for_architecture(arch, counters)?),
    }
}

impl Backend {
    /// The GPUs of this machine. Beside an NVIDIA card, AMD's is most often the processor's own.
    pub fn find() -> anyhow::Result<Self> {
        match nvidia::Machine::find() {
            Ok(machine) => Ok(Self::Nvidia(machine)),
            Err(error) => amd::Machine::find().map(Self::Amd).with_context(|| {
                format!("no AMD GPU: the amdgpu driver shows none in /dev/kfd; and {error}")
            }),
        }
    }

    pub fn cpu(kernels: gable_cpu::Kernels) -> anyhow::Result<Self> {
        let mut machine = gable_cpu::Machine::find()?;
        if job::rank_among_peers().is_some() {
            machine = machine.shared_by(job::ranks_here().unwrap_or(1))?;
        }
        let device = machine.device();
        Ok(Self::Cpu(machine, device, kernels))
    }

    /// Itself, if its vendor's tools are installed. A laptop often has a GPU and none of those.
    pub fn with_tools(self, program: &Program) -> anyhow::Result<Self> {
        match &self {
            Self::Nvidia(machine) => {
                drop(find_cupti(machine.cuda_version.0, Some(program.path()))?)
            }
            Self::Amd(machine) => drop(machine.check_tool()?),
            Self::Cpu(..) => {}
        }
        Ok(self)
    }

    /// By number. Empty if they are only known once the program has run.
    pub fn devices(&self) -> Vec<&Device> {
        match self {
            Self::Nvidia(machine) => machine.gpus.iter().map(|gpu| &gpu.device).collect(),
            Self::Amd(machine) => machine.gpus.iter().map(|gpu| &gpu.device).collect(),
            Self::Cpu(_, device, _) => vec![device],
        }
    }

    /// The device that is `named`, or else the one that a program would take, with its number.
    pub fn likely(&self, named: Option<u32>) -> Option<(u32, &Device)> {
        let number = match self {
            Self::Nvidia(_) | Self::Cpu(..) => named.unwrap_or(0),
            Self::Amd(machine) => machine.likely_gpu(named)?.ordinal,
        };
        Some((number, *self.devices().get(number as usize)?))
    }

    /// Refuses a number that no device has.
    pub fn check_number(&self, number: u32) -> anyhow::Result<()> {
        let devices = self.devices();
        if !devices.is_empty() && number as usize >= devices.len() {
            let listed = devices.iter().enumerate().map(|(at, it)| format!("{at} ({})", it.model));
            bail!(
                "--device: there is no GPU {number}; there are {}",
                Vec::from_iter(listed).join(", ")
            );
        }
        Ok(())
    }

    pub fn collect(&self, job: &Job<'_>) -> anyhow::Result<Collected> {
        match self {
            Self::Nvidia(machine) => Ok(nvidia::collect(machine, job)?),
            Self::Amd(machine) => Ok(amd::collect(machine, job)?),
            Self::Cpu(machine, _, kernels) => cpu::collect(machine, *kernels, job),
        }
    }

    /// The ceilings of `device`, which has this number.
    pub fn ceilings(
        &self,
        device: &Device,
        number: u32,
        cache: &Cache,
        progress: &dyn Fn(Step<'_>),
    ) -> anyhow::Result<Measured> {
        match self {
            Self::Cpu(machine, ..) => gable_cpu::ceilings(machine, cache, progress)
                .context("cannot have memory for the benchmarks"),
            _ => Ok(ceilings::of_gpu(device, self.runtime_number(number)?, cache, progress)?),
        }
    }

    /// What CUDA or HIP calls the GPU with this number.
    pub fn runtime_number(&self, number: u32) -> anyhow::Result<u32> {
        match self {
            Self::Nvidia(_) | Self::Cpu(..) => Ok(number),
            Self::Amd(_) => amd::hip_ordinal(number).with_context(|| {
                format!("ROCR_VISIBLE_DEVICES or HIP_VISIBLE_DEVICES hides GPU {number}")
            }),
        }
    }
}
