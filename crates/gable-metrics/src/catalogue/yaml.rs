//! Panels in rocprof-compute's YAML, whose every cell has a formula of its own.

use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value as Yaml};

use super::panel::{Attributes, Column, Measure, Panel, Row, Table};
use crate::formula::{Formula, FormulaError, Source, Statistic};

/// Stands for the channel's number in a row that is repeated for each.
const CHANNEL: &str = "::_1";
/// Columns that hold words and not formulas.
const TEXT_KEYS: [&str; 9] =
    ["metric", "unit", "units", "xfer", "coherency", "type", "transaction", "tips", "description"];
const BOX_COLUMNS: [(&str, Statistic); 5] = [
    ("Min", Statistic::Min),
    ("Q1", Statistic::Q1),
    ("Median", Statistic::MEDIAN),
    ("Q3", Statistic::Q3),
    ("Max", Statistic::Max),
];

#[derive(Deserialize)]
struct PanelFile {
    #[serde(rename = "Panel Config")]
    panel: PanelConfig,
}

#[derive(Deserialize)]
struct PanelConfig {
    id: u32,
    title: String,
    #[serde(rename = "data source")]
    sources: Vec<DataSource>,
    metrics_description: Option<Map<String, Yaml>>,
}

/// The other kinds of source list the recording, which gable does anyway.
#[derive(Deserialize)]
struct DataSource {
    metric_table: Option<TableConfig>,
}

#[derive(Deserialize)]
struct TableConfig {
    id: u32,
    title: Option<String>,
    header: Map<String, Yaml>,
    metric: Option<Map<String, Yaml>>,
    cli_style: Option<String>,
}

/// Definitions of the variables and dispatch columns that such panels use.
pub(super) fn names() -> Arc<Source> {
    Source::new("rocprof-compute's names", include_str!("yaml_names.gable"))
}

pub(super) fn panels(files: &[Arc<Source>]) -> Result<Vec<Panel>, FormulaError> {
    let mut panels: Vec<Panel> = Vec::new();
    for file in files {
        let not_a_panel =
            |error| FormulaError(format!("{} is not a panel file: {error}", file.name));
        let config = serde_saphyr::from_str::<PanelFile>(&file.text).map_err(not_a_panel)?.panel;
        let tables = config.sources.iter().filter_map(|source| source.metric_table.as_ref());
        let tables = tables.map(|one| table(&file.name, &config, one)).collect::<Result<_, _>>()?;
        let number = config.id / 100;
        panels.retain(|panel| panel.number != number);
        panels.push(Panel {
            number,
            alias: String::new(),
            title: config.title,
            is_optional: false,
            tables,
        });
    }
    Ok(panels)
}

fn table(file: &str, panel: &PanelConfig, config: &TableConfig) -> Result<Table, FormulaError> {
    let mut keys = Vec::new();
    let mut columns = Vec::new();
    for (key, title) in config.header.iter().filter(|(key, _)| !TEXT_KEYS.contains(&key.as_str())) {
        let measures = match key.as_str() {
            "expr" => BOX_COLUMNS
                .map(|(title, statistic)| (title.to_owned(), Measure::Spread(statistic)))
                .to_vec(),
            "peak" => vec![(text(title), Measure::Peak)],
            "pct_of_peak" => vec![(text(title), Measure::PercentOfPeak)],
            _ => vec![(text(title), Measure::Overall)],
        };
        for (title, measure) in measures {
            keys.push(key.as_str());
            columns.push(Column { title, measure });
        }
    }
    let metrics = config
        .metric
        .iter()
        .flatten()
        .filter(|(name, _)| *name != "placeholder_range" && !keys.is_empty());
    let rows: Vec<_> = metrics
        .map(|(name, cells)| row(file, panel, &keys, name, cells))
        .collect::<Result<_, _>>()?;
    Ok(Table {
        number: config.id % 100,
        title: config.title.clone().unwrap_or_else(|| panel.title.clone()),
        per_channel: rows.first().is_some_and(|row| row.title.contains(CHANNEL)),
        per_kernel: config.cli_style.as_deref() == Some("Roofline"),
        rows,
        columns,
    })
}

fn row(
    file: &str,
    panel: &PanelConfig,
    keys: &[&str],
    name: &str,
    cells: &Yaml,
) -> Result<Row, FormulaError> {
    static MEASURED_PEAK: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"\$(\w+)_empirical_peak").ok());
    let formula = |key: &str| {
        let written = match &cells[key] {
            Yaml::Null | Yaml::Bool(_) => "none".to_owned(),
            other => text(other).replace(CHANNEL, "channel"),
        };
        let written = MEASURED_PEAK
            .as_ref()
            .map_or(written.as_str().into(), |peak| peak.replace_all(&written, "$$ceiling.$1"));
        Formula::parse(&Source::new(format!("{file}, `{key}` of `{name}`"), written))
    };
    let unit = ["unit", "units"].iter().find_map(|key| cells[key].as_str());
    let description =
        panel.metrics_description.as_ref().and_then(|descriptions| descriptions.get(name));
    let has_peak = cells.get("peak").is_some_and(|peak| !peak.is_null() && peak != "None");
    let attributes = Attributes {
        // `(Waves + $normUnit)` is `Waves`; the engine adds the normalisation.
        unit: unit.map(|unit| {
            unit.split_once('+')
                .filter(|_| unit.contains("$normUnit"))
                .map_or(unit, |(unit, _)| unit.trim_start_matches('('))
                .trim()
                .to_owned()
        }),
        peak: has_peak.then(|| formula("peak")).transpose()?,
        description: description
            .map(|description| text(description).split_whitespace().collect::<Vec<_>>().join(" ")),
        shared: false,
        fallback: false,
    };
    Ok(Row {
        title: name.to_owned(),
        formulas: keys.iter().map(|key| formula(key)).collect::<Result<_, _>>()?,
        attributes,
    })
}

fn text(value: &Yaml) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
