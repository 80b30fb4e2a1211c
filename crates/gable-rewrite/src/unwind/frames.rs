//! The entries of `.eh_frame`, as rows of rules.

use std::ops::Range;

use gable_binary::Binary;
use gimli::{
    BaseAddresses, CfaRule, CieOrFde, EhFrame, FrameDescriptionEntry, LittleEndian, Pointer,
    Register, RegisterRule, UnwindContext, UnwindExpression, UnwindSection, X86_64,
};
use object::{Object, ObjectSection};

use super::encoding::{Bytes, is_relative};
use super::exceptions::ExceptionTable;
use crate::error::{Refusal, Skip};
use crate::image::Image;

/// Where the frame is at a function's first instruction.
pub const AS_CALLED: CfaRule<usize> =
    CfaRule::RegisterAndOffset { register: X86_64::RSP, offset: 8 };
pub const DAMAGED: Refusal = Refusal::Damaged("its unwind table cannot be read");

/// An entry, not yet read in full.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub(super) offset: usize,
    /// Whether the stack holds just a return address at its first instruction.
    pub starts_as_called: bool,
    pub is_signal_return: bool,
}

/// How to find the caller, from `start` on.
#[derive(Clone, Debug)]
pub struct Row {
    pub start: u64,
    pub frame: CfaRule<usize>,
    pub saved: Vec<(Register, RegisterRule<usize>)>,
    pub arguments_size: u64,
}

/// All that unwinds one part of a function.
pub struct Unwinding<'a> {
    /// Never empty.
    pub rows: Vec<Row>,
    pub personality: Option<Pointer>,
    pub exceptions: Option<ExceptionTable<'a>>,
}

impl Unwinding<'_> {
    pub fn row(&self, address: u64) -> &Row {
        &self.rows[self.rows.partition_point(|row| row.start <= address).saturating_sub(1)]
    }
}

pub struct Frames<'a> {
    pub address: u64,
    pub bytes: &'a [u8],
    section: EhFrame<Bytes<'a>>,
    bases: BaseAddresses,
}

impl<'a> Frames<'a> {
    pub fn new(binary: &'a Binary) -> Result<Self, Refusal> {
        let elf = binary.elf();
        let (address, bytes) = match elf.section_by_name(".eh_frame") {
            Some(section) => (section.address(), section.data().map_err(|_| DAMAGED)?),
            None if elf.section_by_name(".eh_frame_hdr").is_some() => return Err(DAMAGED),
            None => (0, &[][..]),
        };
        let bases = BaseAddresses::default().set_eh_frame(address);
        Ok(Self { address, bytes, section: EhFrame::new(bytes, LittleEndian), bases })
    }

    pub fn all(&self) -> Result<Vec<(Range<u64>, Frame)>, Refusal> {
        let mut entries = self.section.entries(&self.bases);
        let mut all = Vec::new();
        let mut context = UnwindContext::new();
        while let Some(entry) = entries.next().map_err(|_| DAMAGED)? {
            let CieOrFde::Fde(entry) = entry else { continue };
            let entry = entry.parse(EhFrame::cie_from_offset).map_err(|_| DAMAGED)?;
            let start = entry.initial_address();
            let row =
                entry.unwind_info_for_address(&self.section, &self.bases, &mut context, start);
            let frame = Frame {
                offset: entry.offset(),
                starts_as_called: row.is_ok_and(|row| *row.cfa() == AS_CALLED),
                is_signal_return: entry.is_signal_trampoline(),
            };
            all.push((start..entry.end_address(), frame));
        }
        Ok(all)
    }

    pub fn read(&self, frame: Frame, image: &Image<'a>) -> Result<Unwinding<'a>, Skip> {
        let offset = frame.offset.into();
        let entry = self.section.fde_from_offset(&self.bases, offset, EhFrame::cie_from_offset);
        let entry = entry.map_err(|_| Skip::UnwindTable)?;
        let rows = self.rows(&entry).ok().filter(|rows| !rows.is_empty());
        let personality = entry.cie().personality_with_encoding();
        let is_known = personality.is_none_or(|(how, _)| image.is_fixed || is_relative(how.0));
        let is_usual = is_known && entry.cie().return_address_register() == X86_64::RA;
        let exceptions = match entry.lsda() {
            // A relative field that holds 0 points at itself, and means that there is no table.
            Some(Pointer::Direct(at)) if at == 0 || self.holds(at) => None,
            Some(Pointer::Direct(at)) => {
                let table = ExceptionTable::read(image, at, entry.initial_address());
                Some(table.ok_or(Skip::ExceptionTable)?)
            }
            Some(Pointer::Indirect(_)) => return Err(Skip::ExceptionTable),
            None => None,
        };
        let rows = rows.filter(|_| is_usual).ok_or(Skip::UnwindTable)?;
        Ok(Unwinding { rows, personality: entry.personality(), exceptions })
    }

    fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.bytes.len() as u64
    }

    fn rows(&self, entry: &FrameDescriptionEntry<Bytes<'a>>) -> gimli::Result<Vec<Row>> {
        let mut context = UnwindContext::new();
        let mut rows = Vec::new();
        let mut table = entry.rows(&self.section, &self.bases, &mut context)?;
        while let Some(row) = table.next_row()? {
            rows.push(Row {
                start: row.start_address(),
                frame: row.cfa().clone(),
                saved: row.registers().cloned().collect(),
                arguments_size: row.saved_args_size(),
            });
        }
        Ok(rows)
    }

    pub fn expression(&self, expression: &UnwindExpression<usize>) -> &'a [u8] {
        expression.get(&self.section).map(|found| found.0.slice()).unwrap_or_default()
    }
}
