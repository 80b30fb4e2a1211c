//! Keeps the launcher alive through the signals that are meant for its program, and lets the program
//! inherit what the launcher did.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

static PROGRAM: AtomicI32 = AtomicI32::new(0);
/// A signal that came before the program existed.
static PENDING: AtomicI32 = AtomicI32::new(0);
static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// The signals whose handling the launcher changes for good, and whether each came to it ignored.
static IGNORED: [(c_int, AtomicBool); 2] =
    [(SIGPIPE, AtomicBool::new(false)), (SIGCHLD, AtomicBool::new(false))];

/// Rust's own start-up ignores `SIGPIPE`, so this must come before `main`.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = note_ignored;

extern "C" fn note_ignored() {
    for (signal, is_ignored) in &IGNORED {
        // SAFETY: all zeros is a valid `sigaction`, and nothing is changed.
        let handler = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(*signal, std::ptr::null(), &mut action);
            action.sa_sigaction
        };
        is_ignored.store(handler == libc::SIG_IGN, SeqCst);
    }
}

fn ignored() -> impl Iterator<Item = c_int> {
    IGNORED.iter().filter(|(_, is_ignored)| is_ignored.load(SeqCst)).map(|&(signal, _)| signal)
}

/// Lets the launcher learn how its children end, which it cannot while `SIGCHLD` is ignored.
pub fn keep_children() {
    if ignored().any(|signal| signal == SIGCHLD) {
        // SAFETY: the default action needs no handler.
        unsafe { libc::signal(SIGCHLD, libc::SIG_DFL) };
    }
}

/// Has a program ignore what it would if the launcher's parent had started it.
pub fn pass_on_ignored(command: &mut Command) {
    // Without a closure, the standard library has a cheaper way to start a program.
    for signal in ignored() {
        // SAFETY: `signal` may be called between `fork` and `exec`.
        unsafe {
            command.pre_exec(move || {
                libc::signal(signal, libc::SIG_IGN);
                Ok(())
            })
        };
    }
}

/// Passes signals on to the program until dropped. A launcher runs one program at a time.
pub struct Relay {
    replaced: Vec<(c_int, libc::sigaction)>,
}

impl Relay {
    /// Call it before starting the program. `exec` resets handlers, so the program is unaffected.
    pub fn install() -> Self {
        INTERRUPTED.store(false, SeqCst);
        PENDING.store(0, SeqCst);
        let signals = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];
        Self { replaced: signals.into_iter().filter_map(catch).collect() }
    }

    /// Names the program that gets the signals.
    pub fn deliver_to(&self, pid: u32) {
        PROGRAM.store(pid as i32, SeqCst);
        send_pending();
    }

    /// Whether someone asked for the run to end.
    pub fn interrupted(&self) -> bool {
        INTERRUPTED.load(SeqCst)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        PROGRAM.store(0, SeqCst);
        for (signal, action) in &self.replaced {
            // SAFETY: this puts back an action that the kernel gave us.
            unsafe { libc::sigaction(*signal, action, std::ptr::null_mut()) };
        }
    }
}

/// Gives the action it replaced. An ignored signal, as under `nohup`, stays ignored.
fn catch(signal: c_int) -> Option<(c_int, libc::sigaction)> {
    // SAFETY: all zeros is a valid `sigaction`, and `relay` is safe to run in a signal handler.
    unsafe {
        let (mut old, mut new): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut old);
        new.sa_sigaction = relay as *const () as usize;
        new.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        let caught = old.sa_sigaction != libc::SIG_IGN
            && libc::sigaction(signal, &new, std::ptr::null_mut()) == 0;
        caught.then_some((signal, old))
    }
}

extern "C" fn relay(signal: c_int, info: &libc::siginfo_t, _: *mut c_void) {
    if signal != SIGUSR1 && signal != SIGUSR2 {
        INTERRUPTED.store(true, SeqCst);
    }
    // The terminal sends its keys to the whole process group, so the program has them already.
    let from_keyboard = info.si_code == libc::SI_KERNEL && signal != SIGHUP;
    let program = PROGRAM.load(SeqCst);
    // SAFETY: `si_pid` is plain data, and is set for every signal that a process sent.
    let from_program = unsafe { info.si_pid() } == program && info.si_code == libc::SI_USER;
    if program == 0 || !(from_keyboard || from_program) {
        PENDING.store(signal, SeqCst);
        send_pending();
    }
}

fn send_pending() {
    let program = PROGRAM.load(SeqCst);
    if program != 0 {
        let signal = PENDING.swap(0, SeqCst);
        if signal != 0 {
            // SAFETY: `kill` touches no memory and may be called from a signal handler.
            unsafe { libc::kill(program, signal) };
        }
    }
}
