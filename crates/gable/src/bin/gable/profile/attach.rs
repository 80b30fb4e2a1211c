//! `gable profile --pid`: what can be learnt of a process that is running.

use std::process::ExitCode;

use gable::profile::{self, Attached, Settings};
use gable::timeline::summary_document;
use gable::trace::Running;

use super::flags::Flags;
use super::results;
use crate::output;

const ROWS: usize = 8;

pub fn run(pid: u32, flags: &Flags, settings: &Settings) -> anyhow::Result<ExitCode> {
    let running = Running { pid, duration: flags.duration, injects: !flags.no_inject };
    match profile::attach(running, settings, &output::progress())? {
        Attached::Profile(profiled) => {
            if let Some(directory) = profiled.directory {
                eprintln!("saved {}\n", directory.display());
                results::print(flags, &directory)?;
            }
        }
        Attached::Trace(traced) => {
            crate::trace::tell(&traced, &Default::default());
            if !flags.quiet {
                output::print(&summary_document(&traced.open()?.timeline()?.summary()?, ROWS))?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}
