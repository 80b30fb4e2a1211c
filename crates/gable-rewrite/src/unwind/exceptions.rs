//! The table that says where an exception lands: GCC's format, which Clang and rustc also write.

use std::ops::Range;

use gimli::{EndianSlice, LittleEndian, Reader};

use super::encoding::{Bytes, INDIRECT, OMITTED, RELATIVE, is_relative, pointer_size};
use crate::buffer::{Buffer, Target};
use crate::image::Image;

const UNSIGNED: u8 = 0x01;

#[derive(Clone, Debug)]
pub struct CallSite {
    pub addresses: Range<u64>,
    pub landing_pad: Option<u64>,
    /// One more than the offset of its first action; 0 for none.
    pub action: u64,
}

pub struct ExceptionTable<'a> {
    /// By address.
    pub call_sites: Vec<CallSite>,
    actions: &'a [u8],
    /// The addresses of the types that are caught, from number 1 on; 0 for any type.
    types: Vec<u64>,
    /// `None` if it has no table of types.
    types_are_indirect: Option<bool>,
    /// The lists of types that may be thrown.
    specifications: &'a [u8],
}

/// The bytes of a segment from some address on.
#[derive(Clone, Copy)]
struct Cursor<'a> {
    bytes: Bytes<'a>,
    end: u64,
}

impl<'a> Cursor<'a> {
    fn new(image: &Image<'a>, address: u64) -> Option<Self> {
        let bytes = image.binary.bytes_at(address)?;
        Some(Self {
            bytes: EndianSlice::new(bytes, LittleEndian),
            end: address + bytes.len() as u64,
        })
    }

    fn address(&self) -> u64 {
        self.end - self.bytes.len() as u64
    }

    fn unsigned(&mut self) -> Option<u64> {
        self.bytes.read_uleb128().ok()
    }

    fn pointer(&mut self, encoding: u8) -> Option<u64> {
        let address = self.address();
        let value = match encoding & 0x0f {
            UNSIGNED => self.bytes.read_uleb128(),
            0x03 => self.bytes.read_u32().map(u64::from),
            0x0b => self.bytes.read_i32().map(|value| value as u64),
            0x00 | 0x04 | 0x0c => self.bytes.read_u64(),
            _ => return None,
        };
        match (value.ok()?, encoding & 0x70) {
            (0, _) => Some(0),
            (value, 0) => Some(value),
            (value, _) => is_relative(encoding).then(|| address.wrapping_add(value)),
        }
    }
}

impl<'a> ExceptionTable<'a> {
    /// The table at `address`, of the code that begins at `start`.
    pub fn read(image: &Image<'a>, address: u64, start: u64) -> Option<Self> {
        let mut input = Cursor::new(image, address)?;
        let is_usable = |encoding| image.is_fixed || is_relative(encoding);
        let pads = match input.bytes.read_u8().ok()? {
            OMITTED => start,
            encoding => input.pointer(encoding).filter(|_| is_usable(encoding))?,
        };
        let type_encoding = Some(input.bytes.read_u8().ok()?).filter(|&found| found != OMITTED);
        let types_end = match type_encoding {
            Some(_) => input.unsigned()?.checked_add(input.address())?,
            None => 0,
        };
        let call_sites = read_call_sites(&mut input, start, pads)?;
        let (actions_end, filters) = follow_actions(image, input.address(), &call_sites)?;
        let mut last_type = 0;
        let mut specifications_end = types_end;
        for filter in filters {
            last_type = last_type.max(filter.max(0) as u64);
            if filter < 0 {
                let mut list = Cursor::new(image, types_end.checked_add(!filter as u64)?)?;
                while let number @ 1.. = list.unsigned()? {
                    last_type = last_type.max(number);
                }
                specifications_end = specifications_end.max(list.address());
            }
        }
        let types = (1..=last_type).map(|number| {
            let encoding = type_encoding.filter(|&encoding| is_usable(encoding))?;
            let at = types_end.checked_sub(number * pointer_size(encoding)? as u64)?;
            Cursor::new(image, at).filter(|_| at >= actions_end)?.pointer(encoding)
        });
        Some(Self {
            call_sites,
            actions: image.bytes(input.address()..actions_end),
            types: types.collect::<Option<_>>()?,
            types_are_indirect: type_encoding.map(|encoding| encoding & INDIRECT != 0),
            specifications: image.bytes(types_end..specifications_end),
        })
    }

    pub fn call_site(&self, address: u64) -> Option<&CallSite> {
        let index = self.call_sites.partition_point(|site| site.addresses.end <= address);
        self.call_sites.get(index).filter(|site| site.addresses.contains(&address))
    }

    /// Writes it with other call sites, whose addresses count from the start of their code.
    pub fn write(&self, call_sites: &[CallSite], output: &mut Buffer) {
        let mut sites = Buffer::default();
        for CallSite { addresses: Range { start, end }, landing_pad, action } in call_sites {
            for value in [*start, end - start, landing_pad.unwrap_or(0), *action] {
                sites.put_unsigned(value);
            }
        }
        let mut body = Buffer::default();
        body.put(&[UNSIGNED]);
        body.put_unsigned(sites.position().into());
        body.append(&sites);
        body.put(self.actions);
        for &address in self.types.iter().rev() {
            match address {
                0 => body.put_u32(0),
                _ => body.put_pointer(Target::Original(address)),
            }
        }
        match self.types_are_indirect {
            None => output.put(&[OMITTED, OMITTED]),
            Some(is_indirect) => {
                output.put(&[OMITTED, if is_indirect { RELATIVE | INDIRECT } else { RELATIVE }]);
                output.put_unsigned(body.position().into());
            }
        }
        output.append(&body);
        output.put(self.specifications);
    }
}

fn read_call_sites(input: &mut Cursor<'_>, start: u64, pads: u64) -> Option<Vec<CallSite>> {
    let encoding = input.bytes.read_u8().ok()?;
    let end = input.unsigned()?.checked_add(input.address())?;
    let mut sites = Vec::<CallSite>::new();
    while input.address() < end {
        let first = start.checked_add(input.pointer(encoding)?)?;
        let addresses = first..first.checked_add(input.pointer(encoding)?)?;
        let landing_pad = Some(input.pointer(encoding)?).filter(|&offset| offset != 0);
        let landing_pad = landing_pad.map(|offset| pads.wrapping_add(offset));
        if sites.last().is_some_and(|last| last.addresses.end > first) {
            return None;
        }
        sites.push(CallSite { addresses, landing_pad, action: input.unsigned()? });
    }
    (input.address() == end).then_some(sites)
}

/// Where the actions that begin at `start` end, and their filters. Nothing else tells their size.
fn follow_actions(image: &Image<'_>, start: u64, sites: &[CallSite]) -> Option<(u64, Vec<i64>)> {
    let mut end = start;
    let mut filters = Vec::new();
    let mut seen = foldhash::HashSet::default();
    for site in sites.iter().filter(|site| site.action != 0) {
        let mut address = start.checked_add(site.action - 1)?;
        while seen.insert(address) {
            let mut action = Cursor::new(image, address).filter(|_| address >= start)?;
            filters.push(action.bytes.read_sleb128().ok()?);
            let field = action.address();
            let next = action.bytes.read_sleb128().ok()?;
            end = end.max(action.address());
            if next != 0 {
                address = field.checked_add_signed(next)?;
            }
        }
    }
    Some((end, filters))
}
