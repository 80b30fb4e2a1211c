//! Records of CSV, in which no user's text can act as a spreadsheet's formula or a terminal's code.

use std::io::{self, Write};

use gable_model::CsvRow;

use crate::names::printable;

/// One field of a record.
pub(crate) enum Field<'a> {
    /// An unknown value.
    Empty,
    /// A number as it is to be written. Its minus sign needs no guard.
    Number(String),
    Text(&'a str),
}

impl Field<'_> {
    pub fn written(self, escape: fn(&str) -> String) -> String {
        match self {
            Self::Empty => String::new(),
            Self::Number(number) => number,
            Self::Text(text) => escape(text),
        }
    }
}

/// Writes a record on one line.
pub(crate) fn write_record<'a>(
    out: &mut impl Write,
    fields: impl IntoIterator<Item = Field<'a>>,
) -> io::Result<()> {
    write(out, fields, |text| printable(text).into_owned())
}

/// The same, but line breaks stay. They are safe inside quotes, and a query's text must come back
/// as it was.
pub(crate) fn write_record_with_breaks<'a>(
    out: &mut impl Write,
    fields: impl IntoIterator<Item = Field<'a>>,
) -> io::Result<()> {
    write(out, fields, |text| Vec::from_iter(text.split('\n').map(printable)).join("\n"))
}

fn write<'a>(
    out: &mut impl Write,
    fields: impl IntoIterator<Item = Field<'a>>,
    escape: fn(&str) -> String,
) -> io::Result<()> {
    let mut row = CsvRow::default();
    for field in fields {
        match field {
            Field::Text(text) => row.field(&escape(text)),
            other => row.bare(&other.written(escape)),
        };
    }
    row.emit(|bytes| out.write_all(bytes))
}
