//! The engine, driven through its public interface on recordings held in memory.

mod catalogues;
mod evaluation;
mod verdicts;

use gable_metrics::analysis::{Analysis, Cell, Settings, analyze};
use gable_metrics::{Blocks, Catalogue, CatalogueError, Source};
use gable_model::{
    Batch, BatchVisitor, Device, Dispatch, DispatchSource, ScanError, Vendor, Warning, Workload,
};

/// Dispatches in batches of three, visited last to first, which no result may depend on.
struct Memory {
    kernels: Vec<&'static str>,
    names: Vec<String>,
    columns: Vec<Vec<f64>>,
}

impl DispatchSource for Memory {
    fn columns(&self) -> &[String] {
        &self.names
    }

    fn scan(&self, wanted: &[usize], visit: BatchVisitor<'_>) -> Result<Vec<Warning>, ScanError> {
        let rows: Vec<_> = (0..self.kernels.len()).collect();
        for (index, rows) in rows.chunks(3).enumerate().rev() {
            let mut batch = Batch::default();
            batch.reset(index, wanted.len(), 3);
            for (place, row) in rows.iter().enumerate() {
                batch.dispatches.push(Dispatch {
                    id: *row as u64,
                    kernel: self.kernels[*row].into(),
                    gpu: 0,
                });
                for (column, source) in wanted.iter().enumerate() {
                    batch.set(column, place, self.columns[*source][*row]);
                }
            }
            visit(&batch);
        }
        Ok(Vec::new())
    }

    fn progress(&self) -> f64 {
        0.0
    }
}

fn workload(kernels: &[&'static str], columns: &[(&str, &[f64])]) -> Workload {
    let source = Memory {
        kernels: kernels.to_vec(),
        names: columns.iter().map(|(name, _)| name.to_string()).collect(),
        columns: columns.iter().map(|(_, values)| values.to_vec()).collect(),
    };
    let specs = [("lanes".to_owned(), 64.0)].into();
    Workload {
        device: Device { vendor: Vendor::Amd, arch: "toy".into(), model: "Toy".into(), specs },
        ceilings: Default::default(),
        details: Vec::new(),
        recorded_blocks: Vec::new(),
        places: Default::default(),
        warnings: Vec::new(),
        ranks: None,
        source: Box::new(source),
    }
}

/// The shared quantities and rules, and `text`, for an architecture that has no panels of its own.
fn toy_catalogue(text: &str) -> Result<Catalogue, CatalogueError> {
    Catalogue::extended(
        "toy",
        &[Source::new("toy.gable", format!("architecture toy is toys\n{text}"))],
        &[],
    )
}

fn analyzed(text: &str, workload: &Workload, settings: Settings) -> Analysis {
    analyze(
        workload,
        &toy_catalogue(text).unwrap(),
        &Settings { blocks: Blocks::default(), ..settings },
    )
    .unwrap()
}

/// The cells of a table with one row.
fn cells(columns: &str, row: &str, workload: &Workload, settings: Settings) -> Vec<Cell> {
    let text =
        format!("panel 40 mine \"Mine\" table 1 \"Table\" columns {columns} \"Row\" = {row}");
    analyzed(&text, workload, settings).panels[0].tables[0].metrics[0]
        .cells
        .iter()
        .flatten()
        .cloned()
        .collect()
}
