//! The recordings of a comparison, and which of their kernels are set against each other.

use std::collections::HashSet;

use anyhow::{bail, ensure};
use gable_metrics::PC_SAMPLING_PANEL;
use gable_metrics::analysis::KernelChoice;
use gable_metrics::compare::{Comparison, Gate, Level, Levels};
use gable_model::{Warning, WarningKind};
use gable_report::compare::{Candidate, Report};
use gable_report::numbers::counted;

use super::side::{Counted, Input, Names, Side};
use crate::analysis::{Export, ExportDatabase, chosen_samples};
use crate::error::{Result, invalid};
use crate::progress::Progress;
use crate::recording::OpenOptions;

/// How recordings are compared.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// How each is read.
    pub options: OpenOptions,
    /// Whether each input chooses its own kernels, which are paired whatever their names. Otherwise
    /// the base's choice holds for all.
    pub pairs_by_hand: bool,
}

/// The changes that matter, in percent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    /// A [`Gate`] fails a kernel that got slower by more than this, and by more than its noise.
    pub fail_above: Option<f64>,
    /// Values that differ by more than this are pointed out.
    pub point_out_above: Option<f64>,
}

/// A base and the recordings that are set against it. Each may be a profile or a trace.
///
/// ```
/// use gable::compare::{Compared, Input, Limits, Settings};
///
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
/// let inputs = [Input::new("examples/h100"), Input::new("examples/h100")];
/// let compared = Compared::open(&inputs, &Settings::default(), &gable::Progress::default())?;
/// let limits = Limits { fail_above: Some(5.0), ..Limits::default() };
/// compared.with_report(limits, |report| {
///     let gate = report.candidates[0].gate.as_ref();
///     assert!(gate.is_some_and(|gate| gate.failed.is_empty()));
/// });
/// # Ok::<(), gable::Error>(())
/// ```
pub struct Compared {
    /// The base first.
    sides: Vec<Side>,
    pairs_by_hand: bool,
    was_exported: bool,
    progress: Progress,
}

impl Compared {
    /// Reads the recordings. The first is the base.
    pub fn open(inputs: &[Input], settings: &Settings, progress: &Progress) -> Result<Self> {
        if inputs.len() < 2 {
            return Err(invalid("a comparison takes two recordings or more"));
        }
        let mut sides = Vec::new();
        for input in inputs {
            sides.push(Side::open(input, &settings.options, sides.first(), progress)?);
        }
        let pairs_by_hand = settings.pairs_by_hand;
        let mut compared =
            Self { sides, pairs_by_hand, was_exported: false, progress: progress.clone() };
        if !inputs[0].settings.filter.kernels.is_empty() {
            let chosen = compared.choose(inputs)?;
            for ((side, names), input) in compared.sides.iter_mut().zip(chosen).zip(inputs) {
                side.narrow(names, input)?;
            }
        }
        Ok(compared)
    }

    /// A number that is given for all is the base's: the kernel is followed by its name, so that it
    /// is still compared with itself when the numbers swap.
    fn choose(&self, inputs: &[Input]) -> Result<Vec<Names>> {
        let mut chosen = vec![Names::new(); self.sides.len()];
        let choosers = if self.pairs_by_hand { inputs } else { &inputs[..1] };
        for (owner, input) in choosers.iter().enumerate() {
            for choice in &input.settings.filter.kernels {
                let is_own = self.pairs_by_hand || matches!(choice, KernelChoice::Rank(_));
                let mut found = 0;
                for side in (0..self.sides.len()).filter(|side| *side == owner || !is_own) {
                    let kernels = self.sides[side].kernels().iter();
                    let matching =
                        kernels.filter(|kernel| choice.matches(&kernel.name, kernel.rank));
                    chosen[side]
                        .extend(matching.inspect(|_| found += 1).map(|one| one.name.clone()));
                }
                let place = if is_own { &self.sides[owner].path } else { "any run" };
                ensure!(found > 0, "-k {:?} chooses no kernel of {place}", written(choice));
            }
        }
        if !self.pairs_by_hand {
            // Twice, so that a kernel which one candidate names reaches the others through the base.
            let comparisons = self.comparisons();
            follow_names(&comparisons, &mut chosen);
            follow_names(&comparisons, &mut chosen);
        }
        Ok(chosen)
    }

    /// The kernels of each recording after the first, set against those of the first.
    pub fn comparisons(&self) -> Vec<Comparison<'_>> {
        let base = self.sides[0].chosen_kernels();
        let compare = |side| match (&base[..], &Side::chosen_kernels(side)[..]) {
            ([base], [new]) if self.pairs_by_hand => Comparison::of_pair(base, new),
            (base, new) => Comparison::by_name(base, new),
        };
        self.sides[1..].iter().map(compare).collect()
    }

    /// The same for their regions. It is empty unless both have kernels and a timeline, and all
    /// launches count.
    pub fn region_comparisons(&self) -> Vec<Comparison<'_>> {
        let lists = self.sides[1..].iter().map(|side| (&self.sides[0].regions, &side.regions));
        let comparisons = lists.map(|lists| match lists {
            (Some(base), Some(new)) => {
                Comparison::by_name(&Vec::from_iter(base), &Vec::from_iter(new))
            }
            _ => Comparison::by_name(&[], &[]),
        });
        comparisons.collect()
    }

    /// Lends all that was compared to `show`.
    pub fn with_report<T>(&self, limits: Limits, show: impl FnOnce(&Report<'_>) -> T) -> T {
        let comparisons = self.comparisons();
        let regions = self.region_comparisons();
        let both = comparisons.iter().zip(&regions);
        let levels = |side: &Side| Levels::new(&self.sides[0].breakdown, &side.breakdown);
        let levels = Vec::from_iter(self.sides[1..].iter().map(levels));
        let levels = Vec::from_iter(levels.iter().map(Levels::compare));
        let all = self.sides[1..].iter().zip(both).zip(&levels);
        let candidates = all.map(|((side, (comparison, regions)), levels)| {
            let operators = levels.of(Level::Operators);
            let by_operators = comparison.pairs.is_empty() && !operators.pairs.is_empty();
            let gate = limits.fail_above.map(|limit| match by_operators {
                // A total over other numbers of steps says nothing.
                true => {
                    Gate { is_of_operators: true, grown: Vec::new(), ..Gate::new(operators, limit) }
                }
                false => Gate::new(comparison, limit),
            });
            Candidate { run: side.view(), comparison, regions, levels, gate }
        });
        let base = self.sides[0].view();
        show(&Report { base, candidates: candidates.collect(), threshold: limits.point_out_above })
    }

    /// The warnings of every run, each saying which run it is about.
    pub fn warnings(&self) -> Vec<Warning> {
        let mut seen = HashSet::new();
        let all = self.sides.iter().flat_map(Side::warnings);
        let mut warnings: Vec<_> = all.filter(|one| seen.insert(one.message.clone())).collect();
        let traces = self.sides.iter().filter(|side| side.counters().is_none()).count();
        if (1..self.sides.len()).contains(&traces) {
            let message = "a trace is compared with a profile, in which kernels run one at a time \
                           and may find their caches cold; that alone can change their times";
            warnings.push(Warning::new(WarningKind::RunsDiffer, message));
        }
        let ranks = |side: &Side| side.view().job.map_or(1, |job| job.ranks.len());
        let base = &self.sides[0];
        for other in self.sides.iter().filter(|side| ranks(side) != ranks(base)) {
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
        let names_samples = |base: &Counted| {
            base.analyzer.catalogue.has_pc_sampling()
                && base
                    .analyzer
                    .blocks(&base.settings)
                    .is_ok_and(|it| it.names_panel(PC_SAMPLING_PANEL.0))
        };
        if !self.was_exported && self.sides[0].counters().is_some_and(names_samples) {
            let message =
                "PC samples are not compared; `analyze -b 21` lists those of one workload";
            warnings.push(Warning::new(WarningKind::MissingData, message));
        }
        warnings
    }

    /// Puts the tables of all recordings into one database. It is an error if one has no counters.
    pub fn export(&mut self) -> Result<ExportDatabase> {
        let mut samples = Vec::new();
        for side in &mut self.sides {
            let Some(Counted { analyzer, settings, analysis }) = side.counters_mut() else {
                bail!("{} is a trace, which has no metrics; `gable convert` exports it", side.path);
            };
            samples.push(chosen_samples(analyzer, settings, analysis)?.unwrap_or_default());
        }
        self.was_exported = true;
        let exports =
            self.sides.iter().zip(&samples).filter(|(side, _)| !side.chosen_kernels().is_empty());
        let exports = exports.filter_map(|(side, samples)| {
            let Counted { analyzer, settings, analysis } = side.counters()?;
            Some(Export { analyzer, settings, analysis, samples })
        });
        ExportDatabase::fill(&exports.collect::<Vec<_>>(), &self.progress)
    }
}

fn written(choice: &KernelChoice) -> String {
    match choice {
        KernelChoice::Rank(number) => number.to_string(),
        KernelChoice::Pattern(pattern) => pattern.to_string(),
        KernelChoice::Names(names) => Vec::from_iter(names.iter().cloned()).join(" "),
    }
}

/// Chooses the partner of each chosen kernel too.
fn follow_names(comparisons: &[Comparison<'_>], chosen: &mut [Names]) {
    for (comparison, side) in comparisons.iter().zip(1..) {
        for pair in &comparison.pairs {
            if chosen[0].contains(&pair.base.name) || chosen[side].contains(&pair.new.name) {
                chosen[0].insert(pair.base.name.clone());
                chosen[side].insert(pair.new.name.clone());
            }
        }
    }
}
