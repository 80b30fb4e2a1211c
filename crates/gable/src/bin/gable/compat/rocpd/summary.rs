//! The tables of `rocpd summary`.

use clap::Args;
use gable::timeline::{ProcessTotals, Section, Statistics, Timeline, Totals};
use serde_json::{Value, json};

use crate::output;

const COLUMNS: &str =
    "Name,Calls,DURATION (nsec),AVERAGE (nsec),PERCENT (INC),MIN (nsec),MAX (nsec),STD_DEV";

#[derive(Args)]
pub struct SummaryFlags {
    /// Add a table with a row for each of the others
    #[arg(long)]
    domain_summary: bool,

    /// Add the same tables with rows for each process
    #[arg(long)]
    summary_by_rank: bool,

    /// Show only these: KERNEL, MEMORY, SCRATCH, HIP, HSA, MARKER, RCCL and so on; NONE shows no calls
    #[arg(long, value_name = "CATEGORY", num_args = 1..)]
    region_categories: Vec<String>,
}

pub struct SummaryTable {
    pub name: String,
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Value>>,
}

/// What rocpd calls the table of a section.
fn table_name(section: Section) -> &'static str {
    match section {
        Section::Kernel => "kernels",
        Section::MemoryCopy => "memory_copies",
        Section::MemoryAllocation => "memory_allocations",
        Section::MarkerApi => "markers",
        other => other.key().trim_end_matches("_api"),
    }
}

impl SummaryFlags {
    fn is_wanted(&self, section: Section) -> bool {
        let matches = |category: &String| match category.to_ascii_lowercase().as_str() {
            "none" => !section.key().ends_with("_api"),
            start => section.key().starts_with(start) || table_name(section).starts_with(start),
        };
        self.region_categories.is_empty() || self.region_categories.iter().any(matches)
    }

    pub fn tables(&self, timeline: &Timeline) -> anyhow::Result<Vec<SummaryTable>> {
        output::warn(timeline.warnings());
        let mut all = Totals::default();
        let mut tables = Vec::new();
        for process in timeline.totals() {
            let ProcessTotals { identity, mut totals, warnings } = process?;
            totals.count_every_level();
            output::warn(&warnings);
            all.merge(&totals);
            if self.summary_by_rank {
                let owner = [json!(identity.pid), json!(identity.hostname)];
                self.add_rows(&mut tables, &totals, &owner);
            }
        }
        let by_rank = std::mem::take(&mut tables);
        self.add_rows(&mut tables, &all, &[]);
        tables.extend(by_rank);
        Ok(tables)
    }

    /// Adds rows that begin with `owner`, which is empty for those of all processes.
    fn add_rows(&self, tables: &mut Vec<SummaryTable>, totals: &Totals, owner: &[Value]) {
        let (ending, first_columns) =
            if owner.is_empty() { ("", "") } else { ("_by_rank", "ProcessID,Hostname,") };
        let mut add = |subject: &str, rows: &[(&str, Statistics)]| {
            let name = format!("{subject}_summary{ending}");
            let place = tables.iter().position(|table| table.name == name).unwrap_or_else(|| {
                let columns =
                    format!("{first_columns}{COLUMNS}").split(',').map(Into::into).collect();
                tables.push(SummaryTable { name, columns, rows: Vec::new() });
                tables.len() - 1
            });
            let whole_ns: f64 = rows.iter().map(|(_, of)| of.total_ns as f64).sum();
            tables[place].rows.extend(rows.iter().map(|(name, of)| {
                let share = 100.0 * of.total_ns as f64 / whole_ns;
                let deviation = (of.calls > 1).then(|| of.deviation_ns());
                let row = json!([
                    name,
                    of.calls,
                    of.total_ns,
                    of.mean_ns(),
                    share,
                    of.min_ns,
                    of.max_ns,
                    deviation
                ]);
                owner.iter().chain(row.as_array().into_iter().flatten()).cloned().collect()
            }));
        };
        let mut sections = totals.sections();
        sections.retain(|(section, _)| self.is_wanted(*section));
        for (section, _) in &sections {
            add(table_name(*section), &totals.names(*section));
        }
        if self.domain_summary {
            let names: Vec<_> =
                sections.iter().map(|(at, _)| table_name(*at).to_ascii_uppercase()).collect();
            let rows = names.iter().zip(&sections).map(|(name, (_, all))| (name.as_str(), *all));
            add("domain", &rows.collect::<Vec<_>>());
        }
    }
}
