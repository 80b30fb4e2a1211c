//! The kernels and calls in which a process exchanges data with others.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use gable_model::timeline::{
    Activity, Api, Call, Collective, Event, Ordered, Process, Region, Statistics, StringId,
};
use gable_model::{element_bytes, is_communication};
use serde_json::Value;

/// How the names of PyTorch's operator and of its range around a collective begin.
const OPERATOR: &str = "c10d::";
const RANGE: &str = "nccl:";
/// Gloo has no kernels, but its range lasts until the collective has ended.
pub(super) const GLOO_RANGE: &str = "gloo:";

/// No rank leaves these before all have come. The names are in lower case, without `_`.
const MEETINGS: [&str; 5] = ["allreduce", "allgather", "alltoall", "reducescatter", "barrier"];

/// Collectives of GPUs that are alike.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CollectiveKind {
    /// Such as `allreduce` or, if the trace does not say, the name of the kernel.
    pub name: Arc<str>,
    /// The larger of what a rank gives and what it gets.
    pub bytes: Option<u64>,
    /// How many ranks take part.
    pub ranks: Option<u32>,
}

/// The name of a group of ranks, if it is known, and that of a collective.
pub(super) type Series = (Option<Arc<str>>, Arc<str>);

/// When a process was in each of the collectives at which all ranks meet.
pub(super) type Meetings = BTreeMap<Series, Vec<Range<u64>>>;

fn is_meeting(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace('_', "");
    let name = name.trim_start_matches("mpi");
    // These return at once, or wait for some ranks only.
    let is_partial =
        name.starts_with('i') || name.starts_with("neighbor") || name.ends_with("init");
    !is_partial && MEETINGS.iter().any(|meeting| name.contains(meeting))
}

/// The size of the largest argument. Only an operator on whole tensors has both sides of a gather or
/// a scatter among its arguments, and only the range knows the type of a list in PyTorch's traces.
fn size_of_collective(process: &Process, operator: Region, range: Option<Region>) -> Option<u64> {
    let name = &process.strings[operator.name];
    let has_lists =
        !name.contains("_base_") && (name.contains("gather") || name.contains("scatter"));
    let largest = |region: Region| {
        let origin = process.origins[region.kind.origin()?];
        let dims: Vec<Value> = serde_json::from_str(&process.strings[origin.dims?]).ok()?;
        let arguments = dims.iter().zip(process.strings[origin.types?].split(','));
        arguments.filter_map(|(dims, kind)| elements(dims)?.checked_mul(element_bytes(kind)?)).max()
    };
    largest(operator).or_else(|| largest(range?)).filter(|_| !has_lists)
}

/// Those of a tensor, or of a list of them. A list that was too long to record looks like a scalar.
fn elements(dims: &Value) -> Option<u64> {
    let items = dims.as_array()?;
    match items.first()?.is_array() {
        true => items.iter().try_fold(0, |sum, it| elements(it).unwrap_or(1).checked_add(sum)),
        false => items.iter().try_fold(1, |product, it| it.as_u64()?.checked_mul(product)),
    }
}

/// Follows the events of one process in time order.
#[derive(Default)]
pub(super) struct CommunicationWatch {
    communicates: HashMap<StringId, bool>,
    meets: HashMap<StringId, bool>,
    kinds: HashMap<(StringId, Option<u64>, Option<u32>), Statistics>,
    sizes: HashMap<(Region, Option<Region>), Option<u64>>,
    meetings: HashMap<(Option<StringId>, StringId), Vec<Range<u64>>>,
}

impl CommunicationWatch {
    /// Takes an event of any kind, and gives whether it is a GPU's kernel that communicates.
    pub fn add(&mut self, trace: &Ordered, event: &Event) -> bool {
        let process = &trace.process;
        match &event.activity {
            Activity::Call(Call { api: Api::Mpi, name, .. }) => {
                self.meet(process, None, *name, event);
                false
            }
            Activity::Region(Region { name, .. })
                if process.identity.rank.is_some()
                    && process.strings[*name].starts_with(GLOO_RANGE) =>
            {
                self.meet(process, None, *name, event);
                false
            }
            Activity::Kernel(kernel) if !process.is_cpu(kernel.placement.agent) => {
                let symbol = process.symbol(kernel.symbol).name;
                let classify = || is_communication(&process.strings[symbol]);
                if !*self.communicates.entry(symbol).or_insert_with(classify) {
                    return false;
                }
                let known = process.collectives.get(&event.correlation);
                let known = known.copied().or_else(|| self.described_by_operators(trace, event));
                let kind = known.map_or((symbol, None, None), |it| (it.name, it.bytes, it.ranks));
                self.kinds.entry(kind).or_default().add_calls(kernel.calls, event.total_ns());
                self.meet(process, known.and_then(|it| it.group), kind.0, event);
                true
            }
            _ => false,
        }
    }

    fn described_by_operators(&mut self, trace: &Ordered, event: &Event) -> Option<Collective> {
        let process = &trace.process;
        let begins = |region: &Region, prefix| process.strings[region.name].starts_with(prefix);
        let operator = trace.operators_of(event).find(|it| begins(it, OPERATOR))?;
        let context = trace.context_of(event).into_iter();
        let range = context
            .flat_map(|it| process.contexts.regions_outwards(it))
            .find(|it| begins(it, RANGE));
        let describe = || size_of_collective(process, operator, range);
        let bytes = *self.sizes.entry((operator, range)).or_insert_with(describe);
        Some(Collective { name: operator.name, bytes, group: None, ranks: None })
    }

    fn meet(&mut self, process: &Process, group: Option<StringId>, name: StringId, event: &Event) {
        let classify = || process.identity.rank.is_some() && is_meeting(&process.strings[name]);
        if *self.meets.entry(name).or_insert_with(classify) {
            self.meetings.entry((group, name)).or_default().push(event.start_ns..event.end_ns);
        }
    }

    pub fn finish(self, process: &Process) -> (BTreeMap<CollectiveKind, Statistics>, Meetings) {
        let text = |id: StringId| {
            let name = &process.strings[id];
            Arc::from(name.strip_prefix(OPERATOR).map_or(name, |it| it.trim_matches('_')))
        };
        let mut kinds = BTreeMap::<_, Statistics>::new();
        for ((name, bytes, ranks), statistics) in self.kinds {
            let kind = CollectiveKind { name: text(name), bytes, ranks };
            kinds.entry(kind).or_default().merge(&statistics);
        }
        let mut meetings = Meetings::new();
        for ((group, name), spans) in self.meetings {
            let all = meetings.entry((group.map(text), text(name))).or_default();
            all.extend(spans);
            all.sort_by_key(|span| span.start);
        }
        (kinds, meetings)
    }
}
