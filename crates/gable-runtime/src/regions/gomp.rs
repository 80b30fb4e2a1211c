//! Parallel regions of programs that GCC compiled. libgomp has no tool interface, so the runtime
//! wraps the functions that start a team, and the body that each thread runs.

use std::cell::Cell;
use std::ffi::CStr;

use gable_wire::records::regions::Subject;

use super::site::Site;
use super::{barriers, is_wanted, leave};
use crate::host::guard;
use crate::recorder::thread_id;

thread_local! {
    /// Set while a wrapper starts a team. LLVM's runtime serves GCC's programs too, and would
    /// report the region a second time.
    pub(super) static IS_STARTING: Cell<bool> = const { Cell::new(false) };
}

type Body = unsafe extern "C-unwind" fn(usize);

/// What the threads of a team are given in place of the program's data.
#[repr(C)]
struct Team {
    /// libgomp looks for a region's task reductions in the first word of its data.
    reductions: usize,
    body: Body,
    data: usize,
    site: &'static Site,
    primary: u32,
}

/// Exported so that it has a name in sampled stacks.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn gable_team_member(team: usize) {
    // SAFETY: the wrapper passed a team, and waits for every member.
    let team = unsafe { &*(team as *const Team) };
    IS_STARTING.set(false);
    let is_worker = thread_id() != team.primary;
    if is_worker {
        crate::counting::join_team(team.primary);
        crate::causal::join_team();
        team.site.enter();
    }
    // SAFETY: this is the call that libgomp would have made.
    unsafe { (team.body)(team.data) };
    if is_worker {
        leave(Subject::OpenMp);
    } else {
        barriers::begin(Subject::TeamEnd, || Some(team.site));
    }
}

macro_rules! wrap {
    ($($name:ident($($argument:ident),+) $(reading $data:ident)?;)+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(body: Body, data: usize, $($argument: usize),+) -> usize {
            type Real = unsafe extern "C-unwind" fn(Body, usize, $($argument: usize),+) -> usize;
            let name = CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes());
            // Only a site that is new to this thread is asked for its source.
            let source = || {
                barriers::follow_libgomp(body as usize);
                &[][..]
            };
            let site = guard(None, || Some(Site::at(body as usize, name.ok(), source)));
            let (site, real) = Site::starter(site, stringify!($name));
            // SAFETY: each of its arguments is a word, as is its result if it has one.
            let real = unsafe { std::mem::transmute::<usize, Real>(real) };
            if !is_wanted(Subject::OpenMp) {
                // SAFETY: the program's own call.
                return unsafe { real(body, data, $($argument),+) };
            }
            // SAFETY: libgomp reads the same word.
            let reductions = [$(unsafe { $data(data) },)? 0][0];
            let team = Team { reductions, body, data, site, primary: thread_id() };
            site.enter();
            IS_STARTING.set(true);
            // SAFETY: the program's own call, with a body that calls the program's.
            let result = unsafe { real(gable_team_member, &raw const team as usize, $($argument),+) };
            barriers::end();
            leave(Subject::OpenMp);
            result
        }
    )+};
}

/// # Safety
/// `data` points at a word.
unsafe fn first_word(data: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { (data as *const usize).read() }
}

wrap! {
    GOMP_parallel(threads, flags);
    GOMP_parallel_reductions(threads, flags) reading first_word;
    GOMP_parallel_sections(threads, count, flags);
    GOMP_parallel_loop_static(threads, start, end, step, chunk, flags);
    GOMP_parallel_loop_dynamic(threads, start, end, step, chunk, flags);
    GOMP_parallel_loop_guided(threads, start, end, step, chunk, flags);
    GOMP_parallel_loop_nonmonotonic_dynamic(threads, start, end, step, chunk, flags);
    GOMP_parallel_loop_nonmonotonic_guided(threads, start, end, step, chunk, flags);
    GOMP_parallel_loop_runtime(threads, start, end, step, flags);
    GOMP_parallel_loop_nonmonotonic_runtime(threads, start, end, step, flags);
    GOMP_parallel_loop_maybe_nonmonotonic_runtime(threads, start, end, step, flags);
}
