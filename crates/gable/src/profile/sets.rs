//! `--set`: a few related metrics, which take one pass on AMD.

use std::collections::BTreeSet;

use gable_metrics::{Catalogue, CatalogueError};
use gable_report::ColumnKind::Text;
use gable_report::{Cell, Document};

/// A table's id, and what the titles of some of its rows contain. Rows move between architectures.
type Rows = &'static [(&'static str, &'static [&'static str])];

pub struct Set {
    pub name: &'static str,
    meaning: &'static str,
    cdna: Rows,
    rdna: Rows,
    /// On other devices, these shared quantities.
    quantities: &'static [&'static str],
}

pub const SETS: [Set; 4] = [
    Set {
        name: "compute_thruput_util",
        meaning: "How busy the arithmetic units are",
        cdna: &[("11.2", &["ALU Utilization", "VMEM Util", "Branch Util", "VALU Active Threads"])],
        rdna: &[],
        quantities: &["vector_busy", "matrix_busy"],
    },
    Set {
        name: "compute_thruput_flops",
        meaning: "Rates of arithmetic",
        cdna: &[("2.1", &["MFMA FLOPs", "MFMA IOPs"])],
        rdna: &[("2.1", &["VALU FLOPs"])],
        quantities: &["flops"],
    },
    Set {
        name: "mem_thruput",
        meaning: "Traffic through LDS and the caches",
        cdna: &[("2.1", &["LDS Ban"]), ("16.1", &["Utilization"]), ("17.1", &["Utilization"])],
        rdna: &[
            ("2.1", &["LDS Bank"]),
            ("3.4", &["Bandwidth"]),
            ("3.6", &["Util"]),
            ("3.8", &["Util"]),
        ],
        quantities: &["dram_bytes", "l2_bytes", "l1_bytes", "lds_bytes"],
    },
    Set {
        name: "launch_stats",
        meaning: "The size and resources of launches",
        cdna: &[("7.1", &["Size", "Total Wavefronts", "GPRs", "Allocation"])],
        rdna: &[("7.2", &["Size", "GPRs", "Allocation"]), ("7.3", &["Dispatched Waves"])],
        quantities: &["occupancy"],
    },
];

impl Set {
    /// The ids and titles of its metrics; none where it is made of shared quantities.
    fn metrics<'a>(&self, catalogue: &'a Catalogue) -> Vec<(String, &'a str)> {
        let wanted = match catalogue.arch.strip_prefix("gfx") {
            Some(number) if number.starts_with('9') => self.cdna,
            Some(_) => self.rdna,
            None => &[],
        };
        let mut metrics = Vec::new();
        for panel in &catalogue.panels {
            for table in &panel.tables {
                let id = format!("{}.{}", panel.number, table.number);
                let words = wanted.iter().find(|it| it.0 == id).map_or(&[][..], |it| it.1);
                let rows = table.rows.iter().map(|row| row.title.as_str()).enumerate();
                let rows = rows.filter(|(_, title)| words.iter().any(|word| title.contains(word)));
                metrics.extend(rows.map(|(index, title)| (format!("{id}.{index}"), title)));
            }
        }
        metrics
    }

    pub fn ids(&self, catalogue: &Catalogue) -> Vec<String> {
        self.metrics(catalogue).into_iter().map(|(id, _)| id).collect()
    }

    pub fn counter_groups(
        &self,
        catalogue: &Catalogue,
    ) -> Result<Vec<BTreeSet<String>>, CatalogueError> {
        match &self.ids(catalogue)[..] {
            [] => Ok(self.quantities.iter().map(|name| catalogue.counters_of(name)).collect()),
            ids => catalogue.counter_groups(ids),
        }
    }
}

/// The names of the sets: a few related metrics each, which take one pass on AMD.
pub fn names() -> Vec<&'static str> {
    SETS.iter().map(|set| set.name).collect()
}

/// The sets, with their metrics if the architecture is known.
pub fn list(catalogue: Option<&Catalogue>) -> Document {
    let row = |set: &Set| {
        let metrics = catalogue.map(|catalogue| match &set.metrics(catalogue)[..] {
            [] => set.quantities.join(", "),
            metrics => Vec::from_iter(metrics.iter().map(|(id, _)| id.as_str())).join(" "),
        });
        [set.name.into(), set.meaning.into()].into_iter().chain(metrics).map(Cell::text).collect()
    };
    let titles = ["Set", "Meaning"].into_iter().chain(catalogue.map(|_| "Metrics"));
    let mut document = Document::default();
    document.table(Vec::from_iter(titles.map(|title| Text.titled(title))), SETS.iter().map(row));
    document
}
