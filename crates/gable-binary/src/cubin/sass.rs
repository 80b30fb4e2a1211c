//! As much of NVIDIA's machine code, from Volta on, as it takes to find what a stall waits for.
//!
//! An instruction of unknown latency names a scoreboard, which it holds until it is done, and a later
//! one names the scoreboards to wait for. So the cause of a wait is found without knowing operands.

use foldhash::HashMap;
use gable_model::code::Operation;
use gable_model::stalls::StallKind;

/// The size of every instruction.
pub const INSTRUCTION_BYTES: usize = 16;

const NO_OPERATION: u16 = 0x118;
const BRANCH: u16 = 0x147;
const EXIT: u16 = 0x14d;
const RETURN: u16 = 0x150;
/// `DEPBAR` waits until a scoreboard has no more than so many holders.
const WAIT_FOR_COUNT: u16 = 0x11a;
/// `LDGDEPBAR` holds a scoreboard for the asynchronous copies before it.
const COPY_GROUP: u16 = 0x1af;
const ASYNCHRONOUS_COPY: u16 = 0x1ae;
const ALWAYS: u128 = 7;
const SCOREBOARDS: u128 = 6;
/// A search for causes gives up after this many instructions.
const LONGEST_SEARCH: usize = 4096;

/// The instructions of one kernel.
pub struct Sass {
    words: Vec<u128>,
    /// The branches to each instruction that has any.
    branches: HashMap<usize, Vec<usize>>,
}

fn field(word: u128, first: u32, bits: u32) -> u128 {
    word >> first & ((1 << bits) - 1)
}

fn opcode(word: u128) -> u16 {
    field(word, 0, 9) as u16
}

/// In bytes from the next instruction. Hopper moved its low bits.
fn branch_distance(word: u128, capability: u32) -> i64 {
    let high = ((field(word, 34, 48) as i64) << 16) >> 16;
    4 * if capability >= 90 { high << 8 | field(word, 16, 8) as i64 } else { high }
}

impl Sass {
    /// `capability` is such as 90.
    pub fn new(code: &[u8], capability: u32) -> Self {
        let words =
            Vec::from_iter(code.as_chunks().0.iter().map(|bytes| u128::from_le_bytes(*bytes)));
        let mut branches = HashMap::<_, Vec<_>>::default();
        for (place, &word) in words.iter().enumerate().filter(|(_, word)| opcode(**word) == BRANCH)
        {
            let distance = branch_distance(word, capability) / INSTRUCTION_BYTES as i64;
            if let Some(target) = (place + 1).checked_add_signed(distance as isize) {
                branches.entry(target).or_default().push(place);
            }
        }
        Self { words, branches }
    }

    /// The place of the first of the instructions that only fill up its section.
    pub fn padding_start(&self) -> usize {
        self.words.iter().rposition(|&word| opcode(word) != NO_OPERATION).map_or(0, |last| last + 1)
    }

    /// The instructions that branch to the one at `place`.
    pub fn branches_to(&self, place: usize) -> &[usize] {
        self.branches.get(&place).map_or(&[], Vec::as_slice)
    }

    /// What the instruction at `place` does.
    pub fn operation(&self, place: usize) -> Option<Operation> {
        Some(match opcode(*self.words.get(place)?) {
            0x180 | 0x181 | ASYNCHRONOUS_COPY => Operation::GlobalLoad,
            0x185 | 0x186 => Operation::GlobalStore,
            0x18a | 0x18b | 0x18e | 0x1a2 | 0x1a3 | 0x1a6 | 0x1a8 | 0x1a9 => Operation::Atomic,
            0x183 | 0x187 => Operation::Local,
            0x184 | 0x03b => Operation::SharedLoad,
            0x188 | 0x18c | 0x18d | 0x044 => Operation::SharedStore,
            0x11d => Operation::Barrier,
            _ => return None,
        })
    }

    /// The instructions that a warp at `place` waits for, the nearest first. There are none for a
    /// stall that is the instruction's own.
    pub fn causes(&self, place: usize, kind: StallKind) -> Vec<usize> {
        let Some(&word) = self.words.get(place) else { return Vec::new() };
        let is_global = |at: usize| self.operation(at).is_some_and(Operation::is_global);
        match kind {
            StallKind::GlobalMemory | StallKind::SharedMemory => {
                let holders = self.holders(place, awaited(word));
                let holders = holders.into_iter().flat_map(|at| match opcode(self.words[at]) {
                    COPY_GROUP => self.latest(at, |at| opcode(self.words[at]) == ASYNCHRONOUS_COPY),
                    _ => vec![at],
                });
                let (global, others): (Vec<_>, Vec<_>) = holders.partition(|&at| is_global(at));
                // Textures and barriers in memory are waited for as global memory is.
                if kind == StallKind::GlobalMemory && !global.is_empty() { global } else { others }
            }
            StallKind::Barrier => {
                let is_barrier = |&at: &usize| self.operation(at) == Some(Operation::Barrier);
                self.before(place).filter(is_barrier).collect()
            }
            StallKind::Stores => self.latest(place, |at| {
                matches!(self.operation(at), Some(Operation::GlobalStore | Operation::Atomic))
            }),
            _ => Vec::new(),
        }
    }

    /// The instructions that may run just before the one at `place`.
    fn before(&self, place: usize) -> impl Iterator<Item = usize> {
        let previous = place.checked_sub(1).filter(|&at| goes_on(self.words[at]));
        previous.into_iter().chain(self.branches_to(place).iter().copied())
    }

    /// Goes back from `place` along every path. `visit` is given each instruction with the bits that
    /// are still sought there, and gives those to seek beyond it.
    fn search(&self, place: usize, sought: u8, mut visit: impl FnMut(usize, u8) -> u8) {
        let mut seen = HashMap::<usize, u8>::default();
        let mut queue = std::collections::VecDeque::from([(place, sought)]);
        while let Some((place, sought)) = queue.pop_front().filter(|_| seen.len() < LONGEST_SEARCH)
        {
            for earlier in self.before(place) {
                let known = seen.entry(earlier).or_default();
                let new = sought & !*known;
                *known |= new;
                let further = if new == 0 { 0 } else { visit(earlier, new) };
                queue.extend((further != 0).then_some((earlier, further)));
            }
        }
    }

    /// The instructions that may still hold one of the scoreboards at `place`.
    fn holders(&self, place: usize, scoreboards: u8) -> Vec<usize> {
        let mut found = Vec::new();
        self.search(place, scoreboards, |at, sought| {
            let word = self.words[at];
            if held(word) & sought != 0 && !found.contains(&at) {
                found.push(at);
            }
            // What held it before an earlier wait is done.
            sought & !(field(word, 116, 6) as u8)
        });
        found
    }

    /// On each path to `place`, the last instruction that `is_wanted`.
    fn latest(&self, place: usize, is_wanted: impl Fn(usize) -> bool) -> Vec<usize> {
        let mut found = Vec::new();
        self.search(place, 1, |at, _| {
            found.extend(is_wanted(at).then_some(at));
            u8::from(!is_wanted(at))
        });
        found
    }
}

/// The scoreboards that it holds until it has written its result, or read its operands.
fn held(word: u128) -> u8 {
    let numbers = [110, 113].map(|first| field(word, first, 3));
    numbers.into_iter().filter(|&it| it < SCOREBOARDS).fold(0, |bits, number| bits | 1 << number)
}

fn awaited(word: u128) -> u8 {
    let counted = if opcode(word) == WAIT_FOR_COUNT { 1 << field(word, 44, 3) } else { 0 };
    field(word, 116, 6) as u8 | counted
}

/// Whether the next instruction can run after it.
fn goes_on(word: u128) -> bool {
    let is_unconditional = field(word, 12, 4) == ALWAYS && field(word, 87, 4) == ALWAYS;
    match opcode(word) {
        // Its other forms depend on a uniform predicate, or on whether the warp has diverged.
        BRANCH => !(is_unconditional && field(word, 9, 3) == 4 && field(word, 32, 2) == 0),
        EXIT | RETURN => !is_unconditional,
        _ => true,
    }
}
