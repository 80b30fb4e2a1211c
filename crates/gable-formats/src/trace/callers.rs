//! The launches of a profile by what made them, with the ids by which its table of counters knows them.

use std::collections::BTreeMap;

use gable_model::ScanError;
use gable_model::timeline::Activity;
use gable_wire::records::operators::{COMPILED_LAUNCH, DIRECT_LAUNCH};

use super::sources::Trace;

/// What sort of thing a [`Caller`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CallerKind {
    /// PyTorch's operators, below their module.
    Operator,
    /// A kernel that Python launches itself, as those of Triton and `torch.compile` are.
    Triton,
    /// The program's own ranges.
    Range,
}

/// The launches that were made from one place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    /// What sort of place it is. A launch may have one of each.
    pub kind: CallerKind,
    /// Its names, outermost first.
    pub path: Vec<String>,
    /// How many they are.
    pub launches: u64,
    /// Their time.
    pub gpu_ns: u64,
    /// The ids of those that are in the table of counters.
    pub dispatches: Vec<u64>,
}

impl Trace {
    /// Those of all processes.
    pub fn callers(&self) -> Result<Vec<Caller>, ScanError> {
        let mut workloads = (0..self.sources.len()).filter_map(|place| self.workload_of(place));
        if let Some(first) = workloads.next().filter(|&first| workloads.any(|other| other != first))
        {
            return Err(format!(
                "each rank numbers its own launches; name one, such as {}",
                first.display()
            )
            .into());
        }
        let mut all = BTreeMap::<_, Caller>::new();
        for (place, source) in self.sources.iter().enumerate() {
            let trace = source.ordered()?;
            let process = &trace.process;
            let rows = self.counters.get(place).and_then(Option::as_ref);
            trace.for_each(|event| {
                let Activity::Kernel(kernel) = &event.activity else { return };
                let name = &process.strings[process.kernel_name(kernel)];
                let mut operators =
                    Vec::from_iter(trace.operators_of(event).map(|it| &process.strings[it.name]));
                let is_triton =
                    operators.first() == Some(&DIRECT_LAUNCH) || name.starts_with("triton_");
                operators.retain(|name| ![DIRECT_LAUNCH, COMPILED_LAUNCH].contains(name));
                let origin = trace
                    .operator_of(event)
                    .and_then(|it| it.kind.origin())
                    .filter(|_| !operators.is_empty());
                operators.extend(
                    origin.and_then(|id| process.origins[id].module).map(|id| &process.strings[id]),
                );
                operators.reverse();
                let ranges =
                    kernel.context.map(|it| process.contexts.region_path(it, &process.strings));
                let paths = [
                    (CallerKind::Operator, operators),
                    (CallerKind::Triton, Vec::from_iter(is_triton.then_some(name))),
                    (CallerKind::Range, ranges.unwrap_or_default()),
                ];
                for (kind, path) in paths.into_iter().filter(|(_, path)| !path.is_empty()) {
                    let caller = all.entry((kind, path.join("\0"))).or_insert_with(|| {
                        let path = path.into_iter().map(String::from).collect();
                        Caller { kind, path, launches: 0, gpu_ns: 0, dispatches: Vec::new() }
                    });
                    caller.launches = caller.launches.saturating_add(event.weight());
                    caller.gpu_ns = caller.gpu_ns.saturating_add(event.total_ns());
                    caller.dispatches.extend(rows.and_then(|rows| rows.id_of(kernel.dispatch)));
                }
            })?;
        }
        Ok(all.into_values().collect())
    }
}
