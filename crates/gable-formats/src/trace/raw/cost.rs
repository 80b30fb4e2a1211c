//! What recording has cost the program's threads, estimated from the number of their events.

use foldhash::HashMap;
use gable_model::timeline::{Activity, Api, Event, RegionKind};
use gable_model::{Warning, WarningCode};

/// About what each costs a current server's core.
const CUDA_CALL_NS: u64 = 900;
const OPERATOR_NS: u64 = 1200;
const CALL_NS: u64 = 90;
const RANGE_NS: u64 = 60;
const PROBE_NS: u64 = 45;
const POLL_NS: u64 = 80;

/// The cost is judged for each thread in each such stretch, since it may lie in one phase.
const STRETCH_NS: u64 = 100_000_000;
/// A stretch is slowed if recording takes one part in this many of it.
const NOTABLE_DIVISOR: u64 = 10;
/// Slowed stretches are worth a warning if they are such a part of the run, or this many.
const MANY_STRETCHES: u64 = 10;

type Stretch = (u32, u64);

#[derive(Default)]
pub(super) struct OwnCost {
    earlier_ns: HashMap<Stretch, u64>,
    /// Events mostly come thread by thread, and in order.
    latest: (Stretch, u64),
}

impl OwnCost {
    #[inline]
    pub fn add(&mut self, event: &Event) {
        let ns = match event.activity {
            Activity::Call(call) if matches!(call.api, Api::CudaRuntime | Api::CudaDriver) => {
                CUDA_CALL_NS
            }
            Activity::Call(_) => CALL_NS,
            Activity::Region(it) if matches!(it.kind, RegionKind::Function | RegionKind::Loop) => {
                PROBE_NS
            }
            Activity::Region(it) if it.kind.origin().is_some() => OPERATOR_NS,
            Activity::Region(_) => RANGE_NS,
            _ => return,
        };
        self.charge(event.thread, event.end_ns, ns);
    }

    /// For polls that share one event.
    pub fn add_polls(&mut self, thread: u32, time_ns: u64, polls: u64) {
        self.charge(thread, time_ns, polls.saturating_mul(POLL_NS).min(STRETCH_NS));
    }

    #[inline]
    fn charge(&mut self, thread: u32, time_ns: u64, ns: u64) {
        let stretch = (thread, time_ns / STRETCH_NS);
        if self.latest.0 != stretch {
            let (earlier, ns) = std::mem::replace(&mut self.latest, (stretch, 0));
            *self.earlier_ns.entry(earlier).or_default() += ns;
        }
        self.latest.1 += ns;
    }

    /// For a process that ran for `duration_ns`.
    pub fn warning(mut self, duration_ns: u64) -> Option<Warning> {
        *self.earlier_ns.entry(self.latest.0).or_default() += self.latest.1;
        let mut slowed = HashMap::<u64, u64>::default();
        for ((_, stretch), ns) in self.earlier_ns {
            if ns > STRETCH_NS / NOTABLE_DIVISOR {
                let most_ns = slowed.entry(stretch).or_default();
                *most_ns = ns.clamp(*most_ns, STRETCH_NS);
            }
        }
        let stretches = slowed.len() as u64;
        let slowed_ns = (stretches * STRETCH_NS).min(duration_ns);
        let is_notable = stretches >= MANY_STRETCHES || slowed_ns > duration_ns / NOTABLE_DIVISOR;
        is_notable.then(|| {
            let message = format!(
                "recording its calls and ranges took an estimated {}% of a thread's time for {:.1} s, \
                 so times there are too long; record fewer kinds of them, or sample it",
                (100 * slowed.values().sum::<u64>() / slowed_ns).min(100),
                slowed_ns as f64 / 1e9
            );
            Warning::of(WarningCode::CostlyRecording, message)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For ten seconds, of which the first `stretches` tenths have so many polls each.
    fn warning(stretches: u64, polls: u64) -> Option<String> {
        let mut cost = OwnCost::default();
        (0..stretches).for_each(|stretch| cost.add_polls(7, stretch * STRETCH_NS, polls));
        cost.warning(100 * STRETCH_NS).map(|warning| warning.message)
    }

    #[test]
    fn a_costly_phase_is_named_and_a_burst_or_a_trickle_is_not() {
        let half = STRETCH_NS / POLL_NS / 2;
        assert!(warning(20, half).unwrap().contains("50% of a thread's time for 2.0 s"));
        assert_eq!([warning(2, half), warning(100, half / 10)], [None, None]);
    }
}
