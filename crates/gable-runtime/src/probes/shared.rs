//! What the threads of a process share.

use std::ffi::c_uint;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;

use gable_wire::Recording;

pub struct Shared {
    pub recording: &'static Recording,
    pub keeps_totals: bool,
    pub event_ticks: f64,
    pub thread_key: Option<c_uint>,
}

pub static SHARED: OnceLock<Shared> = OnceLock::new();
/// No probe of this process has this number or a higher one.
pub static PROBES: AtomicU32 = AtomicU32::new(0);
