//! Gives a verdict each to launches of one name that behave differently.

use std::sync::Arc;

use foldhash::HashMap;
use gable_model::{Dispatch, Places, ScanError, Vendor, Workload};

use super::classes::{self, Class};
use super::kernels;
use super::quantities::QuantityPlan;
use super::results::{Kernel, KernelResults, Variant};
use super::verdict::VerdictPlan;
use crate::Value;
use crate::engine::{self, Graph, Grouping, NodeId, Request, Role, Scanned, Seen};

/// What tells a launch from the others of its kernel. The ranks of a job use the same ids.
type Key = (u64, u64, u64);

fn key(dispatch: &Dispatch, duration_ns: f64) -> Key {
    (dispatch.id, dispatch.gpu, duration_ns.to_bits())
}

/// A kernel's classes, and the number of each launch's.
type Sorted = (Vec<Class>, HashMap<Key, u64>);

/// Those of the kernels whose launches differ.
pub(super) struct Classes(HashMap<Arc<str>, Sorted>);

/// Serves `request`, and gives the nodes that are to be `judged` a group for each class, if there are any.
pub(super) fn scan(
    graph: &Graph,
    workload: &Workload,
    request: &Request<'_>,
    judged: &[NodeId],
) -> Result<(Scanned, Classes, Option<Scanned>), ScanError> {
    let source = &*workload.source;
    // A pass over the times alone is quick, unless it has to open each rank of a job again.
    let is_job = workload.ranks.is_some();
    let first = match is_job {
        true => engine::scan(graph, source, request)?,
        false => engine::scan(graph, source, &Request { pooled: &[], grouped: &[], ..*request })?,
    };
    let classes = Classes::of(&first.seen, workload);
    let by_class = Request {
        pooled: &[],
        grouped: judged,
        grouping: Grouping::Class(&|dispatch, ns| classes.number(dispatch, ns)),
        role: &|it| {
            if classes.0.contains_key(&it.kernel) { (request.role)(it) } else { Role::Ignored }
        },
    };
    let by_class = (!classes.0.is_empty()).then_some(&by_class);
    let (scanned, of_classes) = if is_job {
        (first, by_class.map(|it| engine::scan(graph, source, it)).transpose()?)
    } else {
        drop(first);
        engine::scan_both(graph, source, request, by_class)?
    };
    Ok((scanned, classes, of_classes))
}

impl Classes {
    fn of(seen: &[Seen], workload: &Workload) -> Self {
        let is_cpu = workload.device.vendor == Vendor::Cpu;
        let sort = |(name, launches): (&Arc<str>, Vec<&Seen>)| {
            let classes = classes::sort(&launches, is_cpu);
            // The first class is the default, and often holds most launches.
            let numbered = classes.iter().zip(0..).skip(1);
            let numbered =
                numbered.flat_map(|(class, number)| class.iter().map(move |&at| (at, number)));
            let keyed = numbered.map(|(at, number)| {
                (key(&launches[at].dispatch, launches[at].duration_ns), number)
            });
            let numbers = keyed.collect();
            (!classes.is_empty()).then(|| (Arc::clone(name), (classes, numbers)))
        };
        Self(by_name(seen).into_iter().filter_map(sort).collect())
    }

    fn number(&self, dispatch: &Dispatch, duration_ns: f64) -> u64 {
        let numbers = self.0.get(&dispatch.kernel).map(|(_, numbers)| numbers);
        numbers.and_then(|it| it.get(&key(dispatch, duration_ns))).copied().unwrap_or(0)
    }

    /// Fills in the variants of the `kernels`, whose launches are `seen`. `scanned` has a group for each class.
    pub fn judge(
        &self,
        kernels: &mut [Kernel],
        scanned: &Scanned,
        (quantities, verdicts): (&QuantityPlan, &VerdictPlan<'_>),
        places: &Places,
        seen: &[Seen],
    ) {
        let all_ns = kernels::total_ns(seen);
        let launches = by_name(seen);
        for kernel in kernels {
            let found = self.0.get(&kernel.name).zip(launches.get(&kernel.name));
            let Some((((classes, _), launches), results)) = found.zip(kernel.results.as_mut())
            else {
                continue;
            };
            let variant = |(class, number): (&Class, u64)| {
                let members =
                    class.iter().map(|&at| launches.get(at)).collect::<Option<Vec<_>>>()?;
                let place = scanned.places.get(&(Arc::clone(&kernel.name), Some(number)))?;
                let totals = &scanned.groups[*place];
                let timing =
                    kernels::timing(members.iter().map(|it| (it.duration_ns, it.calls)), all_ns);
                Some(Variant {
                    grid: members[0]
                        .grid
                        .filter(|_| members.iter().all(|it| it.grid == members[0].grid)),
                    is_cold: classes::is_cold(class, launches),
                    quantities: quantities.fill(totals),
                    verdict: verdicts.decide(&kernel.name, totals, &timing, places),
                    timing,
                })
            };
            if let Some(variants) = classes.iter().zip(0..).map(variant).collect() {
                adopt(results, variants);
            }
        }
    }
}

fn by_name(seen: &[Seen]) -> HashMap<&Arc<str>, Vec<&Seen>> {
    let mut by_name = HashMap::<_, Vec<_>>::default();
    for launch in seen.iter().filter(|launch| launch.group.is_some()) {
        by_name.entry(&launch.dispatch.kernel).or_default().push(launch);
    }
    by_name
}

/// Keeps the variants if their limiters differ from each other's or from that of their mixture, or
/// if a first call has a cause of its own. The kernel then has the verdict of the first, and the gain of all.
fn adopt(results: &mut KernelResults, mut variants: Vec<Variant>) {
    let mut judged = variants.iter().filter(|variant| variant.verdict.cause.is_ok());
    let is_alike = |Variant { verdict, is_cold, .. }: &Variant| {
        let rules = [verdict, &results.verdict].map(|it| it.cause.as_ref().ok().map(|it| &it.rule));
        verdict.limiter == results.verdict.limiter && (!is_cold || rules[0] == rules[1])
    };
    if judged.all(is_alike) {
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
