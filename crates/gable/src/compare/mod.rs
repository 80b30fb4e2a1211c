//! What changed from one run to another: kernels, regions and metric tables.

mod compared;
mod side;

pub use gable_metrics::compare::{Comparison, Gate};
pub use gable_report::compare::{
    Candidate, Report, SideBySide, doubts, gate_sentence, summary, write_json,
};

pub use compared::{Compared, Limits, Settings};
pub use side::Input;
