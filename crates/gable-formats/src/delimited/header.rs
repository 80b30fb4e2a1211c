//! The first row of a table.

use super::error::MAX_COLUMNS;
use super::fields::{Fields, text};

/// The names of a table's columns, and how its fields are separated.
#[derive(Clone, Debug)]
pub struct Header {
    /// As written, without quotes and padding. Unnamed columns at the end are left out.
    pub names: Vec<String>,
    /// The byte between fields.
    pub delimiter: u8,
}

impl Header {
    /// The column with the first of these names that the table has; see [`same_name`].
    pub fn find(&self, spellings: &[&str]) -> Option<usize> {
        let position = |wanted: &&str| self.names.iter().position(|name| same_name(name, wanted));
        spellings.iter().find_map(position)
    }

    pub(super) fn parse(row: &[u8], delimiter: u8) -> Self {
        let fields = Fields::new(row, delimiter).take(MAX_COLUMNS + 1);
        let mut names: Vec<_> = fields.map(|field| text(field).trim().to_owned()).collect();
        while names.pop_if(|name| name.is_empty()).is_some() {}
        Self { names, delimiter }
    }
}

/// Whether two column names are equal but for letter case, spaces, `-` and `_`.
#[inline]
pub fn same_name(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(|byte| !b" -_".contains(byte)).map(|byte| byte.to_ascii_lowercase())
    }
    // Each column of each rank meets every known name, and most differ at once.
    let initial = |name: &str| name.bytes().next().filter(u8::is_ascii_alphabetic);
    let differ_at_once =
        initial(a).zip(initial(b)).is_some_and(|(a, b)| !a.eq_ignore_ascii_case(&b));
    !differ_at_once && letters(a).eq(letters(b))
}
