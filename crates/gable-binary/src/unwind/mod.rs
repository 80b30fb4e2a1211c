//! Finding the callers in a copy of a stack, from the unwind tables and without frame pointers.
//!
//! Every register is followed, because the dynamic loader, signal handlers and code that realigns
//! its stack for vectors all keep the frame's address in unusual ones.

mod code;
mod registers;
mod step;

use std::rc::Rc;

use foldhash::HashMap;

pub use self::registers::Registers;
use self::registers::{FRAME_POINTER, STACK_POINTER};
pub use self::step::Ending;
use self::step::{Memory, StackCopy, undo};
use crate::address_space::{AddressSpace, Location, Modules};
use crate::binary::Binary;
use crate::frame_table::{FrameRule, Saved, Value};

/// How much code at a file's entry point is taken to have no caller, if the tables are silent.
const ENTRY_BYTES: u64 = 128;
/// How many of the return addresses on a stack are tried in search of a frame.
const MAX_GUESSES: usize = 4;
/// How many callers of frames beyond the copy are remembered.
const MAX_FAR_CALLERS: usize = 1 << 14;

/// Unwinds stacks, and remembers the rule of each instruction that it meets.
#[derive(Default)]
pub struct Unwinder {
    rules: HashMap<Location, Option<Rc<FrameRule>>>,
    far_callers: FarCallers,
}

/// By a function and the stack pointer of its caller: that caller, as it was last seen.
type FarCallers = HashMap<(Location, u64), Registers>;

impl Unwinder {
    /// Fills `frames` with at most `max_depth` instructions, innermost first: the one that was
    /// running, and then each call. `stack` is a copy of the memory from the stack pointer on, and
    /// `beyond` gives what lies past it, as behind a large array.
    pub fn unwind(
        &mut self,
        (space, modules): (&AddressSpace, &Modules),
        registers: Registers,
        (stack, beyond): (&[u8], Memory<'_>),
        max_depth: usize,
        frames: &mut Vec<Location>,
    ) -> Ending {
        frames.clear();
        let stack = StackCopy { start: registers.stack_pointer(), bytes: stack, beyond };
        let Self { rules, far_callers } = self;
        Walk { rules, far_callers, space, modules, stack, max_depth, frames, may_guess: true }
            .from(registers, true)
    }
}

struct Walk<'a> {
    rules: &'a mut HashMap<Location, Option<Rc<FrameRule>>>,
    far_callers: &'a mut FarCallers,
    space: &'a AddressSpace,
    modules: &'a Modules,
    stack: StackCopy<'a>,
    max_depth: usize,
    frames: &'a mut Vec<Location>,
    may_guess: bool,
}

impl<'a> Walk<'a> {
    fn from(&mut self, mut registers: Registers, mut was_interrupted: bool) -> Ending {
        loop {
            // A return address may be in the next line, or even in the next function.
            let address = registers.instruction.wrapping_sub((!was_interrupted).into());
            let Some(location) = self.space.locate(address, self.modules) else {
                return Ending::Lost;
            };
            if self.frames.len() == self.max_depth {
                return Ending::TooDeep;
            }
            self.frames.push(location);
            let rule = self.rule(location);
            let caller = match rule.as_deref() {
                Some(rule @ &FrameRule { frame_address: Value::Register(base, _), .. })
                    if registers.get(base).is_none() =>
                {
                    return self.guess_frame(location, rule, registers);
                }
                Some(rule) => undo(rule, &registers, self.stack).and_then(|caller| {
                    self.checked(Location { address: rule.function, ..location }, caller)
                }),
                None => self.undo_without_rule(location, &registers, was_interrupted),
            };
            was_interrupted = rule.is_some_and(|rule| rule.is_signal_return);
            registers = match caller {
                Ok(caller) if caller.stack_pointer() < registers.stack_pointer() => {
                    return Ending::Lost;
                }
                Ok(caller) => caller,
                Err(ending) => return ending,
            };
        }
    }

    /// The function may have returned since the copy was made, and another taken its place. So a
    /// caller from beyond the copy counts only if it can have called it.
    fn checked(&mut self, function: Location, caller: Registers) -> Result<Registers, Ending> {
        let key = (function, caller.stack_pointer());
        if key.1 <= self.stack.end() {
            return Ok(caller);
        }
        let may_call = |after: Location| match self.binary(after) {
            Some(binary) if after.module == function.module => {
                code::may_call(binary, after.address, function.address)
            }
            binary => binary.is_none_or(|binary| code::follows_call(binary, after.address)),
        };
        if !self.space.locate(caller.instruction, self.modules).is_some_and(may_call) {
            return self.far_callers.get(&key).copied().ok_or(Ending::OutOfStack);
        }
        if self.far_callers.len() == MAX_FAR_CALLERS {
            self.far_callers.clear();
        }
        self.far_callers.insert(key, caller);
        Ok(caller)
    }

    fn binary(&self, location: Location) -> Option<&'a Binary> {
        self.modules.get(location.module?).binary().ok()
    }

    fn rule(&mut self, location: Location) -> Option<Rc<FrameRule>> {
        if let Some(rule) = self.rules.get(&location) {
            return rule.clone();
        }
        let binary = self.binary(location);
        let rule = binary.and_then(|at| at.frames.rule(at.bytes(), location.address)).map(Rc::new);
        self.rules.insert(location, rule.clone());
        rule
    }

    fn is_return_address(&self, address: u64) -> bool {
        self.space.locate(address, self.modules).is_some_and(|location| {
            self.binary(location).is_none_or(|binary| code::follows_call(binary, location.address))
        })
    }

    /// Stubs and small generated functions have no frame; most other code without tables keeps a
    /// frame pointer.
    fn undo_without_rule(
        &self,
        location: Location,
        registers: &Registers,
        was_interrupted: bool,
    ) -> Result<Registers, Ending> {
        let entry = self.binary(location).map(Binary::entry).filter(|&entry| entry != 0);
        if entry.is_some_and(|entry| location.address.wrapping_sub(entry) < ENTRY_BYTES) {
            return Err(Ending::Outermost);
        }
        let returning_from = |slot: u64| {
            let address = self.stack.word(slot).ok().filter(|&at| self.is_return_address(at))?;
            let mut caller = *registers;
            caller.instruction = address;
            caller.set(STACK_POINTER, slot.checked_add(8));
            Some(caller)
        };
        let frameless = was_interrupted && cfg!(target_arch = "x86_64");
        let caller = frameless.then(|| returning_from(registers.stack_pointer())).flatten();
        let caller = caller.or_else(|| {
            let frame = registers.get(FRAME_POINTER)?;
            let mut caller = returning_from(frame.checked_add(8)?)?;
            caller.set(FRAME_POINTER, self.stack.word(frame).ok());
            Some(caller)
        });
        caller.ok_or(Ending::Lost)
    }

    /// Of a sleeping thread the kernel tells the stack pointer but not the frame pointer. The
    /// frame then ends at the first return address, past the function's variables, from which the
    /// rest of the stack unwinds.
    fn guess_frame(&mut self, at: Location, rule: &FrameRule, mut registers: Registers) -> Ending {
        let (Value::Register(base, offset), Some(binary), true) =
            (&rule.frame_address, self.binary(at), std::mem::take(&mut self.may_guess))
        else {
            return Ending::Lost;
        };
        let pushed = rule.saved.iter().filter_map(|(_, saved)| match saved {
            Saved::At(Value::Frame(offset)) => Some(offset.unsigned_abs()),
            _ => None,
        });
        let size =
            code::reserved_stack(binary, rule.function).saturating_add(pushed.max().unwrap_or(0));
        let depth = self.frames.len();
        let mut guesses = 0;
        for frame in (registers.stack_pointer().saturating_add(size)..=self.stack.end()).step_by(8)
        {
            registers.set(*base, Some(frame.wrapping_sub(*offset as u64)));
            let Ok(caller) = undo(rule, &registers, self.stack) else { continue };
            if self.is_return_address(caller.instruction) {
                match self.from(caller, false) {
                    Ending::Lost => self.frames.truncate(depth),
                    ending => return ending,
                }
                guesses += 1;
                if guesses == MAX_GUESSES {
                    break;
                }
            }
        }
        Ending::Lost
    }
}
