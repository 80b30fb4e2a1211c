//! Omniperf 1's own results for its mixbench recordings, which gable must reproduce wherever the
//! formula is still the same.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use gable_testkit::shared;

use crate::cells::Cells;

const ROWS: &str = include_str!("omniperf1_rows.txt");
/// The columns of the old per-channel tables that are still means, and where they are now.
const CHANNEL_COLUMNS: [(&str, &str, &str); 7] = [
    ("Read Req", "18.4", "L2 Read"),
    ("Write Req", "18.4", "L2 Write"),
    ("AtomicReq", "18.4", "L2 Atomic"),
    ("EA Read Req", "18.5", "L2-Fabric Read"),
    ("EA Write Req", "18.5", "L2-Fabric Write and Atomic"),
    ("EA AtomicReq", "18.5", "L2-Fabric Atomic"),
    ("EA Write Stall - Starve", "18.10", "L2-Fabric Write Starve"),
];

/// What became of an old value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Reproduced,
    Redefined,
    Dropped,
}

#[derive(Clone, Copy)]
enum Successor<'a> {
    Row { table: &'a str, title: &'a str },
    None(Fate),
}

/// For each old table, its new one and the successors of the rows that did not keep their titles.
fn successors() -> BTreeMap<&'static str, (&'static str, HashMap<&'static str, Successor<'static>>)>
{
    let section = |text: &'static str| {
        let (heading, lines) = text.split_once(']').unwrap();
        let (old, new) = heading.split_once(' ').unwrap();
        let row = |line: &'static str| {
            let fate = |mark, fate| Some((line.split_once(mark)?.0, Successor::None(fate)));
            fate(" ~ ", Fate::Redefined).or_else(|| fate(" ! ", Fate::Dropped)).or_else(|| {
                let (title, target) = line.split_once(" = ")?;
                let moved =
                    target.split_once(' ').filter(|(table, _)| table.parse::<f64>().is_ok());
                let (table, new_title) = moved.unwrap_or((new, target));
                Some((title, Successor::Row { table, title: new_title }))
            })
        };
        (old, (new, lines.lines().filter_map(row).collect()))
    };
    ROWS.split("\n[").skip(1).map(section).collect()
}

/// The row title, column title and value of every number in an old table.
fn old_values(recording: &Path, table: &str) -> Vec<(String, String, f64)> {
    let mut reader =
        csv::Reader::from_path(recording.join(format!("prev_analysis/{table}.csv"))).unwrap();
    let columns = reader.headers().unwrap().clone();
    let mut values = Vec::new();
    for row in reader.records().map(Result::unwrap) {
        let numbers = columns
            .iter()
            .zip(&row)
            .skip(1)
            .filter_map(|(column, text)| Some((column, text.parse().ok()?)));
        values.extend(numbers.map(|(column, value)| (row[0].to_owned(), column.to_owned(), value)));
    }
    values
}

fn new_column<'a>(table: &str, old: &'a str) -> &'a str {
    match (table, old) {
        ("3.1", _) => "Value",
        ("11.1", _) | (_, "PoP") => "Percent of Peak",
        (_, "Value" | "Mean" | "Count") => "Avg",
        _ => old,
    }
}

/// How many old values had each fate. Any value that has a successor must equal it.
fn fates(recording: &Path) -> BTreeMap<Fate, usize> {
    let cells =
        Cells::of(recording, &["--aggregate", "mean", "--upstream-times", "-n", "per_wave"]);
    let mut fates = BTreeMap::new();
    let mut wrong = Vec::new();
    let mut judge = |old: f64, successor: Successor<'_>, column: &str, slack: f64| {
        let fate = match successor {
            Successor::None(fate) => fate,
            Successor::Row { table, title } => match cells.titled(table, title, column) {
                // A mean that became quartiles, or a share's percentage of its peak of 100.
                None => Fate::Dropped,
                Some(new) => {
                    if (new - old).abs() > slack + 1e-9 * old.abs() {
                        wrong.push(format!("{table} {title} {column}: {new}, was {old}"));
                    }
                    Fate::Reproduced
                }
            },
        };
        *fates.entry(fate).or_default() += 1;
    };
    for (old_table, (table, renamed)) in successors() {
        for (title, column, old) in old_values(recording, old_table) {
            let successor = renamed
                .get(&*format!("{title}, {column}"))
                .or(renamed.get(&*title))
                .copied()
                .unwrap_or(Successor::Row { table, title: &title });
            let table = if let Successor::Row { table, .. } = successor { table } else { table };
            // The old memory chart is rounded to whole numbers.
            judge(
                old,
                successor,
                new_column(table, &column),
                if old_table == "1901" { 0.5 } else { 1e-12 },
            );
        }
    }
    for (channel, column, old) in
        ["1801", "1802"].iter().flat_map(|table| old_values(recording, table))
    {
        match CHANNEL_COLUMNS.iter().find(|(old_column, ..)| *old_column == column) {
            Some((_, table, column)) => {
                judge(old, Successor::Row { table, title: &channel }, column, 1e-12)
            }
            None => judge(old, Successor::None(Fate::Dropped), "", 0.0),
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    fates
}

#[test]
fn mi200_results_are_reproduced() {
    let Some(recording) = shared("corpus/formats/1.x-mixbench-mi200") else { return };
    assert_eq!(
        fates(&recording),
        [(Fate::Reproduced, 851), (Fate::Redefined, 91), (Fate::Dropped, 384)].into()
    );
}

#[test]
fn mi100_results_are_reproduced() {
    let Some(recording) = shared("corpus/formats/1.x-mixbench-mi100") else { return };
    assert_eq!(
        fates(&recording),
        [(Fate::Reproduced, 785), (Fate::Redefined, 90), (Fate::Dropped, 381)].into()
    );
}
