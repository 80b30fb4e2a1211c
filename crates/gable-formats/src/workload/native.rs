//! Workloads that gable recorded: a manifest, and a wide file with the passes joined.

use std::path::Path;

use gable_model::{Device, DispatchSource, Vendor, Warning, WarningCode, WarningKind, Workload};

use super::description::ceilings;
use super::layout::Files;
use super::{Error, OpenOptions, passes, specs};
use crate::manifest::{Manifest, TIMELINE_DIRECTORY};

pub(super) fn open(
    directory: &Path,
    manifest: Manifest,
    files: &Files,
    options: &OpenOptions,
) -> Result<Workload, Error> {
    let Manifest { mut device, command, job, blocks, places, mut warnings, .. } = manifest;
    if manifest.has_timeline {
        warnings.extend(check_timeline(directory)?);
    }
    for (key, value) in &options.spec_corrections {
        if !device.specs.contains_key(key) {
            return Err(specs::unknown_key(key, device.specs.keys().map(String::as_str)));
        }
        device.specs.insert(key.clone(), specs::positive(key, value)?);
    }
    let (mut source, found) = passes::open(directory, files, None, options)?;
    source.gaps_are_expected = true;
    // The recorder knows better than the reader why times are missing.
    let is_of_times = |warning: &Warning| warning.kind == WarningKind::LostTimestamps;
    let is_explained = device.vendor == Vendor::Cpu && warnings.iter().any(is_of_times);
    warnings.extend(found.into_iter().filter(|warning| !(is_explained && is_of_times(warning))));

    let [model, arch] = match device.vendor {
        Vendor::Cpu => ["cpu_model", "cpu_arch"],
        _ => ["gpu_model", "gpu_arch"],
    };
    let identity = [
        ("command", command.join(" ")),
        (model, device.model.clone()),
        (arch, device.arch.clone()),
    ];
    let place = job.into_iter().flat_map(|job| {
        let number = |number: Option<u32>| number.map(|number| number.to_string());
        let facts = [
            ("rank", number(Some(job.rank))),
            ("ranks", number(job.size)),
            ("machine", job.machine),
        ];
        facts.into_iter().filter_map(|(name, value)| Some((name, value?)))
    });
    let details = (identity.into_iter().chain(place).map(|(name, value)| (name.to_owned(), value)))
        .chain(manifest.details)
        .chain(device.specs.iter().map(|(name, value)| (name.clone(), value.to_string())))
        .collect();
    let ceilings = ceilings(directory, &mut warnings);
    let source = Box::new(source);
    Ok(Workload {
        device,
        ceilings,
        details,
        recorded_blocks: blocks,
        places,
        warnings,
        ranks: None,
        source,
    })
}

/// The table of a workload whose description is lost. Nothing is known of its device, except whether
/// it is a CPU.
pub(crate) fn open_undescribed(directory: &Path, options: &OpenOptions) -> Result<Workload, Error> {
    let (mut source, warnings) = passes::open(directory, &Files::find(directory)?, None, options)?;
    source.gaps_are_expected = true;
    let has = |mark: &str| source.columns().iter().any(|name| name.contains(mark));
    let vendor = match (has("cpu__"), has("__")) {
        (true, _) => Vendor::Cpu,
        (false, true) => Vendor::Nvidia,
        (false, false) => Vendor::Amd,
    };
    Ok(Workload {
        device: Device { vendor, arch: String::new(), model: String::new(), specs: [].into() },
        ceilings: Default::default(),
        details: Vec::new(),
        recorded_blocks: Vec::new(),
        places: Default::default(),
        warnings,
        ranks: None,
        source: Box::new(source),
    })
}

/// Refuses a timeline of a later version, and warns of one that cannot be opened.
pub(crate) fn check_timeline(directory: &Path) -> Result<Option<Warning>, Error> {
    let path = directory.join(TIMELINE_DIRECTORY);
    match gable_wire::Recording::open(&path) {
        Ok(_) => Ok(None),
        Err(cause) if cause.kind() == std::io::ErrorKind::Unsupported => {
            Err(Error::NewerTimeline { path, cause })
        }
        Err(cause) => Ok(Some(lost_timeline(&Error::Io { path, cause }))),
    }
}

/// Says what a profile lacks without its timeline.
pub(crate) fn lost_timeline(cause: &dyn std::fmt::Display) -> Warning {
    let message = format!(
        "the timeline is missing, so regions, calls and stacks are unknown: {cause}; restore it, or \
         profile again"
    );
    Warning::of(WarningCode::LostTimeline, message)
}
