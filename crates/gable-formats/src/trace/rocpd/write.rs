//! Writes the events of each process into a set of rocpd tables.

use std::path::PathBuf;

use foldhash::HashMap;
use gable_model::ScanError;
use gable_model::column::QUANTITIES;
use gable_model::timeline::{
    Activity, AgentKind, Allocation, Call, Direction, Event, GraphLaunch, GraphNode, Kernel,
    Ordered, OriginId, Process, Region, StringId, Transfer,
};
use rusqlite::Connection;
use serde_json::json;
use uuid::Uuid;

use super::descriptions::Descriptions;
use super::kernel_extras::KernelExtras;
use super::origins::OriginRecord;
use super::rows::{Cell, Rows, TableSet, cells};
use super::samples;
use super::schema::{self, ALLOCATION_TYPES, LEVELS};
use super::shelf::Shelf;
use crate::sqlite::{PROFILE_TAG, create_database};
use crate::trace::TraceError;
use crate::trace::profile::LaunchCounters;
use crate::trace::vocabulary::{DIRECTIONS, HOST_MEMORIES, MARKER_OPERATIONS, domain};
use crate::trace::write::{Part, Writer};
use crate::whole_file::Staged;

pub struct RocpdWriter {
    database: Connection,
    file: Staged,
    processes: usize,
    shelf: Shelf,
}

impl RocpdWriter {
    pub fn create(path: PathBuf) -> Result<Self, TraceError> {
        let file = Staged::create(path)?;
        let database = create_database(&file.temporary);
        Ok(Self {
            database: database.map_err(|e| TraceError::write(&file.path, e))?,
            file,
            processes: 0,
            shelf: Shelf::default(),
        })
    }
}

impl Writer for RocpdWriter {
    fn add(&mut self, part: &Part<'_>) -> Result<(), ScanError> {
        self.processes += 1;
        if self.processes > 2 {
            let hidden = self.shelf.put_away(&self.database);
            hidden.map_err(|cause| TraceError::write(&self.file.path, cause))?;
        }
        // Views made before the rows are near the start of the file, where a cut spares them.
        let added =
            add_process(&self.database, part.trace, part.counters, part.guid, self.processes == 1);
        Ok(added.map_err(|cause| TraceError::write(&self.file.path, cause))?)
    }

    fn finish(self: Box<Self>) -> Result<Vec<PathBuf>, ScanError> {
        let Self { database, file, processes, shelf } = *self;
        let viewed = match processes {
            1 => Ok(()),
            _ => shelf.put_back(&database).and_then(|()| schema::create_views(&database)),
        };
        let closed = viewed.and_then(|()| database.close().map_err(|(_, cause)| cause));
        closed.map_err(|cause| TraceError::write(&file.path, cause))?;
        Ok(vec![file.finish()?])
    }
}

/// Adds the table set of one process.
pub fn add_process(
    database: &Connection,
    trace: &Ordered,
    counters: Option<&LaunchCounters>,
    guid: Uuid,
    with_views: bool,
) -> Result<(), ScanError> {
    let transaction = database.unchecked_transaction()?;
    let suffix = schema::create_tables(database, guid)?;
    samples::create_tables(database, &suffix, trace)?;
    if with_views {
        schema::create_views(database)?;
    }
    let tables = TableSet { database, suffix: &suffix, pid: trace.process.identity.pid };
    if counters.is_some() {
        let metadata = schema::table("metadata", &suffix);
        database.execute(
            &format!("INSERT INTO {metadata} (tag, value) VALUES (?1, '1')"),
            [PROFILE_TAG],
        )?;
    }
    let mut events = Events::begin(tables, trace, counters)?;
    trace.try_for_each(|event| events.add(event))?;
    if trace.census.counters > 0 {
        trace.try_for_each(|event| events.add_counter(event))?;
    }
    samples::write(tables, &mut events.ids, trace)?;
    events.finish()?;
    Ok(transaction.commit()?)
}

struct Events<'a> {
    process: &'a Process,
    ids: Descriptions<'a>,
    last_event: u64,
    /// The event of each dispatch, kept only if there are counters to join to it.
    dispatch_events: Option<HashMap<u64, u64>>,
    /// The `extdata` that holds the text of each marker.
    messages: HashMap<StringId, Cell>,
    origins: HashMap<OriginId, Cell>,
    no_extras: Cell,
    kernel_extras: KernelExtras<'a>,
    launch_counters: Option<&'a LaunchCounters>,
    events: Rows<'a>,
    regions: Rows<'a>,
    samples: Rows<'a>,
    kernels: Rows<'a>,
    copies: Rows<'a>,
    allocations: Rows<'a>,
    launches: Rows<'a>,
    counters: Rows<'a>,
}

impl<'a> Events<'a> {
    fn begin(
        tables: TableSet<'a>,
        trace: &'a Ordered,
        launch_counters: Option<&'a LaunchCounters>,
    ) -> Result<Self, ScanError> {
        let timed = |table, columns| {
            tables.rows(table, &format!("nid pid tid start end event_id {columns}"))
        };
        Ok(Self {
            process: &trace.process,
            ids: Descriptions::begin(tables, &trace.process)?,
            last_event: 0,
            dispatch_events: (trace.census.counters > 0).then(HashMap::default),
            messages: HashMap::default(),
            origins: HashMap::default(),
            no_extras: "{}".into(),
            kernel_extras: KernelExtras::new(trace),
            launch_counters,
            events: tables
                .rows("event", "category_id stack_id parent_stack_id correlation_id=0 extdata"),
            regions: timed("region", "name_id"),
            samples: tables.rows("sample", "track_id timestamp event_id"),
            kernels: timed(
                "kernel_dispatch",
                "agent_id kernel_id dispatch_id queue_id stream_id private_segment_size \
                 group_segment_size workgroup_size_x workgroup_size_y workgroup_size_z grid_size_x \
                 grid_size_y grid_size_z graph_exec_id graph_node_id region_name_id",
            ),
            copies: timed(
                "memory_copy",
                "name_id dst_agent_id src_agent_id size queue_id stream_id graph_exec_id \
                 graph_node_id region_name_id extdata",
            ),
            allocations: timed(
                "memory_allocate",
                "agent_id type level address size queue_id=0 stream_id=0 extdata",
            ),
            launches: timed(
                "graph_launch",
                "agent_id queue_id=0 graph_exec_id kernel_dispatch_count",
            ),
            counters: tables.rows("pmc_event", "event_id pmc_id value"),
        })
    }

    fn add(&mut self, event: &Event) -> Result<(), ScanError> {
        let extras = match event.activity {
            Activity::Counter(_) => return Ok(()),
            Activity::Kernel(ref kernel) => self.join_counters(event, kernel)?,
            Activity::Region(region) if let Some(origin) = region.kind.origin() => {
                let json = || json!(OriginRecord::of(origin, self.process)).to_string().into();
                self.origins.entry(origin).or_insert_with(json).clone()
            }
            Activity::Region(Region { kind, name }) if kind.is_marker() => {
                let json = || json!({"message": &self.process.strings[name]}).to_string().into();
                self.messages.entry(name).or_insert_with(json).clone()
            }
            Activity::Call(Call { bytes, peer: Some(peer), .. }) => {
                json!({"bytes": bytes, "peer": peer}).to_string().into()
            }
            Activity::Call(Call { bytes: Some(bytes), .. }) => {
                json!({"bytes": bytes}).to_string().into()
            }
            _ => self.no_extras.clone(),
        };
        let category = self.ids.text(domain(&self.process.strings, &event.activity))?;
        let parent = if event.placement().is_some() { event.correlation } else { 0 };
        // The table is new, so SQLite numbers its rows from 1.
        self.events.push(cells![category, event.correlation, parent, extras])?;
        self.last_event += 1;
        let head =
            cells![self.ids.thread(event.thread)?, event.start_ns, event.end_ns, self.last_event];
        match &event.activity {
            Activity::Kernel(kernel) => self.kernel(head, kernel),
            Activity::Transfer(transfer) => self.transfer(head, transfer),
            Activity::Allocation(allocation) => self.allocation(head, allocation),
            Activity::GraphLaunch(launch) => self.launch(head, launch),
            Activity::Region(region) if region.kind.is_marker() => {
                let operation = self.ids.text(MARKER_OPERATIONS.text(region.kind))?;
                self.region(head, event, operation)
            }
            Activity::Call(Call { name, .. }) | Activity::Region(Region { name, .. }) => {
                let name = self.ids.string(*name)?;
                self.region(head, event, name)
            }
            Activity::Counter(_) | Activity::Sample(_) | Activity::Gauge(_) => Ok(()),
        }
    }

    /// Writes the counters of the kernel whose event is the next, and gives that event's `extdata`.
    fn join_counters(&mut self, event: &Event, kernel: &Kernel) -> Result<Cell, ScanError> {
        let mut quantities = Vec::new();
        if let Some(table) = self.launch_counters {
            // Counters that are events are numbered as their names are.
            let first_number = self.process.strings.iter().len();
            for (column, value) in table.of(kernel.dispatch)? {
                let name = table.names[column].as_str();
                if QUANTITIES.contains(&name) {
                    quantities.push((name, value));
                } else {
                    let id =
                        self.ids.counter(first_number + column, name, kernel.placement.agent)?;
                    self.counters.push(cells![self.last_event + 1, id, Cell::Real(value)])?;
                }
            }
        }
        Ok(self.kernel_extras.of(event, kernel, quantities.into_iter(), &mut self.ids)?)
    }

    fn region(&mut self, head: Head, event: &Event, name: u64) -> Result<(), ScanError> {
        if event.start_ns == event.end_ns {
            let track = self.ids.track(event.thread, name)?;
            return Ok(self.samples.push(cells![track, event.start_ns, self.last_event])?);
        }
        Ok(self.regions.push(head.into_iter().chain(cells![name]))?)
    }

    fn kernel(&mut self, head: Head, kernel: &Kernel) -> Result<(), ScanError> {
        let at = &kernel.placement;
        self.ids.placement(at)?;
        if let Some(events) = &mut self.dispatch_events {
            events.insert(kernel.dispatch, self.last_event);
        }
        let agent = self.ids.agent(at.agent, AgentKind::Gpu)?;
        let label = match kernel.label {
            Some(label) => self.ids.string(label)?,
            None => self.ids.text("")?,
        };
        let (executable, ordinal) = GraphNode::numbers(at.graph);
        let (grid, workgroup) = kernel.shape.map(|at| (at.grid, at.workgroup)).unwrap_or_default();
        let ids =
            cells![agent, kernel.symbol.index() as u64 + 1, kernel.dispatch, at.queue, at.stream];
        let row =
            head.into_iter().chain(ids).chain(cells![kernel.scratch_bytes, kernel.shared_bytes]);
        let row = row.chain(workgroup.map(Cell::from)).chain(grid.map(Cell::from));
        Ok(self.kernels.push(row.chain(cells![executable, ordinal, label]))?)
    }

    fn transfer(&mut self, head: Head, transfer: &Transfer) -> Result<(), ScanError> {
        let at = &transfer.placement;
        let direction = transfer.direction;
        self.ids.placement(at)?;
        let cpu_if = |host| {
            if host || direction == Direction::HostToHost { AgentKind::Cpu } else { AgentKind::Gpu }
        };
        let to =
            self.ids.agent(transfer.destination, cpu_if(direction == Direction::DeviceToHost))?;
        let from = self.ids.agent(transfer.source, cpu_if(direction == Direction::HostToDevice))?;
        let name = self.ids.text(DIRECTIONS.text(direction))?;
        let no_label = self.ids.text("")?;
        let (executable, ordinal) = GraphNode::numbers(at.graph);
        let memory = transfer.host_memory.map(|memory| HOST_MEMORIES.text(memory));
        let (size, extras) = size_and_extras(transfer.bytes, memory);
        let row = cells![
            name, to, from, size, at.queue, at.stream, executable, ordinal, no_label, extras
        ];
        Ok(self.copies.push(head.into_iter().chain(row))?)
    }

    fn allocation(&mut self, head: Head, allocation: &Allocation) -> Result<(), ScanError> {
        let agent = allocation.agent.map(|id| self.ids.agent(id, AgentKind::Gpu)).transpose()?;
        let kind = ALLOCATION_TYPES.text(allocation.kind);
        let level = LEVELS.text(allocation.level);
        let (size, extras) = size_and_extras(allocation.bytes, None);
        let row = cells![agent, kind, level, allocation.address, size, extras];
        Ok(self.allocations.push(head.into_iter().chain(row))?)
    }

    fn launch(&mut self, head: Head, launch: &GraphLaunch) -> Result<(), ScanError> {
        let agent = launch.agent.map(|id| self.ids.agent(id, AgentKind::Gpu)).transpose()?;
        let row = cells![agent, launch.executable.map_or(0, u64::from), launch.kernels];
        Ok(self.launches.push(head.into_iter().chain(row))?)
    }

    fn add_counter(&mut self, event: &Event) -> Result<(), ScanError> {
        let (Activity::Counter(counter), Some(events)) = (&event.activity, &self.dispatch_events)
        else {
            return Ok(());
        };
        let kernel_event = events.get(&counter.kernel.dispatch).copied();
        let agent = counter.kernel.placement.agent;
        self.ids.agent(agent, AgentKind::Gpu)?;
        let id =
            self.ids.counter(counter.name.index(), &self.process.strings[counter.name], agent)?;
        Ok(self.counters.push(cells![kernel_event, id, Cell::Real(counter.value)])?)
    }

    fn finish(self) -> rusqlite::Result<()> {
        let Self {
            events, regions, samples, kernels, copies, allocations, launches, counters, ..
        } = self;
        for mut rows in [events, regions, samples, kernels, copies, allocations, launches, counters]
        {
            rows.flush()?;
        }
        self.ids.finish()
    }
}

/// The thread, start, end and event, with which the row of every timed thing begins.
type Head = [Cell; 4];

/// The `size` of a row cannot be NULL, so its `extdata` says when it is not known.
fn size_and_extras(bytes: Option<u64>, host_memory: Option<&str>) -> (u64, String) {
    let mut extras = json!({});
    if bytes.is_none() {
        extras["size_unknown"] = true.into();
    }
    if let Some(memory) = host_memory {
        extras["host_memory"] = memory.into();
    }
    (bytes.unwrap_or(0), extras.to_string())
}
