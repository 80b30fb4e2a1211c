//! The ids of the arrows from calls to the device work that they launched.

use std::ops::Range;

use gable_model::ScanError;
use gable_model::timeline::{Activity, Census, Event, Ordered};

/// Each piece of device work has an arrow of its own, so a graph launch fans out to all of its.
pub(super) struct Flows {
    first_id: u64,
    /// The correlation id of each piece of work, sorted. An arrow's id is its place here.
    correlations: Vec<u64>,
    /// At the first place of each correlation id: how many of its arrows have begun and not ended.
    in_flight: Vec<u32>,
    census: Census,
}

impl Flows {
    /// Takes the ids that `trace` needs from `next_id`.
    pub fn new(trace: &Ordered, next_id: &mut u64) -> Result<Self, ScanError> {
        let census = trace.census;
        let mut correlations = Vec::new();
        if census.kernels + census.transfers > 0 {
            trace.for_each(|event| {
                if event.placement().is_some() && event.correlation != 0 {
                    correlations.push(event.correlation);
                }
            })?;
        }
        correlations.sort_unstable();
        let first_id = *next_id;
        *next_id += correlations.len() as u64;
        Ok(Self { first_id, in_flight: vec![0; correlations.len()], correlations, census })
    }

    /// The arrows that begin at `event`: at the outermost call or, in a trace without calls, at
    /// the graph launch or the range that the work has the id of.
    pub fn beginning_at(&mut self, event: &Event) -> Range<u64> {
        let launches = match event.activity {
            Activity::Call(_) => true,
            Activity::GraphLaunch(_) | Activity::Region(_) => self.census.calls == 0,
            _ => false,
        };
        let first = if launches { self.first_place(event) } else { None };
        let Some(first) = first.filter(|&first| self.in_flight[first] == 0) else { return 0..0 };
        let same = self.correlations[first..].iter().take_while(|&&id| id == event.correlation);
        self.in_flight[first] = same.count() as u32;
        let id = self.first_id + first as u64;
        id..id + u64::from(self.in_flight[first])
    }

    /// The arrow that ends at `event`.
    pub fn ending_at(&mut self, event: &Event) -> Option<u64> {
        let first = event.placement().and_then(|_| self.first_place(event))?;
        self.in_flight[first] = self.in_flight[first].checked_sub(1)?;
        Some(self.first_id + first as u64 + u64::from(self.in_flight[first]))
    }

    fn first_place(&self, event: &Event) -> Option<usize> {
        let first = self.correlations.partition_point(|&id| id < event.correlation);
        (self.correlations.get(first) == Some(&event.correlation)).then_some(first)
    }
}
