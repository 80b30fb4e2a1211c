//! `gable profile --pid`: what can be learnt of a process that is running.

use std::path::Path;
use std::process::ExitCode;

use gable::timeline::summary_document;
use gable::trace::Settings;

use super::Flags;
use crate::output;

const ROWS: usize = 8;

pub fn run(pid: u32, flags: &Flags) -> anyhow::Result<ExitCode> {
    let usual = || Path::new("workloads").join(flags.name.as_deref().unwrap_or("%tag%"));
    let mut settings = Settings {
        directory: Some(flags.output_directory.clone().unwrap_or_else(usual)),
        sampling: Some(gable::sampling::Settings { python_waits: true, ..Default::default() }),
        gpu_counters: true,
        ..Settings::default()
    };
    settings.files.overwrite = flags.overwrite;
    let traced = gable::trace::attach(pid, flags.duration, &settings, &output::progress())?;
    crate::trace::tell(&traced, &settings);
    if !flags.quiet {
        output::print(&summary_document(&traced.open()?.timeline()?.summary()?, ROWS))?;
    }
    Ok(ExitCode::SUCCESS)
}
