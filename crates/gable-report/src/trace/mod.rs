//! Views of a trace.

mod communication;
mod findings;
mod flame;
mod json;
mod messages;
mod operators;
mod page;
mod region_tree;
mod sampled;
mod shapes;
mod steps;
mod summary;
mod tracks;

pub use json::write_json;
pub use page::page;
pub use steps::document as steps;
pub(crate) use steps::part_name;
pub use summary::{overview, summary};
pub use tracks::Tracks;
