//! From the metrics that were chosen to the counters that they need.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{bail, ensure};
use clap::Args;
use clap::builder::PossibleValuesParser;
use gable_collect::profile::Counters;
use gable_metrics::{Blocks, Catalogue, PC_SAMPLING_PANEL};

use super::sets::{SETS, Set};

const HARDWARE_BLOCKS: [&str; 9] = ["SQ", "SQC", "TA", "TD", "TCP", "TCC", "SPI", "CPC", "CPF"];
/// What the metrics of every hardware block are divided by.
const DIVISORS: [&str; 3] = ["GRBM_GUI_ACTIVE", "GRBM_COUNT", "SQ_WAVES"];
/// Omniperf writes a file for each of these, also where no metric reads it.
const OMNIPERF_LEVELS: [&str; 2] = ["SQ_INST_LEVEL_SMEM_ACCUM", "SQ_INST_LEVEL_VMEM_ACCUM"];
const ROOFLINE_PANEL: u32 = 4;

#[derive(Args, Default)]
#[command(next_help_heading = "Counters")]
pub struct CounterFlags {
    /// Count only what these panels (17), tables (17.2), metrics (17.2.3) or aliases (sol) need
    #[arg(short, long = "block", value_name = "ID|ALIAS", num_args = 1.., value_delimiter = ',')]
    blocks: Vec<String>,

    /// Count only in these hardware blocks of an AMD GPU
    #[arg(long, value_name = "BLOCK", num_args = 1.., value_delimiter = ',', ignore_case = true, value_parser = HARDWARE_BLOCKS)]
    ipblocks: Vec<String>,

    /// Count only what a set of metrics needs; see --list-sets
    #[arg(long, hide_possible_values = true, value_parser = PossibleValuesParser::new(SETS.map(|set| set.name)), conflicts_with_all = ["blocks", "ipblocks"])]
    set: Option<String>,

    /// Count only what the roofline needs, and draw it in PDFs
    #[arg(long, conflicts_with_all = ["blocks", "ipblocks", "set", "no_roof"], help_heading = "Roofline")]
    pub roof_only: bool,

    /// Count for the panels in this directory too: .gable files, or rocprof-compute's YAML
    #[arg(long, value_name = "DIR")]
    config_dir: Option<PathBuf>,

    #[arg(long, hide = true)]
    membw_analysis: bool,

    /// Whether to follow Omniperf, which no flag says.
    #[arg(skip)]
    pub as_omniperf: bool,
}

impl CounterFlags {
    pub fn catalogue(&self, arch: &str) -> anyhow::Result<Catalogue> {
        match &self.config_dir {
            Some(directory) => crate::analyze::panels::load(directory, arch),
            None => Ok(Catalogue::built_in(arch)?),
        }
    }

    /// `-b` names hardware blocks too, as Omniperf's does; in capitals, since `cpc` is a panel.
    fn is_hardware(&self, block: &str) -> bool {
        HARDWARE_BLOCKS
            .iter()
            .any(|name| *name == block || self.as_omniperf && name.eq_ignore_ascii_case(block))
    }

    fn hardware_blocks(&self) -> Vec<String> {
        let named = self.blocks.iter().filter(|block| self.is_hardware(block));
        named.chain(&self.ipblocks).map(|block| block.to_ascii_uppercase()).collect()
    }

    fn ids(&self) -> Vec<String> {
        let ids = self.blocks.iter().filter(|block| !self.is_hardware(block)).cloned();
        ids.chain(self.roof_only.then(|| ROOFLINE_PANEL.to_string())).collect()
    }

    fn set(&self) -> Option<&'static Set> {
        SETS.iter().find(|set| Some(set.name) == self.set.as_deref())
    }

    /// What the workload records of the choice, on an architecture if one is known.
    pub fn blocks(&self, catalogue: Option<&Catalogue>) -> Vec<String> {
        match self.set().zip(catalogue) {
            Some((set, catalogue)) => set.ids(catalogue),
            // Hardware blocks feed any number of panels.
            None if self.hardware_blocks().is_empty() => self.ids(),
            None => Vec::new(),
        }
    }

    /// Whether the chosen metrics include the roofline.
    pub fn wants_roofline(&self, catalogue: &Catalogue) -> bool {
        let chosen = Blocks::parse(catalogue, &self.blocks(None)).unwrap_or_default();
        self.set.is_none() && (chosen.is_everything() || chosen.names_panel(ROOFLINE_PANEL))
    }

    /// The counters to collect on an architecture.
    pub fn on(&self, arch: &str) -> anyhow::Result<Counters> {
        let catalogue = self.catalogue(arch)?;
        let ids = self.ids();
        let hardware = self.hardware_blocks();
        ensure!(
            !self.roof_only || counts_flops(&catalogue),
            "--roof-only needs counters of floating-point operations, and {arch} has none; leave it \
             out for bandwidths and the other metrics"
        );
        ensure!(
            hardware.is_empty() || arch.starts_with("gfx"),
            "{arch} has no hardware block {}, which is AMD's; choose panels with -b, from \
             `gable profile --list-blocks {arch}`",
            hardware.join(" or ")
        );
        if catalogue.has_pc_sampling()
            && Blocks::parse(&catalogue, &ids)?.names_panel(PC_SAMPLING_PANEL.0)
        {
            bail!("gable reads PC samples but does not record them; use rocprofv3 for that");
        }
        let mut groups = match self.set() {
            Some(set) => set.counter_groups(&catalogue)?,
            None if ids.is_empty() && hardware.is_empty() => self.all_groups(&catalogue)?,
            None if ids.is_empty() => Vec::new(),
            None => catalogue.counter_groups(&ids)?,
        };
        if let Some(set) = self.set().filter(|_| groups.iter().all(BTreeSet::is_empty)) {
            bail!("{arch} has no counters for the set {}", set.name);
        }
        if !hardware.is_empty() {
            let is_inside = |name: &String| {
                hardware.iter().any(|block| name.split('_').next() == Some(block))
                    || DIVISORS.contains(&name.as_str())
                    || name == "GRBM_SPI_BUSY" && hardware.iter().any(|block| block == "SPI")
            };
            let inside = |group: BTreeSet<_>| group.into_iter().filter(is_inside).collect();
            groups.extend(self.all_groups(&catalogue)?.into_iter().map(inside));
        }
        Ok(Counters { groups })
    }

    fn all_groups(&self, catalogue: &Catalogue) -> anyhow::Result<Vec<BTreeSet<String>>> {
        let mut groups = catalogue.counter_groups(&[])?;
        if self.membw_analysis {
            groups.extend(catalogue.counter_groups(&["membw_analysis".into()])?);
        }
        if self.as_omniperf && catalogue.arch.starts_with("gfx9") {
            groups.extend(OMNIPERF_LEVELS.map(|name| BTreeSet::from([name.to_owned()])));
        }
        Ok(groups)
    }
}

/// Whether kernels can be placed on a roofline.
pub fn counts_flops(catalogue: &Catalogue) -> bool {
    !catalogue.counters_of("flops").is_empty()
}
