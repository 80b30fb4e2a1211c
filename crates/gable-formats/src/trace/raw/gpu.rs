//! Makes events of the records that came from CUPTI.

use std::num::NonZeroU64;
use std::sync::Arc;

use foldhash::HashMap;
use gable_model::timeline::{
    Activity, Agent, AgentId, AgentKind, Allocation, AllocationKind, Api, Call, Direction, Event,
    Gauge, GaugeKind, GraphLaunch, GraphNode, HostMemory, Kernel, MemoryLevel, OWN_NAME, Placement,
    RECORDING_SENSOR, Shape, Symbol, SymbolId, Transfer,
};
use gable_model::{Warning, WarningCode, WarningKind, demangled};
use gable_wire::records::timeline::{
    ApiCall, Gpu, HOST, KernelRun, MemoryChange, MemoryCopy, MemoryFill, Tracing, Work,
};
use gable_wire::records::{Hold, UntimedLaunch};
use gable_wire::{Frame, Record};

use super::launches::Launches;
use super::output::Output;
use super::streams::Halt;

/// What the earlier images of a process have used up. CUPTI's numbers begin again after `exec`.
#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    images: u64,
    pub kernels: u64,
    executables: u64,
}

impl Counts {
    pub fn add(&mut self, launches: &Launches) {
        self.images += u64::from(launches.has_calls());
        self.kernels += launches.kernels;
        self.executables += launches.executables.len() as u64;
    }
}

pub(super) struct GpuEvents<'a> {
    launches: &'a Launches,
    earlier: Counts,
    symbols: HashMap<(Arc<str>, u16), SymbolId>,
    /// How many kernels have been given, for each call that launched several.
    kernels_given: HashMap<u32, u32>,
    /// The times of the calls that launched a graph or changed memory.
    call_times_ns: HashMap<u32, (u64, u64)>,
    /// The device of each graph launch's work.
    launch_devices: HashMap<u32, u32>,
    /// Held until the times of their calls are known.
    memory_changes: Vec<MemoryChange>,
    /// Beginnings of tracing, less its ends.
    unfinished: i64,
    /// How many other kernels those that have been given stand for.
    unrecorded: u64,
    /// How many have been given the times of another.
    untimed: u64,
}

/// The CPU is agent 0, and [`HOST`] wraps around to it.
fn agent(device: u32) -> AgentId {
    AgentId(device.wrapping_add(1))
}

impl<'a> GpuEvents<'a> {
    pub fn new(launches: &'a Launches, earlier: Counts) -> Self {
        Self {
            launches,
            earlier,
            symbols: HashMap::default(),
            kernels_given: HashMap::default(),
            call_times_ns: HashMap::default(),
            launch_devices: HashMap::default(),
            memory_changes: Vec::new(),
            unfinished: 0,
            unrecorded: 0,
            untimed: 0,
        }
    }

    /// Takes a record of any kind.
    pub fn read(&mut self, frame: &Frame<'_>, output: &mut Output<'_>) -> Result<(), Halt> {
        match frame.kind {
            KernelRun::KIND => self.kernels(frame, output)?,
            ApiCall::KIND => self.call(frame, output)?,
            Hold::KIND => {
                let Hold { start_ns, end_ns } = frame.decode()?;
                let name = output.process.strings.intern(OWN_NAME);
                let activity = Activity::Call(Call::new(Api::CudaDriver, name));
                output.emit(Event {
                    start_ns,
                    end_ns,
                    thread: frame.tid,
                    correlation: 0,
                    activity,
                })?;
            }
            MemoryCopy::KIND => {
                let copy: MemoryCopy = frame.decode()?;
                let transfer = self.copy(&copy);
                output.emit(self.work(&copy.work, Activity::Transfer(transfer)))?;
            }
            MemoryFill::KIND => {
                let MemoryFill { work, bytes } = frame.decode()?;
                let source = work.device;
                let destination = work.device;
                let copy = MemoryCopy { work, bytes, source, destination, ..MemoryCopy::default() };
                let fill = Transfer { direction: Direction::Fill, ..self.copy(&copy) };
                output.emit(self.work(&copy.work, Activity::Transfer(fill)))?;
            }
            MemoryChange::KIND => self.memory_changes.push(frame.decode()?),
            Gpu::KIND => describe_gpu(frame, output)?,
            Tracing::KIND => {
                self.unfinished += if frame.decode::<Tracing>()?.ended { -1 } else { 1 }
            }
            _ => {}
        }
        Ok(())
    }

    /// Gives the events that needed the times of a call.
    pub fn finish(&self, output: &mut Output<'_>, was_attached: bool) -> Result<(), Halt> {
        for change in &self.memory_changes {
            let allocation = Allocation {
                kind: if change.freed { AllocationKind::Free } else { AllocationKind::Allocate },
                level: MemoryLevel::Real,
                agent: Some(agent(change.device)),
                address: Some(change.address),
                bytes: Some(change.bytes),
            };
            output.emit(self.during_call(
                change.correlation,
                change.time_ns,
                Activity::Allocation(allocation),
            ))?;
        }
        let mut without_work = 0;
        for (&correlation, call) in &self.launches.graph_calls {
            if self.launches.overwritten.contains(&correlation) {
                continue;
            }
            let launch = GraphLaunch {
                executable: self.executable(call.graph),
                agent: self.launch_devices.get(&correlation).copied().map(agent),
                kernels: self.launches.origin(correlation).kernels.into(),
            };
            // CUPTI never delivered this launch, so how many kernels it ran is unknown, not 0.
            if launch.agent.is_none() && !self.call_times_ns.contains_key(&correlation) {
                without_work += 1;
                continue;
            }
            let event = self.during_call(correlation, call.time_ns, Activity::GraphLaunch(launch));
            output.emit(Event { thread: call.thread, ..event })?;
        }
        if without_work > 0 {
            let message = format!(
                "{without_work} of its graph launches are left out, since their work was not recorded"
            );
            output.warn(Warning::of(WarningCode::UndeliveredGraphs, message));
        }
        let overwritten = self.launches.overwritten.len();
        if overwritten > 0 && self.unrecorded == 0 {
            let message = format!(
                "{overwritten} of its graph launches are left out, since launches during a pause \
                 overwrote their times; wait for the GPU before pausing"
            );
            output.warn(Warning::of(WarningCode::UndeliveredGraphs, message).about("overwritten"));
        }
        self.show_pauses(output)?;
        if self.untimed > 0 {
            let message = format!(
                "{} of its launches have the times of earlier ones like them, because timing would \
                 have spoilt their PC samples; --no-pc-sampling times them",
                self.untimed
            );
            output.warn(Warning::of(WarningCode::EstimatedLaunches, message).about("untimed"));
        }
        if self.unfinished > 0 && !was_attached {
            let message = "it did not exit normally or is still running, so the GPU work and CUDA \
                           calls of its last moments may be missing";
            output.warn(Warning::new(WarningKind::MissingData, message));
        }
        Ok(())
    }

    fn show_pauses(&self, output: &mut Output<'_>) -> Result<(), Halt> {
        for pause in &self.launches.windows.pauses {
            let [name, unit] = [RECORDING_SENSOR, ""].map(|it| output.process.strings.intern(it));
            // The readings lie inside the pause, so that they are in order with the kernels.
            for (time_ns, is_on) in [(pause.start_ns, false), (pause.end_ns - 1, pause.has_sequel)]
            {
                let gauge = Gauge { kind: GaugeKind::Sensor { name, unit }, value: is_on.into() };
                let activity = Activity::Gauge(gauge);
                let start_ns = time_ns;
                output.emit(Event {
                    start_ns,
                    end_ns: time_ns,
                    thread: 0,
                    correlation: 0,
                    activity,
                })?;
            }
        }
        if self.unrecorded > 0 {
            let message = format!(
                "{} of its launches came between windows of records, and those in the windows stand \
                 for them: kernels' calls are exact, their totals and the GPU's idle time are \
                 estimates, fills and operators are left out, and of CUDA's calls only copies, allocations and waits are complete; \
                 --full-launches records more",
                self.unrecorded
            );
            output.warn(Warning::of(WarningCode::EstimatedLaunches, message));
        }
        Ok(())
    }

    /// Gives a kernel, and the untimed ones that it stands for.
    fn kernels(&mut self, frame: &Frame<'_>, output: &mut Output<'_>) -> Result<(), Halt> {
        let run: KernelRun = frame.decode()?;
        if self.launches.overwritten.contains(&run.work.correlation) {
            return Ok(());
        }
        let name = frame.string(run.name)?;
        self.kernel(&run, name, output)?;
        let untimed = self.launches.untimed.get(&run.work.correlation);
        for &UntimedLaunch { correlation, later_ns, .. } in untimed.into_iter().flatten() {
            let [start_ns, end_ns] =
                [run.work.start_ns, run.work.end_ns].map(|ns| ns.saturating_add(later_ns));
            let work = Work { start_ns, end_ns, correlation, ..run.work };
            self.kernel(&KernelRun { work, ..run }, name, output)?;
            self.untimed += 1;
        }
        Ok(())
    }

    fn kernel(
        &mut self,
        run: &KernelRun,
        name: &Arc<str>,
        output: &mut Output<'_>,
    ) -> Result<(), Halt> {
        let process = &mut output.process;
        let key = (Arc::clone(name), run.registers);
        let symbol = *self.symbols.entry(key).or_insert_with_key(|(name, registers)| {
            let symbol = Symbol {
                mangled_name: process.strings.intern(name),
                vector_registers: Some(u32::from(*registers)),
                ..Symbol::named(process.strings.intern(&demangled(name)))
            };
            process.add_symbol(symbol)
        });
        let origin = self.launches.origin(run.work.correlation);
        let mut within_call = 1;
        if origin.kernels > 1 {
            let given = self.kernels_given.entry(run.work.correlation).or_default();
            *given += 1;
            within_call = *given;
        }
        let grid = [0, 1, 2].map(|axis| u64::from(run.grid[axis]) * u64::from(run.block[axis]));
        let calls = self.launches.windows.calls(run.work.correlation);
        self.unrecorded = self.unrecorded.saturating_add(calls - 1);
        let kernel = Kernel {
            context: None,
            calls,
            is_example: calls > 1,
            symbol,
            label: None,
            placement: self.place(&run.work),
            dispatch: self.earlier.kernels
                + u64::from(origin.kernels_before)
                + u64::from(within_call),
            shape: Shape::new(grid, run.block),
            shared_bytes: Some(run.shared_bytes),
            // CUPTI 13 reports 0 also for kernels that have a stack.
            scratch_bytes: Some(run.local_bytes).filter(|bytes| *bytes > 0),
        };
        output.emit(self.work(&run.work, Activity::Kernel(kernel)))
    }

    fn call(&mut self, frame: &Frame<'_>, output: &mut Output<'_>) -> Result<(), Halt> {
        let ApiCall { start_ns, end_ns, correlation, tid, name, driver } = frame.decode()?;
        let launches = self.launches;
        if launches.graph_calls.contains_key(&correlation)
            || launches.memory_calls.contains(&correlation)
        {
            // A driver call shares its id with the runtime call around it.
            let times = self.call_times_ns.entry(correlation).or_insert((start_ns, end_ns));
            *times = (times.0.min(start_ns), times.1.max(end_ns));
        }
        let api = if driver { Api::CudaDriver } else { Api::CudaRuntime };
        let name = output.process.strings.intern(frame.string(name)?);
        let activity = Activity::Call(Call::new(api, name));
        output.emit(Event {
            start_ns,
            end_ns,
            thread: tid,
            correlation: self.unique(correlation),
            activity,
        })
    }

    fn copy(&mut self, copy: &MemoryCopy) -> Transfer {
        Transfer {
            direction: match (copy.source, copy.destination) {
                (HOST, HOST) => Direction::HostToHost,
                (HOST, _) => Direction::HostToDevice,
                (_, HOST) => Direction::DeviceToHost,
                _ => Direction::DeviceToDevice,
            },
            placement: self.place(&copy.work),
            source: agent(copy.source),
            destination: agent(copy.destination),
            bytes: Some(copy.bytes),
            host_memory: copy
                .pageable
                .then_some(HostMemory::Pageable)
                .or(copy.pinned.then_some(HostMemory::Pinned)),
        }
    }

    fn place(&mut self, work: &Work) -> Placement {
        let graph = self.launches.graph_of(work);
        let node = self.executable(graph).zip(self.launches.ordinals.get(&(graph, work.node)));
        if node.is_some() {
            self.launch_devices.entry(work.correlation).or_insert(work.device);
        }
        let is_default = self.launches.default_streams.contains(&work.stream);
        Placement {
            agent: agent(work.device),
            queue: 0,
            stream: if is_default { 0 } else { work.stream.into() },
            graph: node.map(|(executable, &ordinal)| GraphNode { executable, ordinal }),
        }
    }

    fn executable(&self, graph: u32) -> Option<NonZeroU64> {
        NonZeroU64::new(self.earlier.executables + self.launches.executables.get(&graph)?)
    }

    fn unique(&self, correlation: u32) -> u64 {
        self.earlier.images << 32 | u64::from(correlation)
    }

    fn work(&self, work: &Work, activity: Activity) -> Event {
        Event {
            end_ns: work.end_ns,
            start_ns: work.start_ns,
            ..self.launched(work.correlation, activity)
        }
    }

    /// An event with the times of its call or, where that record is missing, at `time_ns`.
    fn during_call(&self, correlation: u32, time_ns: u64, activity: Activity) -> Event {
        let (start_ns, end_ns) =
            self.call_times_ns.get(&correlation).copied().unwrap_or((time_ns, time_ns));
        Event { start_ns, end_ns, ..self.launched(correlation, activity) }
    }

    fn launched(&self, correlation: u32, activity: Activity) -> Event {
        let thread = self.launches.origin(correlation).thread;
        Event { start_ns: 0, end_ns: 0, thread, correlation: self.unique(correlation), activity }
    }
}

fn describe_gpu(frame: &Frame<'_>, output: &mut Output<'_>) -> Result<(), Halt> {
    let gpu: Gpu = frame.decode()?;
    let properties = [
        ("cu_count", gpu.multiprocessors.into()),
        ("wave_front_size", gpu.warp_size.into()),
        ("max_waves_per_cu", gpu.max_warps.into()),
        ("local_mem_size", gpu.memory_bytes),
    ];
    let described = Agent {
        kind: AgentKind::Gpu,
        node: agent(gpu.device).0,
        index_in_kind: gpu.device,
        name: format!("sm_{}{}", gpu.capability[0], gpu.capability[1]),
        vendor: "NVIDIA".to_owned(),
        product: frame.string(gpu.name)?.to_string(),
        model: String::new(),
        properties: properties.map(|(name, value)| (name.to_owned(), value)).into(),
    };
    let agents = &mut output.process.agents;
    agents.insert(agent(gpu.device), described);
    agents.insert(agent(HOST), Agent { kind: AgentKind::Cpu, ..Agent::default() });
    Ok(())
}
