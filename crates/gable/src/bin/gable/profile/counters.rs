//! The flags that choose counters.

use std::path::PathBuf;

use clap::Args;
use clap::builder::PossibleValuesParser;
use gable::profile::{CounterChoice, HARDWARE_BLOCKS, set_names};

#[derive(Args)]
#[command(next_help_heading = "Counters")]
pub struct CounterFlags {
    /// Count only what these panels (17), tables (17.2), metrics (17.2.3) or aliases (sol) need
    #[arg(short, long = "block", value_name = "ID|ALIAS", num_args = 1.., value_delimiter = ',')]
    pub blocks: Vec<String>,

    /// Count only in these hardware blocks of an AMD GPU
    #[arg(long, value_name = "BLOCK", num_args = 1.., value_delimiter = ',', ignore_case = true, value_parser = HARDWARE_BLOCKS)]
    ipblocks: Vec<String>,

    /// Count only what a set of metrics needs; see --list-sets
    #[arg(long, hide_possible_values = true, value_parser = PossibleValuesParser::new(set_names()), conflicts_with_all = ["blocks", "ipblocks"])]
    set: Option<String>,

    /// Count only what the roofline needs, and draw it in PDFs
    #[arg(long, conflicts_with_all = ["blocks", "ipblocks", "set", "no_roof"], help_heading = "Roofline")]
    pub roof_only: bool,

    /// Count for the panels in this directory too: .gable files, or rocprof-compute's YAML
    #[arg(long, value_name = "DIR")]
    config_dir: Option<PathBuf>,

    /// Count for panel 30 too, which analyzes the memory bandwidth of gfx950
    #[arg(long)]
    membw_analysis: bool,
}

impl CounterFlags {
    pub fn choice(&self) -> CounterChoice {
        // `-b` names hardware blocks too; in capitals, since `cpc` is a panel.
        let is_hardware = |block: &String| HARDWARE_BLOCKS.contains(&block.as_str());
        let (mut hardware_blocks, blocks): (Vec<_>, _) =
            self.blocks.iter().cloned().partition(is_hardware);
        hardware_blocks.extend(self.ipblocks.iter().map(|block| block.to_ascii_uppercase()));
        CounterChoice {
            named: Vec::new(),
            blocks,
            hardware_blocks,
            set: self.set.clone(),
            roof_only: self.roof_only,
            config_dir: self.config_dir.clone(),
            memory_bandwidth: self.membw_analysis,
            unread_levels: false,
        }
    }
}
