//! Gives a verdict each to launches of one name that behave differently.

use std::collections::HashMap;
use std::sync::Arc;

use gable_model::{Dispatch, ScanError, Vendor, Workload};

use super::classes::{self, Class};
use super::kernels;
use super::quantities::QuantityPlan;
use super::results::{Kernel, KernelResults, Variant};
use super::verdict::VerdictPlan;
use crate::Value;
use crate::engine::{self, Graph, Grouping, Request, Role, Seen};

/// What judges a set of launches.
pub(super) struct Judge<'a> {
    pub graph: &'a Graph,
    pub quantities: &'a QuantityPlan,
    pub verdicts: &'a VerdictPlan<'a>,
}

/// Fills in the variants of the `kernels`, from a second pass over those whose launches differ.
/// `seen` and `role` are those of the first.
pub(super) fn add(
    kernels: &mut [Kernel],
    workload: &Workload,
    judge: &Judge<'_>,
    seen: &[Seen],
    role: &(dyn Fn(&Dispatch) -> Role + Sync),
) -> Result<(), ScanError> {
    let is_cpu = workload.device.vendor == Vendor::Cpu;
    let sorted = by_name(seen)
        .into_iter()
        .map(|(name, launches)| (name, (classes::sort(&launches, is_cpu), launches)));
    let sorted = HashMap::<_, _>::from_iter(sorted.filter(|(_, (classes, _))| !classes.is_empty()));
    if sorted.is_empty() {
        return Ok(());
    }
    // The ranks of a job use the same ids.
    let key = |dispatch: &Dispatch, ns: f64| (dispatch.id, dispatch.gpu, ns.to_bits());
    let numbers = HashMap::<_, _>::from_iter(sorted.iter().map(|(&name, (classes, launches))| {
        let numbered = classes
            .iter()
            .zip(0..)
            .flat_map(|(class, number)| class.iter().map(move |&at| (at, number)));
        let keyed = numbered
            .map(|(at, number)| (key(&launches[at].dispatch, launches[at].duration_ns), number));
        (name, HashMap::<_, u64>::from_iter(keyed))
    }));
    let class_of = |dispatch: &Dispatch, ns: f64| {
        numbers
            .get(&dispatch.kernel)
            .and_then(|it| it.get(&key(dispatch, ns)))
            .copied()
            .unwrap_or(0)
    };
    let request = Request {
        pooled: &[],
        grouped: &Vec::from_iter(judge.quantities.nodes().chain(judge.verdicts.nodes())),
        grouping: Grouping::Class(&class_of),
        role: &|it| if sorted.contains_key(&it.kernel) { role(it) } else { Role::Ignored },
    };
    let scanned = engine::scan(judge.graph, &*workload.source, &request)?;
    let again = by_name(&scanned.seen);

    let all_ns = kernels::total_ns(seen);
    for kernel in kernels {
        let found =
            sorted.get(&kernel.name).zip(again.get(&kernel.name)).zip(kernel.results.as_mut());
        let Some((((classes, _), launches), results)) = found else { continue };
        let variant = |class: &Class| {
            let members = class.iter().map(|&at| launches.get(at)).collect::<Option<Vec<_>>>()?;
            let totals = &scanned.groups[members[0].group?];
            let timing =
                kernels::timing(members.iter().map(|it| (it.duration_ns, it.calls)), all_ns);
            Some(Variant {
                grid: members[0]
                    .grid
                    .filter(|_| members.iter().all(|it| it.grid == members[0].grid)),
                is_cold: classes::is_cold(class, launches),
                quantities: judge.quantities.fill(totals),
                verdict: judge.verdicts.decide(totals, &timing, workload.places.get(&*kernel.name)),
                timing,
            })
        };
        if let Some(variants) = classes.iter().map(variant).collect() {
            adopt(results, variants);
        }
    }
    Ok(())
}

fn by_name(seen: &[Seen]) -> HashMap<&Arc<str>, Vec<&Seen>> {
    let mut by_name = HashMap::<_, Vec<_>>::new();
    for launch in seen.iter().filter(|launch| launch.group.is_some()) {
        by_name.entry(&launch.dispatch.kernel).or_default().push(launch);
    }
    by_name
}

/// Keeps the variants if their limiters differ from each other's or from that of their mixture. The
/// kernel then has the verdict of the first, and the gain of all.
fn adopt(results: &mut KernelResults, mut variants: Vec<Variant>) {
    let mut judged = variants.iter().filter(|variant| variant.verdict.cause.is_ok());
    if judged.all(|variant| variant.verdict.limiter == results.verdict.limiter) {
        return;
    }
    variants.sort_by_key(|variant| variant.is_cold);
    // One without a verdict is taken to stay as it is.
    let saved =
        |variant: &Variant| variant.verdict.speedup.clone().map_or(0.0, |it| 1.0 - 1.0 / it);
    let gain = |share_of: fn(&Variant) -> Value, whole: f64| {
        let saved = variants.iter().map(|variant| Ok(share_of(variant)? * saved(variant)));
        saved.sum::<Value>().map(|saved| whole / (whole - saved))
    };
    let total_ns = variants.iter().flat_map(|variant| &variant.timing.total_ns).sum();
    let mut verdict = variants[0].verdict.clone();
    verdict.run_speedup = verdict.run_speedup.and(gain(|it| it.timing.percent.clone(), 100.0));
    verdict.speedup = verdict.speedup.and(gain(|it| it.timing.total_ns.clone(), total_ns));
    results.verdict = verdict;
    results.variants = variants;
}
