//! rocpd, the SQLite database of rocprofv3.
//!
//! Each process has a set of tables whose names end in its UUID. Views without that ending join
//! the sets, and the views that users query are built on those.

mod decode;
mod descriptions;
mod found_regions;
mod kernel_extras;
mod origins;
mod pool;
mod query;
mod read;
mod rows;
mod samples;
mod schema;
mod shelf;
mod write;

pub use query::{Database, Query, QueryError};
pub(super) use read::RocpdSource;
pub(super) use schema::{quoted, table_names};
pub(super) use write::RocpdWriter;
