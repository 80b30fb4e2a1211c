//! Records of CSV, in which no user's text can act as a spreadsheet's formula or a terminal's code.

use std::io::{self, Write};

use crate::names::{for_spreadsheet, printable};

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

pub(crate) fn write_record<'a>(
    out: &mut impl Write,
    fields: impl IntoIterator<Item = Field<'a>>,
) -> io::Result<()> {
    let fields: Vec<_> = fields.into_iter().map(|field| field.written(escaped)).collect();
    writeln!(out, "{}", fields.join(","))
}

fn escaped(text: &str) -> String {
    // Line breaks are safe inside quotes, and a name must come back as it was.
    let mut lines = text.split('\n');
    let mut text = for_spreadsheet(lines.next().unwrap_or_default()).into_owned();
    for line in lines {
        text.push('\n');
        text.push_str(&printable(line));
    }
    // Some spreadsheets split at semicolons.
    if text.contains([',', '"', '\n', ';']) {
        format!("\"{}\"", text.replace('"', "\"\""))
    } else {
        text
    }
}
