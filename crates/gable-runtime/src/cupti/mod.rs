//! The runtime inside a CUDA program. The driver loads it because `CUDA_INJECTION64_PATH` names it.

mod budget;
mod choice;
mod code;
mod counters;
mod durations;
mod failure;
mod fine_window;
mod graphs;
mod instruction_counts;
mod isolation;
mod launcher;
mod launches;
mod pc_sampling;
mod pc_turns;
mod rotation;
mod second_client;
pub(crate) mod session;
mod stall;
mod steering;
mod timeline;
mod timing;
pub(crate) mod tracer;
mod untimed;
mod windows;
