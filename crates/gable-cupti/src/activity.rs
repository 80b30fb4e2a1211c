//! Activity records: what the GPU did and when, delivered in buffers after the fact.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::ffi::CStr;
use std::marker::PhantomData;
use std::panic::catch_unwind;
use std::ptr::null_mut;
use std::sync::{Mutex, OnceLock, PoisonError};

use crate::layout::{self, Handle, Kernel};
use crate::library::{call, text};
use crate::{Cupti, Error, Result};

/// Words of 8 bytes, the alignment that CUPTI needs. A buffer holds about 5,000 kernels.
const BUFFER_WORDS: usize = 1 << 17;
const BUFFER: Layout = Layout::new::<[u64; BUFFER_WORDS]>();

/// What is done with the records of a process. CUPTI calls from a thread of its own, and from
/// any thread that flushes.
#[derive(Clone, Copy)]
pub struct Receiver {
    /// Takes each record.
    pub record: fn(Record<'_>),
    /// Takes the number of records that CUPTI had no room for.
    pub dropped: fn(u64),
}

/// The addresses of buffers to lend again. A fresh one costs the launching thread a page fault for
/// every few launches.
static SPARE_BUFFERS: Mutex<Vec<usize>> = Mutex::new(Vec::new());
const MOST_SPARE_BUFFERS: usize = 16;

static RECEIVER: OnceLock<(&Cupti, Receiver)> = OnceLock::new();

/// One record in a buffer that CUPTI returned.
#[derive(Clone, Copy)]
pub struct Record<'a>(*const u32, PhantomData<&'a u32>);

impl<'a> Record<'a> {
    /// Its `CUpti_ActivityKind`.
    pub fn kind(self) -> u32 {
        // SAFETY: every record begins with its kind.
        unsafe { *self.0 }
    }

    /// The record as `T`.
    ///
    /// # Safety
    /// `T` must be the layout of this kind of record, or its beginning.
    pub unsafe fn cast<T>(self) -> &'a T {
        // SAFETY: the caller's promise; CUPTI aligns records to 8 bytes.
        unsafe { &*self.0.cast() }
    }

    /// The record and the mangled name, if it is a kernel's. Records of one kernel share the
    /// name's address.
    pub fn kernel(self) -> Option<(&'a Kernel, &'a CStr)> {
        (self.kind() == layout::CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL).then(|| {
            // SAFETY: every version of the kernel record begins as `Kernel` does, and CUPTI keeps
            // the name.
            unsafe {
                let kernel = self.cast::<Kernel>();
                (kernel, text(kernel.name).unwrap_or(c"<unnamed>"))
            }
        })
    }
}

impl Cupti {
    /// Starts to record the given `CUpti_ActivityKind`s. A process has one receiver.
    pub fn start_activity(&'static self, kinds: &[u32], receiver: Receiver) -> Result<()> {
        RECEIVER.set((self, receiver)).map_err(|_| Error::other("activity is already recorded"))?;
        // SAFETY: the signatures are CUPTI's, and both callbacks live as long as the process.
        unsafe {
            call!(self, cuptiActivityRegisterCallbacks(lend => Lend, receive => Receive))?;
            kinds.iter().try_for_each(|&kind| call!(self, cuptiActivityEnable(kind => u32)))
        }
    }

    /// Records the devices or contexts that were there before their kind was turned on.
    pub fn dump_activity(&self, kind: u32) -> Result<()> {
        // SAFETY: the signature is CUPTI's.
        unsafe { call!(self, cuptiActivityEnableAndDump(kind => u32)) }
    }

    /// Delivers the buffers whose work has all finished.
    pub fn flush_finished_activity(&self) -> Result<()> {
        self.flush_activity(0)
    }

    /// Delivers every buffer. Work that has not finished has no times.
    pub fn flush_all_activity(&self) -> Result<()> {
        self.flush_activity(layout::CUPTI_ACTIVITY_FLAG_FLUSH_FORCED)
    }

    fn flush_activity(&self, flags: u32) -> Result<()> {
        // SAFETY: the signature is CUPTI's.
        unsafe { call!(self, cuptiActivityFlushAll(flags => u32)) }
    }
}

type Lend = unsafe extern "C" fn(*mut *mut u64, *mut usize, *mut usize);
type Receive = unsafe extern "C" fn(Handle, u32, *mut u64, usize, usize);

unsafe extern "C" fn lend(buffer: *mut *mut u64, size: *mut usize, most_records: *mut usize) {
    let spare = SPARE_BUFFERS.lock().unwrap_or_else(PoisonError::into_inner).pop();
    // SAFETY: CUPTI passes three valid pointers. Given null, it drops records and counts them.
    unsafe {
        *buffer = spare.map_or_else(|| alloc_zeroed(BUFFER).cast(), |address| address as _);
        *size = BUFFER.size();
        *most_records = 0;
    }
}

unsafe extern "C" fn receive(
    context: Handle,
    stream: u32,
    buffer: *mut u64,
    _: usize,
    used: usize,
) {
    let _ = catch_unwind(|| {
        let Some((cupti, receiver)) = RECEIVER.get() else { return };
        let Ok(next) = cupti.library.symbol(c"cuptiActivityGetNextRecord") else { return };
        let mut record = null_mut();
        let mut dropped = 0;
        // SAFETY: the signatures are CUPTI's, and the buffer is ours until it is freed below.
        unsafe {
            let next: unsafe extern "C" fn(*mut u64, usize, *mut *mut u32) -> u32 =
                std::mem::transmute(next);
            while next(buffer, used, &mut record) == 0 {
                (receiver.record)(Record(record, PhantomData));
            }
            let _ = call!(cupti, cuptiActivityGetNumDroppedRecords(
                context => Handle, stream => u32, &mut dropped => *mut usize));
        }
        if dropped > 0 {
            (receiver.dropped)(dropped as u64);
        }
    });
    // SAFETY: `lend` allocated it, and CUPTI is done with it.
    unsafe { recycle(buffer, used) };
}

/// # Safety
/// `buffer` is null, or came from [`lend`] and is no longer in use.
unsafe fn recycle(buffer: *mut u64, used: usize) {
    if buffer.is_null() {
        return;
    }
    // SAFETY: the caller's promise.
    unsafe { buffer.write_bytes(0, used.div_ceil(8).min(BUFFER_WORDS)) };
    let mut spares = SPARE_BUFFERS.lock().unwrap_or_else(PoisonError::into_inner);
    if spares.len() < MOST_SPARE_BUFFERS {
        spares.push(buffer as usize);
    } else {
        // SAFETY: the caller's promise.
        unsafe { dealloc(buffer.cast(), BUFFER) };
    }
}
