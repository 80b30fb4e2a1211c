//! The analysis of one workload: its kernels, their verdicts, and its metric tables.

mod classes;
mod doubt;
mod error;
mod explain;
mod filter;
mod kernels;
mod lines;
mod quantities;
mod results;
mod settings;
mod tables;
mod times;
mod trust;
mod variants;
mod verdict;
mod workload;

pub use crate::catalogue::{Chart, ChartBlock, ChartFigure, ChartFlow};
pub use doubt::Doubt;
pub use error::AnalysisError;
pub use explain::{Explanation, Ingredient, explain};
pub use filter::{Filter, KernelChoice};
pub use kernels::Timing;
pub use lines::{Cost, CostedInstruction, Line, Lines};
pub use quantities::{Measurement, Quantities, QuantityInfo};
pub use results::{Analysis, Kernel, KernelResults, Variant};
pub use settings::Settings;
pub use tables::{Cell, ColumnInfo, Metric, MetricInfo, MetricPanel, MetricTable, TableInfo};
pub use times::{TimePool, Times, of_times, timed_kernels};
pub use verdict::{Basis, Evidence, Finding, Verdict};
pub use workload::{analyze, longest_dispatches};
