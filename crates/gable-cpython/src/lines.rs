//! From an instruction to its line.

use crate::layout::LineTable;

/// In a stretch, the step that stands for no line.
const NO_LINE: i8 = -128;
/// Set in the first byte of a location, and in no other.
const FIRST_BYTE: u8 = 0x80;

/// How far the line of the instruction at `offset`, in bytes, lies after its function's first.
pub fn after_first(kind: LineTable, table: &[u8], offset: u64) -> Option<i64> {
    let pairs = table.as_chunks().0.iter().map(|&[bytes, step]| (bytes, step.cast_signed()));
    let mut end = 0;
    let mut line = 0;
    match kind {
        LineTable::Steps => {
            for (bytes, step) in pairs {
                end += u64::from(bytes);
                if end > offset {
                    break;
                }
                line += i64::from(step);
            }
            return Some(line);
        }
        LineTable::Stretches => {
            for (bytes, step) in pairs {
                let step = (step != NO_LINE).then_some(i64::from(step));
                end += u64::from(bytes);
                line += step.unwrap_or(0);
                if end > offset {
                    return step.map(|_| line);
                }
            }
        }
        LineTable::Locations => {
            for location in table.chunk_by(|_, next| next & FIRST_BYTE == 0) {
                let step = match location[0] >> 3 & 15 {
                    15 => None,
                    13 | 14 => Some(signed(&location[1..])),
                    code => Some(code.saturating_sub(10).into()),
                };
                end += 2 * u64::from((location[0] & 7) + 1);
                line += step.unwrap_or(0);
                if end > offset {
                    return step.map(|_| line);
                }
            }
        }
    }
    None
}

/// Six bits a byte, the least first. The seventh says that more follow, and the lowest of all is the sign.
fn signed(bytes: &[u8]) -> i64 {
    let length = bytes.iter().take(5).take_while(|&&byte| byte & 64 != 0).count() + 1;
    let digits = bytes.iter().take(length).rev();
    let bits = digits.fold(0, |bits, byte| bits << 6 | i64::from(byte & 63));
    if bits & 1 == 0 { bits >> 1 } else { -(bits >> 1) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn location(units: u8, step: i32) -> Vec<u8> {
        let mut bytes = vec![FIRST_BYTE | 13 << 3 | (units - 1)];
        let mut bits = step.unsigned_abs() << 1 | u32::from(step < 0);
        while bits >= 64 {
            bytes.push(64 | (bits & 63) as u8);
            bits >>= 6;
        }
        bytes.push(bits as u8);
        bytes
    }

    proptest! {
        #![proptest_config(gable_testkit::seeded(256))]

        #[test]
        fn each_instruction_has_the_line_of_its_location(
            locations in prop::collection::vec((1..=8_u8, -100_000..100_000), 0..20),
        ) {
            let table = Vec::from_iter(locations.iter().flat_map(|&(units, step)| location(units, step)));
            let mut lines = Vec::new();
            for (units, step) in locations {
                let line = lines.last().unwrap_or(&0) + i64::from(step);
                lines.extend(std::iter::repeat_n(line, 2 * usize::from(units)));
            }
            for offset in 0..=lines.len() {
                let found = after_first(LineTable::Locations, &table, offset as u64);
                prop_assert_eq!(found, lines.get(offset).copied());
            }
        }

        #[test]
        fn no_table_moves_a_line_further_than_its_bytes_can(table: Vec<u8>, offset in 0..4000_u64) {
            for (kind, most) in [(LineTable::Steps, 128), (LineTable::Stretches, 128), (LineTable::Locations, 1 << 36)] {
                let line = after_first(kind, &table, offset).unwrap_or(0);
                prop_assert!(line.abs() <= most * table.len() as i64);
            }
        }
    }
}
