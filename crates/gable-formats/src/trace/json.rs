//! rocprofv3's JSON.

mod decode;
mod read;
mod records;
mod write;

pub(super) use read::JsonFile;
pub(super) use records::{AgentRecord, Extras, SymbolRecord};
pub(super) use write::JsonWriter;

/// The only key at the top of a file.
const ROOT_KEY: &str = "rocprofiler-sdk-tool";
