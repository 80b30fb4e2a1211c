//! Parallel regions through OMPT, the tool interface of OpenMP 5, as `omp-tools.h` declares it.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_uint};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use gable_wire::records::regions::Subject;

use super::gomp::IS_STARTING;
use super::site::Site;
use super::{barriers, is_wanted, leave, loader, tasks};
use crate::host::guard;
use crate::recorder::{notice, thread_id};

const PARALLEL_BEGIN: c_int = 3;
const PARALLEL_END: c_int = 4;
const TASK_CREATE: c_int = 5;
const TASK_SCHEDULE: c_int = 6;
const IMPLICIT_TASK: c_int = 7;
const TARGET: c_int = 8;
const SYNC_REGION: c_int = 23;
const SCOPE_BEGIN: c_int = 1;
const TASK_IS_IMPLICIT: c_int = 2;
const TASK_IS_EXPLICIT: c_int = 4;
/// Complete, cancelled, and detached.
const TASK_ENDS: [c_int; 3] = [1, 3, 4];
const IMPLICIT_BARRIER: c_int = 2;
/// Of any sort, implicit, explicit, the implementation's own, and that after a work-sharing construct.
const BARRIERS: [c_int; 5] = [1, IMPLICIT_BARRIER, 3, 4, 8];
const BARRIER_AT_END_OF_PARALLEL: c_int = 9;
const IS_LEAGUE: c_int = 0x4000_0000;

thread_local! {
    /// The region that this thread is about to begin, if the runtime has seen the call.
    pub(super) static ANNOUNCED: Cell<Option<&'static Site>> = const { Cell::new(None) };
}

/// The thread that last began a region. Its team takes it for their leader.
static PRIMARY: AtomicU32 = AtomicU32::new(0);

type Lookup = unsafe extern "C" fn(*const c_char) -> Option<SetCallback>;
type SetCallback = unsafe extern "C" fn(c_int, *const ()) -> c_int;
/// The word that a tool may keep with a region. Ours is its site, if it is recorded.
type RegionData<'a> = Option<&'a mut Option<&'static Site>>;
/// The word that a tool may keep with a task. Ours is 1 while a worker's part is open, and the
/// address of its site for an explicit task.
type TaskData<'a> = Option<&'a mut u64>;

#[repr(C)]
struct Tool {
    initialize: unsafe extern "C" fn(Lookup) -> c_int,
    finalize: extern "C" fn(),
    data: u64,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ompt_start_tool(version: c_uint, runtime: *const c_char) -> *mut Tool {
    type Start = unsafe extern "C" fn(c_uint, *const c_char) -> *mut Tool;
    let linked = guard(None, || loader::next(c"ompt_start_tool"));
    // SAFETY: the standard gives the function this type.
    let linked =
        linked.map(|at| unsafe { std::mem::transmute::<usize, Start>(at)(version, runtime) });
    let other = linked.unwrap_or_default();
    guard(other, || {
        let is_named = std::env::var_os("OMP_TOOL_LIBRARIES").is_some_and(|list| !list.is_empty());
        if !is_wanted(Subject::OpenMp) {
            other
        } else if is_named || !other.is_null() {
            notice("the program has another OMPT tool, so its OpenMP regions may be missing");
            other
        } else {
            Box::into_raw(Box::new(Tool { initialize, finalize, data: 0 }))
        }
    })
}

unsafe extern "C" fn initialize(lookup: Lookup) -> c_int {
    // SAFETY: the standard gives this name that type.
    let Some(set_callback) = (unsafe { lookup(c"ompt_set_callback".as_ptr()) }) else { return 0 };
    for (event, callback) in [
        (PARALLEL_BEGIN, parallel_begin as *const ()),
        (PARALLEL_END, parallel_end as *const ()),
        (TASK_CREATE, task_create as *const ()),
        (IMPLICIT_TASK, implicit_task as *const ()),
        (SYNC_REGION, sync_region as *const ()),
    ] {
        // SAFETY: each callback takes the arguments of its event, or the first of them.
        unsafe { set_callback(event, callback) };
    }
    for (subject, event, callback) in [
        (Subject::Task, TASK_SCHEDULE, task_schedule as *const ()),
        (Subject::Target, TARGET, target as *const ()),
    ] {
        if is_wanted(subject) {
            // SAFETY: as above.
            unsafe { set_callback(event, callback) };
        }
    }
    1
}

extern "C" fn finalize() {}

extern "C" fn parallel_begin(
    _task: usize,
    _frame: usize,
    region: RegionData<'_>,
    _threads: c_uint,
    flags: c_int,
    return_address: usize,
) {
    let Some(region) = region else { return };
    guard((), || PRIMARY.store(thread_id(), Relaxed));
    // A league of teams is no parallel region, nor is the one without code that begins each team.
    let call = return_address.checked_sub(1).filter(|_| flags & IS_LEAGUE == 0);
    let announced = ANNOUNCED.take();
    let find = || announced.or_else(|| Some(Site::at(call?, None, || &[])));
    *region = if IS_STARTING.replace(false) { None } else { guard(None, find) };
    region.inspect(|site| site.enter());
}

extern "C" fn parallel_end(region: RegionData<'_>) {
    if region.is_some_and(|site| site.is_some()) {
        leave(Subject::OpenMp);
    }
}

extern "C" fn implicit_task(
    endpoint: c_int,
    region: Option<&Option<&'static Site>>,
    task: TaskData<'_>,
    _threads: c_uint,
    member: c_uint,
    flags: c_int,
) {
    if endpoint != SCOPE_BEGIN {
        end_part(task);
    } else if let Some(task) = task {
        let is_worker = member != 0 && flags & TASK_IS_IMPLICIT != 0;
        let site = region.filter(|_| is_worker).copied().flatten();
        site.inspect(|_| crate::counting::join_team(PRIMARY.load(Relaxed)));
        site.inspect(|_| crate::causal::join_team());
        *task = site.inspect(|site| site.enter()).is_some().into();
    }
}

/// LLVM reports the end of a worker's task only when the next region wakes it, so its part ends
/// when it reaches the last barrier. Older versions tell that from others by its having no code.
extern "C" fn sync_region(kind: c_int, endpoint: c_int, _: usize, task: TaskData<'_>, code: usize) {
    let is_last = kind == BARRIER_AT_END_OF_PARALLEL || (kind == IMPLICIT_BARRIER && code == 0);
    if !is_last && !BARRIERS.contains(&kind) {
        return;
    }
    match endpoint {
        SCOPE_BEGIN if is_last && task.as_deref() == Some(&1) => end_part(task),
        SCOPE_BEGIN if is_last => barriers::begin_before(Subject::TeamEnd, code),
        SCOPE_BEGIN => barriers::begin_before(Subject::TeamBarrier, code),
        _ => barriers::end(),
    }
}

extern "C" fn task_create(
    _parent: usize,
    _frame: usize,
    task: TaskData<'_>,
    flags: c_int,
    _has_dependences: c_int,
    return_address: usize,
) {
    let Some(task) = task.filter(|_| flags & TASK_IS_EXPLICIT != 0) else { return };
    barriers::note_task();
    if is_wanted(Subject::Task) && !tasks::IS_WRAPPED.get() {
        let site = guard(None, || Site::before(return_address));
        *task = site.map_or(0, |site| std::ptr::from_ref(site).expose_provenance() as u64);
    }
}

extern "C" fn task_schedule(prior: usize, status: c_int, next: Option<&u64>) {
    let Some(next) = next else { return };
    // SAFETY: a word above 1 is from `task_create`, and sites are never freed.
    let site = (*next > 1).then(|| unsafe { &*(*next as *const Site) });
    let next = std::ptr::from_ref(next).addr();
    guard((), || tasks::switch(prior, TASK_ENDS.contains(&status), next, site));
}

extern "C" fn target(_kind: c_int, endpoint: c_int, _: c_int, _: usize, _: u64, code: usize) {
    match guard(None, || Site::before(code)) {
        Some(site) if endpoint == SCOPE_BEGIN => site.enter_as(Subject::Target),
        Some(_) => leave(Subject::Target),
        None => {}
    }
}

fn end_part(task: TaskData<'_>) {
    if let Some(open @ 1) = task {
        *open = 0;
        leave(Subject::OpenMp);
    }
}
