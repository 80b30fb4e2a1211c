//! The times of the program's calls, from callbacks.
//!
//! CUPTI's own records of calls cost less. But once they have been on it intercepts every call for
//! good, which slows a training step by a fifth. A callback that is off costs nothing.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use crate::layout::{self, CallbackData};
use crate::{Cupti, Error, Result, gate};

/// A call that has ended. Those that CUDA makes inside it are left out.
#[expect(missing_docs)]
pub struct TimedCall {
    pub function: &'static str,
    pub is_of_driver: bool,
    pub correlation: u32,
    pub start_ns: u64,
    pub end_ns: u64,
}

struct Function {
    name: &'static str,
    is_timed: AtomicBool,
}

struct Timer {
    /// Of the driver and of the runtime, by callback id less one.
    functions: [Vec<Function>; 2],
    now_ns: fn() -> u64,
    receive: fn(TimedCall),
}

const DOMAINS: [u32; 2] = [layout::CUPTI_CB_DOMAIN_DRIVER_API, layout::CUPTI_CB_DOMAIN_RUNTIME_API];

static TIMER: OnceLock<Timer> = OnceLock::new();
/// How often callbacks have been turned off. The end of a call that was under way may never be told.
static SWITCHES: AtomicU32 = AtomicU32::new(0);

/// The outermost call of a thread.
#[derive(Clone, Copy)]
struct Open {
    callback: (u32, u32),
    correlation: u32,
    start_ns: u64,
    switches: u32,
}

thread_local! {
    static OPEN: Cell<Option<Open>> = const { Cell::new(None) };
}

impl Cupti {
    /// Has `receive` told of the calls that [`Self::switch_timed_calls`] chooses.
    pub fn time_calls(&self, now_ns: fn() -> u64, receive: fn(TimedCall)) {
        let list = |domain| {
            let names = (1..).map_while(|id| self.function_name_of(domain, id));
            names.map(|name| Function { name, is_timed: AtomicBool::new(false) }).collect()
        };
        TIMER.get_or_init(|| Timer { functions: DOMAINS.map(list), now_ns, receive });
    }

    /// Times the `chosen` functions from now on, and no others.
    pub fn switch_timed_calls(&self, chosen: impl Fn(&str) -> bool) -> Result<()> {
        let timer = TIMER.get().ok_or_else(|| Error::other("calls are not timed"))?;
        SWITCHES.fetch_add(1, Relaxed);
        for (domain, functions) in DOMAINS.into_iter().zip(&timer.functions) {
            for (id, function) in (1..).zip(functions) {
                let on = chosen(function.name);
                if function.is_timed.swap(on, Relaxed) != on {
                    // CUPTI refuses the ids that are no functions.
                    let _ = self.switch_callback(domain, id, on);
                }
            }
        }
        gate::forget_calls();
        Ok(())
    }
}

/// Whether this callback of the driver is on for timing.
pub(crate) fn is_timed(id: u32) -> bool {
    let function =
        TIMER.get().and_then(|timer| timer.functions[0].get((id as usize).wrapping_sub(1)));
    function.is_some_and(|function| function.is_timed.load(Relaxed))
}

/// Takes the beginning or the end of a call.
pub(crate) fn note(domain: u32, id: u32, data: &CallbackData) -> Option<()> {
    let timer = TIMER.get()?;
    let place = DOMAINS.iter().position(|&it| it == domain)?;
    let function = timer.functions[place].get((id as usize).wrapping_sub(1))?;
    let correlation = data.correlationId;
    if data.callbackSite == layout::CUPTI_API_ENTER {
        let switches = SWITCHES.load(Relaxed);
        let is_around = |open: Open| open.switches == switches || open.correlation == correlation;
        if function.is_timed.load(Relaxed) && !OPEN.get().is_some_and(is_around) {
            let start_ns = (timer.now_ns)();
            OPEN.set(Some(Open { callback: (domain, id), correlation, start_ns, switches }));
        }
    } else {
        let is_this =
            |open: &Open| (open.callback, open.correlation) == ((domain, id), correlation);
        let Open { start_ns, .. } = OPEN.get().filter(is_this)?;
        OPEN.set(None);
        (timer.receive)(TimedCall {
            function: function.name,
            is_of_driver: domain == layout::CUPTI_CB_DOMAIN_DRIVER_API,
            correlation,
            start_ns,
            end_ns: (timer.now_ns)(),
        });
    }
    Some(())
}
