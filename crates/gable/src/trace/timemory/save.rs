//! Turning the recording of a program that has ended into files.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use gable_collect::trace::Selection;
use gable_formats::trace::Trace;
use gable_model::Warning;
use gable_model::timeline::{Identity, Source};
use gable_wire::Recording;

use super::files::Files;
use super::output::Output;
use super::rendezvous::Rendezvous;
use crate::progress::Progress;

/// Saves a recording when the program has ended. Make it before the program starts.
pub struct Saver<'a> {
    selection: &'a Selection,
    files: Files<'a>,
    rendezvous: Option<Rendezvous>,
    progress: &'a Progress,
}

pub struct Written {
    pub files: usize,
    pub directory: PathBuf,
}

impl<'a> Saver<'a> {
    pub fn new(
        output: &'a Output,
        selection: &'a Selection,
        command: &[OsString],
        overwrite: bool,
        progress: &'a Progress,
    ) -> Self {
        let files = Files::new(output, command, overwrite, progress);
        let rendezvous =
            output.has_shared_files().then(|| Rendezvous::prepare(&files.home_of_job()));
        Self { selection, files, rendezvous: rendezvous.flatten(), progress }
    }

    /// Where the files of a process go.
    pub fn directory(&self, process: &Identity) -> PathBuf {
        self.files.directory(process)
    }

    /// Writes the files, and removes the recordings that they hold all of. `known` are the warnings
    /// that have been shown.
    pub fn write(mut self, raw: &Path, pid: u32, known: &[Warning]) -> anyhow::Result<Written> {
        let kept = |error| {
            anyhow!("{error:#}\nThe recording is kept; `gable report` can read {}", raw.display())
        };
        let (mut sources, is_whole) = self.open(&[raw.to_owned()], pid)?;
        sources.sort_by_key(|source| source.identity().pid != pid);
        let own: Vec<_> = sources.iter().map(AsRef::as_ref).collect();
        self.files.write_each(&own, raw, known).map_err(kept)?;
        let done = match self.rendezvous.take() {
            Some(rendezvous) => self.write_for_job(&rendezvous, raw, pid).map_err(kept)?,
            None => {
                self.files.write_shared(&own, raw).map_err(kept)?;
                Vec::from_iter(is_whole.then(|| raw.to_owned()))
            }
        };
        for raw in &done {
            Recording::remove(raw).with_context(|| format!("cannot remove {}", raw.display()))?;
        }
        let program = Identity { pid, ..Identity::default() };
        let directory = self.directory(own.first().map_or(&program, |first| first.identity()));
        Ok(Written { files: self.files.count(), directory })
    }

    /// Gives the recordings that are no longer needed.
    fn write_for_job(
        &mut self,
        rendezvous: &Rendezvous,
        raw: &Path,
        pid: u32,
    ) -> anyhow::Result<Vec<PathBuf>> {
        let all = rendezvous.hand_in(raw).context("cannot leave word for the other ranks")?;
        let Some(all) = all else { return Ok(Vec::new()) };
        let (sources, is_whole) = self.open(&all, pid)?;
        self.files.write_shared(&sources.iter().map(AsRef::as_ref).collect::<Vec<_>>(), raw)?;
        Ok(if is_whole { all } else { Vec::new() })
    }

    /// The processes, and whether nothing had to be left out.
    fn open(&self, raw: &[PathBuf], pid: u32) -> anyhow::Result<(Vec<Box<dyn Source + 'a>>, bool)> {
        let Trace { sources, warnings, .. } = Trace::open(raw).map_err(|error| anyhow!(error))?;
        self.progress.warn(&warnings);
        let narrowed = sources.into_iter().map(|source| self.selection.narrow(source, pid));
        Ok((narrowed.collect(), warnings.is_empty()))
    }
}
