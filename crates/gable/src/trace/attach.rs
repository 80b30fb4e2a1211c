//! A trace of a process that is running.

use std::path::Path;
use std::time::Duration;

use gable_collect::launch::Program;
use gable_collect::trace::{self, Attachment, Backend, Standby};

use super::record::write_files;
use super::result::Traced;
use super::settings::{Output, Settings};
use crate::error::{Result, invalid};
use crate::progress::{Progress, Update};

/// A process to record, with its descendants.
#[derive(Clone, Copy, Debug)]
pub struct Running {
    /// Its id.
    pub pid: u32,
    /// How long to record. Without one, that is until it ends or the user interrupts.
    pub duration: Option<Duration>,
    /// Whether gable's runtime is loaded into those that use CUDA or PyTorch and lack it, where that
    /// is safe. It stays there, switched off.
    pub injects: bool,
}

impl Running {
    pub(crate) fn find(self, progress: &Progress) -> Result<Attachment> {
        let Self { pid, duration, injects } = self;
        let until = duration.map_or("until Ctrl-C".into(), |duration| format!("for {duration:?}"));
        let news = progress.clone();
        let begun = move || news.send(Update::Status(&format!("Recording process {pid} {until}.")));
        let mut attachment = Attachment::to(pid, duration.unwrap_or(Duration::MAX), begun)?;
        if injects {
            let tell = |pid| progress.status(format!("loading gable's runtime into process {pid}"));
            attachment.inject(&on_standby()?, tell);
        }
        Ok(attachment)
    }
}

/// Records a running process, and leaves it running. With the runtime inside, the trace has kernels
/// and operators, and otherwise only sampled call stacks.
pub fn attach(running: Running, settings: &Settings, progress: &Progress) -> Result<Traced> {
    if !matches!(settings.output, Output::Files) {
        return Err(invalid(
            "a running process is recorded into files; leave out --raw and --totals",
        ));
    }
    record_attached(&running.find(progress)?, settings, progress)
}

pub(crate) fn record_attached(
    attachment: &Attachment,
    settings: &Settings,
    progress: &Progress,
) -> Result<Traced> {
    let resolved =
        Settings { backend: Some(Backend::Builtin), ..settings.clone() }.resolve(false)?;
    if !attachment.has_runtime() && !attachment.has_refusals() && settings.sampling.is_none() {
        progress.warn_that(
            "only call stacks are recorded; for kernels, operators and regions too, start the \
             program with `gable trace --paused`",
        );
    }
    let recorded = attachment.record(&resolved)?;
    let saved = write_files(&recorded, settings.summary, progress)?;
    Ok(Traced { outcome: recorded.outcome, saved: Some(saved), probe_cost: None })
}

/// Prepares a recording that `program` can join by loading the runtime, and [`attach`] then finds.
pub fn standby(directory: &Path, program: &Program) -> Result<Standby> {
    Ok(Standby::prepare(directory, program, &on_standby()?)?)
}

fn on_standby() -> Result<trace::Settings> {
    Settings { backend: Some(Backend::Builtin), paused: true, ..Settings::default() }.resolve(false)
}
