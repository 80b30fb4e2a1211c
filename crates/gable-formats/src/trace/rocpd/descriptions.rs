//! Writes the rows that events refer to: the process, and its threads, agents, streams and names.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use gable_model::ScanError;
use gable_model::timeline::{Agent, AgentId, AgentKind, Placement, Process, StringId};
use serde_json::json;

use super::rows::{Cell, Rows, TableSet, cells};
use crate::trace::json::{AgentRecord, Extras, SymbolRecord};
use crate::trace::vocabulary::AGENT_KINDS;

/// How many strings are written as soon as they are met.
const PROMPT_STRINGS: u64 = 1000;

/// Gives the id of the row for each thing, and writes that row the first time.
pub struct Descriptions<'a> {
    tables: TableSet<'a>,
    process: &'a Process,
    string_rows: Rows<'a>,
    strings: HashMap<Cow<'a, str>, u64>,
    /// The same for the strings of the process, which are often too long to hash each time.
    interned: HashMap<StringId, u64>,
    /// The tables and ids of the other rows written.
    written: HashSet<(&'static str, u64)>,
    tracks: HashMap<(u32, u64), u64>,
}

impl<'a> Descriptions<'a> {
    pub fn begin(tables: TableSet<'a>, process: &'a Process) -> Result<Self, ScanError> {
        let identity = &process.identity;
        let host = identity.hostname.as_str();
        tables.insert("info_node", "id=0 hash=0 machine_id hostname", cells![host, host])?;
        let command = shlex::Quoter::new()
            .allow_nul(true)
            .join(identity.command.iter().map(String::as_str))?;
        let start_ns = process.start_ns;
        let end_ns = process.end_ns;
        let extras = json!({"gable": Extras::of(process)}).to_string();
        tables.insert(
            "info_process",
            "id nid ppid pid init fini start end command extdata",
            cells![
                identity.pid,
                identity.parent_pid,
                start_ns,
                end_ns,
                start_ns,
                end_ns,
                command,
                extras
            ],
        )?;
        let mut descriptions = Self {
            tables,
            process,
            string_rows: tables.rows("string", "id string"),
            strings: HashMap::default(),
            interned: HashMap::default(),
            written: HashSet::default(),
            tracks: HashMap::default(),
        };
        for &id in process.agents.keys() {
            descriptions.agent(id, AgentKind::Gpu)?;
        }
        for &id in process.thread_names.keys() {
            descriptions.thread(id)?;
        }
        descriptions.queue_and_stream(0, 0)?;
        descriptions.symbols()?;
        Ok(descriptions)
    }

    fn symbols(&mut self) -> Result<(), ScanError> {
        let strings = &self.process.strings;
        if !self.process.symbols.is_empty() {
            self.tables.insert("info_code_object", "id=1 nid pid", [])?;
        }
        let mut rows = self.tables.rows(
            "info_kernel_symbol",
            "id nid pid code_object_id=1 kernel_name display_name sgpr_count arch_vgpr_count \
             accum_vgpr_count extdata",
        );
        for (id, symbol) in (1..).zip(&self.process.symbols) {
            rows.push(cells![
                id,
                &strings[symbol.mangled_name],
                &strings[symbol.name],
                symbol.scalar_registers,
                symbol.vector_registers,
                symbol.accumulation_registers,
                serde_json::to_string(&SymbolRecord::of(id, symbol, strings))?,
            ])?;
        }
        Ok(rows.flush()?)
    }

    pub fn text(&mut self, text: impl Into<Cow<'a, str>>) -> rusqlite::Result<u64> {
        let text = text.into();
        if let Some(&id) = self.strings.get(&text) {
            return Ok(id);
        }
        let id = self.strings.len() as u64 + 1;
        self.string_rows.push(cells![id, &*text])?;
        self.strings.insert(text, id);
        // Were the file cut, its first names would otherwise be among the last pages.
        if id <= PROMPT_STRINGS {
            self.string_rows.flush()?;
        }
        Ok(id)
    }

    pub fn string(&mut self, string: StringId) -> rusqlite::Result<u64> {
        if let Some(&id) = self.interned.get(&string) {
            return Ok(id);
        }
        let id = self.text(&self.process.strings[string])?;
        self.interned.insert(string, id);
        Ok(id)
    }

    pub fn thread(&mut self, tid: u32) -> rusqlite::Result<u32> {
        if self.written.insert(("info_thread", tid.into())) {
            let name = self.process.thread_names.get(&tid).map(String::as_str);
            let row = cells![tid, self.process.identity.parent_pid, tid, name];
            self.tables.insert("info_thread", "id nid ppid pid tid name", row)?;
        }
        Ok(tid)
    }

    /// The row of an agent. `kind` is for one that the process does not describe.
    pub fn agent(&mut self, id: AgentId, kind: AgentKind) -> Result<u32, ScanError> {
        if self.written.insert(("info_agent", id.0.into())) {
            let unknown = Agent { kind, node: id.0, ..Agent::default() };
            let described = self.process.agents.get(&id);
            let agent = described.unwrap_or(&unknown);
            let text = |text: &str| Cell::from(described.map(|_| text));
            let json = described.map(|_| serde_json::to_string(&AgentRecord::of(id, agent)));
            self.tables.insert(
                "info_agent",
                "id nid pid type absolute_index logical_index type_index name model_name \
                 vendor_name product_name user_name extdata",
                cells![
                    id.0,
                    AGENT_KINDS.text(agent.kind),
                    agent.node,
                    id.0,
                    described.map(|agent| agent.index_in_kind),
                    text(&agent.name),
                    text(&agent.model),
                    text(&agent.vendor),
                    text(&agent.product),
                    text(&agent.product),
                    json.transpose()?.unwrap_or_else(|| "{}".to_owned()),
                ],
            )?;
        }
        Ok(id.0)
    }

    pub fn placement(&mut self, placement: &Placement) -> rusqlite::Result<()> {
        self.queue_and_stream(placement.queue, placement.stream)
    }

    fn queue_and_stream(&mut self, queue: u64, stream: u64) -> rusqlite::Result<()> {
        for (table, what, id) in [("info_queue", "Queue", queue), ("info_stream", "Stream", stream)]
        {
            if self.written.insert((table, id)) {
                let name = if id == 0 { format!("Default {what}") } else { format!("{what} {id}") };
                self.tables.insert(table, "id nid pid name", cells![id, name])?;
            }
        }
        Ok(())
    }

    /// The track of the instants of one name on one thread.
    pub fn track(&mut self, tid: u32, name: u64) -> rusqlite::Result<u64> {
        let next = self.tracks.len() as u64 + 1;
        let id = *self.tracks.entry((tid, name)).or_insert(next);
        if id == next {
            self.tables.insert("track", "id nid pid tid name_id", cells![id, tid, name])?;
        }
        Ok(id)
    }

    /// The row of a counter of an agent. `number` tells it from the agent's other counters.
    pub fn counter(&mut self, number: usize, name: &str, agent: AgentId) -> rusqlite::Result<u64> {
        let id = u64::from(agent.0) << 32 | number as u64;
        if self.written.insert(("info_pmc", id)) {
            let kind = self.process.agents.get(&agent).map_or(AgentKind::Gpu, |agent| agent.kind);
            let columns = "id nid pid agent_id target_arch name symbol value_type='ABS'";
            let row = cells![id, agent.0, AGENT_KINDS.text(kind), name, name];
            self.tables.insert("info_pmc", columns, row)?;
        }
        Ok(id)
    }

    pub fn finish(mut self) -> rusqlite::Result<()> {
        self.string_rows.flush()
    }
}
