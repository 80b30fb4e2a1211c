//! Notices a counted launch that does not end.

use std::io::Write;
use std::sync::{Mutex, Once, PoisonError};
use std::time::{Duration, Instant};

use gable_wire::records::{ProfileOrder, WaitingKind};

use crate::host::spawn;
use crate::recorder::with_stream;

const CHECK_INTERVAL: Duration = Duration::from_millis(100);
const SIGKILL: i32 = 9;

const ADVICE: &str = "gable: a kernel that is being counted has not ended, and may be waiting for \
    work that counting holds back; if the program hangs, interrupt it, and profile it without -b, \
    --set, --roof-only and --iteration-multiplexing";

unsafe extern "C" {
    safe fn raise(signal: i32) -> i32;
}

/// The kind of the launch that is being counted, and when it must have ended.
static WATCHED: Mutex<Option<(u64, Instant)>> = Mutex::new(None);

fn watched() -> std::sync::MutexGuard<'static, Option<(u64, Instant)>> {
    WATCHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Watches a launch of this kind until [`stop_watching`].
pub(super) fn watch(order: &'static ProfileOrder, kind: u64) {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| drop(spawn(|| check_for_ever(order))));
    *watched() = Some((kind, Instant::now() + Duration::from_millis(order.stall_ms)));
}

pub(super) fn is_watching() -> bool {
    watched().is_some()
}

pub(super) fn stop_watching() {
    *watched() = None;
}

fn check_for_ever(order: &ProfileOrder) {
    loop {
        std::thread::sleep(CHECK_INTERVAL);
        let overdue = watched().take_if(|(_, deadline)| *deadline < Instant::now());
        let Some((kind, _)) = overdue else { continue };
        with_stream(|stream| stream.write(&WaitingKind { kind, has_stalled: true }));
        match order.rotation {
            // The launcher makes this run again, and leaves that kind alone.
            None => drop(raise(SIGKILL)),
            Some(_) => drop(writeln!(std::io::stderr(), "{ADVICE}")),
        }
    }
}
