//! Looking into another process: its memory, its processor time, and the registers of a running
//! thread. A thread is traced only for that moment, so signals, debuggers and setuid children are
//! as without gable at all other times.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_long};
use std::io;

use gable_binary::Registers;

/// More words than the general registers of any processor.
pub type RegisterWords = [u64; 34];

const IS_X86: bool = cfg!(target_arch = "x86_64");
const REGISTER_BYTES: usize = size_of::<libc::user_regs_struct>();
/// The kernel's private code for "begin the call again, unless a signal handler runs".
const RESTART_UNLESS_HANDLED: i64 = -514;

/// Fills the front of `buffer` from another process, and gives the part that could be read.
pub fn read_memory(tid: u32, address: u64, buffer: &mut [u8]) -> &[u8] {
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
    // SAFETY: only `buffer` is written, and the kernel checks the other process's addresses.
    let length = unsafe { libc::process_vm_readv(tid as i32, &local, 1, &remote, 1, 0) };
    &buffer[..length.max(0) as usize]
}

/// Fills `buffer` with blocks of one size from several places, in one call. It gives those that
/// came before the first that could not be read.
pub fn read_blocks<'a, const SIZE: usize>(
    tid: u32,
    addresses: &[u64],
    buffer: &'a mut [[u8; SIZE]],
) -> &'a [[u8; SIZE]] {
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: size_of_val(buffer) };
    let remote = addresses.iter().map(|&at| libc::iovec { iov_base: at as *mut _, iov_len: SIZE });
    let remote = Vec::from_iter(remote);
    // SAFETY: as above.
    let length = unsafe {
        libc::process_vm_readv(tid as i32, &local, 1, remote.as_ptr(), remote.len() as _, 0)
    };
    &buffer[..length.max(0) as usize / SIZE]
}

/// Writes all of `bytes` into another process.
pub fn write_memory(tid: u32, address: u64, bytes: &[u8]) -> Option<()> {
    let local = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: bytes.len() };
    // SAFETY: this process's memory is only read.
    let length = unsafe { libc::process_vm_writev(tid as i32, &local, 1, &remote, 1, 0) };
    (length == bytes.len() as isize).then_some(())
}

/// Whether the system refuses to let another process's memory be read.
pub fn is_forbidden(tid: u32) -> bool {
    read_memory(tid, 0, &mut [0]);
    matches!(io::Error::last_os_error().raw_os_error(), Some(libc::EPERM | libc::ENOSYS))
}

/// The processor time of all the threads that a process has had.
pub fn cpu_time_ns(pid: u32) -> Option<u64> {
    let mut clock = 0;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: each call writes only the variable that it is given.
    let known = unsafe {
        libc::clock_getcpuclockid(pid as i32, &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0
    };
    known.then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// What came of stopping a thread.
pub enum Stopped<T> {
    Seen(T),
    /// It ended first, or is not a 64-bit thread.
    Missed,
    /// The launcher's own child ended first. Stop nothing more: it is left for the launcher to
    /// collect its status, and would answer every later wait.
    ProgramEnded,
}

/// Stops a thread, passes its registers to `look`, and lets it go on. The calling thread must have
/// no children.
pub fn briefly<T>(
    tid: u32,
    root_pid: Option<u32>,
    look: impl FnOnce(Registers) -> T,
) -> io::Result<Stopped<T>> {
    request(libc::PTRACE_SEIZE.into(), tid, 0)?;
    // If it has just ended, the wait tells.
    let _ = request(libc::PTRACE_INTERRUPT.into(), tid, 0);
    let mut look = Some(look);
    let mut seen = None;
    // The id is taken from the wait, since `exec` changes that of any thread but the first.
    while let Some((tid, stop)) = next_change() {
        let Some(stop) = stop else {
            if Some(tid) == root_pid {
                return Ok(Stopped::ProgramEnded);
            }
            // SAFETY: no status is asked for. This hands the ended thread back to its parent.
            unsafe { libc::waitpid(tid as i32, std::ptr::null_mut(), libc::__WALL) };
            break;
        };
        // A signal that arrived meanwhile is passed on.
        let signal = if stop >> 8 == libc::PTRACE_EVENT_STOP { 0 } else { stop };
        if let Some((registers, look)) = registers(tid).zip(look.take()) {
            seen = Some(look(registers));
        }
        if request(libc::PTRACE_DETACH.into(), tid, signal as usize).is_ok() {
            break;
        }
    }
    Ok(seen.map_or(Stopped::Missed, Stopped::Seen))
}

fn request(request: c_long, tid: u32, data: usize) -> io::Result<()> {
    // SAFETY: the requests made through here take no pointer.
    let result =
        unsafe { libc::syscall(libc::SYS_ptrace, request, c_long::from(tid), 0usize, data) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// The traced thread, and why it stopped unless it has ended.
fn next_change() -> Option<(u32, Option<c_int>)> {
    let options = libc::WEXITED | libc::WSTOPPED | libc::WNOWAIT | libc::__WALL | libc::__WNOTHREAD;
    loop {
        // SAFETY: all zeros is a valid `siginfo_t`, and a successful wait sets the fields read.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            if libc::waitid(libc::P_ALL, 0, &mut info, options) == 0 {
                let stop = (info.si_code == libc::CLD_TRAPPED).then(|| info.si_status());
                return Some((info.si_pid() as u32, stop));
            }
        }
        if io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
            return None;
        }
    }
}

fn transfer_registers<T>(
    request: c_long,
    tid: u32,
    set: c_int,
    all: &mut [T],
    bytes: usize,
) -> Option<()> {
    let mut place =
        libc::iovec { iov_base: all.as_mut_ptr().cast(), iov_len: bytes.min(size_of_val(all)) };
    let [tid, set] = [c_long::from(tid), c_long::from(set)];
    // SAFETY: `place` describes a part of `all`, whose elements are integers.
    let result = unsafe { libc::syscall(libc::SYS_ptrace, request, tid, set, &raw mut place) };
    (result == 0 && place.iov_len == bytes).then_some(())
}

/// The general registers of a stopped thread.
pub fn register_words(tid: u32) -> Option<RegisterWords> {
    let mut words = [0; 34];
    transfer_registers(
        libc::PTRACE_GETREGSET.into(),
        tid,
        libc::NT_PRSTATUS,
        &mut words,
        REGISTER_BYTES,
    )?;
    Some(words)
}

pub fn set_register_words(tid: u32, mut words: RegisterWords) -> Option<()> {
    transfer_registers(
        libc::PTRACE_SETREGSET.into(),
        tid,
        libc::NT_PRSTATUS,
        &mut words,
        REGISTER_BYTES,
    )
}

/// Those of x87 and SSE, as `fxsave` lays them out.
pub fn vector_registers(tid: u32) -> Option<[u8; 512]> {
    let mut bytes = [0; 512];
    transfer_registers(libc::PTRACE_GETREGSET.into(), tid, libc::NT_PRFPREG, &mut bytes, 512)?;
    Some(bytes)
}

/// The signals that a stopped thread has blocked.
pub fn signal_mask(tid: u32) -> Option<u64> {
    const PTRACE_GETSIGMASK: c_long = 0x420a;
    let mut mask = 0_u64;
    // SAFETY: the kernel writes those 8 bytes.
    let result = unsafe {
        libc::syscall(libc::SYS_ptrace, PTRACE_GETSIGMASK, c_long::from(tid), 8usize, &raw mut mask)
    };
    (result == 0).then_some(mask)
}

fn registers(tid: u32) -> Option<Registers> {
    let mut words = register_words(tid)?;
    if !IS_X86 {
        return Some(Registers::complete(words[32], words[..32].iter().copied()));
    }
    // Most calls begin again by themselves after a stop, but `epoll_wait` and a few others fail.
    let result = 10;
    let call = words[15] as i64;
    let instruction = words[16];
    if call >= 0 && call != libc::SYS_close && words[result] as i64 == i64::from(-libc::EINTR) {
        words[result] = RESTART_UNLESS_HANDLED as u64;
        set_register_words(tid, words);
    }
    let by_dwarf_number = [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0];
    Some(Registers::complete(instruction, by_dwarf_number.map(|index| words[index])))
}
