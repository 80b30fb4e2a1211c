//! What recording every operator and call has added to the steps of a host that launches kernels.
//!
//! The quickest operators do next to nothing, so their time is that of recording them on this host.

use gable_model::timeline::{Activity, Event, Process};

/// An event costs this many times the duration that a tenth of the operators stay below. Steps with
/// and without records gave from 1.9 to 2.7, for two programs on three hosts.
const COST_OF_EVENT: f64 = 2.4;
const QUICKEST: f64 = 0.1;
/// Durations are counted in these steps, and as far as this. Beyond it no operator is trivial.
const BIN_NS: u64 = 50;
const BINS: usize = 60;

#[derive(Default)]
pub(super) struct Overhead {
    /// The start of each step, and how many events it has.
    steps: Vec<(u64, u64)>,
    /// How many of those starts have passed.
    begun: usize,
    operators: u64,
    bins: Vec<u64>,
}

impl Overhead {
    pub fn new(starts_ns: impl Iterator<Item = u64>) -> Self {
        Self {
            steps: starts_ns.map(|ns| (ns, 0)).collect(),
            bins: vec![0; BINS],
            ..Self::default()
        }
    }

    /// Takes the events in order.
    pub fn add(&mut self, process: &Process, event: &Event) {
        match event.activity {
            Activity::Region(region) if region.kind.is_operator() => {
                // XLA has no trivial ones.
                if process.strings[region.name].starts_with("aten::") {
                    self.operators += 1;
                    let bin = self.bins.get_mut((event.duration_ns() / BIN_NS) as usize);
                    bin.into_iter().for_each(|count| *count += 1);
                }
            }
            Activity::Call(_) => {}
            _ => return,
        }
        while self.steps.get(self.begun).is_some_and(|&(start_ns, _)| start_ns <= event.start_ns) {
            self.begun += 1;
        }
        self.steps[..self.begun].last_mut().into_iter().for_each(|(_, events)| *events += 1);
    }

    /// That of each step.
    pub fn ns(&self) -> impl Iterator<Item = u64> {
        let mut below = 0;
        let bin = self.bins.iter().position(|count| {
            below += count;
            below as f64 > QUICKEST * self.operators as f64
        });
        let event_ns = COST_OF_EVENT * (bin.unwrap_or(0) as u64 * BIN_NS) as f64;
        self.steps.iter().map(move |&(_, events)| (event_ns * events as f64) as u64)
    }
}
