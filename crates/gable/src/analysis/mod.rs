//! The verdicts, metric tables and roofline of a recording's counters.

mod analyzer;
mod database;
mod lines;
mod panels;
mod pc_sampling;
mod roofline;
pub mod views;

pub use gable_metrics::analysis::{
    Analysis, Basis, Cost, CostedInstruction, Explanation, Filter, Finding, Kernel, KernelChoice,
    KernelResults, Line, Lines, Times, Timing, Variant, Verdict,
};
pub use gable_metrics::roofline::{DATA_TYPES, DataType, LEVELS, Level, Roofline};
pub use gable_metrics::{Aggregate, Catalogue, NormalUnit, Unknown, Value};
pub use gable_model::InstructionSamples;

pub use analyzer::{Analyzer, Settings, Tables};
pub use database::{Export, ExportDatabase};
pub(crate) use lines::Code;
pub use panels::load_catalogue;
pub(crate) use panels::of_raw_counters;
pub use pc_sampling::{add_samples_as_metrics, chosen_samples};
pub(crate) use roofline::write_pdfs;
pub use roofline::{Points, RooflineSettings, roofline, write_roofline_pages};
