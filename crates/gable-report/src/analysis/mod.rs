//! The views of a workload's analysis.

mod catalogue;
mod csv;
mod json;
mod lines;
mod origin;
pub(crate) mod page;
mod pc_samples;
pub(crate) mod shapes;
pub(crate) mod summary;
mod tables;
pub(crate) mod times;
mod verdict;

pub(crate) use self::csv::saved_table;
pub use self::csv::{saved_tables, write_cells};
pub use catalogue::{block_list, explanation, metric_list};
pub(crate) use json::number as json_number;
pub use json::write_json;
pub(crate) use lines::UNSAMPLED;
pub use lines::annotated;
pub use page::{Counted, detailed_kernels};
pub use pc_samples::{pc_sample_panel, pc_sample_table};
pub use summary::summary;
pub(crate) use tables::{fixed, kernel_table, metric_table, system_table};
pub use tables::{kernel_list, statistics, tables};
pub use times::{NO_COUNTERS, times_list, times_summary, write_times_cells, write_times_json};
pub(crate) use verdict::{advised, place};
pub use verdict::{evidence_text, verdict_fields, verdict_title};

/// The unit in which kernel times are listed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimeUnit {
    /// Nanoseconds.
    #[default]
    Ns,
    /// Microseconds.
    Us,
    /// Milliseconds.
    Ms,
    /// Seconds.
    S,
}

impl TimeUnit {
    fn symbol_and_ns(self) -> (&'static str, f64) {
        match self {
            Self::Ns => ("ns", 1.0),
            Self::Us => ("us", 1e3),
            Self::Ms => ("ms", 1e6),
            Self::S => ("s", 1e9),
        }
    }
}

/// How results are shown. None of it changes a value.
#[derive(Clone, Debug)]
pub struct Display {
    /// The unit of kernel times in tables.
    pub time_unit: TimeUnit,
    /// Digits after the point in tables.
    pub decimals: usize,
    /// How many kernels and dispatches are listed.
    pub listed: usize,
    /// The columns of metric tables to keep, where 0 is the name; empty for all.
    pub columns: Vec<usize>,
    /// Whether metric tables have each metric's description.
    pub descriptions: bool,
    /// The `--kernel-verbose` level.
    pub name_level: u8,
    /// Whether panels that have a drawing are shown as plain tables instead.
    pub plain_tables: bool,
    /// Whether a page is written too, and so need not be offered.
    pub has_page: bool,
    /// Columns of the terminal.
    pub width: usize,
}

impl Default for Display {
    fn default() -> Self {
        Self {
            time_unit: TimeUnit::Ns,
            decimals: 2,
            listed: 10,
            columns: Vec::new(),
            descriptions: false,
            name_level: crate::names::AS_RECORDED,
            plain_tables: false,
            has_page: false,
            width: 120,
        }
    }
}
