//! Writing CSV, a row at a time.

use crate::spreadsheet::guarded;

/// A row of CSV being put together. All of gable's CSV is written with it.
///
/// rocprofv3 quotes all text and no numbers, even a name such as `42`, and leaves an unknown number
/// bare. So the caller says what each field is, where the `csv` crate would guess from its contents.
#[derive(Default)]
pub struct CsvRow(Vec<u8>);

impl CsvRow {
    /// Text, in quotes only where it needs them. Some spreadsheets split at semicolons.
    pub fn field(&mut self, text: &str) -> &mut Self {
        if text.contains([',', ';', '"', '\n', '\r']) {
            self.text(text)
        } else {
            self.bare(&guarded(text))
        }
    }

    /// Text in quotes.
    pub fn text(&mut self, text: &str) -> &mut Self {
        self.0.push(b'"');
        let text = guarded(text);
        let mut pieces = text.split('"');
        self.0.extend(pieces.next().unwrap_or_default().as_bytes());
        for piece in pieces {
            self.0.extend(b"\"\"");
            self.0.extend(piece.as_bytes());
        }
        self.0.extend(b"\",");
        self
    }

    /// Names separated by commas.
    pub fn header(&mut self, names: &str) -> &mut Self {
        names.split(',').fold(self, Self::text)
    }

    /// A whole number.
    pub fn number(&mut self, number: impl Into<u64>) -> &mut Self {
        self.bare(itoa::Buffer::new().format(number.into()))
    }

    /// A number, or an empty field for one that is not known.
    pub fn maybe(&mut self, number: Option<impl Into<u64>>) -> &mut Self {
        match number {
            Some(number) => self.number(number),
            None => self.bare(""),
        }
    }

    /// What needs neither quotes nor a guard, such as a number that is already formatted.
    pub fn bare(&mut self, text: &str) -> &mut Self {
        self.0.extend(text.as_bytes());
        self.0.push(b',');
        self
    }

    /// Ends the row, hands it to `write` and begins the next.
    pub fn emit<R>(&mut self, write: impl FnOnce(&[u8]) -> R) -> R {
        self.0.pop();
        self.0.push(b'\n');
        let result = write(&self.0);
        self.0.clear();
        result
    }
}
