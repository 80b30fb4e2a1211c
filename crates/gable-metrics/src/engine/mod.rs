//! Evaluates formulas over the dispatches of a recording.
//!
//! [`Binder`] turns formulas into one [`Graph`] in which equal subexpressions are one node. The
//! nodes that vary by dispatch become a [`program::Program`], run over each batch of columns on
//! every core. Its running totals are merged in batch order, and [`scan()`] computes the remaining
//! nodes from them, for all dispatches pooled and for each group.

mod accumulate;
mod bind;
mod graph;
mod program;
mod rows;
mod samples;
mod scan;
mod totals;
mod value;

pub(crate) use bind::Binder;
pub use bind::NormalUnit;
pub use graph::Aggregate;
pub(crate) use graph::{Graph, NodeId};
pub(crate) use rows::RowProgram;
pub(crate) use samples::quantile;
pub(crate) use scan::{Grouping, Request, Role, Scanned, Seen, scan, scan_both};
pub(crate) use totals::Totals;
pub use value::{Unknown, Value};
