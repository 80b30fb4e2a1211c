//! rocprofv3's PC samples as the code of kernels, with each wait traced to its cause.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use gable_model::code::{Function, Instruction, Operation, SampledCode, SourceLine, Stall};
use gable_model::stalls::ISSUED;
use gable_model::{PcSample, ScanError};

use super::{amd_files, sources};

/// Between a line and the call that it was inlined at.
const INLINED_AT: &str = " -> ";
/// An instruction for memory has 8 bytes or more and any other at least 4, so none lies between two
/// that are this near.
const NEIGHBOURLY_BYTES: u64 = 8;
const NO_LINES: &str = "it has no line table; compile it with -g";
const NOT_DECODED: &str =
    "the database has only addresses; record with --complete-isa-decode, or as JSON";

/// What a wave waits on. Later GPUs have more counters, under other names.
#[derive(Clone, Copy, PartialEq)]
enum Counter {
    Vector,
    Shared,
    Stores,
}

const COUNTERS: [(&str, Counter, &str); 7] = [
    ("vmcnt", Counter::Vector, "vmcnt"),
    ("loadcnt", Counter::Vector, "vmcnt"),
    ("lgkmcnt", Counter::Shared, "lgkmcnt"),
    ("dscnt", Counter::Shared, "lgkmcnt"),
    ("kmcnt", Counter::Shared, "lgkmcnt"),
    ("vscnt", Counter::Stores, "vscnt"),
    ("storecnt", Counter::Stores, "vscnt"),
];

/// Reads one of its files of samples, in any form. With `keeps_text`, the sources are read too, unless
/// they are newer than the code.
pub fn from_rocprofv3(path: &Path, keeps_text: bool) -> Result<SampledCode, ScanError> {
    let (samples, has_offsets) = amd_files::read(path)?;
    type Place<'a> = (Option<u64>, &'a Option<Arc<str>>, &'a Option<Arc<str>>);
    let mut kernels = BTreeMap::<_, BTreeMap<Place<'_>, Vec<&PcSample>>>::new();
    for sample in &samples.samples {
        let Some(launch) = sample.launch.and_then(|it| samples.launches.get(&it)) else { continue };
        let place = (has_offsets.then_some(sample.offset), &sample.source, &sample.instruction);
        let instructions = kernels.entry((&launch.kernel, sample.code_object)).or_default();
        instructions.entry(place).or_default().push(sample);
    }
    let modified = |file: &Path| file.metadata().and_then(|about| about.modified()).ok();
    let recorded = modified(path).unwrap_or(SystemTime::UNIX_EPOCH);
    let mut built = BTreeMap::new();
    let mut code = SampledCode::default();
    for ((kernel, object), instructions) in kernels {
        let function = function(instructions.into_values(), has_offsets);
        let of_object = samples.code_objects.get(&object).and_then(|file| modified(file));
        let time = of_object.map_or(recorded, |time| time.min(recorded));
        for line in function.sources.iter().flatten() {
            let earliest = built.entry(line.file.clone()).or_insert(time);
            *earliest = time.min(*earliest);
        }
        code.kernels.entry(kernel.to_string()).or_default().push(function);
    }
    sources::keep_sources(&mut code, keeps_text, |file, modified, _| {
        Some(&modified) > built.get(file)
    });
    Ok(code)
}

fn function<'a>(
    instructions: impl Iterator<Item = Vec<&'a PcSample>>,
    has_offsets: bool,
) -> Function {
    let mut function = Function::default();
    let mut places = BTreeMap::new();
    for samples in instructions {
        let PcSample { offset, instruction: text, source, .. } = samples[0];
        let text = text.as_deref().unwrap_or_default();
        let offset = has_offsets.then_some(*offset);
        let mut counts = BTreeMap::<_, u64>::new();
        samples.iter().for_each(|it| *counts.entry(term(it, text)).or_default() += it.count);
        let cause = offset.and_then(|offset| cause(&function.instructions, offset, text));
        let stalls = counts.into_iter().map(|(term, count)| {
            let is_wait = term.as_ref().is_some_and(|term| term.ends_with("cnt"));
            Stall(term, count, cause.filter(|_| is_wait))
        });
        let instruction = Instruction {
            offset,
            source: function.intern(&mut places, chain(source.as_deref().unwrap_or_default())),
            text: Some(text.to_owned()).filter(|text| !text.is_empty()),
            operation: operation(text),
            stalls: stalls.collect(),
            counts: None,
        };
        function.instructions.push(instruction);
    }
    let is_decoded = function.instructions.iter().any(|it| it.text.is_some());
    let why = if is_decoded { NO_LINES } else { NOT_DECODED };
    function.why_no_lines = function.sources.is_empty().then(|| why.to_owned());
    function
}

fn chain(comment: &str) -> Vec<SourceLine> {
    let line = |text: &str| {
        let (file, line) = text.rsplit_once(':')?;
        let line = line.trim().parse().ok().filter(|&line| line > 0)?;
        Some(SourceLine { file: file.to_owned(), line, function: None })
    };
    comment.split(INLINED_AT).filter_map(line).collect()
}

/// The counter that an instruction waits on, its usual name, and how many may still be under way.
/// Of several, the first listed takes longest.
fn awaited(text: &str) -> Option<(Counter, &'static str, usize)> {
    text.starts_with("s_wait").then_some(())?;
    COUNTERS.into_iter().find_map(|(name, counter, usual)| {
        let (_, rest) = text.split_once(name)?;
        let number = rest.rsplit(", ").next()?.trim_start_matches(['(', ' ']).split(')').next()?;
        let left = match number.strip_prefix("0x") {
            Some(digits) => usize::from_str_radix(digits, 16),
            None => number.parse(),
        };
        Some((counter, usual, left.unwrap_or(0)))
    })
}

/// The vendor's term, which for a wait also names the counter.
fn term(sample: &PcSample, text: &str) -> Option<String> {
    let counter = awaited(text).map(|(_, name, _)| name);
    match (sample.is_issued, sample.stall_reason.as_deref(), counter) {
        (Some(true), ..) => Some(ISSUED.to_owned()),
        (_, Some(reason @ "WAITCNT"), Some(counter)) => Some(format!("{reason} {counter}")),
        (_, Some(reason), _) => Some(reason.to_owned()),
        (_, None, Some(counter)) => Some(format!("s_waitcnt {counter}")),
        (_, None, None) => text.starts_with("s_barrier").then(|| "s_barrier".to_owned()),
    }
}

fn operation(text: &str) -> Option<Operation> {
    let mut words = text.split(['_', ' ']);
    Some(match (words.next()?, words.next()?) {
        ("global" | "flat" | "buffer", "load") => Operation::GlobalLoad,
        ("global" | "flat" | "buffer", "store") => Operation::GlobalStore,
        ("global" | "flat" | "buffer", "atomic") => Operation::Atomic,
        ("scratch", _) => Operation::Local,
        ("ds", verb) if verb.starts_with("read") || verb == "load" => Operation::SharedLoad,
        ("ds", _) => Operation::SharedStore,
        ("s", "barrier") => Operation::Barrier,
        _ => return None,
    })
}

/// The place among the `earlier` instructions of the one that a wait is for. Only sampled ones are
/// known, so the search ends where another could hide, and at a branch.
fn cause(earlier: &[Instruction], offset: u64, text: &str) -> Option<usize> {
    let (counter, _, mut left) = awaited(text)?;
    let mut next_offset = offset;
    for (place, instruction) in earlier.iter().enumerate().rev() {
        let own_offset = instruction.offset?;
        let text = instruction.text.as_deref()?;
        let is_done = awaited(text).is_some_and(|(other, _, left)| other == counter && left == 0);
        if next_offset - own_offset > NEIGHBOURLY_BYTES || is_done || text.contains("branch") {
            return None;
        }
        next_offset = own_offset;
        let holds = match (counter, instruction.operation) {
            (Counter::Vector, Some(operation)) => operation.is_global(),
            (Counter::Stores, Some(operation)) => operation == Operation::GlobalStore,
            (Counter::Shared, Some(operation)) => operation.is_shared(),
            (_, None) => counter == Counter::Shared && text.starts_with("s_load"),
        };
        // They end in order, so it waits for the last that must have.
        if holds && left == 0 {
            return Some(place);
        }
        left -= usize::from(holds);
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The text of what the last instruction waits for. Each has its size.
    fn blamed(code: &[(u64, &str)]) -> Option<String> {
        let mut offset = 0;
        let samples = code.iter().map(|&(size, text)| {
            offset += size;
            PcSample {
                offset: offset - size,
                instruction: Some(text.into()),
                count: 1,
                ..Default::default()
            }
        });
        let samples = Vec::from_iter(samples);
        let sampled = samples.iter().filter(|it| it.instruction.as_deref() != Some("unsampled"));
        let function = function(sampled.map(|sample| vec![sample]), true);
        function.instructions[function.instructions.last()?.stalls[0].2?].text.clone()
    }

    #[test]
    fn a_wait_is_traced_to_the_load_that_its_count_leaves_out() {
        let loads =
            [(8, "global_load_dword v1"), (8, "ds_read_b32 v3"), (8, "global_load_dword v2")];
        let wait = |text| blamed(&[&loads[..], &[(4, "v_mov_b32"), (4, text)]].concat());
        assert_eq!(wait("s_waitcnt vmcnt(0)").unwrap(), "global_load_dword v2");
        assert_eq!(wait("s_waitcnt vmcnt(1)").unwrap(), "global_load_dword v1");
        assert_eq!(wait("s_wait_loadcnt 0x1").unwrap(), "global_load_dword v1");
        assert_eq!(wait("s_waitcnt lgkmcnt(0)").unwrap(), "ds_read_b32 v3");
        assert_eq!(wait("s_waitcnt vmcnt(2)"), None);
    }

    #[test]
    fn nothing_is_blamed_across_an_instruction_that_was_never_sampled() {
        let code = [(8, "global_load_dword v1"), (8, "unsampled"), (4, "s_waitcnt vmcnt(0)")];
        assert_eq!(blamed(&code), None);
    }

    proptest! {
        #![proptest_config(gable_testkit::seeded(128))]

        #[test]
        fn any_comment_gives_only_lines_that_it_holds(comment in "([a-c/:0-9]| -> ){0,24}") {
            for line in chain(&comment) {
                prop_assert!(line.line > 0 && comment.contains(&(line.file + ":")));
            }
        }
    }
}
