//! What the timeline tells of an event.

use std::sync::Arc;

use gable_metrics::timeline::Source;
use gable_model::timeline::{
    Activity, Event, GraphNode, Ordered, Origin, Process, Region, Shape, SourceLine,
};

use crate::numbers::{counted, scaled};
use crate::{Link, OperatorKey};

/// What is shown of an event besides its name and times.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Facts {
    shape: Option<Shape>,
    bytes: Option<u64>,
    node: Option<GraphNode>,
    launch: Option<GraphFacts>,
    /// How many runs of a kernel it stands for, if several.
    calls: Option<u64>,
    is_example: bool,
    is_kernel: bool,
    /// The operator that it is, or that launched it.
    operator: Option<Region>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct GraphFacts {
    executable: u64,
    kernels: u64,
}

impl Facts {
    pub fn of(trace: &Ordered, event: &Event) -> Self {
        let node = event.placement().and_then(|placement| placement.graph);
        let mut facts = Self { node, operator: trace.operator_of(event), ..Self::default() };
        match event.activity {
            Activity::Kernel(kernel) => {
                facts.is_kernel = true;
                facts.shape = kernel.shape;
                facts.is_example = kernel.is_example;
                facts.calls = Some(kernel.calls).filter(|&calls| calls > 1);
            }
            Activity::Region(region) if region.kind.is_operator() => facts.operator = Some(region),
            Activity::Transfer(transfer) => facts.bytes = transfer.bytes,
            Activity::Call(call) => facts.bytes = call.bytes,
            Activity::Allocation(allocation) => facts.bytes = allocation.bytes,
            Activity::GraphLaunch(launch) => {
                let kernels = launch.kernels;
                facts.launch =
                    launch.executable.map(|id| GraphFacts { executable: id.get(), kernels });
            }
            _ => {}
        }
        facts
    }

    /// What an event of this name leads to.
    pub fn links(self, process: &Process, name: &str) -> Vec<Link> {
        let text = |id| Arc::from(&process.strings[id]);
        let mut links = Vec::new();
        if let Some((operator, origin)) = self.operator.and_then(|it| Some((it, it.kind.origin()?)))
        {
            let Origin { source, dims, types, .. } = process.origins[origin];
            links.extend(source.map(|SourceLine { file, line, function }| {
                Link::Line(Source { file: text(file), line, function: text(function) })
            }));
            let name = text(operator.name);
            links.push(Link::Operator(OperatorKey {
                name,
                dims: dims.map(text),
                types: types.map(text),
            }));
        }
        links.extend(self.is_kernel.then(|| Link::Named(name.to_owned())));
        links
    }

    pub fn text(self) -> String {
        let parts = [
            self.shape.map(|Shape { grid: [x, y, z], workgroup: [a, b, c] }| {
                format!("{x}×{y}×{z} work-items in groups of {a}×{b}×{c}")
            }),
            self.calls.map(|calls| match self.is_example {
                true => format!("stands for {calls} launches"),
                false => format!("{calls} calls, drawn end to end"),
            }),
            self.bytes.map(|bytes| scaled(bytes as f64, "B")),
            self.node.map(|node| format!("graph {}, node {}", node.executable, node.ordinal)),
            self.launch.map(|GraphFacts { executable, kernels }| {
                format!("graph {executable}, {}", counted(kernels as usize, "kernel", "kernels"))
            }),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    }
}
