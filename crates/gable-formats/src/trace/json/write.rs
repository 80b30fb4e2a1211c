//! Writes rocprofv3's JSON. The tables come first, so that a cut file can still be read.

use std::collections::BTreeSet;
use std::path::PathBuf;

use foldhash::HashSet;
use foldhash::fast::RandomState;
use gable_model::ScanError;
use gable_model::timeline::{
    Activity, Event, GraphNode, Kernel, Ordered, Placement, Process, Statistics, StringId,
};
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use serde_json::{Value, json};

use super::ROOT_KEY;
use super::records::{
    AgentRecord, Correlation, CounterDescription, CounterRecord, CounterValue, DispatchInfo,
    Extras, Handle, Id, Metadata, Node, Pair, Record, SymbolRecord,
};
use crate::trace::vocabulary::{DIRECTIONS, HOST_MEMORIES, MARKER_OPERATIONS, domain, event_name};
use crate::trace::write::{Part, Writer};
use crate::trace::{Section, Totals, TraceError};
use crate::whole_file::Staged;

/// The kinds of record of ROCm 7.0 up to the last that scripts know by number.
const FIRST_KINDS: &str = "NONE,HSA_CORE_API,HSA_AMD_EXT_API,HSA_IMAGE_EXT_API,\
    HSA_FINALIZE_EXT_API,HIP_RUNTIME_API,HIP_COMPILER_API,MARKER_CORE_API,MARKER_CONTROL_API,\
    MARKER_NAME_API,MEMORY_COPY,KERNEL_DISPATCH,SCRATCH_MEMORY,CORRELATION_ID_RETIREMENT,RCCL_API,\
    OMPT,MEMORY_ALLOCATION";

const KERNEL_OPERATIONS: [&str; 3] =
    ["KERNEL_DISPATCH_NONE", "KERNEL_DISPATCH_ENQUEUE", "KERNEL_DISPATCH_COMPLETE"];

pub struct JsonWriter {
    file: Staged,
    encoded: Vec<u8>,
    /// Whether the next key or element needs a comma before it.
    follows_value: bool,
}

impl JsonWriter {
    pub fn create(path: PathBuf) -> Result<Self, ScanError> {
        let file = Staged::create(path)?;
        let mut writer = Self { file, encoded: Vec::new(), follows_value: false };
        writer.open(None, "{")?;
        writer.open(Some(ROOT_KEY), "[")?;
        Ok(writer)
    }

    /// Begins an object or an array.
    fn open(&mut self, key: Option<&str>, bracket: &str) -> Result<(), TraceError> {
        let comma = if std::mem::take(&mut self.follows_value) { ",\n" } else { "" };
        let key = key.map(|key| format!("\"{key}\":")).unwrap_or_default();
        Ok(self.file.write(format!("{comma}{key}{bracket}").as_bytes())?)
    }

    fn close(&mut self, bracket: &str) -> Result<(), TraceError> {
        self.follows_value = true;
        Ok(self.file.write(bracket.as_bytes())?)
    }

    fn element(&mut self, value: &impl Serialize) -> Result<(), ScanError> {
        self.encoded.clear();
        if std::mem::replace(&mut self.follows_value, true) {
            self.encoded.extend(b",\n");
        }
        serde_json::to_writer(&mut self.encoded, value)?;
        Ok(self.file.write(&self.encoded)?)
    }

    fn field(&mut self, key: &str, value: &impl Serialize) -> Result<(), ScanError> {
        self.open(Some(key), "")?;
        self.element(value)
    }

    fn list<T: Serialize>(
        &mut self,
        key: &str,
        values: impl IntoIterator<Item = T>,
    ) -> Result<(), ScanError> {
        self.open(Some(key), "[")?;
        values.into_iter().try_for_each(|value| self.element(&value))?;
        Ok(self.close("]")?)
    }

    fn descriptions(&mut self, process: &Process, index: &Index<'_>) -> Result<(), ScanError> {
        let identity = &process.identity;
        let metadata = Metadata {
            node: Node { hostname: identity.hostname.clone() },
            pid: identity.pid,
            init_time: process.start_ns,
            fini_time: process.end_ns,
            command: identity.command.clone(),
            gable: Extras::of(process),
        };
        self.field("metadata", &metadata)?;
        self.list("agents", process.agents.iter().map(|(id, agent)| AgentRecord::of(*id, agent)))?;
        let counters = index.counters.iter().map(|&name| CounterDescription {
            id: string_key(name).into(),
            name: process.strings[name].to_owned(),
        });
        self.list("counters", counters)?;
        self.field("code_objects", &json!([{"code_object_id": 0}, {"code_object_id": 1}]))?;
        let symbols = (1..).zip(&process.symbols);
        let symbols = symbols.map(|(id, symbol)| SymbolRecord::of(id, symbol, &process.strings));
        self.list("kernel_symbols", [SymbolRecord::default()].into_iter().chain(symbols))?;
        self.field("host_functions", &json!([]))
    }

    fn strings(&mut self, trace: &Ordered, index: &Index<'_>) -> Result<(), ScanError> {
        let strings = &trace.process.strings;
        self.open(Some("strings"), "{")?;
        let kinds = index.kinds.iter().map(|(kind, operations)| {
            json!({"kind": kind, "operations": operations.iter().collect::<Vec<_>>()})
        });
        self.list("buffer_records", kinds)?;
        self.open(Some("marker_api"), "[")?;
        let mut keys = MarkerKeys::new(trace);
        trace.try_for_each(|event| match keys.of(event) {
            Some((key, name)) => self.element(&Pair { key, value: &strings[name] }),
            None => Ok(()),
        })?;
        self.close("]")?;
        self.open(Some("correlation_id"), "{")?;
        let labels = index.labels.iter();
        self.list("external", labels.map(|&id| Pair { key: string_key(id), value: &strings[id] }))?;
        Ok(self.close("}}")?)
    }

    fn counters(&mut self, trace: &Ordered) -> Result<(), ScanError> {
        self.open(Some("callback_records"), "{")?;
        self.open(Some(Section::Counter.key()), "[")?;
        let mut pending: Option<(u64, CounterRecord)> = None;
        let mut add = |event: &Event| {
            let Activity::Counter(counter) = &event.activity else { return Ok(()) };
            let kernel = &counter.kernel;
            if let Some((_, done)) = pending.take_if(|(dispatch, _)| *dispatch != kernel.dispatch) {
                self.element(&done)?;
            }
            let (_, record) = pending.get_or_insert_with(|| {
                let thread_id = event.thread;
                let stream_id = kernel.placement.stream.into();
                let dispatch_data = kernel_record(kernel, base_record(event));
                let records = Vec::new();
                (kernel.dispatch, CounterRecord { thread_id, stream_id, dispatch_data, records })
            });
            let counter_id = string_key(counter.name).into();
            let value = Some(counter.value);
            record.records.push(CounterValue { counter_id, value });
            Ok(())
        };
        if trace.census.counters > 0 {
            trace.try_for_each(&mut add)?;
        }
        pending.iter().try_for_each(|(_, last)| self.element(last))?;
        Ok(self.close("]}")?)
    }

    fn records(&mut self, trace: &Ordered, index: &Index<'_>) -> Result<(), ScanError> {
        self.open(Some("buffer_records"), "{")?;
        let arrays = Section::ALL
            .into_iter()
            .filter(|&section| !matches!(section, Section::Counter | Section::Sampled));
        // Upstream has used both names for the launches of graphs.
        let arrays = arrays.map(|at| (at, at.key())).chain([(Section::GraphLaunch, "hip_graph")]);
        for (section, key) in arrays {
            self.open(Some(key), "[")?;
            let mut keys = MarkerKeys::new(trace);
            let mut add = |event: &Event| {
                let mut record = record(event);
                (record.kind, record.operation) = index.numbers(&trace.process, event);
                if let Some((key, _)) = keys.of(event) {
                    record.correlation_id.internal = key;
                }
                self.element(&record)
            };
            if index.sections.contains(&section) {
                trace
                    .try_for_each(|at| if Section::of(at) == section { add(at) } else { Ok(()) })?;
            }
            self.close("]")?;
        }
        self.field("pc_sample_host_trap", &json!([]))?;
        self.field("pc_sample_stochastic", &json!([]))?;
        Ok(self.close("}")?)
    }
}

impl Writer for JsonWriter {
    fn add(&mut self, part: &Part<'_>) -> Result<(), ScanError> {
        let index = Index::of(part.trace)?;
        self.open(None, "{")?;
        self.descriptions(&part.trace.process, &index)?;
        self.strings(part.trace, &index)?;
        self.list("summary", summary(part.totals))?;
        self.counters(part.trace)?;
        self.records(part.trace, &index)?;
        Ok(self.close("}")?)
    }

    fn finish(mut self: Box<Self>) -> Result<Vec<PathBuf>, ScanError> {
        self.close("]}\n")?;
        Ok(vec![self.file.finish()?])
    }
}

/// What the events of a process refer to by number.
#[derive(Default)]
struct Index<'a> {
    kinds: IndexMap<&'a str, IndexSet<&'a str, RandomState>, RandomState>,
    sections: HashSet<Section>,
    labels: BTreeSet<StringId>,
    counters: BTreeSet<StringId>,
}

impl<'a> Index<'a> {
    fn of(trace: &'a Ordered) -> Result<Self, ScanError> {
        let mut index = Self::default();
        index.kinds.extend(FIRST_KINDS.split(',').map(|kind| (kind, IndexSet::default())));
        index.kinds["KERNEL_DISPATCH"].extend(KERNEL_OPERATIONS);
        index.kinds["MEMORY_COPY"].extend(DIRECTIONS.0.iter().take(6).map(|(_, text)| *text));
        trace.for_each(|event| {
            let (kind, operation) = kind_and_operation(&trace.process, event);
            index.kinds.entry(kind).or_default().insert(operation);
            index.sections.insert(Section::of(event));
            match &event.activity {
                Activity::Kernel(kernel) => index.labels.extend(kernel.label),
                Activity::Counter(counter) => {
                    index.labels.extend(counter.kernel.label);
                    index.counters.insert(counter.name);
                }
                _ => {}
            }
        })?;
        Ok(index)
    }

    fn numbers(&self, process: &Process, event: &Event) -> (usize, usize) {
        let (kind, operation) = kind_and_operation(process, event);
        let found = self.kinds.get_full(kind);
        let found = found.and_then(|(kind, _, names)| Some((kind, names.get_index_of(operation)?)));
        found.unwrap_or_default()
    }
}

fn kind_and_operation<'a>(process: &'a Process, event: &Event) -> (&'a str, &'a str) {
    let operation = match &event.activity {
        Activity::Kernel(_) | Activity::Counter(_) => KERNEL_OPERATIONS[2],
        Activity::GraphLaunch(_) => "HIP_GRAPH_OPERATION_EXEC_LAUNCH",
        Activity::Region(region) if region.kind.is_marker() => MARKER_OPERATIONS.text(region.kind),
        other => event_name(process, other),
    };
    (domain(&process.strings, &event.activity), operation)
}

/// The text of a marker is found by its correlation id, so each marker needs one of its own.
struct MarkerKeys {
    used: HashSet<u64>,
    last: u64,
}

impl MarkerKeys {
    fn new(trace: &Ordered) -> Self {
        Self { used: HashSet::default(), last: trace.census.last_correlation }
    }

    fn of(&mut self, event: &Event) -> Option<(u64, StringId)> {
        let Activity::Region(region) = event.activity else { return None };
        if !region.kind.is_marker() {
            return None;
        }
        if event.correlation != 0 && self.used.insert(event.correlation) {
            return Some((event.correlation, region.name));
        }
        self.last = self.last.wrapping_add(1);
        Some((self.last, region.name))
    }
}

fn string_key(id: StringId) -> u64 {
    id.index() as u64 + 1
}

fn base_record(event: &Event) -> Record {
    Record {
        size: size_of::<Event>() as u64,
        thread_id: event.thread,
        correlation_id: Correlation { internal: event.correlation, external: 0 },
        start_timestamp: Some(event.start_ns),
        end_timestamp: Some(event.end_ns),
        ..Record::default()
    }
}

fn placed(placement: &Placement, record: Record) -> Record {
    let (executable, ordinal) = GraphNode::numbers(placement.graph);
    Record {
        stream_id: Some(placement.stream.into()),
        graph_exec_id: Some(Id::Bare(executable)),
        graph_node_id: Some(ordinal),
        ..record
    }
}

fn kernel_record(kernel: &Kernel, mut record: Record) -> Record {
    record.correlation_id.external = kernel.label.map_or(0, string_key);
    record.dispatch_info = Some(DispatchInfo {
        size: size_of::<Kernel>() as u64,
        agent_id: kernel.placement.agent.into(),
        queue_id: kernel.placement.queue.into(),
        kernel_id: kernel.symbol.index() as u64 + 1,
        dispatch_id: kernel.dispatch,
        private_segment_size: kernel.scratch_bytes,
        group_segment_size: kernel.shared_bytes,
        workgroup_size: kernel.shape.map(|shape| shape.workgroup.into()).unwrap_or_default(),
        grid_size: kernel.shape.map(|shape| shape.grid.into()).unwrap_or_default(),
    });
    placed(&kernel.placement, record)
}

fn record(event: &Event) -> Record {
    let base = base_record(event);
    match &event.activity {
        Activity::Kernel(kernel) => kernel_record(kernel, base),
        Activity::Transfer(transfer) => Record {
            src_agent_id: Some(transfer.source.into()),
            dst_agent_id: Some(transfer.destination.into()),
            queue_id: Some(transfer.placement.queue.into()),
            bytes: transfer.bytes,
            host_memory: transfer.host_memory.map(|memory| HOST_MEMORIES.text(memory).to_owned()),
            ..placed(&transfer.placement, base)
        },
        Activity::Allocation(allocation) => Record {
            agent_id: Some(allocation.agent.map(Handle::from).unwrap_or_default()),
            address: allocation.address.map(|address| format!("{address:#018x}").into()),
            allocation_size: allocation.bytes,
            ..base
        },
        Activity::GraphLaunch(launch) => Record {
            agent_id: Some(launch.agent.map(Handle::from).unwrap_or_default()),
            queue_id: Some(Handle::default()),
            graph_exec_id: Some(Id::Handle(launch.executable.map_or(0, u64::from).into())),
            kernel_dispatch_count: Some(launch.kernels),
            ..base
        },
        Activity::Call(call) => Record { bytes: call.bytes, peer: call.peer, ..base },
        Activity::Region(_) | Activity::Counter(_) => base,
        Activity::Sample(_) | Activity::Gauge(_) => base,
    }
}

fn summary(totals: &Totals) -> impl Iterator<Item = Value> {
    let statistics = |of: &Statistics| {
        json!({
            "count": of.calls, "sum": of.total_ns, "sqr": of.squares as f64,
            "min": of.min_ns, "max": of.max_ns,
            "mean": of.mean_ns(), "stddev": of.deviation_ns(), "variance": of.variance(),
        })
    };
    totals.sections().into_iter().map(move |(section, all)| {
        let mut stats = statistics(&all);
        let names = totals.names(section).into_iter();
        stats["operations"] =
            names.map(|(key, of)| json!({"key": key, "value": statistics(&of)})).collect();
        json!({"domain": section.domain(), "stats": stats})
    })
}
