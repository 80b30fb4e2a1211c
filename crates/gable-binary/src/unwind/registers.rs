//! The registers of one frame.

use gimli::Register;

const IS_ARM: bool = cfg!(target_arch = "aarch64");
const COUNT: usize = if IS_ARM { 32 } else { 17 };

pub const STACK_POINTER: Register = Register(if IS_ARM { 31 } else { 7 });
pub const FRAME_POINTER: Register = Register(if IS_ARM { 29 } else { 6 });

/// What is known of a thread's general registers.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    pub(super) instruction: u64,
    values: [u64; COUNT],
    known: u32,
}

impl Registers {
    /// The least that unwinding needs.
    pub fn new(instruction: u64, stack_pointer: u64) -> Self {
        let mut registers = Self { instruction, values: [0; COUNT], known: 0 };
        registers.set(STACK_POINTER, Some(stack_pointer));
        registers
    }

    /// All of them, in the order of DWARF's numbers for this processor.
    pub fn complete(instruction: u64, values: impl IntoIterator<Item = u64>) -> Self {
        let mut registers = Self::new(instruction, 0);
        (0..).zip(values).for_each(|(number, value)| registers.set(Register(number), Some(value)));
        registers
    }

    /// The address of the top of the stack.
    pub fn stack_pointer(&self) -> u64 {
        self.values[usize::from(STACK_POINTER.0)]
    }

    pub(super) fn get(&self, Register(number): Register) -> Option<u64> {
        let value = *self.values.get(usize::from(number))?;
        (self.known >> number & 1 == 1).then_some(value)
    }

    pub(super) fn set(&mut self, Register(number): Register, value: Option<u64>) {
        if let Some(place) = self.values.get_mut(usize::from(number)) {
            *place = value.unwrap_or(0);
            self.known = self.known & !(1 << number) | u32::from(value.is_some()) << number;
        }
    }
}
