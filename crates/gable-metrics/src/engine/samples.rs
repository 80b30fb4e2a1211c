//! Every value of the formulas whose quantiles are wanted.
//!
//! Exact quartiles of 128 channels in six tables take 6 kB a dispatch, so past a budget the values
//! move to a temporary file, laid out so that one series comes back in few reads.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use super::value::{Unknown, Value, finite};

const MEMORY_BUDGET_BYTES: usize = 64 << 20;
const VALUE_BYTES: usize = size_of::<f64>();

/// Some rows of every series, one series after another.
pub(super) struct Block {
    /// The group of each row.
    pub groups: Vec<usize>,
    pub values: Vec<f64>,
}

impl Block {
    fn series(&self, series: usize) -> &[f64] {
        &self.values[series * self.groups.len()..][..self.groups.len()]
    }
}

/// Blocks that were joined and written out.
struct Spilled {
    file: File,
    groups: Vec<usize>,
}

/// Takes blocks from many threads, in any order.
pub(super) struct SampleCollector {
    series: usize,
    budget_bytes: usize,
    /// The blocks in memory, and their size.
    held: Mutex<(Vec<Block>, usize)>,
    spilled: Mutex<io::Result<Vec<Spilled>>>,
    has_spilled: AtomicBool,
}

impl SampleCollector {
    pub fn new(series: usize) -> Self {
        Self::with_budget(series, MEMORY_BUDGET_BYTES)
    }

    fn with_budget(series: usize, budget_bytes: usize) -> Self {
        Self {
            series,
            budget_bytes,
            held: Mutex::default(),
            spilled: Mutex::new(Ok(Vec::new())),
            has_spilled: AtomicBool::default(),
        }
    }

    pub fn add(&self, block: Block) {
        let mut held = self.held.lock().unwrap_or_else(PoisonError::into_inner);
        held.1 += block.values.len() * VALUE_BYTES;
        held.0.push(block);
        // Late in a long recording, its list of dispatches needs some of the room.
        let left_bytes = if self.has_spilled.load(Relaxed) { self.budget_bytes / 4 } else { 0 };
        if held.1 <= self.budget_bytes - left_bytes {
            return;
        }
        self.has_spilled.store(true, Relaxed);
        // Taken while `held` is locked, so that at most two budgets are in memory.
        let mut spilled = self.spilled.lock().unwrap_or_else(PoisonError::into_inner);
        let (blocks, _) = std::mem::take(&mut *held);
        drop(held);
        if let Ok(files) = &mut *spilled {
            match self.spill(&blocks) {
                Ok(file) => files.push(file),
                Err(error) => *spilled = Err(error),
            }
        }
    }

    fn spill(&self, blocks: &[Block]) -> io::Result<Spilled> {
        let mut writer = BufWriter::with_capacity(256 << 10, tempfile::tempfile()?);
        for series in 0..self.series {
            for block in blocks {
                writer.write_all(bytemuck::cast_slice(block.series(series)))?;
            }
        }
        let groups = blocks.iter().flat_map(|block| &block.groups).copied().collect();
        Ok(Spilled { file: writer.into_inner()?, groups })
    }

    pub fn finish(self) -> io::Result<Samples> {
        let (held, _) = self.held.into_inner().unwrap_or_else(PoisonError::into_inner);
        Ok(Samples {
            held,
            spilled: self.spilled.into_inner().unwrap_or_else(PoisonError::into_inner)?,
        })
    }
}

pub(super) struct Samples {
    held: Vec<Block>,
    spilled: Vec<Spilled>,
}

impl Samples {
    /// The group of each value that [`Self::read`] gives.
    pub fn groups(&self) -> impl Iterator<Item = usize> {
        let spilled = self.spilled.iter().flat_map(|spilled| &spilled.groups);
        spilled.chain(self.held.iter().flat_map(|block| &block.groups)).copied()
    }

    pub fn read(&self, series: usize, values: &mut Vec<f64>) -> io::Result<()> {
        values.clear();
        for Spilled { file, groups } in &self.spilled {
            let start = values.len();
            values.resize(start + groups.len(), 0.0);
            file.read_exact_at(
                bytemuck::cast_slice_mut(&mut values[start..]),
                (series * groups.len() * VALUE_BYTES) as u64,
            )?;
        }
        self.held.iter().for_each(|block| values.extend_from_slice(block.series(series)));
        Ok(())
    }
}

/// The quantiles at `fractions`, interpolating linearly and leaving out NaN.
pub(super) fn quantiles(values: &[f64], fractions: &[f64]) -> Vec<Value> {
    // Integers that sort as the numbers do compare much faster. The mapping is its own inverse.
    let flip = |bits: i64| bits ^ (((bits >> 63) as u64) >> 1) as i64;
    let number = |key: i64| f64::from_bits(flip(key) as u64);
    let mut keys: Vec<i64> = values.iter().map(|value| flip(value.to_bits() as i64)).collect();
    if values.iter().fold(false, |found, value| found | value.is_nan()) {
        keys.retain(|key| !number(*key).is_nan());
    }
    let Some(last) = keys.len().checked_sub(1) else {
        return vec![Err(Unknown::NoDispatch); fractions.len()];
    };
    let positions = Vec::from_iter(fractions.iter().map(|fraction| fraction * last as f64));
    let neighbours = |position: &f64| [position.floor() as usize, position.ceil() as usize];
    let mut places = Vec::from_iter(positions.iter().flat_map(neighbours));
    places.sort_unstable();
    places.dedup();
    settle(&mut keys, 0, &places);
    let quantile = |position: &f64| match neighbours(position).map(|place| number(keys[place])) {
        [lower, upper] if position.fract() > 0.0 => {
            finite(lower + (upper - lower) * position.fract())
        }
        [lower, _] => finite(lower),
    };
    positions.iter().map(quantile).collect()
}

/// Puts at each of the ascending `places` what a sort would. The first of the `keys` is at `first`.
fn settle(keys: &mut [i64], first: usize, places: &[usize]) {
    let (before, [place, after @ ..]) = places.split_at(places.len() / 2) else { return };
    let (below, _, above) = keys.select_nth_unstable(place - first);
    settle(below, first, before);
    settle(above, place + 1, after);
}

pub(crate) fn quantile(values: &[f64], fraction: f64) -> Value {
    quantiles(values, &[fraction]).remove(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_interpolate_and_skip_unknown_values() {
        let values = [7.0, f64::NAN, -3.0, 1.0, -1.0];
        assert_eq!(
            quantiles(&values, &[0.0, 0.25, 0.5, 0.75, 1.0]),
            [-3.0, -1.5, 0.0, 2.5, 7.0].map(Ok)
        );
        assert_eq!(quantile(&[f64::NAN], 0.5), Err(Unknown::NoDispatch));
    }

    #[test]
    fn spilled_series_come_back_whole_and_with_their_groups() {
        let collector = SampleCollector::with_budget(2, 140);
        for block in 0..7 {
            let rows = [3 * block, 3 * block + 1, 3 * block + 2];
            let values = [rows.map(|row| row as f64), rows.map(|row| -(row as f64))].concat();
            collector.add(Block { groups: rows.to_vec(), values });
        }
        let samples = collector.finish().unwrap();
        assert_eq!((samples.spilled.len(), samples.held.len()), (2, 1));
        let mut values = Vec::new();
        samples.read(1, &mut values).unwrap();
        assert_eq!(values.len(), 21);
        assert!(samples.groups().zip(values).all(|(group, value)| value == -(group as f64)));
    }
}
