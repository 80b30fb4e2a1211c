//! Symbols, source lines and stack unwinding for ELF programs.
//!
//! A [`Binary`] is a program or a library. Its addresses are those of the file, as `objdump` shows
//! them. An [`AddressSpace`] says where a process has loaded each of its [`Modules`], an
//! [`Unwinder`] turns registers and a copy of a stack into [`Location`]s, and a [`Symbolizer`]
//! names those.

mod address_space;
mod binary;
mod contents;
pub mod cubin;
mod debug_files;
mod fortran;
mod frame_table;
mod signatures;
mod symbols;
#[cfg(test)]
mod tests;
mod unwind;

pub use address_space::{AddressSpace, Location, Mapping, Module, ModuleId, Modules};
pub use binary::{Binary, BinaryError};
pub use contents::FileVersion;
pub use signatures::{Signature, signatures};
pub use symbols::{Position, SourceFrame, Symbolizer, exact_name, function_name, is_rust};
pub use unwind::{Ending, Registers, Unwinder};
