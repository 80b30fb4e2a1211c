//! Giving the rows of one run what was estimated for their kernel, and how uncertain that is.

use foldhash::HashMap;
use gable_model::WarningCode;
use gable_model::timeline::StringId;

use crate::bursts::{Pace, Shares};
use crate::coverage::{Gap, MEASURES};
use crate::machine::Machine;
use crate::table::{self, TableRow};
use crate::tally::Totals;
use crate::work::Count;

/// Counts that are more uncertain than this are unknown.
const MOST_UNCERTAINTY: f64 = 0.3;
/// A kernel with no FLOPs and too few samples may have spent its time in the C library, unless it has
/// an instruction for so much of it.
const SLOWEST_INSTRUCTION_NS: u64 = 10;
/// From this share of a time, the probes are worth a warning.
const MUCH_SLOWER: f64 = 0.1;

/// What a profile's only run says of each kernel besides its counts.
pub struct Estimates {
    pub shares: HashMap<StringId, Shares>,
    pub paces: HashMap<StringId, Pace>,
    pub gaps: HashMap<StringId, Gap>,
    /// Whether the model of the caches had any bursts.
    pub has_traffic: bool,
}

/// A reason to trust a kernel's values less.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    Estimated,
    Uncounted,
    Slowed,
    Unmodelled,
    Confused,
}

impl Doubt {
    /// Its code, and the words before and after the names of the kernels.
    pub fn words(self) -> (WarningCode, &'static str, &'static str) {
        use WarningCode::{DistortedKernels, EstimatedCounters, UncountedLaunches};
        const MORE: &str = "give the program more work, or use --rerun";
        match self {
            Self::Estimated => (
                EstimatedCounters,
                "samples stand in for part of the counts of",
                "table 7.1 has their uncertainty, and --rerun counts exactly",
            ),
            Self::Uncounted => {
                (UncountedLaunches, "too little was counted to estimate the work of", MORE)
            }
            Self::Slowed => (
                DistortedKernels,
                "probes may be a tenth or more of the time of",
                "--rerun takes times without them",
            ),
            Self::Unmodelled => {
                (DistortedKernels, "the run was too short to estimate the traffic of", MORE)
            }
            Self::Confused => {
                (DistortedKernels, "the run was too short to tell L3 from DRAM in", MORE)
            }
        }
    }
}

impl Estimates {
    /// Completes the rows of one kernel. `sampling_error` is that of its time, as a share.
    pub fn apply(
        &self,
        kernel: StringId,
        rows: &mut [TableRow],
        sampling_error: f64,
        machine: &Machine,
    ) -> Vec<Doubt> {
        let mut doubts = Vec::from_iter(self.gaps.get(&kernel).and_then(|gap| fill(rows, gap)));
        let shares = self.shares.get(&kernel);
        let ns: u64 = rows.iter().filter_map(|row| row.duration_ns).sum();
        let probes_share =
            shares.map_or(0.0, |shares| shares.probes_share(&total(rows).work, rows_ns(rows)));
        let lines = shares.and_then(Shares::lines).filter(|_| self.has_traffic);
        let levels = machine.caches.len();
        let is_counted = rows.iter().any(|row| row.counts.is_some());
        let others = [
            (Doubt::Slowed, probes_share >= MUCH_SLOWER),
            (Doubt::Unmodelled, self.has_traffic && lines.is_none() && shares.is_some()),
            (Doubt::Confused, shares.is_some_and(|shares| shares.confuses_far_levels(ns))),
        ];
        doubts.extend(others.into_iter().filter(|at| at.1 && is_counted).map(|at| at.0));
        for row in rows {
            row.duration_ns.take_if(|_| self.paces.get(&kernel) == Some(&Pace::Unknown));
            row.time_error = Some(sampling_error.hypot(probes_share));
            if let Some((counts, lines)) = row.counts.as_mut().zip(lines.as_ref()) {
                counts.lines = lines(&counts.work);
                row.traffic = table::traffic(counts, levels);
            }
        }
        doubts
    }
}

fn total(rows: &[TableRow]) -> Totals {
    let mut total = Totals::default();
    rows.iter().flat_map(|row| &row.counts).for_each(|counts| total.add_share(counts, 1.0));
    total
}

/// The time of all the threads of the rows that have counts.
fn rows_ns(rows: &[TableRow]) -> f64 {
    let counted = rows.iter().filter(|row| row.counts.is_some());
    counted.map(|row| row.duration_ns.unwrap_or(0) as f64 * row.threads()).sum()
}

/// Shares a gap out among the rows that it may be in, by how much less they did than their time allows.
fn fill(rows: &mut [TableRow], gap: &Gap) -> Option<Doubt> {
    let counted = total(rows);
    let missing = counted.with_work(gap.work);
    let mut all = counted.work;
    all.add(&gap.work, 1);
    let mut rows = Vec::from_iter(rows.iter_mut().filter(|row| row.counts.is_some()));
    let ns: u64 = rows.iter().filter_map(|row| row.duration_ns).sum();
    let [of_flops, of_instructions] = [0, 1].map(|at| match MEASURES[at](&all) {
        0 if at == 0 => 0.0,
        amount => gap.uncertainties[at] / amount.max(1) as f64,
    });
    let error = if of_flops > 0.0 { of_flops } else { of_instructions };
    let is_known = match (all.flops() > 0, gap.is_unseen) {
        (true, true) => true,
        (true, false) => of_flops <= MOST_UNCERTAINTY,
        (false, true) => SLOWEST_INSTRUCTION_NS * all[Count::Instructions] >= ns,
        (false, false) => of_instructions <= MOST_UNCERTAINTY,
    };
    if rows.is_empty() || is_known && error == 0.0 {
        return None;
    } else if !is_known {
        rows.iter_mut().for_each(|row| row.counts = None);
        return Some(Doubt::Uncounted);
    }
    let per_ns = all[Count::Instructions] as f64 / ns.max(1) as f64;
    let is_alone = rows.len() == 1;
    let lacks = rows.iter().map(|row| {
        let done = row.counts.as_ref().map_or(0, |counts| counts.work[Count::Instructions]);
        let lack = (per_ns * row.duration_ns.unwrap_or(0) as f64 - done as f64).max(1.0);
        if is_alone || Some(row.order_ns) <= gap.until_ns { lack } else { 0.0 }
    });
    let lacks = Vec::from_iter(lacks);
    let whole = lacks.iter().sum::<f64>().max(1.0);
    for (row, lack) in rows.into_iter().zip(lacks) {
        row.counts.iter_mut().for_each(|counts| counts.add_share(&missing, lack / whole));
        row.count_error = Some(error.min(1.0));
    }
    Some(Doubt::Estimated)
}
