//! Joining what the runs found into a workload, and saying what cannot be trusted.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::path::Path;

use foldhash::HashMap;
use gable_collect::launch::{Outcome, Program};
use gable_formats::counter_table::FILE_NAME;
use gable_formats::manifest::{FORMAT_VERSION, Manifest, Pass};
use gable_model::timeline::{MpiTime, StringId, Strings};
use gable_model::{MOST_TIME, Places, Warning, WarningKind};

use crate::events::{CACHE_MISSES, CYCLES, EVENTS};
use crate::rows::Rows;
use crate::run::Run;
use crate::samples::{Evidence, PERIOD_NS, Site, State};
use crate::table::{self, Line};
use crate::tally::{MOST_INSTRUCTIONS, Tally, Totals};
use crate::turns::{Pace, Shares};
use crate::work::{Count, Work};
use crate::{CpuError, Machine};

/// With fewer samples, a function's time is not known.
pub(crate) const FEWEST_TIME_SAMPLES: u64 = 10;
/// Fewer samples in code without probes may be the loader's, binding a first call.
const FEWEST_UNCOUNTED_SAMPLES: u64 = 5;
/// With fewer samples of misses, the model is the better source of a kernel's traffic.
const FEWEST_MISS_SAMPLES: u64 = 100;
/// Two runs do the same work if their FLOPs agree this well or, with none, their instructions.
const FLOP_TOLERANCE: f64 = 0.02;
const INSTRUCTION_TOLERANCE: f64 = 0.2;
/// The allocator's work varies by this much, since the runtime shares its heap.
const INSTRUCTION_NOISE: u64 = 1_000_000;
/// Below this, the marks at a kernel's ends are a notable part of its time.
const SHORT_KERNEL_NS: u64 = 1000;
/// The same in one run, where the counters are read there too.
const SHORT_COUNTED_KERNEL_NS: u64 = 100_000;
/// A kernel with less than this share of the time is not worth a warning about its estimates.
const NOTABLE_SHARE: u64 = 50;
const NAMED: usize = 5;

/// How the work of a profile's only run fell into its turns.
pub(crate) struct Turns {
    pub shares: HashMap<StringId, Shares>,
    pub paces: HashMap<StringId, Pace>,
    /// Whether the model of the caches had any.
    pub has_traffic: bool,
}

/// All that the runs gave.
pub(crate) struct Findings<'a> {
    pub program: &'a Program,
    pub machine: &'a Machine,
    /// With the timeline and the events of the run that timed the dispatches.
    pub first: Run,
    pub rows: Rows,
    pub evidence: HashMap<StringId, Evidence>,
    pub counts: Option<Tally>,
    pub traffic: Option<Tally>,
    pub turns: Option<Turns>,
    pub names: Strings,
    pub passes: Vec<Pass>,
    pub warnings: Vec<Warning>,
    pub outcome: Outcome,
}

/// A workload, not yet written.
pub struct Profile {
    pub(crate) manifest: Manifest,
    pub(crate) lines: Vec<Line>,
    /// Its time as a rank.
    pub mpi: Option<MpiTime>,
    /// How the last run of the program ended.
    pub outcome: Outcome,
}

/// A kernel's lines, each with the totals that the run for traffic gave.
type Lines = Vec<(Line, Option<Totals>)>;

impl Profile {
    pub(crate) fn new(mut findings: Findings<'_>) -> Result<Self, CpuError> {
        let mut kernels = findings.lines();
        if kernels.is_empty() {
            let ending = findings.outcome.failure().unwrap_or_else(|| "ended".to_owned());
            return Err(CpuError::NoKernel(ending));
        }
        findings.compare_runs(&mut kernels);
        findings.apply_turns(&mut kernels);
        findings.explain_times(&kernels);
        findings.explain_calls(&kernels);
        let places = findings.add_samples(&mut kernels);
        let mut lines: Vec<_> = kernels.into_values().flatten().map(|(line, _)| line).collect();
        lines.sort_by_key(|line| line.start_ns);
        let Findings { program, machine, passes, warnings, outcome, .. } = findings;
        let manifest = Manifest {
            format_version: FORMAT_VERSION,
            gable_version: env!("CARGO_PKG_VERSION").to_owned(),
            device: machine.device(),
            command: program
                .words()
                .iter()
                .map(|word| word.to_string_lossy().into_owned())
                .collect(),
            job: None,
            details: Vec::new(),
            blocks: Vec::new(),
            passes,
            has_timeline: false,
            places,
            warnings,
        };
        Ok(Self { manifest, lines, mpi: None, outcome })
    }

    /// Writes it into a directory. `blocks` are the panels that were asked for.
    pub fn write(mut self, directory: &Path, blocks: &[String]) -> io::Result<()> {
        table::write(File::create(directory.join(FILE_NAME))?, &self.lines)?;
        self.manifest.blocks = blocks.to_vec();
        self.manifest.write(directory).map_err(io::Error::other)
    }
}

impl Findings<'_> {
    fn warn(&mut self, kind: WarningKind, message: String) {
        self.warnings.push(Warning::new(kind, message));
    }

    /// Such as `"a", "b" and 3 more`.
    fn list(&self, kernels: &[StringId]) -> String {
        let named = kernels.iter().take(NAMED).map(|&kernel| format!("{:?}", &self.names[kernel]));
        let more = (kernels.len() > NAMED).then(|| format!(" and {} more", kernels.len() - NAMED));
        Vec::from_iter(named).join(", ") + &more.unwrap_or_default()
    }

    fn lines(&self) -> BTreeMap<StringId, Lines> {
        let mut kernels = BTreeMap::<_, Lines>::new();
        let mut add = |kernel: StringId,
                       line: Line,
                       is_counted: bool,
                       totals: &dyn Fn(&Tally) -> Option<Totals>| {
            let [counts, again] = [&self.counts, &self.traffic]
                .map(|tally| tally.as_ref().filter(|_| is_counted).and_then(totals));
            let traffic =
                again.as_ref().map(|again| table::traffic(again, self.machine.caches.len()));
            let calls = if line.calls > 0 {
                line.calls
            } else {
                counts.as_ref().map_or(0, Totals::calls).max(1)
            };
            let line = Line {
                kernel: self.names[kernel].to_owned(),
                calls,
                counts,
                traffic: traffic.unwrap_or_default(),
                ..line
            };
            kernels.entry(kernel).or_default().push((line, again));
        };
        for ((place, row), events) in self.rows.all.iter().enumerate().zip(self.events()) {
            let line = Line {
                start_ns: row.start_ns,
                duration_ns: Some(row.duration_ns),
                calls: row.calls,
                events,
                ..Line::default()
            };
            add(row.kernel, line, row.is_counted, &|tally| tally.rows[place].clone());
        }
        for &(function, is_counted) in &self.rows.sampled {
            let evidence = self
                .evidence
                .get(&function)
                .filter(|evidence| evidence.samples >= FEWEST_TIME_SAMPLES);
            let start_ns = evidence.and_then(|evidence| evidence.first_ns).unwrap_or(u64::MAX);
            let line = Line {
                start_ns,
                duration_ns: evidence.map(|evidence| evidence.ns(evidence.samples)),
                ..Line::default()
            };
            add(function, line, is_counted, &|tally| tally.outside.get(&function).cloned());
        }
        kernels
    }

    /// The events of each row.
    fn events(&self) -> Vec<[Option<u64>; EVENTS.len()]> {
        let timeline = &self.first.timeline;
        let occurrences = &self.first.events;
        let mut rows =
            vec![occurrences.each_ref().map(|all| all.as_ref().map(|_| 0)); self.rows.all.len()];
        for (event, all) in occurrences.iter().enumerate() {
            let places = all.iter().flatten().filter_map(|&(thread, ns)| {
                self.rows.of(&timeline.dispatches[timeline.at(thread, ns)?])
            });
            places.for_each(|row| *rows[row][event].get_or_insert(0) += EVENTS[event].period);
        }
        rows
    }

    /// Counts from a run that did other work than the timed one would give wrong rates.
    fn compare_runs(&mut self, kernels: &mut BTreeMap<StringId, Lines>) {
        let mut differing = Vec::new();
        for (&kernel, lines) in kernels.iter_mut() {
            let mut first = Work::default();
            let mut second = Work::default();
            for (counts, again) in
                lines.iter().filter_map(|(line, again)| line.counts.as_ref().zip(again.as_ref()))
            {
                first.add(&counts.work, 1);
                second.add(&again.work, 1);
            }
            let differ =
                |a: u64, b: u64, tolerance: f64| a.abs_diff(b) as f64 > tolerance * a.max(b) as f64;
            let does_other_work = match first.flops().max(second.flops()) {
                0 => {
                    first[Count::Instructions].abs_diff(second[Count::Instructions])
                        > INSTRUCTION_NOISE
                        && differ(
                            first[Count::Instructions],
                            second[Count::Instructions],
                            INSTRUCTION_TOLERANCE,
                        )
                }
                _ => differ(first.flops(), second.flops(), FLOP_TOLERANCE),
            };
            let has_other_calls = [&self.counts, &self.traffic]
                .into_iter()
                .flatten()
                .any(|tally| tally.differing.contains(&kernel));
            if does_other_work || has_other_calls {
                differing.push(kernel);
                lines
                    .iter_mut()
                    .for_each(|(line, _)| (line.counts, line.traffic) = Default::default());
            }
        }
        if !differing.is_empty() {
            let message = format!(
                "the runs differ in how often they call, or in how much they do in, {}, so only times are kept of \
                 that; fix the program's seeds, and let no loop run until a time is up",
                self.list(&differing)
            );
            self.warn(WarningKind::PassesDisagree, message);
        }
    }

    /// Gives the kernels of one run their traffic, and says how far their times can be trusted.
    fn apply_turns(&mut self, kernels: &mut BTreeMap<StringId, Lines>) {
        let Some(Turns { shares, paces, has_traffic }) = &self.turns else { return };
        let time =
            |lines: &Lines| lines.iter().filter_map(|(line, _)| line.duration_ns).sum::<u64>();
        let least_ns = kernels.values().map(time).sum::<u64>() / NOTABLE_SHARE;
        let levels = self.machine.caches.len();
        let cache_bytes = self.machine.share_of_last_cache();
        let [mut slowed, mut unmodelled, mut confused]: [Vec<_>; 3] = Default::default();
        for (&kernel, lines) in kernels {
            let Some(shares) = shares.get(&kernel) else { continue };
            let estimate = shares.lines().filter(|_| *has_traffic);
            let ns = time(lines);
            if ns > least_ns {
                slowed.extend(shares.is_slowed_by_probes(ns).then_some(kernel));
                unmodelled.extend((*has_traffic && estimate.is_none()).then_some(kernel));
                confused.extend(
                    (levels > 2 && shares.confuses_far_levels(ns, cache_bytes)).then_some(kernel),
                );
            }
            for (line, _) in lines {
                line.duration_ns =
                    line.duration_ns.filter(|_| paces.get(&kernel) != Some(&Pace::Unknown));
                if let Some((counts, estimate)) = line.counts.as_mut().zip(estimate.as_ref()) {
                    counts.lines = estimate(&counts.work);
                    line.traffic = table::traffic(counts, levels);
                }
            }
        }
        let method = "times are estimates: the program ran once, so it was timed with probes that count, \
                      and its traffic was modelled for a fifth of the time";
        self.warn(WarningKind::Repaired, method.to_owned());
        let doubts = [
            (
                slowed,
                "probes may be a fifth or more of the time of",
                "`gable sample` takes times without them",
            ),
            (
                unmodelled,
                "the run was too short to estimate the traffic of",
                "give the program more work",
            ),
            (
                confused,
                "the run was too short to tell L3 from DRAM in",
                "give the program more work",
            ),
        ];
        for (kernels, doubt, advice) in doubts.into_iter().filter(|doubt| !doubt.0.is_empty()) {
            self.warn(
                WarningKind::ImplausibleValue,
                format!("{doubt} {}; {advice}", self.list(&kernels)),
            );
        }
    }

    fn explain_times(&mut self, kernels: &BTreeMap<StringId, Lines>) {
        let those = |test: &dyn Fn(&Lines) -> bool| {
            Vec::from_iter(
                kernels.iter().filter(|(_, lines)| test(lines)).map(|(kernel, _)| *kernel),
            )
        };
        let untimed = those(&|lines| lines[0].0.duration_ns.is_none());
        if !untimed.is_empty() {
            let message = format!(
                "too little time was spent in {} to measure it, so there are counts but no times; \
                 give the program more work{}",
                self.list(&untimed),
                if self.rows.sampled.is_empty() {
                    ""
                } else {
                    ", or mark its kernels with ROCTx or NVTX ranges"
                }
            );
            self.warn(WarningKind::LostTimestamps, message);
        }
        let sum = |lines: &Lines, value: fn(&Line) -> u64| {
            lines.iter().map(|(line, _)| value(line)).sum::<u64>()
        };
        let (short_ns, many, cost) = match self.turns {
            Some(_) => (
                SHORT_COUNTED_KERNEL_NS,
                100,
                "100 µs, of which reading their counts takes about 10",
            ),
            None => {
                (SHORT_KERNEL_NS, 10_000, "a microsecond, of which marking them takes about 50 ns")
            }
        };
        let mut short = those(&|lines| {
            sum(lines, |line| line.duration_ns.unwrap_or(0))
                < short_ns * sum(lines, |line| line.calls)
        });
        // Only those that are called often enough to matter.
        short.retain(|kernel| {
            self.first.timeline.counts.get(kernel).is_some_and(|&calls| calls > many)
        });
        if !short.is_empty() {
            let message = format!("calls of {} last under {cost}", self.list(&short));
            self.warn(WarningKind::ImplausibleValue, message);
        }
        let message = match (self.first.outcome.early_end(), &self.turns) {
            (Some(end), Some(_)) => {
                format!("the program {end}, so its last dispatches may lack counts")
            }
            (Some(end), None) => format!("the program {end}, so only its times were taken"),
            _ if self.outcome.interrupted => {
                "the profile was interrupted, so some counts are missing".to_owned()
            }
            _ => return,
        };
        self.warn(WarningKind::MissingData, message);
    }

    /// A row has at least one call, even that of a function which only samples have seen.
    fn explain_calls(&mut self, kernels: &BTreeMap<StringId, Lines>) {
        let sampled = self.rows.sampled.iter().map(|&(function, _)| function);
        let uncounted = Vec::from_iter(sampled.filter(|function| {
            let (line, _) = &kernels[function][0];
            line.calls == 1 && line.counts.as_ref().is_none_or(|counts| counts.calls() == 0)
        }));
        if !uncounted.is_empty() {
            let message = format!(
                "the calls of {} were not counted, so each is shown as one call that has all its time",
                self.list(&uncounted)
            );
            self.warn(WarningKind::MissingData, message);
        }
    }

    /// Gives each line its kernel's shares, and finds each kernel's lines of source.
    fn add_samples(&mut self, kernels: &mut BTreeMap<StringId, Lines>) -> Places {
        let mut places = Places::new();
        let none = Evidence::default();
        let sites = &self.first.samples.sites;
        let mut running_samples = 0;
        let mut uncounted_samples = 0;
        let mut uncounted_files = BTreeSet::new();
        // Lost samples would pass for time in which the program did not run.
        let is_well_sampled = 4 * self.first.lost_records <= self.first.samples.all.len() as u64;
        for (&kernel, lines) in kernels.iter_mut() {
            let evidence = self.evidence.get(&kernel).unwrap_or(&none);
            let is_uncounted = |site: &Site| {
                site.state == State::Running
                    && self
                        .counts
                        .as_ref()
                        .is_some_and(|counts| !counts.counted.contains(&site.functions[0]))
            };
            let (running, _) =
                evidence.at(sites, |site| matches!(site.state, State::Running | State::InRuntime));
            let (_, hottest) = evidence.at(sites, |site| site.state == State::Running);
            let (uncounted, worst) = Some(evidence.at(sites, is_uncounted))
                .filter(|found| found.0 >= FEWEST_UNCOUNTED_SAMPLES)
                .unwrap_or_default();
            running_samples = running_samples + running;
            uncounted_samples = uncounted_samples + uncounted;
            uncounted_files.extend(
                evidence
                    .sites()
                    .map(|at| &sites[at])
                    .filter(|site| uncounted > 0 && is_uncounted(site))
                    .map(|site| &site.file),
            );

            let thread_ns: f64 = lines
                .iter()
                .map(|(line, _)| line.duration_ns.unwrap_or(0) as f64 * line.threads())
                .sum();
            // The selection may have kept only some of the calls that the samples are of.
            let all_ns = thread_ns / self.rows.share_selected(kernel);
            let share = (evidence.ns(running) as f64 / all_ns).min(1.0);
            let shares = (running > 0 || all_ns >= (FEWEST_TIME_SAMPLES * PERIOD_NS) as f64)
                .then(|| [share, share * uncounted as f64 / running.max(1) as f64]);
            let shares = shares.filter(|_| is_well_sampled);
            let has_dram_reads = self.counts_dram_reads(lines, thread_ns * share);
            let calls_at_once = evidence.calls_at_once();
            for (line, _) in lines {
                let ranks = self.machine.ranks_at_once(calls_at_once * line.threads());
                line.shares = shares;
                line.calls_at_once = calls_at_once * ranks;
                line.dram_reads =
                    line.events[CACHE_MISSES].filter(|_| has_dram_reads).map(|misses| 64 * misses);
            }
            let (_, in_system) = evidence.at(sites, |site| site.state == State::InSystem);
            let sampled = [(MOST_TIME, hottest), ("uncounted", worst), ("system", in_system)];
            let sampled = sampled.into_iter().filter_map(|(topic, place)| {
                Some((topic.to_owned(), self.names[place?].to_owned()))
            });
            let mut own: BTreeMap<_, _> = sampled.collect();
            own.extend(
                self.counts
                    .as_mut()
                    .map(|counts| counts.places(kernel, &mut self.names))
                    .unwrap_or_default(),
            );
            if let Some(place) = own.remove(MOST_INSTRUCTIONS).filter(|_| self.turns.is_some()) {
                own.insert(MOST_TIME.to_owned(), place);
            }
            places.insert(self.names[kernel].to_owned(), own);
        }
        if 20 * uncounted_samples >= running_samples.max(1) {
            let refusals = self
                .counts
                .iter()
                .flat_map(Tally::refusals)
                .filter(|(file, _)| uncounted_files.contains(&Some(file.clone())));
            let reasons: String = refusals
                .map(|(file, why)| format!("; {} has no probes: {why}", file.display()))
                .collect();
            let message = format!(
                "{}% of the kernels' running time is in code that could not be counted, such as generated code{reasons}",
                100 * uncounted_samples / running_samples
            );
            self.warn(WarningKind::MissingData, message);
        }
        places
    }

    /// Intel counts every line that comes from memory as a miss, and AMD only some that miss L2. On a
    /// processor with two kinds of core the events are of one, and too few cycles show the other.
    fn counts_dram_reads(&self, lines: &Lines, running_ns: f64) -> bool {
        let total =
            |event: usize| lines.iter().filter_map(|(line, _)| line.events[event]).sum::<u64>();
        self.machine.is_intel
            && total(CACHE_MISSES) >= FEWEST_MISS_SAMPLES * EVENTS[CACHE_MISSES].period
            && total(CYCLES) as f64 >= running_ns
    }
}
