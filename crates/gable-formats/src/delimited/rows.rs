//! Cutting a stream of text into rows.

use std::io::Read;
use std::ops::Range;

use memchr::{memchr, memchr2};

use super::error::{MAX_ROW_BYTES, Problem};
use super::fields::{Fields, unquote};
use super::header::Header;

/// Small enough to stay in a core's cache between reading and parsing. Tiny in tests, so that
/// they cross the ends of chunks.
const READ_BYTES: usize = if cfg!(test) { 97 } else { 256 << 10 };

/// One row, without its line ending.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    /// Its text.
    pub bytes: &'a [u8],
    /// The line it starts on, from 1.
    pub line: u64,
    /// Where it starts in the table's text.
    pub offset: u64,
    /// Whether the file ends here with no line ending, as it would if it had been cut.
    pub unterminated: bool,
    open_quote: bool,
}

/// Why a row does not fit its header. Reads as the rest of a sentence that starts "line 7".
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    /// A quoted field never ends.
    #[error("is cut short inside a quoted field")]
    OpenQuote,
    /// It has fewer fields than the header: this many, of that many.
    #[error("is cut short: it has {0} of {1} fields")]
    TooFewFields(usize, usize),
    /// It has more fields than the header's, given here.
    #[error("has more than the header's {0} fields")]
    TooManyFields(usize),
}

impl<'a> Row<'a> {
    /// One field per column, still quoted: pass it to [`super::text`] or [`super::number`].
    pub fn split(&self, header: &Header) -> Result<Vec<&'a [u8]>, Damage> {
        let mut fields = Vec::with_capacity(header.names.len());
        self.select(header, 0..header.names.len(), |field| fields.push(field))?;
        Ok(fields)
    }

    /// Visits the fields of these `columns`, which ascend, and checks the row's width.
    pub fn select(
        &self,
        header: &Header,
        columns: impl Iterator<Item = usize>,
        mut visit: impl FnMut(&'a [u8]),
    ) -> Result<(), Damage> {
        if self.open_quote {
            return Err(Damage::OpenQuote);
        }
        let width = header.names.len();
        let all = || Fields::new(self.bytes, header.delimiter);
        let too_few = || Damage::TooFewFields(all().count(), width);
        let mut fields = all();
        let mut next = 0;
        for column in columns {
            visit(fields.nth(column - next).ok_or_else(too_few)?);
            next = column + 1;
        }
        if next < width {
            fields.nth(width - 1 - next).ok_or_else(too_few)?;
        }
        if fields.all(|extra| unquote(extra).is_empty()) {
            Ok(())
        } else {
            Err(Damage::TooManyFields(width))
        }
    }
}

/// Consecutive rows.
#[derive(Default)]
pub struct Chunk {
    buffer: Vec<u8>,
    filled: usize,
    offset: u64,
    rows: Vec<(Range<usize>, u64, bool)>,
}

impl Chunk {
    /// The rows in order.
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.rows.iter().map(|(range, line, open_quote)| Row {
            bytes: &self.buffer[range.clone()],
            line: *line,
            offset: self.offset + range.start as u64,
            unterminated: range.end == self.filled,
            open_quote: *open_quote,
        })
    }

    fn extend_to(&mut self, length: usize) -> &mut [u8] {
        if self.buffer.len() < length {
            // Fresh zeros cost nothing until they are written, and most files are far shorter.
            let mut grown = vec![0; length.max(2 * self.buffer.len())];
            grown[..self.filled].copy_from_slice(&self.buffer[..self.filled]);
            self.buffer = grown;
        }
        &mut self.buffer[self.filled..length]
    }
}

/// How far a row reaches.
struct Extent {
    /// Bytes before its line ending.
    length: usize,
    lines: u64,
    open_quote: bool,
}

pub(super) struct Splitter {
    input: Box<dyn Read + Send>,
    exhausted: bool,
    /// `pending[taken..]` was read but is not yet part of a row. It starts at `offset` and `line`.
    pending: Vec<u8>,
    taken: usize,
    offset: u64,
    line: u64,
    delimiter: u8,
    newline: u8,
    header: Vec<u8>,
}

impl Splitter {
    pub fn new(input: Box<dyn Read + Send>) -> Self {
        Self {
            input,
            exhausted: false,
            pending: Vec::new(),
            taken: 0,
            offset: 0,
            line: 1,
            delimiter: b',',
            newline: b'\n',
            header: Vec::new(),
        }
    }

    /// The next line that is not blank, for finding the header. Learns the line ending from it.
    pub fn next_line(&mut self) -> Result<Option<Vec<u8>>, Problem> {
        loop {
            let rest = &self.pending[self.taken..];
            let end = memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
            if end > MAX_ROW_BYTES {
                return Err(Problem::RowTooLong(self.line));
            }
            if end + 2 >= rest.len() && !self.exhausted {
                let wanted = READ_BYTES.max(rest.len()) as u64;
                self.pending.drain(..std::mem::take(&mut self.taken));
                let count = self.input.by_ref().take(wanted).read_to_end(&mut self.pending);
                self.exhausted = count.map_err(Problem::Io)? == 0;
                continue;
            }
            let (ending, newline) = match rest[end..] {
                [] if end == 0 => return Ok(None),
                [] => (0, b'\n'),
                [b'\r', b'\r', b'\n', ..] => (3, b'\n'),
                [b'\r', b'\n', ..] => (2, b'\n'),
                [newline, ..] => (1, newline),
            };
            let line = &rest[..end];
            self.newline = newline;
            self.taken += end + ending;
            self.offset += (end + ending) as u64;
            self.line += 1;
            if !line.iter().all(|byte| b",;\t \"".contains(byte)) {
                return Ok(Some(line.to_vec()));
            }
        }
    }

    pub fn begin_rows(&mut self, header: Vec<u8>, delimiter: u8) {
        self.header = header;
        self.delimiter = delimiter;
    }

    /// Reads the next rows and returns their offset, or nothing at the end or after an error.
    pub fn fill(&mut self, chunk: &mut Chunk) -> Result<Option<u64>, Problem> {
        chunk.rows.clear();
        while chunk.rows.is_empty() {
            if self.exhausted && self.taken == self.pending.len() {
                return Ok(None);
            }
            if let Err(problem) = self.read(chunk).and_then(|()| self.split(chunk)) {
                self.exhausted = true;
                self.taken = self.pending.len();
                return Err(problem);
            }
        }
        Ok(Some(chunk.offset))
    }

    fn read(&mut self, chunk: &mut Chunk) -> Result<(), Problem> {
        let pending = &self.pending[self.taken..];
        chunk.filled = 0;
        chunk.offset = self.offset;
        chunk.extend_to(pending.len()).copy_from_slice(pending);
        chunk.filled = pending.len();
        let goal = chunk.filled + READ_BYTES.max(chunk.filled);
        while !self.exhausted && chunk.filled < goal {
            let count = self.input.read(chunk.extend_to(goal)).map_err(Problem::Io)?;
            chunk.filled += count;
            self.exhausted = count == 0;
        }
        Ok(())
    }

    fn split(&mut self, chunk: &mut Chunk) -> Result<(), Problem> {
        let text = &chunk.buffer[..chunk.filled];
        let mut start = 0;
        while start < text.len() {
            // Empty lines are passed over in bulk, as a packed file can hold millions.
            let empty = text[start..].iter().take_while(|&&byte| byte == self.newline).count();
            self.line += empty as u64;
            start += empty;
            let rest = &text[start..];
            let Some(extent) = self.measure(rest) else { break };
            if extent.length > MAX_ROW_BYTES {
                return Err(Problem::RowTooLong(self.line));
            }
            let mut row = &rest[..extent.length];
            while let [before @ .., b'\r'] = row {
                row = before;
            }
            let blank = row.iter().all(|&byte| byte == self.delimiter || b" \t\"".contains(&byte));
            if !blank && row != self.header {
                chunk.rows.push((start..start + row.len(), self.line, extent.open_quote));
            }
            self.line += extent.lines;
            start += rest.len().min(extent.length + 1);
        }
        self.offset += start as u64;
        self.pending.clear();
        self.pending.extend_from_slice(&text[start..]);
        self.taken = 0;
        Ok(())
    }

    /// The row at the start of `text`, or nothing if more text is needed to tell.
    ///
    /// A quoted field may hold line breaks, but only if it ends properly. Otherwise its line was
    /// cut, and the next line starts a new row.
    fn measure(&self, text: &[u8]) -> Option<Extent> {
        let is_final = self.exhausted || text.len() > MAX_ROW_BYTES;
        let cut = || Extent {
            length: memchr(self.newline, text).unwrap_or(text.len()),
            lines: 1,
            open_quote: true,
        };
        let mut at = 0;
        let mut lines = 1;
        let mut quoted = false;
        while let Some(found) = memchr2(self.newline, b'"', &text[at..]) {
            at += found + 1;
            match (text[at - 1], quoted) {
                (b'"', false) => quoted = self.starts_field(&text[..at - 1]),
                (b'"', true) => match text.get(at) {
                    Some(b'"') => at += 1,
                    Some(&next) if lines > 1 && ![self.delimiter, b'\r', b'\n'].contains(&next) => {
                        return Some(cut());
                    }
                    _ => quoted = false,
                },
                (_, true) => lines += 1,
                (_, false) => return Some(Extent { length: at - 1, lines, open_quote: false }),
            }
        }
        let whole = Extent { length: text.len(), lines, open_quote: false };
        is_final.then(|| if quoted { cut() } else { whole })
    }

    fn starts_field(&self, before: &[u8]) -> bool {
        before.iter().rfind(|&&byte| byte != b' ').is_none_or(|&byte| byte == self.delimiter)
    }
}
