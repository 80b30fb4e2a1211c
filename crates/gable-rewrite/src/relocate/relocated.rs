//! A finished copy of a function, and joining two copies that can jump to one another.

use foldhash::HashMap;

use crate::buffer::{Buffer, Target};

pub(crate) const ALIGNMENT: usize = 32;
pub(crate) const TRAP: u8 = 0xcc;

/// The copy of a function, not yet given an address.
pub struct Relocated {
    pub(crate) address: u64,
    pub(crate) code: Buffer,
    pub(crate) tables: Buffer,
    pub(crate) frames: Buffer,
    /// The offsets of each unwind entry's code, and of the entry.
    pub(crate) frame_index: Vec<(u32, u32)>,
    /// The old addresses at which other code enters it, and their offsets in the new code.
    pub(crate) entries: Vec<(u64, u32)>,
    /// Sorted: the old addresses that control may come to, if the original ever runs.
    pub(crate) arrivals: Vec<u64>,
    /// Whether nothing is known that could lead into the original, other than its entry.
    pub(crate) is_closed: bool,
    /// The address of each door, and the offset that it leads to.
    pub(crate) doors: Vec<(u64, u32)>,
    /// The offset of each label.
    pub(super) labels: HashMap<u32, u32>,
}

impl Relocated {
    /// Has the [door](crate::doors) at each address lead to a label.
    pub fn with_doors(mut self, doors: impl Iterator<Item = (u64, u32)>) -> Self {
        let doors = doors.filter_map(|(address, label)| Some((address, *self.labels.get(&label)?)));
        self.doors = doors.collect();
        self
    }

    /// Adds a second copy of the same function, which is entered only by jumps to its labels.
    ///
    /// # Panics
    /// If either jumps to a label that neither has.
    pub fn with_duplicate(mut self, mut duplicate: Self) -> Self {
        self.code.align(ALIGNMENT, TRAP);
        self.tables.align(8, 0);
        let code = self.code.position();
        let tables = self.tables.position();
        let frames = self.frames.position();
        let buffers = [&mut duplicate.code, &mut duplicate.tables, &mut duplicate.frames];
        for reference in buffers.into_iter().flat_map(|buffer| &mut buffer.references) {
            match &mut reference.target {
                Target::Code(offset) => *offset += code,
                Target::Table(offset) => *offset += tables,
                _ => {}
            }
        }
        self.code.append(&duplicate.code);
        self.tables.append(&duplicate.tables);
        self.frames.append(&duplicate.frames);
        self.frame_index
            .extend(duplicate.frame_index.iter().map(|at| (code + at.0, frames + at.1)));
        self.labels.extend(duplicate.labels.into_iter().map(|(label, at)| (label, code + at)));
        for reference in &mut self.code.references {
            if let Target::Label(label) = reference.target {
                reference.target = Target::Code(self.labels[&label]);
            }
        }
        self
    }
}
