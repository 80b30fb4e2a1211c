//! The timeline of one process of a profile, with a kernel for every row of the counter table.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use gable_model::timeline::{
    Activity, Agent, AgentId, AgentKind, Event, EventVisitor, Identity, Kernel, Placement, Process,
    Shape, Source, StringId, Symbol, SymbolId,
};
use gable_model::{Device, ScanError, Vendor, Warning};

use super::rows::TableRow;

/// One process of a profile.
pub struct ProfiledProcess {
    pub identity: Identity,
    /// What the run for times recorded of it.
    pub recorded: Option<Box<dyn Source>>,
    /// Its rows of the table, in order of launch number.
    pub rows: Arc<[TableRow]>,
    pub device: Option<Arc<Device>>,
    /// What the manifest says went wrong with the program.
    pub failure: Option<String>,
    pub warnings: Vec<Warning>,
}

/// The place among `rows`, which are in order, of the launch with this number.
pub fn find(rows: &[TableRow], dispatch: u64) -> Option<usize> {
    rows.binary_search_by_key(&dispatch, |row| row.launch.dispatch).ok()
}

impl Source for ProfiledProcess {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn scan(&self, visit: EventVisitor<'_>) -> Result<Process, ScanError> {
        let mut is_recorded = vec![false; self.rows.len()];
        let mut calls = LaunchCalls::default();
        let mut visit_recorded = |process: &Process, event: &Event| {
            if self.rows.is_empty() {
                return visit(process, event);
            }
            calls.note(process, event);
            let mut event = *event;
            if let Activity::Kernel(kernel) = &event.activity
                && let Some(place) = find(&self.rows, kernel.dispatch)
            {
                is_recorded[place] = true;
                // A launch has one duration, which is the one that its counters are divided by.
                if let duration_ns @ 1.. = self.rows[place].duration_ns {
                    event.end_ns = event.start_ns.saturating_add(duration_ns).min(i64::MAX as u64);
                }
            }
            visit(process, &event)
        };
        let recorded = self.recorded.as_ref().map(|source| source.scan(&mut visit_recorded));
        let mut process = recorded.transpose()?.unwrap_or_default();
        process.identity = self.identity.clone();
        process.failure = process.failure.or_else(|| self.failure.clone());
        process.warnings.extend_from_slice(&self.warnings);
        let Some(device) = &self.device else { return Ok(process) };

        calls.keep_those_without_kernels();
        let mut kernels =
            Kernels { device, symbols: HashMap::default(), agents: HashMap::default() };
        for (row, _) in self.rows.iter().zip(is_recorded).filter(|(_, is_recorded)| !is_recorded) {
            let is_launched = device.vendor != Vendor::Cpu && row.duration_ns > 0;
            let event = Event {
                start_ns: row.start_ns,
                end_ns: row.start_ns + row.duration_ns,
                // Regions are found by thread and time, and a row without a time is in none.
                thread: if row.duration_ns > 0 { row.thread } else { 0 },
                correlation: if is_launched { calls.correlation_of(row) } else { 0 },
                activity: Activity::Kernel(kernels.of(row, &mut process)),
            };
            process.end_ns = process.end_ns.map(|end_ns| end_ns.max(event.end_ns));
            visit(&process, &event)?;
        }
        Ok(process)
    }
}

/// The calls that launched kernels. A launch that was counted in place of being timed has its call
/// in the timeline, and takes its place among the regions from that.
#[derive(Default)]
struct LaunchCalls {
    calls: Vec<LaunchCall>,
    is_launch: HashMap<StringId, bool>,
    with_kernels: HashSet<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct LaunchCall {
    thread: u32,
    start_ns: u64,
    correlation: u64,
}

impl LaunchCalls {
    fn note(&mut self, process: &Process, event: &Event) {
        let Event { thread, start_ns, correlation, .. } = *event;
        match event.activity {
            _ if correlation == 0 => {}
            Activity::Kernel(_) => _ = self.with_kernels.insert(correlation),
            Activity::Call(call) => {
                let is_launch = || process.strings[call.name].contains("Launch");
                if *self.is_launch.entry(call.name).or_insert_with(is_launch) {
                    self.calls.push(LaunchCall { thread, start_ns, correlation });
                }
            }
            _ => {}
        }
    }

    fn keep_those_without_kernels(&mut self) {
        self.calls.retain(|call| !self.with_kernels.contains(&call.correlation));
        self.calls.sort_unstable();
    }

    /// That of the last call which the row's thread began before it; 0 if there is none.
    fn correlation_of(&self, row: &TableRow) -> u64 {
        let is_earlier =
            |call: &LaunchCall| (call.thread, call.start_ns) <= (row.thread, row.start_ns);
        let last = self.calls[..self.calls.partition_point(is_earlier)].last();
        last.filter(|call| call.thread == row.thread).map_or(0, |call| call.correlation)
    }
}

/// Makes kernels of rows, and gives the process their symbols and agents.
struct Kernels<'a> {
    device: &'a Device,
    symbols: HashMap<Symbol, SymbolId>,
    /// By the table's number of the GPU.
    agents: HashMap<u64, AgentId>,
}

impl Kernels<'_> {
    fn of(&mut self, row: &TableRow, process: &mut Process) -> Kernel {
        let sizes = &row.sizes;
        let symbol = Symbol {
            vector_registers: sizes.vector_registers,
            accumulation_registers: sizes.accumulation_registers,
            scalar_registers: sizes.scalar_registers,
            ..Symbol::named(process.strings.intern(&row.kernel))
        };
        let agent = self.agents.entry(row.gpu);
        let agent = *agent.or_insert_with(|| agent_of(self.device, row.gpu, process));
        let shape = sizes.grid.zip(sizes.workgroup);
        Kernel {
            symbol: *self.symbols.entry(symbol).or_insert_with(|| process.add_symbol(symbol)),
            label: None,
            placement: Placement { agent, queue: 0, stream: 0, graph: None },
            dispatch: row.launch.dispatch,
            context: None,
            calls: row.calls,
            shape: shape.and_then(|(grid, workgroup)| Shape::new([grid, 1, 1], [workgroup, 1, 1])),
            shared_bytes: sizes.shared_bytes,
            scratch_bytes: sizes.scratch_bytes,
        }
    }
}

/// The agent that the table calls `gpu`, which is described if the process does not know it.
fn agent_of(device: &Device, gpu: u64, process: &mut Process) -> AgentId {
    let (kind, vendor) = match device.vendor {
        Vendor::Cpu => (AgentKind::Cpu, ""),
        Vendor::Amd => (AgentKind::Gpu, "AMD"),
        Vendor::Nvidia => (AgentKind::Gpu, "NVIDIA"),
    };
    let index_in_kind = u32::try_from(gpu).unwrap_or(u32::MAX);
    let agents = &mut process.agents;
    let known = agents.iter().find(|(_, at)| at.kind == kind && at.index_in_kind == index_in_kind);
    let id = known.map(|(id, _)| *id).unwrap_or_else(|| {
        let mut ids = (index_in_kind..=u32::MAX).map(AgentId);
        ids.find(|id| !agents.contains_key(id)).unwrap_or(AgentId(index_in_kind))
    });
    let new = Agent { kind, node: id.0, index_in_kind, vendor: vendor.into(), ..Agent::default() };
    let agent = agents.entry(id).or_insert(new);
    if agent.product.is_empty() {
        agent.name.clone_from(&device.arch);
        agent.product.clone_from(&device.model);
    }
    id
}
