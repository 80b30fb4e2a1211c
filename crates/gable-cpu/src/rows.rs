//! The rows of the workload, as the run for times decides them.

use foldhash::HashMap;
use gable_collect::profile::{Choice, NoMatch, Selection, TimedLaunch};
use gable_model::timeline::{StringId, Strings};

use crate::attribution::{Attribution, Invocation, SpanKind};
use crate::enclosure::{Enclosure, Moment};

/// The invocations of a kernel that has more than this are merged, so many to a row.
const MAX_ROWS_OF_KERNEL: usize = 10_000;

/// One invocation or several of one kernel, on one thread and inside regions of the same names.
pub struct Row {
    pub kernel: StringId,
    pub start: Moment,
    pub enclosure: Enclosure,
    /// Whether its thread and times are not those of the run for times.
    pub is_from_later_run: bool,
    pub duration_ns: u64,
    pub calls: u64,
    /// Whether the selection wants its counts.
    pub is_counted: bool,
}

/// A function whose calls were not timed, and that the selection keeps.
#[derive(Clone, Copy)]
pub struct SampledFunction {
    pub function: StringId,
    pub is_counted: bool,
}

#[derive(Default)]
struct KernelTime {
    all_ns: u64,
    selected_ns: u64,
}

/// What the invocations of a row have in common.
#[derive(PartialEq, Eq, Hash)]
struct RowKey {
    kernel: StringId,
    thread: u32,
    enclosure: Enclosure,
    is_counted: bool,
}

pub struct Rows {
    pub all: Vec<Row>,
    pub sampled: Vec<SampledFunction>,
    /// The row of each invocation of each kernel, if it was selected.
    by_kernel: HashMap<StringId, Vec<Option<u32>>>,
    times: HashMap<StringId, KernelTime>,
    /// The rows that have room for more invocations.
    unfilled: HashMap<RowKey, u32>,
}

impl Rows {
    /// To the selection, each of the `sampled` functions is one more invocation, with this time.
    pub fn new(
        attribution: &Attribution,
        sampled: &[(StringId, u64)],
        selection: &Selection,
        names: &Strings,
    ) -> Result<Self, NoMatch> {
        let invocations = attribution.invocations.iter().map(|at| (at.span.kernel, at.own_ns));
        let launches =
            invocations.chain(sampled.iter().copied()).map(|(kernel, duration_ns)| TimedLaunch {
                process: 0,
                kernel: &names[kernel],
                gpu: 0,
                duration_ns,
                in_marker: false,
            });
        let choices = selection.choose(&launches.collect::<Vec<_>>())?;
        let (choices, of_sampled) = choices.split_at(attribution.invocations.len());
        let sampled = sampled.iter().zip(of_sampled).filter(|(_, choice)| **choice != Choice::Skip);
        let sampled = sampled
            .map(|((function, _), choice)| SampledFunction {
                function: *function,
                is_counted: *choice == Choice::Count,
            })
            .collect();
        let mut rows = Self {
            all: Vec::new(),
            sampled,
            by_kernel: HashMap::default(),
            times: HashMap::default(),
            unfilled: HashMap::default(),
        };
        for (invocation, choice) in attribution.invocations.iter().zip(choices) {
            let calls_in_a_row =
                attribution.counts[&invocation.span.kernel].div_ceil(MAX_ROWS_OF_KERNEL);
            rows.add(
                invocation,
                attribution.enclosure_of(invocation),
                *choice,
                calls_in_a_row as u64,
            );
        }
        Ok(rows)
    }

    fn add(
        &mut self,
        invocation: &Invocation,
        enclosure: Enclosure,
        choice: Choice,
        calls_in_a_row: u64,
    ) {
        let Invocation { span, own_ns, .. } = *invocation;
        let kernel = span.kernel;
        let is_counted = choice == Choice::Count;
        let places = self.by_kernel.entry(kernel).or_default();
        let time = self.times.entry(kernel).or_default();
        time.all_ns += own_ns;
        if choice == Choice::Skip {
            return places.push(None);
        }
        time.selected_ns += own_ns;
        let key = RowKey { kernel, thread: span.thread, enclosure, is_counted };
        let place = self.unfilled.remove(&key).unwrap_or_else(|| {
            self.all.push(Row {
                kernel,
                start: Moment { thread: span.thread, ns: span.start_ns },
                enclosure,
                is_from_later_run: span.kind == SpanKind::Call,
                duration_ns: 0,
                calls: 0,
                is_counted,
            });
            self.all.len() as u32 - 1
        });
        let row = &mut self.all[place as usize];
        row.duration_ns += own_ns;
        row.calls += 1;
        if row.calls < calls_in_a_row {
            self.unfilled.insert(key, place);
        }
        places.push(Some(place));
    }

    /// The row of an invocation of any run.
    pub fn of(&self, invocation: &Invocation) -> Option<usize> {
        self.by_kernel
            .get(&invocation.span.kernel)?
            .get(invocation.ordinal)?
            .map(|row| row as usize)
    }

    /// The share of a kernel's time that its selected invocations took.
    pub fn share_selected(&self, kernel: StringId) -> f64 {
        self.times.get(&kernel).map_or(1.0, |time| time.selected_ns as f64 / time.all_ns as f64)
    }

    /// Whether another run had as many invocations of a kernel.
    pub fn agrees(&self, kernel: StringId, other: &Attribution) -> bool {
        self.by_kernel.get(&kernel).map(Vec::len) == other.counts.get(&kernel).copied()
    }
}
