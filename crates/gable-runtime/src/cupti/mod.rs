//! The runtime inside a CUDA program. The driver loads it because `CUDA_INJECTION64_PATH` names it.

mod choice;
mod counters;
mod failure;
mod launches;
mod rotation;
mod second_client;
mod session;
mod timeline;
pub(crate) mod tracer;
