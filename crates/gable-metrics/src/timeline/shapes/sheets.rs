//! The peaks of a GPU that is known only by its name.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

#[derive(Debug, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub(super) struct Sheet {
    name: String,
    /// Bytes a nanosecond.
    pub dram: f64,
    bits8: f64,
    bits16: f64,
    tf32: Option<f64>,
    fp32: f64,
    fp64: f64,
}

static SHEETS: LazyLock<Vec<(Regex, Sheet)>> = LazyLock::new(|| {
    let sheets: Vec<Sheet> =
        serde_saphyr::from_str(include_str!("sheets.yaml")).expect("it is sound");
    sheets.into_iter().map(|it| (Regex::new(&it.name).expect("it is sound"), it)).collect()
});

impl Sheet {
    pub fn of(product: &str) -> Option<&'static Self> {
        SHEETS.iter().find(|(name, _)| name.is_match(product)).map(|(_, sheet)| sheet)
    }

    /// FLOPs a nanosecond, in products of elements of `width` bytes.
    pub fn flops(&self, width: u64, uses_tf32: bool) -> Option<f64> {
        let teraflops = match width {
            1 => self.bits8,
            2 => self.bits16,
            4 if uses_tf32 => self.tf32?,
            4 => self.fp32,
            8 => self.fp64,
            _ => return None,
        };
        Some(1000.0 * teraflops)
    }
}
