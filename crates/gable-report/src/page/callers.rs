//! In a program without operators, the regions that launch kernels take their place in the chain.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use gable_metrics::timeline::{Launched, OperatorCost, OperatorUse, Operators, Summary};
use gable_model::timeline::{Activity, Event, Ordered};

/// By the names of an innermost region and of a kernel, what ran on a GPU.
#[derive(Default)]
pub(super) struct RegionLaunches(HashMap<String, BTreeMap<Arc<str>, Launched>>);

impl RegionLaunches {
    pub fn see(&mut self, trace: &Ordered, event: &Event) {
        let process = &trace.process;
        let Activity::Kernel(kernel) = &event.activity else { return };
        if trace.census.operators > 0 || process.is_cpu(kernel.placement.agent) {
            return;
        }
        let region = kernel.context.and_then(|context| process.contexts.innermost_region(context));
        let Some(region) = region else { return };
        let kernels = self.0.entry(process.strings[region.name].to_owned()).or_default();
        let all = kernels.entry(process.strings[process.kernel_name(kernel)].into()).or_default();
        all.merge(Launched::of(event, kernel, false));
    }

    /// `None` if the trace has operators of its own.
    pub fn as_operators(&self, summary: &Summary) -> Option<Operators> {
        let uses = summary.regions.iter().filter_map(|region| {
            let cost = OperatorCost {
                calls: region.statistics.calls,
                cpu_ns: region.statistics.total_ns,
                kernels: self.0.get(&region.name)?.clone(),
                ..OperatorCost::default()
            };
            let name = region.name.as_str().into();
            let key = OperatorUse {
                name,
                dims: None,
                types: None,
                module: None,
                source: None,
                is_backward: false,
            };
            Some((key, cost))
        });
        summary
            .operators
            .uses
            .is_empty()
            .then(|| Operators { uses: uses.collect(), ..Operators::default() })
    }
}
