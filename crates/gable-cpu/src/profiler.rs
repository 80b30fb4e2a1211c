//! The runs of a profile, in order.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use gable_collect::launch::Program;
use gable_collect::profile::Selection;
use gable_formats::manifest::Pass;
use gable_model::timeline::{StringId, Strings};
use gable_model::{Warning, WarningCode, WarningKind};

use crate::attribution::Attribution;
use crate::bursts;
use crate::coverage::Coverage;
use crate::error::CpuError;
use crate::estimates::Estimates;
use crate::findings::{FEWEST_TIME_SAMPLES, Findings};
use crate::kernels::Kernels;
use crate::machine::Machine;
use crate::meanings::Meanings;
use crate::pass::RecordedPass;
use crate::plan::Probes;
use crate::rows::Rows;
use crate::runner::PassRunner;
use crate::samples::{Evidence, State};
use crate::table::{COUNT_COLUMNS, MODEL_COLUMNS};
use crate::tally::Tally;
use crate::work::Count;
use crate::workload::Profile;

/// The calls of a function are its dispatches if they last this long, against a fifth of a
/// microsecond for the probes. Shorter ones are timed together, by their samples.
const LEAST_TIMED_CALL_NS: u64 = 10_000;
/// A function with too few samples to be hot is still a kernel with this share of all FLOPs.
const NOTABLE_SHARE: u64 = 100;
const FEWEST_NOTABLE_FLOPS: u64 = 1000;
/// How many functions are kernels, by their instructions, when nothing else tells.
const FALLBACK_KERNELS: usize = 5;

/// What to profile.
pub struct Settings<'a> {
    /// The profile's directory, which exists. The run for times is recorded inside it.
    pub directory: &'a Path,
    /// What the kernels are.
    pub kernels: Kernels,
    /// Which of their dispatches to keep.
    pub selection: &'a Selection,
    /// The columns that are wanted. A run that gives none of them is left out.
    pub counters: &'a [String],
    /// Whether the program runs only once, and is timed while it is counted.
    pub runs_once: bool,
    /// Whether the profile holds the text of its kernels' source files.
    pub keeps_source: bool,
    /// Is told of each run.
    pub progress: &'a dyn Fn(Step<'_>),
}

/// News for the user.
pub enum Step<'a> {
    /// A run begins.
    Pass {
        /// From 1.
        number: usize,
        /// What it is for.
        purpose: &'static str,
    },
    /// The only run begins.
    OnlyRun,
    /// A rerun failed, and this is the end of its output.
    FailedOutput(&'a str),
}

struct Profiler<'a> {
    runner: PassRunner<'a>,
    settings: &'a Settings<'a>,
    names: Strings,
    /// The functions whose calls are dispatches, with their files.
    timed: Vec<(StringId, PathBuf)>,
    passes: Vec<Pass>,
    warnings: Vec<Warning>,
    /// That of the last run.
    outcome: gable_collect::launch::Outcome,
}

/// Those of `counters` that each run with probes gives. The others come from the run for times.
pub fn passes(counters: &[String]) -> Vec<Vec<String>> {
    let among = |columns: &[&str]| {
        Vec::from_iter(counters.iter().filter(|name| columns.contains(&name.as_str())).cloned())
    };
    [among(&COUNT_COLUMNS)]
        .into_iter()
        .chain(Some(among(&MODEL_COLUMNS)).filter(|pass| !pass.is_empty()))
        .collect()
}

/// Runs the program up to four times. What a later run cannot give becomes a warning.
pub fn profile(
    program: &Program,
    machine: &Machine,
    settings: &Settings<'_>,
) -> Result<Profile, CpuError> {
    let runner =
        PassRunner { program, machine, directory: settings.directory, kernels: settings.kernels };
    let mut names = Strings::default();
    let wants_traffic = passes(settings.counters).len() > 1;
    let (mut first, counters) = if settings.runs_once {
        (settings.progress)(Step::OnlyRun);
        let counters = columns(&Probes {
            counts_blocks: true,
            models_caches: wants_traffic,
            ..Probes::default()
        });
        (runner.once(wants_traffic, &mut names)?, counters)
    } else {
        (settings.progress)(Step::Pass { number: 1, purpose: "times" });
        (runner.sample(&mut names)?, Vec::new())
    };
    let passes = vec![Pass { counters, seconds: first.outcome.elapsed.as_secs_f64() }];
    let warnings = std::mem::take(&mut first.warnings);
    let outcome = first.outcome;
    let mpi = first.mpi_time();
    let mut profiler =
        Profiler { runner, settings, names, timed: Vec::new(), passes, warnings, outcome };
    if first.attribution.invocations.is_empty() {
        // The only run has found its functions' times, however it ended.
        let has_functions = settings.runs_once && !first.samples.hot_functions().is_empty();
        if !profiler.may_go_on() && !has_functions {
            return Err(CpuError::ProgramFailed(outcome));
        } else if settings.kernels == Kernels::OpenMp {
            return Err(CpuError::NoOpenMp);
        }
    }
    let counted = match settings.runs_once {
        true => profiler.count_in_bursts(&mut first, wants_traffic)?,
        false => profiler.count_in_reruns(&mut first, wants_traffic)?,
    };
    let Profiler { names, passes, warnings, outcome, .. } = profiler;
    let Counted { rows, evidence, counts, traffic, estimates } = counted;
    let findings = Findings {
        program,
        machine,
        first,
        rows,
        evidence,
        counts,
        traffic,
        estimates,
        names,
        passes,
        warnings,
        outcome,
    };
    Profile::new(findings, mpi, settings.keeps_source)
}

/// The columns that a run with these probes gives.
fn columns(probes: &Probes) -> Vec<String> {
    let columns =
        [(probes.counts_blocks, &COUNT_COLUMNS[..]), (probes.models_caches, &MODEL_COLUMNS[..])];
    let columns = columns.into_iter().filter(|(is_on, _)| *is_on).flat_map(|(_, columns)| columns);
    columns.map(|column| (*column).to_owned()).collect()
}

/// See [`Findings`].
struct Counted {
    rows: Rows,
    evidence: HashMap<StringId, Evidence>,
    counts: Option<Tally>,
    traffic: Option<Tally>,
    estimates: Option<Estimates>,
}

impl Profiler<'_> {
    fn count_in_reruns(
        &mut self,
        first: &mut RecordedPass,
        wants_traffic: bool,
    ) -> Result<Counted, CpuError> {
        let has_regions = !first.attribution.invocations.is_empty();
        let selection = self.settings.selection;
        let hot = if has_regions { Vec::new() } else { first.samples.hot_functions() };
        if !has_regions {
            self.runner.kernels = Kernels::Functions;
            self.time_calls(first, &hot)?;
        }
        let evidence = self.evidence(first, has_regions);
        // Which functions are kernels is known only after the counts. Until then all calls are kept.
        let so_far = if has_regions { selection } else { &Selection::default() };
        let mut rows = Rows::new(&first.attribution, &[], so_far, &self.names)?;
        let counting = Probes { counts_blocks: true, ..Probes::default() };
        let run = self.rerun("counts", counting.clone())?;
        if !has_regions {
            let tally = self.tally(run.as_ref(), &rows)?;
            let sampled = self.sampled_kernels(&hot, tally.as_ref(), &evidence);
            rows = Rows::new(&first.attribution, &sampled, selection, &self.names)?;
        }
        let counts = self.tally({ run }.as_ref(), &rows)?;
        let mut traffic = None;
        if wants_traffic {
            let run =
                self.rerun("estimates of traffic", Probes { models_caches: true, ..counting })?;
            traffic = self.tally(run.as_ref(), &rows)?;
        }
        Ok(Counted { rows, evidence, counts, traffic, estimates: None })
    }

    fn count_in_bursts(
        &mut self,
        run: &mut RecordedPass,
        has_traffic: bool,
    ) -> Result<Counted, CpuError> {
        let has_regions = !run.attribution.invocations.is_empty();
        let selection = self.settings.selection;
        let mut meanings = Meanings::new(Arc::clone(&run.slots));
        let (shares, last_harvests_ns) =
            bursts::shares(run, self.runner.machine, &mut meanings, &mut self.names)?;
        let paces = match has_regions {
            true => bursts::correct_times(run, &shares),
            false => {
                shares.iter().map(|(function, shares)| (*function, shares.pace(None))).collect()
            }
        };
        let so_far = if has_regions { selection } else { &Selection::default() };
        let mut rows = Rows::new(&run.attribution, &[], so_far, &self.names)?;
        let coverage = Coverage::new(run, last_harvests_ns);
        let gaps = coverage.gaps(run, &rows, &shares);
        let weights = coverage.drop_slowed_samples(run, &paces);
        let mut evidence = self.evidence(run, has_regions);
        for (kernel, evidence) in &mut evidence {
            evidence.weight = weights.get(kernel).copied();
        }
        let mut counts = Some(Tally::new(run, &rows, meanings, &mut self.names)?);
        if !has_regions {
            let sampled =
                self.sampled_kernels(&run.samples.hot_functions(), counts.as_ref(), &evidence);
            rows = Rows::new(&run.attribution, &sampled, selection, &self.names)?;
        }
        if run.has_gaps() {
            counts = None;
            self.warn("the run could not record everything, so its counts are missing; profile into a directory with room".into());
        }
        let estimates = Some(Estimates { shares, paces, gaps, has_traffic });
        Ok(Counted { rows, evidence, counts, traffic: None, estimates })
    }

    fn may_go_on(&self) -> bool {
        self.outcome.status.success() && !self.outcome.interrupted
    }

    fn warn(&mut self, message: String) {
        self.warnings.push(Warning::new(WarningKind::MissingData, message));
    }

    fn tally(&mut self, run: Option<&RecordedPass>, rows: &Rows) -> std::io::Result<Option<Tally>> {
        let meanings = |run: &RecordedPass| Meanings::new(Arc::clone(&run.slots));
        run.map(|run| Tally::new(run, rows, meanings(run), &mut self.names)).transpose()
    }

    /// `None` if it failed, or an earlier run did.
    fn rerun(
        &mut self,
        purpose: &'static str,
        mut probes: Probes,
    ) -> Result<Option<RecordedPass>, CpuError> {
        if !self.may_go_on() {
            return Ok(None);
        }
        let number = self.passes.len() + 1;
        (self.settings.progress)(Step::Pass { number, purpose });
        let counters = columns(&probes);
        probes.timed = self
            .timed
            .iter()
            .map(|(name, file)| (file.clone(), self.names[*name].to_owned()))
            .collect();
        let timed: Vec<_> = self.timed.iter().map(|(name, _)| *name).collect();
        let run = self.runner.probe(probes, &timed, &mut self.names)?;
        self.outcome = run.outcome;
        if let Some(failure) = run.outcome.failure().filter(|_| !run.outcome.interrupted) {
            (self.settings.progress)(Step::FailedOutput(
                run.failed_output.as_deref().unwrap_or_default(),
            ));
            self.warn(format!(
                "the program {failure} in pass {number}, so its {purpose} are missing; it must be able to run \
                 again, without what it read from a terminal, and with its code moved"
            ));
        } else if run.lost_records > 0 {
            self.warnings.extend(
                run.warnings.iter().filter(|at| at.code == WarningCode::RecorderNote).cloned(),
            );
            self.warn(format!("pass {number} could not record everything, so its {purpose} are missing; set TMPDIR to a directory with room"));
        }
        if !self.may_go_on() || run.lost_records > 0 {
            return Ok(None);
        }
        self.passes.push(Pass { counters, seconds: run.outcome.elapsed.as_secs_f64() });
        Ok(Some(run))
    }

    /// Gives `first` the attribution and the events of a run in which the calls of hot functions are timed.
    fn time_calls(&mut self, first: &mut RecordedPass, hot: &[StringId]) -> Result<(), CpuError> {
        self.timed = first.samples.timeable(hot);
        let run = if self.timed.is_empty() {
            None
        } else {
            self.rerun("times of calls", Probes::default())?
        };
        let Some(run) = run else {
            self.timed.clear();
            return Ok(());
        };
        let mut total_ns = HashMap::<_, u64>::default();
        run.attribution
            .invocations
            .iter()
            .for_each(|call| *total_ns.entry(call.span.kernel).or_default() += call.own_ns);
        let is_long = |function: &StringId| {
            total_ns.get(function).is_some_and(|ns| {
                ns / run.attribution.counts[function] as u64 >= LEAST_TIMED_CALL_NS
            })
        };
        self.timed.retain(|(function, _)| is_long(function));
        let spans = run
            .attribution
            .invocations
            .iter()
            .map(|call| call.span)
            .filter(|span| is_long(&span.kernel));
        first.attribution = Attribution::new(spans.collect(), HashMap::default(), run.enclosures);
        first.events = run.events;
        Ok(())
    }

    /// The samples of each kernel, and of each function outside all kernels.
    fn evidence(&mut self, first: &RecordedPass, has_regions: bool) -> HashMap<StringId, Evidence> {
        let mut evidence = HashMap::<_, Evidence>::default();
        let mut outside = 0;
        let mut all = 0;
        for sample in &first.samples.all {
            let site = &first.samples.sites[sample.site];
            let invocation = first.attribution.at(sample.thread, sample.ns).filter(|_| has_regions);
            let invocation = invocation.map(|at| first.attribution.invocations[at]);
            let (kernel, is_caller) = if has_regions {
                let span = invocation.map(|invocation| invocation.span);
                all += usize::from(site.state == State::Running);
                outside += usize::from(site.state == State::Running && span.is_none());
                let Some(span) = span else { continue };
                (span.kernel, span.thread == sample.thread)
            } else {
                (site.owner(|function| first.attribution.counts.contains_key(function)), true)
            };
            let evidence = evidence.entry(kernel).or_default();
            evidence.add(sample, is_caller);
            let is_first = invocation.is_some_and(|invocation| invocation.ordinal == 0);
            evidence.running_in_first +=
                u64::from(is_first && matches!(site.state, State::Running | State::InRuntime));
        }
        if all >= 100 && 2 * outside > all {
            let share = 100 * outside / all;
            let message = format!(
                "{share}% of the program's running time is outside its kernels; `--cpu-kernels \
                 functions` shows where"
            );
            self.warnings.push(Warning::of(WarningCode::OutsideKernels, message));
        }
        evidence
    }

    /// The functions that are kernels although their calls were not timed, with their sampled times.
    fn sampled_kernels(
        &self,
        hot: &[StringId],
        tally: Option<&Tally>,
        evidence: &HashMap<StringId, Evidence>,
    ) -> Vec<(StringId, u64)> {
        let mut counted: Vec<_> = tally.iter().flat_map(|tally| &tally.outside).collect();
        counted.sort_by_key(|(function, totals)| {
            (std::cmp::Reverse(totals.work[Count::Instructions]), **function)
        });
        let in_calls = tally.iter().flat_map(|tally| tally.rows.iter().flatten());
        let flops: u64 = in_calls
            .chain(counted.iter().map(|(_, totals)| *totals))
            .map(|totals| totals.work.flops())
            .sum();
        let selection = self.settings.selection;
        let notable = counted.iter().filter(|(function, totals)| {
            totals.work.flops() >= (flops / NOTABLE_SHARE).max(FEWEST_NOTABLE_FLOPS)
                || !selection.filter.kernels.is_empty()
                    && selection.filter.names(&self.names[**function])
        });
        let has_time = |function: &&StringId| {
            evidence.get(function).is_some_and(|at| at.samples() >= FEWEST_TIME_SAMPLES)
        };
        let functions = hot.iter().filter(has_time).chain(notable.map(|(function, _)| *function));
        let mut functions: Vec<_> = functions.copied().collect();
        if functions.is_empty() && self.timed.is_empty() {
            let busiest = counted.iter().take(FALLBACK_KERNELS).map(|(function, _)| *function);
            functions.extend(hot.iter().chain(busiest));
        }
        functions.retain(|function| self.timed.iter().all(|(timed, _)| timed != function));
        functions.sort_unstable();
        functions.dedup();
        let time = |function| {
            evidence.get(&function).map_or(0, |evidence| evidence.ns(evidence.samples()))
        };
        functions.into_iter().map(|function| (function, time(function))).collect()
    }
}
