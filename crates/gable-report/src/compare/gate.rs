//! What `--fail-above` found, in sentences.

use gable_metrics::analysis::Kernel;
use gable_metrics::compare::{Gate, Pair};
use gable_model::{Warning, WarningKind};

use crate::names::shortened;
use crate::numbers::counted;

/// How many kernels a sentence names, and in how many columns each.
const NAMED: usize = 3;
const NAME_WIDTH: usize = 40;

/// Whether the gate passed, and why not.
pub fn gate_sentence(gate: &Gate<'_>) -> String {
    let limit = gate.limit_percent;
    if !gate.failed.is_empty() {
        format!("The gate failed: more than {limit}% slower in {}.", pairs(gate, &gate.failed))
    } else if gate.is_empty {
        "The gate cannot tell: the runs have no kernel in common.".to_owned()
    } else if !gate.can_tell() {
        format!(
            "The gate cannot tell: one run has no usable times for {}. Record it again, or choose \
             the other kernels with -k.",
            pairs(gate, &gate.untimed)
        )
    } else {
        format!("The gate passed: no {} is shown to be more than {limit}% slower.", noun(gate))
    }
}

/// What the gate's result leaves open.
pub fn doubts(gate: &Gate<'_>) -> Vec<Warning> {
    let limit = gate.limit_percent;
    let failed_once = gate
        .failed
        .iter()
        .filter(|pair| pair.change.as_ref().is_ok_and(|change| change.noise.is_none()));
    let once: Vec<_> = failed_once.chain(&gate.timed_once).copied().collect();
    let doubts = [
        (&once, "one time from each run says nothing of noise, so the limit alone judged".into()),
        (&gate.noisy, format!("noise could hide a slowdown of more than {limit}% in")),
        (
            &gate.grown,
            format!("more calls, or a few slow ones, add more than {limit}% to the total of"),
        ),
    ];
    let doubts = doubts.into_iter().filter(|(chosen, _)| !chosen.is_empty());
    let added = (!gate.added.is_empty()).then(|| {
        format!("the gate has nothing in the base to compare with {}", kernels(gate, gate.added))
    });
    let messages =
        doubts.map(|(chosen, doubt)| format!("{doubt} {}", pairs(gate, chosen))).chain(added);
    messages.map(|message| Warning::new(WarningKind::MissingData, message)).collect()
}

fn noun(gate: &Gate<'_>) -> &'static str {
    if gate.is_of_operators { "operator" } else { "kernel" }
}

fn pairs(gate: &Gate<'_>, pairs: &[&Pair<'_>]) -> String {
    kernels(gate, &pairs.iter().map(|pair| pair.new).collect::<Vec<_>>())
}

/// Such as `5 kernels (a, b, c and 2 more)`.
fn kernels(gate: &Gate<'_>, kernels: &[&Kernel]) -> String {
    let names: Vec<_> = kernels.iter().take(NAMED).map(|kernel| &*kernel.name).collect();
    let more = match kernels.len() - names.len() {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    let names = shortened(&names, NAME_WIDTH).join(", ");
    format!("{} ({names}{more})", counted(kernels.len(), noun(gate), &format!("{}s", noun(gate))))
}
