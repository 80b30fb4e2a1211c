//! The command line with which ROCm's `rocprofv3` records a trace.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use gable_formats::trace::raw::TOOL_DIRECTORY;

use super::error::RecordError;
use super::selection::Domain;
use super::settings::{Regions, Settings};
use crate::rocprofv3::Rocprofv3;

/// All that comes before the program.
pub(super) fn command(
    rocprofv3: &Rocprofv3,
    settings: &Settings,
    raw: &Path,
) -> Result<Command, RecordError> {
    let mut command = rocprofv3.command();
    let broken = |reason| RecordError::BrokenTool { tool: rocprofv3.path().into(), reason };
    command.args(flags(rocprofv3, settings, &rocprofv3.vocabulary().map_err(broken)?)?);
    let directory = if settings.uses_runtime() { &raw.join(TOOL_DIRECTORY) } else { raw };
    Rocprofv3::write_into(&mut command, directory);
    Ok(command)
}

fn flags(
    rocprofv3: &Rocprofv3,
    settings: &Settings,
    known: &BTreeSet<String>,
) -> Result<Vec<OsString>, RecordError> {
    let flag = |domain: &Domain| format!("--{}", domain.flag());
    let selection = &settings.selection;
    let mut domains = selection.domains.clone();
    if settings.uses_runtime() {
        domains.retain(|domain| !Domain::HOST.contains(domain));
    }
    if !known.contains(&flag(&Domain::Graph)) && domains.remove(&Domain::Graph) {
        // Launches are then recovered from the calls and their kernels.
        domains.extend([Domain::Runtime, Domain::Kernel]);
    }
    if settings.rename_kernels || settings.regions != Regions::All {
        domains.insert(Domain::Marker);
    }
    domains.retain(|domain| known.contains(&flag(domain)) || selection.required.contains(domain));

    let mut flags: Vec<String> = domains.iter().map(flag).collect();
    flags.extend(settings.rename_kernels.then(|| "--kernel-rename".into()));
    flags.extend((settings.regions != Regions::All).then(|| "--selected-regions".into()));
    flags.extend(
        (settings.regions == Regions::SelectedAndCounted)
            .then(|| "--selected-regions-ref-count".into()),
    );
    if !settings.periods.is_empty() {
        flags.extend(["--collection-period-unit", "nsec", "--collection-period"].map(String::from));
        flags.extend(settings.periods.iter().map(|period| {
            format!("{}:{}:{}", period.delay.as_nanos(), period.length.as_nanos(), period.repeat)
        }));
    }
    // CSV lacks the sizes of copies and the ids of graphs.
    let format = if known.contains("rocpd") { "rocpd" } else { "json" };
    flags.extend(["--output-format", format].map(String::from));
    flags.extend((!settings.preload.is_empty()).then(|| "--preload".into()));

    if let Some(flag) = flags.iter().find(|word| word.starts_with("--") && !known.contains(*word)) {
        return Err(RecordError::Unsupported { tool: rocprofv3.path().into(), flag: flag.clone() });
    }
    Ok(flags
        .into_iter()
        .map(OsString::from)
        .chain(settings.preload.iter().map(OsString::from))
        .collect())
}
