//! What is known about each AMD chip, from `chips.csv`.
//!
//! A row without a model holds what is true of its whole architecture. A model's row adds to it,
//! and describes the chip unpartitioned.

use std::collections::BTreeMap;

const TABLE: &str = include_str!("chips.csv");

/// The fields of `sysinfo.csv` that the table gives for one chip.
pub(super) struct Chip(BTreeMap<&'static str, &'static str>);

impl Chip {
    /// Finds the model by its PCI id, or else by the start of its name.
    pub fn find(arch: &str, chip_id: Option<&str>, model: Option<&str>) -> Self {
        let mut lines = TABLE.lines().map(|line| line.split(','));
        let header = lines.next().expect("the table has a header");
        let rows = lines.map(|row| header.clone().zip(row).filter(|(_, value)| !value.is_empty()));
        let rows = rows.map(|row| Self(row.collect()));
        let (general, models): (Vec<_>, Vec<_>) = rows
            .filter(|row| row.text("gpu_arch") == Some(arch))
            .partition(|row| row.text("gpu_model").is_none());

        let has_id = |row: &&Self| {
            row.text("chip_ids").unwrap_or_default().split(' ').any(|id| Some(id) == chip_id)
        };
        let name = model.unwrap_or_default().to_ascii_uppercase();
        let named = models.iter().filter(|row| name.starts_with(row.0["gpu_model"]));
        let named = named.max_by_key(|row| row.0["gpu_model"].len());
        let rows = general.iter().chain(models.iter().find(has_id).or(named));
        Self(rows.flat_map(|row| row.0.clone()).collect())
    }

    pub fn text(&self, field: &str) -> Option<&'static str> {
        self.0.get(field).copied()
    }

    pub fn number(&self, field: &str) -> Option<f64> {
        self.text(field)?.parse().ok()
    }
}
