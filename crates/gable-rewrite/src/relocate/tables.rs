//! The unwind and exception tables of one part of a copy.

use std::ops::Range;

use super::relocator::{Destination, JUMP, Mark, Relocator, Site};
use crate::buffer::Buffer;
use crate::error::Skip;
use crate::unwind::{CallSite, ExceptionTable, write_entry};

impl Relocator<'_, '_> {
    /// An exception must land within its own part, so each pad gets a stub there.
    pub(super) fn write_landings(&mut self, part: usize) {
        let graph = self.graph;
        self.landings.clear();
        let table = graph.unwinding[part].iter().flat_map(|part| &part.exceptions);
        for pad in table.flat_map(|table| &table.call_sites).filter_map(|site| site.landing_pad) {
            if self.landings.contains_key(&pad) {
                continue;
            }
            self.landings.insert(pad, self.code.position());
            let block = graph.block_at(pad);
            block.into_iter().for_each(|block| self.write_site(Site::Landing(block), pad));
            self.transfer(JUMP, block.map_or(Destination::Outside(pad), Destination::Block));
        }
    }

    /// Gives the offset of the entry in `frames`, if the original has one.
    pub(super) fn write_unwinding(
        &mut self,
        part: usize,
        code: Range<u32>,
        frames: &mut Buffer,
    ) -> Result<Option<u32>, Skip> {
        let graph = self.graph;
        let Some(unwinding) = &graph.unwinding[part] else { return Ok(None) };
        let marks = std::mem::take(&mut self.marks);
        let ends = marks.iter().skip(1).map(|next| next.offset).chain([code.end]);
        let stretches = marks.iter().copied().zip(ends).filter(|(at, end)| at.offset < *end);
        let table = unwinding.exceptions.as_ref().map(|table| {
            let call_sites = self.call_sites(table, stretches.clone(), code.start);
            self.tables.align(4, 0);
            let offset = self.tables.position();
            table.write(&call_sites, &mut self.tables);
            offset
        });
        let rows =
            stretches.filter_map(|(at, _)| Some((at.offset, graph.row(at.origin)?, at.pushed)));
        write_entry(frames, &graph.file.frames, code, unwinding.personality, table, rows).map(Some)
    }

    fn call_sites(
        &self,
        table: &ExceptionTable<'_>,
        stretches: impl Iterator<Item = (Mark, u32)>,
        start: u32,
    ) -> Vec<CallSite> {
        let mut sites = Vec::<CallSite>::new();
        for (mark, end) in stretches {
            let Some(old) = table.call_site(mark.origin) else { continue };
            // A pad expects the program's own stack pointer.
            let pad = old.landing_pad.filter(|_| mark.pushed == 0);
            let landing_pad = pad.map(|pad| u64::from(self.landings[&pad] - start));
            let addresses = u64::from(mark.offset - start)..u64::from(end - start);
            match sites.last_mut() {
                Some(last)
                    if (last.addresses.end, last.landing_pad, last.action)
                        == (addresses.start, landing_pad, old.action) =>
                {
                    last.addresses.end = addresses.end;
                }
                _ => sites.push(CallSite { addresses, landing_pad, action: old.action }),
            }
        }
        sites
    }
}
