//! The line of Python and the `nn.Module` behind an operator, from the frames of its own thread.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use gable_cpython::{Authorship, Code, CodeKey, Frame, is_of_inductor};

use super::abi::Sequence;
use super::compiled::{LineMap, Original};
use super::python::{self, Object, OwnMemory, Python};

/// The method through which every module is called, and its file.
const MODULE_CALL: (&str, &str) = ("_wrapped_call_impl", "/torch/nn/modules/module.py");
/// The class in which `torch.compile` wraps a module, and its name for that module. Paths have neither.
const WRAPPER: (&str, &str) = ("OptimizedModule", "_orig_mod");
/// How many operators of a forward pass are remembered for its backward pass.
const REMEMBERED: usize = 1 << 16;
/// A program that keeps making code or modules would otherwise fill the memory.
const MOST_KNOWN: usize = 1 << 16;

/// What called an operator. A text that is not known is empty.
#[derive(Clone, Default)]
pub struct Caller {
    pub module: String,
    pub file: String,
    pub function: String,
    pub line: u32,
    /// Whether that is a line which compiled code stands for.
    pub is_compiled: bool,
}

struct Function {
    code: Code,
    authorship: Authorship,
    calls_module: bool,
    generated: Option<Generated>,
}

/// What is known of a function that `torch.compile` has generated.
#[derive(Default)]
struct Generated {
    map: Option<LineMap>,
    /// By offset. Finding a line takes a time that grows with the function, and these are long.
    lines: HashMap<u64, u32>,
}

/// A module as it was called: the number of its holder's path, its address and its type's.
type ModuleKey = (Option<usize>, Object, Object);

#[derive(Default)]
struct Known {
    functions: HashMap<CodeKey, Function>,
    /// The generated functions that have been seen, and whose maps are still to be read.
    unmapped: Vec<CodeKey>,
    /// Each module's place in `paths`, and whether that was found with the GIL.
    modules: HashMap<ModuleKey, (usize, bool)>,
    /// With whether it is the outermost module's, whose name the paths of the others leave out.
    paths: Vec<(String, bool)>,
    callers: HashMap<(CodeKey, u64, Option<usize>), Arc<Caller>>,
    /// By a hash of the sequence.
    forward: Vec<Option<(Sequence, Arc<Caller>)>>,
}

pub struct Callers {
    pub python: Python,
    /// Never held while Python is called.
    known: Mutex<Known>,
}

fn slot(Sequence { thread, number }: Sequence) -> usize {
    number.wrapping_add(thread.wrapping_mul(0x9e37)) as usize % REMEMBERED
}

impl Callers {
    pub fn new() -> Option<Self> {
        let known = Known { forward: vec![None; REMEMBERED], ..Known::default() };
        Some(Self { python: Python::find()?, known: Mutex::new(known) })
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// That of the operator which made a node of the backward pass.
    pub fn of_forward(&self, sequence: Sequence) -> Option<Arc<Caller>> {
        let found = self.known().forward[slot(sequence)].clone();
        found.filter(|(own, _)| *own == sequence).map(|(_, caller)| caller)
    }

    /// That of an operator which begins now on this thread. Naming a module or a line of compiled code
    /// for the first time takes the GIL. Unless it `may_wait` for that, such a module goes by its class,
    /// and such a line is that of the call.
    pub fn current(&self, may_wait: bool, sequence: Option<Sequence>) -> Option<Arc<Caller>> {
        let state = self.python.thread_state()?;
        let mut known = self.known();
        let (mut frame, mut modules) = self.walk(state, &mut known)?;
        if !known.unmapped.is_empty() && (may_wait || self.python.has_gil()) {
            known = self.read_line_maps(known);
            (frame, modules) = self.walk(state, &mut known)?;
        }
        let mut path = None;
        let mut holder = None;
        for module in modules.into_iter().rev() {
            let class = python::type_of(module)?;
            let key = (path, module, class);
            if known.modules.get(&key).is_none_or(|&(_, is_final)| may_wait && !is_final) {
                drop(known);
                let name = holder.and_then(|holder| self.name_in(holder, module, may_wait));
                known = self.known();
                let place = known.place(path, name, python::type_name(class)?);
                known.modules.insert(key, (place, may_wait));
            }
            path = known.modules.get(&key).map(|&(place, _)| place);
            holder = Some(module);
        }
        let Known { functions, paths, callers, forward, .. } = &mut *known;
        let function = functions.get_mut(&frame.code)?;
        let caller = callers.entry((frame.code, frame.offset, path)).or_insert_with(|| {
            let module = path.map(|path| paths[path].0.clone()).unwrap_or_default();
            Arc::new(function.caller(frame.offset, module))
        });
        if let Some(sequence) = sequence {
            forward[slot(sequence)] = Some((sequence, Arc::clone(caller)));
        }
        Some(Arc::clone(caller))
    }

    /// The path from a module to one that it calls. That of a wrapper to what it wraps is empty.
    fn name_in(&self, holder: Object, module: Object, may_wait: bool) -> Option<String> {
        if !may_wait {
            return (python::type_name(python::type_of(holder)?)? == WRAPPER.0).then(String::new);
        }
        let path = self.python.path_between(holder, module)?;
        Some(Vec::from_iter(path.split('.').filter(|&part| part != WRAPPER.1)).join("."))
    }

    /// That of work inside a compiled region: the line that its code stands for, or else the region's.
    pub fn of_compiled(&self, may_wait: bool, region: Option<Arc<Caller>>) -> Option<Arc<Caller>> {
        let Some(own) = self.current(may_wait, None).filter(|it| it.is_compiled) else {
            return region;
        };
        // A backward pass has no modules on its stack.
        Some(match region.filter(|region| own.module.is_empty() && !region.module.is_empty()) {
            Some(region) => {
                Arc::new(Caller { module: region.module.clone(), ..Caller::clone(&own) })
            }
            None => own,
        })
    }

    fn read_line_maps<'a>(&'a self, mut known: MutexGuard<'a, Known>) -> MutexGuard<'a, Known> {
        while let Some(key) = known.unmapped.pop() {
            let Some(file) = known.functions.get(&key).map(|it| it.code.file.clone()) else {
                continue;
            };
            drop(known);
            let map = Some(LineMap::of(&file, &self.python));
            known = self.known();
            if let Some(function) = known.functions.get_mut(&key) {
                function.generated = Some(Generated { map, ..Generated::default() });
            }
            known.callers.retain(|(code, ..), _| *code != key);
        }
        known
    }

    /// The frame to show, and the modules that are being called, innermost first.
    fn walk(&self, state: u64, known: &mut Known) -> Option<(Frame, Vec<Object>)> {
        let interpreter = &self.python.interpreter;
        known.forget_if_large();
        let mut shown = None;
        let mut modules = Vec::new();
        let mut is_in_generated = false;
        interpreter.walk(&OwnMemory, state, |frame| {
            let function = match known.functions.entry(frame.code) {
                Entry::Occupied(function) => function.into_mut(),
                Entry::Vacant(new) => match interpreter.code(&OwnMemory, &frame) {
                    Some(code) => {
                        let function = new.insert(Function::of(code));
                        known.unmapped.extend(function.generated.as_ref().map(|_| frame.code));
                        function
                    }
                    None => return ControlFlow::Continue(()),
                },
            };
            // The call of a part of a graph lies in the stretch of whatever came before it.
            let original = function.original(frame.offset).filter(|_| !is_in_generated);
            let authorship = original.map(|it| it.authorship).unwrap_or(function.authorship);
            is_in_generated |= function.generated.is_some();
            if shown.is_none_or(|(inner, _)| authorship > inner) {
                shown = Some((authorship, frame));
            }
            if function.calls_module {
                modules.extend(interpreter.first_variable(&OwnMemory, &frame));
            }
            ControlFlow::Continue(())
        })?;
        Some((shown?.1, modules))
    }
}

impl Function {
    fn of(code: Code) -> Self {
        let calls_module = code.name == MODULE_CALL.0 && code.file.ends_with(MODULE_CALL.1);
        let generated = is_of_inductor(&code.file).then(Generated::default);
        Self { authorship: Authorship::of(&code.file), calls_module, generated, code }
    }

    /// The line that an instruction stands for, if the function is a generated one.
    fn original(&mut self, offset: u64) -> Option<&Original> {
        let Generated { map, lines } = self.generated.as_mut()?;
        map.as_ref()?.original(*lines.entry(offset).or_insert_with(|| self.code.line(offset)))
    }

    fn caller(&mut self, offset: u64, module: String) -> Caller {
        let original =
            self.original(offset).map(|it| (it.file.clone(), it.function.clone(), it.line));
        let is_compiled = original.is_some();
        let own = || (self.code.file.clone(), self.code.name.clone(), self.code.line(offset));
        let (file, function, line) = original.unwrap_or_else(own);
        Caller { module, file, function, line, is_compiled }
    }
}

impl Known {
    /// That in `paths` of a module with this name in its holder. One that has none goes by its class.
    fn place(&mut self, holder: Option<usize>, name: Option<String>, class: String) -> usize {
        let path = match (holder.map(|holder| &self.paths[holder]), name.as_deref()) {
            (None, _) | (Some((_, true)), Some("")) => (class, true),
            (Some(wrappers), Some("")) => wrappers.clone(),
            (Some((_, true)), _) => (name.unwrap_or(class), false),
            (Some((outer, false)), _) => (format!("{outer}.{}", name.unwrap_or(class)), false),
        };
        // Modules that are made anew for each call share their path.
        self.paths.iter().rposition(|known| *known == path).unwrap_or_else(|| {
            self.paths.push(path);
            self.paths.len() - 1
        })
    }

    fn forget_if_large(&mut self) {
        if self.functions.len().max(self.modules.len()).max(self.callers.len()) > MOST_KNOWN {
            self.functions.clear();
            self.modules.clear();
            self.callers.clear();
        }
    }
}
