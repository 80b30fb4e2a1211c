//! Each thread's state, reached without the loader.
//!
//! After a `dlopen`, the usual way to a thread-local variable may call the program's allocator. The
//! runtime is preloaded, so its variables are at one distance from every thread's pointer.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::file::Buffer;

#[repr(C)]
pub struct Local {
    /// The start of a `ThreadFile`, except while the handler's cost is measured.
    pub buffer: Cell<*mut Buffer>,
    pub is_busy: Cell<bool>,
    /// Whether the thread has paused itself.
    pub is_paused: Cell<bool>,
}

/// From the thread pointer to its [`Local`].
pub static OFFSET: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static LOCAL: Local =
        const { Local { buffer: Cell::new(std::ptr::null_mut()), is_busy: Cell::new(false), is_paused: Cell::new(false) } };
}

fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the first word of a thread's block holds the block's address.
    unsafe { std::arch::asm!("mov {}, fs:[0]", out(reg) pointer, options(nostack, readonly)) };
    pointer
}

/// Call it before [`local`].
pub fn prepare() {
    let address = LOCAL.with(|local| std::ptr::from_ref(local).expose_provenance());
    OFFSET.store(address.wrapping_sub(thread_pointer()), Relaxed);
}

pub fn local() -> &'static Local {
    // SAFETY: it is this thread's `LOCAL`, which is never dropped and cannot pass to another.
    unsafe { &*(thread_pointer().wrapping_add(OFFSET.load(Relaxed)) as *const Local) }
}

pub fn set_paused(is_paused: bool) {
    LOCAL.with(|local| local.is_paused.set(is_paused));
}
