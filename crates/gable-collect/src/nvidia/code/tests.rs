//! An H100's samples of two kernels of `bench/nvidia/faults.cu`, with the module that ran.

use gable_model::code::{Operation, Stall};

use super::*;

const MODULE: &[u8] = include_bytes!("h100/faults.cubin");
/// Each line has a kernel, an offset, a reason and its samples.
const SAMPLES: &str = include_str!("h100/samples.txt");
const KERNELS: [&str; 2] = ["coalescing_fault", "banks_fault"];

/// Each of the kernels is from its own copy of the module.
fn findings(modules: [&[u8]; 2]) -> Findings {
    let mut findings = Findings::default();
    for (module, (kernel, bytes)) in (0..).zip(KERNELS.into_iter().zip(modules)) {
        let own = SAMPLES.lines().filter_map(|line| line.strip_prefix(kernel));
        let values = own.map(|line| {
            let words = Vec::from_iter(line.split_whitespace());
            CodeValues {
                module,
                function: Default::default(),
                period: Some(PcPeriod::USUAL),
                lacks_start: false,
                names: vec![words[1].into()],
                values: vec![[words[0].parse().unwrap(), 0, words[2].parse().unwrap()]],
            }
        });
        let functions = BTreeMap::from([(kernel.to_owned(), values.collect())]);
        findings.modules.insert(module, (Some(bytes.to_vec()), functions));
    }
    findings
}

/// The first kernel has a launch of 100 µs, and the second one of 1 ms.
fn code_of(findings: &Findings) -> SampledCode {
    let launches = [(KERNELS[0], 100_000), (KERNELS[1], 1_000_000)].map(|(name, ns)| Launch {
        name: name.into(),
        symbol: name.into(),
        span_ns: Some((0, ns)),
        ..Launch::default()
    });
    findings.code(&launches, SystemTime::now(), false).0
}

fn code(modules: [&[u8]; 2]) -> SampledCode {
    code_of(&findings(modules))
}

/// Each kernel's bias, and how many of the turns it has the samples of. A turn is the power of its
/// period, and whether it lacks the start.
fn with_turns(turns: &[(u32, bool)]) -> [(Option<Bias>, u64); 2] {
    let once = code([MODULE; 2]);
    let mut findings = findings([MODULE; 2]);
    for values in findings.modules.values_mut().flat_map(|(_, it)| it.values_mut()) {
        let at = |&(power, lacks_start)| {
            let period = Some(PcPeriod { power });
            values.iter().map(move |it| CodeValues { period, lacks_start, ..it.clone() })
        };
        *values = turns.iter().flat_map(at).collect();
    }
    let code = code_of(&findings);
    KERNELS.map(|kernel| {
        let function = &code.kernels[kernel][0];
        (function.bias, samples(function) / samples(&once.kernels[kernel][0]))
    })
}

#[test]
fn the_shares_of_a_short_kernel_are_rough_unless_it_has_samples_at_a_short_period() {
    let short = Some(Bias::ShortLaunches);
    assert_eq!(with_turns(&[(14, false)]), [(short, 1), (None, 1)]);
    assert_eq!(with_turns(&[(14, false), (9, false)]), [(None, 1), (None, 2)]);
    assert_eq!(with_turns(&[(14, false), (13, false), (20, false)]), [(short, 1), (None, 2)]);
}

#[test]
fn samples_that_lack_the_start_give_way_to_whole_ones_at_a_period_that_suits() {
    let lost = Some(Bias::LostStart);
    assert_eq!(with_turns(&[(9, true), (9, true)]), [(lost, 2), (lost, 2)]);
    assert_eq!(with_turns(&[(9, true), (9, true), (14, false)]), [(lost, 2), (None, 1)]);
}

/// What the instruction does that is waited for most with this term, and its line.
fn most_awaited(function: &Function, term: &str) -> (Option<Operation>, u32) {
    let stalls = function.instructions.iter().flat_map(|it| &it.stalls);
    let Stall(.., cause) =
        stalls.filter(|it| it.0.as_deref() == Some(term)).max_by_key(|it| it.1).unwrap();
    let cause = &function.instructions[cause.unwrap()];
    (cause.operation, function.line_of(cause).unwrap().line)
}

#[test]
fn each_wait_is_traced_to_its_load_and_no_sample_is_lost() {
    let code = code([MODULE; 2]);
    let [strided, banks] = KERNELS.map(|kernel| &code.kernels[kernel][0]);
    assert_eq!(most_awaited(strided, "long_scoreboard"), (Some(Operation::GlobalLoad), 75));
    assert_eq!(most_awaited(banks, "long_scoreboard"), (Some(Operation::GlobalLoad), 23));
    assert_eq!(most_awaited(banks, "short_scoreboard"), (Some(Operation::SharedLoad), 26));
    let counts =
        SAMPLES.lines().map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap());
    assert_eq!(samples(strided) + samples(banks), counts.sum::<u64>());
}

#[test]
fn a_damaged_module_costs_only_its_own_lines() {
    let whole = code([MODULE; 2]);
    let damaged = code([&MODULE[..MODULE.len() / 2], MODULE]);
    let cut = &damaged.kernels[KERNELS[0]][0];
    assert!(cut.sources.is_empty() && cut.why_no_lines.as_ref().unwrap().contains("damaged"));
    assert_eq!(samples(cut), samples(&whole.kernels[KERNELS[0]][0]));
    assert_eq!(damaged.kernels[KERNELS[1]], whole.kernels[KERNELS[1]]);
}

#[test]
fn a_source_is_annotated_only_if_it_is_as_it_was_compiled() {
    let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
    let is_shown = |path, modified, text: &str| {
        let source = Source { path, modified: at(modified), bytes: text.as_bytes() };
        source.is_as_compiled(FileStamp { modified: 100, size: 9 }, Some(&(2, "k".into())), at(500))
    };
    assert!(is_shown("k.cu", 100, "\ndef k():"));
    assert!(!is_shown("k.cu", 101, "\ndef k():"));
    assert!(!is_shown("k.cu", 100, "\ndef k(x):"));
    // Triton takes an unchanged kernel from its cache.
    assert!(is_shown("k.py", 200, "\ndef k():\n# more"));
    assert!(!is_shown("k.py", 200, "\n\ndef k():"));
    assert!(!is_shown("k.py", 600, "\ndef k():"));
}
