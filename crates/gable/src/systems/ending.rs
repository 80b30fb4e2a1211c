//! Turning the recording of a program that has ended into files.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use gable_formats::trace::Trace;
use gable_model::Warning;
use gable_model::timeline::Source;
use gable_report::numbers::counted;
use gable_wire::Recording;

use super::meeting::Meeting;
use super::{Files, Plan};
use crate::output;

/// What is to be done when the program has ended. Make it before the program starts.
pub(super) struct Ending<'a> {
    plan: &'a Plan,
    pub files: Files<'a>,
    meeting: Option<Meeting>,
}

impl<'a> Ending<'a> {
    pub fn new(plan: &'a Plan, command: &[OsString], overwrite: bool) -> Self {
        let files = Files::new(&plan.output, command, overwrite);
        let meeting =
            plan.output.has_shared_files().then(|| Meeting::prepare(&files.home_of_job()));
        Self { plan, files, meeting: meeting.flatten() }
    }

    /// Writes the files, and removes the recordings that they hold all of. `known` are the warnings
    /// that have been shown.
    pub fn write(mut self, raw: &Path, pid: u32, known: &[Warning]) -> anyhow::Result<()> {
        let kept = |error| {
            anyhow!("{error:#}\nThe recording is kept; `gable report` can read {}", raw.display())
        };
        let (mut sources, is_whole) = self.open(&[raw.to_owned()], pid)?;
        sources.sort_by_key(|source| source.identity().pid != pid);
        let own: Vec<_> = sources.iter().map(AsRef::as_ref).collect();
        self.files.write_each(&own, raw, known).map_err(kept)?;
        let done = match self.meeting.take() {
            Some(meeting) => self.write_for_job(&meeting, raw, pid).map_err(kept)?,
            None => {
                self.files.write_shared(&own, raw).map_err(kept)?;
                Vec::from_iter(is_whole.then(|| raw.to_owned()))
            }
        };
        if let Some(first) = own.first() {
            let files = counted(self.files.count(), "file", "files");
            eprintln!("Wrote {files} to {}", self.files.directory(first.identity()).display());
        }
        done.iter().try_for_each(|raw| {
            Recording::remove(raw).with_context(|| format!("cannot remove {}", raw.display()))
        })
    }

    /// Gives the recordings that are no longer needed.
    fn write_for_job(
        &mut self,
        meeting: &Meeting,
        raw: &Path,
        pid: u32,
    ) -> anyhow::Result<Vec<PathBuf>> {
        let all = meeting.hand_in(raw).context("cannot leave word for the other ranks")?;
        let Some(all) = all else { return Ok(Vec::new()) };
        let (sources, is_whole) = self.open(&all, pid)?;
        self.files.write_shared(&sources.iter().map(AsRef::as_ref).collect::<Vec<_>>(), raw)?;
        Ok(if is_whole { all } else { Vec::new() })
    }

    /// The processes, and whether nothing had to be left out.
    fn open(&self, raw: &[PathBuf], pid: u32) -> anyhow::Result<(Vec<Box<dyn Source + 'a>>, bool)> {
        let Trace { sources, warnings, .. } = Trace::open(raw).map_err(|error| anyhow!(error))?;
        output::warn(&warnings);
        let narrowed = sources.into_iter().map(|source| self.plan.selection.narrow(source, pid));
        Ok((narrowed.collect(), warnings.is_empty()))
    }
}
