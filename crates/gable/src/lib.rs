//! gable as a library: record a program, open a recording, and get its kernels, verdicts and timeline.
//!
//! The `gable` command is built on this and nothing else. The library prints nothing, and tells what
//! it is doing to a [`Progress`].
//!
//! # Reading
//!
//! A [`Recording`] is a profile, a trace, or the files of a ROCm tool.
//!
//! ```
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
//! let recording = gable::Recording::open("examples/h100")?;
//! for kernel in recording.verdicts()? {
//!     println!("{}: {}", kernel.name, kernel.title());
//! }
//! let summary = recording.timeline()?.summary()?;
//! assert_eq!(summary.kernels.len(), recording.kernels()?.kernels.len());
//! # Ok::<(), gable::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Choose kernels and compute metric tables | [`Recording::analyzer`] and [`analysis`] |
//! | Walk events, or summarise them | [`Recording::timeline`] and [`timeline`] |
//! | Write one page of HTML with all of it | [`page::Page`] |
//! | Run SQL | [`query::Database`] |
//! | Write Perfetto, Parquet and other files | [`convert()`] |
//! | Compare runs | [`compare::Compared`] |
//!
//! # Recording
//!
//! [`profile()`], [`trace()`], [`sample()`] and [`instrument()`] each run a [`Program`], with settings
//! whose defaults are those of the command of that name. They return when the program has ended.
//!
//! ```
//! use gable::{Progress, Update};
//!
//! # let scratch = tempfile::tempdir()?;
//! # let directory = scratch.path().join("run");
//! let progress = Progress::new(|update| {
//!     if let Update::Warning(warning) = update {
//!         eprintln!("{warning}");
//!     }
//! });
//! let settings = gable::trace::Settings { directory: Some(directory), ..Default::default() };
//! let traced = gable::sample(&gable::program(["sleep", "0.1"])?, &settings, &progress)?;
//! assert!(traced.outcome.status.success());
//! assert_eq!(traced.open()?.timeline()?.summary()?.processes.len(), 1);
//! # Ok::<(), gable::Error>(())
//! ```

pub mod analysis;
pub mod causal;
pub mod compare;
pub mod convert;
pub mod doctor;
pub mod document;
mod error;
pub mod files;
pub mod instrument;
pub mod job;
pub mod page;
pub mod profile;
mod progress;
pub mod query;
mod recording;
pub mod runtime;
pub mod sampling;
pub mod timeline;
pub mod trace;
mod worker;

pub use gable_collect::launch::{Outcome, Program};
pub use gable_model::{
    Colon, Device, KernelPattern, LaunchFilter, Ranges, Vendor, Warning, WarningKind, no_such,
};

pub use convert::convert;
pub use error::{Error, InvalidSettings, ProgramFailed, Result};
pub use instrument::record as instrument;
pub use profile::record as profile;
pub use progress::{Progress, Update};
pub use recording::{Counters, KernelTable, KernelVerdict, OpenOptions, Recording};
pub use trace::{record as trace, sample};
pub use worker::run_if_worker;

/// Finds a program as a shell would. The words after the first are its arguments.
pub fn program(words: impl IntoIterator<Item = impl Into<std::ffi::OsString>>) -> Result<Program> {
    Ok(Program::find(&Vec::from_iter(words.into_iter().map(Into::into)))?)
}
