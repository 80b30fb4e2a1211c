//! What the launcher and the program's processes share during causal experiments.
//!
//! An experiment makes one candidate, a function or a line, virtually faster: whenever a thread
//! runs it, all the others pause. Virtual time is the clock's less those pauses.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::system::Mapping;
use crate::{Field, hash};

/// The setting under which a program takes part. Its value is [`BY_TIMER`], or empty.
pub const CAUSAL_SETTING: &str = "causal";
/// Threads are sampled by their CPU clocks' timers even where they could be by perf events.
pub const BY_TIMER: &str = "timer";
/// The CPU time between two samples of a thread.
pub const PERIOD_NS: u64 = 1_000_000;
/// How many progress points a program may have.
pub const MAX_POINTS: usize = 256;

const BOARD_FILE: &str = "causal-board";
const NAME_WORDS: usize = 32;
/// Its hash, three counts, a time, and its name.
const POINT_WORDS: usize = 5 + NAME_WORDS;
const HEADER_WORDS: usize = 8;

/// Code that belongs to a candidate. Code that was inlined has a row for each of its functions,
/// innermost first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub struct Row {
    pub start: u64,
    pub end: u64,
    pub candidate: u64,
}

fn table_name(binary: &Path) -> io::Result<String> {
    Ok(format!("causal-{:x}", hash(binary.canonicalize()?.as_os_str().as_bytes())))
}

/// Leaves the rows of a binary, which are in order of their addresses.
pub fn write_table(directory: &Path, binary: &Path, rows: &[Row]) -> io::Result<()> {
    let words = rows.iter().flat_map(|row| [row.start, row.end, row.candidate]);
    fs::write(directory.join(table_name(binary)?), Vec::from_iter(words.flat_map(u64::to_le_bytes)))
}

/// It fails for a binary that has no candidates.
pub fn read_table(directory: &Path, binary: &Path) -> io::Result<Vec<Row>> {
    let bytes = fs::read(directory.join(table_name(binary)?))?;
    let mut rest = &bytes[..];
    let rows = std::iter::from_fn(|| <[u64; 3]>::decode(&mut rest));
    Ok(rows.map(|[start, end, candidate]| Row { start, end, candidate }).collect())
}

/// The words that all of them read and write.
pub struct Board {
    mapping: Mapping,
    words: usize,
}

/// A place that the program passes whenever it has got on.
#[derive(Clone, Copy)]
pub struct Point<'a> {
    board: &'a Board,
    start: usize,
}

impl Board {
    /// Makes one with room for the samples of so many candidates.
    pub fn create(directory: &Path, candidates: usize) -> io::Result<Self> {
        let words = HEADER_WORDS + MAX_POINTS * POINT_WORDS + candidates;
        fs::write(directory.join(BOARD_FILE), vec![0; 8 * words])?;
        Self::open(directory)
    }

    /// The one that the launcher has made.
    pub fn open(directory: &Path) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(directory.join(BOARD_FILE))?;
        let size = file.metadata()?.len() as usize;
        Ok(Self { mapping: Mapping::new(&file, size)?, words: size / 8 })
    }

    fn word(&self, index: usize) -> &AtomicU64 {
        self.mapping.counter(8 * index)
    }

    /// For how long every thread is to have paused by now.
    pub fn delay_ns(&self) -> &AtomicU64 {
        self.word(0)
    }

    /// Makes a candidate faster by so many percent, until the next call.
    pub fn select(&self, candidate: u64, percent: u8) {
        self.word(1).store(candidate << 8 | u64::from(percent), Relaxed);
    }

    /// The candidate and the percentage.
    pub fn selected(&self) -> (u64, u64) {
        let both = self.word(1).load(Relaxed);
        (both >> 8, both & 0xff)
    }

    /// The candidate that was sampled last, plus 1.
    pub fn latest(&self) -> &AtomicU64 {
        self.word(2)
    }

    /// How many samples had the selected candidate in their stack.
    pub fn selected_samples(&self) -> &AtomicU64 {
        self.word(3)
    }

    /// Set when a point found no room.
    pub fn overflow(&self) -> &AtomicU64 {
        self.word(4)
    }

    /// How many samples had this one as their innermost candidate.
    pub fn samples(&self, candidate: u64) -> Option<&AtomicU64> {
        let index = HEADER_WORDS + MAX_POINTS * POINT_WORDS + candidate as usize;
        (index < self.words).then(|| self.word(index))
    }

    fn slots(&self) -> impl Iterator<Item = Point<'_>> {
        (0..MAX_POINTS).map(|slot| Point { board: self, start: HEADER_WORDS + slot * POINT_WORDS })
    }

    /// Those that have been reached, in that order.
    pub fn points(&self) -> impl Iterator<Item = Point<'_>> {
        self.slots().take_while(|point| point.hash() != 0)
    }

    /// The point of this name, which is added if it is new and there is room.
    pub fn point(&self, name: &[u8]) -> Option<Point<'_>> {
        let key = hash(name) | 1;
        self.slots().find(|point| {
            let found = match point.hash() {
                0 => point.word(0).compare_exchange(0, key, SeqCst, SeqCst),
                other => Err(other),
            };
            if found.is_ok() {
                // The end of a path says more than its beginning.
                let kept = &name[name.len().saturating_sub(8 * NAME_WORDS)..];
                for (index, part) in kept.chunks(8).enumerate() {
                    let word = part.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
                    point.word(5 + index).store(word, Relaxed);
                }
            }
            found.is_ok() || found == Err(key)
        })
    }
}

impl<'a> Point<'a> {
    fn word(self, index: usize) -> &'a AtomicU64 {
        self.board.word(self.start + index)
    }

    /// Of its whole name.
    pub fn hash(self) -> u64 {
        self.word(0).load(Relaxed)
    }

    /// How often it was passed.
    pub fn visits(self) -> &'a AtomicU64 {
        self.word(1)
    }

    /// How often a region of its name began.
    pub fn arrivals(self) -> &'a AtomicU64 {
        self.word(2)
    }

    /// How often one ended.
    pub fn departures(self) -> &'a AtomicU64 {
        self.word(3)
    }

    /// The virtual time of the last visit or departure.
    pub fn passed_ns(self) -> &'a AtomicU64 {
        self.word(4)
    }

    /// As the program gave it.
    pub fn name(self) -> String {
        let bytes = (0..NAME_WORDS).flat_map(|at| self.word(5 + at).load(Relaxed).to_le_bytes());
        String::from_utf8_lossy(&Vec::from_iter(bytes.take_while(|&byte| byte != 0))).into_owned()
    }
}
