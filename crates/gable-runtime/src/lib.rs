//! The library that gable loads into the program it records.
//!
//! It does as little as it can: it appends records to the calling thread's stream, and leaves
//! naming, sorting and converting to the launcher. Without the launcher's environment variable it
//! records nothing. Every function that the host calls runs inside [`host::guard`].
#![allow(unsafe_code)]

mod adoption;
mod causal;
#[cfg_attr(not(target_arch = "x86_64"), path = "counting/absent.rs")]
mod counting;
pub mod cupti;
mod exit;
mod heap;
#[cfg(target_arch = "x86_64")]
mod helper;
pub mod host;
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "patching uses the rest"))]
mod loader;
mod markers;
mod mpi_state;
#[cfg(target_arch = "x86_64")]
mod patching;
mod pause;
mod perf_events;
#[cfg(target_arch = "x86_64")]
mod probes;
pub mod recorder;
mod regions;
mod scope;
#[cfg_attr(not(target_arch = "x86_64"), path = "torch/absent.rs")]
mod torch;
#[cfg(target_arch = "x86_64")]
mod vector_registers;
