//! Where a workload is saved.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use gable_collect::trace::Keys;
use gable_model::Device;
use gable_model::timeline::Identity;
use gable_wire::job;

use super::Flags;
use crate::shims::Dialect;

/// `device` is the one that the program is likely to use. `None` if nothing names a directory.
pub fn choose(flags: &Flags, dialect: Dialect, device: Option<&Device>) -> Option<PathBuf> {
    of_rank(flags, dialect, device, job::rank_among_peers())
}

/// The same for any rank of this job.
pub fn of_rank(
    flags: &Flags,
    dialect: Dialect,
    device: Option<&Device>,
    rank: Option<u32>,
) -> Option<PathBuf> {
    let model = device.map(|device| folder_name(device, dialect));
    let number = rank.map(|rank| rank.to_string());
    let Some(template) = &flags.path else {
        let program = || Path::new(flags.command.first()?).file_name().map(OsString::from);
        let mut directory =
            Path::new("workloads").join(flags.name.clone().map(OsString::from).or_else(program)?);
        directory.extend(number.or(model.filter(|_| dialect != Dialect::Gable)));
        return Some(directory);
    };
    let template = match (template.to_str(), model) {
        (Some(text), Some(model)) => text.replace("%gpumodel%", &model).into(),
        _ => template.clone(),
    };
    let keys = Keys::new(&flags.command);
    let expand = |rank| {
        keys.expand(&template, &Identity { pid: std::process::id(), rank, ..Identity::default() })
    };
    let mut directory = expand(rank);
    // Ranks never share a directory.
    directory.extend(number.filter(|_| expand(Some(0)) == expand(Some(1))));
    Some(directory)
}

/// Omniperf names the series, and rocprof-compute the model.
fn folder_name(device: &Device, dialect: Dialect) -> String {
    match (dialect, device.arch.as_str()) {
        (Dialect::Omniperf, "gfx908") => "mi100".into(),
        (Dialect::Omniperf, "gfx90a") => "mi200".into(),
        _ => device.model.replace(|c: char| !c.is_ascii_alphanumeric(), "_"),
    }
}
