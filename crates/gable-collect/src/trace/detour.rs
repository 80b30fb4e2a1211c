//! Sending a thread that waits in the C library through `dlopen`, and back to its wait.
//!
//! The call returns as a signal handler does, so the kernel puts the thread's registers back. One
//! change of the registers sets it all going, and gable may be killed at any moment before or after.

use std::ffi::c_long;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gable_binary::{Binary, Mapping};

use crate::sampling::stop::{self, RegisterWords, Stopped};

/// `mov rax, 15; syscall`, which is `rt_sigreturn`.
const RETURN_FROM_SIGNAL: &[u8] = b"\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05";
const SYSCALL_BYTES: u64 = 2;
const RTLD_NOW: u64 = 2;
/// What glibc's private `dlopen` needs besides, before release 2.34.
const RTLD_DLOPEN: u64 = 0x8000_0000;
/// A function may keep data this far below its stack pointer.
const RED_ZONE: u64 = 128;
const LEAST_FREE_STACK: u64 = 128 << 10;
/// A wait that begins again counts its time from nothing, so it may last this much longer.
const LONGEST_TIMEOUT_MS: i32 = 1000;
/// Flags that mean nothing, for which the kernel leaves the thread's stack for signals as it is.
const KEEP_SIGNAL_STACK: u64 = 0x72;
/// The results by which the kernel says that a stop has broken off a call.
const INTERRUPTED: [i64; 5] = [-4, -512, -513, -514, -516];

// Places in x86-64's `user_regs_struct`.
const R10: usize = 7;
const RAX: usize = 10;
const RDX: usize = 12;
const RSI: usize = 13;
const RDI: usize = 14;
const CALL: usize = 15;
const RIP: usize = 16;
const CS: usize = 17;
const FLAGS: usize = 18;
const RSP: usize = 19;
const SS: usize = 20;
/// Those places in the order of a `sigcontext`, which begins with r8.
const CONTEXT: [usize; 18] =
    [9, 8, R10, 6, 3, 2, 1, 0, RDI, RSI, 4, 5, RDX, RAX, 11, RSP, RIP, FLAGS];

// Words of the frame. It has a return address, a `ucontext`, the vector registers and the path.
const STACK_FLAGS: usize = 4;
const REGISTERS: usize = 6;
const VECTORS_ADDRESS: usize = REGISTERS + 23;
const SIGNAL_MASK: usize = REGISTERS + 32;
/// After the room for a `siginfo`, and on a multiple of 64 bytes if the frame starts 8 past one.
const VECTORS: usize = 55;
/// The rest of their 512 bytes would say that more follows.
const VECTOR_BYTES: usize = 416;

/// Addresses in the C library of one process.
pub(super) struct Libc {
    code: Range<u64>,
    dlopen: u64,
    flags: u64,
    return_from_signal: u64,
}

impl Libc {
    pub fn of(file: &Binary, code: &Mapping<'_>) -> Option<Self> {
        let start = code.addresses.start;
        let bias = start.wrapping_sub(file.address_of_offset(code.offset)?);
        let public = file.export(c"dlopen").map(|it| (it, RTLD_NOW));
        let private = || Some((file.export(c"__libc_dlopen_mode")?, RTLD_NOW | RTLD_DLOPEN));
        let (dlopen, flags) = public.or_else(private)?;
        let found =
            memchr::memmem::find(file.bytes().get(code.offset as usize..)?, RETURN_FROM_SIGNAL);
        let return_from_signal =
            Some(start + found? as u64).filter(|it| code.addresses.contains(it))?;
        let dlopen = dlopen.start.wrapping_add(bias);
        Some(Self { code: code.addresses.clone(), dlopen, flags, return_from_signal })
    }
}

/// Whether the call is a wait that loses nothing by beginning again. The C library makes none of
/// these while it holds the lock of its heap.
fn is_harmless_wait(registers: &RegisterWords) -> bool {
    const FUTEX_WAIT_BITSET: u64 = 9;
    const TIMER_ABSTIME: u64 = 1;
    let is_brief = |timeout: usize| registers[timeout] as i32 <= LONGEST_TIMEOUT_MS;
    INTERRUPTED.contains(&(registers[RAX] as i64))
        && match registers[CALL] as c_long {
            // read, select, accept, wait4, pselect6, ppoll and accept4.
            0 | 23 | 43 | 61 | 270 | 271 | 288 => true,
            // poll.
            7 => is_brief(RDX),
            // epoll_wait and epoll_pwait.
            232 | 281 => is_brief(R10),
            // That of a condition or a semaphore. The wait for a lock is another.
            202 => registers[RSI] & 0x7f == FUTEX_WAIT_BITSET,
            // clock_nanosleep.
            230 => registers[RSI] == TIMER_ABSTIME,
            _ => false,
        }
}

/// Gives whether the thread has set off. It was not waiting, if not.
pub(super) fn open_library(tid: u32, libc: &Libc, path: &Path) -> io::Result<bool> {
    match stop::briefly(tid, None, |_| divert(tid, libc, path).is_some()) {
        Ok(stopped) => Ok(matches!(stopped, Stopped::Seen(true))),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Err(error),
        // It has ended.
        Err(_) => Ok(false),
    }
}

fn divert(tid: u32, libc: &Libc, path: &Path) -> Option<()> {
    let mut registers = stop::register_words(tid)?;
    (libc.code.contains(&registers[RIP]) && is_harmless_wait(&registers)).then_some(())?;
    let room = registers[RSP].checked_sub(LEAST_FREE_STACK)?;
    // The stack of a first thread grows as it is needed.
    let is_first = crate::sampling::threads(tid).first() == Some(&tid);
    let mut free = vec![0; LEAST_FREE_STACK as usize];
    (is_first || stop::read_memory(tid, room, &mut free).len() == LEAST_FREE_STACK as usize)
        .then_some(())?;

    let path = [path.as_os_str().as_bytes(), b"\0"].concat();
    let path_offset = 8 * VECTORS as u64 + 512;
    let frame = (registers[RSP] - RED_ZONE - path_offset - path.len() as u64 - 8) / 64 * 64 + 8;
    let mut resumed = registers;
    resumed[RAX] = registers[CALL];
    resumed[RIP] -= SYSCALL_BYTES;
    let mut words = [0; VECTORS];
    words[0] = libc.return_from_signal;
    words[STACK_FLAGS] = KEEP_SIGNAL_STACK;
    words[REGISTERS..][..CONTEXT.len()].copy_from_slice(&CONTEXT.map(|place| resumed[place]));
    words[REGISTERS + CONTEXT.len()] = registers[CS] | registers[SS] << 48;
    words[VECTORS_ADDRESS] = frame + 8 * VECTORS as u64;
    words[SIGNAL_MASK] = stop::signal_mask(tid)?;
    let mut vectors = stop::vector_registers(tid)?;
    vectors[VECTOR_BYTES..].fill(0);
    stop::write_memory(
        tid,
        frame,
        &[words.map(u64::to_le_bytes).as_flattened(), &vectors, &path].concat(),
    )?;

    registers[RIP] = libc.dlopen;
    registers[RSP] = frame;
    registers[RDI] = frame + path_offset;
    registers[RSI] = libc.flags;
    // Or the kernel would take it for a call to begin again.
    registers[RAX] = 0;
    registers[CALL] = u64::MAX;
    stop::set_register_words(tid, registers)
}
