//! What can be collected on this machine, and how to enable the rest.

mod check;
mod machine;
mod self_test;

pub use check::{Check, Listener, State};
pub use machine::check_machine;
pub use self_test::self_test;
