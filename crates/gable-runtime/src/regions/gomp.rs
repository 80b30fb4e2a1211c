//! Parallel regions of programs that GCC compiled. libgomp has no tool interface, so the runtime
//! wraps the functions that start a team, and the body that each thread runs.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::os::unix::ffi::OsStringExt;
use std::sync::{Mutex, PoisonError};

use gable_wire::records::regions::Subject;

use super::{enter, is_wanted, leave, loader};
use crate::host::guard;
use crate::recorder::thread_id;

/// Where a region is in the program.
pub(super) struct Site {
    /// As in [`Enter`](gable_wire::records::regions::Enter).
    name: Vec<u8>,
    address: u64,
    /// The function that starts its team, if the runtime wraps that.
    start_team: Option<usize>,
}

/// By the address of their code.
type Sites = BTreeMap<usize, &'static Site>;

static SITES: Mutex<Sites> = Mutex::new(Sites::new());

thread_local! {
    static KNOWN: RefCell<Sites> = const { RefCell::new(Sites::new()) };
    /// Set while a wrapper starts a team. LLVM's runtime serves GCC's programs too, and would
    /// report the region a second time.
    pub(super) static IS_STARTING: Cell<bool> = const { Cell::new(false) };
}

impl Site {
    /// `source` gives what the compiler says of it, if anything.
    pub fn at<'a>(
        code: usize,
        wrapped: Option<&CStr>,
        source: impl FnOnce() -> &'a [u8],
    ) -> &'static Self {
        if let Ok(Some(site)) = KNOWN.try_with(|known| known.borrow().get(&code).copied()) {
            return site;
        }
        let found = Self::find(code, wrapped, source());
        let mut sites = SITES.lock().unwrap_or_else(PoisonError::into_inner);
        let site = *sites.entry(code).or_insert_with(|| Box::leak(Box::new(found)));
        let _ = KNOWN.try_with(|known| known.borrow_mut().insert(code, site));
        site
    }

    fn find(code: usize, wrapped: Option<&CStr>, source: &[u8]) -> Self {
        let object = loader::objects().into_iter().find(|object| object.holds(code));
        let address = code.wrapping_sub(object.as_ref().map_or(0, |object| object.bias)) as u64;
        let file = object.and_then(|object| match object.path.into_bytes() {
            path if path.is_empty() => std::env::current_exe().ok(),
            path => std::path::absolute(std::ffi::OsString::from_vec(path)).ok(),
        });
        let file = file.unwrap_or_default().into_os_string().into_vec();
        let name = [&file, &b"\0"[..], source].concat();
        Self { name, address, start_team: wrapped.and_then(|name| loader::bound_for(name, code)) }
    }

    /// The site, and the `function` that starts its team. The program cannot go on without that.
    pub fn starter(site: Option<&'static Self>, function: &str) -> (&'static Self, usize) {
        site.and_then(|site| Some((site, site.start_team?))).unwrap_or_else(|| {
            eprintln!("error: no library defines {function}");
            std::process::abort()
        })
    }

    pub fn enter(&self) {
        enter(Subject::OpenMp, &self.name, self.address);
    }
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
        team.site.enter();
    }
    // SAFETY: this is the call that libgomp would have made.
    unsafe { (team.body)(team.data) };
    if is_worker {
        leave(Subject::OpenMp);
    }
}

macro_rules! wrap {
    ($($name:ident($($argument:ident),+) $(reading $data:ident)?;)+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(body: Body, data: usize, $($argument: usize),+) -> usize {
            type Real = unsafe extern "C-unwind" fn(Body, usize, $($argument: usize),+) -> usize;
            let name = CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes());
            let site = guard(None, || Some(Site::at(body as usize, name.ok(), || &[])));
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
