//! Panel 21: which PC samples of a workload are shown.

use std::collections::{HashMap, HashSet};

use gable_metrics::PC_SAMPLING_PANEL;
use gable_metrics::analysis::Analysis;
use gable_model::{Dispatch, InstructionSamples, Warning, WarningKind, demangled};
use gable_report::analysis as views;

use super::analyzer::{Analyzer, Settings};

/// Adds every row to the analysis's own panels, which CSV and JSON are written from.
pub fn add_samples_as_metrics(rows: &[InstructionSamples], analysis: &mut Analysis) {
    let kernels = analysis.kernels.iter();
    let ranks: HashMap<_, _> = kernels.map(|one| (demangled(&one.name), one.rank)).collect();
    let panel = views::pc_sample_panel(rows, |name| ranks.get(&demangled(name)).copied());
    analysis.panels.extend((!rows.is_empty()).then_some(panel));
}

/// The samples of the selected kernels, if panel 21 was chosen and there is something to say of
/// it. What is wrong goes into the analysis's warnings.
pub fn chosen_samples(
    analyzer: &Analyzer,
    settings: &Settings,
    analysis: &mut Analysis,
) -> anyhow::Result<Option<Vec<InstructionSamples>>> {
    let (number, ..) = PC_SAMPLING_PANEL;
    let blocks = analyzer.blocks(settings)?;
    let is_named = blocks.names_panel(number) && analyzer.catalogue.has_pc_sampling();
    let missing = |why: &str| {
        let message = format!("{} has no PC samples{why}", analyzer.path.display());
        Warning::new(WarningKind::MissingData, message)
    };
    if !is_named && !blocks.is_everything() {
        return Ok(None);
    }
    let samples =
        match analyzer.progress.during("Reading PC samples", || analyzer.parts.pc_samples()) {
            Ok(Some(samples)) => samples,
            Ok(None) => {
                let advice =
                    ": rocprof-compute's `profile -b 21` records them, as ps_file_results.json";
                analysis.warnings.extend(is_named.then(|| missing(advice)));
                return Ok(is_named.then(Vec::new));
            }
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
    let by_launch = chooses_launches && analyzer.has_only_samples();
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
