//! Tracing a CUDA program: turning CUPTI on and off, and getting its buffers out in time.
//!
//! A thread of ours does all the flushing. The program's threads only ever wait for it, and not
//! for long, so a process can end from a signal handler or with a hung GPU.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use gable_cupti::activity::{Receiver, Record};
use gable_cupti::callback::DriverCall;
use gable_cupti::calls::TimedCall;
use gable_cupti::driver::Driver;
use gable_cupti::timeline::{
    Activity, CALL_KINDS, EVERY_CALL_SETTING, GRAPH_FUNCTIONS, SETUP_KINDS, TRIVIAL_CALLS,
    WORK_KINDS,
};
use gable_cupti::{Cupti, Error, layout};
use gable_wire::records::CudaDevice;
use gable_wire::records::markers::START_PAUSED;
use gable_wire::records::timeline::{ApiCall, PERIODIC_SETTING, Tracing};
use gable_wire::standby::STANDBY_SETTING;
use gable_wire::{Recording, now_ns};

use super::failure::report;
use super::{durations, graphs, timeline};
use crate::host::{atexit, guard, spawn};
use crate::pause::{self, is_collecting};
use crate::recorder::{notice, thread_id, with_stream};

const FLUSH_INTERVAL: Duration = Duration::from_millis(250);
/// How soon CUPTI follows the launcher's collection periods.
const PERIOD_POLL_INTERVAL: Duration = Duration::from_millis(2);
const LONGEST_WAIT_AT_EXIT: Duration = Duration::from_secs(10);
/// How far a time may lie outside the life of the trace, since a GPU's times are interpolated.
const CLOCK_TOLERANCE_NS: u64 = 1_000_000_000;

const PROFILER_START: &str = "cuProfilerStart";
const PROFILER_STOP: &str = "cuProfilerStop";

/// Parts of the names of the calls that a profile records between its windows too. They are few,
/// and findings and the numbers of graphs rest on them.
const BLOCKING_CALLS: [&str; 6] =
    ["Memcpy", "Malloc", "Alloc", "Free", "Synchronize", "GraphInstantiate"];

const SECOND_CLIENT: &str = "another profiler in the process, such as torch.profiler, is using CUPTI, \
    which serves one client; turn it off and trace again";

struct Tracer {
    cupti: &'static Cupti,
    driver: &'static Driver,
    recording: &'static Recording,
    /// A forked child inherits the tracer, but neither its thread nor a usable CUDA.
    pid: u32,
    start_ns: u64,
    /// Whether the event kinds are on; `None` once CUPTI is no longer ours to switch.
    switched_on: Mutex<Option<bool>>,
    flusher: OnceLock<Thread>,
    /// Those of the flusher, and of the thread that waits for the GPU; 0 until they start.
    own_threads: [AtomicU32; 2],
    /// Whether calls come from callbacks, which cost nothing once they are off: between the windows
    /// of a profile, or on standby.
    times_calls: bool,
    is_between_windows: AtomicBool,
    exiting: AtomicBool,
    finished: AtomicBool,
}

static TRACER: OnceLock<Tracer> = OnceLock::new();

thread_local! {
    static CLOCK_WAS_READ: Cell<bool> = const { Cell::new(false) };
}

fn tracer() -> Option<&'static Tracer> {
    TRACER.get().filter(|tracer| tracer.pid == std::process::id())
}

pub(super) fn is_active() -> bool {
    tracer().is_some()
}

/// Says why there is no timeline.
pub(super) fn give_up(error: Error) {
    let advice = match error.code {
        layout::CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED => SECOND_CLIENT,
        _ => "`gable doctor` says what is missing",
    };
    notice(&format!("GPU work is not traced: {error}; {advice}"));
}

/// The driver's functions that it needs to hear of.
pub(super) fn functions(recording: &Recording) -> Vec<&'static str> {
    let mut functions = GRAPH_FUNCTIONS.to_vec();
    if recording.setting(START_PAUSED).is_some() {
        functions.extend([PROFILER_START, PROFILER_STOP]);
    }
    functions
}

pub(super) fn start(
    cupti: &'static Cupti,
    driver: &'static Driver,
    recording: &'static Recording,
    has_windows: bool,
) -> Result<(), Error> {
    cupti.use_system_ids_and_clock(read_clock)?;
    let times_calls = has_windows || recording.setting(STANDBY_SETTING).is_some();
    let tracer = TRACER.get_or_init(|| Tracer {
        cupti,
        driver,
        recording,
        pid: std::process::id(),
        start_ns: now_ns(),
        switched_on: Mutex::new(None),
        flusher: OnceLock::new(),
        own_threads: Default::default(),
        times_calls,
        is_between_windows: AtomicBool::new(false),
        exiting: AtomicBool::new(false),
        finished: AtomicBool::new(false),
    });
    cupti.start_activity(&SETUP_KINDS, Receiver { record: on_record, dropped: count_lost })?;
    if times_calls {
        cupti.time_calls(now_ns, on_call);
    }
    let flusher = spawn(|| tracer.flush_until_exit());
    let flusher =
        flusher.map_err(|error| Error { code: 0, message: format!("no thread: {error}") })?;
    tracer.flusher.get_or_init(|| flusher.thread().clone());
    atexit(finish);
    with_stream(|stream| stream.write(&Tracing { time_ns: tracer.start_ns, ended: false }));
    *tracer.switch() = Some(false);
    pause::on_change(follow_pause);
    follow_pause();
    Ok(())
}

/// For a process whose CUDA may have started before the tracer.
pub(crate) fn describe_machine() {
    // If this fails, its GPUs only have no names.
    tracer().inspect(|tracer| drop(SETUP_KINDS.map(|kind| tracer.cupti.dump_activity(kind))));
}

/// On standby no launches are noted, and a profile needs to know which GPU is which.
fn name_devices(driver: &Driver) {
    for (ordinal, uuid) in (0..).map_while(|at| Some((at, driver.uuid(at).ok()?))) {
        with_stream(|stream| stream.write(&CudaDevice { ordinal, uuid }));
    }
}

/// Turns CUPTI off while nothing is being collected, so that the program runs at full speed.
fn follow_pause() {
    let Some(tracer) = tracer() else { return };
    let mut switched_on = tracer.switch();
    let wanted = is_collecting();
    if *switched_on == Some(!wanted) {
        *switched_on = Some(wanted);
        let calls = tracer.switch_calls(wanted);
        let work = WORK_KINDS.map(|kind| tracer.cupti.switch_activity(kind, wanted));
        if let Some(error) = work.into_iter().chain([calls]).find_map(Result::err) {
            notice(&format!("some GPU work may be missing from the trace: {error}"));
        }
    }
}

/// Between the windows of a profile, leaves out the launches of graphs, fills and most calls.
pub(super) fn follow_windows(is_between: bool) {
    let Some(tracer) = tracer() else { return };
    if tracer.is_between_windows.swap(is_between, SeqCst) != is_between
        && let Some(true) = *tracer.switch()
    {
        // With kernels off, CUPTI gives some fills no times.
        report(tracer.cupti.switch_activity(layout::CUPTI_ACTIVITY_KIND_MEMSET, !is_between));
        report(tracer.switch_calls(true));
    }
}

/// Leaves the calling thread's calls out of the timeline.
pub(super) fn disown_thread() {
    tracer().inspect(|tracer| tracer.own_threads[1].store(thread_id(), SeqCst));
}

/// Leaves calls out of the timeline from now on.
pub(super) fn stop_recording_calls() {
    if let Some(tracer) = tracer().filter(|tracer| tracer.switch().take().is_some()) {
        // If this fails, the timeline only holds more.
        let _ = tracer.switch_calls(false);
    }
}

impl Tracer {
    fn switch(&self) -> MutexGuard<'_, Option<bool>> {
        self.switched_on.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn switch_calls(&self, on: bool) -> Result<(), Error> {
        let keeps_all = self.recording.setting(EVERY_CALL_SETTING).is_some();
        let is_trivial = |name: &str| !keeps_all && TRIVIAL_CALLS.contains(&name);
        if self.times_calls {
            let is_between = self.is_between_windows.load(SeqCst);
            let blocks = |name: &str| BLOCKING_CALLS.iter().any(|part| name.contains(part));
            let is_timed = |name: &str| on && !is_trivial(name) && (!is_between || blocks(name));
            return self.cupti.switch_timed_calls(is_timed);
        }
        let results = CALL_KINDS.map(|kind| self.cupti.switch_activity(kind, on));
        if on {
            // If this fails, the trace only holds more.
            let _ = self.cupti.switch_calls(is_trivial, false);
        }
        results.into_iter().collect()
    }

    fn is_own(&self, tid: u32) -> bool {
        self.own_threads.iter().any(|own| own.load(SeqCst) == tid)
    }

    fn flush_until_exit(&self) {
        self.own_threads[0].store(thread_id(), SeqCst);
        let periodic = self.recording.setting(PERIODIC_SETTING).is_some();
        let mut last_flush = Instant::now();
        let mut has_devices = self.recording.setting(STANDBY_SETTING).is_none();
        loop {
            thread::park_timeout(if periodic { PERIOD_POLL_INTERVAL } else { FLUSH_INTERVAL });
            follow_pause();
            if !has_devices && is_collecting() && Driver::is_started() {
                has_devices = true;
                name_devices(self.driver);
            }
            let exiting = self.exiting.load(SeqCst);
            if !exiting && last_flush.elapsed() < FLUSH_INTERVAL {
                continue;
            }
            last_flush = Instant::now();
            if !self.is_still_ours() {
                notice(&format!("GPU work is missing from part of the trace: {SECOND_CLIENT}"));
                break;
            }
            let cupti = self.cupti;
            let flushed =
                if exiting { cupti.flush_all_activity() } else { cupti.flush_finished_activity() };
            self.recording.compare_clocks_if_due(now_ns());
            if exiting {
                flushed.unwrap_or_else(|error| {
                    notice(&format!("the last GPU work is missing: {error}"))
                });
                break;
            }
        }
        *self.switch() = None;
        with_stream(|stream| stream.write(&Tracing { time_ns: now_ns(), ended: true }));
        self.finished.store(true, SeqCst);
    }

    /// CUPTI lets a second client replace our callbacks and tells no one. So make a call of our
    /// own, and see whether CUPTI still asks us for the time. A profile tells by its launches.
    fn is_still_ours(&self) -> bool {
        let switched_on = self.switch();
        CLOCK_WAS_READ.set(false);
        self.times_calls
            || *switched_on != Some(true)
            || self.driver.cuda_version().is_err()
            || CLOCK_WAS_READ.get()
    }

    /// Work that had not finished at exit has no times, and a second client brings its own clock.
    fn is_plausible(&self, [start_ns, end_ns]: [u64; 2]) -> bool {
        let earliest_ns = self.start_ns.saturating_sub(CLOCK_TOLERANCE_NS);
        earliest_ns < start_ns && start_ns <= end_ns && end_ns < now_ns() + CLOCK_TOLERANCE_NS
    }
}

extern "C" fn read_clock() -> u64 {
    CLOCK_WAS_READ.set(true);
    now_ns()
}

fn on_record(record: Record<'_>) {
    let (Some(tracer), Some(activity)) = (TRACER.get(), record.activity()) else { return };
    if matches!(activity, Activity::Call(call) if tracer.is_own(call.threadId)) {
        return;
    }
    if timeline::span(&activity).is_none_or(|span| tracer.is_plausible(span)) {
        if let Activity::Kernel(kernel, name) = activity {
            durations::add_kernel(
                kernel.correlationId,
                name.to_bytes(),
                [kernel.start, kernel.end],
            );
        }
        with_stream(|stream| timeline::write(tracer.cupti, stream, &activity));
    } else {
        count_lost(1);
    }
}

fn on_call(TimedCall { function, is_of_driver, correlation, start_ns, end_ns }: TimedCall) {
    let tid = thread_id();
    if TRACER.get().is_some_and(|tracer| !tracer.is_own(tid)) {
        with_stream(|stream| {
            let name = stream.intern(function.as_bytes());
            stream.write(&ApiCall {
                start_ns,
                end_ns,
                correlation,
                tid,
                name,
                driver: is_of_driver,
            });
        });
    }
}

fn count_lost(records: u64) {
    if with_stream(|stream| stream.count_lost(records)).is_none() {
        // The failure to get a stream has counted one.
        TRACER.get().inspect(|tracer| tracer.recording.count_lost(records - 1));
    }
}

pub(super) fn on_driver_call(call: DriverCall<'_>) {
    let Some(tracer) = TRACER.get() else { return };
    guard((), || match call.function() {
        PROFILER_START if call.succeeded() => pause::resume(PROFILER_START),
        PROFILER_STOP if call.succeeded() => pause::pause(PROFILER_STOP),
        function if GRAPH_FUNCTIONS.contains(&function) => {
            let is_paused = !is_collecting();
            if is_paused {
                // A period may have ended just now, and CUPTI must not record one launch more.
                follow_pause();
            }
            graphs::note(tracer.cupti, call, !is_paused && !tracer.is_between_windows.load(SeqCst));
        }
        _ => {}
    });
}

/// Has the last records delivered. It takes no lock, so a signal handler may call it.
pub(crate) extern "C" fn finish() {
    let Some((tracer, flusher)) = tracer().and_then(|tracer| Some((tracer, tracer.flusher.get()?)))
    else {
        return;
    };
    tracer.exiting.store(true, SeqCst);
    flusher.unpark();
    let asked = Instant::now();
    while !tracer.finished.load(SeqCst) && asked.elapsed() < LONGEST_WAIT_AT_EXIT {
        thread::sleep(Duration::from_micros(200));
    }
}
