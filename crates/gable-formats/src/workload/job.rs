//! The workloads of a job's ranks, opened as one.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;
use std::sync::{Arc, Mutex};

use gable_model::job::{
    POOLED_DETAIL, RankRecord, RankTimes, Ranks, gaps, listed, ranges, sentence,
};
use gable_model::{Ceilings, Device, DispatchSource, Warning, WarningKind, Workload, column};
use indexmap::IndexSet;
use rayon::prelude::*;

use super::lock::locked;
use super::pooled::{Part, Pooled, at_once};
use super::warning_sum::WarningSum;
use super::{Error, OpenOptions, RankDirectory, open_one};

/// The details in which ranks differ.
const OF_ONE_RANK: [&str; 2] = ["rank", "machine"];

/// One rank's workload, and what a pass over its times found.
struct Opened {
    workload: Workload,
    kernels: KernelTimes,
    batches: usize,
}

/// The ranks that ran on one kind of device, and so have the same roofs.
struct Kind {
    /// That of its first rank.
    workload: Workload,
    parts: Vec<Part>,
    columns: IndexSet<String>,
    ceilings: BTreeMap<String, Vec<f64>>,
    warnings: WarningSum,
}

#[derive(Default)]
struct Job {
    kinds: Vec<Kind>,
    present: Vec<RankTimes>,
    kernels: HashSet<Arc<str>>,
    /// Why the others have no workload.
    absences: WarningSum,
}

/// Only the ranks of the commonest kind of device are pooled. All have their times.
pub(super) fn open(
    root: &Path,
    mut ranks: Vec<RankDirectory>,
    options: &OpenOptions,
) -> Result<Workload, Error> {
    let records = || ranks.iter().map(|rank| &rank.record);
    let size =
        records().map(|at| at.size.unwrap_or(0).max(at.rank.saturating_add(1))).max().unwrap_or(0);
    let is_mixed = BTreeSet::from_iter(records().filter_map(|at| at.size)).len() > 1
        || BTreeSet::from_iter(records().filter_map(|at| at.launch.as_ref())).len() > 1;
    ranks.retain(|rank| options.takes_rank(Some(rank.record.rank)));
    if ranks.is_empty() {
        let message =
            format!("{} holds none of those; its job has ranks 0 to {}", root.display(), size - 1);
        return Err(Error::Ranks(message));
    }

    let mut job = Job::default();
    for some in ranks.chunks(at_once()) {
        let opened: Vec<_> = some.par_iter().map(|rank| Opened::new(&rank.path, options)).collect();
        for (rank, opened) in some.iter().zip(opened) {
            match opened {
                Ok(opened) => job.add(rank, opened),
                Err(error) if error.is_fatal() => return Err(error),
                Err(error) => job.note_absence(&rank.record, &error),
            }
        }
    }
    let Job { mut kinds, present, kernels, absences } = job;
    let mut warnings = absences.finish(usize::MAX);
    kinds.sort_by_key(|kind| std::cmp::Reverse(kind.parts.len()));
    let mut kinds = kinds.into_iter();
    let Some(main) = kinds.next() else {
        let causes = Vec::from_iter(warnings.into_iter().map(|warning| warning.message));
        return Err(Error::invalid(
            root,
            format!("no rank has a workload:\n  {}", causes.join("\n  ")),
        ));
    };
    warnings.extend(kinds.map(|other| other.left_out()));

    let mut missing = gaps(&Vec::from_iter(present.iter().map(|at| at.record.rank)), size);
    if !options.ranks.is_empty() {
        let within = |gap: &std::ops::RangeInclusive<u32>| {
            let start = u64::from(*gap.start());
            let end = u64::from(*gap.end());
            let shared =
                options.ranks.iter().map(move |at| (start.max(*at.start()), end.min(*at.end())));
            shared.filter(|(start, end)| start <= end).map(|(start, end)| start as u32..=end as u32)
        };
        missing = missing.iter().flat_map(within).collect();
    }
    let mut workload = main.pool(kernels, options);
    workload.warnings.splice(..0, warnings);
    Ok(Workload { ranks: Some(Ranks { size, is_mixed, present, missing }), ..workload })
}

impl Opened {
    fn new(path: &Path, options: &OpenOptions) -> Result<Self, Error> {
        let workload = open_one(path, options)?;
        let (kernels, batches) = kernel_times(&*workload.source)
            .map_err(|error| Error::invalid(path, error.to_string()))?;
        Ok(Self { workload, kernels, batches })
    }
}

type KernelTimes = Vec<(Arc<str>, Option<u64>)>;

/// Also gives the number of batches. Dispatches whose time was lost are taken to be like the others.
fn kernel_times(
    source: &dyn DispatchSource,
) -> Result<(KernelTimes, usize), gable_model::ScanError> {
    #[derive(Default)]
    struct Sum {
        ns: u128,
        timed: u64,
        all: u64,
    }
    let wanted =
        Vec::from_iter(source.columns().iter().position(|name| name == column::DURATION_NS));
    let found = Mutex::new((foldhash::HashMap::<Arc<str>, Sum>::default(), 0));
    source.scan(&wanted, &|batch| {
        let (sums, batches) = &mut *locked(&found);
        *batches += 1;
        for (row, dispatch) in batch.dispatches.iter().enumerate() {
            let ns = wanted.first().map_or(0, |_| batch.column(0)[row].round() as u64);
            let sum = sums.entry(Arc::clone(&dispatch.kernel)).or_default();
            sum.ns += u128::from(ns);
            sum.timed += u64::from(ns > 0);
            sum.all += 1;
        }
    })?;
    let (sums, batches) = std::mem::take(&mut *locked(&found));
    let total =
        |sum: Sum| (sum.ns * u128::from(sum.all)).checked_div(sum.timed.into())?.try_into().ok();
    Ok((sums.into_iter().map(|(name, sum)| (name, total(sum))).collect(), batches))
}

impl Job {
    fn add(&mut self, rank: &RankDirectory, Opened { mut workload, mut kernels, batches }: Opened) {
        for (name, _) in &mut kernels {
            self.kernels.insert(Arc::clone(name));
            *name = self.kernels.get(name).unwrap_or(name).clone();
        }
        self.present.push(RankTimes { record: rank.record.clone(), kernels });
        let warnings = std::mem::take(&mut workload.warnings);
        let ceilings = std::mem::take(&mut workload.ceilings);
        let columns = workload.source.columns().to_vec();
        let place = match self
            .kinds
            .iter()
            .position(|kind| are_alike(&kind.workload.device, &workload.device))
        {
            Some(place) => {
                for (kernel, places) in workload.places {
                    self.kinds[place].workload.places.entry(kernel).or_insert(places);
                }
                place
            }
            None => {
                let (parts, columns, ceilings, warnings) = Default::default();
                self.kinds.push(Kind { workload, parts, columns, ceilings, warnings });
                self.kinds.len() - 1
            }
        };
        let kind = &mut self.kinds[place];
        let first = kind.parts.last().map_or(0, |part| part.batches.end);
        kind.parts.push(Part {
            rank: rank.record.rank,
            path: rank.path.clone(),
            batches: first..first + batches,
        });
        kind.columns.extend(columns);
        kind.warnings.add(rank.record.rank, warnings);
        ceilings
            .into_iter()
            .for_each(|(name, value)| kind.ceilings.entry(name).or_default().push(value));
    }

    fn note_absence(&mut self, record: &RankRecord, error: &Error) {
        let warning = match (&record.failure, error) {
            (Some(failure), Error::EmptyRun(_)) => {
                Warning::new(WarningKind::MissingData, format!("it {failure}"))
            }
            _ => Warning::new(WarningKind::DamagedInput, error.to_string()),
        };
        self.absences.add(record.rank, vec![warning]);
    }
}

/// rocprof-compute also notes the clocks of the moment.
fn are_alike(a: &Device, b: &Device) -> bool {
    let is_lasting = |(name, _): &(&String, &f64)| !name.starts_with("cur_");
    (&a.arch, &a.model) == (&b.arch, &b.model)
        && a.specs.iter().filter(is_lasting).eq(b.specs.iter().filter(is_lasting))
}

impl Kind {
    fn left_out(&self) -> Warning {
        let ranks = Vec::from_iter(self.parts.iter().map(|part| part.rank));
        let Device { model, arch, .. } = &self.workload.device;
        let what = format!(
            "ran on a device with other roofs, {model} ({arch}), and is only in the tables of ranks; \
             --ranks gives its verdicts"
        );
        Warning::new(WarningKind::MissingData, sentence(&ranks, &what))
    }

    /// Each roof is the median of those that the ranks measured.
    fn pool(self, kernels: HashSet<Arc<str>>, options: &OpenOptions) -> Workload {
        let Self { mut workload, parts, columns, ceilings, warnings } = self;
        let median = |(name, mut values): (String, Vec<f64>)| {
            values.sort_by(f64::total_cmp);
            (name, values[values.len() / 2])
        };
        workload.details.retain(|(name, _)| !OF_ONE_RANK.contains(&name.as_str()));
        let ranks = Vec::from_iter(parts.iter().map(|part| part.rank));
        workload.details.push((POOLED_DETAIL.to_owned(), listed(&ranges(&ranks))));
        let warnings = warnings.finish(parts.len());
        let columns = columns.into_iter().collect();
        let source =
            Pooled { parts, columns, kernels, options: options.clone(), scanned: 0.into() };
        Workload {
            ceilings: Ceilings::from_iter(ceilings.into_iter().map(median)),
            warnings,
            source: Box::new(source),
            ..workload
        }
    }
}
