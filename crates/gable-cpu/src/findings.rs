//! Joining what the runs found into the rows of a workload, and saying what cannot be trusted.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use gable_collect::launch::{Outcome, Program};
use gable_formats::manifest::Pass;
use gable_model::timeline::{StringId, Strings};
use gable_model::{MOST_TIME, Places, Warning, WarningCode, WarningKind};

use crate::attribution::Attribution;
use crate::code::{self, Code};
use crate::enclosure::Moment;
use crate::error::CpuError;
use crate::estimates::Estimates;
use crate::events::{CACHE_MISSES, CYCLES, EVENTS};
use crate::machine::Machine;
use crate::origin::Locator;
use crate::pass::RecordedPass;
use crate::rows::{Rows, SampledFunction};
use crate::samples::{Evidence, PERIOD_NS, Site, State};
use crate::table::{self, TableRow, TimeShares};
use crate::tally::{MOST_INSTRUCTIONS, Tally, Totals};
use crate::work::{Count, Work};
use gable_model::code::SampledCode;

/// With fewer samples, a function's time is not known.
pub(crate) const FEWEST_TIME_SAMPLES: u64 = 10;
/// Fewer samples in code without probes may be the loader's, binding a first call.
const FEWEST_UNCOUNTED_SAMPLES: u64 = 5;
/// With fewer samples of misses, the model is the better source of a kernel's traffic.
const FEWEST_MISS_SAMPLES: u64 = 100;
/// Two runs do the same work if their FLOPs agree this well or, with none, their instructions.
const FLOP_TOLERANCE: f64 = 0.02;
const INSTRUCTION_TOLERANCE: f64 = 0.2;
/// The work of the allocator and the loader varies by this much.
const INSTRUCTION_NOISE: u64 = 1_000_000;
/// Below this, the marks at a kernel's ends are a notable part of its time.
const SHORT_KERNEL_NS: u64 = 1000;
/// The same in one run, where the counters are read there too.
const SHORT_COUNTED_KERNEL_NS: u64 = 100_000;
/// A kernel with less than this share of the time is not worth a warning about its estimates.
const NOTABLE_SHARE: u64 = 50;
const NAMED: usize = 5;
/// A warning names fewer kernels than that once they take this many columns.
const NAMES_WIDTH: usize = 70;
/// A longer name has templates spelt out, and is given without them.
const LONGEST_NAME: usize = 120;

/// All that the runs gave.
pub(crate) struct Findings<'a> {
    pub program: &'a Program,
    pub machine: &'a Machine,
    /// With the attribution and the events of the run that timed the dispatches.
    pub first: RecordedPass,
    pub rows: Rows,
    pub evidence: HashMap<StringId, Evidence>,
    pub counts: Option<Tally>,
    pub traffic: Option<Tally>,
    /// Those of a profile's only run.
    pub estimates: Option<Estimates>,
    pub names: Strings,
    pub passes: Vec<Pass>,
    pub warnings: Vec<Warning>,
    pub outcome: Outcome,
}

type KernelRows = Vec<TableRow>;

impl Findings<'_> {
    /// The rows in order, and their kernels' lines of source. What is doubtful is in the warnings.
    pub fn join(&mut self) -> Result<(Vec<TableRow>, Places), CpuError> {
        let mut kernels = self.rows_by_kernel();
        if kernels.is_empty() {
            let ending = self.outcome.failure().unwrap_or_else(|| "ended".to_owned());
            return Err(CpuError::NoKernel(ending));
        }
        self.compare_runs(&mut kernels);
        self.apply_estimates(&mut kernels);
        self.explain_times(&kernels);
        self.explain_calls(&mut kernels);
        let places = self.add_samples(&mut kernels);
        let mut rows = Vec::from_iter(kernels.into_values().flatten());
        rows.sort_by_cached_key(|row| row.order_ns);
        Ok((rows, places))
    }

    /// The lines and instructions of the kernels that take the most time among the `rows`.
    pub fn code(&mut self, rows: &[TableRow], keeps_source: bool) -> SampledCode {
        let mut times = BTreeMap::<&str, u64>::new();
        rows.iter()
            .for_each(|row| *times.entry(&row.kernel).or_default() += row.duration_ns.unwrap_or(0));
        let mut kernels = Vec::from_iter(times);
        kernels.sort_by_key(|&(_, ns)| std::cmp::Reverse(ns));
        let mut code = Code::default();
        let none = Evidence::default();
        for (name, _) in kernels.into_iter().take(code::MOST_KERNELS) {
            let kernel = self.names.intern(name);
            let samples =
                (self.evidence.get(&kernel).unwrap_or(&none), &self.first.samples.sites[..]);
            code.add(kernel, samples, self.counts.as_mut(), &mut self.names);
        }
        code.finish(keeps_source)
    }

    fn warn(&mut self, code: WarningCode, message: String) {
        self.warnings.push(Warning::of(code, message));
    }

    /// Such as `"a", "b" and 3 more`.
    fn list(&self, kernels: &[StringId]) -> String {
        let mut named = Vec::<String>::new();
        for &kernel in kernels.iter().take(NAMED) {
            if named.concat().len() > NAMES_WIDTH {
                break;
            }
            named.push(match &self.names[kernel] {
                name if name.len() > LONGEST_NAME => format!("{:?}", gable_model::short_name(name)),
                name => format!("{name:?}"),
            });
        }
        match kernels.len() - named.len() {
            0 => named.join(", "),
            rest => format!("{} and {rest} more", named.join(", ")),
        }
    }

    fn rows_by_kernel(&self) -> BTreeMap<StringId, KernelRows> {
        let mut kernels = BTreeMap::<_, KernelRows>::new();
        let mut add = |kernel: StringId,
                       row: TableRow,
                       is_counted: bool,
                       totals: &dyn Fn(&Tally) -> Option<Totals>| {
            let counts = self.counts.as_ref().filter(|_| is_counted).and_then(totals);
            let again = self.traffic.as_ref().filter(|_| is_counted).and_then(totals);
            let traffic =
                again.as_ref().map(|again| table::traffic(again, self.machine.caches.len()));
            let calls = if row.calls > 0 {
                row.calls
            } else {
                let gap = self.estimates.as_ref().and_then(|estimates| estimates.gaps.get(&kernel));
                counts.as_ref().map_or(0, Totals::calls).max(1) + gap.map_or(0, |gap| gap.calls)
            };
            let row = TableRow {
                kernel: self.names[kernel].to_owned(),
                calls,
                counts,
                second_counts: again.map(Box::new),
                traffic: traffic.unwrap_or_default(),
                ..row
            };
            kernels.entry(kernel).or_default().push(row);
        };
        let locator = Locator::new(&self.first);
        let origins = locator.rows(&self.rows.all);
        let at_barriers = self.threads_at_barriers();
        for ((place, row), events) in self.rows.all.iter().enumerate().zip(self.events()) {
            let new = TableRow {
                origin: origins[place],
                order_ns: row.start.ns,
                duration_ns: Some(row.duration_ns),
                calls: row.calls,
                events,
                threads_at_barriers: at_barriers.get(place).copied(),
                ..TableRow::default()
            };
            add(row.kernel, new, row.is_counted, &|tally| tally.rows[place].clone());
        }
        for &SampledFunction { function, is_counted } in &self.rows.sampled {
            let evidence = self
                .evidence
                .get(&function)
                .filter(|evidence| evidence.samples() >= FEWEST_TIME_SAMPLES);
            let origin = locator.function(function, self.counts.as_ref());
            let row = TableRow {
                origin,
                order_ns: evidence.and(origin.start_ns).unwrap_or(u64::MAX),
                duration_ns: evidence.map(|evidence| evidence.ns(evidence.samples())),
                ..TableRow::default()
            };
            add(function, row, is_counted, &|tally| tally.outside.get(&function).cloned());
        }
        kernels
    }

    /// For each row; empty if no barrier was recorded.
    fn threads_at_barriers(&self) -> Vec<f64> {
        let Attribution { invocations, barriers, .. } = &self.first.attribution;
        let mut times_ns = vec![[0, 0]; if barriers.is_empty() { 0 } else { self.rows.all.len() }];
        let waits = barriers.iter().filter_map(|wait| {
            Some((&invocations[self.first.attribution.at(wait.thread, wait.start_ns)?], wait, 0))
        });
        for (invocation, span, part) in waits.chain(invocations.iter().map(|it| (it, &it.span, 1)))
        {
            if let Some(times_ns) = self.rows.of(invocation).and_then(|row| times_ns.get_mut(row)) {
                times_ns[part] += span.end_ns - span.start_ns;
            }
        }
        times_ns.into_iter().map(|[waited, whole]| waited as f64 / whole.max(1) as f64).collect()
    }

    /// The events of each row.
    fn events(&self) -> Vec<[Option<u64>; EVENTS.len()]> {
        let attribution = &self.first.attribution;
        let occurrences = &self.first.events;
        let mut rows =
            vec![occurrences.each_ref().map(|all| all.as_ref().map(|_| 0)); self.rows.all.len()];
        for (event, all) in occurrences.iter().enumerate() {
            let places = all.iter().flatten().filter_map(|&Moment { thread, ns }| {
                self.rows.of(&attribution.invocations[attribution.at(thread, ns)?])
            });
            places.for_each(|row| *rows[row][event].get_or_insert(0) += EVENTS[event].period);
        }
        rows
    }

    /// Counts from a run that did other work than the timed one would give wrong rates.
    fn compare_runs(&mut self, kernels: &mut BTreeMap<StringId, KernelRows>) {
        let mut differing = Vec::new();
        for (&kernel, rows) in kernels.iter_mut() {
            let mut first = Work::default();
            let mut second = Work::default();
            for (counts, again) in
                rows.iter().filter_map(|row| row.counts.as_ref().zip(row.second_counts.as_ref()))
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
                rows.iter_mut().for_each(|row| (row.counts, row.traffic) = Default::default());
            }
        }
        if !differing.is_empty() {
            let message = format!(
                "the runs differ in how often they call, or in how much they do in, {}, so only times are kept of \
                 that; fix the program's seeds, and let no loop run until a time is up",
                self.list(&differing)
            );
            self.warn(WarningCode::UnsteadyWork, message);
        }
    }

    /// Completes the kernels of one run, and says how far the notable ones can be trusted.
    fn apply_estimates(&mut self, kernels: &mut BTreeMap<StringId, KernelRows>) {
        let Some(estimates) = &self.estimates else { return };
        let time = |rows: &KernelRows| rows.iter().filter_map(|row| row.duration_ns).sum::<u64>();
        let least_ns = kernels.values().map(time).sum::<u64>() / NOTABLE_SHARE;
        let mut doubted = BTreeMap::<_, Vec<_>>::new();
        let mut longest_first = Vec::from_iter(kernels);
        longest_first.sort_by_cached_key(|(_, rows)| Reverse(time(rows)));
        for (&kernel, rows) in longest_first {
            let is_notable = time(rows) > least_ns;
            let sampled = self.evidence.get(&kernel).filter(|_| self.rows.all.is_empty());
            let doubts =
                estimates.apply(kernel, rows, sampled.map_or(0.0, Evidence::error), self.machine);
            for doubt in doubts.into_iter().filter(|_| is_notable) {
                doubted.entry(doubt).or_default().push(kernel);
            }
        }
        for (doubt, kernels) in doubted {
            let (code, trouble, advice) = doubt.words();
            let message = format!("{trouble} {}; {advice}", self.list(&kernels));
            self.warnings.push(Warning::of(code, message).about(trouble));
        }
    }

    fn explain_times(&mut self, kernels: &BTreeMap<StringId, KernelRows>) {
        let those = |test: &dyn Fn(&KernelRows) -> bool| {
            Vec::from_iter(kernels.iter().filter(|(_, rows)| test(rows)).map(|(kernel, _)| *kernel))
        };
        let untimed = those(&|rows| rows[0].duration_ns.is_none());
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
            self.warn(WarningCode::UntimedLaunches, message);
        }
        let sum =
            |rows: &KernelRows, value: fn(&TableRow) -> u64| rows.iter().map(value).sum::<u64>();
        let (short_ns, many, cost) = match self.estimates {
            Some(_) => (
                SHORT_COUNTED_KERNEL_NS,
                100,
                "100 µs, of which reading their counts takes about 10",
            ),
            None => {
                (SHORT_KERNEL_NS, 10_000, "a microsecond, of which marking them takes about 50 ns")
            }
        };
        let mut short = those(&|rows| {
            sum(rows, |row| row.duration_ns.unwrap_or(0)) < short_ns * sum(rows, |row| row.calls)
        });
        // Only those that are called often enough to matter.
        short.retain(|kernel| {
            self.first.attribution.counts.get(kernel).is_some_and(|&calls| calls > many)
        });
        if !short.is_empty() {
            let message = format!("calls of {} last under {cost}", self.list(&short));
            self.warn(WarningCode::DistortedKernels, message);
        }
        let message = match (self.first.outcome.early_end(), &self.estimates) {
            (Some(end), Some(_)) => {
                format!("the program {end}, so its last dispatches may lack counts")
            }
            (Some(end), None) => format!("the program {end}, so only its times were taken"),
            _ if self.outcome.interrupted => {
                "the profile was interrupted, so some counts are missing".to_owned()
            }
            _ => return,
        };
        self.warnings.push(Warning::new(WarningKind::MissingData, message));
    }

    /// Marks the functions which only samples have seen.
    fn explain_calls(&mut self, kernels: &mut BTreeMap<StringId, KernelRows>) {
        let sampled = self.rows.sampled.iter().map(|sampled| sampled.function);
        let uncounted = Vec::from_iter(sampled.filter(|function| {
            let row = &kernels[function][0];
            row.calls == 1 && row.counts.as_ref().is_none_or(|counts| counts.calls() == 0)
        }));
        let rows = kernels.iter_mut().filter(|(kernel, _)| uncounted.contains(kernel));
        rows.for_each(|(_, rows)| rows[0].has_uncounted_calls = true);
        if !uncounted.is_empty() {
            let message = format!(
                "the calls of {} were not counted, so their number and the values of one are unknown",
                self.list(&uncounted)
            );
            self.warn(WarningCode::UncountedLaunches, message);
        }
    }

    /// Gives each row its kernel's shares, and finds each kernel's lines of source.
    fn add_samples(&mut self, kernels: &mut BTreeMap<StringId, KernelRows>) -> Places {
        let mut places = Places::new();
        let none = Evidence::default();
        let sites = &self.first.samples.sites;
        let mut running_samples = 0_u64;
        let mut uncounted_samples = 0_u64;
        let mut uncounted_files = BTreeSet::new();
        // Lost samples would pass for time in which the program did not run.
        let is_well_sampled = 4 * self.first.lost_records <= self.first.samples.all.len() as u64;
        for (&kernel, rows) in kernels.iter_mut() {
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
            running_samples += running;
            uncounted_samples += uncounted;
            uncounted_files.extend(
                evidence
                    .by_site()
                    .map(|(at, _)| &sites[at])
                    .filter(|site| uncounted > 0 && is_uncounted(site))
                    .map(|site| &site.file),
            );

            let thread_ns: f64 =
                rows.iter().map(|row| row.duration_ns.unwrap_or(0) as f64 * row.threads()).sum();
            // The selection may have kept only some of the calls that the samples are of.
            let all_ns = thread_ns / self.rows.share_selected(kernel);
            let least_ns = (FEWEST_TIME_SAMPLES * PERIOD_NS) as f64;
            let shares_of = |samples: u64, ns: f64| {
                let share = (evidence.ns(samples) as f64 / ns).min(1.0);
                let uncounted = share * uncounted as f64 / running.max(1) as f64;
                (is_well_sampled && (samples > 0 || ns >= least_ns))
                    .then_some(TimeShares { running: share, uncounted })
            };
            // A long first call may be spent in page faults, which the others do not have.
            let first_ns = rows[0].duration_ns.unwrap_or(0) as f64 * rows[0].threads();
            let is_first_apart = self
                .first
                .attribution
                .invocations
                .first()
                .is_some_and(|it| it.span.kind.is_region())
                && all_ns == thread_ns
                && rows[0].calls == 1
                && first_ns.min(all_ns - first_ns) >= least_ns
                && first_ns > 2.0 * (all_ns - first_ns) / (rows.len() - 1) as f64;
            let in_first = evidence.running_in_first.min(running);
            let shares = match is_first_apart {
                true => [
                    shares_of(in_first, first_ns),
                    shares_of(running - in_first, all_ns - first_ns),
                ],
                false => [shares_of(running, all_ns); 2],
            };
            let running_ns = (evidence.ns(running) as f64 * thread_ns / all_ns).min(thread_ns);
            let has_dram_reads = self.counts_dram_reads(rows, running_ns);
            let calls_at_once = evidence.calls_at_once();
            let build =
                self.counts.as_mut().and_then(|counts| counts.build(kernel, &mut self.names));
            for (place, row) in rows.iter_mut().enumerate() {
                let ranks = self.machine.ranks_at_once(calls_at_once * row.threads());
                row.shares = shares[place.min(1)];
                row.build = build;
                row.calls_at_once = calls_at_once * ranks;
                row.dram_reads =
                    row.events[CACHE_MISSES].filter(|_| has_dram_reads).map(|misses| 64 * misses);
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
            if let Some(place) = own.remove(MOST_INSTRUCTIONS).filter(|_| self.estimates.is_some())
            {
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
            self.warn(WarningCode::UncountedCode, message);
        }
        places
    }

    /// Intel counts every line that comes from memory as a miss, and AMD only some that miss L2. On a
    /// processor with two kinds of core the events are of one, and too few cycles show the other.
    fn counts_dram_reads(&self, rows: &KernelRows, running_ns: f64) -> bool {
        let total = |event: usize| rows.iter().filter_map(|row| row.events[event]).sum::<u64>();
        self.machine.is_intel
            && total(CACHE_MISSES) >= FEWEST_MISS_SAMPLES * EVENTS[CACHE_MISSES].period
            && total(CYCLES) as f64 >= running_ns
    }
}
