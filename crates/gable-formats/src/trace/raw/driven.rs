//! A run under ROCm's rocprofv3, which recorded the GPU while gable recorded the CPU. Both use
//! `CLOCK_BOOTTIME`.

use std::sync::Arc;

use foldhash::HashMap;
use gable_model::ScanError;
use gable_model::timeline::{
    Activity, Identity, Ordered, Region, RegionKind, Sorter, Source, StringId,
};

use super::RawProcess;
use crate::trace::rework::Reworked;

/// The directory, inside the recording, that the tool writes to.
pub const TOOL_DIRECTORY: &str = "rocprofv3";
/// A word on the command line of what runs before the program: the tool's script, and the shell
/// that preloads gable's runtime.
pub const WRAPPER_WORD: &str = "gable-preloads-its-runtime";

/// Gives each process what the tool recorded of it. `processes` is not empty.
pub fn join(mut processes: Vec<RawProcess>, driven: Vec<Box<dyn Source>>) -> Vec<Box<dyn Source>> {
    for source in driven {
        let theirs = source.identity();
        let is_same = |at: &RawProcess| {
            at.driven.is_none() && (at.identity.pid == theirs.pid || at.images.is_empty())
        };
        let place = processes.iter().position(is_same).unwrap_or_else(|| {
            processes.push(processes[0].without_events());
            processes.len() - 1
        });
        let process = &mut processes[place];
        if process.images.is_empty() {
            let Identity { pid, parent_pid, command, .. } = theirs.clone();
            process.identity = Identity { pid, parent_pid, command, ..process.identity.clone() };
        }
        process.driven = Some(source);
    }
    let labelled = |process: RawProcess| -> Box<dyn Source> {
        match process.driven {
            Some(_) => Box::new(Reworked { source: Box::new(process), change: label_kernels }),
            None => Box::new(process),
        }
    };
    processes.into_iter().map(labelled).collect()
}

impl RawProcess {
    fn without_events(&self) -> Self {
        Self {
            identity: self.identity.clone(),
            birth: None,
            images: Vec::new(),
            clock: Arc::clone(&self.clock),
            conventions: Arc::clone(&self.conventions),
            driven: None,
            failure: None,
            lost_records: 0,
            warnings: Vec::new(),
            ..*self
        }
    }
}

/// Gives each of Kokkos's kernels the label under which it was launched.
fn label_kernels(trace: Ordered) -> Result<Ordered, ScanError> {
    let mut open = HashMap::<u32, Vec<_>>::default();
    let mut labels = HashMap::default();
    trace.for_each(|event| {
        let open: &mut Vec<(u64, StringId)> = open.entry(event.thread).or_default();
        while open.pop_if(|(end_ns, _)| *end_ns <= event.start_ns).is_some() {}
        match (event.activity, open.last()) {
            (Activity::Region(Region { kind: RegionKind::Kokkos, name }), _) => {
                open.push((event.end_ns, name));
            }
            (Activity::Call(_), Some(&(_, label))) if event.correlation != 0 => {
                labels.insert(event.correlation, label);
            }
            _ => {}
        }
    })?;
    if labels.is_empty() {
        return Ok(trace);
    }
    // A region of Kokkos may also hold kernels that the program launches by itself.
    let process = &trace.process;
    let of_kokkos: Vec<_> =
        process.symbols.iter().map(|at| process.strings[at.name].contains("Kokkos")).collect();
    let mut sorter = Sorter::default();
    trace.try_for_all(|&(mut event)| {
        if let Activity::Kernel(kernel) = &mut event.activity
            && of_kokkos[kernel.symbol.index()]
        {
            kernel.label = kernel.label.or(labels.get(&event.correlation).copied());
        }
        sorter.push(event)
    })?;
    sorter.finish(trace.process)
}

#[cfg(test)]
mod tests {
    use gable_model::timeline::{
        AgentId, Api, Call, Event, Kernel, Loaded, Placement, Process, Symbol,
    };

    use super::*;

    #[test]
    fn only_kokkoss_kernels_take_the_innermost_label() {
        let mut process = Process::default();
        let mut events = Vec::new();
        let event = |start_ns, end_ns, correlation, activity| Event {
            start_ns,
            end_ns,
            thread: 1,
            correlation,
            activity,
        };
        for (name, start_ns, end_ns) in [("step", 0, 50), ("axpy", 10, 20)] {
            let region = Region { kind: RegionKind::Kokkos, name: process.strings.intern(name) };
            events.push(event(start_ns, end_ns, 0, Activity::Region(region)));
        }
        for (name, id) in [("Kokkos::Impl::launch", 12), ("own", 30), ("Kokkos::Impl::late", 60)] {
            let name = process.strings.intern(name);
            let kernel = Kernel {
                context: None,
                calls: 1,
                symbol: process.add_symbol(Symbol::named(name)),
                label: None,
                placement: Placement { agent: AgentId(1), queue: 0, stream: 0, graph: None },
                dispatch: id,
                shape: None,
                shared_bytes: None,
                scratch_bytes: None,
            };
            let call = Call { api: Api::HipRuntime, name, bytes: None };
            events.push(event(id, id + 1, id, Activity::Call(call)));
            events.push(event(id + 100, id + 101, id, Activity::Kernel(kernel)));
        }
        let trace = label_kernels(Loaded { process, events }.ordered().unwrap()).unwrap();
        let mut names = Vec::new();
        let note = |event: &Event| {
            if let Activity::Kernel(kernel) = &event.activity {
                names.push(&trace.process.strings[trace.process.kernel_name(kernel)]);
            }
        };
        trace.for_each(note).unwrap();
        assert_eq!(names, ["axpy", "own", "Kokkos::Impl::late"]);
    }
}
