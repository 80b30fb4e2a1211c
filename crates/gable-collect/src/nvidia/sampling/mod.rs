//! Counters that the launcher samples while the program runs, and their share for each kernel.

mod alignment;
mod attribution;
mod classes;
mod regression;
mod signals;
mod station;
mod window;

pub(super) use attribution::attribute;
pub(super) use classes::Transfer;
pub(super) use station::Station;
pub(super) use window::cut_to_recorded;
