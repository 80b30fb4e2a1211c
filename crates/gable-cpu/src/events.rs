//! The processor's own counts of events, where it gives them. Each sample stands for a fixed number
//! of its event, and is given to the kernel that its thread was in.

use std::time::Duration;

use gable_collect::sampling::Ring;
use gable_wire::Field;
use perf_event_open_sys::bindings as sys;

use crate::enclosure::Moment;

pub const DRAIN_INTERVAL: Duration = Duration::from_millis(10);
/// Room for a thousand samples. Locked memory is scarce, and the stacks need it more.
const RING_BYTES: usize = 32 << 10;

pub struct Event {
    pub column: &'static str,
    kind: u32,
    config: u32,
    /// A prime, so that it falls in step with no loop.
    pub period: u64,
}

pub const CYCLES: usize = 0;
pub const CACHE_MISSES: usize = 1;

#[rustfmt::skip]
pub const EVENTS: [Event; 4] = [
    Event { column: "pmu__cycles", kind: sys::PERF_TYPE_HARDWARE, config: sys::PERF_COUNT_HW_CPU_CYCLES, period: 2_000_003 },
    Event { column: "pmu__cache_misses", kind: sys::PERF_TYPE_HARDWARE, config: sys::PERF_COUNT_HW_CACHE_MISSES, period: 100_003 },
    Event { column: "pmu__branch_misses", kind: sys::PERF_TYPE_HARDWARE, config: sys::PERF_COUNT_HW_BRANCH_MISSES, period: 50_021 },
    Event { column: "pmu__page_faults", kind: sys::PERF_TYPE_SOFTWARE, config: sys::PERF_COUNT_SW_PAGE_FAULTS, period: 61 },
];

/// The samples of each of the [`EVENTS`]; `None` if it could not be had, or not all the time.
pub type Occurrences = [Option<Vec<Moment>>; EVENTS.len()];

/// The events of the calling thread's next child, from its `exec` on.
pub struct Events([Option<(Vec<Ring>, Vec<Moment>)>; EVENTS.len()]);

impl Events {
    pub fn open(processors: &[usize]) -> Self {
        Self(EVENTS.each_ref().map(|event| {
            let rings =
                processors.iter().map(|&cpu| Ring::open(event.attributes(), cpu, RING_BYTES));
            Some((rings.collect::<Result<_, _>>().ok()?, Vec::new()))
        }))
    }

    pub fn drain(&mut self) {
        for event in &mut self.0 {
            let Some((rings, occurrences)) = event else { continue };
            let mut is_whole = true;
            for ring in rings {
                ring.refresh();
                while ring.front_size().is_some() {
                    // Anything else tells of lost or throttled samples.
                    ring.pop(|record| match occurrence(record) {
                        Some(occurrence) => occurrences.push(occurrence),
                        None => is_whole = false,
                    });
                }
            }
            event.take_if(|_| !is_whole);
        }
    }

    /// An event that the processor had no counter free for has no samples at all.
    pub fn finish(mut self) -> Occurrences {
        self.drain();
        self.0.map(|event| event.map(|(_, occurrences)| occurrences).filter(|all| !all.is_empty()))
    }
}

impl Event {
    fn attributes(&self) -> sys::perf_event_attr {
        let mut event = sys::perf_event_attr {
            type_: self.kind,
            size: size_of::<sys::perf_event_attr>() as u32,
            config: self.config.into(),
            sample_type: (sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_TIME).into(),
            clockid: libc::CLOCK_BOOTTIME,
            ..Default::default()
        };
        event.__bindgen_anon_1.sample_period = self.period;
        event.set_use_clockid(1);
        event.set_disabled(1);
        event.set_enable_on_exec(1);
        event.set_inherit(1);
        // Taking turns with other events would leave gaps that nothing tells of.
        event.set_pinned(1);
        event.set_exclude_kernel(1);
        event.set_exclude_hv(1);
        event
    }
}

fn occurrence(mut record: &[u8]) -> Option<Moment> {
    let [kind, _flags_and_size, _process, thread] = <[u32; 4]>::decode(&mut record)?;
    (kind == sys::PERF_RECORD_SAMPLE).then_some(Moment { thread, ns: u64::decode(&mut record)? })
}
