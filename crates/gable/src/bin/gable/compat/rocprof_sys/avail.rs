//! The name `rocprof-sys-avail`: the settings, components and counters that gable honours.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use gable::document::{Cell, ColumnKind, Document, to_markdown};
use gable::files;
use gable::trace::timemory::Component;
use regex::RegexBuilder;

use super::config_file::PREFIX;
use super::counters::why_uncounted;
use super::variables::{Variables, parse_switch};
use crate::errors::usage_error;
use crate::output;

/// Lists the settings, components and counters that gable honours under the names rocprof-sys-*.
#[derive(Parser)]
#[command(name = "rocprof-sys-avail", version, max_term_width = 100)]
pub struct Tool {
    /// List the settings, as is done when nothing else is asked for
    #[arg(short = 'S', long, alias = "print-settings")]
    settings: bool,
    /// List what profiles can measure
    #[arg(short = 'C', long, alias = "print-components")]
    components: bool,
    /// List the processor's events
    #[arg(short = 'H', long, alias = "print-hw-counters")]
    hw_counters: bool,
    /// List all three, with descriptions
    #[arg(short, long)]
    all: bool,
    /// List the categories
    #[arg(long)]
    list_categories: bool,
    /// Leave out what this machine lacks
    #[arg(short = 'A', long)]
    available: bool,
    /// Keep only the rows that match one of these
    #[arg(short = 'r', long, value_name = "REGEX", num_args = 1..)]
    filter: Vec<String>,
    /// The same
    #[arg(value_name = "REGEX")]
    patterns: Vec<String>,
    /// Match without regard to case
    #[arg(short, long)]
    ignore_case: bool,
    /// Show each row's category, or keep only these, such as CPU or settings::sampling
    #[arg(short, long, value_name = "NAME", num_args = 0..)]
    categories: Option<Vec<String>>,
    /// Show only names, and the columns that are asked for
    #[arg(short, long)]
    brief: bool,
    /// Show descriptions
    #[arg(short, long)]
    description: bool,
    /// Show values
    #[arg(short, long)]
    value: bool,
    /// Show the word that selects a component
    #[arg(short, long)]
    string: bool,
    /// Show what a component's files are called
    #[arg(short, long)]
    filename: bool,
    /// Print Markdown
    #[arg(short = 'M', long)]
    markdown: bool,
    /// Write the settings to a configuration file
    #[arg(short = 'G', long, value_name = "FILE", num_args = 0..=1)]
    #[arg(default_missing_value = "rocprof-sys-config")]
    generate_config: Option<PathBuf>,
    /// Its forms [default: by its extension, or txt]
    #[arg(short = 'F', long, value_name = "FORM", num_args = 1..)]
    config_format: Vec<Form>,
    /// Replace it
    #[arg(long)]
    force: bool,
    /// No setting is hidden, so this changes nothing
    #[arg(long)]
    advanced: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Form {
    Txt,
    Json,
}

#[derive(Default)]
struct Row {
    name: String,
    /// A setting's value, or whether the machine has the thing.
    value: String,
    sort: &'static str,
    category: String,
    description: String,
}

fn settings() -> anyhow::Result<Vec<Row>> {
    let mut variables = Variables::load(Vec::new())?;
    let table = csv::Reader::from_reader(&include_bytes!("settings.csv")[..]);
    let row = |[name, default, category, description]: [String; 4]| {
        let sort = match default.parse::<f64>() {
            Ok(_) => "number",
            _ if description.ends_with("(bool)") || parse_switch(&default).is_some() => "bool",
            _ => "string",
        };
        Row {
            value: variables.text(&name).unwrap_or(default),
            name: format!("{PREFIX}{name}"),
            sort,
            category: format!("settings::{category}"),
            description: description.trim_end_matches(" (bool)").to_owned(),
        }
    };
    Ok(table.into_deserialize().collect::<Result<Vec<_>, _>>()?.into_iter().map(row).collect())
}

fn component(component: Component) -> Row {
    Row {
        name: component.name.into(),
        value: true.to_string(),
        category: "component".into(),
        description: component.title().into(),
        ..Row::default()
    }
}

fn counter((event, in_papi): (Component, &str)) -> Row {
    let alias = if in_papi.is_empty() { String::new() } else { format!(", or {in_papi}") };
    Row {
        value: why_uncounted(event).is_none().to_string(),
        category: "CPU".into(),
        description: format!("For PAPI_EVENTS{alias}"),
        ..component(event)
    }
}

impl Tool {
    fn keep(&self, mut rows: Vec<Row>) -> anyhow::Result<Vec<Row>> {
        let build = |text: &String| {
            let pattern = RegexBuilder::new(text).case_insensitive(self.ignore_case).build();
            pattern.map_err(|error| usage_error(format!("--filter: {error}")))
        };
        let patterns = self.filter.iter().chain(&self.patterns).map(build);
        let patterns = patterns.collect::<anyhow::Result<Vec<_>>>()?;
        let categories = self.categories.as_deref().unwrap_or_default();
        rows.retain(|row| {
            let texts = [&*row.name, row.sort, &row.description];
            let matches = patterns.iter().any(|it| texts.iter().any(|text| it.is_match(text)));
            let is_lacking = row.sort.is_empty() && row.value == "false";
            (patterns.is_empty() || matches)
                && (categories.is_empty() || categories.contains(&row.category))
                && !(self.available && is_lacking)
        });
        Ok(rows)
    }

    fn add_table(&self, document: &mut Document, title: &str, rows: &[Row]) {
        type Column = (&'static str, bool, fn(&Row) -> String);
        let are_settings = rows.iter().all(|row| !row.sort.is_empty());
        let columns: [Column; 7] = [
            ("VALUE", are_settings && (self.value || !self.brief), |row| row.value.clone()),
            ("DATA TYPE", are_settings && !self.brief, |row| row.sort.into()),
            ("AVAILABLE", !are_settings && !self.brief, |row| row.value.clone()),
            ("STRING", !are_settings && self.string, |row| row.name.clone()),
            ("FILENAME", !are_settings && self.filename, |row| format!("{}-ID.txt", row.name)),
            ("CATEGORY", self.categories.is_some(), |row| row.category.clone()),
            ("DESCRIPTION", self.description || self.all, |row| row.description.clone()),
        ];
        let shown = columns.iter().filter(|column| column.1);
        let titles = [title].into_iter().chain(shown.clone().map(|column| column.0));
        let cells = |row: &Row| {
            let texts = [row.name.clone()].into_iter().chain(shown.clone().map(|it| it.2(row)));
            texts.map(Cell::text).collect()
        };
        let titles = Vec::from_iter(titles.map(|title| ColumnKind::Text.titled(title)));
        document.table(titles, rows.iter().map(cells));
    }

    fn write_config(&self, path: &std::path::Path, rows: &[Row]) -> anyhow::Result<()> {
        let is_json = path.extension().is_some_and(|extension| extension == "json");
        let usual = [if is_json { Form::Json } else { Form::Txt }];
        let forms = if self.config_format.is_empty() { &usual } else { &self.config_format[..] };
        for form in forms {
            let (extension, text) = match form {
                Form::Txt => {
                    let line = |Row { name, value, description, .. }: &Row| match self.all {
                        true => format!("\n# {description}.\n{name} = {value}\n"),
                        false => format!("{name} = {value}\n"),
                    };
                    ("cfg", rows.iter().map(line).collect())
                }
                Form::Json => {
                    let pairs = rows.iter().map(|row| (row.name.clone(), row.value.clone().into()));
                    let settings = serde_json::Map::from_iter(pairs);
                    let json = serde_json::json!({"rocprofiler-systems": {"settings": settings}});
                    ("json", format!("{json:#}\n"))
                }
            };
            let has_own = path.extension().is_some() && forms.len() == 1;
            let path = if has_own { path.to_owned() } else { path.with_extension(extension) };
            let is_free = self.force || !path.exists();
            anyhow::ensure!(is_free, "{} exists; pass --force to replace it", path.display());
            files::write(&path, text.as_bytes(), true)?;
            eprintln!("Wrote {}", path.display());
        }
        Ok(())
    }
}

pub fn run(words: Vec<OsString>) -> anyhow::Result<ExitCode> {
    let tool = Tool::try_parse_from(words)?;
    if tool.categories.iter().flatten().any(|name| name == "GPU") {
        return Err(usage_error("GPU counters are not recorded here; see `rocprofv3-avail list`"));
    } else if let Some(path) = &tool.generate_config {
        return tool.write_config(path, &tool.keep(settings()?)?).map(|()| ExitCode::SUCCESS);
    }
    let components = Component::ALL.iter().copied().map(component).collect();
    let lists = [
        (
            "ENVIRONMENT VARIABLE",
            tool.settings || !(tool.components || tool.hw_counters),
            settings()?,
        ),
        ("COMPONENT", tool.components, components),
        ("HARDWARE COUNTER", tool.hw_counters, Component::events().map(counter).collect()),
    ];
    if tool.list_categories {
        let names = lists.iter().flat_map(|list| &list.2).map(|row| format!("{}\n", row.category));
        let names = String::from_iter(std::collections::BTreeSet::from_iter(names));
        output::to_stdout(|out| out.write_all(names.as_bytes()))?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut document = Document::default();
    for (title, _, rows) in lists.into_iter().filter(|list| list.1 || tool.all) {
        match tool.keep(rows)? {
            rows if rows.is_empty() => eprintln!("No {} matches.", title.to_lowercase()),
            rows => tool.add_table(&mut document, title, &rows),
        }
    }
    match tool.markdown {
        true => output::to_stdout(|out| out.write_all(to_markdown(&document).as_bytes()))?,
        false => output::print(&document)?,
    }
    Ok(ExitCode::SUCCESS)
}
