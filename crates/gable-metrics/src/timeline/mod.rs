//! What a trace comes to: time by name, by device and by graph, and what stands out.

mod breakdown;
mod communication;
mod devices;
mod findings;
mod graphs;
mod lateness;
mod meetings;
mod messages;
mod named;
mod operators;
mod pooling;
mod process;
mod python;
mod ranks;
mod region_tree;
mod shapes;
mod sources;
mod steps;
mod summary;
mod threads;
pub(crate) mod warnings;

pub use breakdown::{Breakdown, NamedTimes, Unit, each_step};
pub use communication::CollectiveKind;
pub use devices::{DeviceSummary, Gap, LaunchBound};
pub use graphs::{GraphSummary, NodeSummary};
pub use lateness::{LateRank, LateStep, Lateness};
pub use messages::{Messages, Traffic};
pub use named::{Named, Transfers, event_name};
pub use operators::{OperatorCost, OperatorGroup, OperatorUse, Operators};
pub use pooling::in_summary_order;
pub use python::{Fetching, PythonThread, PythonWaits};
pub use region_tree::{Attribution, Launched, RegionPath};
pub use shapes::{KernelShape, Shape, ShapeCost, ShapeVerdict, Work, kernel_shapes};
pub use sources::Source;
pub use steps::{Launcher, Loss, Part, Parts, Step, StepBasis, StepKind, Steps};
pub use summary::{Finding, Problem, ProcessSummary, Summary};
pub use threads::ThreadSummary;

#[cfg(test)]
mod tests;
