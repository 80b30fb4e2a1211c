//! Turns the records of rocprofv3's JSON into events, through the tables that they refer to.

use foldhash::HashMap;
use gable_model::timeline::{
    Activity, AgentId, Allocation, Api, Counter, Direction, Event, GraphLaunch, GraphNode, Kernel,
    Placement, Process, RegionKind, Shape, StringId, SymbolId, Transfer,
};
use indexmap::IndexMap;

use super::records::{
    AgentRecord, CounterDescription, CounterRecord, Handle, KindRecord, Record, SymbolRecord,
};
use crate::trace::Section;
use crate::trace::error::checked_times;
use crate::trace::vocabulary::{
    ALLOCATIONS, DIRECTIONS, HOST_MEMORIES, HostDomain, MARKER_OPERATIONS, parse_address,
    with_message,
};

#[derive(Default)]
pub struct Decoder {
    pub process: Process,
    agents: HashMap<u64, AgentId>,
    kinds: Vec<KindRecord>,
    /// A program loads thousands of kernels and runs few, so a symbol is added at its first use.
    symbols: HashMap<u64, (SymbolRecord, Option<SymbolId>)>,
    counters: HashMap<u64, StringId>,
    markers: HashMap<u64, StringId>,
    labels: HashMap<u64, StringId>,
}

impl Decoder {
    pub fn new(process: Process) -> Self {
        Self { process, ..Self::default() }
    }

    pub fn add_agent(&mut self, record: AgentRecord) {
        let handle = record.id.handle;
        let (id, agent) = record.into_agent();
        self.agents.insert(handle, id);
        self.process.agents.insert(id, agent);
    }

    pub fn add_kind(&mut self, kind: KindRecord) {
        self.kinds.push(kind);
    }

    pub fn add_symbol(&mut self, symbol: SymbolRecord) {
        self.symbols.insert(symbol.kernel_id, (symbol, None));
    }

    pub fn add_counter(&mut self, counter: CounterDescription) {
        self.counters.insert(counter.id.handle, self.process.strings.intern(&counter.name));
    }

    pub fn add_marker(&mut self, correlation: u64, text: &str) {
        self.markers.insert(correlation, self.process.strings.intern(text));
    }

    pub fn add_label(&mut self, key: u64, text: &str) {
        self.labels.insert(key, self.process.strings.intern(text));
    }

    pub fn event(&mut self, section: Section, record: &Record) -> Result<Event, String> {
        let activity = match section {
            Section::Kernel => Activity::Kernel(self.kernel(record)?),
            Section::MemoryCopy => Activity::Transfer(self.transfer(record)?),
            Section::MemoryAllocation | Section::ScratchMemory => {
                Activity::Allocation(self.allocation(record)?)
            }
            Section::GraphLaunch => Activity::GraphLaunch(GraphLaunch {
                executable: record.graph_exec_id.and_then(|id| u64::from(id).try_into().ok()),
                agent: self.agent(record.agent_id),
                kernels: record.kernel_dispatch_count.unwrap_or(0),
            }),
            _ => with_message(self.call_or_region(record)?, record.bytes, record.peer),
        };
        timed(record, activity)
    }

    /// An event for each counter of a dispatch, summed over the counter's instances.
    pub fn counters(&mut self, record: CounterRecord) -> Result<Vec<Event>, String> {
        let thread_id = record.thread_id;
        let stream_id = Some(record.stream_id);
        let dispatch = Record { thread_id, stream_id, ..record.dispatch_data };
        let kernel = self.kernel(&dispatch)?;
        let mut sums = IndexMap::<StringId, f64>::new();
        for reading in record.records {
            let id = reading.counter_id.handle;
            let name = self.counters.get(&id).ok_or_else(|| format!("there is no counter {id}"))?;
            *sums.entry(*name).or_default() += reading.value.ok_or("a counter has no value")?;
        }
        let event =
            |(name, value)| timed(&dispatch, Activity::Counter(Counter { kernel, name, value }));
        sums.into_iter().map(event).collect()
    }

    /// The handle of an agent that the file does not describe is one more than its number.
    fn agent(&self, handle: Option<Handle>) -> Option<AgentId> {
        let handle = handle?.handle;
        self.agents.get(&handle).copied().or(handle.checked_sub(1).map(|id| AgentId(id as u32)))
    }

    fn kernel(&mut self, record: &Record) -> Result<Kernel, String> {
        let info = record.dispatch_info.ok_or("it has no dispatch_info")?;
        let symbol = self.symbols.get_mut(&info.kernel_id);
        let (symbol, id) =
            symbol.ok_or_else(|| format!("there is no kernel {}", info.kernel_id))?;
        let id = *id.get_or_insert_with(|| {
            let symbol = symbol.to_symbol(&mut self.process.strings);
            self.process.add_symbol(symbol)
        });
        let agent = self.agent(Some(info.agent_id)).unwrap_or(AgentId(0));
        Ok(Kernel {
            context: None,
            calls: 1,
            is_example: false,
            symbol: id,
            label: self.labels.get(&record.correlation_id.external).copied(),
            placement: Placement { queue: info.queue_id.handle, ..placement(record, agent) },
            dispatch: info.dispatch_id,
            shape: Shape::new(info.grid_size.into(), info.workgroup_size.into()),
            shared_bytes: info.group_segment_size,
            scratch_bytes: info.private_segment_size,
        })
    }

    fn transfer(&self, record: &Record) -> Result<Transfer, String> {
        let direction =
            DIRECTIONS.parse(names(&self.kinds, record)?.1).unwrap_or(Direction::Unknown);
        let source = self.agent(record.src_agent_id).unwrap_or(AgentId(0));
        let destination = self.agent(record.dst_agent_id).unwrap_or(AgentId(0));
        Ok(Transfer {
            direction,
            placement: placement(record, direction.device(source, destination)),
            source,
            destination,
            bytes: record.bytes,
            host_memory: record.host_memory.as_deref().and_then(|text| HOST_MEMORIES.parse(text)),
        })
    }

    fn allocation(&self, record: &Record) -> Result<Allocation, String> {
        let (_, operation) = names(&self.kinds, record)?;
        let known = ALLOCATIONS.parse(operation);
        let (kind, level) = known.ok_or_else(|| format!("{operation:?} is not an allocation"))?;
        let address = record.address.as_ref();
        let address =
            address.and_then(|at| at.as_str().map_or(at["handle"].as_u64(), parse_address));
        let agent = self.agent(record.agent_id);
        let bytes = record.allocation_size;
        Ok(Allocation { kind, level, agent, address, bytes })
    }

    fn call_or_region(&mut self, record: &Record) -> Result<Activity, String> {
        let (kind, operation) = names(&self.kinds, record)?;
        let strings = &mut self.process.strings;
        let mut domain = HostDomain::parse(kind, strings);
        let marker = MARKER_OPERATIONS.parse(operation);
        let text = match (domain, marker) {
            (HostDomain::Regions(RegionKind::NestedRange), Some(_)) => {
                self.markers.get(&record.correlation_id.internal).copied()
            }
            (HostDomain::Regions(RegionKind::NestedRange), None) => {
                domain = HostDomain::Calls(Api::MarkerControl);
                None
            }
            _ => None,
        };
        Ok(domain.activity(text.unwrap_or_else(|| strings.intern(operation)), marker, false))
    }
}

/// The names of a record's kind and operation. Their numbers differ between releases.
fn names<'a>(kinds: &'a [KindRecord], record: &Record) -> Result<(&'a str, &'a str), String> {
    let kind = kinds.get(record.kind);
    let names =
        kind.and_then(|at| Some((at.kind.as_str(), at.operations.get(record.operation)?.as_str())));
    names.ok_or_else(|| {
        format!("there is no operation {} of kind {}", record.operation, record.kind)
    })
}

fn placement(record: &Record, agent: AgentId) -> Placement {
    let executable = record.graph_exec_id.map_or(0, u64::from);
    Placement {
        agent,
        queue: record.queue_id.unwrap_or_default().handle,
        stream: record.stream_id.unwrap_or_default().handle,
        graph: GraphNode::new(executable, record.graph_node_id.unwrap_or(0)),
    }
}

fn timed(record: &Record, activity: Activity) -> Result<Event, String> {
    let times = record.start_timestamp.zip(record.end_timestamp);
    let (start_ns, end_ns) = times.ok_or("it has no timestamps")?;
    checked_times(start_ns, end_ns)?;
    let thread = record.thread_id;
    let correlation = record.correlation_id.internal;
    Ok(Event { start_ns, end_ns, thread, correlation, activity })
}
