//! Time for each executable graph and for each of its nodes.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use foldhash::HashMap;
use gable_model::timeline::{Activity, Event, GraphLaunch, Process, Statistics};

use super::named::event_name;

/// An executable graph.
#[derive(Clone, Debug, PartialEq)]
pub struct GraphSummary {
    /// Its id in its process.
    pub executable: u64,
    /// How many times it was launched.
    pub launches: u64,
    /// The durations of the calls that launched it; none if the trace lacks them.
    pub calls: Statistics,
    /// For each launch, the time from the start of its first work to the end of its last; none if
    /// the trace lacks the work, or does not say which launch it is of.
    pub spans: Statistics,
    /// Its kernels and transfers, by ordinal.
    pub nodes: Vec<NodeSummary>,
}

/// A kernel or transfer of a graph. If an update put another in its place, that has its own.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeSummary {
    /// Its place in each launch.
    pub ordinal: u64,
    /// What it ran.
    pub name: String,
    /// Its durations.
    pub statistics: Statistics,
}

/// The work of one launch.
struct Extent {
    start_ns: u64,
    end_ns: u64,
    /// How many launches its kernels stand for; 0 if it has none.
    weight: u64,
}

#[derive(Default)]
struct Graph<'a> {
    calls: Statistics,
    /// By correlation id.
    extents: HashMap<u64, Extent>,
    nodes: BTreeMap<(u64, &'a str), Statistics>,
}

#[derive(Default)]
pub(super) struct GraphWatch<'a>(BTreeMap<NonZeroU64, Graph<'a>>);

impl<'a> GraphWatch<'a> {
    pub fn add(&mut self, process: &'a Process, event: &Event) {
        if let Activity::GraphLaunch(GraphLaunch { executable: Some(id), .. }) = event.activity {
            self.0.entry(id).or_default().calls.add(event.duration_ns());
        }
        let Some(node) = event.placement().and_then(|placement| placement.graph) else { return };
        let graph = self.0.entry(node.executable).or_default();
        let key = (node.ordinal, event_name(process, event));
        graph.nodes.entry(key).or_default().add_calls(event.weight(), event.total_ns());
        if event.correlation != 0 {
            let new = Extent { start_ns: event.start_ns, end_ns: 0, weight: 0 };
            let extent = graph.extents.entry(event.correlation).or_insert(new);
            extent.end_ns = event.end_ns.max(extent.end_ns);
            if let Activity::Kernel(_) = event.activity {
                extent.weight = event.weight();
            }
        }
    }

    pub fn finish(self) -> Vec<GraphSummary> {
        self.0.into_iter().map(|(id, graph)| graph.finish(id.get())).collect()
    }
}

impl Graph<'_> {
    fn finish(self, executable: u64) -> GraphSummary {
        let mut runs = BTreeMap::<u64, u64>::new();
        self.nodes
            .iter()
            .for_each(|((ordinal, _), of)| *runs.entry(*ordinal).or_default() += of.calls);
        let most_runs = runs.into_values().max().unwrap_or(0);
        let launches = self.calls.calls.max(most_runs);
        // Without traced calls, work has the id of a marker, or one of its own, and not of its launch.
        let mut spans = Statistics::default();
        // A launch between a profile's windows has only its copies.
        let least_weight = u64::from(self.extents.values().all(|extent| extent.weight <= 1));
        for Extent { start_ns, end_ns, weight } in self.extents.into_values() {
            if let weight @ 1.. = weight.max(least_weight) {
                spans.add_calls(weight, (end_ns - start_ns).saturating_mul(weight));
            }
        }
        if !(most_runs..=launches).contains(&spans.calls) {
            spans = Statistics::default();
        }
        let node = |((ordinal, name), statistics): ((u64, &str), _)| NodeSummary {
            ordinal,
            name: name.to_owned(),
            statistics,
        };
        let nodes = self.nodes.into_iter().map(node).collect();
        GraphSummary { executable, launches, calls: self.calls, spans, nodes }
    }
}
