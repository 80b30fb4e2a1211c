//! The metric tables as data, which `metrics.js` lays out for the selected kernel.

use std::collections::BTreeMap;

use gable_metrics::analysis::{Analysis, Doubt, MetricPanel, Quantities};
use gable_metrics::{PC_SAMPLING_PANEL, Value};
use indexmap::IndexSet;
use maud::{Markup, html};
use serde::Serialize;
use serde_json::json;

use super::choice::Choice;
use crate::analysis::Display;
use crate::html::{self, Page, script};

/// Keeps the tables of a page near 3 MB.
const MAX_CELLS: usize = 500_000;

/// The samples of instructions are a panel too, which a page has in each kernel's Source tab.
fn of_metrics(panels: &[MetricPanel]) -> impl Iterator<Item = &MetricPanel> {
    panels.iter().filter(|panel| panel.number != PC_SAMPLING_PANEL.0)
}

/// How many kernels can have their own tables in a page.
pub fn detailed_kernels(analysis: &Analysis) -> usize {
    let metrics = of_metrics(&analysis.panels)
        .flat_map(|panel| &panel.tables)
        .flat_map(|table| &table.metrics);
    MAX_CELLS / metrics.map(|metric| metric.cells.len()).sum::<usize>().max(1)
}

/// A cell. Notes repeat, so each is sent once and known by its index.
#[derive(Serialize)]
#[serde(untagged)]
enum Entry {
    Blank,
    Known(f64),
    Unknown([usize; 1]),
    Doubted(usize, f64),
}

struct Encoder {
    notes: IndexSet<String>,
    decimals: i32,
}

impl Encoder {
    fn entry(&mut self, value: &Value, doubt: Option<Doubt>) -> Entry {
        let mut note = |text: String| self.notes.insert_full(html::tooltip(&text)).0;
        match (value.as_ref().map(|number| rounded(*number, self.decimals)), doubt) {
            (Err(reason), _) => Entry::Unknown([note(reason.to_string())]),
            (Ok(number), Some(doubt)) => Entry::Doubted(note(doubt.to_string()), number),
            (Ok(number), None) => Entry::Known(number),
        }
    }

    /// The cells of each table, row by row; the overview comes first.
    fn tables(&mut self, choice: &Choice<'_>) -> Vec<Vec<Entry>> {
        let overview = choice.quantities.iter().map(|one| self.entry(&one.value, one.doubt));
        let mut tables = vec![overview.collect()];
        for table in of_metrics(choice.panels.unwrap_or_default()).flat_map(|panel| &panel.tables) {
            let cells = table.metrics.iter().flat_map(|metric| &metric.cells);
            let entries = cells.map(|cell| {
                cell.as_ref().map_or(Entry::Blank, |cell| self.entry(&cell.value, cell.doubt))
            });
            tables.push(entries.collect());
        }
        tables
    }
}

/// A small number keeps two digits, so that it does not become zero.
fn rounded(number: f64, decimals: i32) -> f64 {
    let needed = (1.0 - number.abs().log10().floor()).min(30.0) as i32;
    format!("{number:.*}", decimals.max(needed) as usize).parse().unwrap_or(number) + 0.0
}

/// Gives the page the tables of every choice, and returns their place.
pub(super) fn embed(
    page: &mut Page,
    analysis: &Analysis,
    choices: &[Choice<'_>],
    display: &Display,
) -> Markup {
    #[derive(Serialize)]
    struct Data {
        decimals: usize,
        panels: Vec<serde_json::Value>,
        cells: BTreeMap<String, Vec<Vec<Entry>>>,
        notes: Vec<String>,
    }
    let mut encoder = Encoder { notes: IndexSet::new(), decimals: display.decimals as i32 };
    let data = Data {
        decimals: display.decimals,
        panels: [overview(&analysis.quantities)]
            .into_iter()
            .chain(of_metrics(&analysis.panels).map(outline))
            .collect(),
        cells: choices.iter().map(|choice| (choice.key(), encoder.tables(choice))).collect(),
        notes: encoder.notes.into_iter().collect(),
    };
    page.data.push(html::data("tables", &data));
    page.scripts.push(script!("analysis/page/metrics.js"));
    html! {
        div .search {
            input type="search" placeholder="Search names, ids and meanings" aria-label="Search the metrics";
            output .faint {}
        }
        p #no-room .warning hidden {}
        div #panels {}
    }
}

fn overview(quantities: &Quantities) -> serde_json::Value {
    let rows = quantities
        .iter()
        .map(|one| ["", &one.info.name, &one.info.unit, &one.info.description].map(html::tooltip));
    let table =
        json!({ "title": "", "columns": [{ "title": "Value" }], "rows": rows.collect::<Vec<_>>() });
    json!({ "title": "Quantities behind the verdict", "tables": [table] })
}

/// A panel without its values. A row is its id, name, unit and meaning.
fn outline(panel: &MetricPanel) -> serde_json::Value {
    let tables = panel.tables.iter().map(|table| {
        let columns = table
            .info
            .columns
            .iter()
            .map(|one| json!({ "title": one.title, "isShare": one.is_percent_of_peak }));
        let rows = table.metrics.iter().map(|one| {
            [&one.info.id, &one.info.title, &one.info.unit, &one.info.description]
                .map(|text| html::tooltip(text))
        });
        json!({
            "title": format!("{} {}", table.info.id, table.info.title),
            "columns": columns.collect::<Vec<_>>(),
            "rows": rows.collect::<Vec<_>>(),
        })
    });
    json!({ "title": format!("{}. {}", panel.number, panel.title), "tables": tables.collect::<Vec<_>>() })
}

#[cfg(test)]
mod tests {
    #[test]
    fn rounding_loses_no_small_number_and_no_digit_of_a_count() {
        let rounded =
            [0.000_123_4, 0.0, 1_228_747_456.0, 111.894].map(|number| super::rounded(number, 2));
        assert_eq!(rounded, [0.000_12, 0.0, 1_228_747_456.0, 111.89]);
    }
}
