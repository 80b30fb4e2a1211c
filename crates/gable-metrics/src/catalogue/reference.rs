//! Writes the pages of `docs/metrics` from the built-in catalogues, and fails when they are stale.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;

use super::assemble::BUILT_IN;
use super::syntax::{self, Kind};
use super::{Catalogue, Row, Table};
use crate::{Formula, Source};

const UPDATE: &str = "GABLE_UPDATE_DOCS";

/// The file, the title and the family of architectures of each page.
const PAGES: [(&str, &str, &str); 5] = [
    ("amd-cdna.md", "AMD CDNA", "gfx9"),
    ("amd-rdna.md", "AMD RDNA", "gfx115x"),
    ("amd-radeon.md", "AMD Radeon", "radeon"),
    ("nvidia.md", "NVIDIA", "nvidia"),
    ("cpu.md", "CPU", "cpu"),
];

/// The members of a family, oldest first. NVIDIA's are not declared, only named in conditions.
fn members(family: &str) -> Vec<String> {
    let parse = |(name, text): &(&str, &str)| syntax::parse(&Source::new(*name, *text)).unwrap();
    let mut declared = Vec::new();
    let mut chips = BTreeSet::<u32>::new();
    for statement in BUILT_IN.iter().flat_map(parse) {
        let tags = statement.condition.tags.iter();
        chips.extend(tags.filter_map(|tag| tag.name.strip_prefix("sm_")?.parse::<u32>().ok()));
        if let Kind::Architecture { name, families } = statement.kind
            && families.iter().any(|it| it == family)
        {
            declared.push(name);
        }
    }
    if family == "nvidia" { chips.iter().map(|at| format!("sm_{at}")).collect() } else { declared }
}

/// One thing, as each architecture of a family has it or lacks it.
type ByArch<T> = Vec<Option<T>>;

/// Matches the architectures' items by key, and keeps the order of each list.
fn align<K: PartialEq, T: Copy>(lists: Vec<Vec<(K, T)>>) -> Vec<ByArch<T>> {
    let count = lists.len();
    let mut all: Vec<(K, ByArch<T>)> = Vec::new();
    for (arch, list) in lists.into_iter().enumerate() {
        let mut next = 0;
        for (key, item) in list {
            let known =
                all.iter().position(|(other, items)| *other == key && items[arch].is_none());
            let place = known.unwrap_or_else(|| {
                all.insert(next, (key, vec![None; count]));
                next
            });
            all[place].1[arch] = Some(item);
            next = place + 1;
        }
    }
    all.into_iter().map(|(_, items)| items).collect()
}

/// A catalogue's text, kept from becoming Markdown.
fn prose(text: &str) -> String {
    text.replace('|', "\\|").replace('<', "&lt;").replace('*', "\\*")
}

fn code(formula: &Formula) -> String {
    format!("`{}`", formula.text().replace('|', "\\|"))
}

/// A row of a table of one architecture.
#[derive(Clone, Copy)]
struct Metric<'a> {
    catalogue: &'a Catalogue,
    panel: u32,
    table: &'a Table,
    index: usize,
}

impl Metric<'_> {
    fn row(&self) -> &Row {
        &self.table.rows[self.index]
    }

    fn id(&self) -> String {
        let last = if self.table.per_channel { "*channel*".into() } else { self.index.to_string() };
        format!("{}.{}.{last}", self.panel, self.table.number)
    }

    fn unit(&self) -> String {
        let unit = prose(self.row().attributes.unit.as_deref().unwrap_or_default());
        if self.catalogue.is_normalised(self.row()) { unit + " †" } else { unit }
    }

    fn formulas(&self) -> String {
        let titled = |(formula, column): (_, &super::panel::Column)| {
            format!("{}: {}", prose(&column.title), code(formula))
        };
        let mut parts = match &self.row().formulas[..] {
            [only] => vec![code(only)],
            several => several.iter().zip(&self.table.columns).map(titled).collect(),
        };
        let peak = self.row().attributes.peak.iter().filter(|peak| peak.text() != "100");
        parts.extend(peak.map(|peak| format!("peak {}", code(peak))));
        parts.join(", ")
    }
}

struct Page {
    catalogues: Vec<Catalogue>,
}

impl Page {
    /// Names rising places in the family, with a run of three or more as a range.
    fn architectures(&self, places: &[usize]) -> String {
        let name = |place: &usize| self.catalogues[*place].arch.as_str();
        let runs = places.chunk_by(|one, next| one + 1 == *next).map(|run| match run {
            [first, _, .., last] => format!("{}–{}", name(first), name(last)),
            few => Vec::from_iter(few.iter().map(name)).join(", "),
        });
        Vec::from_iter(runs).join(", ")
    }

    /// The text that the architectures share, or else each text with those that have it.
    fn cell<T>(&self, items: &[Option<T>], text: impl Fn(&T) -> String) -> String {
        let mut groups: Vec<(String, Vec<usize>)> = Vec::new();
        for (place, item) in items.iter().enumerate() {
            let Some(text) = item.as_ref().map(&text) else { continue };
            match groups.iter_mut().find(|group| group.0 == text) {
                Some(group) => group.1.push(place),
                None => groups.push((text, vec![place])),
            }
        }
        let lines = groups.iter().map(|(text, places)| match groups.len() {
            1 => text.clone(),
            _ => format!("*{}:* {text}", self.architectures(places)),
        });
        Vec::from_iter(lines).join("<br>")
    }

    /// Which architectures have a thing, if fewer do than have what it is `within`.
    fn only<T, U>(&self, items: &[Option<T>], within: &[Option<U>]) -> String {
        let places = Vec::from_iter((0..items.len()).filter(|&place| items[place].is_some()));
        if places.len() == within.iter().flatten().count() {
            return String::new();
        }
        format!(" *({} only)*", self.architectures(&places))
    }

    fn write(&self, out: &mut String, title: &str) -> std::fmt::Result {
        let all = Vec::from_iter(self.catalogues.iter().map(Some));
        let names = Vec::from_iter(self.catalogues.iter().map(|it| it.arch.as_str())).join(", ");
        writeln!(out, "# {title} metrics\n\nFor {names}.")?;
        writeln!(out, "This page is generated: see [how to read it](README.md).\n")?;
        let panels = self.catalogues.iter().map(|it| it.panels.iter().map(|at| (at.number, at)));
        let panels = align(panels.map(Vec::from_iter).collect());
        writeln!(out, "| Panel | Alias | Title |\n|--:|---|---|")?;
        for panel in &panels {
            let first = panel.iter().flatten().next().unwrap();
            let number = first.number;
            let alias = &first.alias;
            let title = prose(&first.title);
            let optional = if first.is_optional { "; counted only with `-b`" } else { "" };
            let only = self.only(panel, &all);
            let link = gable_testkit::anchor(&format!("{number} {}", first.title));
            writeln!(out, "| {number} | `{alias}` | [{title}](#{link}){only}{optional} |")?;
        }
        writeln!(out, "\nThe [named quantities](#quantities) of the formulas are at the end.")?;
        for panel in &panels {
            let first = panel.iter().flatten().next().unwrap();
            writeln!(out, "\n## {} {}", first.number, prose(&first.title))?;
            let tables = panel.iter().zip(&self.catalogues).map(|(panel, catalogue)| {
                let tables = panel.iter().flat_map(|it| it.tables.iter().map(|at| (it.number, at)));
                let keyed =
                    |(panel, table): (_, &'_ Table)| (table.number, panel, table.title.clone());
                let first_row = |(panel, table)| Metric { catalogue, panel, table, index: 0 };
                tables.map(|table| (keyed(table), first_row(table))).collect()
            });
            for table in align(tables.collect()) {
                self.write_table(out, &table, &self.only(&table, panel))?;
            }
        }
        self.write_quantities(out)
    }

    /// A table is given by its first row.
    fn write_table(
        &self,
        out: &mut String,
        table: &[Option<Metric<'_>>],
        only: &str,
    ) -> std::fmt::Result {
        let Metric { panel, table: first, .. } = table.iter().flatten().next().unwrap();
        writeln!(out, "\n### {panel}.{} {}{only}\n", first.number, prose(&first.title))?;
        let columns = self.cell(table, |metric| {
            let titles = metric.table.columns.iter().map(|column| prose(&column.title));
            Vec::from_iter(titles).join(", ")
        });
        writeln!(out, "Columns: {columns}.\n")?;
        writeln!(out, "| Id | Metric | Unit | Meaning | Formula |\n|---|---|---|---|---|")?;
        let rows = table.iter().map(|first| {
            let rows = first.iter().flat_map(|first| {
                let rows = first.table.rows.iter().enumerate();
                rows.map(|(index, row)| (&row.title, Metric { index, ..*first }))
            });
            rows.collect()
        });
        for metric in align(rows.collect()) {
            let cells = [
                self.cell(&metric, Metric::id),
                self.cell(&metric, |it| prose(&it.row().title)) + &self.only(&metric, table),
                self.cell(&metric, Metric::unit),
                self.cell(&metric, |it| prose(it.row().description())),
                self.cell(&metric, Metric::formulas),
            ];
            writeln!(out, "| {} |", cells.join(" | "))?;
        }
        Ok(())
    }

    /// The shared quantities, and all that they and the metrics rest on.
    fn write_quantities(&self, out: &mut String) -> std::fmt::Result {
        let used = |catalogue: &Catalogue| {
            let tables = catalogue.panels.iter().flat_map(|panel| &panel.tables);
            let of_rows = tables.flat_map(|table| &table.rows).flat_map(Row::formulas_and_peak);
            let shared = catalogue.shared_quantities().map(|(_, quantity)| &quantity.formula);
            let mut names = catalogue.names_under(of_rows.chain(shared));
            names.extend(catalogue.shared_quantities().map(|(name, _)| name.clone()));
            names.extend(["per_wave", "per_cycle", "per_second"].map(String::from));
            names.retain(|name| catalogue.quantities.contains_key(name));
            names
        };
        writeln!(out, "\n## Quantities\n\n| Name | Unit | Meaning | Formula |\n|---|---|---|---|")?;
        let all = Vec::from_iter(self.catalogues.iter().map(Some));
        for name in BTreeSet::from_iter(self.catalogues.iter().flat_map(used)) {
            let found = Vec::from_iter(self.catalogues.iter().map(|it| it.quantities.get(&name)));
            let text = |text: &Option<String>| prose(text.as_deref().unwrap_or_default());
            let mark =
                if found.iter().flatten().any(|it| it.attributes.shared) { " ‡" } else { "" };
            let cells = [
                format!("`{name}`{mark}{}", self.only(&found, &all)),
                self.cell(&found, |it| text(&it.attributes.unit)),
                self.cell(&found, |it| text(&it.attributes.description)),
                self.cell(&found, |it| code(&it.formula)),
            ];
            writeln!(out, "| {} |", cells.join(" | "))?;
        }
        Ok(())
    }
}

#[test]
fn the_metric_reference_is_what_the_catalogues_say() {
    for (file, title, family) in PAGES {
        let catalogues =
            members(family).into_iter().map(|arch| Catalogue::built_in(&arch).unwrap());
        let mut text = String::new();
        Page { catalogues: catalogues.collect() }.write(&mut text, title).unwrap();
        let path = gable_testkit::project_root().join("docs/metrics").join(file);
        if std::env::var_os(UPDATE).is_some() {
            fs::write(&path, &text).unwrap();
        }
        assert!(
            fs::read_to_string(&path).is_ok_and(|found| found == text),
            "docs/metrics/{file} is stale; run `{UPDATE}=1 cargo test -p gable-metrics reference`"
        );
    }
}
