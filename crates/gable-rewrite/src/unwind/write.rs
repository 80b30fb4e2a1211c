//! Writing the unwind entry of a copy.

use std::ops::Range;

use gimli::{CfaRule, EndianSlice, LittleEndian, Pointer, Reader, Register, RegisterRule, X86_64};

use super::encoding::{INDIRECT, RELATIVE};
use super::frames::AS_CALLED;
use super::frames::{Frames, Row};
use crate::buffer::{Buffer, Target};
use crate::error::Skip;

/// `DW_OP_breg7`: the stack pointer plus an offset.
const FROM_STACK_POINTER: u8 = 0x77;

/// Writes an entry for the new `code`, and gives its offset. Each of the `rows` comes with the
/// offset in the code from which it holds, and with what inserted code has pushed there.
pub fn write_entry<'r>(
    output: &mut Buffer,
    frames: &Frames<'_>,
    code: Range<u32>,
    personality: Option<Pointer>,
    exception_table: Option<u32>,
    rows: impl Iterator<Item = (u32, &'r Row, i32)>,
) -> Result<u32, Skip> {
    let common = output.position();
    write_common_entry(output, personality, exception_table.is_some());
    let entry = output.position();
    output.put_u32(0);
    output.put_u32(entry + 4 - common);
    output.put_pointer(Target::Code(code.start));
    output.put_u32(code.end - code.start);
    output.put(&[if exception_table.is_some() { 4 } else { 0 }]);
    if let Some(table) = exception_table {
        output.put_pointer(Target::Table(table));
    }
    let saved = vec![(X86_64::RA, RegisterRule::Offset(-8))];
    let first = Row { start: 0, frame: AS_CALLED, saved, arguments_size: 0 };
    let mut position = code.start;
    let mut before = (&first, 0);
    for (offset, row, pushed) in rows {
        if !std::ptr::eq(row, before.0) || pushed != before.1 {
            advance(output, offset - position);
            Rules { output, frames, pushed }.change(before, row)?;
            position = offset;
            before = (row, pushed);
        }
    }
    finish(output, entry);
    Ok(entry)
}

fn write_common_entry(output: &mut Buffer, personality: Option<Pointer>, has_table: bool) {
    let start = output.position();
    let mut letters = b"z".to_vec();
    let mut data = Buffer::default();
    if let Some(pointer) = personality {
        letters.push(b'P');
        data.put(&[if let Pointer::Direct(_) = pointer { RELATIVE } else { RELATIVE | INDIRECT }]);
        data.put_pointer(Target::Original(pointer.pointer()));
    }
    if has_table {
        letters.push(b'L');
        data.put(&[RELATIVE]);
    }
    data.put(&[RELATIVE]);
    // Its length and id, version 1, and its letters. Then code counts in bytes and data in words
    // downwards, and the return address is register 16.
    output.put(&[&[0; 8][..], &[1], &letters, b"R\0", &[1, 0x78, 16]].concat());
    output.put_unsigned(data.position().into());
    output.append(&data);
    output.put(&[gimli::DW_CFA_def_cfa.0, 7, 8, gimli::DW_CFA_offset.0 | 16, 1]);
    finish(output, start);
}

fn finish(output: &mut Buffer, start: u32) {
    output.align(8, gimli::DW_CFA_nop.0);
    output.set_u32(start, output.position() - start - 4);
}

fn advance(output: &mut Buffer, distance: u32) {
    match distance {
        0 => {}
        1..0x40 => output.put(&[gimli::DW_CFA_advance_loc.0 | distance as u8]),
        0x40..0x100 => output.put(&[gimli::DW_CFA_advance_loc1.0, distance as u8]),
        _ => {
            output.put(&[gimli::DW_CFA_advance_loc4.0]);
            output.put_u32(distance);
        }
    }
}

struct Rules<'a, 'f> {
    output: &'a mut Buffer,
    frames: &'a Frames<'f>,
    pushed: i32,
}

impl Rules<'_, '_> {
    fn change(&mut self, (before, was_pushed): (&Row, i32), row: &Row) -> Result<(), Skip> {
        let moved = was_pushed != self.pushed;
        if moved || before.frame != row.frame {
            self.frame(&row.frame)?;
        }
        for saved @ (register, rule) in &row.saved {
            let is_computed =
                matches!(rule, RegisterRule::Expression(_) | RegisterRule::ValExpression(_));
            if (moved && is_computed) || !before.saved.contains(saved) {
                self.register(*register, rule)?;
            }
        }
        for (register, _) in &before.saved {
            if row.saved.iter().all(|(kept, _)| kept != register) {
                self.begin(gimli::DW_CFA_restore_extended, *register);
            }
        }
        if before.arguments_size != row.arguments_size {
            self.output.put(&[gimli::DW_CFA_GNU_args_size.0]);
            self.output.put_unsigned(row.arguments_size);
        }
        Ok(())
    }

    fn begin(&mut self, operation: gimli::DwCfa, register: Register) {
        self.output.put(&[operation.0]);
        self.output.put_unsigned(register.0.into());
    }

    fn frame(&mut self, rule: &CfaRule<usize>) -> Result<(), Skip> {
        match rule {
            &CfaRule::RegisterAndOffset { register, offset } => {
                let pushed = if register == X86_64::RSP { self.pushed } else { 0 };
                let offset = u64::try_from(offset.saturating_add(pushed.into()));
                self.begin(gimli::DW_CFA_def_cfa, register);
                self.output.put_unsigned(offset.map_err(|_| Skip::UnwindTable)?);
                Ok(())
            }
            CfaRule::Expression(expression) => {
                self.output.put(&[gimli::DW_CFA_def_cfa_expression.0]);
                self.expression(self.frames.expression(expression))
            }
        }
    }

    fn register(&mut self, register: Register, rule: &RegisterRule<usize>) -> Result<(), Skip> {
        match rule {
            RegisterRule::Undefined => self.begin(gimli::DW_CFA_undefined, register),
            RegisterRule::SameValue => self.begin(gimli::DW_CFA_same_value, register),
            RegisterRule::Offset(offset) if offset % 8 == 0 => {
                self.begin(gimli::DW_CFA_offset_extended_sf, register);
                self.output.put_signed(offset / -8);
            }
            RegisterRule::ValOffset(offset) if offset % 8 == 0 => {
                self.begin(gimli::DW_CFA_val_offset_sf, register);
                self.output.put_signed(offset / -8);
            }
            RegisterRule::Register(other) => {
                self.begin(gimli::DW_CFA_register, register);
                self.output.put_unsigned(other.0.into());
            }
            RegisterRule::Expression(expression) => {
                self.begin(gimli::DW_CFA_expression, register);
                return self.expression(self.frames.expression(expression));
            }
            RegisterRule::ValExpression(expression) => {
                self.begin(gimli::DW_CFA_val_expression, register);
                return self.expression(self.frames.expression(expression));
            }
            _ => return Err(Skip::UnwindTable),
        }
        Ok(())
    }

    /// Code that aligns its stack keeps the old pointer on it, and starts from there.
    fn expression(&mut self, mut rest: &[u8]) -> Result<(), Skip> {
        let mut start = Buffer::default();
        if let [FROM_STACK_POINTER, operand @ ..] = rest {
            let mut input = EndianSlice::new(operand, LittleEndian);
            let offset = input.read_sleb128().map_err(|_| Skip::UnwindTable)?;
            start.put(&[FROM_STACK_POINTER]);
            start.put_signed(offset.saturating_add(self.pushed.into()));
            rest = input.slice();
        }
        self.output.put_unsigned((start.bytes.len() + rest.len()) as u64);
        self.output.append(&start);
        self.output.put(rest);
        Ok(())
    }
}
