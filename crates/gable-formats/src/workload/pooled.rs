//! The dispatches of several ranks as one source. Only a few ranks are open at a time.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use gable_model::{Batch, BatchVisitor, Dispatch, DispatchSource, ScanError, Warning};
use rayon::prelude::*;

use super::warning_sum::WarningSum;
use super::{OpenOptions, open_one};

pub(super) struct Part {
    pub rank: u32,
    pub path: PathBuf,
    /// The places of its batches among those of all ranks.
    pub batches: std::ops::Range<usize>,
}

pub(super) struct Pooled {
    pub parts: Vec<Part>,
    /// Those that any rank has.
    pub columns: Vec<String>,
    /// So that all ranks share one copy of each name.
    pub kernels: HashSet<Arc<str>>,
    pub options: OpenOptions,
    pub scanned: AtomicUsize,
}

/// How many ranks to read at once.
pub(super) fn at_once() -> usize {
    2 * rayon::current_num_threads()
}

impl Pooled {
    fn scan_part(
        &self,
        part: &Part,
        wanted: &[usize],
        visit: BatchVisitor<'_>,
    ) -> Result<Vec<Warning>, ScanError> {
        let source = open_one(&part.path, &self.options)?.source;
        let own: HashMap<_, _> = source.columns().iter().zip(0..).collect();
        let found = wanted.iter().enumerate();
        let found =
            found.filter_map(|(place, &column)| Some((place, *own.get(&self.columns[column])?)));
        let (places, columns): (Vec<usize>, Vec<usize>) = found.unzip();
        let batches = AtomicUsize::new(0);
        let warnings = source.scan(&columns, &|batch| {
            batches.fetch_add(1, Relaxed);
            let mut pooled = Batch::default();
            pooled.reset(part.batches.start + batch.index, wanted.len(), batch.dispatches.len());
            let mut names = HashMap::default();
            pooled.dispatches.extend(batch.dispatches.iter().map(
                |Dispatch { id, kernel, gpu }| {
                    let shared = || self.kernels.get(kernel).unwrap_or(kernel);
                    let kernel = Arc::clone(names.entry(kernel.as_ptr()).or_insert_with(shared));
                    Dispatch { id: *id, kernel, gpu: *gpu }
                },
            ));
            for (column, &place) in places.iter().enumerate() {
                pooled.column_mut(place).copy_from_slice(batch.column(column));
            }
            visit(&pooled);
        })?;
        if batches.into_inner() != part.batches.len() {
            return Err(format!(
                "{} changed while it was read; wait for the job to end",
                part.path.display()
            )
            .into());
        }
        self.scanned.fetch_add(1, Relaxed);
        Ok(warnings)
    }
}

impl DispatchSource for Pooled {
    fn columns(&self) -> &[String] {
        &self.columns
    }

    fn scan(&self, wanted: &[usize], visit: BatchVisitor<'_>) -> Result<Vec<Warning>, ScanError> {
        self.scanned.store(0, Relaxed);
        let mut warnings = WarningSum::default();
        for parts in self.parts.chunks(at_once()) {
            let found: Vec<_> =
                parts.par_iter().map(|part| self.scan_part(part, wanted, visit)).collect();
            for (part, found) in parts.iter().zip(found) {
                warnings.add(part.rank, found?);
            }
        }
        Ok(warnings.finish(self.parts.len()))
    }

    fn progress(&self) -> f64 {
        self.scanned.load(Relaxed) as f64 / self.parts.len() as f64
    }
}
