//! Another process's memory, each block as it was when it was first needed.

use std::cell::RefCell;

use foldhash::HashMap;
use gable_cpython::Memory;

use super::stop;

/// How much is read at once. A thread's frames lie side by side.
const BLOCK_BYTES: usize = 512;
/// Linux reads no more places in one call.
const MOST_EXPECTED: usize = 1024;

type Block = [u8; BLOCK_BYTES];

pub struct Snapshot {
    tid: u32,
    blocks: RefCell<Blocks>,
}

#[derive(Default)]
struct Blocks {
    all: Vec<Block>,
    /// By address: the place of each, and whether it has been needed.
    places: HashMap<u64, (usize, bool)>,
    /// The addresses of those that have, in that order.
    needed: Vec<u64>,
}

impl Snapshot {
    pub fn of(tid: u32) -> Self {
        Self { tid, blocks: RefCell::default() }
    }

    /// One that reads the blocks which an earlier one [needed](Self::needed) in one call. Most of a
    /// stack stays as it was.
    pub fn expecting(tid: u32, addresses: &[u64]) -> Self {
        let addresses = &addresses[..addresses.len().min(MOST_EXPECTED)];
        let mut all = vec![[0; BLOCK_BYTES]; addresses.len()];
        let count = stop::read_blocks(tid, addresses, &mut all).len();
        let places = (0..count).map(|place| (addresses[place], (place, false))).collect();
        Self { tid, blocks: Blocks { all, places, needed: Vec::new() }.into() }
    }

    pub fn needed(self) -> Vec<u64> {
        self.blocks.into_inner().needed
    }
}

impl Memory for Snapshot {
    fn read(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
        let within = address as usize % BLOCK_BYTES;
        if within + bytes.len() > BLOCK_BYTES {
            let wanted = bytes.len();
            return (stop::read_memory(self.tid, address, bytes).len() == wanted).then_some(());
        }
        let start = address - within as u64;
        let Blocks { all, places, needed } = &mut *self.blocks.borrow_mut();
        if !places.contains_key(&start) {
            all.push(*stop::read_blocks(self.tid, &[start], &mut [[0; BLOCK_BYTES]]).first()?);
        }
        let (place, is_needed) = places.entry(start).or_insert((all.len() - 1, false));
        if !std::mem::replace(is_needed, true) {
            needed.push(start);
        }
        bytes.copy_from_slice(&all[*place][within..within + bytes.len()]);
        Some(())
    }
}
