//! Writing CSV, a row at a time.
//!
//! rocprofv3 quotes all text and no numbers, even a name such as `42`, and leaves an unknown number
//! bare. So the caller says what each field is, where the `csv` crate would guess from its contents.

use gable_model::spreadsheet::guarded;

/// A row being put together.
#[derive(Default)]
pub struct Line(Vec<u8>);

impl Line {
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

/// A number as C++ streams print it in scientific notation: `1.50e-03`.
pub fn scientific(value: f64, decimals: usize) -> String {
    let text = format!("{value:.decimals$e}");
    match text.split_once('e').map(|(digits, power)| (digits, power.parse::<i32>())) {
        Some((digits, Ok(power))) => format!("{digits}e{power:+03}"),
        _ => text,
    }
}
