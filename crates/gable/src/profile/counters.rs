//! From the metrics that were chosen to the counters that they need.

use clap::Args;
use gable_collect::profile::Counters;
use gable_metrics::Catalogue;

#[derive(Args)]
#[command(next_help_heading = "Counters")]
pub struct CounterFlags {
    /// Count only what these panels, tables or metrics need, which takes fewer runs
    #[arg(short, long = "block", value_name = "ID", num_args = 1.., value_delimiter = ',')]
    blocks: Vec<String>,
}

impl CounterFlags {
    /// What the workload records of the choice.
    pub fn blocks(&self) -> Vec<String> {
        self.blocks.clone()
    }

    /// The counters to collect on an architecture.
    pub fn on(&self, arch: &str) -> anyhow::Result<Counters> {
        Ok(Counters { groups: Catalogue::built_in(arch)?.counter_groups(&self.blocks)? })
    }
}
