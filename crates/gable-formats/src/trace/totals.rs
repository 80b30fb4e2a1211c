//! Statistics by section and name: what `--stats` and `--summary` show.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use gable_model::ScanError;
use gable_model::timeline::{Activity, Call, Ordered, RegionTimes, Statistics, StringId};

use super::vocabulary::{Section, event_name};

/// The durations of events, by section and name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Totals(BTreeMap<Section, BTreeMap<String, Statistics>>);

impl Totals {
    /// The totals of one process.
    pub fn of(trace: &Ordered) -> Result<Self, ScanError> {
        let process = &trace.process;
        // Kernel names run to kilobytes, so they are told apart by id.
        let mut by_id = HashMap::<(Section, StringId), Statistics>::default();
        let mut by_text = HashMap::<(Section, &str), Statistics>::default();
        let mut regions = RegionTimes::default();
        trace.for_each(|event| {
            let section = Section::of(event);
            let statistics = match &event.activity {
                Activity::Counter(_) | Activity::GraphLaunch(_) => return,
                Activity::Kernel(kernel) => {
                    let statistics = by_id.entry((section, process.kernel_name(kernel)));
                    return statistics.or_default().add_calls(kernel.calls, event.total_ns());
                }
                Activity::Region(region) => {
                    return regions.add((section, region.name), event, region.kind);
                }
                Activity::Call(Call { name, .. }) => by_id.entry((section, *name)).or_default(),
                other => by_text.entry((section, event_name(process, other))).or_default(),
            };
            statistics.add(event.duration_ns());
        })?;
        let named = by_id.into_iter().chain(regions.finish());
        let named = named.map(|((at, id), sum)| ((at, &process.strings[id]), sum));
        let mut totals = Self::default();
        for ((section, name), statistics) in named.chain(by_text) {
            totals.add(section, name, &statistics);
        }
        Ok(totals)
    }

    /// Counts a region inside one of its own name at each level, as ROCm's tools do.
    pub fn count_every_level(&mut self) {
        for statistics in self.0.values_mut().flat_map(BTreeMap::values_mut) {
            let nested_ns = std::mem::take(&mut statistics.nested_ns);
            statistics.total_ns = statistics.total_ns.saturating_add(nested_ns);
        }
    }

    fn add(&mut self, section: Section, name: &str, statistics: &Statistics) {
        self.0.entry(section).or_default().entry(name.to_owned()).or_default().merge(statistics);
    }

    /// Adds the totals of another process.
    pub fn merge(&mut self, other: &Self) {
        for (section, names) in &other.0 {
            names.iter().for_each(|(name, statistics)| self.add(*section, name, statistics));
        }
    }

    /// The sections that have events, each with the statistics of them all, longest first.
    pub fn sections(&self) -> Vec<(Section, Statistics)> {
        let pooled = |names: &BTreeMap<String, Statistics>| {
            let mut all = Statistics::default();
            names.values().for_each(|statistics| all.merge(statistics));
            all
        };
        longest_first(self.0.iter().map(|(section, names)| (*section, pooled(names))))
    }

    /// The names in a section, longest first.
    pub fn names(&self, section: Section) -> Vec<(&str, Statistics)> {
        let names = self.0.get(&section).into_iter().flatten();
        longest_first(names.map(|(name, statistics)| (name.as_str(), *statistics)))
    }
}

fn longest_first<T>(rows: impl Iterator<Item = (T, Statistics)>) -> Vec<(T, Statistics)> {
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_key(|(_, statistics)| Reverse(statistics.total_ns));
    rows
}
