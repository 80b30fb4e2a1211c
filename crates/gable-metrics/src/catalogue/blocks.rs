//! A choice of panels, tables and metrics, made by id or alias.

use super::{Catalogue, CatalogueError};

/// Panels that list the recording itself, and so have no formulas.
const LISTING_PANELS: [(u32, &str, &str); 2] =
    [(0, "topstats", "Top Stats"), (1, "sysinfo", "System Info")];

/// The number, alias and title of the panel that lists sampled instructions.
pub const PC_SAMPLING_PANEL: (u32, &str, &str) = (21, "pc_sampling", "PC Sampling");

impl Catalogue {
    /// Whether [`PC_SAMPLING_PANEL`] can be chosen: the samples are AMD's.
    pub fn has_pc_sampling(&self) -> bool {
        self.arch.starts_with("gfx") && self.panel(PC_SAMPLING_PANEL.0).is_none()
    }

    /// The number, alias and title of every panel that can be chosen.
    pub fn panel_names(&self) -> impl Iterator<Item = (u32, &str, &str)> {
        let with_metrics = self
            .panels
            .iter()
            .map(|panel| (panel.number, panel.alias.as_str(), panel.title.as_str()));
        let sampling = self.has_pc_sampling().then_some(PC_SAMPLING_PANEL);
        let mut all: Vec<_> =
            LISTING_PANELS.into_iter().chain(with_metrics).chain(sampling).collect();
        all.sort_by_key(|(number, ..)| *number);
        all.into_iter()
    }
}

/// A choice of panels, tables and metrics. The default is everything.
#[derive(Clone, Debug, Default)]
pub struct Blocks {
    /// The leading parts of the chosen ids.
    prefixes: Option<Vec<Vec<u32>>>,
}

impl Blocks {
    /// No metric at all.
    pub fn none() -> Self {
        Self { prefixes: Some(Vec::new()) }
    }

    /// Reads ids such as `17`, `17.2` and `17.2.3`, and aliases. An empty list is everything.
    pub fn parse(catalogue: &Catalogue, blocks: &[String]) -> Result<Self, CatalogueError> {
        let unknown = |block: &String| CatalogueError::UnknownBlock {
            block: block.clone(),
            arch: catalogue.arch.clone(),
        };
        let prefixes =
            blocks.iter().map(|block| resolve(catalogue, block).ok_or_else(|| unknown(block)));
        Ok(Self {
            prefixes: Some(prefixes.collect::<Result<_, _>>()?).filter(|_| !blocks.is_empty()),
        })
    }

    /// The whole panels that a recording was made for. Names that this catalogue lacks, such as
    /// hardware blocks, leave nothing to go by, so they choose everything.
    pub fn recorded(catalogue: &Catalogue, blocks: &[String]) -> Self {
        let panels: Vec<String> =
            blocks.iter().filter_map(|block| block.split('.').next()).map(str::to_owned).collect();
        Self::parse(catalogue, &panels).unwrap_or_default()
    }

    /// Whether nothing was left out.
    pub fn is_everything(&self) -> bool {
        self.prefixes.is_none()
    }

    /// Whether a panel, or part of it, was chosen by its id or alias.
    pub fn names_panel(&self, panel: u32) -> bool {
        !self.is_everything() && self.overlaps(&[panel])
    }

    pub(crate) fn has_table(&self, panel: u32, table: u32) -> bool {
        self.overlaps(&[panel, table])
    }

    pub(crate) fn has_row(&self, panel: u32, table: u32, row: usize) -> bool {
        self.overlaps(&[panel, table, row as u32])
    }

    fn overlaps(&self, id: &[u32]) -> bool {
        let agrees = |prefix: &Vec<u32>| prefix.iter().zip(id).all(|(a, b)| a == b);
        self.prefixes.as_ref().is_none_or(|prefixes| prefixes.iter().any(agrees))
    }
}

fn resolve(catalogue: &Catalogue, block: &str) -> Option<Vec<u32>> {
    if let Some((number, ..)) =
        catalogue.panel_names().find(|(_, alias, _)| alias.eq_ignore_ascii_case(block))
    {
        return Some(vec![number]);
    }
    let id: Vec<u32> = block.split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    let table = |panel, table| {
        catalogue.panel(panel)?.tables.iter().find(|candidate| candidate.number == table)
    };
    let exists = match id[..] {
        [panel, ..] if LISTING_PANELS.iter().any(|(number, ..)| *number == panel) => true,
        [panel] | [panel, 1] if panel == PC_SAMPLING_PANEL.0 && catalogue.has_pc_sampling() => true,
        [panel] => catalogue.panel(panel).is_some(),
        [panel, number] => table(panel, number).is_some(),
        [panel, number, row] => table(panel, number)
            .is_some_and(|table| table.per_channel || (row as usize) < table.rows.len()),
        _ => false,
    };
    exists.then_some(id)
}
