//! What the events of one process refer to.

use std::collections::BTreeMap;

use super::agent::{Agent, AgentId, AgentKind};
use super::collective::Collective;
use super::contexts::Contexts;
use super::event::{Activity, Event, Kernel};
use super::origins::Origins;
use super::sample::{Gauge, GaugeKind};
use super::statistics::Statistics;
use super::strings::{StringId, Strings};
use super::symbol::{Symbol, SymbolId};
use crate::Warning;

/// Which process a trace is of.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    /// Its id; 0 if the trace does not say.
    pub pid: u32,
    /// The id of its parent.
    pub parent_pid: Option<u32>,
    /// Its rank in an MPI or Slurm job.
    pub rank: Option<u32>,
    /// How many ranks that job has.
    pub job_size: Option<u32>,
    /// When the clock of its events stood at 0, in nanoseconds since 1970.
    pub epoch_ns: Option<u64>,
    /// The machine it ran on; empty if the trace does not say.
    pub hostname: String,
    /// Its program and arguments; empty if the trace does not say.
    pub command: Vec<String>,
}

impl Identity {
    /// What to call the process: `python 4242`, or `rank 3: lulesh 4242`.
    pub fn title(&self) -> String {
        let program = self.command.first().and_then(|path| path.rsplit('/').next());
        let mut title = self.rank.map(|rank| format!("rank {rank}: ")).unwrap_or_default();
        title += program.unwrap_or(if self.pid == 0 { "unnamed process" } else { "process" });
        if self.pid != 0 {
            title += &format!(" {}", self.pid);
        }
        title
    }
}

/// The durations of a region that has no events.
#[derive(Clone, Debug, PartialEq)]
pub struct RegionTotal {
    /// Its name.
    pub name: StringId,
    /// Its durations.
    pub statistics: Statistics,
    /// The part of their total that was in no other such region.
    pub self_ns: u64,
}

/// A traced process, without its events.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Process {
    /// Which process it is.
    pub identity: Identity,
    /// When tracing began, on the clock of the events.
    pub start_ns: Option<u64>,
    /// When tracing ended.
    pub end_ns: Option<u64>,
    /// The names of the threads that have one, by thread id.
    pub thread_names: BTreeMap<u32, String>,
    /// The processors. Events may refer to others, about which nothing is known.
    pub agents: BTreeMap<AgentId, Agent>,
    /// The names that events and symbols refer to.
    pub strings: Strings,
    /// The kernels' code; see [`Process::add_symbol`].
    pub symbols: Vec<Symbol>,
    /// What encloses its samples and launches.
    pub contexts: Contexts,
    /// Where its operators come from.
    pub origins: Origins,
    /// The collectives that its trace describes, by the correlation ids of their kernels.
    pub collectives: BTreeMap<u64, Collective>,
    /// What the program declared about itself, such as the version of its Kokkos.
    pub metadata: BTreeMap<String, String>,
    /// What went wrong with the program, to follow its name: `exited with status 3`.
    pub failure: Option<String>,
    /// The regions of which only totals were kept, once for each thread.
    pub totals: Vec<RegionTotal>,
    /// Whether counting made its kernels run one at a time, though no event has the counters.
    pub was_serialised: bool,
    /// Whether it comes from a file of gable's, where a kernel of no length is a call without a time.
    pub is_exported: bool,
    /// Whether it was recorded by a profiler that is neither gable nor rocprof.
    pub is_foreign: bool,
    /// How many records the recorder had to drop.
    pub lost_records: u64,
    /// What was found wrong while recording or reading.
    pub warnings: Vec<Warning>,
}

impl Process {
    /// A process about which nothing more is known yet.
    pub fn new(identity: Identity) -> Self {
        Self { identity, ..Self::default() }
    }

    /// Adds a symbol. The caller keeps the id, to add each symbol only once.
    pub fn add_symbol(&mut self, symbol: Symbol) -> SymbolId {
        self.symbols.push(symbol);
        SymbolId(self.symbols.len() as u32 - 1)
    }

    /// The code that a kernel ran.
    pub fn symbol(&self, id: SymbolId) -> &Symbol {
        &self.symbols[id.index()]
    }

    /// What to call an agent: `GPU 0 (NVIDIA H100)`, or `Agent 2` if nothing is known of it.
    pub fn agent_title(&self, id: AgentId) -> String {
        let Some(agent) = self.agents.get(&id) else { return format!("Agent {}", id.0) };
        let kind = if agent.kind == AgentKind::Cpu { "CPU" } else { "GPU" };
        match [&agent.product, &agent.name].into_iter().find(|name| !name.is_empty()) {
            Some(name) => format!("{kind} {} ({name})", agent.index_in_kind),
            None => format!("{kind} {}", agent.index_in_kind),
        }
    }

    /// Whether an agent is known to be a CPU.
    pub fn is_cpu(&self, id: AgentId) -> bool {
        self.agents.get(&id).is_some_and(|agent| agent.kind == AgentKind::Cpu)
    }

    /// Whether kernels are recorded from an event on, if it is a reading of that sensor.
    pub fn recording_switch(&self, event: &Event) -> Option<bool> {
        let Activity::Gauge(Gauge { kind: GaugeKind::Sensor { name, .. }, value }) = event.activity
        else {
            return None;
        };
        (&self.strings[name] == super::RECORDING_SENSOR).then_some(value > 0.0)
    }

    /// The name to show for a kernel: its label, or else the name of its code.
    pub fn kernel_name(&self, kernel: &Kernel) -> StringId {
        kernel.label.unwrap_or_else(|| self.symbol(kernel.symbol).name)
    }
}
