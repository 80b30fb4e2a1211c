//! Collectives, the time of them that nothing hides, and the rank that comes last.

use std::cmp::Reverse;

use gable_metrics::timeline::{CollectiveKind, DeviceSummary, LateRank, Lateness, Summary};
use gable_model::timeline::Statistics;
use serde_json::{Value, json};

use crate::ColumnKind::{Name, Text};
use crate::cells::{count, numbers, share, time, unknown};
use crate::names::short;
use crate::numbers::{counted, duration, percent, scaled};
use crate::{Cell, Link, Table};

const NAMED_RANKS: usize = 3;
const NO_SIZE: &str = "the trace does not describe this collective";

pub(super) const ADVICE: &str =
    "Overlap it with other kernels, send less, or see whether a rank is late.";

fn percent_of(ns: u64, whole_ns: u64) -> String {
    percent(100.0 * ns as f64 / whole_ns.max(1) as f64)
}

pub(super) fn exposed(device: &DeviceSummary) -> String {
    format!(
        "{} communicated for {} in {}, {} of its busy time. For {} of that no other kernel ran. {ADVICE}",
        device.name,
        duration(device.communication_ns as f64),
        counted(device.communication_launches as usize, "launch", "launches"),
        percent_of(device.communication_ns, device.busy_ns),
        duration(device.exposed_communication_ns as f64),
    )
}

pub(super) fn late(lateness: &Lateness) -> String {
    let mut text = format!(
        "A rank waited {} on average, {} of the run, for the last to reach a collective, mostly {}.",
        duration(lateness.waiting_ns as f64),
        percent_of(lateness.waiting_ns, lateness.whole_ns),
        short(&lateness.name),
    );
    let part = |late: &LateRank| percent_of(late.waiting_ns, lateness.waiting_ns);
    text += &match lateness.ranks.first().filter(|_| lateness.culprit().is_some()) {
        Some(first) => format!(" Rank {} was last for {} of that.", first.rank, part(first)),
        None => {
            let ranks = lateness.ranks.iter().take(NAMED_RANKS);
            let ranks =
                Vec::from_iter(ranks.map(|it| format!("rank {} for {}", it.rank, part(it))));
            format!(" The late rank changes: {}.", ranks.join(", "))
        }
    };
    if let Some(step) = lateness.worst_step() {
        text += &format!(
            " The worst step was {}, in which the wait for rank {} was {}.",
            step.name,
            step.late.rank,
            duration(step.late.waiting_ns as f64),
        );
    }
    text
}

fn costliest(summary: &Summary) -> Vec<(&CollectiveKind, &Statistics)> {
    let mut all = Vec::from_iter(&summary.collectives);
    all.sort_by_key(|(_, statistics)| Reverse(statistics.total_ns));
    all
}

/// Bytes a second. The time includes the waits for late ranks.
fn rate(kind: &CollectiveKind, statistics: &Statistics) -> Option<f64> {
    Some(kind.bytes? as f64 * 1e9 / statistics.mean_ns()).filter(|rate| rate.is_finite())
}

/// The tables, with their titles.
pub(super) fn tables(summary: &Summary) -> [(&'static str, Table); 2] {
    let amount = |value: Option<f64>, unit| {
        value.map_or_else(|| unknown(NO_SIZE), |value| Cell::number(value, scaled(value, unit)))
    };
    let rows = costliest(summary).into_iter().map(|(kind, statistics)| {
        vec![
            Cell::text(&kind.name),
            amount(kind.bytes.map(|bytes| bytes as f64), "B"),
            kind.ranks.map_or_else(|| unknown(NO_SIZE), |ranks| count(ranks.into())),
            count(statistics.calls),
            time(statistics.total_ns as f64),
            time(statistics.mean_ns()),
            amount(rate(kind, statistics), "B/s"),
        ]
    });
    let columns = numbers(["Size", "Ranks", "Calls", "Total", "Mean", "Rate"]);
    let columns = [Name.titled("Name")].into_iter().chain(columns).collect();
    let collectives = Table { columns, rows: rows.collect() };

    let lateness = summary.job.iter().flat_map(|job| &job.lateness).filter(|it| it.is_notable());
    let mut steps = Vec::from_iter(lateness.flat_map(|it| &it.steps));
    steps.sort_by_key(|step| Reverse(step.late.waiting_ns));
    let rows = steps.into_iter().map(|step| {
        vec![
            Cell::text(&step.name).linked(Link::Named(step.name.to_string())),
            count(step.late.rank.into()).linked(Link::Rank(step.late.rank)),
            time(step.late.waiting_ns as f64),
            share(step.late.waiting_ns, step.duration_ns),
        ]
    });
    let columns = numbers(["Late rank", "Mean wait for it", "Share of the step"]);
    let columns = [Text.titled("Step")].into_iter().chain(columns).collect();
    [("Collectives", collectives), ("Late ranks by step", Table { columns, rows: rows.collect() })]
}

/// The `collectives` of the JSON report.
pub(super) fn json(summary: &Summary) -> Vec<Value> {
    let collective = |(kind, statistics): (&CollectiveKind, &Statistics)| {
        json!({
            "name": *kind.name, "bytes": kind.bytes, "ranks": kind.ranks, "calls": statistics.calls,
            "total_ns": statistics.total_ns, "bytes_per_second": rate(kind, statistics),
        })
    };
    costliest(summary).into_iter().map(collective).collect()
}
