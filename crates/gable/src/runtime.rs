//! The library that gable loads into programs, for those who install it or link against it.

pub use gable_collect::runtime::LIBRARY;
pub use gable_collect::trace::{PYTHON_PACKAGE, ROCTX_HEADER, USER_HEADERS};
pub use gable_wire::records::regions::{COMPANION_FLAG, LIBRARY_NAMES};
