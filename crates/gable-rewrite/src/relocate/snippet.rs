//! Code to insert.

use iced_x86::{Encoder, Instruction};

use crate::buffer::{Buffer, Target};

/// The bytes below the stack pointer that a function may be using.
pub const RED_ZONE: i32 = 128;

/// Machine code to insert. It must leave the stack pointer and whatever is live as it found them.
///
/// Move the stack pointer with the methods here, or follow the move with [`Self::stack_grew`], so
/// that the code can be unwound. Begin with [`Self::below_red_zone`] before pushing anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Snippet {
    pub(super) code: Buffer,
    /// From each offset on, how many bytes the stack has grown by.
    pub(super) stack: Vec<(u32, i32)>,
    /// Each label, and its offset.
    pub(super) labels: Vec<(u32, u32)>,
}

impl Snippet {
    /// How many bytes it has.
    pub fn size(&self) -> usize {
        self.code.bytes.len()
    }

    /// Appends instructions that do not depend on where they are.
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.code.put(bytes);
    }

    /// Appends an instruction that does not depend on where it is.
    ///
    /// # Panics
    /// If there is no such instruction.
    pub fn instruction(&mut self, instruction: &Instruction) {
        let mut encoder = Encoder::new(64);
        encoder.encode(instruction, 0).expect("the instruction exists");
        self.bytes(&encoder.take_buffer());
    }

    /// Appends an instruction whose operand is `[rip + …]`, at `offset` in the data that is given
    /// to [`link`](crate::link). `before` and `after` are its bytes around the displacement.
    pub fn with_data(&mut self, before: &[u8], offset: u32, after: &[u8]) {
        self.code.put_relative(before, Target::Data(offset), after);
    }

    /// Names this place, for [`Self::jump`].
    pub fn label(&mut self, label: u32) {
        self.labels.push((label, self.code.position()));
    }

    /// Appends a jump with this opcode and a 32-bit distance, to a label of this copy or of
    /// [its duplicate](crate::Relocated::with_duplicate).
    pub fn jump(&mut self, opcode: &[u8], label: u32) {
        self.code.put_relative(opcode, Target::Label(label), &[]);
    }

    /// Says that the last instruction has moved the stack pointer down by `bytes`.
    pub fn stack_grew(&mut self, bytes: i32) {
        self.stack.push((self.code.position(), self.pushed() + bytes));
    }

    /// How far below the program's stack pointer the real one is by now.
    pub fn pushed(&self) -> i32 {
        self.stack.last().map_or(0, |&(_, pushed)| pushed)
    }

    /// Pushes a 64-bit register.
    pub fn push(&mut self, register: iced_x86::Register) {
        self.with_register(0x50, register);
        self.stack_grew(8);
    }

    /// Pops a 64-bit register.
    pub fn pop(&mut self, register: iced_x86::Register) {
        self.with_register(0x58, register);
        self.stack_grew(-8);
    }

    /// Runs `body` where it can use the stack.
    pub fn below_red_zone(&mut self, body: impl FnOnce(&mut Self)) {
        let distance = (RED_ZONE - self.pushed()).max(0);
        self.grow_stack(distance);
        body(self);
        self.grow_stack(-distance);
    }

    /// Runs `body`, and then puts the arithmetic flags back if they `are_live`. It changes no
    /// register, but `body` then finds something else in rax, and must leave that there.
    pub fn keeping_flags(&mut self, are_live: bool, body: impl FnOnce(&mut Self)) {
        if !are_live {
            return body(self);
        }
        self.below_red_zone(|code| {
            code.push(iced_x86::Register::RAX);
            code.flags_to_rax();
            body(code);
            code.flags_from_rax();
            code.pop(iced_x86::Register::RAX);
        });
    }

    /// `lahf; seto al`, which is many times faster than `pushf`.
    pub fn flags_to_rax(&mut self) {
        self.bytes(&[0x9f, 0x0f, 0x90, 0xc0]);
    }

    /// `add al, 127; sahf`, which undoes [`Self::flags_to_rax`].
    pub fn flags_from_rax(&mut self) {
        self.bytes(&[0x04, 0x7f, 0x9e]);
    }

    /// `lea rsp, [rsp - bytes]`
    pub fn grow_stack(&mut self, bytes: i32) {
        match i8::try_from(-bytes) {
            Ok(0) => return,
            Ok(short) => self.bytes(&[0x48, 0x8d, 0x64, 0x24, short as u8]),
            Err(_) => {
                self.bytes(&[0x48, 0x8d, 0xa4, 0x24]);
                self.bytes(&(-bytes).to_le_bytes());
            }
        }
        self.stack_grew(bytes);
    }

    fn with_register(&mut self, opcode: u8, register: iced_x86::Register) {
        match register.number() as u8 {
            number @ 0..8 => self.bytes(&[opcode + number]),
            number => self.bytes(&[0x41, opcode + number - 8]),
        }
    }
}
