//! Reading whole numbers eight digits at a time.

/// The value and length of a field of up to 15 digits, with or without `.0`, that starts `window`.
#[inline(always)]
pub(super) fn leading_integer(window: &[u8; 18], delimiter: u8) -> Option<(f64, usize)> {
    const SCALE: [u64; 8] = [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000];
    let (mut value, mut length) = leading_digits(*window.first_chunk()?);
    if length == 8 {
        let (low, more) = leading_digits(*window[8..].first_chunk()?);
        value = value * SCALE.get(more)? + low;
        length += more;
    }
    if window[length] != delimiter {
        (window[length..][..3] == [b'.', b'0', delimiter]).then_some(())?;
        return (length > 0).then_some((value as i64 as f64, length + 2));
    }
    (length > 0).then_some((value as i64 as f64, length))
}

/// The value of nothing but digits, too few to overflow.
#[inline]
pub(super) fn plain_integer(digits: &[u8]) -> Option<u64> {
    (1..20).contains(&digits.len()).then_some(())?;
    let (words, rest) = digits.as_chunks();
    let mut number = 0;
    for &word in words {
        let (value, 8) = leading_digits(word) else { return None };
        number = number * 100_000_000 + value;
    }
    let append =
        |number, digit: &u8| digit.is_ascii_digit().then(|| 10 * number + u64::from(digit - b'0'));
    rest.iter().try_fold(number, append)
}

/// The value and count of the digits that start `bytes`, all converted at once in one word.
#[inline(always)]
fn leading_digits(bytes: [u8; 8]) -> (u64, usize) {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let digits = u64::from_le_bytes(bytes) ^ (EACH * 0x30);
    let others = (digits.wrapping_add(EACH * 0x76) | digits) & (EACH * 0x80);
    let count = others.trailing_zeros() / 8;
    let digits = digits.unbounded_shl(64 - 8 * count);
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let quads = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    (quads.wrapping_mul(10_000 << 32 | 1) >> 32, count as usize)
}
