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

#[derive(Default)]
struct Graph<'a> {
    calls: Statistics,
    /// The first start and last end of the work of each launch, by correlation id.
    extents: HashMap<u64, (u64, u64)>,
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
        graph.nodes.entry(key).or_default().add(event.duration_ns());
        if event.correlation != 0 {
            let (_, end_ns) = graph.extents.entry(event.correlation).or_insert((event.start_ns, 0));
            *end_ns = event.end_ns.max(*end_ns);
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
        if (most_runs..=launches).contains(&(self.extents.len() as u64)) {
            self.extents.values().for_each(|(start_ns, end_ns)| spans.add(end_ns - start_ns));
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
