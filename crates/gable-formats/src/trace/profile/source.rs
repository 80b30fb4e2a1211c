//! The timeline of one process of a profile, with a kernel for every row of the counter table.

use std::sync::Arc;

use foldhash::HashMap;
use gable_model::timeline::{
    Activity, Agent, AgentId, AgentKind, Event, EventVisitor, Identity, Kernel, Placement, Process,
    Shape, Source, Symbol, SymbolId,
};
use gable_model::{Device, ScanError, Vendor, Warning};

use super::launch_calls::LaunchCalls;
use super::rows::{TableRow, find};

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
    pub was_serialised: bool,
    pub warnings: Vec<Warning>,
}

impl Source for ProfiledProcess {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn scan(&self, visit: EventVisitor<'_>) -> Result<Process, ScanError> {
        let mut is_recorded = vec![false; self.rows.len()];
        let mut calls = LaunchCalls::default();
        let mut first_ns = None;
        let mut visit_recorded = |process: &Process, event: &Event| {
            if self.rows.is_empty() {
                return visit(process, event);
            }
            calls.note(process, event);
            first_ns = Some(event.start_ns.min(first_ns.unwrap_or(u64::MAX)));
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
        process.was_serialised |= self.was_serialised;
        process.warnings.extend_from_slice(&self.warnings);
        let Some(device) = &self.device else { return Ok(process) };

        let is_cpu = device.vendor == Vendor::Cpu;
        let calls = calls.untimed();
        let mut kernels =
            Kernels { device, symbols: HashMap::default(), agents: HashMap::default() };
        for (row, _) in self.rows.iter().zip(is_recorded).filter(|(_, is_recorded)| !is_recorded) {
            // If no row has a time, all start at 0, which is when the machine did.
            let earliest_ns = first_ns.filter(|_| row.duration_ns == 0).unwrap_or(0);
            let start_ns = row.start_ns.max(earliest_ns);
            let event = Event {
                start_ns,
                end_ns: start_ns + row.duration_ns,
                // A CPU's regions are found by thread and time, and a row without a time is in none.
                thread: if is_cpu && row.duration_ns == 0 { 0 } else { row.thread },
                correlation: if is_cpu { 0 } else { calls.correlation_of(row) },
                activity: Activity::Kernel(kernels.of(row, &mut process)),
            };
            process.end_ns = process.end_ns.map(|end_ns| end_ns.max(event.end_ns));
            visit(&process, &event)?;
        }
        Ok(process)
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
            is_example: row.is_example,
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
