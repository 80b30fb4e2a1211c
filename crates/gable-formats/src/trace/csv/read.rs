//! Reads the rows of rocprofv3's CSV files, and of rocprof v1's `results.csv`.

use std::ops::ControlFlow;

use foldhash::HashMap;
use gable_model::ScanError;
use gable_model::timeline::{
    Activity, Agent, AgentId, AgentKind, Allocation, Counter, Direction, Event, EventVisitor,
    GraphLaunch, GraphNode, Identity, Kernel, Placement, Process, Shape, Source, Symbol, SymbolId,
    Transfer,
};

use super::columns::{Column, Columns, Record};
use super::files::{Content, CsvFile, open_table};
use crate::delimited::{self, integer};
use crate::trace::error::{LeftOut, checked_times, cut_short};
use crate::trace::vocabulary::{
    AGENT_KINDS, AGENT_PROPERTIES, ALLOCATIONS, DIRECTIONS, HOST_MEMORIES, HostDomain,
    parse_address, with_message,
};

/// The CSV files of one process.
pub struct CsvSource {
    pub(super) identity: Identity,
    pub files: Vec<CsvFile>,
}

impl Source for CsvSource {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn scan(&self, visit: EventVisitor<'_>) -> Result<Process, ScanError> {
        let process = Process::new(self.identity.clone());
        let mut reader = Reader { process, symbols: HashMap::default(), kernels: 0 };
        self.files.iter().try_for_each(|file| reader.file(file, visit))?;
        Ok(reader.process)
    }
}

struct Reader {
    process: Process,
    symbols: HashMap<Symbol, SymbolId>,
    /// How many kernels have been read, which numbers them in files that do not.
    kernels: u64,
}

impl Reader {
    fn file(&mut self, file: &CsvFile, visit: EventVisitor<'_>) -> Result<(), ScanError> {
        let (table, columns) =
            open_table(file.share.as_ref().map_or(&file.path, |(_, copy)| copy))?;
        let mut left_out = LeftOut::default();
        let outcome = table.try_for_each_row(|row| {
            let record = columns.record(&row).map_err(|damage| format!("it {damage}"));
            match record.and_then(|record| self.row(file.content, &columns, &record)) {
                Ok(None) => {}
                Ok(Some(event)) => {
                    return visit(&self.process, &event)
                        .map_or_else(ControlFlow::Break, ControlFlow::Continue);
                }
                Err(reason) if file.share.is_some() => left_out.add(|| reason),
                Err(reason) => left_out.add(|| format!("line {}: {reason}", row.line)),
            }
            ControlFlow::Continue(())
        });
        self.process.warnings.extend(left_out.warning(&file.path));
        match outcome {
            Ok(stopped) => return stopped.map_or(Ok(()), Err),
            Err(error) => self.process.warnings.push(cut_short(&file.path, error.problem)),
        }
        Ok(())
    }

    fn row(
        &mut self,
        content: Content,
        columns: &Columns,
        row: &Record<'_>,
    ) -> Result<Option<Event>, String> {
        row.check_named()?;
        let time = |column| row.number(column)?.ok_or_else(|| row.complaint(column, "a time"));
        let times = || checked_times(time(Column::Start)?, time(Column::End)?);
        let activity = match content {
            Content::Agents => return self.agent_description(columns, row).map(|()| None),
            Content::LostRecords => {
                self.process.lost_records = row.id(Column::LostRecords)?;
                return Ok(None);
            }
            Content::Kernels => Activity::Kernel(self.kernel(row)?),
            Content::Copies => Activity::Transfer(self.transfer(row)?),
            Content::Allocations => Activity::Allocation(self.allocation(row)?),
            Content::Counters => Activity::Counter(self.counter(columns, row)?),
            Content::CallsAndRegions => {
                let (start_ns, end_ns) = times()?;
                let strings = &mut self.process.strings;
                let name = strings.intern(&row.text(Column::Function));
                let domain = HostDomain::parse(row.text(Column::Domain).trim(), strings);
                with_message(
                    domain.activity(name, None, start_ns == end_ns),
                    row.number(Column::Bytes)?,
                    row.number(Column::Peer)?,
                )
            }
            Content::GraphLaunches => Activity::GraphLaunch(GraphLaunch {
                executable: row.id::<u64>(Column::Executable)?.try_into().ok(),
                agent: self.agent(row, Column::Agent)?,
                kernels: row.id(Column::KernelCount)?,
            }),
        };
        let (start_ns, end_ns) = times()?;
        let thread = row.id(Column::Thread)?;
        let correlation = row.id(Column::Correlation)?;
        Ok(Some(Event { start_ns, end_ns, thread, correlation, activity }))
    }

    fn agent_description(&mut self, columns: &Columns, row: &Record<'_>) -> Result<(), String> {
        let property = |name: &str| {
            let value = integer(row.fields[columns.header.find(&[name])?])?;
            Some((name.to_ascii_lowercase(), value))
        };
        let node = row.id(Column::NodeId)?;
        let id = AgentId(row.number(Column::LogicalNodeId)?.unwrap_or(node));
        let kind = AGENT_KINDS.parse(row.text(Column::AgentType).trim()).unwrap_or_default();
        let agents = &mut self.process.agents;
        let earlier = agents.range(..id).rev().find(|(_, agent)| agent.kind == kind);
        let agent = Agent {
            kind,
            node,
            index_in_kind: earlier.map_or(0, |(_, agent)| agent.index_in_kind + 1),
            name: row.text(Column::Name).into(),
            vendor: row.text(Column::Vendor).into(),
            product: row.text(Column::Product).into(),
            model: row.text(Column::Model).into(),
            properties: AGENT_PROPERTIES.split(',').filter_map(property).collect(),
        };
        agents.insert(id, agent);
        Ok(())
    }

    /// An agent written `2`, `Agent 2` or `GPU 0`.
    fn agent(&self, row: &Record<'_>, column: Column) -> Result<Option<AgentId>, String> {
        let text = row.text(column);
        // `rocpd convert` writes a lone quote where there is no agent.
        let text = text.trim_matches([' ', '"']);
        if text.is_empty() {
            return Ok(None);
        }
        let (word, number) = text.rsplit_once(char::is_whitespace).unwrap_or(("", text));
        let number = integer(number.as_bytes()).and_then(|number| u32::try_from(number).ok());
        let number = number.ok_or_else(|| row.complaint(column, "an agent"))?;
        let Some(kind) = AGENT_KINDS.parse(word.trim()) else { return Ok(Some(AgentId(number))) };
        let mut agents = self.process.agents.iter();
        let described =
            agents.find(|(_, agent)| (agent.kind, agent.index_in_kind) == (kind, number));
        let after_one_cpu = AgentId(number.saturating_add((kind == AgentKind::Gpu).into()));
        Ok(Some(described.map_or(after_one_cpu, |(id, _)| *id)))
    }

    fn placement(row: &Record<'_>, agent: AgentId) -> Result<Placement, String> {
        let graph = GraphNode::new(row.id(Column::Executable)?, row.id(Column::Node)?);
        Ok(Placement {
            agent,
            queue: row.id(Column::Queue)?,
            stream: row.id(Column::Stream)?,
            graph,
        })
    }

    fn kernel(&mut self, row: &Record<'_>) -> Result<Kernel, String> {
        use Column::*;
        let symbol = Symbol {
            vector_registers: row.number(VectorRegisters)?,
            accumulation_registers: row.number(AccumulationRegisters)?,
            scalar_registers: row.number(ScalarRegisters)?,
            ..Symbol::named(self.process.strings.intern(&row.text(KernelName)))
        };
        let grid =
            [row.id(GridX)?, row.number(GridY)?.unwrap_or(1), row.number(GridZ)?.unwrap_or(1)];
        let side = |column| Ok::<_, String>(row.number(column)?.unwrap_or(1));
        let workgroup = [row.id(WorkgroupX)?, side(WorkgroupY)?, side(WorkgroupZ)?];
        self.kernels += 1;
        Ok(Kernel {
            context: None,
            calls: 1,
            is_example: false,
            symbol: *self.symbols.entry(symbol).or_insert_with(|| self.process.add_symbol(symbol)),
            label: None,
            placement: Self::placement(row, self.agent(row, Agent)?.unwrap_or(AgentId(0)))?,
            dispatch: row.number(Dispatch)?.unwrap_or(self.kernels),
            shape: Shape::new(grid, workgroup),
            shared_bytes: row.number(Shared)?,
            scratch_bytes: row.number(Scratch)?,
        })
    }

    fn counter(&mut self, columns: &Columns, row: &Record<'_>) -> Result<Counter, String> {
        let value = delimited::number(row.field(Column::CounterValue), columns.header.delimiter);
        Ok(Counter {
            kernel: self.kernel(row)?,
            name: self.process.strings.intern(row.text(Column::CounterName).trim()),
            value: value.ok_or_else(|| row.complaint(Column::CounterValue, "a number"))?,
        })
    }

    fn transfer(&self, row: &Record<'_>) -> Result<Transfer, String> {
        let direction = DIRECTIONS.parse(row.text(Column::Direction).trim());
        let direction = direction.unwrap_or(Direction::Unknown);
        let source = self.agent(row, Column::Source)?.unwrap_or(AgentId(0));
        let destination = self.agent(row, Column::Destination)?.unwrap_or(AgentId(0));
        Ok(Transfer {
            direction,
            placement: Self::placement(row, direction.device(source, destination))?,
            source,
            destination,
            bytes: row.number(Column::Bytes)?,
            host_memory: HOST_MEMORIES.parse(row.text(Column::HostMemory).trim()),
        })
    }

    fn allocation(&self, row: &Record<'_>) -> Result<Allocation, String> {
        let operation = ALLOCATIONS.parse(row.text(Column::Operation).trim());
        let (kind, level) =
            operation.ok_or_else(|| row.complaint(Column::Operation, "an allocation"))?;
        Ok(Allocation {
            kind,
            level,
            agent: self.agent(row, Column::Agent)?,
            address: parse_address(&row.text(Column::Address)),
            bytes: row.number(Column::Bytes)?,
        })
    }
}
