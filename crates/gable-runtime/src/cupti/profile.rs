//! One pass of `gable profile`: notes every kernel launch, and its times or its counters.
//!
//! Launches are noted in the same way in every pass, so that the launcher can pair them.

use std::cell::Cell;
use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use gable_cupti::activity::{Receiver, Record};
use gable_cupti::callback::{DriverCall, LAUNCH_FUNCTIONS, Launch};
use gable_cupti::driver::{Context, Driver};
use gable_cupti::{Cupti, Result, layout};
use gable_wire::Recording;
use gable_wire::records::{
    CHIP_SETTING, CudaDevice, CuptiLibrary, KernelLaunch, KernelLocalMemory, KernelTimes,
    ProfileFinished,
};

use super::counters::Counters;
use super::report;
use crate::host::guard;
use crate::recorder::{fork_generation, recording, with_stream};

const CAPTURE_BEGINNINGS: [&str; 2] = ["cuStreamBeginCapture", "cuStreamBeginCaptureToGraph"];
const CAPTURE_END: &str = "cuStreamEndCapture";
const GRAPH_LAUNCH: &str = "cuGraphLaunch";
const CONTEXT_ENDS: [&str; 4] =
    ["cuCtxDestroy", "cuGreenCtxDestroy", "cuDevicePrimaryCtxRelease", "cuDevicePrimaryCtxReset"];
/// After these, times are saved, since the process may end without running its exit handlers.
const WAITS: [&str; 4] =
    ["cuCtxSynchronize", "cuStreamSynchronize", "cuEventSynchronize", "cuMemcpyDtoH"];

unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> c_int;
}

struct Pass {
    cupti: &'static Cupti,
    driver: Driver,
    /// CUDA does not survive a fork, so a child must leave all this alone.
    generation: u64,
    state: Mutex<State>,
}

struct State {
    /// The contexts that have launched kernels, and their devices.
    contexts: Vec<(Context, u32)>,
    /// Graph captures under way. Waiting for the GPU would break them.
    captures: u32,
    /// Absent in the pass that takes times.
    counters: Option<Counters>,
}

static PASS: OnceLock<Pass> = OnceLock::new();

type Lock = MutexGuard<'static, State>;

thread_local! {
    /// Set while this thread runs our code, whose own driver calls must not come back to it.
    static BUSY: Cell<bool> = const { Cell::new(false) };
    /// While counting, the lock lasts over a launch: the order of launches is all that ties
    /// counters to them.
    static HELD: ManuallyDrop<Cell<Option<Lock>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

pub(super) fn start(recording: &'static Recording) -> Result<()> {
    // For counters the launcher has chosen, knowing which CUPTI the program brings.
    let cupti: &Cupti = match recording.setting(CHIP_SETTING) {
        Some(_) => Box::leak(Box::new(Cupti::named()?)),
        None => Cupti::of_process()?,
    };
    with_stream(|stream| {
        let path = cupti.path().as_os_str().as_bytes().to_vec();
        stream.write(&CuptiLibrary { path, version: cupti.version() });
    });
    let counters = Counters::from_settings(cupti, recording);
    let takes_times = counters.is_none();
    let state = Mutex::new(State { contexts: Vec::new(), captures: 0, counters });
    let driver = Driver::open()?;
    PASS.get_or_init(|| Pass { cupti, driver, generation: fork_generation(), state });

    let waits: &[&str] = if takes_times { &WAITS } else { &[] };
    let graphs = [CAPTURE_END, GRAPH_LAUNCH];
    let functions = [&LAUNCH_FUNCTIONS[..], &CAPTURE_BEGINNINGS, &graphs, &CONTEXT_ENDS, waits];
    cupti.subscribe(&functions.concat(), |call| enter(|pass| pass.observe(call)))?;
    if takes_times {
        let receiver = Receiver { record: write_times, dropped: count_dropped };
        cupti.start_activity(&[layout::CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL], receiver)?;
    }
    finish_at_exit();
    Ok(())
}

/// Handlers run last first, so this is repeated after NVIDIA's libraries have registered theirs.
pub(super) fn finish_at_exit() {
    extern "C" fn finish() {
        enter(Pass::finish);
    }
    atexit(finish);
}

fn enter(work: impl FnOnce(&'static Pass)) {
    if let Some(pass) = PASS.get().filter(|pass| pass.generation == fork_generation())
        && !BUSY.replace(true)
    {
        guard((), || work(pass));
        BUSY.set(false);
    }
}

impl Pass {
    fn lock(&'static self) -> Lock {
        let held = HELD.with(|held| held.take());
        held.unwrap_or_else(|| self.state.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn observe(&'static self, call: DriverCall<'_>) {
        if WAITS.contains(&call.function()) {
            if call.succeeded() {
                report(self.cupti.flush_finished_activity());
            }
        } else if call.is_beginning() {
            let mut state = self.lock();
            self.before(call, &mut state);
            if state.counters.is_some() {
                HELD.with(|held| held.set(Some(state)));
            }
        } else {
            self.after(call, &mut self.lock());
        }
    }

    fn before(&self, call: DriverCall<'_>, state: &mut State) {
        let function = call.function();
        if CONTEXT_ENDS.contains(&function) {
            return self.leave_contexts(state);
        }
        let place = call.context().and_then(|context| self.locate(context, state));
        if LAUNCH_FUNCTIONS.contains(&function) {
            if let (Some((context, device)), Some(counters), 0) =
                (place, &mut state.counters, state.captures)
            {
                counters.prepare(&self.driver, context, device);
            }
        } else {
            // The range profiler would not tell a graph's kernels from the others.
            state.counters.iter_mut().for_each(|counters| counters.pause(&self.driver));
            state.captures += u32::from(CAPTURE_BEGINNINGS.contains(&function));
        }
    }

    fn after(&self, call: DriverCall<'_>, state: &mut State) {
        let function = call.function();
        if function == CAPTURE_END || (CAPTURE_BEGINNINGS.contains(&function) && !call.succeeded())
        {
            state.captures = state.captures.saturating_sub(1);
        } else if let Some(launch) = call.launch().filter(|_| call.succeeded())
            && !(state.captures > 0 && self.driver.is_capturing(launch.stream))
            && let Some((context, device)) = call.context().and_then(|c| self.locate(c, state))
        {
            write_launch(call.correlation(), device, launch);
            if let Some(counters) = &mut state.counters {
                counters.launched(&self.driver, context, call.correlation());
            } else if let Ok(bytes_per_thread) = self.driver.local_bytes(launch.function, device) {
                let local = KernelLocalMemory { correlation: call.correlation(), bytes_per_thread };
                with_stream(|stream| stream.write(&local));
            }
        }
    }

    /// The device of the calling thread's context.
    fn locate(&self, context: Context, state: &mut State) -> Option<(Context, u32)> {
        if let Some(known) = state.contexts.iter().find(|(known, _)| *known == context) {
            return Some(*known);
        }
        let ordinal = report(self.driver.current_device())?;
        let uuid = report(self.driver.uuid(ordinal))?;
        with_stream(|stream| stream.write(&CudaDevice { ordinal, uuid }));
        state.contexts.push((context, ordinal));
        Some((context, ordinal))
    }

    /// Saves everything and forgets every context, since one of them may be about to go.
    fn leave_contexts(&self, state: &mut State) {
        state.counters.iter_mut().for_each(|counters| counters.release(&self.driver));
        let contexts = std::mem::take(&mut state.contexts);
        if state.counters.is_none() && state.captures == 0 {
            for (context, _) in contexts {
                // A fault in a kernel is the program's to report.
                let _ = self.driver.within(context, || self.driver.synchronize());
            }
            report(self.cupti.flush_finished_activity());
        }
    }

    fn finish(&'static self) {
        let mut state = self.lock();
        self.leave_contexts(&mut state);
        match &mut state.counters {
            Some(counters) => counters.count_no_more(),
            None => drop(report(self.cupti.flush_all_activity())),
        }
        with_stream(|stream| stream.write(&ProfileFinished { pid: std::process::id() }));
    }
}

fn write_launch(correlation: u32, device: u32, launch: Launch<'_>) {
    with_stream(|stream| {
        let Launch { name, grid, block, dynamic_shared_bytes, .. } = launch;
        let name = stream.intern(name.to_bytes());
        stream.write(&KernelLaunch {
            correlation,
            device,
            name,
            grid,
            block,
            dynamic_shared_bytes,
        });
    });
}

fn write_times(record: Record<'_>) {
    let Some((kernel, name)) = record.kernel() else { return };
    with_stream(|stream| {
        let launch = KernelLaunch {
            correlation: kernel.correlationId,
            device: kernel.deviceId,
            name: stream.intern(name.to_bytes()),
            grid: [kernel.gridX, kernel.gridY, kernel.gridZ],
            block: [kernel.blockX, kernel.blockY, kernel.blockZ],
            dynamic_shared_bytes: kernel.dynamicSharedMemory,
        };
        stream.write(&KernelTimes {
            launch,
            start_ns: kernel.start,
            end_ns: kernel.end,
            static_shared_bytes: kernel.staticSharedMemory,

            registers_per_thread: kernel.registersPerThread,
            in_graph: kernel.graphId != 0,
        });
    });
}

fn count_dropped(records: u64) {
    if let Some(recording) = recording() {
        recording.count_lost(records);
    }
}
