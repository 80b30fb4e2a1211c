//! The names `rocprof-sys-*`. Their flags and configuration files become variables, and the variables
//! become the settings of a trace.

pub mod attach;
pub mod avail;
mod categories;
pub mod causal;
mod companion;
mod config_file;
mod counters;
pub mod flags;
pub mod instrument;
mod launch;
pub mod omnitrace;
mod presets;
pub mod python;
pub mod rocsys;
pub mod run_and_sample;
mod sampling;
mod settings;
mod variables;
