//! Scanning the joined dispatches of a recording.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gable_model::{Batch, BatchVisitor, Dispatch, DispatchSource, ScanError, Warning, column};
use rayon::prelude::*;

use super::Error;
use super::findings::{Findings, excerpt};
use super::index::{Index, Layout, Piece};
use super::sighted::Shape;
use crate::delimited::{self, Fields};

/// About this many values make a batch, so that it stays in a core's cache.
const BATCH_VALUES: usize = 1 << 18;
/// Neighbouring pieces are read in one call, up to this size and across gaps of up to that.
const READ_BYTES: u64 = 128 << 10;
const GAP_BYTES: u64 = 4 << 10;

/// A dispatch with its passes joined.
pub(super) struct Joined {
    pub id: u64,
    pub gpu: u64,
    pub shape: Arc<Shape>,
    /// In the leading pass.
    pub start_ns: Option<u64>,
    pub duration_ns: f64,
    /// Its shortest and longest time, if passes disagree widely.
    pub spread: Option<(f64, f64)>,
    /// Its row in the leading pass.
    pub origin: Piece,
    /// Of two pieces that hold a counter, the later gives its value.
    pub pieces: Vec<Piece>,
}

#[derive(Clone, Copy)]
enum Column {
    Duration,
    Size(usize),
    Counter(u32),
}

pub(super) struct Source {
    index: Index,
    layouts: Vec<Arc<Layout>>,
    dispatches: Vec<Joined>,
    names: Vec<String>,
    columns: Vec<Column>,
    /// Whether an empty field is the recording's way to say unknown, and so needs no warning.
    pub gaps_are_expected: bool,
    scanned: AtomicUsize,
}

/// What to take from a piece.
#[derive(Default)]
struct Plan {
    /// How many values to pass over, and then how many to take.
    spans: Vec<(u32, u32)>,
    /// The column of the batch for each value taken.
    columns: Vec<u32>,
}

/// What a worker reuses from read to read.
#[derive(Default)]
struct Buffers {
    bytes: Vec<u8>,
    /// The values of some rows, row by row.
    values: Vec<f64>,
}

impl Source {
    pub fn new(index: Index, dispatches: Vec<Joined>) -> Self {
        let recorded = |size: &usize| dispatches.iter().any(|d| d.shape.sizes[*size].is_some());
        let sizes = (0..column::LAUNCH.len() - 1).filter(recorded);
        let sizes = sizes.map(|size| (column::LAUNCH[size + 1].to_owned(), Column::Size(size)));
        let mut counters: Vec<_> = index.counters().into_iter().zip(0..).collect();
        counters.retain(|(name, _)| !name.is_empty() && !column::LAUNCH.contains(&name.as_str()));
        let layouts = index.layouts();
        // A pass that counted nothing has lost its layout.
        let mut is_used = vec![false; layouts.len()];
        dispatches
            .iter()
            .flat_map(|it| &it.pieces)
            .for_each(|it| is_used[it.layout as usize] = true);
        let used = layouts.iter().zip(is_used).filter(|(_, is_used)| *is_used);
        let held =
            foldhash::HashSet::from_iter(used.flat_map(|(it, _)| &it.counters).map(|it| it.1));
        counters.retain(|(_, number)| held.contains(number));
        counters.sort_unstable();
        let (names, columns) = std::iter::once((column::DURATION_NS.to_owned(), Column::Duration))
            .chain(sizes)
            .chain(counters.into_iter().map(|(name, number)| (name, Column::Counter(number))))
            .unzip();
        let scanned = AtomicUsize::new(0);
        Self { index, layouts, dispatches, names, columns, gaps_are_expected: false, scanned }
    }

    /// An odd number of cache lines per column, so that a row's values do not evict each other.
    fn batch_rows(&self) -> usize {
        ((BATCH_VALUES / self.names.len() / 8).clamp(1, 512) | 1) * 8
    }
}

impl DispatchSource for Source {
    fn columns(&self) -> &[String] {
        &self.names
    }

    fn scan(&self, wanted: &[usize], visit: BatchVisitor<'_>) -> Result<Vec<Warning>, ScanError> {
        let scan = Scan::new(self, wanted);
        let rows = self.batch_rows();
        let next = AtomicUsize::new(0);
        self.scanned.store(0, Relaxed);
        // Workers take batches from one queue, which keeps the visits nearly in order.
        (0..rayon::current_num_threads()).into_par_iter().try_for_each(|_| {
            let mut batch = Batch::default();
            let mut buffers = Buffers::default();
            loop {
                let number = next.fetch_add(1, Relaxed);
                let Some(dispatches) = self.dispatches.chunks(rows).nth(number) else {
                    return Ok::<_, Error>(());
                };
                batch.reset(number, wanted.len(), rows.min(self.dispatches.len()));
                scan.fill(&mut batch, dispatches, &mut buffers)?;
                visit(&batch);
                self.scanned.fetch_add(dispatches.len(), Relaxed);
            }
        })?;
        Ok(scan.findings.take())
    }

    fn progress(&self) -> f64 {
        self.scanned.load(Relaxed) as f64 / self.dispatches.len().max(1) as f64
    }

    fn starts_ns(&self) -> HashMap<(u64, u64), u64> {
        self.dispatches.iter().filter_map(|one| Some(((one.id, one.gpu), one.start_ns?))).collect()
    }
}

struct Scan<'a> {
    source: &'a Source,
    wanted: &'a [usize],
    /// What to take from the pieces of each layout.
    plans: Vec<Plan>,
    /// Columns of the batch that repeat an earlier one.
    copies: Vec<(usize, usize)>,
    findings: Findings,
}

impl<'a> Scan<'a> {
    fn new(source: &'a Source, wanted: &'a [usize]) -> Self {
        let mut targets = Vec::new();
        let mut copies = Vec::new();
        for (target, &column) in wanted.iter().enumerate() {
            if let Column::Counter(counter) = source.columns[column] {
                targets.resize(targets.len().max(counter as usize + 1), None);
                let first = *targets[counter as usize].get_or_insert(target);
                copies.extend((first != target).then_some((first, target)));
            }
        }
        let plan = |layout: &Arc<Layout>| {
            let mut plan = Plan::default();
            let mut next = 0;
            for &(position, counter) in &layout.counters {
                let Some(&Some(column)) = targets.get(counter as usize) else { continue };
                match plan.spans.last_mut() {
                    Some((_, count)) if position == next => *count += 1,
                    _ => plan.spans.push((position - next, 1)),
                }
                plan.columns.push(column as u32);
                next = position + 1;
            }
            plan
        };
        let plans = source.layouts.iter().map(plan).collect();
        Self { source, wanted, plans, copies, findings: Findings::default() }
    }

    fn fill(&self, batch: &mut Batch, rows: &[Joined], buffers: &mut Buffers) -> Result<(), Error> {
        let identify =
            |d: &Joined| Dispatch { id: d.id, kernel: d.shape.kernel.clone(), gpu: d.gpu };
        batch.dispatches.extend(rows.iter().map(identify));
        for (target, &column) in self.wanted.iter().enumerate() {
            let cells = batch.column_mut(target).iter_mut().zip(rows);
            match self.source.columns[column] {
                Column::Duration => cells.for_each(|(cell, row)| *cell = row.duration_ns),
                Column::Size(size) => cells.for_each(|(cell, row)| {
                    *cell = row.shape.sizes[size].map_or(f64::NAN, |value| value as f64);
                }),
                Column::Counter(_) => {}
            }
        }
        // Pass by pass, because the pieces of one pass lie side by side.
        for pass in 0..rows.iter().map(|row| row.pieces.len()).max().unwrap_or(0) {
            let pieces =
                rows.iter().enumerate().filter_map(|(at, row)| Some((at, *row.pieces.get(pass)?)));
            let needed =
                pieces.filter(|(_, piece)| !self.plans[piece.layout as usize].spans.is_empty());
            self.read(batch, &needed.collect::<Vec<_>>(), buffers)?;
        }
        for &(from, to) in &self.copies {
            let values = batch.column(from).to_vec();
            batch.column_mut(to).copy_from_slice(&values);
        }
        Ok(())
    }

    fn read(
        &self,
        batch: &mut Batch,
        mut pieces: &[(usize, Piece)],
        Buffers { bytes, values }: &mut Buffers,
    ) -> Result<(), Error> {
        let end = |piece: Piece| piece.offset + u64::from(piece.length);
        while let Some(&(_, first)) = pieces.first() {
            let follows = |&&[(_, a), (_, b)]: &&[(usize, Piece); 2]| {
                a.layout == b.layout
                    && (end(a)..=end(a) + GAP_BYTES).contains(&b.offset)
                    && end(b) - first.offset <= READ_BYTES
            };
            let near;
            (near, pieces) =
                pieces.split_at(1 + pieces.array_windows().take_while(follows).count());
            let length = (end(near[near.len() - 1].1) - first.offset) as usize;
            let layout = &self.source.layouts[first.layout as usize];
            let columns = &self.plans[first.layout as usize].columns;
            bytes.resize(bytes.len().max(length), 0);
            values.resize(values.len().max(near.len() * columns.len()), 0.0);
            self.source.index.read(layout, first.offset, &mut bytes[..length])?;
            for (&(_, piece), values) in near.iter().zip(values.chunks_mut(columns.len())) {
                let bytes =
                    &bytes[(piece.offset - first.offset) as usize..][..piece.length as usize];
                match layout.delimiter {
                    Some(delimiter) => self.parse(piece, bytes, delimiter, values),
                    None => self.copy(piece, bytes, values),
                }
            }
            transpose(values, near, columns, batch);
        }
        Ok(())
    }

    fn parse(&self, piece: Piece, text: &[u8], delimiter: u8, values: &mut [f64]) {
        let plan = &self.plans[piece.layout as usize];
        let mut fields = Fields::new(text, delimiter);
        let mut taken = 0;
        for &(skip, count) in &plan.spans {
            fields.pass_over(skip as usize);
            let end = taken + count as usize;
            taken += fields.take_integers(&mut values[taken..end]);
            while taken < end {
                let field = fields.next().unwrap_or_default();
                values[taken] = self.unusual(field, piece, plan.columns[taken], delimiter);
                taken += 1 + fields.take_integers(&mut values[taken + 1..end]);
            }
        }
    }

    fn unusual(&self, field: &[u8], piece: Piece, column: u32, delimiter: u8) -> f64 {
        if self.source.gaps_are_expected && field.is_empty() {
            return f64::NAN;
        }
        let value = delimited::number(field, delimiter);
        let place = (&self.source.layouts[piece.layout as usize].path, piece.line);
        let counter = || excerpt(&self.source.names[self.wanted[column as usize]]);
        self.findings.check_value(place, counter, field, value);
        value.unwrap_or(f64::NAN)
    }

    fn copy(&self, piece: Piece, bytes: &[u8], values: &mut [f64]) {
        let mut doubles = bytes.as_chunks().0;
        let mut values = values.iter_mut();
        for &(skip, count) in &self.plans[piece.layout as usize].spans {
            let span;
            (span, doubles) = doubles[skip as usize..].split_at(count as usize);
            span.iter()
                .zip(&mut values)
                .for_each(|(&bytes, value)| *value = f64::from_ne_bytes(bytes));
        }
    }
}

/// Moves the known `values` of some rows into the batch. Several rows at once fill a cache line of
/// each column, where one would only touch it.
#[inline(never)]
fn transpose(values: &[f64], rows: &[(usize, Piece)], columns: &[u32], batch: &mut Batch) {
    let rows = Vec::from_iter(rows.iter().map(|&(row, _)| row));
    let mut values = values.chunks_exact(columns.len());
    for run in rows.chunk_by(|a, b| a + 1 == *b) {
        let (fours, rest) = run.as_chunks();
        for &[row, _, _, _] in fours {
            let [a, b, c, d] = [(); 4].map(|()| values.next().unwrap_or_default());
            for ((((&column, &a), &b), &c), &d) in columns.iter().zip(a).zip(b).zip(c).zip(d) {
                let cells = &mut batch.column_mut(column as usize)[row..row + 4];
                cells.iter_mut().zip([a, b, c, d]).for_each(|(cell, value)| fill(cell, value));
            }
        }
        for (&row, values) in rest.iter().zip(&mut values) {
            for (&column, &value) in columns.iter().zip(values) {
                fill(&mut batch.column_mut(column as usize)[row], value);
            }
        }
    }
}

#[inline]
fn fill(cell: &mut f64, value: f64) {
    *cell = if value.is_nan() { *cell } else { value };
}
