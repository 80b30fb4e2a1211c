//! What passes between the runtime inside a program and the launcher outside it.
//!
//! A raw [`Recording`] is a directory. Each thread of each process appends [`Record`]s to its own
//! stream through a [`StreamWriter`], whose buffer is a shared mapping of the stream's file. A
//! record is therefore safe as soon as it is written, however the process ends. A
//! [`StreamReader`] gives the records back.
//!
//! A new kind of record is one [`record!`] in a module of [`records`].

pub mod causal;
mod clock;
pub mod job;
mod layout;
pub mod patch;
pub mod probes;
mod reader;
mod record;
mod recording;
pub mod records;
pub mod standby;
mod strings;
mod system;
mod writer;

pub use clock::{Clock, Ticks};
pub use layout::ProcessImage;
pub use reader::{Frame, StreamReader};
pub use record::{Field, Record};
pub use recording::{RECORDING_VARIABLE, Recording};
pub use strings::{ByHash, StringId, hash};
pub use system::{BIRTH_TICK_NS, now_ns, process_birth, without_cancellation};
pub use writer::StreamWriter;

/// The version of the files. Adding a kind of record does not change it; changing one does.
pub const VERSION: u32 = 1;
