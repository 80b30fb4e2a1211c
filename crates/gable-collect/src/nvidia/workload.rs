//! Writes a profile as a workload.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use gable_formats::counter_table::{self, Row};
use gable_formats::manifest;
use gable_model::{Warning, WarningKind};

use super::gaps;
use super::profile::{Counted, Profile, ordinal};
use crate::profile::{Choice, UNFINISHED};

/// Each file appears whole or not at all. `status` is a warning about the profile as it stands.
pub(super) fn write(
    profile: &Profile,
    directory: &Path,
    status: Option<&str>,
    keep_passes: bool,
) -> io::Result<()> {
    let staging = directory.join(UNFINISHED);
    fs::create_dir_all(&staging)?;
    let place = |name: &str| fs::rename(staging.join(name), directory.join(name));

    let mut manifest = profile.manifest.clone();
    manifest.warnings.extend(status.map(|text| Warning::new(WarningKind::MissingData, text)));
    manifest.warnings.extend(gaps::warnings(profile));
    manifest.write(&staging).map_err(io::Error::other)?;
    write_table(profile, &profile.passes, &staging.join(counter_table::FILE_NAME))?;
    place(counter_table::FILE_NAME)?;
    place(manifest::FILE_NAME)?;
    for (number, pass) in profile.passes.chunks(1).enumerate().filter(|_| keep_passes) {
        let name = counter_table::pass_file_name(number);
        write_table(profile, pass, &staging.join(&name))?;
        place(&name)?;
    }
    Ok(())
}

fn write_table(profile: &Profile, passes: &[Counted], path: &Path) -> io::Result<()> {
    let counters = Vec::from_iter(passes.iter().flat_map(|it| &it.counters).map(String::as_str));
    let kept = (0..profile.choices.len()).filter(|&at| profile.choices[at] != Choice::Skip);
    let rows = kept.filter_map(|position| Some((position, row(profile, passes, position)?)));
    counter_table::write_numbered(File::create(path)?, &counters, rows)
}

fn row<'a>(profile: &'a Profile, passes: &[Counted], position: usize) -> Option<Row<'a>> {
    let launch = &profile.timed.launches[position];
    let volume = |sides: [u32; 3]| sides.map(u64::from).into_iter().fold(1, u64::saturating_mul);
    let dynamic_shared_bytes = u64::from(launch.shape.dynamic_shared_bytes);
    let values = passes.iter().flat_map(|pass| {
        let values = pass.values[position].as_deref().unwrap_or_default();
        (0..pass.counters.len()).map(|index| values.get(index).copied().unwrap_or(f64::NAN))
    });
    Some(Row {
        kernel: &launch.name,
        gpu: ordinal(&profile.gpus, launch)?,
        grid_size: volume(launch.shape.grid).saturating_mul(volume(launch.shape.block)),
        workgroup_size: volume(launch.shape.block),
        lds_bytes: (launch.resources)
            .map(|it| u64::from(it.static_shared_bytes) + dynamic_shared_bytes),
        scratch_bytes: launch.local_bytes.map(u64::from),
        registers: launch.resources.map(|it| it.registers.into()),
        span_ns: launch.span_ns,
        values: values.collect(),
    })
}
