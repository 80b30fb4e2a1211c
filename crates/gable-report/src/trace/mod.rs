//! Views of a trace.

mod findings;
mod json;
mod summary;

pub use json::write_json;
pub use summary::summary;
