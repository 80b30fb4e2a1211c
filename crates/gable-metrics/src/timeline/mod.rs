//! What a trace comes to: time by name, by device and by graph, and what stands out.

mod devices;
mod findings;
mod graphs;
mod named;
mod pooling;
mod process;
mod ranks;
mod region_tree;
mod summary;
mod threads;
pub(crate) mod warnings;

pub use devices::{DeviceSummary, Gap, LaunchBound};
pub use graphs::{GraphSummary, NodeSummary};
pub use named::{Named, Transfers, event_name};
pub use region_tree::{Attribution, Launched, RegionPath};
pub use summary::{Finding, Problem, ProcessSummary, Summary};
pub use threads::ThreadSummary;

#[cfg(test)]
mod tests;
