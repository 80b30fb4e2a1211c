//! The operators and the line of Python that a kernel runs for.

use std::cmp::Reverse;

use gable_metrics::analysis::Kernel;
use gable_metrics::timeline::{OperatorGroup, OperatorUse, Operators};

use crate::numbers::percent;
use crate::trace::operators::place;

/// From this share of the kernel's time on, an operator or a line goes without its share.
const WHOLE_PERCENT: f64 = 99.5;
/// From this share on, a second operator is named too.
const SECOND_PERCENT: f64 = 10.0;

/// Such as `aten::mm (62% of its time) and aten::addmm (38%); 31% is for model.py:42`.
pub(super) fn origin(kernel: &Kernel, operators: &Operators) -> Option<String> {
    let uses = operators.uses.iter();
    let uses = Vec::from_iter(uses.filter(|(_, cost)| cost.kernels.contains_key(&*kernel.name)));
    let launches = uses.iter().map(|(_, cost)| cost.kernels[&*kernel.name].kernels);
    // The shares are those of all its launches, and say nothing of a few that were chosen.
    (launches.fold(0, u64::saturating_add) <= kernel.timing.calls as u64).then_some(())?;
    let whole_ns = kernel.timing.total_ns.clone().ok().filter(|&ns| ns > 0.0)?;
    let shares = |key: fn(&OperatorUse) -> Option<String>| {
        let groups = OperatorGroup::all(uses.iter().copied(), key).into_iter();
        let mut all = Vec::from_iter(
            groups.filter_map(|it| Some((it.key?, it.cost.kernels[&*kernel.name].total_ns))),
        );
        all.sort_by_key(|(_, ns)| Reverse(*ns));
        all.into_iter().map(|(name, ns)| (name, 100.0 * ns as f64 / whole_ns))
    };

    let mut names = shares(|one| Some(one.name.to_string()));
    let (mut text, share) = names.next()?;
    if share < WHOLE_PERCENT {
        text += &format!(" ({} of its time)", percent(share));
    }
    if let Some((name, share)) = names.next().filter(|(_, share)| *share >= SECOND_PERCENT) {
        text += &format!(" and {name} ({})", percent(share));
    }
    Some(match shares(|one| one.source.as_ref().map(place)).next() {
        Some((line, WHOLE_PERCENT..)) => format!("{text} at {line}"),
        Some((line, share)) => format!("{text}; {} of its time is for {line}", percent(share)),
        None => text,
    })
}
