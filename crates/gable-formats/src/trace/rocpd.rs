//! rocpd, the SQLite database of rocprofv3.
//!
//! Each process has a set of tables whose names end in its UUID. Views without that ending join
//! the sets, and the views that users query are built on those.

mod descriptions;
mod rows;
mod schema;
mod write;

pub(super) use write::RocpdWriter;
