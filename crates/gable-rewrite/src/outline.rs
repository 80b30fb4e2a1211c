//! Finding a few functions of a file that is too large to decode whole.

use std::collections::BTreeSet;

use foldhash::HashSet;
use gable_binary::{Binary, Symbolizer};

use crate::discovery::{Applier, CodeFile, Parts, sorted, within};
use crate::error::Refusal;

/// A file of which it is known only where the functions are.
///
/// Nothing is known of what jumps into them, so their copies must be entered by [doors](crate::doors).
pub struct Outline<'a> {
    file: CodeFile<'a>,
    parts: Parts,
    symbolizer: Symbolizer,
    /// Sorted: what the file's data refer to.
    pointed_at: Vec<u64>,
}

impl<'a> Outline<'a> {
    /// Reads the file's tables.
    pub fn new(binary: &'a Binary) -> Result<Self, Refusal> {
        let symbolizer = Symbolizer::new(binary);
        let (file, parts) = CodeFile::without_functions(binary, &symbolizer, Applier::Launch)?;
        let pointed_at = file.image.pointers.values().filter_map(|pointer| pointer.address);
        Ok(Self { pointed_at: sorted(pointed_at.collect()), file, parts, symbolizer })
    }

    /// The start of the function, or of the cold part of one, that holds `address`.
    pub fn start_of(&self, address: u64) -> Option<u64> {
        Some(self.parts.0[self.parts.at(address)?].addresses.start)
    }

    /// The file as if it had only the functions at `addresses`, and those that they call or jump to.
    pub fn around(&mut self, addresses: &[u64]) -> &CodeFile<'a> {
        let Self { file, parts, symbolizer, pointed_at } = self;
        let mut places = BTreeSet::from_iter(addresses.iter().filter_map(|&at| parts.at(at)));
        let own = parts.survey(places.iter().copied(), &file.image, symbolizer);
        let targets = own.surveys.iter().flat_map(|at| at.calls.iter().chain(&at.jumps));
        places.extend(targets.filter_map(|&target| parts.at(target)));
        let pieces = parts.survey(places, &file.image, symbolizer);
        let starts =
            pieces.parts.iter().flat_map(|part| within(pointed_at, part.addresses.clone()));
        let starts = starts.copied().collect();
        file.find_functions(&pieces, &[], starts, &HashSet::default(), Applier::Launch);
        // Any of their callers may read the flags.
        file.flag_results.extend(addresses);
        file
    }
}
