//! Files with a row per dispatch and a column per counter.
//!
//! Opening one only locates its rows. Each scan parses the counters that it wants.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashSet;

use super::Error;
use super::columns::{self, ACCUMULATOR, SUBMITTED};
use super::findings::{Topic, excerpt};
use super::index::{Index, Layout, Pass, Piece, Sighting};
use super::launch::LaunchReader;
use super::layout::accumulated_counter;
use crate::delimited::{Chunk, Header, Table, integer};

/// How far the clocks of host and GPU may differ.
const SKEW_NS: f64 = 20_000.0;

/// Which counters to take from a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Take {
    All,
    /// Only the running sum that the file is named after.
    Accumulated,
    /// None: the file is read for its times.
    Nothing,
}

pub(super) fn read(
    table: Table,
    path: Arc<Path>,
    take: Take,
    keeps_early_times: bool,
    index: &Index,
) -> Result<Pass, Error> {
    let header = table.header().clone();
    let counters = counters(&header, &path, take, index)?;
    let ends_in_counter = counters.last().is_some_and(|c| c.0 as usize + 1 == header.names.len());
    let is_spooled = !table.is_verbatim() && !counters.is_empty();
    let file = table.is_verbatim().then(|| File::open(&path));
    let file = file.transpose().map_err(Error::io(&*path))?;
    let delimiter = Some(header.delimiter);
    let layout = index.add_layout(Layout { path: path.clone(), file, delimiter, counters });
    let launches = LaunchReader::new(&path, &header, [SUBMITTED, &[]], index);
    let first_early_line = AtomicU64::new(u64::MAX);

    let read_chunk = |chunk: &Chunk| {
        let mut sightings = Vec::new();
        let mut text = Vec::new();
        for row in chunk.rows() {
            let Some((mut launch, [submitted, _])) = launches.read(&row) else { continue };
            let times = launch.time.zip(integer(submitted));
            if times.is_some_and(|(time, submitted)| time.start + SKEW_NS < submitted as f64) {
                first_early_line.fetch_min(row.line, Relaxed);
                launch.time = launch.time.filter(|_| keeps_early_times);
            }
            if row.unterminated && ends_in_counter {
                index.findings.note_unterminated(&path, row.line);
            }
            let offset = if is_spooled { text.len() as u64 } else { row.offset };
            if is_spooled {
                text.extend_from_slice(row.bytes);
            }
            let piece = Piece { layout, length: row.bytes.len() as u32, offset, line: row.line };
            sightings.push(Sighting { launch, piece });
        }
        if is_spooled {
            let base = index.spool(&text)?;
            sightings.iter_mut().for_each(|sighting| sighting.piece.offset += base);
        }
        Ok(sightings)
    };
    let chunks: Result<Vec<_>, Error> = table.map_chunks(read_chunk)?.into_iter().collect();
    if take == Take::All && first_early_line.load(Relaxed) < u64::MAX {
        index.findings.note(Topic::Early, &path, first_early_line.load(Relaxed), || {
            let outcome = match keeps_early_times {
                true => "so times are too long and rates too low",
                false => "so they are unknown; --upstream-times keeps them",
            };
            format!(
                "has kernels that start before they were submitted: their times include the gaps \
                 between kernels, {outcome}"
            )
        });
    }
    let mut pass = Pass { path, sightings: chunks?.into_iter().flatten().collect() };
    drop_repeats(&mut pass, index);
    Ok(pass)
}

fn counters(
    header: &Header,
    path: &Arc<Path>,
    take: Take,
    index: &Index,
) -> Result<Vec<(u32, u32)>, Error> {
    let accumulated = accumulated_counter(path);
    let mut counters = Vec::new();
    let mut seen = HashSet::default();
    for (position, mut name) in columns::counters(header).filter(|_| take != Take::Nothing) {
        if columns::without_pass_suffix(&name) == ACCUMULATOR {
            // In a merged file nothing tells which level counter each of these belongs to.
            let Some(accumulated) = &accumulated else { continue };
            name.clone_from(accumulated);
        }
        if take == Take::Accumulated && Some(&name) != accumulated.as_ref() {
            continue;
        }
        if seen.insert(name.clone()) {
            counters.push((position as u32, index.counter(name, path)?));
        } else {
            let what = || format!("has the column {} twice; the first is used", excerpt(&name));
            index.findings.note(Topic::File, path, 0, what);
        }
    }
    Ok(counters)
}

/// A row that was pasted twice would count its dispatch twice.
fn drop_repeats(pass: &mut Pass, index: &Index) {
    if pass.sightings.is_sorted_by(|a, b| a.launch.id < b.launch.id) {
        return;
    }
    let mut seen = HashSet::default();
    pass.sightings.retain(|Sighting { launch, piece }| {
        let Some(time) = launch.time else { return true };
        let is_new = seen.insert((launch.id, Arc::as_ptr(&launch.shape), time.start.to_bits()));
        if !is_new {
            let what = || format!("repeats dispatch {}; the row is left out", launch.id);
            index.findings.note(Topic::Row, &pass.path, piece.line, what);
        }
        is_new
    });
}
