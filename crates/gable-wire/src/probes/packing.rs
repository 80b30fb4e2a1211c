//! Events as differences from the one before, most often in four bytes: writing them to the file
//! would otherwise cost as much as recording them.
//!
//! The two low bits of the first byte give the form. The other bits hold the differences of the
//! word, the stack pointer and the time.

use super::Event;

/// The most that one event takes.
pub const MOST_PACKED_BYTES: usize = 17;

/// How many bits each difference has in the forms of four and of eight bytes.
pub(super) const FORMS: [[u32; 3]; 2] = [[10, 7, 13], [21, 15, 26]];
const WHOLE: u8 = 2;

/// The event before, for packing and for unpacking.
#[derive(Clone, Copy, Debug, Default)]
pub struct Packing(pub(super) Event);

/// Small of either sign becomes small.
#[inline(always)]
fn folded(to: u32, from: u32) -> u64 {
    let difference = to.wrapping_sub(from) as i32;
    u64::from((difference << 1 ^ difference >> 31) as u32)
}

fn unfolded(from: u32, folded: u64) -> u32 {
    from.wrapping_add((folded >> 1) as u32 ^ (folded as u32 & 1).wrapping_neg())
}

impl Packing {
    /// Writes an event at the start of `output`, and gives its size.
    #[inline(always)]
    pub fn pack(&mut self, event: Event, output: &mut [u8; MOST_PACKED_BYTES]) -> usize {
        let before = std::mem::replace(&mut self.0, event);
        let word = folded(event.word, before.word);
        let stack = folded(event.stack, before.stack);
        let ticks = event.ticks.wrapping_sub(before.ticks);
        for (form, [word_bits, stack_bits, tick_bits]) in FORMS.into_iter().enumerate() {
            if word >> word_bits | stack >> stack_bits | ticks >> tick_bits == 0 {
                let all = ((ticks << stack_bits | stack) << word_bits | word) << 2 | form as u64;
                output[..8].copy_from_slice(&all.to_le_bytes());
                return 4 << form;
            }
        }
        let all =
            u128::from(event.ticks) << 64 | u128::from(event.stack) << 32 | u128::from(event.word);
        output[0] = WHOLE;
        output[1..].copy_from_slice(&all.to_le_bytes());
        MOST_PACKED_BYTES
    }

    /// The size of the event that begins with this byte.
    pub fn size(first: u8) -> usize {
        [4, 8, MOST_PACKED_BYTES, MOST_PACKED_BYTES][usize::from(first % 4)]
    }

    /// Reads the event at the start of `input`.
    pub fn unpack(&mut self, input: &[u8; MOST_PACKED_BYTES]) -> Event {
        let mut rest = input.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes)) >> 2;
        self.0 = match FORMS.get(usize::from(input[0] % 4)) {
            Some(form) => {
                let [word, stack, ticks] = form.map(|bits| {
                    let field = rest % (1 << bits);
                    rest >>= bits;
                    field
                });
                let word = unfolded(self.0.word, word);
                let stack = unfolded(self.0.stack, stack);
                Event { word, stack, ticks: self.0.ticks.wrapping_add(ticks) }
            }
            None => Event::all_in(&input[1..]).next().unwrap_or_default(),
        };
        self.0
    }
}
