//! Walking the fields of one row.

use std::borrow::Cow;

use memchr::memchr;

use super::leading_digits::leading_integer;

/// The fields of a row as written, with their quotes and padding.
#[derive(Clone, Debug)]
pub struct Fields<'a> {
    row: &'a [u8],
    /// Where the next field starts; past the end once the last was taken.
    at: usize,
    delimiter: u8,
}

impl<'a> Fields<'a> {
    /// Starts at the first field.
    pub fn new(row: &'a [u8], delimiter: u8) -> Self {
        Self { row, at: 0, delimiter }
    }

    /// The text from the next field on.
    pub fn rest(&self) -> &'a [u8] {
        self.row.get(self.at..).unwrap_or_default()
    }

    /// Takes fields while they are quick to read as whole numbers, as most counters are, until
    /// `values` is full. Returns how many it took.
    #[inline(never)] // On its own, the loop has registers for all of its state.
    pub fn take_integers(&mut self, values: &mut [f64]) -> usize {
        let mut rest = self.rest();
        let mut taken = 0;
        let length = rest.len();
        while let Some(slot) = values.get_mut(taken)
            && let Some(window) = rest.first_chunk()
            && let Some((value, length)) = leading_integer(window, self.delimiter)
        {
            *slot = value;
            rest = &rest[length + 1..];
            taken += 1;
        }
        self.at += length - rest.len();
        taken
    }

    /// Passes over `count` fields, or all that are left.
    #[inline]
    pub fn pass_over(&mut self, mut count: usize) {
        while count > 0 && self.at <= self.row.len() {
            let start = self.at;
            count -= self.pass_blocks::<128>(count);
            count -= self.pass_blocks::<16>(count);
            if self.at > start {
                // Back to the start of the field that the last block ended in.
                let passed = &self.row[start..self.at];
                let last = passed.iter().rposition(|&byte| byte == self.delimiter);
                self.at = last.map_or(start, |last| start + last + 1);
            }
            self.next();
            count -= 1;
        }
    }

    /// Passes over blocks without quotes, and returns how many fields they end: under `limit`.
    #[inline]
    fn pass_blocks<const N: usize>(&mut self, limit: usize) -> usize {
        let mut passed = 0;
        while limit - passed > N / 16
            && let Some(block) = self.rest().first_chunk::<N>()
        {
            // Written without branches, so that it compiles to vector instructions.
            let mut ends = 0u8;
            let mut quotes = 0u8;
            for &byte in block {
                ends = ends.wrapping_add(u8::from(byte == self.delimiter));
                quotes |= u8::from(byte == b'"');
            }
            if quotes != 0 || passed + usize::from(ends) >= limit {
                break;
            }
            passed += usize::from(ends);
            self.at += N;
        }
        passed
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let rest = self.row.get(self.at..)?;
        let mut end = rest.iter().take_while(|&&byte| byte == b' ').count();
        while rest.get(end) == Some(&b'"') {
            end = memchr(b'"', &rest[end + 1..]).map_or(rest.len(), |close| end + close + 2);
        }
        end += rest[end..].iter().take_while(|&&byte| byte != self.delimiter).count();
        self.at += end + 1;
        Some(&rest[..end])
    }

    #[inline]
    fn nth(&mut self, skipped: usize) -> Option<&'a [u8]> {
        self.pass_over(skipped);
        self.next()
    }
}

/// A field without its quotes and padding. Doubled quotes inside stay doubled.
#[inline]
pub fn unquote(field: &[u8]) -> &[u8] {
    match field.trim_ascii() {
        [b'"', inner @ .., b'"'] => inner.trim_ascii(),
        bare => bare,
    }
}

/// What a field says. Padding is kept only inside quotes.
pub fn text(field: &[u8]) -> Cow<'_, str> {
    match field.trim_ascii() {
        [b'"', inner @ .., b'"'] if memchr(b'"', inner).is_some() => {
            String::from_utf8_lossy(inner).replace("\"\"", "\"").into()
        }
        [b'"', inner @ .., b'"'] | inner => String::from_utf8_lossy(inner),
    }
}
