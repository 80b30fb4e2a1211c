//! The runtime's own memory.
//!
//! A block of the runtime's at the top of the program's heap would keep that from shrinking, which
//! can make a program twice as fast as it is alone. No lock is taken, so a fork or a signal may come
//! at any point.

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::c_long;
use std::ptr::null_mut;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::host::syscall;

const IS_X86: bool = cfg!(target_arch = "x86_64");
const SYS_MMAP: c_long = if IS_X86 { 9 } else { 222 };
const SYS_MUNMAP: c_long = if IS_X86 { 11 } else { 215 };
const READ_WRITE: usize = 3;
const PRIVATE_ANONYMOUS: usize = 0x22;
/// Every mapping is aligned to this.
const PAGE: usize = 4096;

/// Blocks have the powers of two between these sizes. Anything larger is a mapping of its own.
const SMALLEST: usize = 16;
const LARGEST: usize = 32 << 10;
const CLASSES: usize = (LARGEST / SMALLEST).ilog2() as usize + 1;
/// The least that is mapped at once.
const SLAB: usize = 8 << 10;

/// Linux gives addresses of 48 bits unless it is asked for more, and a block's last four are 0.
const COUNT_BITS: u32 = usize::BITS - (48 - SMALLEST.ilog2());
const COUNT: usize = (1 << COUNT_BITS) - 1;

/// Free blocks of one size, each of which starts with the address of the next. The word has the
/// first one, and a count of changes by which a thread sees that this was taken and put back.
struct FreeList(AtomicUsize);

impl FreeList {
    fn first(word: usize) -> usize {
        (word >> COUNT_BITS) * SMALLEST
    }

    fn after(word: usize, first: usize) -> usize {
        (first / SMALLEST) << COUNT_BITS | word.wrapping_add(1) & COUNT
    }

    fn link(block: usize) -> &'static AtomicUsize {
        // SAFETY: blocks are aligned and never unmapped. What is read from one that another thread
        // has just taken is thrown away, because the count has changed.
        unsafe { AtomicUsize::from_ptr(block as *mut usize) }
    }

    fn push(&self, block: usize) {
        self.0.update(Release, Relaxed, |word| {
            Self::link(block).store(Self::first(word), Relaxed);
            Self::after(word, block)
        });
    }

    fn pop(&self) -> Option<usize> {
        let rest = |word| match Self::first(word) {
            0 => None,
            block => Some(Self::after(word, Self::link(block).load(Relaxed))),
        };
        self.0.try_update(Acquire, Acquire, rest).ok().map(Self::first)
    }
}

struct Heap([FreeList; CLASSES]);

#[global_allocator]
static HEAP: Heap = Heap([const { FreeList(AtomicUsize::new(0)) }; CLASSES]);

/// It goes past any `mmap` that the program or its libraries define.
fn map(bytes: usize) -> Option<usize> {
    // SAFETY: a new mapping at an address of the kernel's choice affects no other memory.
    let start =
        unsafe { syscall(SYS_MMAP, 0usize, bytes, READ_WRITE, PRIVATE_ANONYMOUS, -1isize, 0usize) };
    usize::try_from(start).ok()
}

impl Heap {
    /// The size of the block for a layout, and the list of those unless it is a mapping.
    fn class(&self, layout: Layout) -> (usize, Option<&FreeList>) {
        match layout.size().max(layout.align()).max(SMALLEST) {
            bytes if bytes > LARGEST => (bytes, None),
            bytes => {
                let bytes = bytes.next_power_of_two();
                (bytes, Some(&self.0[(bytes / SMALLEST).ilog2() as usize]))
            }
        }
    }

    fn take(&self, layout: Layout) -> Option<usize> {
        (layout.align() <= PAGE).then_some(())?;
        let (bytes, list) = self.class(layout);
        let Some(list) = list else { return map(bytes) };
        list.pop().or_else(|| {
            let slab = map(bytes.max(SLAB))?;
            (slab + bytes..slab + SLAB).step_by(bytes).for_each(|block| list.push(block));
            Some(slab)
        })
    }
}

// SAFETY: a block is as large and as aligned as its layout, and is either on one list or lent out.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.take(layout).map_or(null_mut(), |block| block as *mut u8)
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the block has that size. A new mapping is zero already, and takes no memory yet.
        unsafe {
            let block = self.alloc(layout);
            if !block.is_null() && self.class(layout).1.is_some() {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match self.class(layout) {
            (_, Some(list)) => list.push(block as usize),
            // SAFETY: that is the whole mapping, and the caller is done with it.
            (bytes, None) => _ = unsafe { syscall(SYS_MUNMAP, block, bytes) },
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn threads_that_trade_blocks_of_every_size_never_share_one() {
        let trade = |mark: u8| {
            let mut kept = std::collections::VecDeque::new();
            for round in 0..20_000_usize {
                let size = (1 << (round % 18)) + round % 3;
                let mut block = vec![0_u8; size];
                assert_eq!([block[0], block[size - 1]], [0; 2]);
                block.fill(mark);
                kept.push_back(block);
                if let Some(old) = kept.len().gt(&40).then(|| kept.pop_front()).flatten() {
                    assert_eq!([old[0], old[old.len() - 1]], [mark; 2]);
                }
            }
        };
        std::thread::scope(|scope| (1..=4).for_each(|mark| _ = scope.spawn(move || trade(mark))));
    }
}
