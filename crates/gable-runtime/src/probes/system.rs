//! System calls made directly. They leave `errno` alone, are no cancellation points, and cannot
//! lead into functions of the program's own that have the C library's names.

use std::io;

const PAGE_READ_WRITE: usize = 3;
const MAP_SHARED: usize = 0x01;
const MAP_PRIVATE_ANONYMOUS: usize = 0x22;
const MADV_WIPEONFORK: usize = 18;
const O_RDWR_CLOEXEC: usize = 0x80002;
const O_CREAT_EXCL: usize = 0xc0;
const RLIMIT_FSIZE: usize = 1;
const SIG_SETMASK: usize = 2;
const CLOCK_BOOTTIME: usize = 7;
const EFBIG: i32 = 27;

#[derive(Clone, Copy)]
pub enum Call {
    Open = 2,
    Close = 3,
    Map = 9,
    Unmap = 11,
    SignalMask = 14,
    WriteAt = 18,
    Advise = 28,
    Pid = 39,
    Remove = 87,
    Limit = 97,
    ParentPid = 110,
    Tid = 186,
    Clock = 228,
}

/// # Safety
/// The arguments are right for the call.
unsafe fn call<const N: usize>(call: Call, given: [usize; N]) -> io::Result<usize> {
    let (all, result): ([usize; 6], isize);
    all = std::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
    // SAFETY: the caller's promise.
    unsafe {
        std::arch::asm!(
            "syscall", inlateout("rax") call as isize => result, in("rdi") all[0], in("rsi") all[1],
            in("rdx") all[2], in("r10") all[3], in("r8") all[4], in("r9") all[5],
            lateout("rcx") _, lateout("r11") _, options(nostack),
        );
    }
    usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result as i32))
}

/// [`Call::Pid`], [`Call::ParentPid`] or [`Call::Tid`].
pub fn id(which: Call) -> u32 {
    // SAFETY: none of them takes an argument.
    unsafe { call(which, []) }.unwrap_or(0) as u32
}

pub fn now_ns() -> u64 {
    let mut time = [0u64; 2];
    // SAFETY: that is the size of a `timespec`.
    let _ = unsafe { call(Call::Clock, [CLOCK_BOOTTIME, &raw mut time as usize]) };
    time[0] * 1_000_000_000 + time[1]
}

/// Gives the mask as it was. Unlike [`call`], it calls nothing even when it is not optimised.
pub fn set_signal_mask(mask: u64) -> u64 {
    let mut before = 0;
    // SAFETY: the kernel's masks are one word.
    unsafe {
        std::arch::asm!(
            "syscall", inlateout("rax") Call::SignalMask as usize => _, in("rdi") SIG_SETMASK,
            in("rsi") &raw const mask, in("rdx") &raw mut before, in("r10") size_of::<u64>(),
            lateout("rcx") _, lateout("r11") _, options(nostack),
        );
    }
    before
}

/// Zeroed memory, which is zero again in the child of a fork, however that was made.
pub fn memory_of_this_process(size: usize) -> Option<usize> {
    // SAFETY: a new mapping affects no other memory.
    unsafe {
        let start =
            call(Call::Map, [0, size, PAGE_READ_WRITE, MAP_PRIVATE_ANONYMOUS, usize::MAX]).ok()?;
        let _ = call(Call::Advise, [start, size, MADV_WIPEONFORK]);
        Some(start)
    }
}

/// # Safety
/// Nothing uses the memory any more.
pub unsafe fn unmap(start: usize, size: usize) {
    // SAFETY: the caller's promise.
    let _ = unsafe { call(Call::Unmap, [start, size]) };
}

/// Removes the file whose path is in `path`, before a zero byte.
pub fn remove(path: &[u8]) {
    // SAFETY: the kernel only reads, and checks, the memory.
    let _ = unsafe { call(Call::Remove, [path.as_ptr() as usize]) };
}

pub struct File(usize);

impl File {
    /// The path is in `path`, before a zero byte.
    pub fn open(path: &[u8], is_new: bool) -> io::Result<Self> {
        let flags = O_RDWR_CLOEXEC | if is_new { O_CREAT_EXCL } else { 0 };
        // SAFETY: the kernel only reads, and checks, the memory.
        unsafe { call(Call::Open, [path.as_ptr() as usize, flags, 0o666]) }.map(Self)
    }

    /// Fails where going past the limit on the size of files would raise `SIGXFSZ`.
    pub fn write_at(&self, mut bytes: &[u8], mut offset: usize) -> io::Result<()> {
        let mut limits = [usize::MAX; 2];
        // SAFETY: that is the size of an `rlimit`.
        unsafe { call(Call::Limit, [RLIMIT_FSIZE, &raw mut limits as usize])? };
        if offset + bytes.len() > limits[0] {
            return Err(io::Error::from_raw_os_error(EFBIG));
        }
        while !bytes.is_empty() {
            // SAFETY: the kernel only reads the slice.
            let written = unsafe {
                call(Call::WriteAt, [self.0, bytes.as_ptr() as usize, bytes.len(), offset])?
            };
            bytes = &bytes[written..];
            offset += written;
        }
        Ok(())
    }

    /// Those bytes must have been written, so that a full disk cannot turn a store into `SIGBUS`.
    pub fn map(&self, offset: usize, size: usize) -> io::Result<usize> {
        // SAFETY: a new mapping affects no other memory.
        unsafe { call(Call::Map, [0, size, PAGE_READ_WRITE, MAP_SHARED, self.0, offset]) }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is this value's.
        let _ = unsafe { call(Call::Close, [self.0]) };
    }
}
