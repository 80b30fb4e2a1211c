//! OpenMP's explicit tasks, on the threads that run them.

use std::cell::{Cell, RefCell};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use gable_wire::records::regions::Subject;

use super::site::Site;
use super::{is_wanted, leave};
use crate::host::guard;
use crate::recorder::notice;

const SIDE: usize = 16;

type Body = unsafe extern "C-unwind" fn(usize);

/// libgomp lays out a task's data itself, so only the address of a stand-in tells its body.
static BODIES: [OnceLock<(usize, &'static Site)>; SIDE * SIDE] = [const { OnceLock::new() }; _];

thread_local! {
    /// Set while libgomp's function makes a task. LLVM's runtime serves GCC's programs too, and
    /// would report it a second time.
    pub(super) static IS_WRAPPED: Cell<bool> = const { Cell::new(false) };
    /// The tasks that OMPT has begun on this thread, by the address of their data.
    static OPEN: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

#[inline(never)]
unsafe extern "C-unwind" fn run_body(data: usize, slot: usize) {
    let Some(&(body, site)) = BODIES[slot].get() else { return };
    site.enter_as(Subject::Task);
    // SAFETY: this is the call that libgomp would have made.
    unsafe { std::mem::transmute::<usize, Body>(body)(data) };
    leave(Subject::Task);
}

unsafe extern "C-unwind" fn stand_in<const ROW: usize, const COLUMN: usize>(data: usize) {
    // SAFETY: as for the body.
    unsafe { run_body(data, ROW * SIDE + COLUMN) }
}

macro_rules! stand_ins {
    ($($index:literal)+) => {{
        const fn row<const ROW: usize>() -> [Body; SIDE] {
            [$(stand_in::<ROW, $index>),+]
        }
        [$(row::<$index>()),+]
    }};
}

const STAND_INS: [[Body; SIDE]; SIDE] = stand_ins!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);

/// What to give libgomp in place of a task's body.
pub(super) fn timed(body: usize) -> usize {
    static IS_TOLD: AtomicBool = AtomicBool::new(false);
    if !is_wanted(Subject::Task) {
        return body;
    }
    guard(body, || {
        let site = Site::at(body, None, || &[]);
        let slot = BODIES.iter().position(|slot| slot.get_or_init(|| (body, site)).0 == body);
        if slot.is_none() && !IS_TOLD.swap(true, Relaxed) {
            notice("the program has over 256 task constructs, and the later ones are left out");
        }
        slot.map_or(body, |slot| STAND_INS[slot / SIDE][slot % SIDE] as usize)
    })
}

/// The thread turns from one task to another, which has a site if it is explicit.
pub(super) fn switch(prior: usize, has_ended: bool, next: usize, site: Option<&'static Site>) {
    let _ = OPEN.try_with(|open| {
        let mut open = open.borrow_mut();
        let begun = site.filter(|_| !open.contains(&next));
        if (has_ended || begun.is_none()) && open.pop_if(|top| *top == prior).is_some() {
            leave(Subject::Task);
        }
        if let Some(site) = begun {
            open.push(next);
            site.enter_as(Subject::Task);
        }
    });
}
