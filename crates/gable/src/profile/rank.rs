//! Profiling one rank of a job. No rank waits for another, and each writes only in its own directory.
//!
//! The others may be waiting for this rank's program, and a launcher ends them all when one fails.
//! So gable refuses only what every rank refuses, and otherwise returns the program's status.

use std::fs;
use std::path::{Path, PathBuf};

use gable_collect::launch::{self, Outcome, Program};
use gable_collect::output_directory::{self, OutputError};
use gable_collect::profile::is_workload_file;
use gable_collect::trace::hostname;
use gable_formats::manifest::{Manifest, RankNote};
use gable_formats::workload::{RankDirectory, is_workload, rank_directories};
use gable_model::job::RankRecord;
use gable_model::timeline::MpiTime;
use gable_model::{Warning, WarningKind};
use gable_wire::job;

use crate::error::{InvalidSettings, ProgramFailed};
use crate::job::is_first_rank;
use crate::progress::Progress;

/// Every rank looks at so many of the first, so that all find the same earlier job.
const WITNESSES: u32 = 8;

/// An earlier job is in the way, as every rank finds.
#[derive(Debug)]
struct EarlierJob(PathBuf);

impl std::fmt::Display for EarlierJob {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        OutputError::NotEmpty(self.0.clone()).fmt(f)
    }
}

impl std::error::Error for EarlierJob {}

fn warn(rank: u32, warnings: impl IntoIterator<Item = Warning>, progress: &Progress) {
    let prefix = format!("rank {rank}: ");
    // A warning about one of its processes names the rank already.
    let named =
        |it: Warning| if it.message.starts_with(&prefix) { it } else { it.prefixed(&prefix) };
    progress.warn(&Vec::from_iter(warnings.into_iter().map(named)));
}

/// Sees a rank's program through after gable has failed with `error`, running it alone if it has
/// not started. `earlier` is the latest run from before this profile.
pub fn see_through(
    rank: u32,
    program: &Program,
    error: anyhow::Error,
    earlier: Option<Outcome>,
    progress: &Progress,
) -> anyhow::Result<Outcome> {
    if error.is::<InvalidSettings>() || error.is::<EarlierJob>() || error.is::<ProgramFailed>() {
        return Err(error);
    }
    let own = launch::latest().filter(|run| earlier.is_none_or(|earlier| earlier.pid != run.pid));
    let fate = match own {
        Some(_) => "",
        None => "its program runs without gable, since other ranks may wait for it: ",
    };
    warn(rank, [Warning::new(WarningKind::MissingData, format!("{fate}{error:#}"))], progress);
    Ok(own.map_or_else(|| launch::run(&mut program.command()), Ok)?)
}

/// Removes these ranks' workloads, and their directories if nothing else is there.
pub fn remove_workloads<'a>(
    ranks: impl Iterator<Item = &'a RankDirectory>,
) -> Result<(), OutputError> {
    for rank in ranks {
        output_directory::prepare(&rank.path, true, is_workload_file)?;
        let _ = fs::remove_dir(&rank.path);
    }
    Ok(())
}

/// This process as a rank.
pub struct Rank {
    record: RankRecord,
    directory: PathBuf,
    /// What the directories of all ranks begin with.
    pub home: PathBuf,
}

impl Rank {
    /// `of_rank` gives any rank's directory.
    pub fn new(rank: u32, of_rank: impl Fn(u32) -> PathBuf) -> Self {
        let one = of_rank(0);
        let other = of_rank(1);
        let home: PathBuf =
            one.iter().zip(&other).take_while(|(a, b)| a == b).map(|(name, _)| name).collect();
        let record = RankRecord {
            rank,
            size: job::size(),
            machine: Some(hostname()),
            ranks_on_machine: job::ranks_here(),
            launch: job::launch(),
            ..RankRecord::default()
        };
        Self {
            record,
            directory: of_rank(rank),
            home: if home == Path::new("") { ".".into() } else { home },
        }
    }

    /// Refuses to write beside what is not of this launch.
    pub fn check_is_alone(&self, of_rank: impl Fn(u32) -> PathBuf) -> anyhow::Result<()> {
        let RankRecord { size, launch, .. } = &self.record;
        let is_earlier = |directory: &Path| match RankNote::read(directory) {
            Ok(Some(note)) => {
                note.job.is_some_and(|job| (&job.size, &job.launch) != (size, launch))
            }
            Ok(None) => is_workload(directory),
            Err(_) => false,
        };
        // Without a name for the launch, a rank knows an earlier one of its size only by its own files.
        let is_own_used = launch.is_none() && is_workload(&self.directory);
        if is_workload(&self.home)
            || is_own_used
            || (0..WITNESSES).any(|rank| is_earlier(&of_rank(rank)))
        {
            return Err(EarlierJob(self.home.clone()).into());
        }
        Ok(())
    }

    /// The first rank stands for the ranks that only an earlier job had, and for a lone process.
    pub fn remove_strangers(&self, of_rank: impl Fn(u32) -> PathBuf) -> Result<(), OutputError> {
        if self.record.rank > 0 {
            return Ok(());
        } else if is_workload(&self.home) {
            output_directory::prepare(&self.home, true, is_workload_file)?;
        }
        let is_beyond = |rank| self.record.size.is_some_and(|size| rank >= size);
        let ranks = rank_directories(&self.home);
        remove_workloads(
            ranks.iter().filter(|it| {
                is_beyond(it.record.rank) && it.path.ends_with(of_rank(it.record.rank))
            }),
        )
    }

    /// Replaces its workload by a note, so that an earlier one cannot pass for this job's.
    pub fn begin(&self) -> anyhow::Result<()> {
        output_directory::prepare(&self.directory, true, is_workload_file)?;
        self.note("is still running, or its gable was killed".to_owned())
    }

    /// Gives warnings in its name.
    pub fn warn(&self, warnings: impl IntoIterator<Item = Warning>, progress: &Progress) {
        warn(self.record.rank, warnings, progress);
    }

    /// Says why it has no workload, if it has none.
    pub fn give_up(&self, error: &str) {
        if !matches!(Manifest::read(&self.directory), Ok(Some(_))) {
            let _ = self.note(format!("was not profiled: {error}"));
        }
    }

    fn note(&self, failure: String) -> anyhow::Result<()> {
        let record = RankRecord { failure: Some(failure), ..self.record.clone() };
        Ok(RankNote::write(&record, &self.directory)?)
    }

    /// Adds its place and its times to its workload, with `more` warnings. Any but the first rank
    /// tells the warnings that may be its own.
    pub fn finish(
        &self,
        outcome: Outcome,
        mpi: Option<MpiTime>,
        more: Vec<Warning>,
        progress: &Progress,
    ) -> anyhow::Result<()> {
        let Some(mut manifest) = Manifest::read(&self.directory)? else { return Ok(()) };
        if !is_first_rank() {
            let own =
                manifest.warnings.iter().filter(|warning| warning.kind != WarningKind::Repaired);
            self.warn(own.cloned(), progress);
        }
        let elapsed_ns = manifest.passes.first().map(|pass| (pass.seconds * 1e9) as u64);
        manifest.job = Some(RankRecord {
            duration_ns: mpi.map(|mpi| mpi.duration_ns).or(elapsed_ns),
            waiting_ns: mpi.map(|mpi| mpi.waiting_ns),
            failure: outcome.early_end(),
            ..self.record.clone()
        });
        let is_new = |warning: &Warning| !manifest.warnings.contains(warning);
        manifest.warnings.extend(Vec::from_iter(more.into_iter().filter(is_new)));
        Ok(manifest.write(&self.directory)?)
    }
}
