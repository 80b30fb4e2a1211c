//! How the ranks of a job differ.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use gable_metrics::timeline::{Job, Rank, Spread, Straggler, Subject, Summary};
use gable_model::{Warning, WarningKind};
use serde_json::{Value, json};

use super::findings::short;
use super::summary::{View, count, numbers, share, time, unknown};
use crate::Cell;
use crate::ColumnKind::{Name, Number, Text};
use crate::numbers::{duration, percent};

/// A sentence lists no more ranges of ranks than this.
const MOST_RANGES: usize = 12;
/// More ranks than any job has, so that a damaged size cannot fill the memory.
const MOST_MISSING: usize = 1 << 20;

fn subject_name(subject: Subject) -> &'static str {
    match subject {
        Subject::Kernel => "kernel",
        Subject::Region => "region",
        Subject::Function => "function",
        Subject::Call => "call",
    }
}

/// Such as `rank 2` or `ranks 0-1, 3`.
fn listed(ranges: &[RangeInclusive<u32>]) -> String {
    let text = |range: &RangeInclusive<u32>| match (range.start(), range.end()) {
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("{first}-{last}"),
    };
    let texts: Vec<_> = ranges.iter().take(MOST_RANGES).map(text).collect();
    let is_one = matches!(ranges, [range] if range.start() == range.end());
    let more = if ranges.len() > MOST_RANGES { " and more" } else { "" };
    format!("{} {}{more}", if is_one { "rank" } else { "ranks" }, texts.join(", "))
}

/// Names the ranks that are missing or have failed.
pub fn job_warnings(job: &Job) -> Vec<Warning> {
    let mut messages = Vec::new();
    if !job.missing.is_empty() {
        messages.push(format!(
            "there is no trace of {} of the job's {}; the figures are of the other {}",
            listed(&job.missing),
            job.size,
            job.ranks.len()
        ));
    }
    let mut failures = BTreeMap::<&str, Vec<u32>>::new();
    for rank in &job.ranks {
        rank.failure.as_deref().inspect(|text| failures.entry(text).or_default().push(rank.rank));
    }
    // The launcher ends the others when one fails, so the rarest failure is the likeliest cause.
    let mut failures = Vec::from_iter(failures);
    failures.sort_by_key(|(_, ranks)| ranks.len());
    for (failure, ranks) in failures {
        let runs = ranks.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..=run[run.len() - 1]);
        let each = if ranks.len() > 1 { "each of " } else { "" };
        messages.push(format!("{each}{} {failure}", listed(&Vec::from_iter(runs))));
    }
    messages.extend(job.is_mixed.then(|| "the ranks are of jobs of different sizes".to_owned()));
    messages.into_iter().map(|message| Warning::new(WarningKind::MissingData, message)).collect()
}

pub(super) fn describe(summary: &Summary, straggler: &Straggler) -> String {
    let (rank, ns) = (&straggler.rank, |ns: u64| duration(ns as f64));
    let host = &summary.processes[rank.process].identity.hostname;
    let mut text = format!(
        "Rank {}{} {} for {}, and the median rank for {}.",
        rank.rank,
        if host.is_empty() { String::new() } else { format!(", on {host},") },
        if rank.waiting_ns.is_some() { "worked" } else { "ran" },
        ns(rank.work_ns()),
        ns(straggler.median_work_ns),
    );
    if let Some(waiting_ns) = straggler.others_waiting_ns {
        text += &format!(" The others waited in MPI for {} on average.", ns(waiting_ns));
    }
    if let Some(cause) = &straggler.cause {
        text += &format!(
            " The {} {} took {} there, against a mean of {}.",
            subject_name(cause.subject),
            short(&cause.name),
            ns(cause.max_ns),
            duration(cause.mean_ns),
        );
    }
    text + &format!(" Even shares would save up to {}.", ns(straggler.excess_ns))
}

pub(super) fn add_tables(view: &mut View<'_>, job: &Job) {
    if job.ranks.len() < 2 {
        return;
    }
    let summary = view.summary;
    let mut ranks: Vec<_> = job.ranks.iter().collect();
    ranks.sort_by_key(|rank| Reverse(rank.work_ns()));
    let rows = ranks.into_iter().map(|rank| {
        let of_waiting = |cell: &dyn Fn(u64) -> Cell| {
            rank.waiting_ns.map_or_else(|| unknown("no MPI call was recorded"), cell)
        };
        vec![
            count(rank.rank.into()),
            Cell::text(&summary.processes[rank.process].identity.hostname),
            time(rank.duration_ns as f64),
            of_waiting(&|_| time(rank.work_ns() as f64)),
            of_waiting(&|ns| time(ns as f64)),
            of_waiting(&|ns| share(ns, rank.duration_ns)),
        ]
    });
    let first = [Number.titled("Rank"), Text.titled("Machine")];
    let columns = numbers(["Time", "Work", "Waiting in MPI", "Waiting share"]);
    view.table("Ranks", first.into_iter().chain(columns), rows);

    let rows = job.spreads.iter().map(|spread| {
        let imbalance = 100.0 * spread.imbalance();
        vec![
            Cell::text(&spread.name),
            Cell::text(subject_name(spread.subject)),
            time(spread.min_ns as f64),
            time(spread.mean_ns),
            time(spread.max_ns as f64),
            count(spread.slowest_rank.into()),
            Cell::number(imbalance, percent(imbalance)),
        ]
    });
    let first = [Name.titled("Name"), Text.titled("Kind")];
    let columns = numbers(["Min", "Mean", "Max", "On rank", "Imbalance"]);
    view.table("Spread over ranks", first.into_iter().chain(columns), rows);
}

/// The `job` of the JSON report.
pub(super) fn json(job: &Job) -> Value {
    let rank = |rank: &Rank| {
        json!({
            "rank": rank.rank, "process": rank.process, "duration_ns": rank.duration_ns,
            "work_ns": rank.waiting_ns.map(|_| rank.work_ns()), "waiting_ns": rank.waiting_ns,
            "failure": rank.failure,
        })
    };
    let spread = |spread: &Spread| {
        json!({
            "name": spread.name, "kind": subject_name(spread.subject), "ranks": spread.ranks,
            "min_ns": spread.min_ns, "mean_ns": spread.mean_ns, "max_ns": spread.max_ns,
            "slowest_rank": spread.slowest_rank, "imbalance": spread.imbalance(),
        })
    };
    json!({
        "size": job.size,
        "missing": job.missing.iter().cloned().flatten().take(MOST_MISSING).collect::<Value>(),
        "straggler": job.straggler().map(|straggler| straggler.rank.rank),
        "ranks": job.ranks.iter().map(rank).collect::<Value>(),
        "spread": job.spreads.iter().map(spread).collect::<Value>(),
    })
}
