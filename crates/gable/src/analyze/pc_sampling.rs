//! Panel 21: which PC samples of a workload are shown, and in what order.

use std::collections::{HashMap, HashSet};

use clap::{Args, ValueEnum};
use gable_formats::workload::{PcSamples, pc_sample_file};
use gable_metrics::PC_SAMPLING_PANEL;
use gable_metrics::analysis::{Analysis, Settings};
use gable_model::{Dispatch, InstructionSamples, Warning, WarningKind, demangled};
use gable_report::Document;
use gable_report::analysis::{self as views, Display};

use super::input::Opened;
use crate::progress;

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
        opened: &Opened,
        settings: &Settings,
        analysis: &mut Analysis,
    ) -> anyhow::Result<Option<Vec<InstructionSamples>>> {
        let mut samples = chosen_samples(opened, settings, analysis)?;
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

/// Adds every row to the analysis's own panels, which CSV and JSON are written from.
pub fn add_as_metrics(rows: &[InstructionSamples], analysis: &mut Analysis) {
    let kernels = analysis.kernels.iter();
    let ranks: HashMap<_, _> = kernels.map(|one| (demangled(&one.name), one.rank)).collect();
    let panel = views::pc_sample_panel(rows, |name| ranks.get(&demangled(name)).copied());
    analysis.panels.extend((!rows.is_empty()).then_some(panel));
}

/// Whether a workload was recorded for its samples alone.
pub fn has_only_samples(opened: &Opened) -> bool {
    let (number, alias, _) = PC_SAMPLING_PANEL;
    let blocks = &opened.workload.recorded_blocks;
    !blocks.is_empty() && blocks.iter().all(|block| *block == number.to_string() || block == alias)
}

/// The samples of the selected kernels, if panel 21 was chosen and there is something to say of
/// it. What is wrong goes into the analysis's warnings.
pub fn chosen_samples(
    opened: &Opened,
    settings: &Settings,
    analysis: &mut Analysis,
) -> anyhow::Result<Option<Vec<InstructionSamples>>> {
    let (number, ..) = PC_SAMPLING_PANEL;
    let is_named = settings.blocks.names_panel(number) && opened.catalogue.has_pc_sampling();
    let missing = |why: &str| {
        let message = format!("{} has no PC samples{why}", opened.path.display());
        Warning::new(WarningKind::MissingData, message)
    };
    let file = pc_sample_file(&opened.path);
    let Some(file) = file.filter(|_| is_named || settings.blocks.is_everything()) else {
        let advice = ": rocprof-compute's `profile -b 21` records them, as ps_file_results.json";
        analysis.warnings.extend(is_named.then(|| missing(advice)));
        return Ok(is_named.then(Vec::new));
    };
    let samples = match progress::shown("Reading PC samples", None, || PcSamples::read(&file)) {
        Ok(samples) => samples,
        Err(error) if is_named => return Err(error.into()),
        Err(error) => {
            analysis.warnings.push(Warning::new(WarningKind::DamagedInput, error.to_string()));
            return Ok(None);
        }
    };

    let filter = &settings.filter;
    let chooses_launches = !filter.dispatches.is_empty() || !filter.gpus.is_empty();
    let names: HashSet<_> = analysis.selected().map(|(one, _)| demangled(&one.name)).collect();
    let launches: HashSet<_> = analysis.dispatches.iter().map(|(one, _)| one.id).collect();
    // Beside counter passes, the samples come from a run that numbers its dispatches otherwise.
    let by_launch = chooses_launches && has_only_samples(opened);
    let rows = samples.by_instruction(|dispatch: Option<&Dispatch>| match dispatch {
        _ if filter.kernels.is_empty() && !chooses_launches => true,
        Some(one) => {
            names.contains(&demangled(&one.kernel)) && (!by_launch || launches.contains(&one.id))
        }
        None => false,
    });
    if rows.is_empty() {
        analysis.warnings.push(missing(" of the selected kernels; a shorter interval takes more"));
    } else if chooses_launches && !by_launch {
        let message = "PC samples come from a run of their own, so panel 21 covers every dispatch \
                       of the selected kernels, whatever -d and --gpu-id say";
        analysis.warnings.push(Warning::new(WarningKind::MissingData, message));
    }
    Ok(Some(rows))
}
