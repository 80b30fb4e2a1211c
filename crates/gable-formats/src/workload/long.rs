//! Files with a row per dispatch and counter.
//!
//! They spend some 200 bytes on each value, so they are parsed once, when opened, and their values
//! are set aside as doubles.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::path::Path;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::Error;
use super::columns::{COUNTER_NAME, COUNTER_VALUE, ID, counter_name};
use super::findings::{Topic, excerpt};
use super::index::{Index, Layout, Pass, Piece, Sighting};
use super::launch::LaunchReader;
use super::lock::locked;
use super::sighted::DispatchRow;
use crate::delimited::{self, Chunk, Fields, Row, Table};

/// The most passes in one file. A full profile has about 20.
const MAX_PASSES: usize = 1024;

pub(super) fn read(table: Table, path: Arc<Path>, index: &Index) -> Result<Vec<Pass>, Error> {
    let header = table.header().clone();
    let column = |names: &[&str]| {
        let problem = || format!("the header has no {} column; restore the file", names[0]);
        header.find(names).ok_or_else(|| Error::invalid(&*path, problem()))
    };
    let _ = column(ID)?;
    let name_at = column(COUNTER_NAME)?;
    let value_at = column(COUNTER_VALUE)?;
    let ends_in_value = value_at + 1 == header.names.len();
    let launches = LaunchReader::new(&path, &header, [COUNTER_NAME, COUNTER_VALUE], index);
    let file = LongFile::new(path.clone(), index);

    let read_chunk = |chunk: &Chunk| {
        let mut runs = RowGroups::new(&file);
        let (mut frame, mut previous_value): (Option<Frame>, &[u8]) = (None, &[]);
        for row in chunk.rows() {
            let [name, value] = match frame.and_then(|frame| frame.fit(&row, header.delimiter)) {
                Some(counter) => counter,
                None => {
                    frame = None;
                    let Some((launch, counter)) = launches.read(&row) else { continue };
                    runs.turn_to(launch, row.line)?;
                    frame = (value_at == name_at + 1)
                        .then(|| Frame::around(&row, name_at, header.delimiter));
                    counter
                }
            };
            if row.unterminated && ends_in_value && !value.contains(&b'.') {
                // Profilers write every value with a point, so here a cut took it away.
                if previous_value.contains(&b'.') {
                    let what = || "is cut short in its value; the row is left out".to_owned();
                    index.findings.note(Topic::Row, &path, row.line, what);
                    continue;
                }
                index.findings.note_unterminated(&path, row.line);
            }
            previous_value = value;
            let number = delimited::number(value, header.delimiter);
            let counter = || excerpt(&delimited::text(name));
            index.findings.check_value((&path, row.line), counter, value, number);
            runs.push(delimited::unquote(name), number.unwrap_or(f64::NAN));
        }
        runs.finish()
    };
    let chunks: Result<Vec<_>, Error> = table.map_chunks(read_chunk)?.into_iter().collect();
    file.passes(chunks?.into_iter().flatten())
}

/// The text of a row before its counter's name and after its value. The rows of one dispatch
/// share it, so comparing it saves parsing them.
#[derive(Clone, Copy)]
struct Frame<'a> {
    before: &'a [u8],
    after: &'a [u8],
}

impl<'a> Frame<'a> {
    fn around(row: &Row<'a>, name_at: usize, delimiter: u8) -> Self {
        let mut fields = Fields::new(row.bytes, delimiter);
        fields.pass_over(name_at);
        let before = &row.bytes[..row.bytes.len() - fields.rest().len()];
        fields.pass_over(2);
        Self { before, after: fields.rest() }
    }

    fn fit<'r>(self, row: &Row<'r>, delimiter: u8) -> Option<[&'r [u8]; 2]> {
        let mut fields = Fields::new(row.bytes.strip_prefix(self.before)?, delimiter);
        let counter = [fields.next()?, fields.next()?];
        (fields.rest() == self.after).then_some(counter)
    }
}

/// One source of long rows.
pub(super) struct LongFile<'a> {
    pub path: Arc<Path>,
    index: &'a Index,
    /// Layouts by the names of their counters as written, each followed by a line feed.
    by_names: Mutex<HashMap<Vec<u8>, u32>>,
}

/// Gathers consecutive rows about one launch into one sighting.
pub(super) struct RowGroups<'a> {
    file: &'a LongFile<'a>,
    sightings: Vec<Sighting>,
    values: Vec<u8>,
    /// The launch being read, its first line and where its values start.
    current: Option<(DispatchRow, u64, usize)>,
    names: Vec<u8>,
}

impl<'a> RowGroups<'a> {
    pub fn new(file: &'a LongFile<'a>) -> Self {
        Self { file, sightings: Vec::new(), values: Vec::new(), current: None, names: Vec::new() }
    }

    /// Makes `launch` the subject of the values that follow.
    pub fn turn_to(&mut self, launch: DispatchRow, line: u64) -> Result<(), Error> {
        if self.current.as_ref().is_none_or(|(current, ..)| *current != launch) {
            self.close()?;
            self.current = Some((launch, line, self.values.len()));
        }
        Ok(())
    }

    #[inline]
    pub fn push(&mut self, name: &[u8], value: f64) {
        if !name.contains(&b'\n') {
            self.names.extend_from_slice(name);
        }
        self.names.push(b'\n');
        self.values.extend_from_slice(&value.to_ne_bytes());
    }

    fn close(&mut self) -> Result<(), Error> {
        if let Some((launch, line, start)) = self.current.take()
            && !self.names.is_empty()
        {
            let layout = self.file.layout(&self.names)?;
            let length = (self.values.len() - start) as u32;
            let piece = Piece { layout, length, offset: start as u64, line };
            self.sightings.push(Sighting { launch, piece });
            self.names.clear();
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Sighting>, Error> {
        self.close()?;
        let base = self.file.index.spool(&self.values)?;
        self.sightings.iter_mut().for_each(|sighting| sighting.piece.offset += base);
        Ok(self.sightings)
    }
}

impl<'a> LongFile<'a> {
    pub fn new(path: Arc<Path>, index: &'a Index) -> Self {
        Self { path, index, by_names: Mutex::default() }
    }

    fn layout(&self, names: &[u8]) -> Result<u32, Error> {
        let mut by_names = locked(&self.by_names);
        if let Some(&layout) = by_names.get(names) {
            return Ok(layout);
        }
        let text = String::from_utf8_lossy(names);
        let counters = text.split_terminator('\n');
        let counters = counters.map(|name| self.index.counter(counter_name(name), &self.path));
        let layout = self.add_layout(counters.collect::<Result<_, _>>()?);
        by_names.insert(names.to_vec(), layout);
        Ok(layout)
    }

    fn add_layout(&self, counters: Vec<u32>) -> u32 {
        let path = self.path.clone();
        let counters = (0..).zip(counters).collect();
        self.index.add_layout(Layout { path, file: None, delimiter: None, counters })
    }

    /// Sorts the runs of one process into passes.
    pub fn passes(&self, runs: impl Iterator<Item = Sighting>) -> Result<Vec<Pass>, Error> {
        let sightings = self.reunite(runs)?;
        let mut passes = self.separate(sightings)?;
        for pass in &mut passes {
            pass.sightings.sort_by_key(|sighting| sighting.launch.id);
            self.note_missing_rows(pass);
        }
        Ok(passes)
    }

    /// Joins runs that were parted by the end of a chunk, a damaged time or sorting.
    fn reunite(&self, runs: impl Iterator<Item = Sighting>) -> Result<Vec<Sighting>, Error> {
        let mut sightings = Vec::<Sighting>::new();
        let mut positions = HashMap::default();
        let mut parted = HashMap::<usize, Vec<Piece>>::default();
        for run in runs {
            let DispatchRow { id, ref shape, time } = run.launch;
            let continues = |last: &Sighting| {
                let last = &last.launch;
                last.id == id && last.shape == *shape && (last.time.is_none() || time.is_none())
            };
            let next = sightings.len() - usize::from(sightings.last().is_some_and(continues));
            let key = (id, Arc::as_ptr(shape), time.map(|time| time.start.to_bits()));
            let position = *positions.entry(key).or_insert(next);
            match sightings.get_mut(position) {
                Some(first) => {
                    first.launch.time = first.launch.time.or(time);
                    parted.entry(position).or_insert_with(|| vec![first.piece]).push(run.piece);
                }
                None => sightings.push(run),
            }
        }
        let mut layouts = HashMap::default();
        for (position, pieces) in parted {
            let mut counters = Vec::new();
            let mut values = Vec::new();
            for piece in pieces {
                let layout = self.index.layout(piece.layout);
                let start = values.len();
                counters.extend(layout.counters.iter().map(|&(_, counter)| counter));
                values.resize(start + piece.length as usize, 0);
                self.index.read(&layout, piece.offset, &mut values[start..])?;
            }
            let piece = &mut sightings[position].piece;
            piece.layout =
                *layouts.entry(counters).or_insert_with_key(|c| self.add_layout(c.clone()));
            piece.offset = self.index.spool(&values)?;
            piece.length = values.len() as u32;
        }
        Ok(sightings)
    }

    /// A pass is known by its counters, of which a damaged dispatch may lack some.
    fn separate(&self, sightings: Vec<Sighting>) -> Result<Vec<Pass>, Error> {
        let mut sets = Vec::<BTreeSet<u32>>::new();
        let mut set_of_layout = HashMap::default();
        let mut repeats = HashMap::default();
        let mut positions = HashMap::default();
        let mut passes = Vec::new();
        for sighting in sightings {
            let set = *set_of_layout.entry(sighting.piece.layout).or_insert_with(|| {
                let own = counter_set(self.index, sighting.piece);
                let related =
                    sets.iter().rposition(|set| own.is_subset(set) || set.is_subset(&own));
                let set = related.unwrap_or(sets.len());
                sets.resize_with(sets.len().max(set + 1), BTreeSet::new);
                sets[set].extend(own);
                set
            });
            // An id that comes again with the same counters belongs to another run.
            let repeat = repeats.entry((set, sighting.launch.id)).or_insert(0u32);
            *repeat += 1;
            let position = match positions.entry((set, *repeat)) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(_) if passes.len() == MAX_PASSES => {
                    let problem =
                        format!("it has more than {MAX_PASSES} passes, which is the limit");
                    return Err(Error::invalid(&*self.path, problem));
                }
                Entry::Vacant(new) => {
                    passes.push(Pass { path: self.path.clone(), sightings: Vec::new() });
                    *new.insert(passes.len() - 1)
                }
            };
            passes[position].sightings.push(sighting);
        }
        Ok(passes)
    }

    fn note_missing_rows(&self, pass: &Pass) {
        let mut sets = HashMap::default();
        for &Sighting { piece, .. } in &pass.sightings {
            sets.entry(piece.layout).or_insert_with(|| counter_set(self.index, piece));
        }
        let all: BTreeSet<u32> = sets.values().flatten().copied().collect();
        for Sighting { launch, piece } in &pass.sightings {
            let own = &sets[&piece.layout];
            if own.len() < all.len() {
                self.index.findings.note(Topic::Gap, &self.path, piece.line, || {
                    let names = self.index.counters();
                    let missing = all.difference(own).map(|&counter| &names[counter as usize]);
                    let first = excerpt(missing.min().map_or("", String::as_str));
                    let id = launch.id;
                    let count = all.len() - own.len();
                    format!(
                        "starts dispatch {id}, which lacks {count} of its pass's {} rows, such as \
                         {first}; those counters are unknown for it",
                        all.len()
                    )
                });
            }
        }
    }
}

pub(super) fn counter_set(index: &Index, piece: Piece) -> BTreeSet<u32> {
    index.layout(piece.layout).counters.iter().map(|&(_, counter)| counter).collect()
}
