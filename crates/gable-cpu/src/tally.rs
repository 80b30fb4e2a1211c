//! Giving each count of a pass to the row that it belongs to.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use gable_model::timeline::{StringId, Strings};
use gable_wire::records::counting::MODEL_SLOTS;

use crate::meanings::{Decoded, Effect, Meanings};
use crate::rows::Rows;
use crate::run::Run;
use crate::timeline::Timeline;
use crate::work::{Count, Measure, Work};

/// A thread outside the team works on a dispatch if it does this share of what the busiest does.
const LEAST_SHARE_OF_WORKER: u64 = 20;

/// It stands in for the line with the most time where samples have no lines.
pub const MOST_INSTRUCTIONS: &str = "instructions";
/// The topics that rules can ask the line of, and what makes a line the one.
const TOPICS: [(&str, Measure); 4] = [
    (MOST_INSTRUCTIONS, |work| work[Count::Instructions]),
    ("scalar", |work| work[Count::Fp64Scalar] + work[Count::Fp32Scalar] + work[Count::X87]),
    ("narrow", |work| work[Count::Fp64In128] + work[Count::Fp32In128]),
    ("fusable", |work| work[Count::FusablePairs]),
];

#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub work: Work,
    pub lines: [u64; MODEL_SLOTS as usize],
    /// Of a function, and of the parts that were split off it.
    calls: [u64; 2],
    /// What the instructions would be if every thread had as many as the busiest.
    pub balanced_instructions: u64,
    /// The sum over its dispatches of their threads times their instructions.
    thread_instructions: f64,
}

impl Totals {
    pub fn calls(&self) -> u64 {
        self.calls[0].max(self.calls[1])
    }

    pub fn threads(&self) -> f64 {
        (self.thread_instructions / self.work[Count::Instructions] as f64).max(1.0)
    }

    fn add(&mut self, effect: &Effect, gain: u64) {
        match effect {
            Effect::Call => self.calls[0] += gain,
            Effect::CallOfPart => self.calls[1] += gain,
            Effect::Work(work) => self.work.add(work, gain),
            Effect::Line(counter) => self.lines[usize::from(*counter)] += gain,
        }
    }
}

/// The counts of one pass.
pub struct Tally {
    /// For each of [`Rows::all`]; `None` if its kernel is among the `differing`.
    pub rows: Vec<Option<Totals>>,
    /// What each function did outside all dispatches.
    pub outside: HashMap<StringId, Totals>,
    /// The kernels that had another number of dispatches in this pass.
    pub differing: HashSet<StringId>,
    /// The functions that ran with probes.
    pub counted: HashSet<StringId>,
    /// The gains of the slots of instructions, by kernel.
    gains: HashMap<StringId, HashMap<u32, u64>>,
    meanings: Meanings,
}

impl Tally {
    pub fn new(run: &Run, rows: &Rows, names: &mut Strings) -> io::Result<Self> {
        let mut meanings = Meanings::new(Arc::clone(&run.slots));
        let timeline = &run.timeline;
        let differing: HashSet<_> = rows
            .all
            .iter()
            .map(|row| row.kernel)
            .filter(|&kernel| !rows.agrees(kernel, timeline))
            .collect();
        let totals =
            rows.all.iter().map(|row| (!differing.contains(&row.kernel)).then(Totals::default));
        let mut totals: Vec<_> = totals.collect();
        let mut outside = HashMap::<_, Totals>::default();
        let mut counted = HashSet::default();
        let mut gains = HashMap::<_, HashMap<_, _>>::default();
        let mut shares = Vec::new();
        run.for_each_harvest(|harvest, ns| {
            let dispatch = timeline.at(harvest.thread, ns);
            let kernel = dispatch.map(|at| timeline.dispatches[at].span.kernel);
            let mut in_dispatch = Totals::default();
            for (slot, gain) in harvest.iter() {
                let Some(Decoded { function, effect }) = meanings.of(slot, names) else { continue };
                counted.insert(*function);
                match dispatch {
                    Some(_) => in_dispatch.add(effect, gain),
                    None => outside.entry(*function).or_default().add(effect, gain),
                }
                if matches!(effect, Effect::Work(_)) {
                    *gains
                        .entry(kernel.unwrap_or(*function))
                        .or_default()
                        .entry(slot)
                        .or_default() += gain;
                }
            }
            let Some(dispatch) = dispatch else { return };
            if let Some(row) =
                rows.of(&timeline.dispatches[dispatch]).and_then(|row| totals[row].as_mut())
            {
                row.work.add(&in_dispatch.work, 1);
                row.lines.iter_mut().zip(in_dispatch.lines).for_each(|(sum, lines)| *sum += lines);
                shares.push(Share {
                    dispatch,
                    thread: harvest.thread,
                    instructions: in_dispatch.work[Count::Instructions],
                });
            }
        })?;
        count_threads(shares, timeline, |dispatch, threads, instructions, busiest| {
            if let Some(row) =
                rows.of(&timeline.dispatches[dispatch]).and_then(|row| totals[row].as_mut())
            {
                row.balanced_instructions += instructions.max(threads * busiest);
                row.thread_instructions += threads as f64 * instructions as f64;
            }
        });
        Ok(Self { rows: totals, outside, differing, counted, gains, meanings })
    }

    /// The files that had no probes, and why.
    pub fn refusals(&self) -> &[(PathBuf, String)] {
        &self.meanings.slots.refusals
    }

    /// For each topic that a kernel has any of, the line with the most.
    pub fn places(&mut self, kernel: StringId, names: &mut Strings) -> Vec<(String, String)> {
        let Some(gains) = self.gains.get(&kernel) else { return Vec::new() };
        let places = TOPICS.into_iter().filter_map(|(topic, measure)| {
            let amounts = gains.iter().filter_map(|(&slot, gain)| {
                let Effect::Work(work) = &self.meanings.of(slot, names)?.effect else {
                    return None;
                };
                Some((measure(work).saturating_mul(*gain), slot))
            });
            let (_, slot) = amounts.max().filter(|(amount, _)| *amount > 0)?;
            Some((topic.to_owned(), self.meanings.place(slot, measure)?))
        });
        places.collect()
    }
}

/// Some of what one thread did for one dispatch.
struct Share {
    dispatch: usize,
    thread: u32,
    instructions: u64,
}

/// Gives `visit` each dispatch, its threads, its instructions and those of its busiest thread.
fn count_threads(
    mut shares: Vec<Share>,
    timeline: &Timeline,
    mut visit: impl FnMut(usize, u64, u64, u64),
) {
    let members = timeline
        .parts
        .iter()
        .filter_map(|part| Some((timeline.at(part.thread, part.start_ns)?, part.thread)));
    let mut members: Vec<_> = members.collect();
    members.sort_unstable();
    shares.sort_unstable_by_key(|share| (share.dispatch, share.thread));
    for shares in shares.chunk_by(|a, b| a.dispatch == b.dispatch) {
        let dispatch = shares[0].dispatch;
        let by_thread = shares.chunk_by(|a, b| a.thread == b.thread);
        let by_thread =
            by_thread.map(|own| (own[0].thread, own.iter().map(|at| at.instructions).sum::<u64>()));
        let busiest = by_thread.clone().map(|(_, instructions)| instructions).max().unwrap_or(0);
        let has_team = members.binary_search_by_key(&dispatch, |member| member.0).is_ok();
        let works = |&(thread, instructions): &(u32, u64)| {
            instructions >= busiest / LEAST_SHARE_OF_WORKER
                || has_team && thread == timeline.dispatches[dispatch].span.thread
                || members.binary_search(&(dispatch, thread)).is_ok()
        };
        let instructions = shares.iter().map(|share| share.instructions).sum();
        visit(dispatch, by_thread.filter(works).count() as u64, instructions, busiest);
    }
}
