//! One of the recordings in a comparison, with the kernels that were chosen of it.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::ensure;
use gable_formats::manifest::TIMELINE_DIRECTORY;
use gable_formats::trace::Timings;
use gable_formats::workload::rank_directories;
use gable_metrics::analysis::{Analysis, Kernel, KernelChoice, timed_kernels};
use gable_metrics::job::Job;
use gable_metrics::timeline::{Breakdown, Summary};
use gable_model::timeline::TimedCalls;
use gable_model::{Warning, WarningKind};
use gable_report::compare as views;

use crate::analysis::{Analyzer, Settings, Tables};
use crate::error::{Error, Result, invalid};
use crate::progress::Progress;
use crate::recording::{Counters, OpenOptions, Recording};
use crate::timeline::Timeline;

/// A recording to compare.
#[derive(Clone, Debug, Default)]
pub struct Input {
    /// Its file or directory.
    pub path: PathBuf,
    /// Which of its launches count, and which tables to compute.
    pub settings: Settings,
}

impl Input {
    /// All of the recording at `path`, with no tables.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), settings: Settings::default() }
    }

    fn wants_tables(&self) -> bool {
        self.settings.tables != Tables::None || !self.settings.blocks.is_empty()
    }

    fn chooses_launches(&self) -> bool {
        !self.settings.filter.dispatches.is_empty() || !self.settings.filter.gpus.is_empty()
    }
}

pub type Names = HashSet<Arc<str>>;

pub struct Counted {
    pub analyzer: Analyzer,
    pub settings: Settings,
    pub analysis: Analysis,
}

struct Timed {
    kernels: Vec<Kernel>,
    /// False if its regions stand in for kernels.
    has_kernels: bool,
    job: Option<Job>,
}

enum Kernels {
    Counted(Box<Counted>),
    Timed(Box<Timed>),
}

pub struct Side {
    pub path: String,
    kernels: Kernels,
    /// `None` if they are not known, or are not to be compared.
    pub regions: Option<Vec<Kernel>>,
    /// Empty if the same holds of its steps and operators.
    pub breakdown: Breakdown,
    /// Those of its timeline.
    warnings: Vec<Warning>,
    /// `None` if all kernels are.
    chosen: Option<Names>,
}

impl Side {
    /// `base` is what it will be set against, unless it is the first.
    pub fn open(
        input: &Input,
        options: &OpenOptions,
        base: Option<&Self>,
        progress: &Progress,
    ) -> Result<Self> {
        let recording = Recording::open_with(&[&input.path], options, progress)?;
        match recording.counters()? {
            Counters::Present(analyzer) => Self::counted(input, &recording, *analyzer, base),
            Counters::Absent { why, .. }
                if input.chooses_launches() || !options.ranks.is_empty() =>
            {
                Err(invalid(format!("{why}; -d, --gpu-id and --ranks apply to counters")))
            }
            Counters::Absent { why, timeline } => {
                let mut side = Self::timed(input, &timeline)?;
                side.warnings.extend(Some(why).filter(|why| why.kind == WarningKind::DamagedInput));
                Ok(side)
            }
        }
    }

    fn counted(
        input: &Input,
        recording: &Recording,
        analyzer: Analyzer,
        base: Option<&Self>,
    ) -> Result<Self> {
        let mut settings = input.settings.clone();
        settings.filter.kernels.clear();
        if base.is_some() && input.wants_tables() {
            settings.tables = Tables::All;
        }
        // Ids are the base's. Another architecture numbers its metrics otherwise, so it gets all.
        let arch = &analyzer.workload.device.arch;
        if base.and_then(Self::counters).is_some_and(|base| base.analysis.device.arch != *arch) {
            settings.blocks.clear();
        }
        analyzer.blocks(&settings)?;
        // If kernels are chosen, the tables wait until those are known.
        let names_only = Settings { blocks: Vec::new(), tables: Tables::None, ..settings.clone() };
        let takes_all = input.settings.filter.kernels.is_empty();
        let analysis = analyzer.analyze(if takes_all { &settings } else { &names_only })?;

        let mut warnings = Vec::new();
        let mut regions = None;
        let mut breakdown = Breakdown::default();
        if takes_all && !input.chooses_launches() && has_timeline(&input.path) {
            match recording.timeline().and_then(|timeline| timings(&timeline)) {
                Ok((mut lists, found)) => {
                    breakdown = found;
                    // On the CPU, regions are what was counted as kernels.
                    let is_kernel =
                        |name: &str| analysis.kernels.iter().any(|it| &*it.name == name);
                    lists.regions.retain(|name, _| !is_kernel(name));
                    regions = Some(timed(lists.regions));
                    warnings = lists.warnings;
                }
                Err(error) => {
                    let message = format!("its regions are not compared: {error:#}");
                    warnings.push(Warning::new(WarningKind::DamagedInput, message));
                }
            }
        }
        let kernels = Kernels::Counted(Box::new(Counted { analyzer, settings, analysis }));
        Ok(Self {
            path: input.path.display().to_string(),
            kernels,
            regions,
            breakdown,
            warnings,
            chosen: None,
        })
    }

    fn timed(input: &Input, timeline: &Timeline) -> Result<Self> {
        let path = input.path.display().to_string();
        let (Timings { kernels, mut regions, operators, mut warnings }, breakdown) =
            timings(timeline)?;
        if kernels.is_empty() {
            regions.extend(operators);
        }
        ensure!(
            !kernels.is_empty() || !regions.is_empty(),
            "{path} holds no GPU kernels and no regions; trace it again with --kernel-trace or, for work \
             on the CPU, record it with `gable profile`"
        );
        let mut job = None;
        let mut identities = timeline.trace.sources.iter().map(|source| source.identity());
        if identities.any(|process| process.rank > Some(0) || process.job_size > Some(1)) {
            // The summary has the same warnings, without those that a thousand ranks repeat.
            Summary { job, warnings, .. } = timeline.summary()?;
        }
        if input.wants_tables() {
            let message = "a trace has no counters, and so no metric tables";
            warnings.push(Warning::new(WarningKind::MissingData, message));
        }
        let has_kernels = !kernels.is_empty();
        let (kernels, regions) = match has_kernels {
            true => (timed(kernels), Some(timed(regions))),
            false => (timed(regions), None),
        };
        let kernels = Kernels::Timed(Box::new(Timed { kernels, has_kernels, job }));
        Ok(Self { path, kernels, regions, breakdown, warnings, chosen: None })
    }

    pub fn counters(&self) -> Option<&Counted> {
        match &self.kernels {
            Kernels::Counted(counted) => Some(counted),
            Kernels::Timed(_) => None,
        }
    }

    pub fn counters_mut(&mut self) -> Option<&mut Counted> {
        match &mut self.kernels {
            Kernels::Counted(counted) => Some(counted),
            Kernels::Timed(_) => None,
        }
    }

    pub fn view(&self) -> views::Run<'_> {
        let path = &self.path;
        match &self.kernels {
            Kernels::Counted(counted) => {
                let analysis = &counted.analysis;
                views::Run {
                    path,
                    analysis: Some(analysis),
                    job: analysis.job.as_ref(),
                    has_kernels: true,
                }
            }
            Kernels::Timed(timed) => views::Run {
                path,
                analysis: None,
                job: timed.job.as_ref(),
                has_kernels: timed.has_kernels,
            },
        }
    }

    /// Each says which recording it is about, unless it names one of that one's files.
    pub fn warnings(&self) -> impl Iterator<Item = Warning> {
        let of_counters = self.counters().into_iter().flat_map(|it| &it.analysis.warnings);
        let directory = format!("{}/", self.path.trim_end_matches('/'));
        of_counters.chain(&self.warnings).map(move |warning| {
            if warning.message.contains(&directory) {
                warning.clone()
            } else {
                Warning::new(warning.kind, format!("{}: {warning}", self.path))
            }
        })
    }

    pub fn kernels(&self) -> &[Kernel] {
        match &self.kernels {
            Kernels::Counted(counted) => &counted.analysis.kernels,
            Kernels::Timed(timed) => &timed.kernels,
        }
    }

    pub fn chosen_kernels(&self) -> Vec<&Kernel> {
        let is_chosen = |kernel: &&Kernel| {
            self.chosen.as_ref().is_none_or(|names| names.contains(&kernel.name))
        };
        self.kernels().iter().filter(is_chosen).collect()
    }

    /// Keeps only these kernels, and no regions, steps or operators.
    pub fn narrow(&mut self, names: Names, input: &Input) -> Result<()> {
        if let Some(counted) =
            self.counters_mut().filter(|_| input.wants_tables() && !names.is_empty())
        {
            counted.settings.filter.kernels = vec![KernelChoice::Names(names.clone())];
            counted.analysis = counted.analyzer.analyze(&counted.settings)?;
        }
        self.chosen = Some(names);
        self.regions = None;
        self.breakdown = Breakdown::default();
        Ok(())
    }
}

fn timings(timeline: &Timeline) -> Result<(Timings, Breakdown)> {
    let read = || {
        let all = timeline.trace.timings()?;
        let may_have_steps =
            !all.operators.is_empty() || !all.kernels.is_empty() && !all.regions.is_empty();
        let breakdown = may_have_steps.then(|| Breakdown::of(&timeline.trace.sources));
        Ok((all, breakdown.transpose()?.unwrap_or_default()))
    };
    timeline.progress.during("Reading the trace", read).map_err(Error::from_boxed)
}

fn timed(by_name: BTreeMap<String, Vec<TimedCalls>>) -> Vec<Kernel> {
    timed_kernels(by_name.into_iter().map(|(name, calls)| (name.into(), calls)))
}

/// Without one, the timeline of a profile is only its table of counters read again.
fn has_timeline(path: &Path) -> bool {
    let holds_one = |directory: &Path| directory.join(TIMELINE_DIRECTORY).is_dir();
    holds_one(path) || rank_directories(path).iter().any(|rank| holds_one(&rank.path))
}
