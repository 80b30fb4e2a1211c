//! The kernels and calls in which a process exchanges data with others.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use gable_model::is_communication;
use gable_model::timeline::{Activity, Api, Call, Event, Process, Statistics, StringId};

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

/// Follows the events of one process in time order.
#[derive(Default)]
pub(super) struct CommunicationWatch {
    communicates: HashMap<StringId, bool>,
    meets: HashMap<StringId, bool>,
    kinds: HashMap<(StringId, Option<u64>, Option<u32>), Statistics>,
    meetings: HashMap<(Option<StringId>, StringId), Vec<Range<u64>>>,
}

impl CommunicationWatch {
    /// Takes an event of any kind, and gives whether it is a GPU's kernel that communicates.
    pub fn add(&mut self, process: &Process, event: &Event) -> bool {
        match &event.activity {
            Activity::Call(Call { api: Api::Mpi, name, .. }) => {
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
                let kind = known.map_or((symbol, None, None), |it| (it.name, it.bytes, it.ranks));
                self.kinds.entry(kind).or_default().add_calls(kernel.calls, event.total_ns());
                self.meet(process, known.and_then(|it| it.group), kind.0, event);
                true
            }
            _ => false,
        }
    }

    fn meet(&mut self, process: &Process, group: Option<StringId>, name: StringId, event: &Event) {
        let classify = || process.identity.rank.is_some() && is_meeting(&process.strings[name]);
        if *self.meets.entry(name).or_insert_with(classify) {
            self.meetings.entry((group, name)).or_default().push(event.start_ns..event.end_ns);
        }
    }

    pub fn finish(self, process: &Process) -> (BTreeMap<CollectiveKind, Statistics>, Meetings) {
        let text = |id: StringId| Arc::from(&process.strings[id]);
        let kinds = self.kinds.into_iter().map(|((name, bytes, ranks), statistics)| {
            (CollectiveKind { name: text(name), bytes, ranks }, statistics)
        });
        let meetings = self.meetings.into_iter();
        let meetings = meetings.map(|((group, name), all)| ((group.map(text), text(name)), all));
        (kinds.collect(), meetings.collect())
    }
}
