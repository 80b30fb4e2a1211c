//! What is shown beside a slice: its ids, its sizes, its origin and, for a kernel, its regions and counters.

use foldhash::{HashMap, HashSet};
use gable_model::ScanError;
use gable_model::timeline::{Activity, ContextId, Event, Ordered, Origin, StringId};

use super::messages::{Annotation, InternedData, InternedName};
use crate::trace::launch_regions::Enclosing;
use crate::trace::profile::LaunchCounters;

/// The number of each name in [`NAMES`]. Those of the counters follow.
#[derive(Clone, Copy)]
enum Argument {
    Correlation = 1,
    Dispatch,
    GridSize,
    WorkgroupSize,
    Bytes,
    Executable,
    Node,
    Kernels,
    Calls,
    Region,
    RegionPath,
    Operator,
    Module,
    File,
    Line,
    Function,
    Dims,
    Types,
    Peer,
}

const NAMES: [&str; 19] = [
    "corr_id",
    "dispatch_id",
    "grid_size",
    "workgroup_size",
    "bytes",
    "graph_exec_id",
    "graph_node_id",
    "kernel_dispatch_count",
    "calls",
    "region",
    "region_path",
    "operator",
    "module",
    "file",
    "line",
    "function",
    "dims",
    "types",
    "peer",
];

/// The numbers of the two texts that name the regions of a context.
#[derive(Clone, Copy)]
struct RegionTexts {
    innermost: u64,
    path: u64,
}

/// The arguments of the slices of one process.
pub(super) struct Arguments<'a> {
    trace: &'a Ordered,
    counters: Option<&'a LaunchCounters>,
    /// The strings that have been given numbers, which follow those of the contexts.
    texts: HashSet<StringId>,
    regions: HashMap<ContextId, Option<RegionTexts>>,
}

impl<'a> Arguments<'a> {
    pub fn new(trace: &'a Ordered, counters: Option<&'a LaunchCounters>) -> Self {
        Self { trace, counters, texts: HashSet::default(), regions: HashMap::default() }
    }

    /// Their names, in the order of their numbers.
    pub fn names(&self) -> Vec<&'a str> {
        let counters = self.counters.into_iter().flat_map(|counters| &counters.names);
        NAMES.into_iter().chain(counters.map(String::as_str)).collect()
    }

    /// Adds those of `event` to `list`, and the texts that are new to `interned`.
    pub fn add(
        &mut self,
        event: &Event,
        list: &mut Vec<Annotation>,
        interned: &mut Option<InternedData>,
    ) -> Result<(), ScanError> {
        let named = |name: u64| Annotation { name, number: None, real: None, text: None };
        numbers(event, |name, value| {
            list.push(Annotation { number: Some(value), ..named(name as u64) })
        });
        let operator = match event.activity {
            Activity::Region(region) => Some(region),
            Activity::Kernel(_) => self.trace.operator_of(event),
            _ => None,
        };
        if let Some((name, origin)) = operator.and_then(|it| Some((it.name, it.kind.origin()?))) {
            let Origin { source, module, dims, types, .. } = self.trace.process.origins[origin];
            let texts = [
                (Argument::Operator, event.placement().map(|_| name)),
                (Argument::Module, module),
                (Argument::File, source.map(|it| it.file)),
                (Argument::Function, source.map(|it| it.function)),
                (Argument::Dims, dims),
                (Argument::Types, types),
            ];
            for (name, text) in texts {
                let text = text.map(|text| self.text(text, interned));
                list.extend(text.map(|_| Annotation { text, ..named(name as u64) }));
            }
            let number = source.map(|it| it.line.into());
            list.extend(number.map(|_| Annotation { number, ..named(Argument::Line as u64) }));
        }
        let Activity::Kernel(kernel) = &event.activity else { return Ok(()) };
        if let Some(texts) = kernel.context.and_then(|context| self.regions(context, interned)) {
            list.push(Annotation { text: Some(texts.innermost), ..named(Argument::Region as u64) });
            list.push(Annotation { text: Some(texts.path), ..named(Argument::RegionPath as u64) });
        }
        if let Some(counters) = self.counters {
            for (column, value) in counters.of(kernel.dispatch)? {
                let name = (NAMES.len() + 1 + column) as u64;
                list.push(Annotation { real: Some(value), ..named(name) });
            }
        }
        Ok(())
    }

    fn text(&mut self, text: StringId, interned: &mut Option<InternedData>) -> u64 {
        let process = &self.trace.process;
        let id = (2 * process.contexts.ids().len() + 1 + text.index()) as u64;
        if self.texts.insert(text) {
            let name = process.strings[text].to_owned();
            interned.get_or_insert_default().annotation_texts.push(InternedName { id, name });
        }
        id
    }

    fn regions(
        &mut self,
        context: ContextId,
        interned: &mut Option<InternedData>,
    ) -> Option<RegionTexts> {
        *self.regions.entry(context).or_insert_with(|| {
            let Enclosing { innermost, path } = Enclosing::of(context, &self.trace.process)?;
            let first = 2 * context.index() as u64 + 1;
            let texts = RegionTexts { innermost: first, path: first + 1 };
            interned.get_or_insert_default().annotation_texts.extend([
                InternedName { id: texts.innermost, name: innermost.to_owned() },
                InternedName { id: texts.path, name: path },
            ]);
            Some(texts)
        })
    }
}

fn numbers(event: &Event, mut add: impl FnMut(Argument, u64)) {
    let mut add = |name, value: Option<u64>| value.into_iter().for_each(|value| add(name, value));
    add(Argument::Correlation, Some(event.correlation).filter(|&id| id != 0));
    let node = event.placement().and_then(|placement| placement.graph);
    add(Argument::Executable, node.map(|node| node.executable.get()));
    add(Argument::Node, node.map(|node| node.ordinal));
    match &event.activity {
        Activity::Kernel(kernel) => {
            add(Argument::Dispatch, Some(kernel.dispatch));
            add(Argument::Calls, Some(kernel.calls).filter(|&calls| calls > 1));
            add(Argument::GridSize, kernel.shape.map(|shape| shape.grid_size()));
            add(Argument::WorkgroupSize, kernel.shape.map(|shape| shape.workgroup_size()));
        }
        Activity::Transfer(transfer) => add(Argument::Bytes, transfer.bytes),
        Activity::Allocation(allocation) => add(Argument::Bytes, allocation.bytes),
        Activity::GraphLaunch(launch) => {
            add(Argument::Executable, launch.executable.map(u64::from));
            add(Argument::Kernels, Some(launch.kernels));
        }
        Activity::Call(call) => {
            add(Argument::Bytes, call.bytes);
            add(Argument::Peer, call.peer.map(u64::from));
        }
        Activity::Region(_) | Activity::Counter(_) => {}
        Activity::Sample(_) | Activity::Gauge(_) => {}
    }
}
