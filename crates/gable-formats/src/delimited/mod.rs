//! Tables in delimited text, as tools write them and as people save them again.
//!
//! A [`Table`] may be gzipped, start with a byte-order mark or a title, use commas, semicolons,
//! tabs or bars, and hold blank rows. A row that was cut, even inside quotes, spoils only itself.

mod error;
mod fields;
mod header;
mod input;
mod leading_digits;

mod number;
mod rows;
#[cfg(test)]
mod tests;

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rayon::prelude::*;

pub use error::{Error, MAX_COLUMNS, Problem};
pub use fields::{Fields, text, unquote};
pub use header::{Header, same_name};

pub use number::{integer, number};
pub use rows::{Chunk, Damage, Row};

pub(crate) use input::Input;
use rows::Splitter;

/// How many rows of title may stand above the header.
const MAX_TITLE_ROWS: usize = 20;

/// A file whose header has been read.
pub struct Table {
    path: PathBuf,
    header: Header,
    verbatim: bool,
    splitter: Splitter,
}

impl Table {
    /// Opens a table whose header is the first row that names one of the columns in `marks`.
    pub fn open(path: &Path, marks: &[&str]) -> Result<Self, Error> {
        Self::open_below(path, marks, MAX_TITLE_ROWS)
    }

    /// The same, for a table below up to `titles` other rows.
    pub fn open_below(path: &Path, marks: &[&str], titles: usize) -> Result<Self, Error> {
        let fail = |problem| Error { path: path.to_owned(), problem };
        let input = Input::open(path).map_err(|error| fail(Problem::Io(error)))?;
        let verbatim = input.verbatim;
        let mut splitter = Splitter::new(input.text);
        let header = find_header(&mut splitter, marks, titles).map_err(fail)?;
        Ok(Self { path: path.to_owned(), header, verbatim, splitter })
    }

    /// Its columns.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Whether [`Row::offset`] is a position in the file, which is neither packed nor re-encoded.
    pub fn is_verbatim(&self) -> bool {
        self.verbatim
    }

    /// Visits the rows in order, but for blank ones and repeats of the header.
    pub fn for_each_row(self, mut visit: impl FnMut(Row<'_>)) -> Result<(), Error> {
        let each = |row: Row<'_>| {
            visit(row);
            ControlFlow::<()>::Continue(())
        };
        self.try_for_each_row(each).map(drop)
    }

    /// The same, until `visit` breaks; returns what it broke with.
    pub fn try_for_each_row<B>(
        mut self,
        mut visit: impl FnMut(Row<'_>) -> ControlFlow<B>,
    ) -> Result<Option<B>, Error> {
        let mut chunk = Chunk::default();
        let fail = |problem| Error { path: self.path.clone(), problem };
        while self.splitter.fill(&mut chunk).map_err(fail)?.is_some() {
            if let ControlFlow::Break(reason) = chunk.rows().try_for_each(&mut visit) {
                return Ok(Some(reason));
            }
        }
        Ok(None)
    }

    /// Maps runs of rows on all cores, and returns the results in the order of the file.
    pub fn map_chunks<T: Send>(self, map: impl Fn(&Chunk) -> T + Sync) -> Result<Vec<T>, Error> {
        let splitter = Mutex::new(self.splitter);
        let next = |chunk: &mut Chunk| splitter.lock().expect("no reader panics").fill(chunk);
        let work = |_| {
            let mut chunk = Chunk::default();
            let mut results = Vec::new();
            while let Some(position) = next(&mut chunk)? {
                results.push((position, map(&chunk)));
            }
            Ok(results)
        };
        let workers = (0..rayon::current_num_threads()).into_par_iter();
        let results: Result<Vec<_>, Problem> = workers.map(work).collect();
        let results = results.map_err(|problem| Error { path: self.path, problem })?;
        let mut results: Vec<_> = results.into_iter().flatten().collect();
        results.sort_unstable_by_key(|&(position, _)| position);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }
}

fn find_header(
    splitter: &mut Splitter,
    marks: &[&str],
    mut most_titles: usize,
) -> Result<Header, Problem> {
    let mut titles = 0;
    while titles <= most_titles
        && let Some(line) = splitter.next_line()?
    {
        let mut headers = b",;\t|".iter().map(|&delimiter| Header::parse(&line, delimiter));
        let too_wide = |header: &Header| header.names.len() > MAX_COLUMNS;
        match headers.find(|header| too_wide(header) || header.find(marks).is_some()) {
            Some(header) if too_wide(&header) => return Err(Problem::TooManyColumns),
            Some(header) => {
                splitter.begin_rows(line, header.delimiter);
                return Ok(header);
            }
            // Nsight Compute prints its table after all that it and the program have logged.
            None if line.starts_with(b"==PROF==") => most_titles = usize::MAX,
            None => titles += 1,
        }
    }
    let mark = marks.first().copied().unwrap_or_default();
    Err(if titles == 0 { Problem::Empty } else { Problem::NoHeader(mark.to_owned()) })
}
