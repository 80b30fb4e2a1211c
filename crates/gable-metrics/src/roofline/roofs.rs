//! The limits that a roofline draws.

use super::kinds::DataType;

/// A limit of the device.
#[derive(Clone, Copy, Debug)]
pub struct Roof {
    /// In GB/s or G(FL)OP/s.
    pub value: f64,
    /// Whether a benchmark gave it, and not the data sheet.
    pub is_measured: bool,
}

/// The rate of one type on one kind of unit.
#[derive(Clone, Debug)]
pub struct Peak {
    /// The type.
    pub data_type: &'static DataType,
    /// Such as `Peak MFMA-FP32`.
    pub label: String,
    /// The rate.
    pub roof: Roof,
}
