//! Undoing one frame by its rule.

use gimli::{Encoding, EvaluationResult, Expression, Format, LittleEndian, Register};

use super::registers::{Registers, STACK_POINTER};
use crate::frame_table::{Bytes, FrameRule, Saved, Value};

const MAX_EXPRESSION_STEPS: u32 = 256;
/// Pointer authentication keeps a signature in the other bits of a return address.
const ADDRESS_BITS: u64 = if cfg!(target_arch = "aarch64") { (1 << 48) - 1 } else { u64::MAX };

/// Why there are no more callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ending {
    /// The stack is whole.
    Outermost,
    /// There are more frames than were asked for.
    TooDeep,
    /// The copy of the stack ends before them.
    OutOfStack,
    /// The code has no unwind information, or wrong information.
    Lost,
}

/// Gives a word of the stack as it is now, which may be some time after the copy was made.
pub type Memory<'a> = &'a dyn Fn(u64) -> Option<u64>;

/// The top of a stack, from its stack pointer on.
#[derive(Clone, Copy)]
pub struct StackCopy<'a> {
    pub start: u64,
    pub bytes: &'a [u8],
    pub beyond: Memory<'a>,
}

impl StackCopy<'_> {
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.bytes.len() as u64)
    }

    pub fn word(&self, address: u64) -> Result<u64, Ending> {
        let offset = address.checked_sub(self.start).ok_or(Ending::Lost)?;
        let word = self.bytes.get(offset as usize..).and_then(<[u8]>::first_chunk);
        let word = word.map(|word| u64::from_le_bytes(*word));
        word.or_else(|| (self.beyond)(address)).ok_or(Ending::OutOfStack)
    }
}

struct Frame<'a> {
    registers: &'a Registers,
    stack: StackCopy<'a>,
    address: Option<u64>,
}

impl Frame<'_> {
    fn register(&self, register: Register) -> Result<u64, Ending> {
        let is_instruction = cfg!(target_arch = "x86_64") && register == gimli::X86_64::RA;
        let value = self.registers.get(register);
        if is_instruction { Ok(self.registers.instruction) } else { value.ok_or(Ending::Lost) }
    }

    fn value(&self, value: &Value) -> Result<u64, Ending> {
        match value {
            Value::Register(at, offset) => Ok(self.register(*at)?.wrapping_add_signed(*offset)),
            Value::Frame(offset) => {
                Ok(self.address.ok_or(Ending::Lost)?.wrapping_add_signed(*offset))
            }
            Value::Expression(code) => self.evaluate(code),
        }
    }

    fn evaluate(&self, code: &[u8]) -> Result<u64, Ending> {
        let encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 4 };
        let mut evaluation = Expression(Bytes::new(code, LittleEndian)).evaluation(encoding);
        evaluation.set_max_iterations(MAX_EXPRESSION_STEPS);
        self.address.inspect(|&address| evaluation.set_initial_value(address));
        let mut state = evaluation.evaluate();
        loop {
            state = match state.map_err(|_| Ending::Lost)? {
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(gimli::Value::Generic(self.register(register)?))
                }
                EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                    evaluation.resume_with_memory(gimli::Value::Generic(self.stack.word(address)?))
                }
                EvaluationResult::Complete => {
                    let value = evaluation.value_result().and_then(|at| at.to_u64(u64::MAX).ok());
                    return value.ok_or(Ending::Lost);
                }
                _ => return Err(Ending::Lost),
            };
        }
    }
}

/// The registers of the caller.
pub fn undo(
    rule: &FrameRule,
    registers: &Registers,
    stack: StackCopy<'_>,
) -> Result<Registers, Ending> {
    let mut frame = Frame { registers, stack, address: None };
    frame.address = Some(frame.value(&rule.frame_address)?);
    let mut caller = *registers;
    caller.set(STACK_POINTER, frame.address);
    let in_link_register = registers.get(rule.return_register);
    let mut returns_to =
        in_link_register.filter(|_| cfg!(target_arch = "aarch64")).ok_or(Ending::Lost);
    for (register, saved) in &rule.saved {
        let value = match saved {
            Saved::Nowhere => Err(Ending::Outermost),
            Saved::Is(value) => frame.value(value),
            Saved::At(address) => match frame.value(address) {
                // An epilogue has popped it, and compilers do not describe that.
                Ok(address) if address < stack.start => continue,
                address => address.and_then(|address| stack.word(address)),
            },
        };
        caller.set(*register, value.ok());
        if *register == rule.return_register {
            returns_to = value;
        }
    }
    caller.instruction = returns_to? & ADDRESS_BITS;
    Ok(caller)
}
