//! Turns the rows of a rocpd database into events, through the tables that they refer to.

use std::borrow::Cow;

use foldhash::HashMap;
use gable_model::ScanError;
use gable_model::timeline::{
    Activity, Agent, AgentId, Allocation, Api, Call, Counter, Direction, Event, GraphLaunch,
    GraphNode, Kernel, OriginId, Placement, Process, Region, RegionKind, Shape, StringId, Symbol,
    SymbolId, Transfer,
};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Row};
use serde::Deserialize;

use super::kernel_extras::{CALLS_PREFIX, COLLECTIVE_PREFIX, CollectiveRecord};
use super::origins::OriginRecord;
use super::schema::{ALLOCATION_TYPES, LEVELS, table};
use crate::trace::error::checked_times;
use crate::trace::json::AgentRecord;
use crate::trace::vocabulary::{
    AGENT_KINDS, DIRECTIONS, HOST_MEMORIES, HostDomain, MARKER_OPERATIONS,
};

/// The column after the start, end, thread and correlation id with which every row begins.
const FIRST: usize = 4;

/// The keys of `extdata` that are read.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ExtraData<'a> {
    #[serde(borrow)]
    message: Option<Message<'a>>,
    size_unknown: bool,
    bytes: Option<u64>,
    peer: Option<u32>,
    collective: Option<CollectiveRecord>,
    calls: u64,
    weight: u64,
    host_memory: &'a str,
}

/// Text that is copied only if it has escapes.
#[derive(Deserialize)]
struct Message<'a>(#[serde(borrow)] Cow<'a, str>);

/// Most of a file is read through this, and `Row::get` takes twice as long to find a whole number.
#[inline]
fn number(row: &Row<'_>, column: usize) -> rusqlite::Result<Option<u64>> {
    match row.get_ref(column)? {
        ValueRef::Integer(number) => Ok(Some(number.cast_unsigned())),
        ValueRef::Null => Ok(None),
        _ => row.get(column).map(|number: i64| Some(number.cast_unsigned())),
    }
}

/// A number for which 0 stands for none.
fn id(row: &Row<'_>, column: usize) -> rusqlite::Result<u64> {
    Ok(number(row, column)?.unwrap_or(0))
}

fn text<'a>(row: &'a Row<'_>, column: usize) -> rusqlite::Result<Cow<'a, str>> {
    Ok(String::from_utf8_lossy(row.get_ref(column)?.as_bytes().unwrap_or_default()))
}

fn extra_data<'a>(row: &'a Row<'_>, column: usize) -> rusqlite::Result<ExtraData<'a>> {
    let json = row.get_ref(column)?.as_bytes().unwrap_or_default();
    Ok(serde_json::from_slice(json).unwrap_or_default())
}

/// How many calls a kernel stands for, and whether as an example of them.
fn calls(row: &Row<'_>, column: usize) -> rusqlite::Result<(u64, bool)> {
    let json = row.get_ref(column)?.as_bytes().unwrap_or_default();
    let is_stated = json.starts_with(CALLS_PREFIX.as_bytes());
    let stated = is_stated.then(|| extra_data(row, column)).transpose()?;
    Ok(stated.map_or((1, false), |stated| (stated.calls, stated.weight > 1)))
}

/// Each map is by the id of a row.
#[derive(Default)]
pub struct Decoder {
    pub process: Process,
    strings: HashMap<u64, StringId>,
    threads: HashMap<u64, u32>,
    agents: HashMap<u64, AgentId>,
    symbols: HashMap<u64, (Symbol, Option<SymbolId>)>,
    domains: HashMap<u64, HostDomain>,
    /// By their JSON.
    origins: HashMap<Box<[u8]>, OriginId>,
}

impl Decoder {
    pub fn new(process: Process) -> Self {
        Self { process, ..Self::default() }
    }

    /// Reads as much as it can of each table, and returns the first failure.
    pub fn read_tables(
        &mut self,
        database: &Connection,
        suffix: &str,
        process_row: i64,
    ) -> rusqlite::Result<()> {
        type Add = fn(&mut Decoder, u64, &Row<'_>) -> rusqlite::Result<()>;
        let agent = "type, absolute_index, logical_index, type_index, name, vendor_name, \
                     product_name, model_name, extdata";
        let symbol = "display_name, kernel_name, arch_vgpr_count, accum_vgpr_count, sgpr_count";
        let own = format!("WHERE pid = {process_row}");
        let tables: [(_, _, _, Add); 4] = [
            ("string", "string", "", Self::add_string),
            ("info_thread", "tid, name", &own, Self::add_thread),
            ("info_agent", agent, "", Self::add_agent),
            ("info_kernel_symbol", symbol, "", Self::add_symbol),
        ];
        let outcomes = tables.map(|(name, columns, condition, add)| {
            let sql = format!("SELECT id, {columns} FROM {} {condition}", table(name, suffix));
            database.prepare(&sql)?.query_map([], |row| add(self, id(row, 0)?, row))?.collect()
        });
        outcomes.into_iter().collect()
    }

    fn add_string(&mut self, key: u64, row: &Row<'_>) -> rusqlite::Result<()> {
        self.strings.insert(key, self.process.strings.intern(&text(row, 1)?));
        Ok(())
    }

    fn add_thread(&mut self, key: u64, row: &Row<'_>) -> rusqlite::Result<()> {
        let tid = row.get(1)?;
        let name = text(row, 2)?;
        self.threads.insert(key, tid);
        if !name.is_empty() {
            self.process.thread_names.insert(tid, name.into());
        }
        Ok(())
    }

    fn add_agent(&mut self, key: u64, row: &Row<'_>) -> rusqlite::Result<()> {
        let node = row.get::<_, Option<u32>>(2)?.unwrap_or(key as u32);
        let agent_id = AgentId(row.get::<_, Option<u32>>(3)?.unwrap_or(node));
        self.agents.insert(key, agent_id);
        // A row with no more than a number is there only for others to refer to.
        let Some(index_in_kind) = row.get(4)? else { return Ok(()) };
        let record: AgentRecord = serde_json::from_str(&text(row, 9)?).unwrap_or_default();
        let agent = Agent {
            kind: AGENT_KINDS.parse(&text(row, 1)?).unwrap_or_default(),
            node,
            index_in_kind,
            name: text(row, 5)?.into(),
            vendor: text(row, 6)?.into(),
            product: text(row, 7)?.into(),
            model: text(row, 8)?.into(),
            properties: record.into_agent().1.properties,
        };
        self.process.agents.insert(agent_id, agent);
        Ok(())
    }

    fn add_symbol(&mut self, key: u64, row: &Row<'_>) -> rusqlite::Result<()> {
        let shown = text(row, 1)?;
        let mangled = text(row, 2)?;
        let symbol = Symbol {
            name: self.process.strings.intern(if shown.is_empty() { &mangled } else { &shown }),
            mangled_name: self.process.strings.intern(&mangled),
            vector_registers: row.get(3)?,
            accumulation_registers: row.get(4)?,
            scalar_registers: row.get(5)?,
        };
        self.symbols.insert(key, (symbol, None));
        Ok(())
    }

    pub fn event(&self, row: &Row<'_>, activity: Activity) -> Result<Event, ScanError> {
        let (start_ns, end_ns) = checked_times(id(row, 0)?, id(row, 1)?)?;
        let thread = id(row, 2)?;
        let thread = self.threads.get(&thread).copied().unwrap_or(thread as u32);
        Ok(Event { start_ns, end_ns, thread, correlation: id(row, 3)?, activity })
    }

    fn string(&self, row: &Row<'_>, column: usize) -> Result<StringId, ScanError> {
        let key = id(row, column)?;
        Ok(*self.strings.get(&key).ok_or_else(|| format!("there is no string {key}"))?)
    }

    fn agent(&self, row: &Row<'_>, column: usize) -> rusqlite::Result<Option<AgentId>> {
        let agent = |key| self.agents.get(&key).copied().unwrap_or(AgentId(key as u32));
        Ok(number(row, column)?.map(agent))
    }

    fn placement(row: &Row<'_>, agent: AgentId) -> rusqlite::Result<Placement> {
        let graph = GraphNode::new(id(row, FIRST + 2)?, id(row, FIRST + 3)?);
        Ok(Placement { agent, queue: id(row, FIRST)?, stream: id(row, FIRST + 1)?, graph })
    }

    fn dispatch(&mut self, row: &Row<'_>) -> Result<Kernel, ScanError> {
        let key = id(row, FIRST + 5)?;
        let symbol = self.symbols.get_mut(&key);
        let (symbol, added) = symbol.ok_or_else(|| format!("there is no kernel {key}"))?;
        let symbol = *added.get_or_insert_with(|| self.process.add_symbol(*symbol));
        let label = number(row, FIRST + 6)?.and_then(|key| self.strings.get(&key).copied());
        let grid = [id(row, FIRST + 10)?, id(row, FIRST + 11)?, id(row, FIRST + 12)?];
        let workgroup = [row.get(FIRST + 13)?, row.get(FIRST + 14)?, row.get(FIRST + 15)?];
        let (calls, is_example) = calls(row, FIRST + 16)?;
        Ok(Kernel {
            context: None,
            calls,
            is_example,
            symbol,
            label: label.filter(|&label| !self.process.strings[label].is_empty()),
            placement: Self::placement(row, self.agent(row, FIRST + 4)?.unwrap_or(AgentId(0)))?,
            dispatch: id(row, FIRST + 7)?,
            shape: Shape::new(grid, workgroup),
            shared_bytes: row.get(FIRST + 8)?,
            scratch_bytes: row.get(FIRST + 9)?,
        })
    }

    pub fn kernel(&mut self, row: &Row<'_>) -> Result<Activity, ScanError> {
        let json = row.get_ref(FIRST + 16)?.as_bytes().unwrap_or_default();
        if json.starts_with(COLLECTIVE_PREFIX.as_bytes())
            && let Some(record) = extra_data(row, FIRST + 16)?.collective
        {
            record.add_to(id(row, FIRST - 1)?, &mut self.process);
        }
        self.dispatch(row).map(Activity::Kernel)
    }

    pub fn counter(&mut self, row: &Row<'_>) -> Result<Activity, ScanError> {
        let kernel = self.dispatch(row)?;
        let value = row.get(FIRST + 18)?;
        let name = self.process.strings.intern(&text(row, FIRST + 17)?);
        Ok(Activity::Counter(Counter { kernel, name, value }))
    }

    pub fn transfer(&mut self, row: &Row<'_>) -> Result<Activity, ScanError> {
        let name = &self.process.strings[self.string(row, FIRST + 4)?];
        let direction = DIRECTIONS.parse(name).unwrap_or(Direction::Unknown);
        let source = self.agent(row, FIRST + 5)?.unwrap_or(AgentId(0));
        let destination = self.agent(row, FIRST + 6)?.unwrap_or(AgentId(0));
        let extras = extra_data(row, FIRST + 8)?;
        Ok(Activity::Transfer(Transfer {
            direction,
            placement: Self::placement(row, direction.device(source, destination))?,
            source,
            destination,
            bytes: number(row, FIRST + 7)?.filter(|_| !extras.size_unknown),
            host_memory: HOST_MEMORIES.parse(extras.host_memory),
        }))
    }

    pub fn allocation(&mut self, row: &Row<'_>) -> Result<Activity, ScanError> {
        let size_unknown = extra_data(row, FIRST + 5)?.size_unknown;
        Ok(Activity::Allocation(Allocation {
            kind: ALLOCATION_TYPES.parse(&text(row, FIRST)?).ok_or("an allocation has no type")?,
            level: LEVELS.parse(&text(row, FIRST + 1)?).ok_or("an allocation has no level")?,
            agent: self.agent(row, FIRST + 2)?,
            address: number(row, FIRST + 3)?,
            bytes: number(row, FIRST + 4)?.filter(|_| !size_unknown),
        }))
    }

    pub fn graph_launch(&mut self, row: &Row<'_>) -> Result<Activity, ScanError> {
        Ok(Activity::GraphLaunch(GraphLaunch {
            executable: id(row, FIRST)?.try_into().ok(),
            agent: self.agent(row, FIRST + 1)?,
            kernels: id(row, FIRST + 2)?,
        }))
    }

    pub fn call_or_region(&mut self, row: &Row<'_>) -> Result<Activity, ScanError> {
        let category = self.string(row, FIRST)?;
        let mut name = self.string(row, FIRST + 1)?;
        let strings = &mut self.process.strings;
        let parse = || HostDomain::parse(&String::from(&strings[category]), strings);
        let domain = *self.domains.entry(id(row, FIRST)?).or_insert_with(parse);
        let mut marker = None;
        if let HostDomain::Regions(RegionKind::NestedRange) = domain {
            marker = MARKER_OPERATIONS.parse(&strings[name]);
            if let Some(Message(message)) = extra_data(row, FIRST + 2)?.message {
                name = strings.intern(&message);
            }
        }
        if let HostDomain::Regions(kind) = domain
            && kind.origin().is_some()
        {
            let json = row.get_ref(FIRST + 2)?.as_bytes().unwrap_or_default();
            if !self.origins.contains_key(json) {
                let record: OriginRecord<'_> = serde_json::from_slice(json).unwrap_or_default();
                self.origins.insert(json.into(), record.add_to(&mut self.process));
            }
            return Ok(Activity::Region(Region {
                kind: kind.with_origin(self.origins[json]),
                name,
            }));
        }
        if let HostDomain::Calls(api @ Api::Mpi) = domain {
            let ExtraData { bytes, peer, .. } = extra_data(row, FIRST + 2)?;
            return Ok(Activity::Call(Call { api, name, bytes, peer }));
        }
        Ok(domain.activity(name, marker, id(row, 0)? == id(row, 1)?))
    }
}
