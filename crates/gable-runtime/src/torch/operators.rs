//! Records each operator and range as it begins and ends.

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use gable_cpython::is_compiled_region;
use gable_wire::Ticks;
use gable_wire::records::operators::{
    COMPILED_LAUNCH, DIRECT_LAUNCH, OperatorBegin, OperatorEnd, OperatorSizes,
};

use super::abi::{Library, Record, Scope};
use super::callers::{Caller, Callers};
use super::inputs::Inputs;
use crate::host::guard;
use crate::pause::is_collecting;
use crate::recorder::{fork_generation, notice, with_stream};

/// They take 60 bytes each. A program on a GPU has far fewer in its windows.
const MOST_OPERATORS: u64 = 20_000_000;
/// An end that is told to another thread leaves its beginning open for good.
const MOST_OPEN: usize = 1024;
/// No object has this address.
const LAUNCH_ID: u32 = 1;

pub struct Torch {
    library: Library,
    pub callers: Option<Callers>,
    generation: u64,
    /// The handle of the callback for operators. That for ranges is always on, as steps rest on them.
    operators: u64,
    is_switched_on: AtomicBool,
    recorded: AtomicU64,
}

pub static TORCH: OnceLock<Torch> = OnceLock::new();

/// An operator or a range that has been recorded, and has not ended.
#[derive(Clone, Default)]
pub struct Open {
    pub id: u32,
    pub is_range: bool,
    pub is_backward: bool,
    /// Whether it runs code that `torch.compile` has made.
    pub is_compiled: bool,
    pub caller: Option<Arc<Caller>>,
}

#[derive(Default)]
pub struct Thread {
    open: Vec<Open>,
    inputs: Inputs,
}

thread_local! {
    static THREAD: RefCell<Thread> = RefCell::default();
}

/// Has PyTorch call back from now on.
pub fn observe(library: Library) -> &'static Torch {
    library.observe(&[Scope::USER], false, on_begin, on_end);
    let operators = library.observe(&Scope::OF_OPERATORS, true, on_begin, on_end);
    TORCH.get_or_init(|| Torch {
        library,
        callers: Callers::new(),
        generation: fork_generation(),
        operators,
        is_switched_on: AtomicBool::new(true),
        recorded: AtomicU64::new(0),
    })
}

pub fn torch() -> Option<&'static Torch> {
    TORCH.get().filter(|torch| torch.generation == fork_generation())
}

pub(crate) fn is_observed() -> bool {
    torch().is_some()
}

/// Turns the records of operators on or off. While they are off, operators cost nothing.
pub(crate) fn switch_operators(on: bool) {
    let Some(torch) = torch() else { return };
    let on = on && torch.recorded.load(Relaxed) < MOST_OPERATORS;
    if torch.is_switched_on.load(Relaxed) != on && torch.is_switched_on.swap(on, Relaxed) != on {
        torch.library.switch(torch.operators, on);
    }
}

/// C++ gives room for a `unique_ptr`, and wants its address back.
extern "C" fn on_begin(context: &mut usize, record: Record) -> &mut usize {
    *context = 0;
    if let Some(torch) = torch().filter(|_| is_collecting()) {
        guard((), || torch.begin(record));
    }
    context
}

extern "C" fn on_end(record: Record, _context: usize) {
    if torch().is_some() {
        guard((), || end(record.id()));
    }
}

/// Python is called between two uses of this, and may run operators as it collects garbage.
pub fn with_thread<T>(work: impl FnOnce(&mut Thread) -> T) -> Option<T> {
    THREAD.try_with(|thread| Some(work(&mut *thread.try_borrow_mut().ok()?))).ok()?
}

impl Torch {
    fn begin(&self, record: Record) {
        let scope = record.scope();
        let is_range = scope == Scope::USER;
        let is_node = scope == Scope::BACKWARD;
        let sequence = self.library.sequence(record);
        let name = self.library.name(record);
        // The engine sums a node's gradients after it, and inside an operator around it.
        let is_engine = name.starts_with(b"autograd::engine::evaluate_function");
        let outer =
            with_thread(|thread| thread.enclosing().last().filter(|it| it.is_backward).cloned());
        let outer = outer.flatten().filter(|_| !is_engine);
        let is_backward = is_node || is_engine || outer.is_some();
        let is_compiled = is_compiled_region(name)
            || is_range && outer.as_ref().is_some_and(|outer| outer.is_compiled);
        let caller = self.callers.as_ref().and_then(|callers| match outer {
            _ if is_node => callers.of_forward(sequence?),
            Some(outer) if outer.is_compiled => callers.of_compiled(true, outer.caller),
            Some(outer) => outer.caller,
            None if is_engine => None,
            None => callers.current(true, sequence),
        });
        with_thread(|thread| {
            if is_node && let Some(engine) = thread.open.last_mut().filter(|it| it.is_backward) {
                engine.caller.clone_from(&caller);
            }
            thread.inputs.read(name, &self.library, record);
            let open = Open { id: record.id(), is_range, is_backward, is_compiled, caller };
            thread.begin(name, open, None);
        });
        if !is_range && self.recorded.fetch_add(1, Relaxed) + 1 == MOST_OPERATORS {
            switch_operators(false);
            notice("only its first 20 million operators are recorded");
        }
    }
}

impl Thread {
    /// What is open around an operator or a launch that begins now. Nothing begins inside a launch,
    /// but its end is not told if gable has left meanwhile.
    fn enclosing(&mut self) -> &[Open] {
        self.open.pop_if(|open| open.id == LAUNCH_ID);
        &self.open
    }

    /// Records a beginning, now or at an earlier time.
    pub fn begin(&mut self, name: &[u8], open: Open, time: Option<Ticks>) {
        let Open { id, is_range, is_backward, .. } = open;
        let unknown = Caller::default();
        let Caller { module, file, function, line, .. } =
            open.caller.as_deref().unwrap_or(&unknown);
        with_stream(|stream| {
            let name = stream.intern(name);
            let Inputs { dims, types, sizes } = &self.inputs;
            if let Some(sizes) = sizes {
                let sizes = stream.intern(sizes.as_bytes());
                stream.write(&OperatorSizes { sizes });
            }
            let [dims, types, module, file, function] =
                [dims, types, &**module, file, function].map(|it| stream.intern(it.as_bytes()));
            stream.write(&OperatorBegin {
                time: time.unwrap_or_else(|| stream.ticks()),
                id,
                name,
                is_range,
                is_backward,
                dims,
                types,
                module,
                file,
                function,
                line: *line,
            });
        });
        self.inputs.clear();
        if self.open.len() == MOST_OPEN {
            self.open.remove(0);
        }
        self.open.push(open);
    }
}

pub fn end(id: u32) {
    with_thread(|thread| {
        thread.open.remove(thread.open.iter().rposition(|open| open.id == id)?);
        with_stream(|stream| stream.write(&OperatorEnd { time: stream.ticks(), id }))
    });
}

/// Records the line of Python behind a launch that no operator makes, or that compiled code does.
pub(crate) fn before_launch() {
    let Some(torch) = torch().filter(|torch| torch.is_switched_on.load(Relaxed)) else { return };
    let Some(callers) = &torch.callers else { return };
    let innermost = |thread: &mut Thread| {
        let operator = thread.enclosing().iter().rfind(|open| !open.is_range);
        operator.is_none_or(|it| it.is_compiled).then(|| operator.cloned())
    };
    let Some(region) = with_thread(innermost).flatten() else { return };
    // The call may be timed from before this, and the operator must cover its middle.
    let time = with_stream(|stream| stream.ticks());
    // The driver holds locks now, so the thread must not wait for the GIL.
    let (name, is_backward, caller) = match region {
        Some(it) => (COMPILED_LAUNCH, it.is_backward, callers.of_compiled(false, it.caller)),
        None => (DIRECT_LAUNCH, false, callers.current(false, None)),
    };
    if caller.is_some() {
        let open = Open { id: LAUNCH_ID, is_backward, caller, ..Open::default() };
        with_thread(|thread| thread.begin(name.as_bytes(), open, time));
    }
}

pub(crate) fn after_launch() {
    if torch().is_some() {
        end(LAUNCH_ID);
    }
}
