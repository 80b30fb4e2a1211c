//! Writes the `*_trace.csv` files, in the layout of `rocprofv3` or of `rocpd convert`.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use gable_model::ScanError;
use gable_model::timeline::{
    Activity, AgentId, Allocation, Api, Call, Counter, Event, GraphLaunch, GraphNode, Kernel,
    MemoryLevel, Process, Transfer,
};

use super::scientific::scientific;
use crate::trace::vocabulary::{
    AGENT_KINDS, AGENT_PROPERTIES, HOST_MEMORIES, Section, domain, event_name,
};
use crate::trace::write::with_prefix;
use crate::trace::write::{Part, Writer};
use crate::trace::{AgentNumbering, CsvLayout, TraceError, WriteOptions};
use crate::whole_file::Staged;
use gable_model::CsvRow;

/// A file of a CSV trace.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Table {
    Section(Section),
    /// Calls and regions of every section but MPI, in the converted layout.
    Regions,
    Agents,
    /// gable's own: the count that rocprofv3's files have no place for.
    LostRecords,
}

impl Table {
    fn file_name(self) -> String {
        match self {
            Self::Section(Section::Counter) => "counter_collection.csv".to_owned(),
            Self::Section(section) => format!("{}_trace.csv", section.file_stem()),
            Self::Regions => "regions_trace.csv".to_owned(),
            Self::Agents => "agent_info.csv".to_owned(),
            Self::LostRecords => "lost_records.csv".to_owned(),
        }
    }

    fn header(self, converted: bool) -> String {
        const TIMES: &str = "Start_Timestamp,End_Timestamp";
        const REGISTERS: &str = "Scratch_Size,VGPR_Count,Accum_VGPR_Count,SGPR_Count";
        let extra = |columns| if converted { columns } else { "" };
        let graph = extra("Graph_Exec_Id,Graph_Node_Id,");
        let duration = extra(",Duration");
        let lds = if converted { "Lds_Block_Size" } else { "LDS_Block_Size" };
        let columns = match self {
            Self::Section(Section::Kernel) => format!(
                "Kind,Agent_Id,Queue_Id,Stream_Id,{graph}Thread_Id,Dispatch_Id,Kernel_Id,\
                 Kernel_Name,Correlation_Id,{TIMES}{duration},{lds},{REGISTERS},Workgroup_Size_X,\
                 Workgroup_Size_Y,Workgroup_Size_Z,Grid_Size_X,Grid_Size_Y,Grid_Size_Z"
            ),
            Self::Section(Section::MemoryCopy) => format!(
                "Kind,Direction,Stream_Id,{graph}Source_Agent_Id,Destination_Agent_Id,\
                 Correlation_Id,{TIMES}{}",
                extra(",Thread_Id,Bytes,Host_Memory")
            ),
            Self::Section(Section::MemoryAllocation) => {
                format!("Kind,Operation,Agent_Id,Allocation_Size,Address,Correlation_Id,{TIMES}")
            }
            Self::Section(Section::ScratchMemory) => format!(
                "Kind,Operation,Agent_Id,Queue_Id,Thread_Id,Alloc_Flags,{TIMES},Allocation_Size"
            ),
            Self::Section(Section::GraphLaunch) => format!(
                "Kind,Agent_Id,Queue_Id,Thread_Id,Correlation_Id,{TIMES},Duration,Graph_Exec_Id,\
                 Kernel_Dispatch_Count"
            ),
            Self::Section(Section::Counter) => format!(
                "Correlation_Id,Dispatch_Id,Agent_Id,Queue_Id,Process_Id,Thread_Id,Grid_Size,\
                 Kernel_Id,Kernel_Name,Workgroup_Size,{lds},{REGISTERS},Counter_Name,\
                 Counter_Value,{TIMES}"
            ),
            Self::Section(_) | Self::Regions => {
                let bytes = if self == Self::Section(Section::MpiApi) { ",Bytes,Peer" } else { "" };
                format!("Domain,Function,Process_Id,Thread_Id,Correlation_Id,{TIMES}{bytes}")
            }
            Self::Agents => format!(
                "Node_Id,Logical_Node_Id,Agent_Type,{AGENT_PROPERTIES},Name,Vendor_Name,\
                 Product_Name,Model_Name"
            ),
            Self::LostRecords => "Process_Id,Lost_Records".to_owned(),
        };
        extra("Guid,").to_owned() + &columns
    }
}

/// The names of all the files that a [`CsvWriter`] can write.
pub fn trace_names() -> Vec<String> {
    let others = [Table::Regions, Table::Agents, Table::LostRecords];
    Section::ALL.map(Table::Section).into_iter().chain(others).map(Table::file_name).collect()
}

pub struct CsvWriter {
    prefix: PathBuf,
    converted: bool,
    numbering: AgentNumbering,
    /// A file is made at its first row, so a section without events has none.
    files: BTreeMap<Table, Staged>,
}

impl CsvWriter {
    pub fn new(prefix: &Path, options: &WriteOptions) -> Self {
        Self {
            prefix: prefix.to_owned(),
            converted: options.csv_layout == CsvLayout::Converted,
            numbering: options.agent_numbering,
            files: BTreeMap::new(),
        }
    }

    fn emit(&mut self, table: Table, line: &mut CsvRow) -> Result<(), TraceError> {
        let file = match self.files.entry(table) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let mut file = Staged::create(with_prefix(&self.prefix, &table.file_name()))?;
                let header = table.header(self.converted);
                CsvRow::default().header(&header).emit(|bytes| file.write(bytes))?;
                entry.insert(file)
            }
        };
        Ok(line.emit(|bytes| file.write(bytes))?)
    }
}

impl Writer for CsvWriter {
    fn add(&mut self, part: &Part<'_>) -> Result<(), ScanError> {
        let process = &part.trace.process;
        let mut rows = Rows {
            process,
            guid: self.converted.then(|| part.guid.to_string()),
            numbering: self.numbering,
            agent_names: HashMap::default(),
            line: CsvRow::default(),
        };
        for (id, agent) in &process.agents {
            let line = rows.begin().number(agent.node).number(id.0);
            line.text(AGENT_KINDS.text(agent.kind));
            for column in AGENT_PROPERTIES.split(',') {
                line.maybe(agent.properties.get(&column.to_ascii_lowercase()).copied());
            }
            line.text(&agent.name).text(&agent.vendor).text(&agent.product).text(&agent.model);
            self.emit(Table::Agents, line)?;
        }
        if process.lost_records > 0 {
            let line = rows.begin().number(process.identity.pid).number(process.lost_records);
            self.emit(Table::LostRecords, line)?;
        }
        part.trace.try_for_each(|event| {
            let table = match event.activity {
                Activity::GraphLaunch(_) if !self.converted => return Ok(()),
                Activity::Call(Call { api: Api::Mpi, .. }) => Table::Section(Section::MpiApi),
                Activity::Call(_) | Activity::Region(_) if self.converted => Table::Regions,
                _ => Table::Section(Section::of(event)),
            };
            rows.event(event);
            Ok(self.emit(table, &mut rows.line)?)
        })
    }

    fn finish(self: Box<Self>) -> Result<Vec<PathBuf>, ScanError> {
        self.files.into_values().map(|file| Ok(file.finish()?)).collect()
    }
}

/// Makes the rows of one process.
struct Rows<'a> {
    process: &'a Process,
    /// Present in the converted layout.
    guid: Option<String>,
    numbering: AgentNumbering,
    agent_names: HashMap<AgentId, String>,
    line: CsvRow,
}

impl Rows<'_> {
    fn begin(&mut self) -> &mut CsvRow {
        if let Some(guid) = &self.guid {
            self.line.text(guid);
        }
        &mut self.line
    }

    fn event(&mut self, event: &Event) {
        let kind = domain(&self.process.strings, &event.activity);
        let name = event_name(self.process, &event.activity);
        self.begin();
        match &event.activity {
            Activity::Kernel(kernel) => {
                self.line.text(kind);
                self.kernel(event, kernel, name);
            }
            Activity::Transfer(transfer) => {
                self.line.text(kind).text(name);
                self.transfer(event, transfer);
            }
            Activity::Allocation(allocation) => {
                self.line.text(kind).text(name);
                self.allocation(event, allocation);
            }
            Activity::Call(_) | Activity::Region(_) => {
                self.line.text(kind).text(name).number(self.process.identity.pid);
                self.line.number(event.thread).number(event.correlation);
                self.times(event);
                if let Activity::Call(Call { api: Api::Mpi, bytes, peer, .. }) = event.activity {
                    self.line.maybe(bytes).maybe(peer);
                }
            }
            Activity::GraphLaunch(launch) => self.graph_launch(event, launch),
            Activity::Counter(counter) => self.counter(event, counter),
            Activity::Sample(_) | Activity::Gauge(_) => {}
        }
    }

    fn kernel(&mut self, event: &Event, kernel: &Kernel, name: &str) {
        let placement = &kernel.placement;
        self.agent(Some(placement.agent)).number(placement.queue).number(placement.stream);
        self.graph(placement.graph).number(event.thread).number(kernel.dispatch);
        self.line.number(kernel.symbol.index() as u64 + 1).text(name).number(event.correlation);
        self.times(event);
        if self.guid.is_some() {
            self.line.number(event.duration_ns());
        }
        self.resources(kernel);
        for axis in 0..3 {
            self.line.maybe(kernel.shape.map(|shape| shape.workgroup[axis]));
        }
        for axis in 0..3 {
            self.line.maybe(kernel.shape.map(|shape| shape.grid[axis]));
        }
    }

    fn counter(&mut self, event: &Event, counter: &Counter) {
        let kernel = &counter.kernel;
        let process = self.process;
        self.line.number(event.correlation).number(kernel.dispatch);
        self.agent(Some(kernel.placement.agent)).number(kernel.placement.queue);
        self.line.number(process.identity.pid).number(event.thread);
        self.line.maybe(kernel.shape.map(|shape| shape.grid_size()));
        self.line.number(kernel.symbol.index() as u64 + 1);
        self.line.text(&process.strings[process.kernel_name(kernel)]);
        self.line.maybe(kernel.shape.map(|shape| shape.workgroup_size()));
        self.resources(kernel);
        let value = counter.value;
        let value = if value >= 1.0 { format!("{value:.6}") } else { scientific(value, 8) };
        self.line.text(&process.strings[counter.name]).bare(&value);
        self.times(event);
    }

    fn resources(&mut self, kernel: &Kernel) {
        let symbol = self.process.symbol(kernel.symbol);
        self.line.maybe(kernel.shared_bytes).maybe(kernel.scratch_bytes);
        self.line.maybe(symbol.vector_registers).maybe(symbol.accumulation_registers);
        self.line.maybe(symbol.scalar_registers);
    }

    fn transfer(&mut self, event: &Event, transfer: &Transfer) {
        self.line.number(transfer.placement.stream);
        self.graph(transfer.placement.graph);
        self.agent(Some(transfer.source));
        self.agent(Some(transfer.destination)).number(event.correlation);
        self.times(event);
        if self.guid.is_some() {
            self.line.number(event.thread).maybe(transfer.bytes);
            self.line.text(transfer.host_memory.map_or("", |memory| HOST_MEMORIES.text(memory)));
        }
    }

    fn allocation(&mut self, event: &Event, allocation: &Allocation) {
        self.agent(allocation.agent);
        if allocation.level == MemoryLevel::Scratch {
            self.line.bare("").number(event.thread).bare("");
            self.times(event).maybe(allocation.bytes);
        } else {
            let address = allocation.address.map(|at| format!("{at:#018x}")).unwrap_or_default();
            self.line.maybe(allocation.bytes).text(&address).number(event.correlation);
            self.times(event);
        }
    }

    fn graph_launch(&mut self, event: &Event, launch: &GraphLaunch) {
        self.line.text("Graph Launch");
        self.agent(launch.agent).number(0u64).number(event.thread).number(event.correlation);
        self.times(event).number(event.duration_ns());
        self.line.number(launch.executable.map_or(0, u64::from)).number(launch.kernels);
    }

    fn agent(&mut self, id: Option<AgentId>) -> &mut CsvRow {
        let Some(id) = id else { return self.line.text("") };
        let name = || self.numbering.name(self.process, id);
        self.line.text(self.agent_names.entry(id).or_insert_with(name))
    }

    fn graph(&mut self, node: Option<GraphNode>) -> &mut CsvRow {
        if self.guid.is_some() {
            let (executable, ordinal) = GraphNode::numbers(node);
            self.line.number(executable).number(ordinal);
        }
        &mut self.line
    }

    fn times(&mut self, event: &Event) -> &mut CsvRow {
        self.line.number(event.start_ns).number(event.end_ns)
    }
}
