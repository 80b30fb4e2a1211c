//! Analyses as rows of rocprof-compute's database, and its views as CSV.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use gable_formats::analysis_database::{AnalysisDatabase, Field, ToSql, VIEWS};
use gable_formats::workload;
use gable_metrics::analysis::{Analysis, KernelChoice, MetricPanel};
use gable_model::{InstructionSamples, demangled};
use gable_report::names::printable;
use serde_json::{Map, Value as Json};

use super::analyzer::{Analyzer, Settings};
use crate::files;
use crate::progress::Progress;

/// The metrics of panel 4 that fill the columns of the roofline tables.
const ROOFLINE_POINT: [&str; 6] =
    ["Performance (GFLOPs)", "AI L0", "AI L1", "AI L2", "AI HBM", "AI LDS"];

/// All tables of a kernel take about 200 kB, and each batch of kernels reads the workload again.
const LEAST_BATCH: usize = 256;
const MOST_BATCHES: usize = 10;

/// One analysis to export.
pub struct Export<'a> {
    /// What it is of.
    pub analyzer: &'a Analyzer,
    /// Those that gave the analysis.
    pub settings: &'a Settings,
    /// The tables of each of its kernels are computed anew, a few kernels at a time.
    pub analysis: &'a Analysis,
    /// Its PC samples.
    pub samples: &'a [InstructionSamples],
}

/// Analyses as the tables of rocprof-compute's database.
pub struct ExportDatabase(AnalysisDatabase);

impl ExportDatabase {
    /// The views that have a CSV file.
    pub const VIEWS: &[&str] = &VIEWS;

    /// Puts analyses into a new one.
    pub fn fill(exports: &[Export<'_>], progress: &Progress) -> anyhow::Result<Self> {
        progress.during("Filling the database", || fill(exports)).map(Self)
    }

    /// Writes it as an SQLite file.
    pub fn save(self, path: &Path, overwrite: bool) -> anyhow::Result<()> {
        files::create(path, overwrite, |file| Ok(self.0.save(file.path())?))
    }

    /// Writes one of its [`VIEWS`](Self::VIEWS) as CSV.
    pub fn save_view(
        &self,
        view: &'static str,
        path: &Path,
        overwrite: bool,
    ) -> anyhow::Result<()> {
        files::create(path, overwrite, |file| write_view(&self.0, view, file))
    }
}

fn fill(exports: &[Export<'_>]) -> anyhow::Result<AnalysisDatabase> {
    let database = AnalysisDatabase::new(env!("CARGO_PKG_VERSION"))?;
    for export in exports {
        let workload = add_workload(&database, export)?;
        let mut rows = Rows { database: &database, workload, metrics: HashMap::new() };
        rows.add_panels(&export.analysis.panels, None)?;
        let mut kernels = HashMap::new();
        let names = Vec::from_iter(export.analysis.selected().map(|(kernel, _)| &kernel.name));
        for &name in &names {
            kernels.insert(&**name, database.insert("kernel", &[&workload, &&**name])?);
        }
        for batch in names.chunks(LEAST_BATCH.max(names.len().div_ceil(MOST_BATCHES))) {
            let mut settings = Settings { per_kernel: true, ..export.settings.clone() };
            let batch = batch.iter().map(|&name| Arc::clone(name)).collect();
            settings.filter.kernels = vec![KernelChoice::Names(batch)];
            for (kernel, results) in export.analyzer.analyze(&settings)?.selected() {
                rows.add_panels(&results.panels, kernels.get(&*kernel.name).copied())?;
            }
        }
        add_dispatches(&database, export, &kernels)?;
        rows.add_samples(export.samples, &kernels)?;
    }
    Ok(database)
}

/// A workload is named after the last two parts of its path, as in `vcopy/MI200`.
fn add_workload(database: &AnalysisDatabase, export: &Export<'_>) -> anyhow::Result<i64> {
    let Export { analyzer, analysis, .. } = export;
    let path = analyzer.path.canonicalize()?;
    let mut parts = path.iter().rev().map(|part| part.to_string_lossy().into_owned());
    let sub_name = parts.next();
    let name = parts.next();

    let typed = |text: &str| text.parse::<serde_json::Number>().map_or(text.into(), Json::Number);
    let details = analysis.details.iter().map(|(name, text)| (name.clone(), typed(text)));
    let specs = analysis.device.specs.iter();
    let specs = specs.map(|(name, number)| (name.clone(), typed(&number.to_string())));
    let system = Json::Object(details.chain(specs).collect::<Map<_, _>>()).to_string();
    let ceilings =
        (!analysis.ceilings.is_empty()).then(|| serde_json::to_string(&analysis.ceilings));
    let options = workload::recorded_options(&analyzer.path).map(|options| options.to_string());
    Ok(database
        .insert("workload", &[&name, &sub_name, &system, &ceilings.transpose()?, &options])?)
}

/// A dispatch ends its duration after it starts, so that the difference is the time that the
/// metrics use, even where that is the median of several passes.
fn add_dispatches(
    database: &AnalysisDatabase,
    export: &Export<'_>,
    kernels: &HashMap<&str, i64>,
) -> anyhow::Result<()> {
    let starts = export.analyzer.workload.source.starts_ns();
    for (dispatch, duration_ns) in &export.analysis.dispatches {
        let Some(kernel) = kernels.get(&*dispatch.kernel) else { continue };
        let duration_ns = duration_ns.map(|ns| ns.round() as i64);
        let start = starts.get(&(dispatch.id, dispatch.gpu)).map(|start| start.cast_signed());
        let times = start.zip(duration_ns).map(|(start, ns)| (start, start.saturating_add(ns)));
        let (start, end) = times.unzip();
        let id = dispatch.id.cast_signed();
        let gpu = dispatch.gpu.cast_signed();
        database.insert("dispatch", &[kernel, &id, &gpu, &start, &end, &duration_ns])?;
    }
    Ok(())
}

struct Rows<'a> {
    database: &'a AnalysisDatabase,
    workload: i64,
    /// The key of each metric's definition, by its id.
    metrics: HashMap<String, i64>,
}

impl Rows<'_> {
    /// The values of one kernel, or of the whole workload.
    fn add_panels(&mut self, panels: &[MetricPanel], kernel: Option<i64>) -> anyhow::Result<()> {
        let (values, points, owner) = match kernel {
            Some(key) => ("kernel_metric_value", "kernel_roofline_data", key),
            None => ("workload_metric_value", "workload_roofline_data", self.workload),
        };
        let mut point = [None; ROOFLINE_POINT.len()];
        let mut cells = Vec::new();
        let tables =
            panels.iter().flat_map(|panel| panel.tables.iter().map(move |one| (panel, one)));
        for (panel, table) in tables {
            for metric in &table.metrics {
                let info = &*metric.info;
                if !self.metrics.contains_key(&*info.id) {
                    let unit = Some(&info.unit).filter(|unit| !unit.is_empty());
                    let definition: [&dyn ToSql; 7] = [
                        &self.workload,
                        &info.title,
                        &info.id,
                        &info.description,
                        &panel.title,
                        &table.info.title,
                        &unit,
                    ];
                    let key = self.database.insert("metric_definition", &definition)?;
                    self.metrics.insert(info.id.to_string(), key);
                }
                let key = self.metrics[&*info.id];
                let place = ROOFLINE_POINT.iter().position(|title| *title == info.title);
                for (column, cell) in table.info.columns.iter().zip(&metric.cells) {
                    let Some(value) = cell.as_ref().map(|cell| cell.value.clone().ok()) else {
                        continue;
                    };
                    cells.push((key, &*column.title, value));
                    place.into_iter().for_each(|place| point[place] = value);
                }
            }
        }
        self.database.insert_values(values, owner, &cells)?;
        if point.iter().any(Option::is_some) {
            let [flops, l0, l1, l2, hbm, lds] = &point;
            self.database.insert(points, &[&owner, flops, l0, l1, l2, hbm, lds])?;
        }
        Ok(())
    }

    /// Samples of a kernel that the counter passes lack get a kernel of their own.
    fn add_samples(
        &self,
        samples: &[InstructionSamples],
        kernels: &HashMap<&str, i64>,
    ) -> anyhow::Result<()> {
        let mut kernels: HashMap<_, _> =
            kernels.iter().map(|(name, key)| (Some(demangled(name)), *key)).collect();
        for row in samples {
            let name = row.kernel.as_deref().map(demangled);
            let kernel = match kernels.get(&name) {
                Some(key) => *key,
                None => self.database.insert("kernel", &[&self.workload, &name])?,
            };
            kernels.insert(name, kernel);
            let [count, offset, issued, stalled] =
                [Some(row.count), Some(row.offset), row.issued, row.stalled]
                    .map(|number| number.map(u64::cast_signed));
            let reasons = row.stall_reasons.iter().map(|(name, count)| (name.clone(), *count));
            let reasons = row.stalled.map(|_| reasons.collect::<Json>().to_string());
            self.database.insert(
                "pcsampling",
                &[
                    &kernel,
                    &row.source,
                    &row.instruction,
                    &count,
                    &offset,
                    &issued,
                    &stalled,
                    &reasons,
                ],
            )?;
        }
        Ok(())
    }
}

fn write_view(
    database: &AnalysisDatabase,
    view: &'static str,
    out: impl Write,
) -> anyhow::Result<()> {
    let mut writer = std::io::BufWriter::new(out);
    let mut row = gable_model::CsvRow::default();
    database.read_view(view, |fields| {
        for field in fields {
            match field {
                Field::Null => row.bare(""),
                Field::Integer(number) => row.bare(&number.to_string()),
                Field::Real(number) => row.bare(&format!("{number:?}")),
                Field::Text(text) => row.field(&printable(text)),
            };
        }
        anyhow::Ok(row.emit(|bytes| writer.write_all(bytes))?)
    })?;
    Ok(writer.flush()?)
}
