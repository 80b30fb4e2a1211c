//! Finding the threads of an interpreter, and their frames.

use std::ffi::CStr;
use std::fmt;
use std::ops::ControlFlow;

use crate::code::{Code, CodeKey};
use crate::layout::{self, Entry, Layout, Lists, Position, ThreadId};
use crate::memory::Memory;

/// A longer list is taken to have become a circle while it was read.
const LONGEST_LIST: usize = 1 << 14;
/// From 3.14 on, a frame's references have flags in these bits.
const REFERENCE_FLAGS: u64 = 3;
/// From 3.13 on, `_PyRuntime` begins with words that describe the build. These are their places.
const IS_FREE_THREADED: u64 = 2 * 8;
const LIST_OFFSETS: [u64; 3] = [5 * 8, 8 * 8, 9 * 8];

/// A release of Python whose memory cannot be read.
#[derive(Debug, PartialEq, Eq)]
pub struct UnknownVersion(String);

impl fmt::Display for UnknownVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "it runs {}, and gable reads the stacks of 3.9 to 3.14 with the GIL", self.0)
    }
}

/// One call of a Python function.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    address: u64,
    /// Its function.
    pub code: CodeKey,
    /// Where its instruction is in that, in bytes.
    pub offset: u64,
    /// Whether a call of the interpreter's loop began with it. Its caller is then in another.
    pub is_entry: bool,
}

/// The CPython of one process.
#[derive(Clone, Copy)]
pub struct Interpreter {
    layout: Layout,
    lists: Lists,
    runtime: u64,
    code_type: u64,
}

impl Interpreter {
    /// A symbol that only an interpreter defines.
    pub const MARK: &CStr = c"_PyRuntime";
    /// The function that runs the instructions.
    pub const LOOP: &CStr = c"_PyEval_EvalFrameDefault";

    /// The interpreter whose symbols `address_of` finds; none if its memory cannot be read.
    pub fn find(
        memory: &impl Memory,
        address_of: impl Fn(&CStr) -> Option<u64>,
    ) -> Option<Result<Self, UnknownVersion>> {
        let unknown = |name: String| Some(Err(UnknownVersion(name)));
        let runtime = address_of(Self::MARK)?;
        memory.word(runtime, 0)?;
        // Before 3.11, only the functions that a release added tell which it is.
        let [_, _, minor, major] = match address_of(c"Py_Version") {
            Some(version) => memory.field(version, 0)?,
            None if address_of(c"Py_NewRef").is_some() => [0, 0, 10, 3],
            None if address_of(c"PyFrame_GetCode").is_some() => [0, 0, 9, 3],
            None => return unknown("a Python before 3.9".to_owned()),
        };
        let Some(layout) = layout::of(minor).filter(|_| major == 3) else {
            return unknown(format!("Python {major}.{minor}"));
        };
        let lists = match layout.lists {
            Some(lists) => lists,
            None if memory.word(runtime, IS_FREE_THREADED)? != 0 => {
                return unknown(format!("a free-threaded Python {major}.{minor}"));
            }
            None => {
                let [first, next, threads] = LIST_OFFSETS.map(|at| memory.word(runtime, at));
                Lists { first_interpreter: first?, next_interpreter: next?, first_thread: threads? }
            }
        };
        Some(Ok(Self { layout, lists, runtime, code_type: address_of(c"PyCode_Type")? }))
    }

    /// The address of each thread's state. The newest come first.
    pub fn thread_states(&self, memory: &impl Memory) -> impl Iterator<Item = u64> {
        let Lists { first_interpreter, next_interpreter, first_thread } = self.lists;
        let list = move |owner, first, next| {
            let follow = move |item: &u64| memory.word(*item, next);
            let items = std::iter::successors(memory.word(owner, first), follow);
            items.take_while(|&item| item != 0).take(LONGEST_LIST)
        };
        let interpreters = list(self.runtime, first_interpreter, next_interpreter);
        let states = interpreters.flat_map(move |it| list(it, first_thread, layout::NEXT_THREAD));
        states.take(LONGEST_LIST)
    }

    /// The kernel's id of the thread that has this state.
    pub fn thread_id(&self, memory: &impl Memory, state: u64) -> Option<u32> {
        let id = match self.layout.thread_id {
            ThreadId::Native(at) => memory.int(state, at),
            ThreadId::Pthread(at) => memory.int(memory.word(state, at)?, layout::PTHREAD_TID),
        };
        id?.try_into().ok()
    }

    /// Visits a thread's frames, from the innermost. It gives none if the stack is not sound, as when
    /// it changed meanwhile.
    pub fn walk(
        &self,
        memory: &impl Memory,
        state: u64,
        mut visit: impl FnMut(Frame) -> ControlFlow<()>,
    ) -> Option<()> {
        let to_frame = self.layout.to_frame;
        let mut address = to_frame.iter().try_fold(state, |from, &at| memory.word(from, at))?;
        for _ in 0..LONGEST_LIST {
            if address == 0 {
                return Some(());
            }
            let caller = memory.word(address, self.layout.caller)?;
            if !self.is_shim(memory, address)?
                && visit(self.frame(memory, address, caller)?).is_break()
            {
                return Some(());
            }
            address = caller;
        }
        None
    }

    fn is_shim(&self, memory: &impl Memory, frame: u64) -> Option<bool> {
        let Entry::AfterShim { owner } = self.layout.entry else { return Some(false) };
        memory.field(frame, owner).map(|[owner]| owner >= layout::LEAST_SHIM_OWNER)
    }

    fn frame(&self, memory: &impl Memory, address: u64, caller: u64) -> Option<Frame> {
        let code = memory.word(address, self.layout.code)? & !REFERENCE_FLAGS;
        (memory.word(code, layout::TYPE)? == self.code_type).then_some(())?;
        // Before its first instruction, a frame is at -1.
        let offset = match self.layout.position {
            Position::Index { at, unit } => {
                (i64::from(memory.int(address, at)?) * unit).max(0) as u64
            }
            Position::Pointer { at, bytecode } => {
                memory.word(address, at)?.saturating_sub(code.checked_add(bytecode)?)
            }
        };
        let is_entry = match self.layout.entry {
            Entry::Always => true,
            Entry::Flag(at) => memory.field(address, at)? != [0],
            Entry::AfterShim { .. } => caller == 0 || self.is_shim(memory, caller)?,
        };
        Some(Frame { address, code: CodeKey::read(&self.layout, memory, code)?, offset, is_entry })
    }

    /// The function of a frame.
    pub fn code(&self, memory: &impl Memory, frame: &Frame) -> Option<Code> {
        Code::read(&self.layout, memory, frame.code)
    }

    /// The address of a frame's first variable, which is a method's `self`.
    pub fn first_variable(&self, memory: &impl Memory, frame: &Frame) -> Option<u64> {
        let reference = memory.word(frame.address, self.layout.locals)?;
        Some(reference & !REFERENCE_FLAGS).filter(|&object| object != 0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    struct Bytes(Vec<u8>);

    impl Memory for Bytes {
        fn read(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
            let from = self.0.get(usize::try_from(address).ok()?..)?;
            bytes.copy_from_slice(from.get(..bytes.len())?);
            Some(())
        }
    }

    const CODE_TYPE: u64 = 16;

    fn find(words: &[u64], minor: u8) -> (Bytes, Option<Result<Interpreter, UnknownVersion>>) {
        let mut memory = Bytes(words.iter().flat_map(|word| word.to_le_bytes()).collect());
        memory.0[8..12].copy_from_slice(&[0xf0, 0, minor, 3]);
        let address_of = |name: &CStr| Some(if name == c"Py_Version" { 8 } else { CODE_TYPE });
        let found = Interpreter::find(&memory, address_of);
        (memory, found)
    }

    #[test]
    fn a_later_release_and_a_build_without_the_gil_are_named() {
        for (minor, name) in [(15, "Python 3.15"), (13, "a free-threaded Python 3.13")] {
            assert_eq!(find(&[1; 20], minor).1.unwrap().err(), Some(UnknownVersion(name.into())));
        }
    }

    proptest! {
        #![proptest_config(gable_testkit::seeded(64))]

        #[test]
        fn memory_that_is_full_of_circles_gives_lists_that_end(
            words in prop::collection::vec(
                prop_oneof![Just(0), Just(CODE_TYPE), (0..64_u64).prop_map(|at| 8 * at), any::<u64>()],
                128,
            ),
            minor in 9..=14_u8,
        ) {
            let (memory, Some(Ok(python))) = find(&words, minor) else { return Ok(()) };
            prop_assert!(python.thread_states(&memory).count() <= LONGEST_LIST);
            for state in (0..512).step_by(64) {
                let mut frames = 0;
                python.walk(&memory, state, |frame| {
                    frames += 1;
                    python.code(&memory, &frame).filter(|_| frames < 9).map(|it| it.line(frame.offset));
                    ControlFlow::Continue(())
                });
                prop_assert!(frames <= LONGEST_LIST);
            }
        }
    }
}
