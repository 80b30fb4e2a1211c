//! The summary of a trace as JSON, for scripts. Fields may be added, but none is taken away.

use std::io::{self, Write};

use gable_metrics::timeline::{
    DeviceSummary, GraphSummary, Named, Problem, ProcessSummary, PythonThread, Summary,
    ThreadSummary,
};
use gable_model::Warning;
use gable_model::timeline::Statistics;
use serde::Serialize;
use serde_json::{Value, json};

use super::findings::describe;
use super::operators::{self, source_json};
use super::{sampled, steps};

#[derive(Serialize)]
struct Durations<'a> {
    name: &'a str,
    calls: Option<u64>,
    total_ns: u64,
    mean_ns: Option<f64>,
    min_ns: Option<u64>,
    max_ns: Option<u64>,
    stddev_ns: Option<f64>,
}

impl<'a> Durations<'a> {
    fn new(name: &'a str, statistics: &Statistics) -> Self {
        let exact = Some(statistics).filter(|statistics| !statistics.has_pooled);
        let counted = Some(statistics).filter(|statistics| !statistics.has_uncounted);
        Self {
            name,
            calls: counted.map(|counted| counted.calls),
            total_ns: statistics.total_ns,
            mean_ns: counted.map(Statistics::mean_ns),
            min_ns: exact.map(|exact| exact.min_ns),
            max_ns: exact.map(|exact| exact.max_ns),
            stddev_ns: exact.map(Statistics::deviation_ns),
        }
    }

    fn list(rows: &'a [Named]) -> Vec<Self> {
        rows.iter().map(|row| Self::new(&row.name, &row.statistics)).collect()
    }

    fn with(self, key: &str, value: impl Into<Value>) -> Value {
        let mut object = json!(self);
        object[key] = value.into();
        object
    }
}

#[derive(Serialize)]
struct Report<'a> {
    warnings: &'a [Warning],
    lost_records: u64,
    graph_launches: u64,
    findings: Vec<Value>,
    job: Option<Value>,
    steps: Vec<Value>,
    operators: Vec<Value>,
    operator_roofline: Value,
    kernels: Vec<Durations<'a>>,
    collectives: Vec<Value>,
    messages: Vec<Value>,
    copies: Vec<Value>,
    api_calls: Vec<Value>,
    regions: Vec<Durations<'a>>,
    region_tree: Vec<Value>,
    kernels_without_context: u64,
    hot_functions: Vec<Value>,
    sampling: Value,
    processes: Vec<Value>,
}

/// Writes all of a summary.
pub fn write_json(out: &mut dyn Write, summary: &Summary) -> io::Result<()> {
    let findings = summary.findings.iter().map(|finding| {
        let described = describe(summary, finding);
        let loss = if let Problem::InSteps(loss) = &finding.problem { Some(loss) } else { None };
        json!({
            "kind": described.kind,
            "process": finding.process,
            "cost_ns": finding.cost_ns,
            "message": described.text,
            "source": loss.and_then(|loss| loss.source.as_ref()).map(source_json),
            "step_gain_ns": loss.map(|loss| loss.gain_ns),
            "slow_in": loss.and_then(|loss| loss.slow_in.as_ref()).map(|(it, _)| source_json(it)),
        })
    });
    let copies = summary.transfers.iter().map(|(direction, transfers)| {
        Durations::new(direction.name(), &transfers.statistics).with("bytes", transfers.bytes)
    });
    let calls = summary.calls.iter().map(|Named { name, statistics }| {
        Durations::new(name, statistics).with("bytes", summary.call_bytes.get(name).copied())
    });
    let report = Report {
        warnings: &summary.warnings,
        lost_records: summary.lost_records,
        graph_launches: summary.graph_launches,
        findings: findings.collect(),
        job: summary.job.as_ref().map(crate::job::json),
        steps: steps::json(summary),
        operators: operators::json(&summary.operators),
        operator_roofline: super::shapes::json(summary),
        kernels: Durations::list(&summary.kernels),
        collectives: super::communication::json(summary),
        messages: super::messages::json(summary),
        copies: copies.collect(),
        api_calls: calls.collect(),
        region_tree: super::region_tree::json(summary),
        kernels_without_context: summary.attribution.unknown_kernels,
        regions: Durations::list(&summary.regions),
        hot_functions: sampled::hot_functions_json(&summary.sampled),
        sampling: sampled::totals_json(&summary.sampled),
        processes: summary.processes.iter().map(process).collect(),
    };
    serde_json::to_writer_pretty(&mut *out, &report)?;
    writeln!(out)
}

fn process(process: &ProcessSummary) -> Value {
    let identity = &process.identity;
    json!({
        "pid": Some(identity.pid).filter(|&pid| pid != 0),
        "rank": identity.rank,
        "hostname": Some(&identity.hostname).filter(|name| !name.is_empty()),
        "command": identity.command,
        "start_ns": process.start_ns,
        "duration_ns": process.duration_ns,
        "events": process.events,
        "failure": process.failure,
        "threads": process.threads.iter().map(thread).collect::<Value>(),
        "python_threads": process.python_threads.iter().map(python_thread).collect::<Value>(),
        "typical_step": process.steps.as_deref().map(steps::typical_json),
        "gpus": process.devices.iter().map(device).collect::<Value>(),
        "graphs": process.graphs.iter().map(graph).collect::<Value>(),
    })
}

fn thread(thread: &ThreadSummary) -> Value {
    json!({
        "tid": thread.tid,
        "duration_ns": thread.duration_ns,
        "work_ns": thread.work_ns(),
        "mpi_waiting_ns": thread.mpi_ns,
        "barrier_waiting_ns": thread.barrier_ns,
    })
}

fn python_thread(thread: &PythonThread) -> Value {
    json!({
        "tid": thread.tid,
        "running_ns": thread.running_ns,
        "gpu_waiting_ns": thread.gpu_ns,
        "gil_waiting_ns": thread.waits.map(|waits| waits.gil_ns),
        "queue_waiting_ns": thread.waits.map(|waits| waits.queue_ns),
        "other_waiting_ns": thread.waits.map(|waits| waits.other_ns),
    })
}

fn device(device: &DeviceSummary) -> Value {
    let gaps = device.longest_gaps.iter().map(|gap| {
        json!({"start_ns": gap.start_ns, "duration_ns": gap.duration_ns, "before": gap.before, "host": gap.host})
    });
    json!({
        "name": device.name,
        "operations": device.operations,
        "busy_ns": device.busy_ns,
        "idle_ns": device.span_ns - device.busy_ns,
        "compute_ns": device.compute_ns,
        "communication_launches": device.communication_launches,
        "communication_ns": device.communication_ns,
        "exposed_communication_ns": device.exposed_communication_ns,
        "longest_gaps": gaps.collect::<Value>(),
    })
}

fn graph(graph: &GraphSummary) -> Value {
    let total = |of: &Statistics| (of.calls > 0).then_some(of.total_ns);
    let nodes = graph.nodes.iter();
    let nodes =
        nodes.map(|node| Durations::new(&node.name, &node.statistics).with("node", node.ordinal));
    json!({
        "executable": graph.executable,
        "launches": graph.launches,
        "gpu_ns": total(&graph.spans),
        "call_ns": total(&graph.calls),
        "nodes": nodes.collect::<Value>(),
    })
}
