//! The name `rocprofv3-avail`, and `rocprofv3 -L`: what the GPU can count.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use gable::profile::{self, CounterChoice, DeviceChoice};
use gable::trace::Rocprofv3;

use super::flags::refuse_flags_of_rocm;
use crate::errors::usage_error;
use crate::output;

/// Lists what the GPU can count.
#[derive(Parser)]
#[command(name = "rocprofv3-avail", version, max_term_width = 100)]
pub struct Tool {
    /// The GPU
    #[arg(short, long, value_name = "NUMBER", global = true)]
    device: Option<u32>,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    /// List the GPU's architecture and the counters of gable's metrics
    #[command(visible_alias = "info")]
    List {
        /// Only the counters
        #[arg(long)]
        pmc: bool,
        /// Only the architecture
        #[arg(long)]
        agent: bool,
    },
    /// Say whether these counters fit in one pass
    PmcCheck {
        #[arg(required = true, value_name = "COUNTER")]
        counters: Vec<String>,
    },
}

pub fn run(words: Vec<OsString>) -> anyhow::Result<ExitCode> {
    if let Some(rocm) = Rocprofv3::for_this_machine() {
        return Err(rocm.exec_beside("rocprofv3-avail", &words[1..]).into());
    }
    refuse_flags_of_rocm(&words)?;
    let Tool { device, verb } = Tool::try_parse_from(words)?;
    match verb {
        Verb::List { pmc, agent } => list(device, agent || !pmc, pmc || !agent)?,
        Verb::PmcCheck { counters } => {
            let choice = CounterChoice { named: counters, ..CounterChoice::default() };
            let plan = profile::plan(&architecture(device)?, &choice)?;
            let passes = plan.passes.len() + plan.matrix_passes.len();
            anyhow::ensure!(passes == 1, "these counters take {passes} passes");
            output::to_stdout(|out| {
                writeln!(out, "These counters fit in one pass: {}", choice.named.join(" "))
            })?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn architecture(device: Option<u32>) -> anyhow::Result<String> {
    let choice = device.map_or(DeviceChoice::AllGpus, DeviceChoice::Gpu);
    let found = profile::likely_architecture(choice, &output::progress());
    found.ok_or_else(|| {
        usage_error("there is no GPU whose counters gable can read; `gable doctor` says why")
    })
}

pub fn list(device: Option<u32>, has_agent: bool, has_counters: bool) -> anyhow::Result<()> {
    let arch = architecture(device)?;
    let mut text = String::new();
    if has_agent {
        text += &format!("GPU : {}\nName : {arch}\n", device.unwrap_or(0));
    }
    if has_counters {
        text.extend(CounterChoice::default().names(&arch)?.iter().map(|name| format!("{name}\n")));
        eprintln!(
            "These are the counters of gable's metrics. --pmc also takes any other that CUPTI knows."
        );
    }
    Ok(output::to_stdout(|out| out.write_all(text.as_bytes()))?)
}
