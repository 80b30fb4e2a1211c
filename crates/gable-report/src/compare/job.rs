//! How the balance of a job's ranks changed.

use std::collections::HashMap;

use gable_metrics::job::{Job, Spread};

use super::signed_percent;
use crate::ColumnKind::{Name, Text};
use crate::cells::{cut_title, numbers, time};
use crate::job::{imbalance, subject_name};
use crate::numbers::duration;
use crate::{Cell, Document, Span, Style};

/// What is known of both jobs, as labels and texts.
pub(super) fn fields((base, new): (&Job, &Job)) -> Vec<(Span, String)> {
    let both = |label, text: fn(&Job) -> Option<String>| {
        Some((Style::Faint.span(label), format!("{} → {}", text(base)?, text(new)?)))
    };
    let fields = [
        both("Ranks", |job| Some(job.ranks.len().to_string())),
        both("Straggler", |job| {
            Some(
                job.straggler()
                    .map_or_else(|| "none".to_owned(), |it| format!("rank {}", it.rank.rank)),
            )
        }),
        both("Mean wait in MPI", |job| {
            let all: Option<f64> = job.ranks.iter().map(|rank| Some(rank.waiting_ns? as f64)).sum();
            Some(duration(all? / job.ranks.len() as f64))
        }),
    ];
    fields.into_iter().flatten().collect()
}

/// For the names that both have, the slowest rank's total: that is what a job waits for.
pub(super) fn add_spreads(document: &mut Document, (base, new): (&Job, &Job), top: usize) {
    let key = |spread: &Spread| (spread.subject, spread.name.clone());
    let bases: HashMap<_, _> = base.spreads.iter().map(|spread| (key(spread), spread)).collect();
    let pairs = new.spreads.iter().filter_map(|new| Some((*bases.get(&key(new))?, new)));
    let mut pairs: Vec<_> = pairs.collect();
    if pairs.is_empty() {
        return;
    }
    pairs.sort_by_key(|(base, new)| std::cmp::Reverse(base.max_ns.abs_diff(new.max_ns)));
    let row = |(base, new): &(&Spread, &Spread)| {
        let change = 100.0 * (new.max_ns as f64 / base.max_ns as f64 - 1.0);
        let imbalances = [base, new].map(|spread| imbalance(spread).text).join(" → ");
        vec![
            Cell::text(&new.name),
            Cell::text(subject_name(new.subject)),
            time(base.max_ns as f64),
            time(new.max_ns as f64),
            Cell::number(change, signed_percent(change)),
            Cell::text(format!("{} → {}", base.slowest_rank, new.slowest_rank)),
            Cell { text: imbalances, ..imbalance(new) },
        ]
    };
    document.heading(2, cut_title("On the slowest rank", top, pairs.len()));
    let columns = [Name.titled("Name"), Text.titled("Kind")].into_iter();
    let columns = columns.chain(numbers(["Base", "New", "Change", "Rank", "Imbalance"]));
    document.table(Vec::from_iter(columns), pairs.iter().take(top).map(row));
}
