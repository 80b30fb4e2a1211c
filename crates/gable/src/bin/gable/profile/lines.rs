//! The flags for PC samples, and for the source that they point at.

use clap::{Args, ValueEnum};
use gable::profile::{AmdSampling, PcSampling, SamplingMethod};

#[derive(Args)]
#[command(next_help_heading = "Lines")]
pub struct LineFlags {
    /// Sample where kernels stall, however long that takes. On AMD this takes the place of counters,
    /// unless --rerun is given
    #[arg(long)]
    pc_sampling: bool,

    /// On AMD, how to take those samples [default: the best that the GPU has]
    #[arg(long, value_enum, ignore_case = true, value_name = "METHOD")]
    pc_sampling_method: Option<Method>,

    /// On AMD, the cycles between stochastic samples, or the microseconds between host traps
    /// [default: 1048576, or 512]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pc_sampling_interval: Option<u64>,

    /// Take no such samples, so that a GPU's kernels have no lines
    #[arg(long, conflicts_with_all = ["pc_sampling", "pc_sampling_method", "pc_sampling_interval"])]
    no_pc_sampling: bool,

    /// Leave the text of source files out of the recording
    #[arg(long)]
    pub no_source: bool,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "snake_case")]
enum Method {
    /// With the reason for each stall, from the MI300 on
    Stochastic,
    /// Without, from the MI200 on
    HostTrap,
}

impl LineFlags {
    pub fn pc_sampling(&self) -> PcSampling {
        let method = self.pc_sampling_method.map(|method| match method {
            Method::Stochastic => SamplingMethod::Stochastic,
            Method::HostTrap => SamplingMethod::HostTrap,
        });
        match (AmdSampling { method, interval: self.pc_sampling_interval }) {
            _ if self.no_pc_sampling => PcSampling::Never,
            how if self.pc_sampling || how != AmdSampling::default() => PcSampling::Asked(how),
            _ => PcSampling::Usual,
        }
    }
}
