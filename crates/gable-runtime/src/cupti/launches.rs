//! The part of a profile that notes every kernel launch, and counts those that are chosen.
//!
//! Launches are noted in the same way in every run, so that the launcher can pair them.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use gable_cupti::Cupti;
use gable_cupti::callback::{DriverCall, LAUNCH_FUNCTIONS, LaunchArguments};
use gable_cupti::driver::{Context, Driver};
use gable_cupti::layout::CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL as KERNEL_TIMES;
use gable_cupti::timeline::GRAPH_LAUNCH;
use gable_wire::records::{
    CudaDevice, CuptiLibrary, KernelLaunch, KernelShape, LaunchCall, ProfileFinished, ProfileOrder,
};

use super::choice::{Candidate, Chooser};
use super::counters::{Counted, Counters};
use super::failure::report;
use super::rotation::Turn;
use crate::host::{atexit, guard};
use crate::recorder::{fork_generation, with_stream};
use crate::scope;

const CAPTURE_BEGINNINGS: [&str; 2] = ["cuStreamBeginCapture", "cuStreamBeginCaptureToGraph"];
const CAPTURE_END: &str = "cuStreamEndCapture";
const CONTEXT_ENDS: [&str; 4] =
    ["cuCtxDestroy", "cuGreenCtxDestroy", "cuDevicePrimaryCtxRelease", "cuDevicePrimaryCtxReset"];
/// After these, results are saved, since the process may end without running its exit handlers.
const WAITS: [&str; 4] =
    ["cuCtxSynchronize", "cuStreamSynchronize", "cuEventSynchronize", "cuMemcpyDtoH"];

struct Launches {
    cupti: &'static Cupti,
    driver: &'static Driver,
    order: &'static ProfileOrder,
    /// CUDA does not survive a fork, so a child must leave all this alone.
    generation: u64,
    state: Mutex<State>,
}

struct State {
    /// The contexts that have launched kernels.
    places: Vec<Place>,
    /// Graph captures under way. Waiting for the GPU would break them.
    captures: u32,
    chooser: Chooser,
    counters: Counters,
    /// By kernel and its handle, since asking the driver costs as much as noting the launch.
    local_bytes: BTreeMap<(u64, usize), Option<u32>>,
    /// What the launch under way is counted for.
    turn: Option<Turn>,
    /// Off while counting, because it adds instructions to every kernel.
    timing: bool,
}

#[derive(Clone, Copy)]
struct Place {
    context: Context,
    device: u32,
    uuid: [u8; 16],
}

static LAUNCHES: OnceLock<Launches> = OnceLock::new();

type Lock = MutexGuard<'static, State>;

thread_local! {
    /// Set while this thread runs our code, whose own driver calls must not come back to it.
    static BUSY: Cell<bool> = const { Cell::new(false) };
    /// While counting, the lock lasts over a launch: the order of launches is all that ties
    /// counters to them.
    static HELD: ManuallyDrop<Cell<Option<Lock>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

/// The driver's functions that it needs to hear of.
pub(super) fn functions(order: &ProfileOrder) -> Vec<&'static str> {
    let waits: &[&str] = if order.takes_times() { &WAITS } else { &[] };
    let graphs = [CAPTURE_END, GRAPH_LAUNCH];
    [&LAUNCH_FUNCTIONS[..], &CAPTURE_BEGINNINGS, &graphs, &CONTEXT_ENDS, waits].concat()
}

pub(super) fn start(cupti: &'static Cupti, driver: &'static Driver, order: &'static ProfileOrder) {
    let path = cupti.path().as_os_str().as_bytes().to_vec();
    with_stream(|stream| stream.write(&CuptiLibrary { path }));

    let state = Mutex::new(State {
        places: Vec::new(),
        captures: 0,
        chooser: Chooser::new(order),
        counters: Counters::new(cupti, driver, order, finish_at_exit),
        local_bytes: BTreeMap::new(),
        turn: None,
        timing: order.takes_times(),
    });
    LAUNCHES.get_or_init(|| Launches {
        cupti,
        driver,
        order,
        generation: fork_generation(),
        state,
    });

    finish_at_exit();
}

pub(super) fn on_driver_call(call: DriverCall<'_>) {
    enter(|launches| launches.observe(call));
}

/// Handlers run last first, so this is repeated after NVIDIA's libraries have registered theirs.
fn finish_at_exit() {
    extern "C" fn finish() {
        enter(Launches::finish);
    }
    atexit(finish);
}

fn enter(work: impl FnOnce(&'static Launches)) {
    if let Some(launches) = LAUNCHES.get().filter(|it| it.generation == fork_generation())
        && !BUSY.replace(true)
    {
        guard((), || work(launches));
        BUSY.set(false);
    }
}

impl Launches {
    fn lock(&'static self) -> Lock {
        let held = HELD.with(|held| held.take());
        held.unwrap_or_else(|| self.state.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn counts(&self) -> bool {
        !self.order.passes.is_empty()
    }

    fn observe(&'static self, call: DriverCall<'_>) {
        if WAITS.contains(&call.function()) {
            if call.succeeded() {
                // Another thread may be inside a launch, and will not be kept waiting for this.
                self.state.try_lock().into_iter().for_each(|mut state| state.counters.pause());
                report(self.cupti.flush_finished_activity());
            }
        } else if call.is_beginning()
            && !self.counts()
            && LAUNCH_FUNCTIONS.contains(&call.function())
        {
            // Only counting needs to be there before a launch.
        } else if call.is_beginning() {
            let mut state = self.lock();
            self.before(call, &mut state);
            if self.counts() {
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
        state.turn = None;
        match (self.locate(call, state), call.launch()) {
            (Some(place), Some(launch)) if self.counts() && state.captures == 0 => {
                state.turn = self.prepare(place, launch, state);
            }
            _ => {
                // The range profiler gives a graph's kernels no values, and fails after one.
                state.counters.pause();
                state.captures += u32::from(CAPTURE_BEGINNINGS.contains(&function));
            }
        }
        let timing = self.order.takes_times() && state.turn.is_none();
        if std::mem::replace(&mut state.timing, timing) != timing {
            report(self.cupti.switch_activity(KERNEL_TIMES, timing));
            if !timing {
                // The GPU is idle now, and the program itself may never wait for it.
                report(self.cupti.flush_finished_activity());
            }
        }
    }

    /// Turns the counters on or off for a launch.
    fn prepare(
        &self,
        place: Place,
        launch: LaunchArguments<'_>,
        state: &mut State,
    ) -> Option<Turn> {
        let State { chooser, counters, .. } = state;
        let candidate = Candidate::new(launch, place.uuid, self.order);
        let turn = chooser.turn(&candidate, counters.uses_matrix(candidate.kind));
        let turn = turn.filter(|&turn| counters.prepare(place.context, place.device, turn));
        if turn.is_none() {
            counters.stand_aside(place.device);
        }
        turn
    }

    fn after(&self, call: DriverCall<'_>, state: &mut State) {
        let function = call.function();
        let correlation = call.correlation();
        if function == CAPTURE_END || (CAPTURE_BEGINNINGS.contains(&function) && !call.succeeded())
        {
            state.captures = state.captures.saturating_sub(1);
        } else if function == GRAPH_LAUNCH {
            with_stream(|stream| {
                let label = stream.intern(&scope::label());
                stream.write(&LaunchCall { correlation, label, in_range: scope::is_in_range() });
            });
        } else if let Some(launch) = call.launch().filter(|_| call.succeeded())
            && !(state.captures > 0 && self.driver.is_capturing(launch.stream))
            && let Some(place) = self.locate(call, state)
        {
            let candidate = Candidate::new(launch, place.uuid, self.order);
            self.write_launch(correlation, place.device, &candidate, state);
            state.chooser.launched(&candidate, state.turn);
            if let Some(Turn { round, .. }) = state.turn.take() {
                let counted = Counted { correlation, kind: candidate.kind, round };
                state.counters.launched(place.context, counted);
            }
        }
    }

    fn write_launch(
        &self,
        correlation: u32,
        device: u32,
        candidate: &Candidate<'_>,
        state: &mut State,
    ) {
        let LaunchArguments { function, name, grid, block, dynamic_shared_bytes, .. } =
            candidate.launch;
        let ask =
            || self.order.takes_times().then(|| self.driver.local_bytes(function, device).ok())?;
        let local_bytes =
            *state.local_bytes.entry((candidate.kind, function.address())).or_insert_with(ask);
        with_stream(|stream| {
            let name = stream.intern(name.to_bytes());
            let label = stream.intern(&candidate.label);
            stream.write(&KernelLaunch {
                call: LaunchCall { correlation, label, in_range: candidate.in_range },
                shape: KernelShape { device, name, grid, block, dynamic_shared_bytes },
                kind: candidate.kind,
                local_bytes,
            });
        });
    }

    /// The calling thread's context and its device.
    fn locate(&self, call: DriverCall<'_>, state: &mut State) -> Option<Place> {
        let context = call.context()?;
        if let Some(known) = state.places.iter().find(|place| place.context == context) {
            return Some(*known);
        }
        let device = report(self.driver.current_device())?;
        let uuid = report(self.driver.uuid(device))?;
        with_stream(|stream| stream.write(&CudaDevice { ordinal: device, uuid }));
        state.places.push(Place { context, device, uuid });
        state.places.last().copied()
    }

    /// Saves everything and forgets every context, since one of them may be about to go.
    fn leave_contexts(&self, state: &mut State) {
        state.counters.release();
        let places = std::mem::take(&mut state.places);
        if self.order.takes_times() && state.captures == 0 {
            for Place { context, .. } in places {
                // A fault in a kernel is the program's to report.
                let _ = self.driver.within(context, || self.driver.synchronize());
            }
            report(self.cupti.flush_finished_activity());
        }
    }

    fn finish(&'static self) {
        let mut state = self.lock();
        // The calls that follow are gable's own.
        super::tracer::stop_recording_calls();
        self.leave_contexts(&mut state);
        state.counters.count_no_more();
        if self.order.takes_times() {
            report(self.cupti.flush_all_activity());
        }
        with_stream(|stream| stream.write(&ProfileFinished { pid: std::process::id() }));
    }
}
