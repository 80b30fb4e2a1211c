//! Sampling the call stacks of a program from outside it.
//!
//! Nothing runs inside the program and it is sent no signal. The kernel copies the registers and
//! the top of the stack of each running thread into a ring ([`perf`]); where that is forbidden, a
//! timer stops each running thread for a moment instead ([`stop`]). One thread of the launcher
//! unwinds the copies as they come ([`collector`]), and another names the frames and appends them
//! to the recording ([`streams`]). So the recording is small, and needs no binaries to be read.

mod collector;
mod perf;
mod perf_map;
mod polling;
mod proc;
mod processes;
mod python;
mod ring;
mod sensors;
mod settings;
mod snapshot;
pub(crate) mod stop;
mod streams;

use std::io::{self, ErrorKind, Write};

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::mpsc;

use gable_binary::{Binary, Modules};
use gable_wire::{ProcessImage, Recording, now_ns};
use rustix::process::{getegid, geteuid};

use crate::launch::{LaunchError, Outcome, Program};
use collector::Collector;
use perf::Events;
pub use perf::{OVERFLOW_EVENTS, Overflow};
pub(crate) use proc::{descendants, thread_name, threads};
use processes::Process;
pub use ring::Ring;
pub use sensors::{GpuSensor, Sensors};

pub(crate) use settings::Root;
pub use settings::{Clock, Hit, MAX_FREQUENCY, MIN_FREQUENCY, Method, Settings};
pub(crate) use stop::is_forbidden;

/// Samples `root` and its descendants into `recording` while `launch` runs. That must start a
/// [`Root::Child`] from the calling thread, and no other child may start meanwhile.
pub(crate) fn during(
    settings: &Settings,
    program: &Program,
    root: Root,
    recording: &Recording,
    launch: impl FnOnce() -> Result<Outcome, LaunchError>,
) -> Result<Outcome, LaunchError> {
    let mut notes: Vec<_> = limits_of(program.path()).into_iter().collect();
    let (root_pid, mut tell_root_pid) =
        io::pipe().map_err(|error| LaunchError::new(program, &error))?;
    let (send, receive) = mpsc::channel();
    let (send_events, events) = mpsc::channel();
    std::thread::scope(|scope| {
        scope.spawn(move || streams::write(recording, root, receive));
        scope.spawn(move || {
            let Ok((events, notes)) = events.recv() else { return };
            Collector::new(settings, root, recording, events, send).run(root_pid, program, notes);
        });
        // Opened last, so that the threads above do not inherit them. Only a child can.
        let opened =
            (settings.stacks && settings.method == Method::Automatic && root == Root::Child)
                .then(|| Events::open(settings.period_ns(), settings.overflow));
        let events = opened.and_then(|opened| {
            let explain = |error: &io::Error| {
                notes.push(format!(
                    "perf events are not available ({error}), so a timer sampled it, which costs \
                     more; `sysctl kernel.perf_event_paranoid=2` or a container's seccomp profile \
                     can allow them"
                ));
            };
            opened.inspect_err(explain).ok()
        });
        notes.extend(settings.overflow.filter(|_| events.is_some()).map(|overflow| {
            let Overflow { name, period, .. } = overflow;
            format!("a sample stands for {period} of {name}, so only counts and shares of samples hold, not their times")
        }));
        // These fail only if the collector has panicked, which the scope then reports.
        let _ = send_events.send((events, notes));
        let outcome = launch();
        let _ = outcome.as_ref().map(|outcome| tell_root_pid.write_all(&outcome.pid.to_ne_bytes()));
        drop(tell_root_pid);
        outcome
    })
}

/// Adds a running process to a recording, and gives what to name further streams of it after.
pub(crate) fn describe(pid: u32, recording: &Recording) -> io::Result<ProcessImage> {
    let process =
        Process::found(pid, now_ns(), &mut Modules::default()).ok_or(ErrorKind::NotFound)?;
    streams::introduce(recording, &process.description, 0)?;
    Ok(process.description.image)
}

/// Fails if perf events are forbidden, so that the timer would sample.
pub fn try_perf_events() -> io::Result<()> {
    Events::open(Settings::default().period_ns(), None).map(drop)
}

/// What cannot be had from this program.
fn limits_of(program: &Path) -> Option<String> {
    let file = program.metadata().ok()?;
    let changes_user = file.mode() & libc::S_ISUID != 0 && file.uid() != geteuid().as_raw();
    let changes_group = file.mode() & libc::S_ISGID != 0 && file.gid() != getegid().as_raw();
    let binary = Binary::open(program).ok();
    if (changes_user || changes_group) && binary.is_some() {
        Some(
            "it is a setuid or setgid program, which the kernel may hide from profilers; sample a \
             copy without those permissions"
                .to_owned(),
        )
    } else {
        binary.filter(Binary::is_static).map(|_| {
            "it is statically linked, so its stacks can be sampled, but its markers, regions and \
             GPU work cannot be recorded"
                .to_owned()
        })
    }
}
