//! Giving each count of a pass to the row that it belongs to.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::mem::take;
use std::path::PathBuf;

use foldhash::{HashMap, HashSet};
use gable_model::timeline::{StringId, Strings};
use gable_wire::records::counting::MODEL_SLOTS;

use crate::attribution::Attribution;
use crate::enclosure::Enclosure;
use crate::meanings::{Build, CountedInstruction, Decoded, Effect, Meanings};
use crate::pass::RecordedPass;
use crate::rows::Rows;
use crate::work::{Count, Measure, Work};

/// A thread outside the team works on an invocation if it does this share of what the busiest does.
const LEAST_SHARE_OF_WORKER: u64 = 20;

/// It stands in for the line with the most time where samples have no lines.
pub const MOST_INSTRUCTIONS: &str = "instructions";
/// The topics that rules can ask the line of, and what makes a line the one.
const TOPICS: [(&str, Measure); 6] = [
    (MOST_INSTRUCTIONS, |work| work[Count::Instructions]),
    ("scalar", |work| work[Count::Fp64Scalar] + work[Count::Fp32Scalar] + work[Count::X87]),
    ("narrow", |work| work[Count::Fp64In128] + work[Count::Fp32In128]),
    ("fusable", |work| work[Count::FusablePairs]),
    ("recurrence", |work| work[Count::InRecurrences]),
    ("strided", |work| work[Count::Strided]),
];
/// The topic that has the lines of up to so many loops, each with this part of the instructions.
const LOOPS: &str = "loops";
const NAMED_LOOPS: usize = 3;
const LOOP_DIVISOR: u64 = 8;
/// A kernel's instructions are listed until all but this part of what ran is, or until there are so many.
const NEGLIGIBLE_DIVISOR: u64 = 1000;
const MOST_INSTRUCTIONS_LISTED: usize = 5000;

#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub work: Work,
    pub lines: [u64; MODEL_SLOTS as usize],
    calls: u64,
    /// Those of the parts that were split off the function.
    calls_of_parts: u64,
    /// What the instructions would be if every thread had as many as the busiest.
    pub balanced_instructions: u64,
    /// The sum over its invocations of their threads times their instructions.
    thread_instructions: f64,
}

impl Totals {
    pub fn calls(&self) -> u64 {
        self.calls.max(self.calls_of_parts)
    }

    pub fn threads(&self) -> f64 {
        (self.thread_instructions / self.work[Count::Instructions] as f64).max(1.0)
    }

    /// Other work, that is spread over threads as this is.
    pub fn with_work(&self, work: Work) -> Self {
        let factor =
            work[Count::Instructions] as f64 / self.work[Count::Instructions].max(1) as f64;
        Self {
            work,
            balanced_instructions: (factor * self.balanced_instructions as f64) as u64,
            thread_instructions: factor * self.thread_instructions,
            ..Self::default()
        }
    }

    /// Adds a share of the work of `other`.
    pub fn add_share(&mut self, other: &Self, share: f64) {
        self.work.add(&other.work.scaled(share), 1);
        self.balanced_instructions += (share * other.balanced_instructions as f64) as u64;
        self.thread_instructions += share * other.thread_instructions;
    }

    fn add(&mut self, effect: &Effect, gain: u64) {
        match effect {
            Effect::Call => self.calls += gain,
            Effect::CallOfPart => self.calls_of_parts += gain,
            Effect::Work(work) => self.work.add(work, gain),
            Effect::Line(counter) => self.lines[usize::from(*counter)] += gain,
        }
    }
}

/// The counts of one pass.
pub struct Tally {
    /// For each of [`Rows::all`]; `None` if its kernel is among the `differing`.
    pub rows: Vec<Option<Totals>>,
    /// What each function did outside all invocations.
    pub outside: HashMap<StringId, Totals>,
    /// The regions that each function did that in.
    pub enclosures: HashMap<StringId, HashSet<Enclosure>>,
    /// The kernels that had another number of invocations in this pass.
    pub differing: HashSet<StringId>,
    /// The functions that ran with probes.
    pub counted: HashSet<StringId>,
    /// The gains of the slots of instructions, by kernel.
    gains: HashMap<StringId, HashMap<u32, u64>>,
    meanings: Meanings,
}

impl Tally {
    pub fn new(
        run: &RecordedPass,
        rows: &Rows,
        mut meanings: Meanings,
        names: &mut Strings,
    ) -> io::Result<Self> {
        let attribution = &run.attribution;
        let differing: HashSet<_> = rows
            .all
            .iter()
            .map(|row| row.kernel)
            .filter(|&kernel| !rows.agrees(kernel, attribution))
            .collect();
        let totals =
            rows.all.iter().map(|row| (!differing.contains(&row.kernel)).then(Totals::default));
        let mut totals: Vec<_> = totals.collect();
        let mut outside = HashMap::<_, Totals>::default();
        let mut enclosures = HashMap::<_, HashSet<_>>::default();
        let mut counted = HashSet::default();
        let mut gains = HashMap::<_, HashMap<_, _>>::default();
        let mut shares = Vec::new();
        run.for_each_harvest(|moment, harvest| {
            let invocation = attribution.at(moment.thread, moment.ns);
            let kernel = invocation.map(|at| attribution.invocations[at].span.kernel);
            let enclosure = invocation.is_none().then(|| run.enclosures.at(moment));
            let mut last_function = None;
            let mut in_invocation = Totals::default();
            let mut of_kernel = kernel.map(|kernel| take(gains.entry(kernel).or_default()));
            for &(slot, gain) in harvest {
                let Some(Decoded { function, effect }) = meanings.of(slot, names) else { continue };
                // A function's slots follow one another.
                if last_function.replace(*function) != Some(*function) {
                    counted.insert(*function);
                    if let Some(enclosure) = enclosure {
                        enclosures.entry(*function).or_default().insert(enclosure);
                    }
                }
                match invocation {
                    Some(_) => in_invocation.add(effect, gain),
                    None => outside.entry(*function).or_default().add(effect, gain),
                }
                if matches!(effect, Effect::Work(_)) {
                    let sums =
                        of_kernel.as_mut().unwrap_or_else(|| gains.entry(*function).or_default());
                    *sums.entry(slot).or_default() += gain;
                }
            }
            gains.extend(kernel.zip(of_kernel));
            let Some(invocation) = invocation else { return };
            if let Some(row) =
                rows.of(&attribution.invocations[invocation]).and_then(|row| totals[row].as_mut())
            {
                row.work.add(&in_invocation.work, 1);
                row.lines
                    .iter_mut()
                    .zip(in_invocation.lines)
                    .for_each(|(sum, lines)| *sum += lines);
                shares.push(Share {
                    invocation,
                    thread: moment.thread,
                    instructions: in_invocation.work[Count::Instructions],
                });
            }
        })?;
        count_threads(shares, attribution, |invocation, threads, instructions, busiest| {
            if let Some(row) =
                rows.of(&attribution.invocations[invocation]).and_then(|row| totals[row].as_mut())
            {
                row.balanced_instructions += instructions.max(threads * busiest);
                row.thread_instructions += threads as f64 * instructions as f64;
            }
        });
        Ok(Self { rows: totals, outside, enclosures, differing, counted, gains, meanings })
    }

    /// The files that had no probes, and why.
    pub fn refusals(&self) -> &[(PathBuf, String)] {
        &self.meanings.slots.refusals
    }

    /// How much of something each of a kernel's slots has, the most first.
    fn amounts(
        &mut self,
        kernel: StringId,
        measure: Measure,
        names: &mut Strings,
    ) -> Vec<(u64, u32)> {
        let amounts = self.gains.get(&kernel).into_iter().flatten().filter_map(|(&slot, gain)| {
            let Effect::Work(work) = &self.meanings.of(slot, names)?.effect else { return None };
            Some((measure(work).saturating_mul(*gain), slot)).filter(|(amount, _)| *amount > 0)
        });
        let mut amounts = Vec::from_iter(amounts);
        amounts.sort_unstable_by(|a, b| b.cmp(a));
        amounts
    }

    /// That of a kernel's busiest code.
    pub fn build(&mut self, kernel: StringId, names: &mut Strings) -> Option<Build> {
        let &(_, slot) = self.amounts(kernel, TOPICS[0].1, names).first()?;
        self.meanings.build(slot)
    }

    /// The instructions of a kernel's busiest blocks, in order of address.
    pub fn instructions(
        &mut self,
        kernel: StringId,
        names: &mut Strings,
    ) -> Vec<CountedInstruction> {
        let amounts = self.amounts(kernel, TOPICS[0].1, names);
        let mut left = amounts.iter().map(|(amount, _)| amount).sum::<u64>();
        let negligible = left / NEGLIGIBLE_DIVISOR;
        // The copies of a function have their own slots for the same instructions.
        let mut found = BTreeMap::<_, CountedInstruction>::new();
        for (amount, slot) in amounts {
            if left <= negligible || found.len() >= MOST_INSTRUCTIONS_LISTED {
                break;
            }
            left -= amount;
            for new in self.meanings.instructions(slot, self.gains[&kernel][&slot]) {
                let executed = new.executed;
                let known = found.entry((new.binary.clone(), new.address));
                known.and_modify(|known| known.executed += executed).or_insert(new);
            }
        }
        found.into_values().collect()
    }

    /// For each topic that a kernel has any of, the line with the most.
    pub fn places(&mut self, kernel: StringId, names: &mut Strings) -> Vec<(String, String)> {
        let places = TOPICS.into_iter().filter_map(|(topic, measure)| {
            let &(_, slot) = self.amounts(kernel, measure, names).first()?;
            Some((topic.to_owned(), self.meanings.place(slot, measure)?))
        });
        let mut places = Vec::from_iter(places);
        let (_, measure) = TOPICS[0];
        let amounts = self.amounts(kernel, measure, names);
        let least = amounts.iter().map(|(amount, _)| amount / LOOP_DIVISOR).sum::<u64>();
        let busiest = amounts.iter().enumerate().take_while(|(at, it)| *at == 0 || it.0 >= least);
        let lines = busiest.filter_map(|(_, &(_, slot))| self.meanings.place(slot, measure));
        let lines = Vec::from_iter(BTreeSet::from_iter(lines).into_iter().take(NAMED_LOOPS));
        places.extend((!lines.is_empty()).then(|| (LOOPS.to_owned(), lines.join(" and "))));
        places
    }
}

/// Some of what one thread did for one invocation.
struct Share {
    invocation: usize,
    thread: u32,
    instructions: u64,
}

/// Gives `visit` each invocation, its threads, its instructions and those of its busiest thread.
fn count_threads(
    mut shares: Vec<Share>,
    attribution: &Attribution,
    mut visit: impl FnMut(usize, u64, u64, u64),
) {
    let members = attribution
        .parts
        .iter()
        .filter_map(|part| Some((attribution.at(part.thread, part.start_ns)?, part.thread)));
    let mut members: Vec<_> = members.collect();
    members.sort_unstable();
    shares.sort_unstable_by_key(|share| (share.invocation, share.thread));
    for shares in shares.chunk_by(|a, b| a.invocation == b.invocation) {
        let invocation = shares[0].invocation;
        let by_thread = shares.chunk_by(|a, b| a.thread == b.thread);
        let by_thread =
            by_thread.map(|own| (own[0].thread, own.iter().map(|at| at.instructions).sum::<u64>()));
        let busiest = by_thread.clone().map(|(_, instructions)| instructions).max().unwrap_or(0);
        let has_team = members.binary_search_by_key(&invocation, |member| member.0).is_ok();
        let works = |&(thread, instructions): &(u32, u64)| {
            instructions >= busiest / LEAST_SHARE_OF_WORKER
                || has_team && thread == attribution.invocations[invocation].span.thread
                || members.binary_search(&(invocation, thread)).is_ok()
        };
        let instructions = shares.iter().map(|share| share.instructions).sum();
        visit(invocation, by_thread.filter(works).count() as u64, instructions, busiest);
    }
}
