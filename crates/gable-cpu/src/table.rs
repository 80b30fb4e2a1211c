//! Writes `pmc_perf.csv` for a CPU. Every count is a total over its row's calls, so rows add up.

use std::io::{self, Write};

use foldhash::HashMap;
use gable_formats::counter_table::{ORIGIN_COLUMNS, TIME_COLUMNS, Writer};
use gable_model::column::CALLS;
use gable_wire::records::counting::SAMPLE_BYTES;

use crate::events::EVENTS;
use crate::meanings::Build;
use crate::tally::Totals;
pub use crate::work::COLUMNS as COUNT_COLUMNS;
use crate::work::Count;

/// What L1, L2 and L3 fetch and write back.
pub const MODEL_COLUMNS: [&str; 6] = [
    "model__l2_read_bytes",
    "model__l2_write_bytes",
    "model__l3_read_bytes",
    "model__l3_write_bytes",
    "model__dram_read_bytes",
    "model__dram_write_bytes",
];
const THREAD_COLUMNS: [&str; 6] = [
    "cpu__balanced_instructions",
    "cpu__thread_ns",
    "cpu__crowd_ns",
    "sample__running_ns",
    "sample__uncounted_ns",
    "cpu__barrier_ns",
];
const BUILD_COLUMNS: [&str; 2] = ["build__is_rust", "build__is_below_o3"];
/// The standard uncertainties of a run's estimates. The first is for all the counts, in proportion.
const ERROR_COLUMNS: [&str; 2] = ["sample__uncertain_instructions", "sample__uncertain_ns"];
const DRAM_READS: &str = "pmu__dram_read_bytes";

/// Where a row lies in the timeline.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    pub pid: Option<u32>,
    pub thread: Option<u32>,
    pub start_ns: Option<u64>,
}

/// The shares of a kernel's threads' time in which they ran, and ran code without probes.
#[derive(Clone, Copy)]
pub struct TimeShares {
    pub running: f64,
    pub uncounted: f64,
}

/// The bytes that a level gives to the one before it, and takes back.
#[derive(Clone, Copy)]
struct LevelTraffic {
    read: u64,
    written: u64,
}

/// What the model of the caches found at each level.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    l2: Option<LevelTraffic>,
    l3: Option<LevelTraffic>,
    dram: Option<LevelTraffic>,
}

impl Traffic {
    /// As [`MODEL_COLUMNS`].
    fn values(self) -> impl Iterator<Item = Option<u64>> {
        let levels = [self.l2, self.l3, self.dram].into_iter();
        levels.flat_map(|level| [level.map(|at| at.read), level.map(|at| at.written)])
    }
}

/// One row. What is `None` is written as an empty field.
#[derive(Default)]
pub struct TableRow {
    pub kernel: String,
    pub origin: Origin,
    /// When it began in the run that timed it, by which rows are numbered.
    pub order_ns: u64,
    pub duration_ns: Option<u64>,
    pub calls: u64,
    /// Whether that is only the least, since its function had no probes.
    pub has_uncounted_calls: bool,
    pub counts: Option<Totals>,
    pub traffic: Traffic,
    /// How many calls of its kernel were under way at once, those of other ranks included.
    pub calls_at_once: f64,
    /// The counts of the run for traffic.
    pub second_counts: Option<Box<Totals>>,
    pub shares: Option<TimeShares>,
    /// How many of its threads were at a barrier, on average.
    pub threads_at_barriers: Option<f64>,
    pub build: Option<Build>,
    pub events: [Option<u64>; EVENTS.len()],
    pub dram_reads: Option<u64>,
    /// The standard uncertainties of its counts and of its time, as shares, if they are estimates.
    pub count_error: Option<f64>,
    pub time_error: Option<f64>,
}

/// The traffic that the model of `levels` caches found.
pub fn traffic(totals: &Totals, levels: usize) -> Traffic {
    let bytes = totals.lines.map(|lines| lines * SAMPLE_BYTES);
    let beyond =
        |cache: usize| LevelTraffic { read: bytes[2 * cache], written: bytes[2 * cache + 1] };
    let mut dram = beyond(levels - 1);
    dram.written += totals.work[Count::StreamedBytes];
    Traffic { l2: Some(beyond(0)), l3: (levels > 2).then(|| beyond(1)), dram: Some(dram) }
}

impl TableRow {
    pub fn threads(&self) -> f64 {
        self.counts.as_ref().map_or(1.0, Totals::threads)
    }

    fn values(&self) -> impl Iterator<Item = Option<u64>> {
        let counts = self.counts.as_ref();
        let thread_ns = self.duration_ns.map(|ns| ns as f64 * self.threads());
        let part = |share: Option<f64>| Some((thread_ns? * share?).round() as u64);
        let threads = [
            counts.map(|counts| counts.balanced_instructions.max(counts.work[Count::Instructions])),
            part(counts.map(|_| 1.0)),
            part(counts.map(|_| self.calls_at_once)),
            part(self.shares.map(|shares| shares.running)),
            part(self.shares.map(|shares| shares.uncounted)),
            part(counts.and(self.threads_at_barriers).map(|it| (it / self.threads()).min(1.0))),
        ];
        let build = [self.build.map(|it| it.is_rust), self.build.map(|it| it.is_below_o3)];
        let work = (0..COUNT_COLUMNS.len()).map(move |at| counts.map(|counts| counts.work.0[at]));
        let instructions = counts.map(|counts| counts.work[Count::Instructions]);
        let errors = [instructions.zip(self.count_error), self.duration_ns.zip(self.time_error)];
        let errors = errors.map(|of| of.map(|(value, error)| (value as f64 * error).ceil() as u64));
        let sampled = self.events.into_iter().chain([self.dram_reads]).chain(errors);
        work.chain(threads)
            .chain(self.traffic.values())
            .chain(sampled)
            .chain(build.map(|it| it.map(u64::from)))
    }
}

/// Writes the rows, and numbers them from 0. A column that no row has a value for is left out.
pub fn write(output: impl Write, rows: &[TableRow]) -> io::Result<()> {
    let columns = COUNT_COLUMNS.into_iter().chain(THREAD_COLUMNS).chain(MODEL_COLUMNS);
    let columns: Vec<_> = columns
        .chain(EVENTS.map(|event| event.column))
        .chain([DRAM_READS])
        .chain(ERROR_COLUMNS)
        .chain(BUILD_COLUMNS)
        .collect();
    let mut is_used = vec![false; columns.len()];
    for row in rows {
        is_used
            .iter_mut()
            .zip(row.values())
            .for_each(|(is_used, value)| *is_used |= value.is_some());
    }
    let used =
        columns.into_iter().zip(&is_used).filter_map(|(column, is_used)| is_used.then_some(column));
    let header = ORIGIN_COLUMNS.into_iter().chain(TIME_COLUMNS).chain([CALLS]).chain(used);
    let mut table = Writer::new(output, header)?;
    let mut launches = HashMap::<_, u64>::default();
    for (id, row) in rows.iter().enumerate() {
        let Origin { pid, thread, start_ns } = row.origin;
        let launch = pid.map(|pid| *launches.entry(pid).and_modify(|last| *last += 1).or_insert(1));
        let start = start_ns.filter(|_| row.duration_ns.is_some());
        // Without a start, a reader could only guess which of the thread's regions it is in.
        let thread = thread.filter(|_| start.is_some());
        let end = start.zip(row.duration_ns).map(|(start_ns, ns)| start_ns + ns);
        let values =
            row.values().zip(&is_used).filter_map(|(value, is_used)| is_used.then_some(value));
        let origin = [pid.map(u64::from), thread.map(u64::from), launch];
        let calls = Some(row.calls).filter(|_| !row.has_uncounted_calls);
        let numbers = origin.into_iter().chain([start, end, calls]).chain(values);
        table.row((id, &row.kernel, 0), numbers, &[])?;
    }
    table.finish().map(drop)
}
