//! MPI's messages, by size and by peer.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gable_metrics::timeline::{Messages, Summary, Traffic};
use serde_json::{Value, json};

use crate::ColumnKind::Name;
use crate::cells::{count, numbers, time, unknown};
use crate::numbers::scaled;
use crate::{Cell, Table};

/// Such as `16 KiB`. A power of four is round only in binary units.
fn size(bytes: u64) -> Cell {
    const UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];
    let place = (bytes.max(1).ilog2() as usize / 10).min(UNITS.len() - 1);
    Cell::number(bytes as f64, format!("{} {}", bytes >> (10 * place), UNITS[place]))
}

fn cells(most_bytes: u64, Traffic { calls, bytes, total_ns }: Traffic) -> [Cell; 5] {
    [
        size(most_bytes),
        count(calls),
        Cell::number(bytes as f64, scaled(bytes as f64, "B")),
        time(total_ns as f64),
        time(total_ns as f64 / calls as f64),
    ]
}

/// The tables, with their titles.
pub(super) fn tables(summary: &Summary) -> [(&'static str, Table); 2] {
    let columns = |ranks: &[&str]| {
        let titles = ranks.iter().chain(&["Size up to", "Calls", "Data", "Total", "Mean"]);
        [Name.titled("Call")]
            .into_iter()
            .chain(titles.flat_map(|title| numbers([*title])))
            .collect()
    };
    let mut by_size = BTreeMap::<_, Traffic>::new();
    for Messages { name, most_bytes, traffic, .. } in &summary.messages {
        by_size.entry((name, *most_bytes)).or_default().merge(*traffic);
    }
    let mut by_size = Vec::from_iter(by_size);
    by_size.sort_by_key(|(_, traffic)| Reverse(traffic.total_ns));
    let rows = by_size.into_iter().map(|((name, most_bytes), traffic)| {
        [Cell::text(name)].into_iter().chain(cells(most_bytes, traffic)).collect()
    });
    let sizes = Table { columns: columns(&[]), rows: rows.collect() };

    let mut by_peer = Vec::from_iter(summary.messages.iter().filter(|it| it.peer.is_some()));
    by_peer.sort_by_key(|it| Reverse(it.traffic.total_ns));
    let rank = |rank: Option<u32>| {
        rank.map_or_else(|| unknown("the file does not keep the rank"), |rank| count(rank.into()))
    };
    let rows = by_peer.into_iter().map(|it| {
        let head = [Cell::text(&it.name), rank(it.rank), rank(it.peer)];
        head.into_iter().chain(cells(it.most_bytes, it.traffic)).collect()
    });
    let peers = Table { columns: columns(&["Rank", "Peer"]), rows: rows.collect() };
    [("MPI by size", sizes), ("MPI by peer", peers)]
}

/// The `messages` of the JSON report.
pub(super) fn json(summary: &Summary) -> Vec<Value> {
    let row = |Messages { name, rank, peer, most_bytes, traffic }: &Messages| {
        json!({
            "name": **name, "rank": rank, "peer": peer, "most_bytes": most_bytes,
            "calls": traffic.calls, "bytes": traffic.bytes, "total_ns": traffic.total_ns,
        })
    };
    summary.messages.iter().map(row).collect()
}
