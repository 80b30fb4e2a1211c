//! The one way to record a program: a [`Session`] on a [`Target`].

mod console;
mod deadline;
mod directory;
mod hooks;
mod machine;
mod run;
mod target;

pub use console::{Console, Output};
pub use directory::RawDirectory;
pub use hooks::Hooks;
pub use machine::{hostname, machine_settings};
pub use run::{Observers, Session, Watch};
pub use target::{Cuda, Ended, SessionError, Startup, Target};
