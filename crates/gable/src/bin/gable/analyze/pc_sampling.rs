//! The flags of panel 21, which lists PC samples.

use clap::{Args, ValueEnum};
use gable::analysis::views::{self, Display};
use gable::analysis::{Analysis, Analyzer, InstructionSamples, Settings, chosen_samples};
use gable::document::Document;

#[derive(Args)]
#[command(next_help_heading = "Display")]
pub struct PcSamplingFlags {
    /// The order of the instructions in panel 21
    #[arg(long, value_enum, default_value_t, value_name = "KEY")]
    pc_sampling_sorting_type: Order,

    /// How many instructions panel 21 lists; 0 for all
    #[arg(long, default_value_t = 10, value_name = "N")]
    pc_sampling_rows: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
enum Order {
    /// The most samples first
    #[default]
    Count,
    /// By address
    Offset,
}

impl PcSamplingFlags {
    /// The [`chosen_samples`], in the order asked for.
    pub fn chosen(
        &self,
        analyzer: &Analyzer,
        settings: &Settings,
        analysis: &mut Analysis,
    ) -> anyhow::Result<Option<Vec<InstructionSamples>>> {
        let mut samples = chosen_samples(analyzer, settings, analysis)?;
        if let (Some(rows), Order::Count) = (&mut samples, self.pc_sampling_sorting_type) {
            rows.sort_by_key(|row| std::cmp::Reverse(row.count));
        }
        Ok(samples)
    }

    pub fn document(&self, rows: &[InstructionSamples], display: &Display) -> Document {
        let shown = if self.pc_sampling_rows == 0 { usize::MAX } else { self.pc_sampling_rows };
        views::pc_sample_table(rows, shown, display)
    }
}
