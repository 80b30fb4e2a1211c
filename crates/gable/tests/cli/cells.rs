//! The cells that `analyze --format csv` prints, for tests of their values.

use std::path::Path;

use crate::{gable, stdout_of};

/// One row of the output.
pub struct Cell {
    pub id: String,
    pub metric: String,
    pub column: String,
    pub value: Option<f64>,
    pub unit: String,
}

pub struct Cells(pub Vec<Cell>);

impl Cells {
    #[track_caller]
    pub fn of(workload: &Path, flags: &[&str]) -> Self {
        let output =
            stdout_of(gable().arg("analyze").arg(workload).args(["--format", "csv"]).args(flags));
        let cell = |row: csv::StringRecord| {
            let [id, metric, column, value, unit] =
                [0, 1, 2, 3, 4].map(|index| row[index].to_owned());
            Cell { id, metric, column, value: value.parse().ok(), unit }
        };
        Self(
            csv::Reader::from_reader(output.as_bytes())
                .into_records()
                .map(|row| cell(row.unwrap()))
                .collect(),
        )
    }

    #[track_caller]
    pub fn cell(&self, id: &str, column: &str) -> &Cell {
        let found = self.0.iter().find(|cell| cell.id == id && cell.column == column);
        found.unwrap_or_else(|| panic!("there is no cell {id} {column}"))
    }

    /// The value of a row that is known by its table and title.
    pub fn titled(&self, table: &str, title: &str, column: &str) -> Option<f64> {
        let in_table =
            |cell: &Cell| cell.id.rsplit_once('.').is_some_and(|(its_table, _)| its_table == table);
        self.0
            .iter()
            .find(|cell| in_table(cell) && cell.metric == title && cell.column == column)?
            .value
    }

    #[track_caller]
    pub fn assert(&self, id: &str, column: &str, expected: f64) {
        self.assert_within(id, column, expected, 1e-9 * expected.abs());
    }

    #[track_caller]
    pub fn assert_within(&self, id: &str, column: &str, expected: f64, slack: f64) {
        let Cell { metric, value, .. } = self.cell(id, column);
        let is_close = value.is_some_and(|value| (value - expected).abs() <= slack);
        assert!(is_close, "{id} {metric} {column}: {value:?}, expected {expected}");
    }
}
