//! The rows of the workload, as the run for times decides them.

use foldhash::HashMap;
use gable_collect::profile::{Choice, NoMatch, Selection, TimedLaunch};
use gable_model::timeline::{StringId, Strings};

use crate::timeline::{Dispatch, Timeline};

/// The dispatches of a kernel that has more than this are merged, so many to a row.
const MAX_ROWS_OF_KERNEL: usize = 10_000;

/// One dispatch or, one after another, several of one kernel.
pub struct Row {
    pub kernel: StringId,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub calls: u64,
    /// Whether the selection wants its counts.
    pub is_counted: bool,
}

pub struct Rows {
    pub all: Vec<Row>,
    /// The functions whose calls were not timed, and that the selection keeps: whether with counts.
    pub sampled: Vec<(StringId, bool)>,
    /// The row of each dispatch of each kernel, if it was selected.
    by_kernel: HashMap<StringId, Vec<Option<u32>>>,
    /// The time of each kernel's dispatches: of all, and of those selected.
    times_ns: HashMap<StringId, [u64; 2]>,
}

impl Rows {
    /// To the selection, each of the `sampled` functions is one more dispatch, with this time.
    pub fn new(
        timeline: &Timeline,
        sampled: &[(StringId, u64)],
        selection: &Selection,
        names: &Strings,
    ) -> Result<Self, NoMatch> {
        let dispatches = timeline.dispatches.iter().map(|at| (at.span.kernel, at.own_ns));
        let launches =
            dispatches.chain(sampled.iter().copied()).map(|(kernel, duration_ns)| TimedLaunch {
                process: 0,
                kernel: &names[kernel],
                gpu: 0,
                duration_ns,
                in_marker: false,
            });
        let choices = selection.choose(&launches.collect::<Vec<_>>())?;
        let (choices, of_sampled) = choices.split_at(timeline.dispatches.len());
        let sampled = sampled.iter().zip(of_sampled).filter(|(_, choice)| **choice != Choice::Skip);
        let sampled =
            sampled.map(|((function, _), choice)| (*function, *choice == Choice::Count)).collect();
        let mut rows = Self {
            all: Vec::new(),
            sampled,
            by_kernel: HashMap::default(),
            times_ns: HashMap::default(),
        };
        for (dispatch, choice) in timeline.dispatches.iter().zip(choices) {
            let calls_in_a_row =
                timeline.counts[&dispatch.span.kernel].div_ceil(MAX_ROWS_OF_KERNEL);
            rows.add(dispatch, *choice, calls_in_a_row as u64);
        }
        Ok(rows)
    }

    fn add(&mut self, dispatch: &Dispatch, choice: Choice, calls_in_a_row: u64) {
        let kernel = dispatch.span.kernel;
        let is_counted = choice == Choice::Count;
        let places = self.by_kernel.entry(kernel).or_default();
        let [all_ns, selected_ns] = self.times_ns.entry(kernel).or_default();
        *all_ns += dispatch.own_ns;
        if choice == Choice::Skip {
            return places.push(None);
        }
        *selected_ns += dispatch.own_ns;
        let has_room = |row: &Row| row.calls < calls_in_a_row && row.is_counted == is_counted;
        let last =
            places.last().copied().flatten().filter(|&last| has_room(&self.all[last as usize]));
        let place = last.unwrap_or_else(|| {
            self.all.push(Row {
                kernel,
                start_ns: dispatch.span.start_ns,
                duration_ns: 0,
                calls: 0,
                is_counted,
            });
            self.all.len() as u32 - 1
        });
        self.all[place as usize].duration_ns += dispatch.own_ns;
        self.all[place as usize].calls += 1;
        places.push(Some(place));
    }

    /// The row of a dispatch of any run.
    pub fn of(&self, dispatch: &Dispatch) -> Option<usize> {
        self.by_kernel.get(&dispatch.span.kernel)?.get(dispatch.ordinal)?.map(|row| row as usize)
    }

    /// The share of a kernel's time that its selected dispatches took.
    pub fn share_selected(&self, kernel: StringId) -> f64 {
        self.times_ns.get(&kernel).map_or(1.0, |[all, selected]| *selected as f64 / *all as f64)
    }

    /// Whether another run had as many dispatches of a kernel.
    pub fn agrees(&self, kernel: StringId, other: &Timeline) -> bool {
        self.by_kernel.get(&kernel).map(Vec::len) == other.counts.get(&kernel).copied()
    }
}
