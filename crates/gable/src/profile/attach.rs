//! A profile of a process that is running.

use super::record::{Profiled, record_attached};
use super::settings::Settings;
use crate::error::Result;
use crate::progress::Progress;
use crate::trace::{self, Running, Traced};

/// What came of attaching.
pub enum Attached {
    /// A profile with verdicts, of a process that uses an NVIDIA GPU and has the runtime inside.
    Profile(Profiled),
    /// Otherwise a trace with stacks, and with the counters of any NVIDIA GPU as tracks.
    Trace(Traced),
}

/// Records a running process and its descendants, and leaves them running. Of the settings it takes
/// the destination and `overwrite`.
pub fn attach(running: Running, settings: &Settings, progress: &Progress) -> Result<Attached> {
    let attachment = running.find(progress)?;
    let Settings { destination, overwrite, .. } = settings.clone();
    let settings = Settings { destination, overwrite, ..Settings::default() };
    if attachment.has_runtime()
        && attachment.uses_cuda()
        && let Some(profiled) = record_attached(&attachment, &settings, progress)
    {
        return profiled.map(Attached::Profile);
    }
    let directory = settings.destination.of_rank(attachment.program().words(), None, None);
    let mut settings = trace::Settings {
        directory,
        sampling: Some(crate::sampling::Settings { python_waits: true, ..Default::default() }),
        gpu_counters: true,
        ..Default::default()
    };
    settings.files.overwrite = overwrite;
    trace::record_attached(&attachment, &settings, progress).map(Attached::Trace)
}
