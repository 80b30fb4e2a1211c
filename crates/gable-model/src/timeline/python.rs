//! What the stacks of a Python program say, beyond their functions.

use foldhash::HashSet;

use super::contexts::{ContextId, Frame};
use super::process::Process;

/// The files of Python's queues and pipes, and the functions that wait there.
const QUEUE_FILES: [&str; 3] =
    ["/queue.py", "/multiprocessing/queues.py", "/multiprocessing/connection.py"];
const QUEUE_FUNCTIONS: [&str; 5] = ["get", "put", "join", "wait", "_recv"];
/// What the calls begin with that wait for a GPU, unless they end in `Synchronize`.
const COPIES: [&str; 3] = ["cudaMemcpy", "cuMemcpy", "hipMemcpy"];

/// What a thread of Python waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PythonWait {
    /// The lock that lets one thread at a time run Python.
    Gil,
    /// A queue or a pipe, to another thread or process.
    Queue,
    /// A GPU. The thread may spin meanwhile.
    Gpu,
}

impl PythonWait {
    /// What stands for it among the functions.
    pub fn remark(self) -> &'static str {
        match self {
            Self::Gil => "[waiting for the GIL]",
            Self::Queue => "[waiting for a queue]",
            Self::Gpu => "[waiting for the GPU]",
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Stack {
    is_in_python: bool,
    leads_to_python: bool,
    is_in_queue: bool,
    is_interpreter: bool,
    wait: Option<PythonWait>,
}

/// What is known of each context of a process.
pub struct PythonStacks(Vec<Stack>);

impl PythonStacks {
    /// Those of a process, which need not be a Python.
    pub fn of(Process { contexts, strings, .. }: &Process) -> Self {
        let mut stacks = vec![Stack::default(); contexts.ids().len()];
        // The frame that follows a Python function's is the interpreter's, which runs it.
        let mut interpreters = HashSet::default();
        for stack in contexts.ids().rev() {
            let frame = contexts.frame(stack);
            let Some(caller) = contexts.caller(stack) else { continue };
            let leads_to_python = frame.is_python() || stacks[stack.index()].leads_to_python;
            stacks[caller.index()].leads_to_python |= leads_to_python;
            if contexts.frame(caller).is_python() && !frame.is_python() {
                interpreters.extend(frame.module);
            }
        }
        for stack in contexts.ids().filter(|_| !interpreters.is_empty()) {
            let frame @ &Frame { function, module, .. } = contexts.frame(stack);
            let caller = contexts.caller(stack).map(|it| stacks[it.index()]).unwrap_or_default();
            let name = &strings[function];
            let is_in = |file: &&str| module.is_some_and(|module| strings[module].ends_with(file));
            let is_in_queue = caller.is_in_queue
                || frame.is_python()
                    && QUEUE_FUNCTIONS.contains(&name)
                    && QUEUE_FILES.iter().any(is_in);
            let wait = match name {
                _ if frame.is_python() || !caller.is_in_python => None,
                // Python's other locks are semaphores.
                _ if caller.is_interpreter && name.contains("pthread_cond_timedwait") => {
                    Some(PythonWait::Gil)
                }
                _ if waits_for_gpu(name) => Some(PythonWait::Gpu),
                _ if is_in_queue && blocks(name) => Some(PythonWait::Queue),
                _ => None,
            };
            let own = &mut stacks[stack.index()];
            *own = Stack {
                is_in_python: caller.is_in_python || frame.is_python(),
                is_interpreter: module.is_some_and(|module| interpreters.contains(&module)),
                wait: caller.wait.or(wait),
                is_in_queue,
                ..*own
            };
        }
        Self(stacks)
    }

    /// Whether a stack has a Python function.
    pub fn is_in_python(&self, stack: ContextId) -> bool {
        self.0[stack.index()].is_in_python
    }

    /// What a thread with this stack waits for.
    pub fn wait(&self, stack: ContextId) -> Option<PythonWait> {
        self.0[stack.index()].wait
    }

    /// Whether the innermost frame is the interpreter's, and Python's own functions stand for it.
    pub fn is_hidden(&self, stack: ContextId) -> bool {
        let stack = self.0[stack.index()];
        stack.is_interpreter && (stack.is_in_python || stack.leads_to_python)
    }
}

fn waits_for_gpu(function: &str) -> bool {
    let is_of_gpu = function.starts_with("cu") || function.starts_with("hip");
    is_of_gpu && function.contains("Synchronize")
        || COPIES.iter().any(|it| function.starts_with(it))
}

/// Whether a function of the C library waits for a lock or a pipe.
fn blocks(function: &str) -> bool {
    let function = function.trim_start_matches("__GI_").trim_start_matches('_');
    function.contains("sem_") && function.contains("wait")
        || ["poll", "read", "libc_read", "select"].contains(&function)
}
