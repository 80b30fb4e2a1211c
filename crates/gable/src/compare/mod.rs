//! What changed from one run to another: steps, operators, modules, kernels, regions and metric tables.

mod compared;
mod side;

pub use gable_metrics::compare::{ComparedLevels, Comparison, Gate, Level};
pub use gable_report::compare::{
    Candidate, Report, SideBySide, doubts, gate_sentence, page, summary, write_json,
};

pub use compared::{Compared, Limits, Settings};
pub use side::Input;
