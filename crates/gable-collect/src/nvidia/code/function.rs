//! One kernel's samples and counts, put on its instructions and traced to their causes.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use gable_binary::cubin::{Cubin, INSTRUCTION_BYTES, Kernel, Sass};
use gable_model::code::{Counts, Function, Instruction, MachineCode, Stall};
use gable_model::stalls::{NOT_SHARED_MEMORY, StallKind};
use gable_wire::records::CodeValues;

const NO_LINES: &str = "it has no line table; if it is yours, compile it with -lineinfo";
const STEP: u64 = INSTRUCTION_BYTES as u64;

/// By offset in the kernel.
#[derive(Default)]
pub(super) struct Measured {
    /// By reason.
    samples: BTreeMap<u64, BTreeMap<String, u64>>,
    /// In the order of [`CodeValues::COUNTERS`].
    counts: BTreeMap<u64, [u64; CodeValues::COUNTERS.len()]>,
}

impl Measured {
    /// `start` is where their function begins in the kernel.
    pub fn add(&mut self, record: &CodeValues, start: u64) {
        for &[offset, name, value] in &record.values {
            let Some(name) = record.names.get(name as usize) else { continue };
            let offset = offset.saturating_add(start);
            let counter =
                CodeValues::COUNTERS.iter().position(|it| it.to_bytes() == name.as_bytes());
            let sum = match counter {
                _ if record.period.is_some() => {
                    self.samples.entry(offset).or_default().entry(name.clone()).or_default()
                }
                Some(counter) => &mut self.counts.entry(offset).or_default()[counter],
                None => continue,
            };
            *sum = sum.saturating_add(value);
        }
    }

    fn offsets(&self) -> impl Iterator<Item = u64> {
        self.samples.keys().chain(self.counts.keys()).copied()
    }

    fn counts_at(&self, offset: u64) -> Option<Counts> {
        let &[executed, sectors, fewest_sectors, rounds, fewest_rounds] =
            self.counts.get(&offset)?;
        Some(Counts {
            executed,
            sectors: [sectors, sectors.saturating_sub(fewest_sectors)],
            rounds: [rounds, rounds.saturating_sub(fewest_rounds)],
        })
    }

    fn reasons_at(&self, offset: u64) -> impl Iterator<Item = (&String, u64)> {
        self.samples.get(&offset).into_iter().flatten().map(|(reason, &count)| (reason, count))
    }

    pub fn without_code(&self, why: String) -> Function {
        let instruction = |offset| Instruction {
            offset: Some(offset),
            stalls: self
                .reasons_at(offset)
                .map(|(it, count)| Stall(Some(it.clone()), count, None))
                .collect(),
            counts: self.counts_at(offset),
            ..Instruction::default()
        };
        let instructions =
            BTreeSet::from_iter(self.offsets()).into_iter().map(instruction).collect();
        Function { instructions, why_no_lines: Some(why), ..Function::default() }
    }

    pub fn with_code(&self, cubin: &Cubin<'_>, kernel: &Kernel<'_>) -> Function {
        let sass = Sass::new(kernel.code, cubin.capability());
        let causes = |offset: u64, reason: &str| {
            let places = sass.causes((offset / STEP) as usize, StallKind::of(reason));
            Vec::from_iter(places.into_iter().map(|place| place as u64 * STEP))
        };
        let traced = self.samples.keys().map(|&offset| {
            let stalls = self.reasons_at(offset).map(|(it, count)| (it, count, causes(offset, it)));
            (offset, Vec::from_iter(stalls))
        });
        let traced = BTreeMap::from_iter(traced);
        let mut function = Function::default();
        let lines = cubin.lines(kernel).unwrap_or_else(|cause| {
            function.why_no_lines = Some(cause.to_string());
            BTreeMap::new()
        });
        let mut offsets = BTreeSet::from_iter(self.offsets());
        offsets.extend(traced.values().flatten().flat_map(|(.., causes)| causes));
        if lines.is_empty() {
            function.why_no_lines.get_or_insert_with(|| NO_LINES.into());
        } else {
            offsets.extend((0..sass.padding_start() as u64).map(|place| place * STEP));
        }
        let offsets = Vec::from_iter(offsets);
        let mut places = BTreeMap::new();
        let sources =
            lines.into_iter().map(|(offset, chain)| (offset, function.intern(&mut places, chain)));
        let sources = BTreeMap::from_iter(sources);
        let term = |reason, cause: Option<usize>| {
            let operation = cause.map(|cause| sass.operation((offsets[cause] / STEP) as usize));
            let is_special =
                StallKind::of(reason) == StallKind::SharedMemory && operation == Some(None);
            if is_special { NOT_SHARED_MEMORY } else { reason }
        };
        for &offset in &offsets {
            let stalls =
                traced.get(&offset).into_iter().flatten().flat_map(|(reason, count, causes)| {
                    let causes = Vec::from_iter(
                        causes.iter().map(|cause| offsets.binary_search(cause).ok()),
                    );
                    shared_out(*count, causes).map(|(count, cause)| {
                        Stall(Some(term(reason, cause).to_owned()), count, cause)
                    })
                });
            function.instructions.push(Instruction {
                offset: Some(offset),
                source: sources.range(..=offset).next_back().and_then(|(_, source)| *source),
                text: None,
                operation: sass.operation((offset / STEP) as usize),
                stalls: stalls.collect(),
                counts: self.counts_at(offset),
            });
        }
        function.machine_code = Some(MachineCode {
            arch: format!("sm_{}", cubin.capability()),
            bytes: BASE64_STANDARD.encode(kernel.code),
        });
        function
    }
}

/// A wait for several instructions is each one's alike. What is left over goes to the nearest.
fn shared_out(
    count: u64,
    mut causes: Vec<Option<usize>>,
) -> impl Iterator<Item = (u64, Option<usize>)> {
    causes.resize(causes.len().max(1), None);
    let parts = causes.len() as u64;
    let shares = (0..parts).map(move |part| count / parts + u64::from(part < count % parts));
    shares.zip(causes).filter(|(share, _)| *share > 0)
}
