//! The tables of times that `--summary` prints when the program has ended.

use std::io::Write;

use clap::Args;
use gable::document::{Cell, ColumnKind, Document, percent, to_text};
use gable::timeline::{Section, Statistics, Totals};
use gable::trace::Summary;
use regex::Regex;

use crate::output;
use crate::values::TimeUnit;

#[derive(Args)]
pub struct SummaryFlags {
    /// Print one table of everything
    #[arg(short = 'S', long)]
    summary: bool,

    /// Print a table for each domain
    #[arg(short = 'D', long)]
    summary_per_domain: bool,

    /// Print a table for the domains that match each of these, such as 'KERNEL_DISPATCH|MEMORY_COPY'
    #[arg(long, value_name = "REGEX", num_args = 1..)]
    summary_groups: Vec<Regex>,

    /// stderr, stdout, or a name for a text file beside the others
    #[arg(long, value_name = "FILE", default_value = "stderr")]
    summary_output_file: String,

    /// The unit of the tables
    #[arg(short = 'u', long, value_name = "UNIT", default_value = "nsec", ignore_case = true)]
    summary_units: TimeUnit,
}

impl SummaryFlags {
    pub fn is_on(&self) -> bool {
        self.summary || self.summary_per_domain || !self.summary_groups.is_empty()
    }

    /// Prints the tables that were asked for, of all processes together.
    pub fn print(&self, summary: &Summary, overwrite: bool) -> anyhow::Result<()> {
        let document = self.document(&summary.totals);
        let rendered = |width| output::without_colour(&to_text(&document, width));
        match self.summary_output_file.as_str() {
            "stdout" => output::print(&document)?,
            "stderr" => std::io::stderr().write_all(rendered(output::width()).as_bytes())?,
            name => {
                let mut path = summary.prefix.clone();
                path.as_mut_os_string().push(format!("_{}.txt", name.trim_end_matches(".txt")));
                gable::files::write(&path, rendered(usize::MAX).as_bytes(), overwrite)?;
            }
        }
        Ok(())
    }

    fn document(&self, totals: &Totals) -> Document {
        let sections: Vec<Section> =
            totals.sections().into_iter().map(|(section, _)| section).collect();
        let mut document = Document::default();
        let mut add = |title: String, wanted: &dyn Fn(Section) -> bool| {
            let rows = sections.iter().filter(|&&section| wanted(section)).flat_map(|&section| {
                totals.names(section).into_iter().map(move |(name, times)| (name, section, times))
            });
            document.heading(1, title);
            self.add_table(&mut document, rows.collect());
        };
        for &section in sections.iter().filter(|_| self.summary_per_domain) {
            add(format!("{} SUMMARY", section.domain()), &|other| other == section);
        }
        for group in &self.summary_groups {
            add(format!("{group} SUMMARY"), &|section| group.is_match(&section.domain()));
        }
        if self.summary {
            add("SUMMARY".to_owned(), &|_| true);
        }
        document
    }

    fn add_table(&self, document: &mut Document, mut rows: Vec<(&str, Section, Statistics)>) {
        rows.sort_by_key(|row| std::cmp::Reverse(row.2.total_ns));
        let all_ns: f64 = rows.iter().map(|row| row.2.total_ns as f64).sum();
        let unit = format!("{:?}", self.summary_units).to_lowercase();
        let unit_ns = self.summary_units.duration().as_nanos() as f64;
        let time =
            |ns: f64| Cell::text(format!("{:.*}", (unit_ns.log10() as usize).min(6), ns / unit_ns));
        let titles =
            ["Calls", &format!("Total ({unit})"), "Average", "Share", "Min", "Max", "Std dev"];
        let mut columns = vec![ColumnKind::Name.titled("Name"), ColumnKind::Text.titled("Domain")];
        columns.extend(titles.map(|title| ColumnKind::Number.titled(title)));
        let rows = rows.into_iter().map(|(name, section, times)| {
            vec![
                Cell::text(name),
                Cell::text(section.domain()),
                Cell::text(times.calls),
                time(times.total_ns as f64),
                time(times.mean_ns()),
                Cell::text(percent(100.0 * times.total_ns as f64 / all_ns.max(1.0))),
                time(times.min_ns as f64),
                time(times.max_ns as f64),
                time(times.deviation_ns()),
            ]
        });
        document.table(columns, rows);
    }
}
