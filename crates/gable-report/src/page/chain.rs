//! The way from a step to a kernel's source, which heads the view of each stop on it.

use std::cmp::Reverse;
use std::sync::Arc;

use gable_metrics::timeline::{Launched, OperatorCost, OperatorGroup, OperatorUse};
use maud::{Markup, html};

use super::site::Site;
use super::targets::{kernel_address, line_key, operator_key};
use crate::Link;
use crate::html::address;
use crate::trace::steps::leading;

pub(super) type Use<'a> = (&'a OperatorUse, &'a OperatorCost);

/// The stop whose view it heads.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stop {
    Line,
    Operator,
    Kernel,
}

/// The uses that launched a kernel, with its time in each.
pub(super) struct Launcher<'a> {
    pub one: &'a OperatorUse,
    pub launched: Launched,
}

/// The stops before and after a line or an operator are the costliest of its `uses`.
pub(super) fn through_uses(
    site: &Site<'_>,
    here: Stop,
    uses: &[Use<'_>],
    line: Option<Link>,
) -> Markup {
    let by_operator = OperatorGroup::all(uses.iter().copied(), operator_key);
    let operator = by_operator.first();
    let placed = uses.iter().copied().filter(|(one, _)| one.source.is_some());
    let by_line = OperatorGroup::all(placed, |it| it.source.as_ref().map(line_key));
    let line = line.or_else(|| by_line.first()?.uses.first()?.0.source.clone().map(Link::Line));
    let kernels = operator.iter().flat_map(|group| &group.cost.kernels);
    let kernels =
        kernels.filter_map(|(name, it)| Some((it.total_ns, site.targets.kernel_rank(name)?)));
    let kernel = kernels.max_by_key(|&(ns, rank)| (ns, Reverse(rank))).map(|(_, rank)| rank);
    stops(site, here, line, operator.map(|group| Link::Operator(group.key.clone())), kernel)
}

/// The stops before a kernel are those of the first of its `launchers`.
pub(super) fn through_kernel(site: &Site<'_>, rank: usize, launchers: &[Launcher<'_>]) -> Markup {
    let first = launchers.first().map(|launcher| launcher.one);
    let line = first.and_then(|one| one.source.clone()).map(Link::Line);
    stops(site, Stop::Kernel, line, first.map(|one| Link::Operator(operator_key(one))), Some(rank))
}

/// By the rank of each kernel, the operators and lines that launched it, the costliest first.
pub(super) fn launchers<'a>(site: &Site<'a>) -> foldhash::HashMap<usize, Vec<Launcher<'a>>> {
    let mut all = foldhash::HashMap::<_, Vec<_>>::default();
    let mut ranks = foldhash::HashMap::<Arc<str>, _>::default();
    let key = |it: &OperatorUse| (operator_key(it), it.source.as_ref().map(line_key));
    for group in OperatorGroup::all(&site.targets.all_operators.uses, key) {
        let Some(&(one, _)) = group.uses.first() else { continue };
        for (name, launched) in group.cost.kernels {
            let rank = *ranks.entry(name).or_insert_with_key(|name| site.targets.kernel_rank(name));
            let launcher = Launcher { one, launched };
            if let Some(rank) = rank {
                all.entry(rank).or_default().push(launcher);
            }
        }
    }
    all.values_mut()
        .for_each(|launchers| launchers.sort_by_key(|it| Reverse(it.launched.total_ns)));
    all
}

fn stops(
    site: &Site<'_>,
    here: Stop,
    line: Option<Link>,
    operator: Option<Link>,
    kernel: Option<usize>,
) -> Markup {
    let anchor = |link: Option<Link>| site.targets.anchor(&link?);
    let anchors = [
        (Stop::Line, anchor(line)),
        (Stop::Operator, anchor(operator)),
        (
            Stop::Kernel,
            kernel.map(|rank| (format!("Kernel {rank} and its verdict"), kernel_address(rank))),
        ),
    ];
    let has_source =
        |rank: &usize| site.targets.kernels.iter().any(|it| it.rank == *rank && it.lines.is_some());
    let start = if leading(site.summary).is_some() { "Step" } else { "Overview" };
    html! {
        nav .chain aria-label="From the step to the source" {
            a href=(address("overview", &[])) { (start) }
            @for (stop, anchor) in anchors {
                @if let Some((text, address)) = anchor {
                    a href=(address) aria-current=[(stop == here).then_some("true")] { (text) }
                }
            }
            @if let Some(rank) = kernel.filter(has_source) {
                a href=(address("kernel", &[("kernel", &rank), ("tab", &"source")])) { "Source" }
            }
        }
    }
}
