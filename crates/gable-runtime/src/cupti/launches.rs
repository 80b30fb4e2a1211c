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
use gable_cupti::driver::Driver;
use gable_cupti::timeline::GRAPH_LAUNCH;
use gable_wire::now_ns;
use gable_wire::records::{
    CodeTask, CudaDevice, CuptiLibrary, KernelLaunch, KernelShape, LaunchCall, ProfileFinished,
    ProfileOrder,
};

use super::choice::Candidate;
use super::counters::Place;
use super::failure::report;
use super::isolation::OPENINGS;
use super::steering::Steering;
use super::tracer;
use super::windows::{Windows, Work};
use crate::host::{atexit, guard};
use crate::recorder::{fork_generation, with_stream};
use crate::{scope, torch};

const CAPTURE_BEGINNINGS: [&str; 2] = ["cuStreamBeginCapture", "cuStreamBeginCaptureToGraph"];
const CAPTURE_END: &str = "cuStreamEndCapture";
const CONTEXT_ENDS: [&str; 4] =
    ["cuCtxDestroy", "cuGreenCtxDestroy", "cuDevicePrimaryCtxRelease", "cuDevicePrimaryCtxReset"];
const UNLOADINGS: [&str; 2] = ["cuModuleUnload", "cuLibraryUnload"];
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
    steering: Steering,
    windows: Windows,
    /// By kernel and its handle, since asking the driver costs as much as noting the launch.
    local_bytes: BTreeMap<(u64, usize), Option<u32>>,
    /// When the launch under way began, if it is counted or tried.
    held_since_ns: Option<u64>,
    /// Its kind and when it began, if it is only tallied.
    tallied: Option<(u64, u64)>,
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
    let code: &[&str] = if order.code == CodeTask::None { &[] } else { &UNLOADINGS };
    let launches = [&LAUNCH_FUNCTIONS[..], &CAPTURE_BEGINNINGS, &graphs].concat();
    [&launches[..], &CONTEXT_ENDS, &OPENINGS, waits, code].concat()
}

pub(super) fn start(cupti: &'static Cupti, driver: &'static Driver, order: &'static ProfileOrder) {
    let path = cupti.path().as_os_str().as_bytes().to_vec();
    with_stream(|stream| stream.write(&CuptiLibrary { path }));
    if order.code != CodeTask::None {
        report(cupti.follow_modules());
        cupti.prepare_gate();
    }

    let state = Mutex::new(State {
        places: Vec::new(),
        captures: 0,
        steering: Steering::new(cupti, driver, order, finish_at_exit),
        windows: Windows::new(order.full_launches),
        local_bytes: BTreeMap::new(),
        held_since_ns: None,
        tallied: None,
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

#[inline]
pub(super) fn is_on() -> bool {
    LAUNCHES.get().is_some()
}

pub(super) fn on_driver_call(call: DriverCall<'_>) {
    enter(|launches| {
        if !launches.tallies(call) {
            launches.observe(call);
        }
    });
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

fn write_graph_launch(correlation: u32) {
    with_stream(|stream| {
        let label = stream.intern(&scope::label());
        stream.write(&LaunchCall { correlation, label, in_range: scope::is_in_range() });
    });
}

impl Launches {
    fn lock(&'static self) -> Lock {
        let held = HELD.with(|held| held.take());
        held.unwrap_or_else(|| self.state.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Whether anything is decided before a launch.
    fn steers(&self) -> bool {
        let ProfileOrder { passes, full_launches, code, .. } = self.order;
        !passes.is_empty() || full_launches.is_some() || *code != CodeTask::None
    }

    /// Takes the usual launch between windows. The program's own code pushes ours out of the caches
    /// before each launch, so what counts is how little of it there is.
    #[inline]
    fn tallies(&'static self, call: DriverCall<'_>) -> bool {
        if self.order.full_launches.is_none() || !LAUNCH_FUNCTIONS.contains(&call.function()) {
            return false;
        }
        let mut state = self.lock();
        if call.is_beginning() {
            state.tallied = self.to_tally(call, &state);
        } else if let Some((kind, start_ns)) = state.tallied.take() {
            if call.succeeded() {
                state.windows.tally(kind, start_ns);
            }
            return true;
        }
        let is_tallied = state.tallied.is_some();
        HELD.with(|held| held.set(Some(state)));
        is_tallied
    }

    #[inline]
    fn to_tally(&self, call: DriverCall<'_>, state: &State) -> Option<(u64, u64)> {
        (state.windows.is_paused() && state.captures == 0).then_some(())?;
        let place = state.places.iter().find(|place| Some(place.context) == call.context())?;
        let Candidate { kind, .. } = Candidate::new(call.launch()?, place.uuid, self.order);
        let start_ns = now_ns();
        state.windows.only_tallies(kind, start_ns).then_some((kind, start_ns))
    }

    #[inline(never)]
    fn observe(&'static self, call: DriverCall<'_>) {
        if WAITS.contains(&call.function()) {
            if call.succeeded() {
                // Another thread may be inside a launch, and will not be kept waiting for this.
                if let Ok(mut state) = self.state.try_lock() {
                    let is_capturing = state.captures > 0;
                    state.steering.rest(is_capturing);
                    state.windows.waited();
                }
                report(self.cupti.flush_finished_activity());
            }
        } else if UNLOADINGS.contains(&call.function()) {
            let mut state = self.lock();
            if call.is_beginning() && state.captures == 0 {
                let start_ns = now_ns();
                state.steering.save_code();
                state.steering.budget.charge(start_ns);
            }
        } else if OPENINGS.contains(&call.function()) {
            if call.succeeded() {
                self.lock().steering.isolation.open(call.function());
            }
        } else if call.is_beginning()
            && !self.steers()
            && LAUNCH_FUNCTIONS.contains(&call.function())
        {
            // It is only noted, and that is done after it.
        } else if call.is_beginning() {
            let mut state = self.lock();
            self.before(call, &mut state);
            if self.steers() {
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
        let start_ns = now_ns();
        let place = self.locate(call, state);
        let State { steering, windows, .. } = state;
        let candidate =
            place.zip(call.launch()).map(|(at, it)| Candidate::new(it, at.uuid, self.order));
        let graph = call.executable().map(|it| Work::Graph(it.address()));
        let capture = CAPTURE_BEGINNINGS.contains(&function).then_some(Work::Capture);
        let work = candidate.as_ref().map(|it| Work::Kernel(it.kind)).or(graph).or(capture);
        if let Some((work, place)) = work.zip(place)
            && windows.advance(work, start_ns)
        {
            if state.captures == 0 {
                steering.end_turn();
            }
            tracer::follow_windows(windows.is_paused());
            steering.follow_windows(windows.is_paused(), place);
        }
        torch::switch_operators(windows.wants_operators());
        match (place, &candidate, graph) {
            (Some(_), ..) if work.is_some() && windows.is_paused() => {}
            (Some(place), Some(candidate), _) if state.captures == 0 => {
                steering.before_kernel(place, candidate);
            }
            (Some(place), _, Some(graph)) if state.captures == 0 => {
                steering.before_graph(
                    place,
                    (graph, windows.kernels(graph)),
                    windows.recorded(graph),
                );
            }
            _ => {
                if capture.is_some() && state.captures == 0 {
                    steering.end_turn();
                }
                steering.counters.pause();
                state.captures += u32::from(CAPTURE_BEGINNINGS.contains(&function));
            }
        }
        if let Some(work) = work.filter(|_| state.captures == 0 && !windows.is_paused()) {
            steering.watch(work, call.correlation(), windows.recorded(work));
        }
        let is_recorded = candidate.is_some() && !windows.is_paused();
        let is_timed = !steering.is_untimed() && !windows.is_paused();
        if steering.timing.switch(is_timed) && steering.is_counting() {
            // The GPU is idle now, and the program itself may never wait for it.
            report(self.cupti.flush_finished_activity());
        }
        match state.steering.is_holding() {
            true => state.held_since_ns = Some(start_ns),
            false => state.steering.budget.charge(start_ns),
        }
        if is_recorded {
            torch::before_launch();
        }
    }

    fn after(&self, call: DriverCall<'_>, state: &mut State) {
        let function = call.function();
        let correlation = call.correlation();
        state.steering.after_launch();
        if !state.windows.is_paused() {
            torch::after_launch();
        }
        if function == CAPTURE_END || (CAPTURE_BEGINNINGS.contains(&function) && !call.succeeded())
        {
            state.captures = state.captures.saturating_sub(1);
        } else if let Some((executable, id)) = call.executable().zip(self.cupti.graph_of(call)) {
            match call.instantiated() {
                Some(graph) => {
                    let nodes = self.driver.count_nodes(graph).unwrap_or(1);
                    state.windows.add_graph(executable.address(), nodes as u64);
                    state.steering.add_graph(Work::Graph(executable.address()));
                }
                None => {
                    state.windows.launched(
                        Work::Graph(executable.address()),
                        id.into(),
                        correlation,
                    );
                    if !state.windows.is_paused() {
                        write_graph_launch(correlation);
                        if state.captures == 0 {
                            state
                                .steering
                                .after_work(Work::Graph(executable.address()), correlation);
                        }
                    }
                }
            }
        } else if let Some(launch) = call.launch().filter(|_| call.succeeded())
            && !(state.captures > 0 && self.driver.is_capturing(launch.stream))
            && let Some(place) = self.locate(call, state)
        {
            let candidate = Candidate::new(launch, place.uuid, self.order);
            state.windows.launched(Work::Kernel(candidate.kind), candidate.kind, correlation);
            if !state.windows.is_paused() {
                self.write_launch(correlation, place.device, &candidate, state);
                state.steering.after_kernel(place, correlation, &candidate);
            }
        }
        if let Some(start_ns) = state.held_since_ns.take() {
            state.steering.let_go();
            state.steering.budget.charge(start_ns);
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
        state.steering.counters.release();
        let places = std::mem::take(&mut state.places);
        if (self.order.takes_times() || self.order.code.samples()) && state.captures == 0 {
            for Place { context, .. } in places {
                // A fault in a kernel is the program's to report.
                let _ = self.driver.within(context, || self.driver.synchronize());
            }
            if self.order.takes_times() {
                report(self.cupti.flush_finished_activity());
            }
        }
        if state.captures == 0 {
            state.steering.save_code();
        }
        state.steering.forget_contexts();
        state.windows.waited();
        state.windows.save();
    }

    fn finish(&'static self) {
        let mut state = self.lock();
        // The calls that follow are gable's own.
        tracer::stop_recording_calls();
        self.leave_contexts(&mut state);
        state.steering.finish();
        if self.order.takes_times() {
            report(self.cupti.flush_all_activity());
        }
        with_stream(|stream| stream.write(&ProfileFinished { pid: std::process::id() }));
    }
}
