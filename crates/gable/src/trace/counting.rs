//! Chosen counters for each kernel, in the files of a trace.

use gable_collect::launch::{Outcome, Program};
use gable_collect::trace::{Keys, Regions};

use super::settings::{Output, Settings};
use crate::convert::{Converted, STACKS_LEFT_OUT, WriteOptions, convert};
use crate::error::{Result, invalid};
use crate::profile::{self, CeilingChoice, CounterChoice, Destination, DeviceChoice, Selection};
use crate::progress::Progress;
use crate::recording::Recording;

/// Counts `counters` on a GPU in every launch that the settings choose. The program runs once for
/// its timeline, and once more for each pass that the counters take.
pub fn count(
    program: &Program,
    counters: Vec<String>,
    settings: &Settings,
    progress: &Progress,
) -> Result<(Outcome, Converted)> {
    let unhonoured = [
        (!settings.periods.is_empty(), "--collection-period"),
        (settings.regions != Regions::All, "--selected-regions"),
        (!settings.kernels.excluded.is_empty(), "--kernel-exclude-regex"),
        (settings.rename_kernels, "--kernel-rename"),
        (settings.sampling.is_some(), "sampling"),
        (!settings.preload.is_empty(), "--preload"),
        (
            !matches!(settings.output, Output::Files) || settings.paused,
            "--raw, --totals or --paused",
        ),
        (gable_wire::job::may_use_mpi(), "mpirun or srun, where a rank cannot run twice"),
    ];
    if let Some((_, what)) = unhonoured.iter().find(|(is_asked, _)| *is_asked) {
        return Err(invalid(format!(
            "on this GPU, --pmc cannot go with {what}; `gable profile` counts in one run"
        )));
    }
    let scratch = tempfile::tempdir()?;
    let of_profile = profile::Settings {
        destination: Destination::at(scratch.path().join("counted")),
        device: DeviceChoice::AllGpus,
        selection: Selection { filter: settings.kernels.clone(), ..Selection::default() },
        counters: CounterChoice { named: counters.clone(), ..CounterChoice::default() },
        rerun: true,
        ceilings: CeilingChoice::Never,
        ..profile::Settings::default()
    };
    let profiled = profile::record(program, &of_profile, progress)?;
    let Some(directory) = profiled.directory else {
        return Ok((profiled.outcome, Converted::default()));
    };
    let mut timeline =
        Recording::open_with(&[directory], &Default::default(), progress)?.timeline()?;
    if let Some(names) = settings.kernel_names {
        timeline.trace = timeline.trace.with_kernel_names(names);
    }
    let template = settings.directory.clone().unwrap_or_default();
    let template = template.join(settings.prefix.clone().unwrap_or_else(|| "%pid%".into()));
    let first = timeline.trace.sources.first().map(|source| source.identity().clone());
    let prefix = Keys::new(program.words()).expand(&template, &first.unwrap_or_default());
    let options = WriteOptions { counter_events: counters, ..settings.files.clone() };
    let mut converted = convert(&timeline, &prefix, &options)?;
    // A profile samples stacks, which nobody has asked for here.
    converted.warnings.retain(|warning| warning.message != STACKS_LEFT_OUT);
    Ok((profiled.outcome, converted))
}
