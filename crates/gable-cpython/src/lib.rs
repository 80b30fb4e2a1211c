//! Reads the call stacks of CPython 3.9 to 3.14 from its memory.
//!
//! The sampler reads another process, and the runtime reads the thread that it runs on. py-spy's
//! crate could serve only the first, and takes its own samples, apart from the native stacks.
//!
//! A program that runs on changes what is being read. So every read may fail, and every list that
//! is followed has a limit.

mod authorship;
mod code;
mod compiled;
mod interpreter;
mod layout;
mod lines;
mod memory;
mod traceback;

pub use authorship::Authorship;
pub use code::{Code, CodeKey};
pub use compiled::{is_compiled_region, is_of_inductor};
pub use interpreter::{Frame, Interpreter, UnknownVersion};
pub use memory::Memory;
pub use traceback::TracebackEntry;
