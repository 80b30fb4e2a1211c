//! Giving the copies their addresses.

use std::ops::Range;

use foldhash::HashMap;
use gable_wire::Field;
use gable_wire::patch::{Edit, Trap};

use crate::buffer::{Buffer, Target};
use crate::discovery::CodeFile;
use crate::entries::{self, Entries, Entry, LONG, SHORT};
use crate::error::Refusal;
use crate::image::REACH;
use crate::relocate::{ALIGNMENT, Relocated, TRAP};

pub(crate) const PAGE: u64 = 4096;

/// Bytes and their address.
#[derive(Default)]
pub(crate) struct Placed {
    pub address: u64,
    pub bytes: Vec<u8>,
}

impl Placed {
    pub fn end(&self) -> u64 {
        self.address + self.bytes.len() as u64
    }
}

/// All that is added to a file, placed after its last segment, and the edits that lead there.
#[derive(Default)]
pub struct Patch {
    /// The functions that were relocated in vain: see [`Skip::NoRoom`](crate::Skip::NoRoom).
    pub no_room: Vec<u64>,
    /// The functions that are entered through a trap.
    pub trapped: Vec<u64>,
    /// The address of a free page, for program headers.
    pub(crate) base: u64,
    pub(crate) data: Placed,
    pub(crate) code: Placed,
    /// It begins with the traps.
    pub(crate) tables: Placed,
    /// Straight after the tables, and with no end mark.
    pub(crate) frames: Placed,
    /// The addresses of each unwind entry's code, and of the entry.
    pub(crate) frame_index: Vec<(u64, u64)>,
    /// The distances from `base` of the 32-bit fields that are relative to the original.
    pub(crate) outward: Vec<u32>,
    pub(crate) edits: Vec<Edit>,
    /// Each function's address, and those of its copy.
    pub(crate) copies: Vec<(u64, Range<u64>)>,
}

/// Where one copy's pieces go.
#[derive(Clone, Copy)]
struct Places {
    code: u64,
    tables: u64,
    frames: u64,
}

/// Joins copies of the functions of `file`, each at most once. `data` becomes writable memory that
/// begins on a page; the runtime finds it by [`gable_wire::patch::DATA_SEGMENT`].
pub fn link(
    file: &CodeFile<'_>,
    copies: Vec<Relocated>,
    data: Vec<u8>,
    ways: Entries,
) -> Result<Patch, Refusal> {
    let mut patch = Patch::default();
    let mut kept = Vec::new();
    for (entry, copy) in entries::place(file, &copies, ways).into_iter().zip(copies) {
        match entry {
            Some(entry) => kept.push((entry, copy)),
            None => patch.no_room.push(copy.address),
        }
    }
    let trapped = kept.iter().filter(|(entry, _)| matches!(entry, Entry::Trap(_)));
    patch.trapped = trapped.map(|(_, copy)| copy.address).collect();
    // Past the end of the file too, so that the new segments can keep the first one's distance
    // between address and offset.
    let span = &file.image.span;
    patch.base =
        span.end.max(span.start + file.binary().bytes().len() as u64).next_multiple_of(PAGE);
    patch.data = Placed { address: patch.base + PAGE, bytes: data };
    patch.data.bytes.resize(patch.data.bytes.len().max(1), 0);
    let places = patch.lay_out(kept.iter().map(|(_, copy)| copy));
    // The old unwind entries may follow, and an index that is smaller than all the entries.
    let frames_size = (patch.frames.bytes.len() + file.frames.bytes.len()) as u64;
    if patch.frames.address + 2 * frames_size + PAGE - span.start > REACH {
        return Err(Refusal::TooLarge);
    }
    let moved = kept.iter().zip(&places).flat_map(|((_, copy), places)| {
        copy.entries.iter().map(|&(old, offset)| (old, places.code + u64::from(offset)))
    });
    let moved: HashMap<u64, u64> = moved.collect();
    let mut traps = Vec::new();
    for ((entry, copy), places) in kept.iter().zip(places) {
        patch.add(copy, places, &moved)?;
        match *entry {
            Entry::Jump { short, long } => patch.add_edits(file, short, long, places.code)?,
            Entry::Doors => {
                for &(address, offset) in &copy.doors {
                    patch.add_edits(file, None, address, places.code + u64::from(offset))?;
                }
            }
            Entry::Trap(address) => {
                traps.push(Trap { address, copy_before: patch.tables.address - places.code });
            }
        }
    }
    let mut room = &mut patch.tables.bytes[..];
    traps.iter().for_each(|trap| trap.encode(&mut room));
    Ok(patch)
}

fn distance(from: u64, to: u64) -> Result<[u8; 4], Refusal> {
    i32::try_from(to.wrapping_sub(from) as i64).map(i32::to_le_bytes).or(Err(Refusal::TooLarge))
}

impl Patch {
    pub(crate) fn traps_size(&self) -> u64 {
        (self.trapped.len() * Trap::default().size()) as u64
    }

    fn lay_out<'c>(&mut self, copies: impl Iterator<Item = &'c Relocated> + Clone) -> Vec<Places> {
        let sizes = |copy: &Relocated| Places {
            code: copy.code.bytes.len().next_multiple_of(ALIGNMENT) as u64,
            tables: copy.tables.bytes.len().next_multiple_of(8) as u64,
            frames: copy.frames.bytes.len() as u64,
        };
        let area = |address: u64, size: fn(Places) -> u64, filler| {
            let size = copies.clone().map(sizes).map(size).sum::<u64>().max(8);
            Placed { address, bytes: vec![filler; size as usize] }
        };
        self.code = area(self.data.end().next_multiple_of(PAGE), |sizes| sizes.code, TRAP);
        self.tables = area(self.code.end().next_multiple_of(PAGE), |sizes| sizes.tables, 0);
        self.tables.bytes.resize(self.tables.bytes.len() + self.traps_size() as usize, 0);
        let frames = copies.clone().map(|copy| copy.frames.bytes.len()).sum();
        self.frames = Placed { address: self.tables.end(), bytes: vec![0; frames] };
        let first = Places {
            code: self.code.address,
            tables: self.tables.address + self.traps_size(),
            frames: self.frames.address,
        };
        let places = copies.map(sizes).scan(first, |next, size| {
            let after = Places {
                code: next.code + size.code,
                tables: next.tables + size.tables,
                frames: next.frames + size.frames,
            };
            Some(std::mem::replace(next, after))
        });
        places.collect()
    }

    fn add(
        &mut self,
        copy: &Relocated,
        places: Places,
        moved: &HashMap<u64, u64>,
    ) -> Result<(), Refusal> {
        let pieces: [(&Buffer, u64, &mut Placed); 3] = [
            (&copy.code, places.code, &mut self.code),
            (&copy.tables, places.tables, &mut self.tables),
            (&copy.frames, places.frames, &mut self.frames),
        ];
        for (buffer, address, area) in pieces {
            let bytes = &mut area.bytes[(address - area.address) as usize..][..buffer.bytes.len()];
            bytes.copy_from_slice(&buffer.bytes);
            for reference in &buffer.references {
                let field = address + u64::from(reference.at);
                let target = match reference.target {
                    Target::Moved(old) if let Some(&new) = moved.get(&old) => new,
                    Target::Moved(old) | Target::Original(old) => {
                        self.outward.push((field - self.base) as u32);
                        old
                    }
                    Target::Data(offset) => self.data.address + u64::from(offset),
                    Target::Code(offset) => places.code + u64::from(offset),
                    Target::Table(offset) => places.tables + u64::from(offset),
                    Target::Label(_) => {
                        unreachable!("a copy with labels is joined with its duplicate")
                    }
                };
                let distance = distance(field + u64::from(reference.from), target)?;
                bytes[reference.at as usize..][..4].copy_from_slice(&distance);
            }
        }
        let index = copy.frame_index.iter();
        self.frame_index.extend(index.map(|&(code, entry)| {
            (places.code + u64::from(code), places.frames + u64::from(entry))
        }));
        self.copies.push((copy.address, places.code..places.code + copy.code.bytes.len() as u64));
        Ok(())
    }

    /// A long jump comes before the short one that leads to it.
    fn add_edits(
        &mut self,
        file: &CodeFile<'_>,
        short: Option<u64>,
        long: u64,
        copy: u64,
    ) -> Result<(), Refusal> {
        let jump = [&[0xe9][..], &distance(long + LONG, copy)?].concat();
        let short = short.map(|at| (at, vec![0xeb, long.wrapping_sub(at + SHORT) as u8]));
        for (address, new) in [(long, jump)].into_iter().chain(short) {
            let old = file.image.bytes(address..address + new.len() as u64).to_vec();
            self.edits.push(Edit { address, old, new });
        }
        Ok(())
    }
}
