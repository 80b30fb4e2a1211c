//! Saving a trace as timemory does: call-tree profiles in text and JSON, beside a timeline.

mod files;
mod output;
mod rendezvous;
mod save;

pub use gable_formats::trace::timemory::{Component, Layout, MEMORY_UNITS, TIME_UNITS, Unit};

pub use output::Output;
pub(super) use save::Saver;
