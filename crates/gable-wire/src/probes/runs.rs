//! Packing a whole buffer. Most runs of events all take the shortest form, and vector
//! instructions pack those in a third of the time.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::packing::FORMS;
use super::{Event, Packing};

/// How many events are packed at once.
const RUN: usize = 16;
const WORD_BITS: i32 = FORMS[0][0] as i32;
const STACK_BITS: i32 = FORMS[0][1] as i32;
const TICK_BITS: i32 = FORMS[0][2] as i32;

impl Packing {
    /// Writes what [`Self::pack`] would for each place of a buffer that is not free, and gives the
    /// size. `output` has [`MOST_PACKED_BYTES`](super::MOST_PACKED_BYTES) for each.
    pub fn pack_all(&mut self, events: &[Event], output: &mut [u8]) -> usize {
        let mut size = 0;
        for (index, run) in events.chunks(RUN).enumerate() {
            let before = (index * RUN).checked_sub(1).and_then(|at| events[at..].first_chunk());
            // SAFETY: every x86-64 processor has SSE2.
            if let Some(short) = before.and_then(|events| unsafe { all_short(events) }) {
                output[size..][..4 * RUN].copy_from_slice(short.as_flattened());
                self.0 = run[RUN - 1];
                size += 4 * RUN;
                continue;
            }
            for event in run.iter().filter(|event| event.word != 0) {
                let Some(output) = output[size..].first_chunk_mut() else { break };
                size += self.pack(*event, output);
            }
        }
        size
    }
}

/// All events but the first in the shortest form, if they fit it and no place is free.
#[target_feature(enable = "sse2")]
fn all_short(events: &[Event; RUN + 1]) -> Option<[[u8; 16]; RUN / 4]> {
    // SAFETY: an event is 16 bytes with no padding.
    let load = |at: usize| unsafe { std::mem::transmute::<Event, __m128i>(events[at]) };
    let folded = |x| _mm_xor_si128(_mm_slli_epi32::<1>(x), _mm_srai_epi32::<31>(x));
    let zero = _mm_setzero_si128();
    let or = |a, b| _mm_or_si128(a, b);
    let mut packed = [[0; 16]; RUN / 4];
    let mut excess = zero;
    let mut free = _mm_cmpeq_epi32(load(0), zero);
    for (quarter, packed) in packed.iter_mut().enumerate() {
        // For two events each: their words then their stacks, and their low then their high ticks.
        let [(first, early), (second, late)] = [0, 2].map(|half| {
            let [a, b, c] = [0, 1, 2].map(|step| load(4 * quarter + half + step));
            free = or(free, or(_mm_cmpeq_epi32(b, zero), _mm_cmpeq_epi32(c, zero)));
            (
                _mm_unpacklo_epi32(_mm_sub_epi32(b, a), _mm_sub_epi32(c, b)),
                _mm_unpackhi_epi32(_mm_sub_epi64(b, a), _mm_sub_epi64(c, b)),
            )
        });
        let word = folded(_mm_unpacklo_epi64(first, second));
        let stack = folded(_mm_unpackhi_epi64(first, second));
        let ticks = _mm_unpacklo_epi64(early, late);
        excess = or(excess, _mm_unpackhi_epi64(early, late));
        excess = or(excess, _mm_srli_epi32::<TICK_BITS>(ticks));
        excess = or(excess, _mm_srli_epi32::<STACK_BITS>(stack));
        excess = or(excess, _mm_srli_epi32::<WORD_BITS>(word));
        let all = or(_mm_slli_epi32::<STACK_BITS>(ticks), stack);
        let all = _mm_slli_epi32::<2>(or(_mm_slli_epi32::<WORD_BITS>(all), word));
        // SAFETY: both are any 16 bytes.
        *packed = unsafe { std::mem::transmute::<__m128i, [u8; 16]>(all) };
    }
    let fits = _mm_movemask_epi8(_mm_cmpeq_epi32(excess, zero)) == 0xffff;
    (fits && _mm_cvtsi128_si32(free) == 0).then_some(packed)
}
