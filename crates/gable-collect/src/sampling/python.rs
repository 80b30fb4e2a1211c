//! Reading the Python frames of a thread that has been sampled, and placing them among its native ones.
//!
//! With perf events the thread runs on meanwhile, so the frames are those of a moment later.

use std::collections::hash_map::Entry;
use std::ffi::CStr;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use foldhash::HashMap;
use gable_binary::{AddressSpace, Location, ModuleId, Modules};
use gable_cpython::{Code, CodeKey, Frame, Interpreter};

use super::snapshot::Snapshot;
use super::stop;
use super::streams::{PythonFunction, StackStep};

/// How often a stack is read, if it keeps changing meanwhile.
const ATTEMPTS: usize = 3;
/// The threads of a library seldom call into Python, and its states take long to search.
const STRANGERS_REST: u8 = 32;
/// A program that keeps compiling code would otherwise fill the memory with what it has freed.
const MOST_CODES: usize = 1 << 16;

const UNREADABLE: &str =
    "the system lets gable read none of its memory; a container needs `--cap-add SYS_PTRACE`";

/// What is known of the Python code of all processes.
#[derive(Default)]
pub struct Catalogue {
    /// The addresses of the interpreter's loop, for each file that is one.
    loops: HashMap<ModuleId, Option<Range<u64>>>,
    numbers: HashMap<Arc<PythonFunction>, u32>,
    functions: Vec<Arc<PythonFunction>>,
}

impl Catalogue {
    pub fn function(&self, number: u32) -> &Arc<PythonFunction> {
        &self.functions[number as usize]
    }

    fn number(&mut self, name: &str, file: &str, first_line: u32) -> u32 {
        let function = PythonFunction { name: name.into(), file: file.into(), first_line };
        *self.numbers.entry(function.into()).or_insert_with_key(|function| {
            self.functions.push(Arc::clone(function));
            self.functions.len() as u32 - 1
        })
    }

    /// None if a frame is not an interpreter's, and otherwise whether it is in the loop.
    fn is_loop(&mut self, at: Location, modules: &Modules) -> Option<bool> {
        let find = |&module: &ModuleId| {
            let binary = modules.get(module).binary().ok()?;
            binary.export(Interpreter::MARK).and_then(|_| binary.export(Interpreter::LOOP))
        };
        let addresses = self.loops.entry(at.module?).or_insert_with_key(find).as_ref()?;
        Some(addresses.contains(&at.address))
    }
}

/// The Python of one process.
#[derive(Default)]
pub struct Python {
    /// It is sought when a sample first falls in it, and is none if it cannot be read.
    interpreter: Option<Option<Interpreter>>,
    /// Why that is, until the user has been told.
    pub refusal: Option<String>,
    /// The address of each thread's state.
    states: HashMap<u32, u64>,
    /// The blocks of memory that each thread's last stack took.
    blocks: HashMap<u32, Vec<u64>>,
    /// For each thread that had no state, how many more samples are not worth looking again.
    strangers: HashMap<u32, u8>,
    codes: HashMap<CodeKey, KnownCode>,
}

struct KnownCode {
    code: Code,
    function: u32,
    /// The last offset that was seen, and its line. Those of callers seldom change.
    line: (u64, u32),
}

/// A thread's native frames.
pub struct NativeStack<'a> {
    pub tid: u32,
    /// Innermost first.
    pub frames: &'a [Location],
    /// Whether it has its outermost frame.
    pub is_whole: bool,
    /// Whether it is so recent that the thread's Python frames can stand beside it.
    pub is_fresh: bool,
}

impl Python {
    /// Whether a thread had Python's frames when that was last looked at.
    pub fn has_frames(&self, tid: u32) -> bool {
        self.states.contains_key(&tid)
    }

    pub fn is_running(&self) -> bool {
        matches!(self.interpreter, Some(Some(_)))
    }

    /// The steps of a stack, outermost first. Python's frames come before the call of the
    /// interpreter's loop that runs them.
    pub fn merge(
        &mut self,
        native: &NativeStack<'_>,
        (space, modules): (&AddressSpace, &Modules),
        catalogue: &mut Catalogue,
    ) -> Vec<StackStep> {
        let frames = native.frames.iter().rev();
        let mut steps = Vec::from_iter(frames.clone().map(|&at| StackStep::At(at)));
        let own = frames.zip(0..);
        let own = own.filter_map(|(&at, place)| Some((at, place, catalogue.is_loop(at, modules)?)));
        let own: Vec<(_, usize, _)> = own.collect();
        let Some(&(at, innermost, _)) = own.last() else {
            // Code without unwind tables, as in a BLAS, hides the interpreter but not its frames.
            let interpreter =
                self.interpreter.flatten().filter(|_| native.is_fresh && !native.is_whole);
            let rest = self.strangers.entry(native.tid).or_default();
            *rest = rest.saturating_sub(1);
            let interpreter = interpreter.filter(|_| *rest == 0);
            let calls = interpreter.and_then(|it| self.calls(&it, native.tid, catalogue));
            steps.splice(..0, calls.into_iter().flatten().flatten());
            return steps;
        };
        let seek = || {
            let address_of = |name: &CStr| {
                let export = modules.get(at.module?).binary().ok()?.export(name)?;
                let bias = space.address_of(at, modules)?.wrapping_sub(at.address);
                Some(export.start.wrapping_add(bias))
            };
            Interpreter::find(&Snapshot::of(native.tid), address_of)
        };
        if self.interpreter.is_none() && native.is_fresh {
            let refusal = match seek() {
                Some(Ok(interpreter)) => self.interpreter.replace(Some(interpreter)).and(None),
                Some(Err(unknown)) => Some(unknown.to_string()),
                // Otherwise it has just ended.
                None => stop::is_forbidden(native.tid).then(|| UNREADABLE.to_owned()),
            };
            if let Some(refusal) = refusal {
                self.interpreter = Some(None);
                self.refusal =
                    Some(format!("its stacks have no Python functions, because {refusal}"));
            }
        }
        let Some(Some(interpreter)) = self.interpreter else { return steps };

        let mut places = Vec::from_iter(own.iter().filter(|it| it.2).map(|it| it.1));
        let mut attempts = (0..ATTEMPTS).filter(|_| native.is_fresh);
        let calls = attempts.find_map(|_| self.calls(&interpreter, native.tid, catalogue));
        let missed = || {
            let function = catalogue.number("[Python frames missed]", "", 0);
            vec![vec![StackStep::Python { function, line: 0 }]]
        };
        let calls = calls.or_else(|| (!places.is_empty()).then(missed)).unwrap_or_default();
        // A compiler may have moved a part of the loop elsewhere.
        if places.is_empty() {
            places.push(innermost);
        }
        let cut = if native.is_whole { 0 } else { calls.len().saturating_sub(places.len()) };
        for (number, call) in calls.into_iter().enumerate().rev() {
            let place = places[number.saturating_sub(cut).min(places.len() - 1)];
            steps.splice(place..place, call);
        }
        steps
    }

    /// The frames of each call of the interpreter's loop, all outermost first.
    fn calls(
        &mut self,
        interpreter: &Interpreter,
        tid: u32,
        catalogue: &mut Catalogue,
    ) -> Option<Vec<Vec<StackStep>>> {
        let memory = Snapshot::expecting(tid, &self.blocks.remove(&tid).unwrap_or_default());
        let is_own = |state: &u64| interpreter.thread_id(&memory, *state) == Some(tid);
        let state = self.states.get(&tid).copied().filter(is_own);
        let state = state.or_else(|| interpreter.thread_states(&memory).filter(is_own).last());
        self.strangers.insert(tid, if state.is_some() { 0 } else { STRANGERS_REST });
        let state = state?;
        self.states.insert(tid, state);
        let mut frames = Vec::new();
        let walked = interpreter.walk(&memory, state, |frame| {
            frames.push(frame);
            ControlFlow::Continue(())
        });
        // A thread of a library gets a new state for each call into Python.
        if walked.is_none() || frames.is_empty() {
            self.states.remove(&tid);
        }
        walked?;
        if self.codes.len() > MOST_CODES {
            self.codes.clear();
        }
        let mut step = |frame: &Frame| {
            let known = match self.codes.entry(frame.code) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let code = interpreter.code(&memory, frame)?;
                    let function = catalogue.number(&code.name, &code.file, code.first_line);
                    new.insert(KnownCode { code, function, line: (u64::MAX, 0) })
                }
            };
            if known.line.0 != frame.offset {
                known.line = (frame.offset, known.code.line(frame.offset));
            }
            Some(StackStep::Python { function: known.function, line: known.line.1 })
        };
        let calls = frames.split_inclusive(|frame| frame.is_entry).rev();
        let calls = calls.map(|call| call.iter().rev().map(&mut step).collect()).collect();
        self.blocks.insert(tid, memory.needed());
        calls
    }
}
