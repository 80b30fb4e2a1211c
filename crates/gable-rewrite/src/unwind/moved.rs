//! One unwind table for old and new code: debuggers read a single section, and the unwinder a
//! single index.

use foldhash::HashMap;
use gimli::{EndianSlice, LittleEndian, Reader};

use super::encoding::{Bytes, OMITTED, RELATIVE, is_relative, pointer_size};
use super::frames::{DAMAGED, Frames};
use crate::error::Refusal;

/// For each entry, the address of its code and its own.
pub type Index = Vec<(u64, u64)>;

/// How the entries that share a common one encode their pointers.
#[derive(Clone, Copy, Default)]
struct Encodings {
    code: u8,
    exception_table: Option<u8>,
}

/// The entries of the file as they must be at `address`, with no end mark.
pub fn move_entries(frames: &Frames<'_>, address: u64) -> Result<(Vec<u8>, Index), Refusal> {
    let (pointers, end) = find_pointers(frames.bytes).ok_or(DAMAGED)?;
    let mut bytes = frames.bytes[..end].to_vec();
    let shift = frames.address.wrapping_sub(address);
    for (offset, size) in pointers {
        let field = &mut bytes[offset..offset + size];
        let mut value = [0; 8];
        value[..size].copy_from_slice(field);
        if value != [0; 8] {
            field.copy_from_slice(
                &u64::from_le_bytes(value).wrapping_add(shift).to_le_bytes()[..size],
            );
        }
    }
    let entries = frames.all()?.into_iter().filter(|(code, _)| !code.is_empty());
    let index = entries.map(|(code, frame)| (code.start, address + frame.offset as u64));
    Ok((bytes, index.collect()))
}

/// The offset and size of each relative pointer, and where the entries end.
fn find_pointers(bytes: &[u8]) -> Option<(Vec<(usize, usize)>, usize)> {
    let section = EndianSlice::new(bytes, LittleEndian);
    let mut input = section;
    let mut common = HashMap::default();
    let mut pointers = Vec::new();
    let mut pointer = |entry: &mut Bytes<'_>, encoding: u8| {
        let offset = entry.offset_from(section);
        let size = pointer_size(encoding)?;
        entry.skip(size).ok()?;
        pointers.extend(is_relative(encoding).then_some((offset, size)));
        Some(())
    };
    loop {
        let start = input.offset_from(section);
        let Ok(length @ 1..) = input.read_u32() else { return Some((pointers, start)) };
        let mut entry = input.split(length as usize).ok()?;
        match entry.read_u32().ok()? {
            0 => drop(common.insert(start, read_common(&mut entry, &mut pointer)?)),
            back => {
                let encodings = *common.get(&(start + 4).checked_sub(back as usize)?)?;
                pointer(&mut entry, encodings.code)?;
                if let Some(encoding) = encodings.exception_table {
                    entry.skip(pointer_size(encodings.code)?).ok()?;
                    entry.skip_leb128().ok()?;
                    pointer(&mut entry, encoding)?;
                }
            }
        }
    }
}

fn read_common(
    entry: &mut Bytes<'_>,
    pointer: &mut impl FnMut(&mut Bytes<'_>, u8) -> Option<()>,
) -> Option<Encodings> {
    entry.skip(1).ok()?;
    let letters = entry.read_null_terminated_slice().ok()?;
    // The two alignments and the return address's register.
    (0..3).try_for_each(|_| entry.skip_leb128()).ok()?;
    let mut encodings = Encodings::default();
    for letter in letters.slice() {
        match letter {
            b'z' => entry.skip_leb128().ok()?,
            b'R' => encodings.code = entry.read_u8().ok()?,
            b'L' => {
                encodings.exception_table =
                    Some(entry.read_u8().ok()?).filter(|&how| how != OMITTED)
            }
            b'P' => {
                let encoding = entry.read_u8().ok()?;
                pointer(entry, encoding)?;
            }
            b'S' => {}
            _ => return None,
        }
    }
    Some(encodings)
}

/// The `.eh_frame_hdr` at `address`, of the `.eh_frame` at `frames`.
pub fn search_table(address: u64, frames: u64, mut index: Index) -> Vec<u8> {
    index.sort_unstable();
    let relative = |to: u64| (to.wrapping_sub(address) as u32).to_le_bytes();
    // Version 1; then a count of four bytes, and entries relative to this table.
    let mut bytes = vec![1, RELATIVE, 0x03, 0x3b];
    bytes.extend(relative(frames.wrapping_sub(4)));
    bytes.extend((index.len() as u32).to_le_bytes());
    bytes.extend(index.into_iter().flat_map(|(code, entry)| [code, entry]).flat_map(relative));
    bytes
}
