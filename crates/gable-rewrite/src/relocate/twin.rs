//! Two copies of one function, with other code woven into each, that can jump to one another.

use super::{ALIGNMENT, Relocated, TRAP};
use crate::buffer::Target;

impl Relocated {
    /// Adds a second copy of the same function, which is entered only by jumps to its labels.
    ///
    /// # Panics
    /// If either jumps to a label that neither has.
    pub fn with_twin(mut self, mut twin: Self) -> Self {
        self.code.align(ALIGNMENT, TRAP);
        self.tables.align(8, 0);
        let [code, tables, frames] =
            [&self.code, &self.tables, &self.frames].map(|at| at.position());
        let buffers = [&mut twin.code, &mut twin.tables, &mut twin.frames];
        for reference in buffers.into_iter().flat_map(|buffer| &mut buffer.references) {
            match &mut reference.target {
                Target::Code(offset) => *offset += code,
                Target::Table(offset) => *offset += tables,
                _ => {}
            }
        }
        self.code.append(&twin.code);
        self.tables.append(&twin.tables);
        self.frames.append(&twin.frames);
        self.frame_index.extend(twin.frame_index.iter().map(|at| (code + at.0, frames + at.1)));
        self.labels.extend(twin.labels.into_iter().map(|(label, at)| (label, code + at)));
        for reference in &mut self.code.references {
            if let Target::Label(label) = reference.target {
                reference.target = Target::Code(self.labels[&label]);
            }
        }
        self
    }
}
