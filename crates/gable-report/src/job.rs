//! How the ranks of a job differ.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gable_metrics::job::{Job, Load, Rank, Spread, Straggler, Subject};
use gable_metrics::timeline::{LateStep, Lateness};
use gable_model::job::{listed, sentence};
use gable_model::{Warning, WarningKind};
use serde_json::{Value, json};

use crate::ColumnKind::{Name, Number, Text};
use crate::cells::{count, cut_title, numbers, share, time, unknown};
use crate::names::short;
use crate::numbers::{duration, percent};
use crate::{Block, Cell, Document, Link, Style, Table};

/// More ranks than any job has, so that a damaged size cannot fill the memory.
const MOST_MISSING: usize = 1 << 20;

pub(crate) fn subject_name(subject: Subject) -> &'static str {
    match subject {
        Subject::Kernel => "kernel",
        Subject::Region => "region",
        Subject::Function => "function",
        Subject::Call => "call",
    }
}

/// Names the ranks that have failed, or that lack their `recording`: a trace or a workload.
pub fn warnings(job: &Job, recording: &str) -> Vec<Warning> {
    let mut messages = Vec::new();
    if !job.missing.is_empty() {
        messages.push(format!(
            "there is no {recording} of {} of the job's {}; the figures are of the other {}",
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
    messages.extend(failures.into_iter().map(|(failure, ranks)| sentence(&ranks, failure)));
    messages.extend(job.is_mixed.then(|| "the ranks are of more than one job".to_owned()));
    messages.into_iter().map(|message| Warning::new(WarningKind::MissingData, message)).collect()
}

pub(crate) fn describe(straggler: &Straggler) -> String {
    let rank = &straggler.rank;
    let ns = |ns: u64| duration(ns as f64);
    let mut text = format!(
        "Rank {}{} {} for {}, and the median rank for {}.",
        rank.rank,
        rank.machine.as_ref().map(|name| format!(", on {name},")).unwrap_or_default(),
        match straggler.load {
            Load::Kernels => "ran kernels",
            Load::Work if rank.waiting_ns.is_some() => "worked",
            Load::Work => "ran",
        },
        ns(straggler.load_ns),
        ns(straggler.median_ns),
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

/// The straggler, and the tables with at most `top` rows.
pub(crate) fn document(job: &Job, top: usize) -> Document {
    let mut document = Document::default();
    let field = |straggler| vec![(Style::Warning.span("Straggler"), describe(&straggler))];
    document.blocks.extend(job.straggler().map(field).map(Block::Fields));
    for (title, mut table) in tables(job) {
        document.heading(2, cut_title(title, top, table.rows.len()));
        table.rows.truncate(top);
        document.blocks.push(Block::Table(table));
    }
    document
}

/// The ranks and the spreads, the worst first, with their titles.
pub(crate) fn tables(job: &Job) -> Vec<(&'static str, Table)> {
    let mut tables = vec![("Ranks", rank_table(job)), ("Spread over ranks", spread_table(job))];
    tables.retain(|(_, table)| job.ranks.len() > 1 && !table.rows.is_empty());
    tables
}

fn rank_table(job: &Job) -> Table {
    let load = job.straggler().map_or(job.loads[0], |straggler| straggler.load);
    let mut ranks: Vec<_> = job.ranks.iter().collect();
    ranks.sort_by_key(|rank| Reverse(load.of(rank)));
    let has_kernels = ranks.iter().any(|rank| rank.kernel_ns.is_some());
    let has_times = ranks.iter().any(|rank| rank.duration_ns.is_some());
    let has_mpi = ranks.iter().any(|rank| rank.waiting_ns.is_some());
    let rows = ranks.into_iter().map(|rank| {
        let known =
            |ns: Option<u64>, reason| ns.map_or_else(|| unknown(reason), |ns| time(ns as f64));
        let no_mpi = "no MPI call was recorded";
        let waiting_share = rank.waiting_ns.zip(rank.duration_ns).map(|(ns, all)| share(ns, all));
        let times = [
            Cell::text(rank.machine.as_deref().unwrap_or_default()),
            known(rank.duration_ns, "its run was not timed"),
        ];
        let of_mpi = [
            known(rank.work_ns(), no_mpi),
            known(rank.waiting_ns, no_mpi),
            waiting_share.unwrap_or_else(|| unknown(no_mpi)),
        ];
        let kernels = has_kernels.then(|| known(rank.kernel_ns, "no kernel was timed"));
        let times = times.into_iter().chain(of_mpi.into_iter().filter(|_| has_mpi));
        let times = times.filter(|_| has_times);
        [count(rank.rank.into()).linked(Link::Rank(rank.rank))]
            .into_iter()
            .chain(times)
            .chain(kernels)
            .collect()
    });
    let mut columns = vec![Number.titled("Rank")];
    if has_times {
        columns.extend([Text.titled("Machine"), Number.titled("Time")]);
        let of_mpi = numbers(["Work", "Waiting in MPI", "Waiting share"]);
        columns.extend(of_mpi.into_iter().filter(|_| has_mpi));
    }
    columns.extend(has_kernels.then(|| Number.titled("Kernels")));
    Table { columns, rows: rows.collect() }
}

pub(crate) fn imbalance(spread: &Spread) -> Cell {
    let known = |share: f64| Cell::number(100.0 * share, percent(100.0 * share));
    spread.imbalance().map_or_else(|| unknown("only one rank's time is known"), known)
}

fn spread_table(job: &Job) -> Table {
    let rows = job.spreads.iter().map(|spread| {
        vec![
            Cell::text(&spread.name),
            Cell::text(subject_name(spread.subject)),
            time(spread.min_ns as f64),
            time(spread.mean_ns),
            time(spread.max_ns as f64),
            count(spread.slowest_rank.into()),
            imbalance(spread),
        ]
    });
    let first = [Name.titled("Name"), Text.titled("Kind")];
    let columns = numbers(["Min", "Mean", "Max", "On rank", "Imbalance"]);
    Table { columns: first.into_iter().chain(columns).collect(), rows: rows.collect() }
}

/// The `job` of `report`, `analyze` and `compare`.
pub(crate) fn json(job: &Job) -> Value {
    let rank = |rank: &Rank| {
        json!({
            "rank": rank.rank, "process": rank.process, "machine": rank.machine,
            "duration_ns": rank.duration_ns, "work_ns": rank.work_ns(), "waiting_ns": rank.waiting_ns,
            "kernel_ns": rank.kernel_ns, "failure": rank.failure,
        })
    };
    let spread = |spread: &Spread| {
        json!({
            "name": spread.name, "kind": subject_name(spread.subject), "ranks": spread.ranks,
            "min_ns": spread.min_ns, "mean_ns": spread.mean_ns, "max_ns": spread.max_ns,
            "slowest_rank": spread.slowest_rank, "imbalance": spread.imbalance(),
        })
    };
    let lateness = |lateness: &Lateness| {
        let ranks =
            lateness.ranks.iter().map(|it| json!({"rank": it.rank, "waiting_ns": it.waiting_ns}));
        let steps = lateness.steps.iter().map(|LateStep { name, late, .. }| {
            json!({"name": **name, "rank": late.rank, "waiting_ns": late.waiting_ns})
        });
        json!({
            "collectives": lateness.collectives, "duration_ns": lateness.duration_ns,
            "waiting_ns": lateness.waiting_ns,
            "ranks": ranks.collect::<Value>(), "steps": steps.collect::<Value>(),
        })
    };
    let late_rank = || job.lateness.as_ref()?.culprit();
    json!({
        "lateness": job.lateness.as_ref().map(lateness),
        "size": job.size,
        "missing": job.missing.iter().cloned().flatten().take(MOST_MISSING).collect::<Value>(),
        "straggler": job.straggler().map(|straggler| straggler.rank.rank).or_else(late_rank),
        "ranks": job.ranks.iter().map(rank).collect::<Value>(),
        "spread": job.spreads.iter().map(spread).collect::<Value>(),
    })
}
