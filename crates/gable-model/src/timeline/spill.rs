//! Sorted runs of events in a temporary file, and their merging.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;

use super::event::Event;
use crate::ScanError;

/// How many events of each run are in memory while merging.
const BLOCK_EVENTS: usize = 512;

/// Earlier first, and of two that start together the one that encloses the other.
pub(super) type Key = (u64, Reverse<u64>);

pub(super) fn key(event: &Event) -> Key {
    (event.start_ns, Reverse(event.end_ns))
}

/// Where some encoded events are in the temporary file.
#[derive(Clone, Copy)]
struct Block {
    offset: u64,
    bytes: usize,
}

pub(super) struct Spill {
    file: File,
    length: u64,
    runs: Vec<Vec<Block>>,
}

impl Spill {
    pub fn new() -> Result<Self, ScanError> {
        Ok(Self { file: tempfile::tempfile().map_err(no_room)?, length: 0, runs: Vec::new() })
    }

    /// Takes events that are in order.
    pub fn add_run(&mut self, events: &[Event]) -> Result<(), ScanError> {
        let mut blocks = Vec::new();
        let mut encoded = Vec::new();
        for block in events.chunks(BLOCK_EVENTS) {
            encoded.clear();
            encoded = postcard::to_extend(block, encoded)?;
            self.file.write_all(&encoded).map_err(no_room)?;
            blocks.push(Block { offset: self.length, bytes: encoded.len() });
            self.length += encoded.len() as u64;
        }
        self.runs.push(blocks);
        Ok(())
    }

    /// Starts to read all the runs as one.
    pub fn merged(&self) -> Result<Merge<'_>, ScanError> {
        let mut merge = Merge { runs: Vec::new(), current: 0, waiting: BinaryHeap::new() };
        for (place, blocks) in self.runs.iter().enumerate() {
            let mut run = RunReader { file: &self.file, blocks, events: Vec::new(), given: 0 };
            if let Some(first) = run.peek()?.filter(|_| place != merge.current) {
                merge.waiting.push(Reverse((key(first), place)));
            }
            merge.runs.push(run);
        }
        Ok(merge)
    }
}

/// Reads one run, a block at a time.
struct RunReader<'a> {
    file: &'a File,
    /// Those that have not been read.
    blocks: &'a [Block],
    events: Vec<Event>,
    given: usize,
}

impl RunReader<'_> {
    #[inline]
    fn peek(&mut self) -> Result<Option<&Event>, ScanError> {
        if self.given == self.events.len() {
            self.read_block()?;
        }
        Ok(self.events.get(self.given))
    }

    fn read_block(&mut self) -> Result<(), ScanError> {
        if let Some(block) = self.blocks.split_off_first() {
            let mut encoded = vec![0; block.bytes];
            self.file.read_exact_at(&mut encoded, block.offset)?;
            self.events = postcard::from_bytes(&encoded)?;
            self.given = 0;
        }
        Ok(())
    }
}

/// Gives the events of all runs in order. Of equals, that of the earlier run comes first.
pub(super) struct Merge<'a> {
    runs: Vec<RunReader<'a>>,
    current: usize,
    /// The next event of each other run that has one.
    waiting: BinaryHeap<Reverse<(Key, usize)>>,
}

impl Merge<'_> {
    #[inline]
    pub fn next_event(&mut self) -> Result<Option<&mut Event>, ScanError> {
        let Some(run) = self.runs.get_mut(self.current) else { return Ok(None) };
        let own = run.peek()?.map(|event| Reverse((key(event), self.current)));
        // Runs seldom interleave, so stay with this one for as long as it leads.
        if self.waiting.peek() > own.as_ref()
            && let Some(Reverse((_, leader))) = self.waiting.pop()
        {
            self.waiting.extend(own);
            self.current = leader;
        } else if own.is_none() {
            return Ok(None);
        }
        let run = &mut self.runs[self.current];
        run.given += 1;
        Ok(run.events.get_mut(run.given - 1))
    }
}

fn no_room(cause: std::io::Error) -> ScanError {
    let directory = std::env::temp_dir();
    let fix = "set TMPDIR to a directory with more room";
    format!("cannot sort the trace in {}: {cause}; {fix}", directory.display()).into()
}
