//! What gable knows about a run, whichever vendor or file it came from.
//!
//! Readers and collectors produce these types; metrics and reports consume them.

mod batch;
pub mod code;
pub mod column;
mod csv_row;
mod device;
pub mod job;
mod launch;
pub mod libraries;
mod nearest;
mod pc_samples;
mod pytorch;
mod selection;
pub mod spreadsheet;
pub mod stalls;
mod symbol;
pub mod timeline;
mod warning;
mod workload;

pub use batch::{Batch, Dispatch};
pub use csv_row::CsvRow;
pub use device::{Ceilings, Device, Vendor};
pub use launch::LaunchId;
pub use nearest::no_such;
pub use pc_samples::{InstructionSamples, PcSample, PcSamples};
pub use pytorch::{element_bytes, module_pattern};
pub use selection::{Colon, KernelPattern, LaunchFilter, Ranges};
pub use symbol::{
    cpp_name, demangled, is_communication, short_name, with_template_depth, without_descriptor,
    without_namespaces, without_signature,
};
pub use warning::{Likeness, Warning, WarningCode, WarningKind};
pub use workload::{
    BatchVisitor, DispatchSource, MOST_TIME, Places, ScanError, WITHOUT_LINES, Workload,
};
