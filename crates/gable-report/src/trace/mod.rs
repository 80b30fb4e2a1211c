//! Views of a trace.

mod findings;
mod json;
mod page;
mod summary;
mod tracks;

pub use json::write_json;
pub use page::page;
pub use summary::summary;
pub use tracks::Tracks;
