//! The workload of one program, which is on disk after every pass.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use gable_formats::counter_table::pass_file_name;
use gable_formats::manifest::{Manifest, Pass};
use gable_formats::whole_file;
use gable_model::timeline::MpiTime;
use gable_model::{Warning, WarningKind, short_name};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::filter::Filter;
use super::run::{self, Launch, Run};
use super::tables::{self, Row};
use super::{AmdError, Gpu, Machine};
use crate::launch::Outcome;
use crate::output_directory::{self, OutputError};
use crate::profile::{Choice, Selection, TimedLaunch, UNFINISHED, is_workload_file};

/// In [`UNFINISHED`], beside the files of the run for times.
const PROGRESS: &str = "progress.json";
/// How many missing counters a warning names.
const NAMED_COUNTERS: usize = 6;

/// What a launch lacks, or how it differed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Gap {
    Unpaired,
    Reshaped,
    Uncounted,
    UncountedInGraph,
    TooRare,
    OtherGpu,
}

impl Gap {
    fn describe(self) -> (WarningKind, &'static str) {
        use WarningKind::{MissingData, PassesDisagree};
        match self {
            Self::Unpaired => (
                PassesDisagree,
                "lack counters, because a rerun launched them another number of times or in \
                 another shape; fix the program's seeds, autotuning and timed loops",
            ),
            Self::Reshaped => (
                PassesDisagree,
                "had another shape in a rerun, and have its counters because of --join-type kernel",
            ),
            Self::Uncounted => (MissingData, "were not counted by rocprofv3 in every pass"),
            Self::UncountedInGraph => (
                MissingData,
                "have times but lack counters, because a HIP graph launched them and this \
                 rocprofv3 did not count them; turn graphs off to count them",
            ),
            Self::TooRare => (
                MissingData,
                "lack counters, because their kernel did not meet every pass in its turns; choose \
                 fewer blocks with -b, or a longer run",
            ),
            Self::OtherGpu => (
                MissingData,
                "ran on another kind of GPU and are left out; choose it with --device",
            ),
        }
    }
}

/// All that a later gable needs to go on.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Progress {
    pub program_modified: Option<SystemTime>,
    /// The first process of the run for times.
    pub root_pid: u32,
    /// The counters of every pass.
    pub plan: Vec<Vec<String>>,
    /// The runs that are done, that for times first.
    pub runs: Vec<Pass>,
    /// How many passes have their file.
    pub passes: usize,
    /// Positions among the timed launches.
    pub gaps: BTreeMap<Gap, BTreeSet<usize>>,
    /// Counters of which no value came.
    pub missing: BTreeSet<String>,
    pub warnings: Vec<Warning>,
}

impl Progress {
    /// That of the profile in `directory`, and where its run for times is.
    pub fn read(directory: &Path) -> Result<(Self, PathBuf), AmdError> {
        let unfinished = directory.join(UNFINISHED);
        let fail = AmdError::CannotResume;
        let text = fs::read(unfinished.join(PROGRESS));
        let text =
            text.map_err(|_| fail(directory.into(), "it holds no unfinished profile".into()))?;
        let damaged = |error| fail(directory.into(), format!("its {PROGRESS} is damaged: {error}"));
        Ok((serde_json::from_slice(&text).map_err(damaged)?, unfinished))
    }
}

/// What has been collected so far.
pub struct Profile {
    pub(super) directory: PathBuf,
    pub(super) timed: Run,
    /// For each of `timed.launches`.
    pub(super) choices: Vec<Choice>,
    /// By agent, the GPUs of the kind that did most of the chosen work. A workload has one kind.
    gpus: BTreeMap<u32, Gpu>,
    pub(super) manifest: Manifest,
    pub(super) progress: Progress,
    /// How the latest run ended.
    pub(super) outcome: Outcome,
    /// Its time as a rank.
    pub mpi: Option<MpiTime>,
    /// The files of the run for times, until they are kept or no longer needed.
    pub(super) scratch: Option<TempDir>,
    /// Why the passes stopped early.
    pub(super) stop: Option<String>,
}

impl Profile {
    /// Chooses the launches, and writes nothing yet.
    pub(super) fn new(
        directory: &Path,
        machine: &Machine,
        (timed, mut progress): (Run, Progress),
        selection: &Selection,
        manifest: impl FnOnce(&Gpu) -> Manifest,
    ) -> Result<Self, AmdError> {
        let mut gpus = BTreeMap::new();
        for id in BTreeSet::from_iter(timed.launches.iter().map(|launch| launch.gpu)) {
            let listed = machine.gpus.iter().find(|gpu| gpu.agent == id).cloned();
            let gpu = listed.or_else(|| Gpu::from_agent(id, timed.agents.get(&id)?));
            gpus.insert(id, gpu.ok_or(AmdError::UnknownAgent(id))?);
        }
        let launches = timed.launches.iter().map(|launch| TimedLaunch {
            process: launch.process,
            kernel: &launch.kernel,
            gpu: gpus[&launch.gpu].ordinal,
            duration_ns: launch.duration_ns(),
            in_marker: launch.in_marker,
        });
        let mut choices = selection.choose(&Vec::from_iter(launches))?;

        let mut busy_ns = BTreeMap::<_, u128>::new();
        for (launch, _) in timed.launches.iter().zip(&choices).filter(|it| *it.1 == Choice::Count) {
            *busy_ns.entry(launch.gpu).or_default() += u128::from(launch.duration_ns());
        }
        let busiest = busy_ns.iter().max_by_key(|(_, busy)| **busy).ok_or(AmdError::NoKernel)?.0;
        let manifest = manifest(&gpus[busiest]);
        gpus.retain(|id, gpu| {
            gpu.device == manifest.device && (busy_ns.contains_key(id) || selection.top.is_some())
        });
        for (position, (launch, choice)) in timed.launches.iter().zip(&mut choices).enumerate() {
            if *choice != Choice::Skip && !gpus.contains_key(&launch.gpu) {
                progress.gaps.entry(Gap::OtherGpu).or_default().insert(position);
                *choice = Choice::Skip;
            }
        }
        let directory = directory.to_owned();
        // A profile is only resumed if its run for times ended well.
        let outcome = Outcome::success(progress.root_pid, Duration::ZERO);
        Ok(Self {
            directory,
            timed,
            choices,
            gpus,
            manifest,
            progress,
            outcome,
            mpi: None,
            scratch: None,
            stop: None,
        })
    }

    /// A GPU that the kernels ran on.
    pub fn gpu(&self) -> &Gpu {
        self.gpus.values().next().expect("the busiest GPU is kept")
    }

    /// How the latest run of the program ended.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    pub(super) fn filter(&self) -> Filter {
        let is_wanted = self.choices.iter().map(|choice| *choice == Choice::Count);
        Filter::new(self.timed.launches.iter().zip(is_wanted))
    }

    /// The positions of the launches that get counters.
    pub(super) fn counted(&self) -> impl Iterator<Item = usize> + use<'_> {
        (0..self.choices.len()).filter(|&position| self.choices[position] == Choice::Count)
    }

    pub(super) fn note(&mut self, gap: Gap, position: usize) {
        self.progress.gaps.entry(gap).or_default().insert(position);
    }

    pub(super) fn warn(&mut self, warning: Warning) {
        if !self.progress.warnings.contains(&warning) {
            self.progress.warnings.push(warning);
        }
    }

    fn rows(&self) -> Vec<Row<'_>> {
        let launches = self.timed.launches.iter().enumerate();
        let kept = launches.filter(|&(position, _)| self.choices[position] != Choice::Skip);
        kept.map(|(id, launch)| Row { id, gpu: self.gpus[&launch.gpu].ordinal, launch }).collect()
    }

    fn written(&self, result: io::Result<()>) -> Result<(), AmdError> {
        Ok(result.map_err(|error| OutputError::Unwritable(self.directory.clone(), error))?)
    }

    /// Replaces what the directory holds. With `timed`, the files of the run for times, the profile
    /// can be resumed.
    pub(super) fn begin(&self, timed: Option<&Path>) -> Result<(), AmdError> {
        output_directory::prepare(&self.directory, true, is_workload_file)?;
        let text = |name: &str, value: String| (name.to_owned(), value);
        let name = self.directory.file_name().unwrap_or_default().to_string_lossy().into();
        let run = [text("workload_name", name), text("command", self.manifest.command.join(" "))];
        let gpu = self.gpu().fields.iter().filter(|field| !self.manifest.details.contains(field));
        let fields = run.iter().chain(&self.manifest.details).chain(gpu).cloned();
        // rocprof-compute reads no file that lacks its major version.
        let fields = Vec::from_iter(fields.chain([text("version", "3".into())]));
        let keep = |timed| {
            let unfinished = self.directory.join(UNFINISHED);
            fs::create_dir(&unfinished)?;
            run::files_below(timed).iter().try_for_each(|file| {
                fs::copy(file, unfinished.join(file.file_name().unwrap_or_default())).map(drop)
            })
        };
        self.written(timed.map_or(Ok(()), keep))?;
        self.written(tables::write_sysinfo(&self.directory, &fields))?;
        self.written(tables::write_times(&self.directory, &self.rows()))?;
        self.save()
    }

    /// Writes the next pass's file. `values` gives those of the timed launch at a position.
    pub(super) fn write_pass<'a>(
        &self,
        columns: &[String],
        values: impl Fn(usize) -> &'a [f64],
    ) -> Result<BTreeSet<String>, AmdError> {
        let rows = self.rows();
        let is_known = |column: usize| {
            rows.iter().any(|row| values(row.id).get(column).is_some_and(|it| !it.is_nan()))
        };
        let (known, missing): (Vec<_>, Vec<_>) = (0..columns.len()).partition(|&it| is_known(it));
        let own = |row: &Row<'_>| {
            let values = values(row.id);
            Vec::from_iter(known.iter().filter_map(|&column| values.get(column).copied()))
        };
        let names = Vec::from_iter(known.iter().map(|&column| columns[column].clone()));
        let name = pass_file_name(self.progress.passes);
        let rows = rows.iter().map(|row| (row, own(row)));
        self.written(tables::write_pass(&self.directory, &name, &names, rows))?;
        // Channels are named once.
        let family = |column: usize| columns[column].split('[').next().unwrap_or_default().into();
        Ok(missing.into_iter().map(family).collect())
    }

    /// Writes the manifest, which says what is missing if gable is killed now, and the progress.
    pub(super) fn save(&self) -> Result<(), AmdError> {
        let passes = self.progress.runs.clone();
        let warnings = self.warnings();
        let manifest = Manifest { passes, warnings, ..self.manifest.clone() };
        self.written(manifest.write(&self.directory).map_err(io::Error::other))?;
        let unfinished = self.directory.join(UNFINISHED);
        let save_progress =
            || whole_file::write(&unfinished.join(PROGRESS), &serde_json::to_vec(&self.progress)?);
        self.written(if unfinished.exists() { save_progress() } else { Ok(()) })
    }

    /// Joins the passes. Those of an unfinished profile stay in their own files too.
    pub(super) fn finish(&self, keep_passes: bool) -> Result<(), AmdError> {
        let directory = &self.directory;
        let passes = self.progress.passes;
        self.written(tables::merge(directory, &self.rows(), passes))?;
        self.save()?;
        let is_spent = |name: &str| {
            name == UNFINISHED || !keep_passes && (0..passes).any(|it| pass_file_name(it) == name)
        };
        if passes == self.progress.plan.len() {
            output_directory::prepare(directory, true, is_spent)?;
        }
        Ok(())
    }

    fn warnings(&self) -> Vec<Warning> {
        let Progress { plan, passes, gaps, missing, warnings, .. } = &self.progress;
        let lack = |message| Warning::new(WarningKind::MissingData, message);
        let mut all = warnings.clone();
        if *passes < plan.len() {
            let cause = self.stop.as_deref().unwrap_or("the profile is unfinished");
            let can_resume = self.directory.join(UNFINISHED).exists();
            let advice = if can_resume { "; the same command with --resume goes on" } else { "" };
            let kept = format!("the times and {passes} of {} passes of counters", plan.len());
            all.push(lack(format!("{cause}; {kept} are kept{advice}")));
        }
        if !missing.is_empty() {
            let named = Vec::from_iter(missing.iter().take(NAMED_COUNTERS).map(String::as_str));
            all.push(lack(format!(
                "rocprofv3 gave no values for {}{}; a newer ROCm may have them",
                named.join(", "),
                if missing.len() > named.len() { " and others" } else { "" }
            )));
        }
        let chosen = self.counted().count();
        for (gap, positions) in gaps {
            let Some(Launch { kernel, .. }) =
                positions.first().and_then(|&at| self.timed.launches.get(at))
            else {
                continue;
            };
            let count = positions.len();
            let (kind, what) = gap.describe();
            let total = chosen + if *gap == Gap::OtherGpu { count } else { 0 };
            let name = short_name(kernel);
            all.push(Warning::new(
                kind,
                format!("{count} of {total} launches (first: {name:?}) {what}"),
            ));
        }
        all
    }
}
