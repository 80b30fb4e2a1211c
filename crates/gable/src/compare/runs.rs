//! The runs of a comparison: each a workload or a trace, with the kernels that were chosen.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{anyhow, bail, ensure};
use gable_formats::trace::{Durations, Trace};
use gable_formats::workload;
use gable_metrics::analysis::{Analysis, Kernel, KernelChoice, Settings, timed_kernels};
use gable_metrics::compare::Comparison;
use gable_metrics::job::Job;
use gable_metrics::timeline::Summary;
use gable_metrics::{Blocks, PC_SAMPLING_PANEL};
use gable_model::{Warning, WarningKind};
use gable_report::compare as views;
use gable_report::numbers::counted;

use super::repeats;
use crate::analyze::database::Export;
use crate::analyze::files::FileFlags;
use crate::analyze::input::{InputFlags, Opened};
use crate::analyze::pc_sampling::chosen_samples;
use crate::traces::report::summarise;
use crate::{progress, usage_error};

/// Which metric tables to compute.
#[derive(Clone, Copy)]
pub struct Tables {
    pub are_wanted: bool,
    /// Without `-b`: every panel, not only those that the base was recorded for.
    pub all: bool,
    pub per_kernel: bool,
}

type Names = HashSet<Arc<str>>;

struct Counters {
    opened: Opened,
    settings: Settings,
    analysis: Analysis,
}

struct Times {
    /// Its regions, if it has no kernels.
    kernels: Vec<Kernel>,
    /// `None` if they stand in for the kernels.
    regions: Option<Vec<Kernel>>,
    job: Option<Job>,
    warnings: Vec<Warning>,
}

enum Recording {
    Counters(Box<Counters>),
    Trace(Box<Times>),
}

struct Run {
    path: String,
    recording: Recording,
    /// `None` without `-k`.
    chosen: Option<Names>,
}

/// The base, and then the others.
pub struct Runs {
    runs: Vec<Run>,
    /// Whether each run had a `-k` of its own.
    are_paired_by_hand: bool,
}

impl Runs {
    pub fn load(paths: &[PathBuf], input: &InputFlags, tables: Tables) -> anyhow::Result<Self> {
        let inputs = (0..paths.len()).map(|run| repeats::of_run(input, run, paths.len()));
        let inputs = inputs.collect::<anyhow::Result<Vec<_>>>()?;
        let mut runs: Vec<Run> = Vec::new();
        for (path, input) in paths.iter().zip(&inputs) {
            let recording = match open(path, input)? {
                Ok(opened) => {
                    let mut settings = settings(&opened, input, tables, runs.first())?;
                    settings.filter.kernels.clear();
                    // With -k, the tables wait until the kernels are known.
                    let names_only = Settings { blocks: Blocks::none(), ..settings.clone() };
                    let first = if input.kernels.is_empty() { &settings } else { &names_only };
                    let analysis = opened.analyze(first)?;
                    Recording::Counters(Box::new(Counters { opened, settings, analysis }))
                }
                Err(trace) => read_trace(path, &trace, input, tables)?,
            };
            runs.push(Run { path: path.display().to_string(), recording, chosen: None });
        }
        let mut runs = Self { runs, are_paired_by_hand: input.repeats.pairs_kernels() };
        if !input.kernels.is_empty() {
            let chosen = runs.choose(&inputs)?;
            for (run, names) in runs.runs.iter_mut().zip(chosen) {
                run.narrow(names, tables)?;
            }
        }
        Ok(runs)
    }

    /// A rank that is given for all runs is the base's: the kernel is followed by its name, so that
    /// it is still compared with itself when the ranks swap.
    fn choose(&self, inputs: &[InputFlags]) -> anyhow::Result<Vec<Names>> {
        let mut chosen = vec![Names::new(); self.runs.len()];
        let choosers = if self.are_paired_by_hand { inputs } else { &inputs[..1] };
        for (owner, input) in choosers.iter().enumerate() {
            for text in &input.kernels {
                let choice = KernelChoice::parse(text);
                let is_own = self.are_paired_by_hand || matches!(choice, KernelChoice::Rank(_));
                let mut found = 0;
                for run in (0..self.runs.len()).filter(|run| *run == owner || !is_own) {
                    let kernels = self.runs[run].kernels().iter();
                    let matching =
                        kernels.filter(|kernel| choice.matches(&kernel.name, kernel.rank));
                    chosen[run]
                        .extend(matching.inspect(|_| found += 1).map(|one| one.name.clone()));
                }
                let place = if is_own { &self.runs[owner].path } else { "any run" };
                ensure!(found > 0, "-k {text:?} chooses no kernel of {place}");
            }
        }
        if !self.are_paired_by_hand {
            // Twice, so that a kernel which one candidate names reaches the others through the base.
            let comparisons = self.comparisons();
            follow_names(&comparisons, &mut chosen);
            follow_names(&comparisons, &mut chosen);
        }
        Ok(chosen)
    }

    /// Each run after the first, set against the first.
    pub fn comparisons(&self) -> Vec<Comparison<'_>> {
        let base = self.runs[0].chosen_kernels();
        let compare = |run| match (&base[..], &Run::chosen_kernels(run)[..]) {
            ([base], [new]) if self.are_paired_by_hand => Comparison::of_pair(base, new),
            (base, new) => Comparison::by_name(base, new),
        };
        self.runs[1..].iter().map(compare).collect()
    }

    /// The same for the regions of traces that have kernels too, unless `-k` chose among those.
    pub fn region_comparisons(&self) -> Vec<Comparison<'_>> {
        let compare = |run: &Run| run.counters().is_none() && self.runs[0].counters().is_none();
        let lists = self.runs[1..].iter().map(|run| match compare(run) {
            true => [self.runs[0].regions(), run.regions()],
            false => Default::default(),
        });
        lists.map(|[base, new]| Comparison::by_name(&base, &new)).collect()
    }

    pub fn base(&self) -> views::Run<'_> {
        self.runs[0].view()
    }

    pub fn views(&self) -> impl Iterator<Item = views::Run<'_>> {
        self.runs.iter().map(Run::view)
    }

    /// The warnings of every run, each saying which run it is about.
    pub fn warnings(&self, were_exported: bool) -> Vec<Warning> {
        let mut seen = HashSet::new();
        let all = self.runs.iter().flat_map(Run::warnings);
        let mut warnings: Vec<_> = all.filter(|one| seen.insert(one.message.clone())).collect();
        let traces = self.runs.iter().filter(|run| run.counters().is_none()).count();
        if (1..self.runs.len()).contains(&traces) {
            let message = "a trace is compared with a profile, in which kernels run one at a time \
                           and may find their caches cold; that alone can change their times";
            warnings.push(Warning::new(WarningKind::RunsDiffer, message));
        }
        let ranks = |run: &Run| run.view().job.map_or(1, |job| job.ranks.len());
        let base = &self.runs[0];
        for other in self.runs.iter().filter(|run| ranks(run) != ranks(base)) {
            let message = format!(
                "{} has {} and {} has {}, so a call may have another share of the work, and totals \
                 are over other numbers of ranks",
                base.path,
                counted(ranks(base), "rank", "ranks"),
                other.path,
                ranks(other)
            );
            warnings.push(Warning::new(WarningKind::RunsDiffer, message));
        }
        let names_samples = |base: &Counters| {
            base.opened.catalogue.has_pc_sampling()
                && base.settings.blocks.names_panel(PC_SAMPLING_PANEL.0)
        };
        if !were_exported && self.runs[0].counters().is_some_and(names_samples) {
            let message =
                "PC samples are not compared; `analyze -b 21` lists those of one workload";
            warnings.push(Warning::new(WarningKind::MissingData, message));
        }
        warnings
    }

    /// Writes all workloads into one database.
    pub fn export(&mut self, files: &FileFlags) -> anyhow::Result<()> {
        let mut samples = Vec::new();
        for run in &mut self.runs {
            let Recording::Counters(counters) = &mut run.recording else {
                bail!("{} is a trace, which has no metrics; `gable convert` exports it", run.path);
            };
            let Counters { opened, settings, analysis } = &mut **counters;
            samples.push(chosen_samples(opened, settings, analysis)?.unwrap_or_default());
        }
        let exports =
            self.runs.iter().zip(&samples).filter(|(run, _)| !run.chosen_kernels().is_empty());
        let exports = exports.filter_map(|(run, samples)| {
            let Counters { opened, analysis, .. } = run.counters()?;
            Some(Export { opened, analysis, samples })
        });
        files.export(&exports.collect::<Vec<_>>())
    }
}

impl Run {
    fn counters(&self) -> Option<&Counters> {
        match &self.recording {
            Recording::Counters(counters) => Some(counters),
            Recording::Trace(..) => None,
        }
    }

    fn view(&self) -> views::Run<'_> {
        let (analysis, job, has_kernels) = match &self.recording {
            Recording::Counters(counters) => {
                (Some(&counters.analysis), &counters.analysis.job, true)
            }
            Recording::Trace(times) => (None, &times.job, times.regions.is_some()),
        };
        views::Run { path: &self.path, analysis, job: job.as_ref(), has_kernels }
    }

    /// Each says which run it is about, unless it names one of the run's files.
    fn warnings(&self) -> impl Iterator<Item = Warning> {
        let warnings = match &self.recording {
            Recording::Counters(counters) => &counters.analysis.warnings,
            Recording::Trace(times) => &times.warnings,
        };
        let directory = format!("{}/", self.path.trim_end_matches('/'));
        warnings.iter().map(move |warning| {
            if warning.message.contains(&directory) {
                warning.clone()
            } else {
                Warning::new(warning.kind, format!("{}: {warning}", self.path))
            }
        })
    }

    fn kernels(&self) -> &[Kernel] {
        match &self.recording {
            Recording::Counters(counters) => &counters.analysis.kernels,
            Recording::Trace(times) => &times.kernels,
        }
    }

    fn regions(&self) -> Vec<&Kernel> {
        match &self.recording {
            Recording::Trace(times) if self.chosen.is_none() => {
                times.regions.iter().flatten().collect()
            }
            _ => Vec::new(),
        }
    }

    fn chosen_kernels(&self) -> Vec<&Kernel> {
        let is_chosen = |kernel: &&Kernel| {
            self.chosen.as_ref().is_none_or(|names| names.contains(&kernel.name))
        };
        self.kernels().iter().filter(is_chosen).collect()
    }

    fn narrow(&mut self, names: Names, tables: Tables) -> anyhow::Result<()> {
        if let Recording::Counters(counters) = &mut self.recording
            && tables.are_wanted
            && !names.is_empty()
        {
            counters.settings.filter.kernels = vec![KernelChoice::Names(names.clone())];
            counters.analysis = counters.opened.analyze(&counters.settings)?;
        }
        self.chosen = Some(names);
        Ok(())
    }
}

/// Chooses the partner of each chosen kernel too.
fn follow_names(comparisons: &[Comparison<'_>], chosen: &mut [Names]) {
    for (comparison, run) in comparisons.iter().zip(1..) {
        for pair in &comparison.pairs {
            if chosen[0].contains(&pair.base.name) || chosen[run].contains(&pair.new.name) {
                chosen[0].insert(pair.base.name.clone());
                chosen[run].insert(pair.new.name.clone());
            }
        }
    }
}

/// A workload or, failing that, a trace.
fn open(path: &Path, input: &InputFlags) -> anyhow::Result<Result<Opened, Trace>> {
    let refusal = match input.open(path) {
        Ok(opened) => return Ok(Ok(opened)),
        // Parts of a damaged workload could pass for a trace.
        Err(refusal) if !path.exists() || workload::holds_workload(path) => return Err(refusal),
        Err(refusal) => refusal,
    };
    let trace =
        Trace::open(&[path]).map_err(|cause| anyhow!("{refusal:#}\nnor is it a trace: {cause}"));
    Ok(Err(trace?))
}

/// `-b` means the base's ids. Another architecture numbers its metrics otherwise, so it gets all.
fn settings(
    opened: &Opened,
    input: &InputFlags,
    tables: Tables,
    base: Option<&Run>,
) -> anyhow::Result<Settings> {
    let Opened { workload, catalogue, .. } = opened;
    let unasked = match (tables.are_wanted, tables.all || base.is_some()) {
        (false, _) => Blocks::none(),
        (true, true) => Blocks::default(),
        (true, false) => Blocks::recorded(catalogue, &workload.recorded_blocks),
    };
    let mut input = input.clone();
    if base
        .and_then(Run::counters)
        .is_some_and(|base| base.analysis.device.arch != workload.device.arch)
    {
        input.blocks.clear();
    }
    Ok(Settings { per_kernel: tables.per_kernel, ..input.settings(catalogue, unasked)? })
}

fn read_trace(
    path: &Path,
    trace: &Trace,
    input: &InputFlags,
    tables: Tables,
) -> anyhow::Result<Recording> {
    let path = path.display();
    if !input.dispatches.is_empty() || !input.gpus.is_empty() || input.ranks.is_some() {
        return Err(usage_error(format!(
            "{path} is a trace; -d, --gpu-id and --ranks apply to workloads"
        )));
    }
    let read = progress::shown("Reading the trace", None, || trace.durations());
    let ([kernels, regions], mut warnings) = read.map_err(|cause| anyhow!(cause))?;
    ensure!(
        !kernels.is_empty() || !regions.is_empty(),
        "{path} holds no GPU kernels and no regions; trace it again with --kernel-trace or, for work \
         on the CPU, record it with `gable profile`"
    );
    let mut job = None;
    if trace
        .sources
        .iter()
        .any(|source| source.identity().rank > Some(0) || source.identity().job_size > Some(1))
    {
        // The summary has the same warnings, without those that a thousand ranks repeat.
        Summary { job, warnings, .. } = summarise(trace)?;
        warnings.extend(job.iter().flat_map(|job| gable_report::job::warnings(job, "trace")));
    }
    if tables.are_wanted {
        let message = "a trace has no counters, and so no metric tables";
        warnings.push(Warning::new(WarningKind::MissingData, message));
    }
    let timed = |durations: Durations| {
        let as_numbers = |all: Vec<u64>| all.into_iter().map(|ns| ns as f64).collect();
        timed_kernels(durations.into_iter().map(|(name, all)| (name.into(), as_numbers(all))))
    };
    let (kernels, regions) = match kernels.is_empty() {
        true => (timed(regions), None),
        false => (timed(kernels), Some(timed(regions))),
    };
    Ok(Recording::Trace(Box::new(Times { kernels, regions, job, warnings })))
}
