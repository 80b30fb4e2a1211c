//! Views of a trace.

mod communication;
pub(crate) mod findings;
pub(crate) mod flame;
mod json;
mod messages;
pub(crate) mod operators;
pub(crate) mod region_tree;
pub(crate) mod sampled;
pub(crate) mod shapes;
pub(crate) mod steps;
pub(crate) mod summary;
pub(crate) mod timeline;

pub use json::write_json;
pub use sampled::hottest;
pub use steps::document as steps;
pub(crate) use steps::part_name;
pub use summary::{overview, summary};
