//! Makes the events of a process, for readers that have only names and numbers.

use std::collections::BTreeMap;
use std::path::Path;

use foldhash::HashMap;
use gable_model::timeline::{
    Activity, Agent, AgentId, AgentKind, Api, Call, Direction, Event, EventVisitor, Gauge,
    GaugeKind, Identity, Kernel, Placement, Process, Region, RegionKind, StringId, Symbol,
    SymbolId, Transfer,
};
use gable_model::{ScanError, Warning, WarningCode, WarningKind, demangled};

use crate::trace::error::{LeftOut, checked_times};

pub const HOST: AgentId = AgentId(0);

/// Why the reading of a file stopped early.
pub enum Halt {
    /// The rest of it is unreadable.
    Damage(ScanError),
    Visitor(ScanError),
}

impl<E: std::error::Error + Send + Sync + 'static> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Damage(error.into())
    }
}

/// When and where an event was. Its times are as the file has them, and may be impossible.
#[derive(Clone, Copy, Default)]
pub struct Span {
    pub start_ns: i64,
    pub end_ns: i64,
    pub thread: u32,
    pub correlation: u64,
}

pub struct Builder<'a> {
    pub process: Process,
    pub left_out: LeftOut,
    visit: EventVisitor<'a>,
    /// By the name as the file spells it, and the registers.
    symbols: HashMap<(StringId, Option<u32>), SymbolId>,
    kernels: u64,
    empty_kernels: u64,
    /// How many records there are of each kind that gable has no use for.
    unread: BTreeMap<String, u64>,
}

/// A GPU by its number, where the host has none.
pub fn gpu(number: u32) -> AgentId {
    AgentId(number.saturating_add(1))
}

pub fn on(agent: AgentId, stream: u64) -> Placement {
    Placement { agent, queue: 0, stream, graph: None }
}

/// What a transfer's name says, in the spellings of CUPTI, ROCm and XLA.
pub fn direction(name: &str) -> Direction {
    const PARTS: [(Direction, [&str; 3]); 5] = [
        (Direction::HostToDevice, ["htod", "h2d", "hosttodevice"]),
        (Direction::DeviceToHost, ["dtoh", "d2h", "devicetohost"]),
        (Direction::DeviceToDevice, ["dtod", "d2d", "devicetodevice"]),
        (Direction::HostToHost, ["htoh", "h2h", "hosttohost"]),
        (Direction::Fill, ["memset", "fill", "setbuffer"]),
    ];
    let name =
        name.to_ascii_lowercase().replace('_', "").replace("ptop", "dtod").replace("p2p", "d2d");
    let found = PARTS.iter().find(|(_, parts)| parts.iter().any(|part| name.contains(part)));
    found.map_or(Direction::Unknown, |(direction, _)| *direction)
}

pub fn transfer(direction: Direction, placement: Placement, bytes: Option<u64>) -> Transfer {
    let side = |is_host| if is_host { HOST } else { placement.agent };
    let source = side(matches!(direction, Direction::HostToDevice | Direction::HostToHost));
    let destination = side(matches!(direction, Direction::DeviceToHost | Direction::HostToHost));
    Transfer { direction, placement, source, destination, bytes, host_memory: None }
}

/// The library that a function's name gives away.
pub fn api_of(function: &str) -> Option<Api> {
    const PREFIXES: [(&str, Api); 8] = [
        ("cuda", Api::CudaRuntime),
        ("hip", Api::HipRuntime),
        ("__hip", Api::HipCompiler),
        ("hsa_amd", Api::HsaAmd),
        ("hsa_", Api::HsaCore),
        ("MPI_", Api::Mpi),
        ("pthread_", Api::Threads),
        ("nccl", Api::Rccl),
    ];
    let is_of_driver =
        function.strip_prefix("cu").is_some_and(|it| it.starts_with(|c: char| c.is_uppercase()));
    let found = PREFIXES.iter().find(|(prefix, _)| function.starts_with(prefix));
    found.map(|(_, api)| *api).or(is_of_driver.then_some(Api::CudaDriver))
}

impl<'a> Builder<'a> {
    pub fn new(identity: Identity, visit: EventVisitor<'a>) -> Self {
        let process = Process { is_foreign: true, ..Process::new(identity) };
        Self {
            process,
            left_out: LeftOut::default(),
            visit,
            symbols: HashMap::default(),
            kernels: 0,
            empty_kernels: 0,
            unread: BTreeMap::new(),
        }
    }

    /// The event, unless its times are impossible. That is noted.
    pub fn checked(&mut self, span: Span, activity: Activity) -> Option<Event> {
        let Span { start_ns, end_ns, thread, correlation } = span;
        let is_work = matches!(activity, Activity::Kernel(_) | Activity::Transfer(_));
        let times = match (u64::try_from(start_ns), u64::try_from(end_ns)) {
            _ if end_ns < start_ns => {
                Err(format!("the one at {start_ns} ns has a negative duration"))
            }
            (Ok(0), Ok(0)) if is_work => Err("work on the GPU has times of zero".to_owned()),
            (Ok(start_ns), Ok(end_ns)) => checked_times(start_ns, end_ns),
            _ => Err(format!("it starts at {start_ns} ns, before the trace does")),
        };
        let (start_ns, end_ns) = times.map_err(|reason| self.left_out.add(|| reason)).ok()?;
        Some(Event { start_ns, end_ns, thread, correlation, activity })
    }

    pub fn emit(&mut self, span: Span, activity: Activity) -> Result<(), Halt> {
        let Some(event) = self.checked(span, activity) else { return Ok(()) };
        let is_kernel = matches!(activity, Activity::Kernel(_));
        self.empty_kernels += u64::from(is_kernel && event.duration_ns() == 0);
        self.pass_on(&event).map_err(Halt::Visitor)
    }

    pub fn pass_on(&mut self, event: &Event) -> Result<(), ScanError> {
        (self.visit)(&self.process, event)
    }

    pub fn kernel(&mut self, name: &str, registers: Option<u32>, placement: Placement) -> Kernel {
        let process = &mut self.process;
        let mangled_name = process.strings.intern(name);
        let symbol = *self.symbols.entry((mangled_name, registers)).or_insert_with(|| {
            let named = Symbol::named(process.strings.intern(&demangled(name)));
            process.add_symbol(Symbol { mangled_name, vector_registers: registers, ..named })
        });
        self.kernels += 1;
        Kernel {
            symbol,
            label: None,
            placement,
            dispatch: self.kernels,
            context: None,
            calls: 1,
            is_example: false,
            shape: None,
            shared_bytes: None,
            scratch_bytes: None,
        }
    }

    /// A call of `library`, unless its name says otherwise.
    pub fn call(&mut self, function: &str, library: &str) -> Activity {
        let strings = &mut self.process.strings;
        let api = api_of(function).unwrap_or_else(|| Api::Other(strings.intern(library)));
        Activity::Call(Call::new(api, strings.intern(function)))
    }

    pub fn region(&mut self, kind: RegionKind, name: &str) -> Activity {
        Activity::Region(Region { kind, name: self.process.strings.intern(name) })
    }

    pub fn reading(
        &mut self,
        time_ns: i64,
        name: &str,
        unit: &str,
        value: f64,
    ) -> Result<(), Halt> {
        if !value.is_finite() {
            self.left_out.add(|| format!("a reading of {name} is no number"));
            return Ok(());
        }
        let [name, unit] = [name, unit].map(|it| self.process.strings.intern(it));
        let gauge = Gauge { kind: GaugeKind::Sensor { name, unit }, value };
        self.emit(
            Span { start_ns: time_ns, end_ns: time_ns, ..Span::default() },
            Activity::Gauge(gauge),
        )
    }

    /// The description of a GPU, to be filled in. Users know it by `number`.
    pub fn describe(&mut self, id: AgentId, number: u32) -> &mut Agent {
        let agents = &mut self.process.agents;
        if id != HOST {
            agents.entry(HOST).or_insert(Agent { kind: AgentKind::Cpu, ..Agent::default() });
        }
        agents.entry(id).or_insert(Agent { node: id.0, index_in_kind: number, ..Agent::default() })
    }

    /// Counts records of a kind that gable does not read.
    pub fn skip(&mut self, kind: &str, count: u64) {
        match self.unread.get_mut(kind) {
            Some(total) => *total += count,
            None => _ = self.unread.insert(kind.to_owned(), count),
        }
    }

    pub fn warn(&mut self, code: WarningCode, message: String) {
        let title = format!("{}: ", self.process.identity.title());
        self.process.warnings.push(Warning::of(code, message).prefixed(&title));
    }

    pub fn finish(mut self, path: &Path) -> Process {
        const NAMED_KINDS: usize = 5;
        if self.empty_kernels > 0 {
            let message = format!(
                "{} of its kernels are shorter than the file's unit of time, and count as 0",
                self.empty_kernels
            );
            self.warn(WarningCode::UntimedLaunches, message);
        }
        let mut process = self.process;
        process.warnings.extend(self.left_out.warning(path));
        let kinds =
            self.unread.iter().take(NAMED_KINDS).map(|(kind, count)| format!("{count} of {kind}"));
        let more = (self.unread.len() > NAMED_KINDS).then(|| "others".to_owned());
        let kinds = Vec::from_iter(kinds.chain(more)).join(", ");
        let message = format!("{} has records that gable does not read: {kinds}", path.display());
        process
            .warnings
            .extend((!kinds.is_empty()).then(|| Warning::new(WarningKind::MissingData, message)));
        process
    }
}

/// The architecture of a GPU whose vendor calls its version a compute capability.
pub fn architecture(is_amd: bool, major: u64, minor: u64) -> String {
    match (is_amd, major, minor) {
        (false, ..) => format!("sm_{major}{minor}"),
        (true, 9, 4) => "gfx942".to_owned(),
        (true, 9, 5) => "gfx950".to_owned(),
        // The last digit is not given.
        (true, ..) => String::new(),
    }
}
