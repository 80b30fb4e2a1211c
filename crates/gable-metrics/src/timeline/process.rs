//! The summary of one process, from its events in time order.

use std::collections::BTreeMap;
use std::panic::resume_unwind;

use foldhash::HashMap;
use gable_model::timeline::{
    Activity, AgentId, HostMemory, Ordered, RegionTimes, Sampled, Statistics, StringId, WaitWatch,
};
use gable_model::{ScanError, Warning, WarningKind};

use super::communication::{CommunicationWatch, Meetings};
use super::devices::{DeviceWatch, explain_gaps, is_own_call, recording_switches};
use super::graphs::GraphWatch;
use super::messages::MessageWatch;
use super::named::{Named, Transfers};
use super::operators::OperatorWatch;
use super::region_tree::RegionWatch;
use super::sources::Doings;
use super::steps::{Loss, Steps};
use super::summary::{ProcessSummary, Summary};
use super::threads::ThreadWatch;
use super::{findings, python, steps};

type FoundSteps = Result<Option<(Steps, Vec<Loss>)>, ScanError>;

pub(super) fn summarise(trace: &Ordered) -> Result<(Summary, Meetings), ScanError> {
    let switches = recording_switches(trace)?;
    let doings = Doings::of(&trace.process);
    let find = |is_python| steps::find(trace, (&doings, is_python), &switches);
    std::thread::scope(|scope| {
        // With operators the steps will be wanted, and their passes need not wait for the others.
        let early = (trace.census.operators > 0).then(|| scope.spawn(|| find(true)));
        summarise_with(trace, &switches, &doings, |is_python| match early {
            Some(thread) => thread.join().unwrap_or_else(|panic| resume_unwind(panic)),
            None => find(is_python),
        })
    })
}

fn summarise_with(
    trace: &Ordered,
    all_switches: &[(u64, bool)],
    doings: &Doings,
    find_steps: impl FnOnce(bool) -> FoundSteps,
) -> Result<(Summary, Meetings), ScanError> {
    let process = &trace.process;
    let mut summary = Summary::default();
    let mut kernels = HashMap::<StringId, Statistics>::default();
    let mut calls = HashMap::<StringId, Statistics>::default();
    let mut regions = RegionTimes::default();
    let mut devices = BTreeMap::<AgentId, DeviceWatch>::new();
    let mut graphs = GraphWatch::default();
    let mut pageable = Transfers::default();
    let mut region_tree = RegionWatch::new(trace);
    let mut call_bytes = HashMap::<StringId, u64>::default();
    let mut waits = WaitWatch::default();
    let mut threads = ThreadWatch::default();
    let mut blocks = findings::BlockWatch::default();
    let mut operators = OperatorWatch::new(trace);
    let mut communication = CommunicationWatch::default();
    let mut messages = MessageWatch::default();
    let mut switches = all_switches.iter().copied().peekable();
    let mut switch_until = |time_ns, devices: &mut BTreeMap<_, DeviceWatch>| {
        while let Some((at_ns, is_on)) = switches.next_if(|&(at_ns, _)| at_ns <= time_ns) {
            devices.values_mut().for_each(|device| device.switch(at_ns, is_on));
        }
    };
    trace.for_each(|event| {
        switch_until(event.start_ns, &mut devices);
        let duration_ns = event.duration_ns();
        let mut is_on_cpu = false;
        match &event.activity {
            Activity::Kernel(kernel) => {
                let statistics = kernels.entry(process.kernel_name(kernel)).or_default();
                statistics.add_calls(kernel.calls, event.total_ns());
                is_on_cpu = process.is_cpu(kernel.placement.agent);
                region_tree.add_kernel(event, kernel, is_on_cpu);
                operators.add_kernel(event, is_on_cpu);
            }
            Activity::Call(call) => {
                calls.entry(call.name).or_default().add(duration_ns);
                if is_own_call(process, event) {
                    devices.values_mut().for_each(|device| device.hold(event));
                }
                if let Some(bytes) = call.bytes {
                    messages.add(event);
                    let total = call_bytes.entry(call.name).or_default();
                    *total = total.saturating_add(bytes);
                }
            }
            Activity::Region(region) if region.kind.is_operator() => {
                operators.add_operator(event, *region)
            }
            Activity::Region(region) => regions.add(region.name, event, region.kind),
            Activity::Transfer(transfer) => {
                is_on_cpu = process.is_cpu(transfer.placement.agent);
                let mut one = Transfers { bytes: transfer.bytes, ..Transfers::default() };
                one.statistics.add(duration_ns);
                summary.transfers.entry(transfer.direction).or_default().merge(&one);
                if transfer.host_memory == Some(HostMemory::Pageable) {
                    pageable.merge(&one);
                }
            }
            Activity::Allocation(_) => summary.allocations += 1,
            _ => {}
        }
        region_tree.add(event);
        threads.add(process, event, waits.add(process, event));
        blocks.add(process, event);
        graphs.add(process, event);
        let communicates = communication.add(trace, event);
        // Between its kernels a CPU runs the rest of the program: it is not idle.
        if let Some(placement) = event.placement().filter(|_| !is_on_cpu) {
            devices.entry(placement.agent).or_default().add(process, event, communicates);
        }
    })?;
    switch_until(u64::MAX, &mut devices);
    let mut regions = regions.finish();
    for total in &process.totals {
        regions.entry(total.name).or_default().merge(&total.statistics);
        region_tree.add_total(total);
    }
    let rows = |by_id: HashMap<StringId, Statistics>| {
        let named =
            |(id, statistics)| Named { name: String::from(&process.strings[id]), statistics };
        by_id.into_iter().map(named).collect()
    };
    summary.kernels = rows(kernels);
    summary.calls = rows(calls);
    summary.regions = rows(regions);
    let mut devices: Vec<_> =
        devices.into_iter().map(|(id, watch)| watch.finish(process.agent_title(id))).collect();
    explain_gaps(trace, &mut devices)?;
    let whole_run = process.start_ns.zip(process.end_ns).filter(|_| !process.totals.is_empty());
    let (start_ns, end_ns) = whole_run.or(trace.census.extent_ns).unwrap_or_default();
    let graphs = graphs.finish();
    let attributed: u64 = graphs.iter().map(|graph| graph.launches).sum();
    let (threads, barriers) = threads.finish(process);
    let (python_threads, fetching) = python::summarise(trace, doings)?;
    let is_python = trace.census.operators > 0 || doings.has_python() && !devices.is_empty();
    let has_steps = steps::may_have(is_python, !devices.is_empty(), &summary.regions);
    let found = has_steps.then(|| find_steps(is_python));
    let (steps, losses) = found.transpose()?.flatten().unzip();
    let whole = ProcessSummary {
        identity: process.identity.clone(),
        start_ns,
        duration_ns: end_ns - start_ns,
        events: trace.census.events - trace.census.counters,
        kernel_ns: summary
            .kernels
            .iter()
            .map(|at| at.statistics.total_ns)
            .reduce(u64::saturating_add)
            .filter(|&ns| ns > 0),
        mpi: waits.finish((start_ns, end_ns)),
        threads,
        python_threads,
        steps: steps.map(Box::new),
        failure: process.failure.clone(),
        devices,
        graphs,
    };
    summary.warnings.clone_from(&process.warnings);
    if trace.census.counters == 0 && !process.was_serialised {
        summary.findings = findings::find(&whole, &summary.calls, &blocks, pageable, barriers);
        if let Some((steps, losses)) = whole.steps.as_ref().zip(losses).filter(|_| is_python) {
            findings::prefer_losses(&mut summary.findings, losses, steps.steady() as u64);
        }
    } else {
        let message = "the run collected counters, which holds the GPU up between kernels; its idle \
                       time is not the program's, so no findings are given for it";
        summary.warnings.push(Warning::new(WarningKind::MissingData, message));
    }
    let (collectives, mut meetings) = communication.finish(process);
    // Each rank has windows of its own, so what they recorded cannot be paired.
    meetings.retain(|_, _| all_switches.is_empty());
    let summary = Summary {
        processes: vec![whole],
        collectives,
        messages: messages.finish(process),
        operators: operators.finish(!all_switches.is_empty()),
        fetching,
        attribution: region_tree.attribution,
        region_tree: region_tree.finish(),
        call_bytes: call_bytes
            .into_iter()
            .map(|(id, bytes)| (process.strings[id].into(), bytes))
            .collect(),
        sampled: Sampled::of(trace)?.of_the_program(),
        graph_launches: trace.census.graph_launches.max(attributed),
        lost_records: process.lost_records,
        ..summary
    };
    Ok((summary, meetings))
}
