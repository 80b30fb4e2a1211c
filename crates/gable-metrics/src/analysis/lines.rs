//! Where in its source a kernel spends its time, from what is known of its instructions.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gable_model::MOST_TIME;
use gable_model::code::{
    Bias, Counts, FileText, Function, Operation, SampledCode, SourceLine, Stall,
};
use gable_model::stalls::StallKind;

/// With fewer samples, a share says little.
const FEWEST_SAMPLES: u64 = 20;
/// A line with less of a kernel is not the place of one of its findings.
const NOTABLE_SHARE: f64 = 0.02;

/// What some instructions cost.
#[derive(Clone, Debug, Default)]
pub struct Cost {
    /// The samples that they are to blame for: waits for them, and their own stalls.
    pub samples: u64,
    /// The samples that fell on them, whatever those waited for.
    pub samples_here: u64,
    /// The first of those, by the vendor's term.
    pub stalls: BTreeMap<String, u64>,
    /// What was counted, if anything was.
    pub counts: Option<Counts>,
}

/// One line of source.
#[derive(Clone, Debug)]
pub struct Line {
    /// Which, with its path as it is shown.
    pub source: SourceLine,
    /// What its instructions cost.
    pub cost: Cost,
    /// The lines at which warps waited for it, with their samples, the most first.
    pub felt_at: Vec<(SourceLine, u64)>,
}

/// One instruction.
#[derive(Clone, Debug)]
pub struct CostedInstruction {
    /// Which of the kernel's functions it is in, if that was compiled in several ways.
    pub function: usize,
    /// In bytes.
    pub offset: Option<u64>,
    /// Its disassembly.
    pub text: Option<String>,
    /// What it does.
    pub operation: Option<Operation>,
    /// Its place in [`Lines::lines`].
    pub line: Option<usize>,
    /// The chain of its line and the calls that this was inlined at.
    pub chain: Vec<SourceLine>,
    /// What it costs.
    pub cost: Cost,
    /// The offset of the instruction that most of the samples on it waited for.
    pub waits_for: Option<u64>,
}

/// A kernel's lines and instructions.
#[derive(Clone, Debug, Default)]
pub struct Lines {
    /// What all its instructions cost.
    pub total: Cost,
    /// The costliest first.
    pub lines: Vec<Line>,
    /// In order of address. On a CPU, those without an offset or a text hold the samples of a line.
    pub instructions: Vec<CostedInstruction>,
    /// The files of its lines, by their paths as shown.
    pub files: BTreeMap<String, FileText>,
    /// Why some of its code has no lines, with the fix.
    pub why_no_lines: Option<String>,
    /// Why the shares of its samples are rough, if they are.
    pub bias: Option<Bias>,
}

impl Cost {
    fn add(&mut self, other: &Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.samples_here = self.samples_here.saturating_add(other.samples_here);
        other.stalls.iter().for_each(|(term, &count)| self.add_stall(term, count));
        other.counts.inspect(|&counts| *self.counts.get_or_insert_default() += counts);
    }

    fn add_stall(&mut self, term: &str, count: u64) {
        let sum = self.stalls.entry(term.to_owned()).or_default();
        *sum = sum.saturating_add(count);
    }

    /// Its stalls by kind, the commonest first, each with its commonest term and its samples.
    pub fn kinds(&self) -> Vec<(StallKind, &str, u64)> {
        let mut kinds = BTreeMap::<_, (&str, u64, u64)>::new();
        for (term, &count) in &self.stalls {
            let (commonest, most, sum) = kinds.entry(StallKind::of(term)).or_default();
            if count > *most {
                *commonest = term;
                *most = count;
            }
            *sum = sum.saturating_add(count);
        }
        kinds.remove(&StallKind::Running);
        let mut kinds =
            Vec::from_iter(kinds.into_iter().map(|(kind, (term, _, sum))| (kind, term, sum)));
        kinds.sort_by_key(|&(.., count)| Reverse(count));
        kinds
    }

    /// The commonest kind of stall, with the vendor's term.
    pub fn stall(&self) -> Option<(StallKind, &str)> {
        self.kinds().first().map(|&(kind, term, _)| (kind, term))
    }

    fn samples_of(&self, kind: StallKind) -> u64 {
        self.kinds().iter().find(|(own, ..)| *own == kind).map_or(0, |(.., count)| *count)
    }

    /// How often its instructions ran.
    pub fn executed(&self) -> u64 {
        self.counts.map_or(0, |counts| counts.executed)
    }
}

impl Lines {
    /// Those of one kernel of `code`. `None` if nothing was sampled or counted.
    pub fn of(functions: &[Function], code: &SampledCode) -> Option<Self> {
        let shown =
            |line: &SourceLine| SourceLine { file: code.shown(&line.file).into(), ..line.clone() };
        let mut found = Self::default();
        let mut lines = BTreeMap::<_, (Line, BTreeMap<SourceLine, u64>)>::new();
        let mut keys = Vec::new();
        for (number, function) in functions.iter().enumerate() {
            found.bias = found.bias.or(function.bias);
            found.why_no_lines =
                found.why_no_lines.take().or_else(|| function.why_no_lines.clone());
            let line_at = |place: usize| function.line_of(function.instructions.get(place)?);
            let costs = costs(function);
            for (place, (instruction, cost)) in function.instructions.iter().zip(costs).enumerate()
            {
                let key = line_at(place).map(|line| (&line.file, line.line));
                for (cause, count) in causes(&instruction.stalls) {
                    let Some((here, there)) = line_at(place).zip(line_at(cause)) else { continue };
                    let new = || (Line::new(shown(there)), BTreeMap::new());
                    let (_, felt) = lines.entry((&there.file, there.line)).or_insert_with(new);
                    *felt.entry(shown(here)).or_default() += count;
                }
                if let Some((key, line)) = key.zip(line_at(place)) {
                    let new = || (Line::new(shown(line)), BTreeMap::new());
                    lines.entry(key).or_insert_with(new).0.cost.add(&cost);
                }
                let cause = causes(&instruction.stalls).max_by_key(|&(_, count)| count);
                let chain = instruction.source.and_then(|source| function.sources.get(source));
                found.total.add(&cost);
                keys.push(key);
                found.instructions.push(CostedInstruction {
                    function: number,
                    offset: instruction.offset,
                    text: instruction.text.clone(),
                    operation: instruction.operation,
                    line: None,
                    chain: chain.into_iter().flatten().map(shown).collect(),
                    cost,
                    waits_for: cause
                        .and_then(|(cause, _)| function.instructions.get(cause)?.offset),
                });
            }
        }
        let mut lines = Vec::from_iter(lines);
        lines.sort_by_key(|(_, (line, _))| {
            Reverse((found.weight(&line.cost), line.cost.executed()))
        });
        let places =
            BTreeMap::from_iter(lines.iter().enumerate().map(|(place, (key, _))| (*key, place)));
        for (instruction, key) in found.instructions.iter_mut().zip(keys) {
            instruction.line = key.map(|key| places[&key]);
        }
        for ((path, _), (mut line, felt)) in lines {
            line.felt_at = felt
                .into_iter()
                .filter(|(at, _)| at.to_string() != line.source.to_string())
                .collect();
            line.felt_at.sort_by_key(|&(_, count)| Reverse(count));
            let text = || code.files.get(path).cloned().unwrap_or(FileText::LeftOut);
            found.files.entry(line.source.file.clone()).or_insert_with(text);
            found.lines.push(line);
        }
        (found.weight(&found.total) > 0).then_some(found)
    }

    /// Whether shares are of samples. Otherwise they are of the instructions that ran.
    pub fn is_sampled(&self) -> bool {
        self.total.samples > 0
    }

    /// Whether there are enough samples, or counts, for a verdict to quote.
    pub fn is_telling(&self) -> bool {
        !self.is_sampled() || self.total.samples >= FEWEST_SAMPLES
    }

    /// What shares are taken of.
    pub fn weight(&self, cost: &Cost) -> u64 {
        if self.is_sampled() { cost.samples } else { cost.executed() }
    }

    /// In percent of the kernel.
    pub fn share(&self, cost: &Cost) -> f64 {
        100.0 * self.weight(cost) as f64 / self.weight(&self.total).max(1) as f64
    }

    /// The text of a line, if its file was kept.
    pub fn text(&self, source: &SourceLine) -> Option<&str> {
        let FileText::Kept(text) = self.files.get(&source.file)? else { return None };
        text.lines().nth((source.line as usize).checked_sub(1)?)
    }

    /// The instruction that is to blame for the most.
    pub fn costliest_instruction(&self) -> Option<&CostedInstruction> {
        self.instructions.iter().rev().max_by_key(|instruction| self.weight(&instruction.cost))
    }

    /// The line that a rule's topic is about.
    pub fn place(&self, topic: &str) -> Option<&Line> {
        let excess = |counts: fn(Counts) -> [u64; 2]| {
            let most = self.most(|it| it.cost.counts.map_or(0, |own| counts(own)[1]));
            most.map(|(line, _)| line)
        };
        let sampled = |measure: &dyn Fn(&CostedInstruction) -> u64| {
            let (line, samples) = self.most(measure).filter(|_| self.is_telling())?;
            (samples as f64 >= NOTABLE_SHARE * self.total.samples as f64).then_some(line)
        };
        let of = |is_one: fn(Operation) -> bool| {
            sampled(&|it| if it.operation.is_some_and(is_one) { it.cost.samples } else { 0 })
        };
        match topic {
            MOST_TIME => sampled(&|it| it.cost.samples),
            "global" => excess(|counts| counts.sectors).or_else(|| of(Operation::is_global)),
            // A full queue holds up every access to shared memory, and only the wait for data is its own.
            "shared" => excess(|counts| counts.rounds)
                .or_else(|| {
                    let is_shared =
                        |it: &CostedInstruction| it.operation.is_some_and(Operation::is_shared);
                    sampled(&|it| {
                        u64::from(is_shared(it)) * it.cost.samples_of(StallKind::SharedMemory)
                    })
                })
                .or_else(|| of(Operation::is_shared)),
            "local" => of(|operation| operation == Operation::Local),
            "barrier" => sampled(&|it| it.cost.samples_of(StallKind::Barrier)),
            _ => None,
        }
    }

    /// The line with the most of something, if that is more than code without a line has.
    fn most(&self, measure: impl Fn(&CostedInstruction) -> u64) -> Option<(&Line, u64)> {
        let mut sums = BTreeMap::<_, u64>::new();
        for instruction in &self.instructions {
            let sum = sums.entry(instruction.line).or_default();
            *sum = sum.saturating_add(measure(instruction));
        }
        let (line, sum) =
            sums.into_iter().rev().max_by_key(|&(_, sum)| sum).filter(|it| it.1 > 0)?;
        Some((&self.lines[line?], sum))
    }
}

impl Line {
    fn new(source: SourceLine) -> Self {
        Self { source, cost: Cost::default(), felt_at: Vec::new() }
    }
}

/// The instructions that some stalls waited for, with their samples.
fn causes(stalls: &[Stall]) -> impl Iterator<Item = (usize, u64)> {
    stalls.iter().filter_map(|&Stall(_, count, cause)| Some((cause?, count)))
}

fn costs(function: &Function) -> Vec<Cost> {
    let own = function.instructions.iter().map(|it| Cost { counts: it.counts, ..Cost::default() });
    let mut costs = Vec::from_iter(own);
    let mut turns = Cost::default();
    let issued = Vec::from_iter(function.instructions.iter().map(|instruction| {
        let running = instruction.stalls.iter().filter(|stall| is_of(stall, StallKind::Running));
        running.map(|stall| u128::from(stall.1)).sum::<u128>()
    }));
    let all_issued: u128 = issued.iter().sum();
    for (place, instruction) in function.instructions.iter().enumerate() {
        for stall @ Stall(term, count, cause) in &instruction.stalls {
            costs[place].samples_here = costs[place].samples_here.saturating_add(*count);
            if all_issued > 0 && is_of(stall, StallKind::Turn) {
                term.iter().for_each(|term| turns.add_stall(term, *count));
                continue;
            }
            let blamed = cause.filter(|&cause| cause < costs.len()).unwrap_or(place);
            costs[blamed].samples = costs[blamed].samples.saturating_add(*count);
            term.iter().for_each(|term| costs[blamed].add_stall(term, *count));
        }
    }
    // A warp waits for its turn because others run. The youngest wait longest, at a kernel's start.
    for (term, count) in turns.stalls {
        let mut issued_so_far = 0;
        let mut charged = 0;
        for (cost, issued) in costs.iter_mut().zip(&issued).filter(|(_, issued)| **issued > 0) {
            issued_so_far += issued;
            let due = (u128::from(count).saturating_mul(issued_so_far) / all_issued) as u64;
            cost.samples = cost.samples.saturating_add(due - charged);
            cost.add_stall(&term, due - charged);
            charged = due;
        }
    }
    costs
}

fn is_of(Stall(term, ..): &Stall, kind: StallKind) -> bool {
    term.as_deref().is_some_and(|term| StallKind::of(term) == kind)
}
