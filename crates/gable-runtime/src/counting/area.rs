//! A thread's counters. [`gable_wire::records::counting`] gives the layout that probes rely on.

use std::cell::Cell;
use std::ffi::{c_int, c_long};
use std::fs::File;
use std::mem::offset_of;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};
use std::sync::{LazyLock, OnceLock};

use gable_wire::Ticks;
use gable_wire::records::counting::{
    BURST, BURST_SETTING, CALL_ROUTINE, CHUNK_SLOTS, COUNTERS, Checkpoint, DROPPED, LINE_ROUTINE,
    MARKS, MAX_SLOTS, MAX_TIMED_FUNCTIONS, MUTED, SLOTS_SETTING, STRING_ROUTINE,
};

use super::levels::Levels;
use crate::recorder::{Stream, recording};

const SYS_ARCH_PRCTL: c_long = 158;
const ARCH_SET_GS: c_long = 0x1001;
const PROT_READ: c_int = 1;
const PROT_READ_WRITE: c_int = 3;
const MAP_PRIVATE_ANONYMOUS_NORESERVE: c_int = 0x2 | 0x20 | 0x4000;
const MAP_SHARED_FIXED: c_int = 0x1 | 0x10;
const MADV_NOHUGEPAGE: c_int = 15;

/// A harvest is cut into records that fit the stream's buffer.
const RECORD_BYTES: usize = 8 << 10;

unsafe extern "C" {
    fn mmap(at: usize, size: usize, prot: c_int, flags: c_int, fd: c_int, from: i64) -> usize;
    fn madvise(at: usize, size: usize, advice: c_int) -> c_int;
}

/// The addresses that probes call.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Routines {
    pub call: usize,
    pub line: usize,
    pub string: usize,
}

/// Who reads the counters.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reader {
    /// Their own thread, which alone can clear marks: a loop sets its mark only once.
    Owner,
    Other,
    /// One that leaves the gains for the next harvest. It meets the thread at no edge of a kernel,
    /// so its time cannot tell whose they are.
    Checkpoint,
}

/// The beginning of an area. The rest is address space that takes memory only where it is touched.
#[repr(C)]
pub(super) struct Area {
    routines: Routines,
    /// For routines, which cannot take an address in the `gs` segment.
    pub own_address: *mut u8,
    next: AtomicPtr<Area>,
    /// 0 while no thread has it.
    thread: AtomicU32,
    is_being_harvested: AtomicBool,
    /// Whether its thread marks kernels of its own, and so does not merely help another.
    pub has_kernels: AtomicBool,
    _unused: [u64; 2],
    pub muted: [AtomicBool; MAX_TIMED_FUNCTIONS],
    pub timed_calls: [AtomicU32; MAX_TIMED_FUNCTIONS],
    pub levels: Levels,
    /// Kept, so that a harvest allocates nothing. Whoever harvests may use it.
    record: *mut Checkpoint,
}

const _: () = assert!(offset_of!(Area, routines.call) == CALL_ROUTINE as usize);
const _: () = assert!(offset_of!(Area, routines.line) == LINE_ROUTINE as usize);
const _: () = assert!(offset_of!(Area, routines.string) == STRING_ROUTINE as usize);
const _: () = assert!(offset_of!(Area, muted) == MUTED as usize);
const _: () = assert!(size_of::<Area>() <= MARKS as usize);
const _: () = assert!(MARKS + MAX_SLOTS / CHUNK_SLOTS <= DROPPED);

// SAFETY: the pointers never change, and what they lead to is atomic or under the harvest's lock.
unsafe impl Sync for Area {}

/// The newest of a list that only grows.
static AREAS: AtomicPtr<Area> = AtomicPtr::new(null_mut());
/// For threads that are starting or ending, or that have no other. Nothing harvests it.
static DISCARD: OnceLock<Option<&'static Area>> = OnceLock::new();
/// How many counters each has. After them come their values at the last harvest.
static SLOTS: LazyLock<u32> = LazyLock::new(|| {
    let slots = recording().and_then(|recording| recording.setting(SLOTS_SETTING)?.parse().ok());
    slots.unwrap_or(MAX_SLOTS).min(MAX_SLOTS).next_multiple_of(8 * CHUNK_SLOTS)
});

thread_local! {
    /// The one that this thread has taken.
    pub(super) static AREA: Cell<Option<&'static Area>> = const { Cell::new(None) };
}

impl Area {
    /// The address space that each takes.
    pub fn size() -> usize {
        COUNTERS as usize + 16 * *SLOTS as usize
    }

    fn new(routines: Routines) -> Option<&'static Self> {
        let size = Self::size();
        // SAFETY: a new mapping at an address of the kernel's choice affects no other memory.
        let start =
            unsafe { mmap(0, size, PROT_READ_WRITE, MAP_PRIVATE_ANONYMOUS_NORESERVE, -1, 0) };
        if start as isize == -1 {
            return None;
        }
        let switch =
            recording().and_then(|recording| File::open(recording.setting(BURST_SETTING)?).ok());
        if let Some(file) = switch {
            // SAFETY: it replaces a page of the new mapping, which only probes read.
            unsafe {
                mmap(start + BURST as usize, 1, PROT_READ, MAP_SHARED_FIXED, file.as_raw_fd(), 0)
            };
        }
        let mut record = Box::<Checkpoint>::default();
        record.harvest.gains.reserve(2 * RECORD_BYTES);
        // SAFETY: the mapping is large enough, aligned and zero, and all fields may be zero.
        let area = unsafe {
            madvise(start, size, MADV_NOHUGEPAGE);
            &mut *(start as *mut Self)
        };
        area.routines = routines;
        area.own_address = start as *mut u8;
        area.levels = Levels::new();
        area.record = Box::into_raw(record);
        Some(area)
    }

    fn all() -> impl Iterator<Item = &'static Self> {
        // SAFETY: areas are never unmapped.
        let follow = |link: &AtomicPtr<Self>| unsafe { link.load(Acquire).as_ref() };
        std::iter::successors(follow(&AREAS), move |area| follow(&area.next))
    }

    pub fn in_use() -> impl Iterator<Item = &'static Self> {
        Self::all().filter(|area| area.thread.load(Relaxed) != 0)
    }

    /// An area in which the calling thread's probes count from now on, unless there is no room.
    pub fn take(thread: u32, routines: Routines) -> Option<&'static Self> {
        DISCARD.get_or_init(|| Self::new(routines)).as_ref()?;
        let claim = |area: &&Self| area.thread.compare_exchange(0, thread, AcqRel, Relaxed).is_ok();
        let area = Self::all().find(claim).or_else(|| {
            let area = Self::new(routines)?;
            area.thread.store(thread, Relaxed);
            let _ = AREAS.fetch_update(AcqRel, Acquire, |newest| {
                area.next.store(newest, Relaxed);
                Some(area.own_address.cast())
            });
            Some(area)
        })?;
        area.count_here();
        Some(area)
    }

    pub fn discard_from_now() {
        DISCARD.get().copied().flatten().inspect(|area| area.count_here());
    }

    fn count_here(&self) {
        // SAFETY: nothing but probes uses the `gs` segment. This calls no library, whose probes
        // would count in the old area.
        unsafe {
            std::arch::asm!(
                "syscall",
                inout("rax") SYS_ARCH_PRCTL => _, in("rdi") ARCH_SET_GS, in("rsi") self.own_address,
                out("rcx") _, out("r11") _, options(nostack),
            );
        }
    }

    /// Frees it for another thread. It must have been harvested.
    pub fn give_back(&self) {
        self.has_kernels.store(false, Relaxed);
        self.thread.store(0, Release);
    }

    /// Frees it in the child of a fork, without what it has counted.
    pub fn abandon(&self) {
        Self::discard_from_now();
        self.is_being_harvested.store(false, Relaxed);
        self.forget();
        self.give_back();
    }

    /// Drops what has been counted since the last harvest.
    pub fn forget(&self) {
        self.lock();
        self.for_each_gain(Reader::Owner, |_, _| ());
        self.is_being_harvested.store(false, Release);
    }

    fn lock(&self) {
        while self.is_being_harvested.swap(true, Acquire) {
            std::thread::yield_now();
        }
    }

    /// Records what its thread has counted. The record has this time.
    pub fn harvest(&self, reader: Reader, time: Ticks, stream: &mut Stream) {
        self.lock();
        // SAFETY: the lock is held.
        let record = unsafe { &mut *self.record };
        let thread = self.thread.load(Relaxed);
        if std::mem::replace(&mut record.harvest.thread, thread) != thread {
            record.earlier = 0;
        }
        record.harvest.time = time;
        record.harvest.gains.clear();
        let mut write = |record: &mut Checkpoint| {
            if reader == Reader::Checkpoint {
                stream.write(record);
            } else {
                stream.write(&record.harvest);
                record.earlier = record.earlier.wrapping_add(1);
            }
            record.harvest.gains.clear();
        };
        let mut last = 0;
        self.for_each_gain(reader, |slot, gain| {
            if record.harvest.gains.len() > RECORD_BYTES {
                write(record);
                last = 0;
            }
            record.harvest.push(slot - std::mem::replace(&mut last, slot), gain);
        });
        if !record.harvest.gains.is_empty() {
            write(record);
        }
        self.is_being_harvested.store(false, Release);
    }

    fn words(&self, offset: usize, count: u32) -> &[AtomicU64] {
        // SAFETY: callers name one of the area's arrays, which are aligned.
        unsafe { std::slice::from_raw_parts(self.own_address.add(offset).cast(), count as usize) }
    }

    fn for_each_gain(&self, reader: Reader, mut visit: impl FnMut(u32, u64)) {
        const WORD_SLOTS: u32 = 8 * CHUNK_SLOTS;
        let slots = recording().map_or(0, |recording| recording.slots_in_use()).min(*SLOTS);
        let (counters, harvested) =
            self.words(COUNTERS as usize, 2 * *SLOTS).split_at(*SLOTS as usize);
        let words = self.words(MARKS as usize, slots.div_ceil(WORD_SLOTS));
        for (index, word) in words.iter().enumerate() {
            let mut marks = word.load(Relaxed);
            if marks != 0 && reader == Reader::Owner {
                marks = word.swap(0, Relaxed);
            }
            while marks != 0 {
                let first = index as u32 * WORD_SLOTS + marks.trailing_zeros() / 8 * CHUNK_SLOTS;
                marks &= marks - 1;
                let chunk = first as usize..(first + CHUNK_SLOTS) as usize;
                let counters = &counters[chunk.clone()];
                let harvested = &harvested[chunk];
                // Unoptimised, zipped iterators are moved with `memcpy`, which would count as the program's.
                for slot in first..first + CHUNK_SLOTS {
                    let place = (slot - first) as usize;
                    let harvested = &harvested[place];
                    let now = counters[place].load(Relaxed);
                    let before = harvested.load(Relaxed);
                    if now > before {
                        if reader != Reader::Checkpoint {
                            harvested.store(now, Relaxed);
                        }
                        visit(slot, now - before);
                    }
                }
            }
        }
    }
}
