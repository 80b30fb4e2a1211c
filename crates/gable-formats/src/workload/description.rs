//! What the files beside the counters say of the machine.

use std::path::Path;

use gable_model::{Ceilings, Device, DispatchSource, Warning, WarningCode, WarningKind, Workload};

use super::error::Error;
use super::options::OpenOptions;
use super::{layout, roofline, specs, sysinfo};

/// Adds what `directory` says about an AMD machine. Without a `sysinfo.csv`, `otherwise` gives its
/// fields and their origin.
pub(super) fn describe(
    source: impl DispatchSource + 'static,
    mut warnings: Vec<Warning>,
    directory: &Path,
    otherwise: (Vec<(String, String)>, &Path),
    options: &OpenOptions,
) -> Result<Workload, Error> {
    let machine = match layout::table(directory, "sysinfo") {
        Some(path) => specs::resolve(sysinfo::read(&path)?, &path, options)?,
        None => specs::resolve(otherwise.0, otherwise.1, options)?,
    };
    warnings.extend(machine.warnings);
    warnings.extend(missing_channels(&source, &machine.device));
    Ok(Workload {
        device: machine.device,
        ceilings: ceilings(directory, &mut warnings),
        details: machine.details,
        recorded_blocks: Vec::new(),
        places: Default::default(),
        warnings,
        ranks: None,
        source: Box::new(source),
    })
}

/// The peaks in a directory's `roofline.csv`; none if it is missing or corrupt.
pub(super) fn ceilings(directory: &Path, warnings: &mut Vec<Warning>) -> Ceilings {
    let Some(path) = layout::table(directory, "roofline") else { return Ceilings::new() };
    optional(roofline::read(&path), "the measured peaks are not used", warnings)
}

/// Turns the failure to read a file that a workload can do without into a warning.
pub(super) fn optional<T: Default>(
    read: Result<T, Error>,
    loss: &str,
    warnings: &mut Vec<Warning>,
) -> T {
    read.unwrap_or_else(|error| {
        warnings.push(Warning::of(WarningCode::DamagedDescription, format!("{error}; {loss}")));
        T::default()
    })
}

/// Some MI300 recordings have the channel columns of one die, each summed over all dies.
fn missing_channels(source: &impl DispatchSource, device: &Device) -> Option<Warning> {
    let channel = |name: &String| {
        name.strip_prefix("TCC_")?.strip_suffix(']')?.rsplit_once('[')?.1.parse::<u16>().ok()
    };
    let recorded = f64::from(source.columns().iter().filter_map(channel).max()?) + 1.0;
    let channels = *device.specs.get("total_l2_chan")?;
    let message =
        format!("the recording has columns for only {recorded} of {channels} L2 channels");
    (recorded < channels).then(|| Warning::new(WarningKind::MissingData, message))
}
