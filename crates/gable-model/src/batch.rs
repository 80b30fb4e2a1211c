//! A run of consecutive dispatches with their values stored column by column.

use std::sync::Arc;

/// Which launch a row of a [`Batch`] is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dispatch {
    /// The number by which users select this launch.
    pub id: u64,
    /// The kernel's full name, as recorded.
    pub kernel: Arc<str>,
    /// The device that ran it.
    pub gpu: u64,
}

/// Dispatches and the requested columns for them. NaN stands for a value that was not recorded.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// Position among the batches of one scan, counted from 0 without gaps.
    pub index: usize,
    /// One entry per row, at most as many as the capacity given to [`Batch::reset`].
    pub dispatches: Vec<Dispatch>,
    values: Vec<f64>,
    capacity: usize,
}

impl Batch {
    /// Empties the batch and makes room for `capacity` rows of `columns` unknown values.
    pub fn reset(&mut self, index: usize, columns: usize, capacity: usize) {
        self.index = index;
        self.capacity = capacity;
        self.dispatches.clear();
        self.values.clear();
        self.values.resize(columns * capacity, f64::NAN);
    }

    /// Stores one value.
    #[inline]
    pub fn set(&mut self, column: usize, row: usize, value: f64) {
        debug_assert!(row < self.capacity);
        self.values[column * self.capacity + row] = value;
    }

    /// The values of the `column`th requested column, one per dispatch.
    #[inline]
    pub fn column(&self, column: usize) -> &[f64] {
        &self.values[column * self.capacity..][..self.dispatches.len()]
    }

    /// The same values, to fill or correct in place.
    #[inline]
    pub fn column_mut(&mut self, column: usize) -> &mut [f64] {
        &mut self.values[column * self.capacity..][..self.dispatches.len()]
    }
}
