//! PyTorch runs a backward pass on threads of its own, while the thread that asked for it waits.
//!
//! A range around `loss.backward()` is on the waiting thread, and is meant to hold those kernels.

use super::event::{Activity, Event};
use super::process::Process;

/// What the names of those threads begin with.
const WORKER_NAME: &str = "pt_autograd";

/// Follows the calls of one process in time order.
pub(super) struct Autograd {
    workers: Vec<u32>,
    /// The last other thread to launch a kernel. `backward()` launches one to fill its first gradient.
    last_launcher: Option<u32>,
}

impl Autograd {
    pub fn of(process: &Process) -> Self {
        let workers = process.thread_names.iter().filter(|(_, name)| name.starts_with(WORKER_NAME));
        Self { workers: workers.map(|(&thread, _)| thread).collect(), last_launcher: None }
    }

    /// Takes each call. For one of a backward pass, it gives the thread that asked for the pass.
    pub fn caller(&mut self, process: &Process, event: &Event) -> Option<u32> {
        if self.workers.is_empty() {
            return None;
        } else if self.workers.contains(&event.thread) {
            return self.last_launcher;
        }
        if matches!(event.activity, Activity::Call(call) if process.strings[call.name].contains("Launch"))
        {
            self.last_launcher = Some(event.thread);
        }
        None
    }
}
